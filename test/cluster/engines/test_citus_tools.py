"""On Citus, each tool works as on one server, or says beforehand that it cannot."""

import pytest
from psycopg import errors

from binding import copy_in
from citus import Citus, start_nodes
from online import widen_online
from widening import findings, types_of

Refused = errors.ObjectNotInPrerequisiteState
EVENTS = """CREATE TABLE events (
        id bigint DEFAULT snowflake_id(), tenant integer, PRIMARY KEY (tenant, id)
    ) PARTITION BY RANGE (id)"""
PARTITIONS = "SELECT count(*) FROM pg_inherits WHERE inhparent = 'events'::regclass"
SHOW_SHARDS = "SET citus.show_shards_for_app_name_prefixes = '*'"


def run(db, script):
    """Sends each statement by itself, since Citus passes on the whole string of some."""
    for statement in script.split(";"):
        db.execute(statement)


def blockers(db, call):
    """The lines of the refusal, which a dry run and a real one have in common."""
    details = set()
    for dry_run in ["true", "false"]:
        with pytest.raises(Refused) as refusal:
            db.execute(f"SELECT {call[:-1]}, dry_run => {dry_run})")
        assert refusal.value.diag.message_hint.startswith("Nothing has changed")
        details.add(refusal.value.diag.message_detail)
    [detail] = details
    return detail


def fill(citus, table):
    """Inserts rows of all shards through each node, and returns their keys."""
    rows = ", ".join(f"({tenant})" for tenant in range(20))
    return [key for node in citus.nodes
            for key in node.column(f"INSERT INTO {table} (tenant) VALUES {rows} RETURNING id")]


# Listing and checking

def test_keys_and_checks_show_tables_and_no_shards(citus):
    run(citus.coordinator, """
        CREATE TABLE events (id bigint DEFAULT snowflake_id(), tenant integer);
        SELECT create_distributed_table('events', 'tenant');
        CREATE SEQUENCE numbers;
        CREATE TABLE kinds (id bigint DEFAULT segment_id('numbers'));
        SELECT create_reference_table('kinds');
        CREATE TABLE orders (id serial, tenant integer);
        SELECT create_distributed_table('orders', 'tenant');
        CREATE TABLE lines (order_id integer, tenant integer);
        SELECT create_distributed_table('lines', 'tenant')""")
    for node in citus.nodes:
        node.execute(SHOW_SHARDS)
        narrow = [("orders", "native")] if node is citus.coordinator else []
        assert node.rows("SELECT tbl::text, generator FROM snowflake_keys()") == [
            ("events", "snowflake"), ("kinds", "segment"), *narrow]
        assert node.value("SELECT max(used_share) FROM snowflake_keys()") < 0.8
        assert set(findings(node, "warning")) <= {
            f"database {citus.name}", "column public.lines.order_id", "column public.kinds.id",
            "column public.orders.id"}
    assert "column public.lines.order_id" in findings(citus.coordinator, "warning")


def test_a_check_counts_the_bytes_in_the_shards(citus):
    db = citus.coordinator
    run(db, """CREATE TABLE orders (id serial, tenant integer);
        SELECT create_distributed_table('orders', 'tenant');
        INSERT INTO orders (tenant) SELECT generate_series(1, 100)""")
    size = db.value("SELECT pg_size_pretty(citus_total_relation_size('orders'))")
    assert f"rewrites {size} in" in findings(db, "warning")[f"database {citus.name}"]


# Widening

def test_widening_what_citus_can_alter(citus):
    db = citus.coordinator
    run(db, """
        CREATE DOMAIN amount AS integer CHECK (VALUE > 0);
        CREATE TABLE kinds (id integer PRIMARY KEY);
        SELECT create_reference_table('kinds');
        CREATE TABLE local (kind integer REFERENCES kinds);
        CREATE TABLE orders (tenant bigint, day date, kind integer REFERENCES kinds, total amount,
            PRIMARY KEY (tenant, day, kind)) PARTITION BY RANGE (day);
        CREATE TABLE all_orders PARTITION OF orders DEFAULT;
        SELECT create_distributed_table('orders', 'tenant');
        CREATE VIEW totals AS SELECT kind, total FROM orders;
        CREATE MATERIALIZED VIEW kept AS TABLE totals;
        INSERT INTO kinds VALUES (1);
        INSERT INTO orders SELECT generate_series(1, 20), now(), 1, 1""")
    call = "SELECT snowflake_widen('{kinds, orders}', %s, all_integers => true)"
    assert db.column(call, [True]) == db.column(call, [False])

    large = 2**40
    citus.workers[0].execute(f"""INSERT INTO kinds VALUES ({large});
        INSERT INTO local VALUES ({large})""")
    citus.workers[0].execute(
        f"INSERT INTO orders SELECT generate_series(1, 20), now(), {large}, {large}")
    for node in citus.nodes:
        assert node.rows("SELECT count(*), max(kind), max(total) FROM totals") == [
            (40, large, large)]


@pytest.mark.parametrize("columns, more, reason", [
    ("id serial, tenant bigint", "", "the type of a column with a sequence"),
    ("tenant integer", "", "the type of a distribution column"),
    ("tenant bigint, n integer, m bigint GENERATED ALWAYS AS (n) STORED", "",
     "column m of table public.orders again"),
    ("tenant bigint, n integer",
     "CREATE VIEW v AS TABLE orders; ALTER VIEW v ALTER n SET DEFAULT 1",
     "default value for column n of view public.v again"),
])
def test_what_citus_would_refuse_blocks_a_widening(citus, columns, more, reason):
    db = citus.coordinator
    run(db, f"""CREATE TABLE orders ({columns}); {more};
        SELECT create_distributed_table('orders', 'tenant')""")
    assert reason in blockers(db, "snowflake_widen('{orders}', all_integers => true)")


def test_an_identity_that_citus_cannot_widen_is_one_blocker(citus):
    run(citus.coordinator, """CREATE TABLE kinds (id integer GENERATED BY DEFAULT AS IDENTITY);
        SELECT create_reference_table('kinds')""")
    [blocker] = blockers(citus.coordinator, "snowflake_widen('{kinds}')").splitlines()
    assert "copy its rows" in blocker


def test_only_plain_tables_are_widened_online(citus):
    db = citus.coordinator
    run(db, """CREATE TABLE kinds (id bigint PRIMARY KEY DEFAULT snowflake_id());
        CREATE TABLE orders (tenant bigint, kind integer REFERENCES kinds);
        SELECT create_reference_table('kinds');
        SELECT create_distributed_table('orders', 'tenant');
        CREATE EXTENSION IF NOT EXISTS citus_columnar;
        CREATE TABLE facts (id serial) USING columnar;
        CREATE TABLE plain (id serial PRIMARY KEY);
        INSERT INTO plain DEFAULT VALUES""")
    with pytest.raises(Refused, match="public.orders cannot be copied online, because Citus"):
        widen_online(db, ["kinds"])
    with pytest.raises(Refused, match="it uses access method columnar"):
        widen_online(db, ["facts"])
    widen_online(db, ["plain"])
    assert db.rows("SELECT id, pg_typeof(id)::text FROM plain") == [(1, "bigint")]


def test_the_remedies_for_a_serial_key_lead_to_a_wide_one(citus):
    db = citus.coordinator
    run(db, """CREATE TABLE orders (id serial, tenant integer);
        SELECT create_distributed_table('orders', 'tenant');
        INSERT INTO orders (tenant) VALUES (1)""")
    assert "undistribute_table()" in findings(db, "blocker")["column public.orders.id"]
    db.execute("SELECT undistribute_table('orders')")
    [remedy] = findings(db, "blocker").values()
    run(db, remedy.partition("also run ")[2].rstrip(". ") + """;
        SELECT snowflake_widen();
        SELECT create_distributed_table('orders', 'tenant')""")
    assert len({1, *fill(citus, "orders")}) == 61
    assert types_of(citus.workers[0], "orders.id") == ["bigint"]


@pytest.mark.parametrize("call", [
    "snowflake_widen('{events}', all_integers => true)", "snowflake_partition('events')",
    "snowflake_adopt('events', 'n', allow_rewrite => true)", "segment_adopt('events', 'n')"])
def test_a_worker_sends_the_caller_to_the_coordinator(citus, call):
    run(citus.coordinator, f"""{EVENTS}; ALTER TABLE events ADD n integer;
        SELECT create_distributed_table('events', 'tenant')""")
    assert "Connect to the coordinator" in blockers(citus.workers[0], call)


# Adoption

@pytest.mark.parametrize("column, call", [
    ("bigserial", "snowflake_adopt('orders', 'id')"),
    ("bigserial", "segment_adopt('orders', 'id')"),
    ("integer DEFAULT NULL", "snowflake_adopt('orders', 'id', allow_rewrite => true)"),
])
@pytest.mark.parametrize("making", [
    "create_distributed_table('orders', 'tenant')", "create_reference_table('orders')"])
def test_adoption_goes_on_above_the_keys_of_every_node(citus, column, call, making):
    db = citus.coordinator
    run(db, f"CREATE TABLE orders (id {column}, tenant integer); SELECT {making}")
    before = [key for key in fill(citus, "orders") if key is not None]
    db.execute(f"SELECT {call}")
    after = fill(citus, "orders")
    assert len({*before, *after}) == len(before) + 60
    for node in citus.nodes:
        assert node.value("SELECT generator FROM snowflake_keys()") == call.partition("_")[0]


@pytest.mark.parametrize("columns, function, reason", [
    ("id bigserial", "snowflake_adopt", "is the distribution column. Bind sequence"),
    ("id bigserial", "segment_adopt", "is the distribution column. Bind sequence"),
    ("n bigint, id bigint GENERATED BY DEFAULT AS IDENTITY", "snowflake_adopt", "is an identity"),
    ("n bigint, id bigint GENERATED BY DEFAULT AS IDENTITY", "segment_adopt", "is an identity"),
    ("n bigint, id bigint", "segment_adopt", "uses no sequence"),
    ("n bigint, id serial", "snowflake_adopt", "the type of a column with a sequence"),
])
def test_what_citus_would_refuse_blocks_an_adoption(citus, columns, function, reason):
    run(citus.coordinator, f"""CREATE TABLE orders ({columns});
        SELECT create_distributed_table('orders', '{columns.split()[0]}')""")
    assert reason in blockers(citus.coordinator, f"{function}('orders', 'id')")


@pytest.mark.parametrize("function", ["snowflake_adopt", "segment_adopt"])
def test_a_sequence_that_stays_distributed_blocks_an_adoption(citus, function):
    run(citus.coordinator, """CREATE TABLE orders (id serial, tenant integer);
        SELECT create_distributed_table('orders', 'tenant'), undistribute_table('orders');
        ALTER TABLE orders ALTER id TYPE bigint, ALTER id DROP DEFAULT""")
    assert "Citus has distributed it" in blockers(citus.coordinator, f"{function}('orders', 'id')")


# Partitions

def test_partitions_come_before_and_after_distributing_and_move_with_their_shards(citus):
    db = citus.coordinator
    run(db, f"""{EVENTS}; ALTER TABLE events REPLICA IDENTITY USING INDEX events_pkey;
        SELECT snowflake_partition('events', ahead => 1);
        SELECT create_distributed_table('events', 'tenant')""")
    keys = fill(citus, "events")
    call = "SELECT snowflake_partition('events', dry_run => %s)"
    assert db.column(call, [True]) == db.column(call, [False]) != []
    assert db.column(call, [False]) == []

    db.execute("""SELECT citus_move_shard_placement(min(shardid), '127.0.0.1', %s, '127.0.0.1', %s)
        FROM citus_shards WHERE table_name = 'events'::regclass AND nodeport = %s""",
               [citus.servers[index].port for index in (1, 2, 1)])
    db.execute("SELECT snowflake_partition('events', ahead => 4)")
    keys += fill(citus, "events")
    db.execute("""INSERT INTO events
        SELECT snowflake_min_id(now() + '88 days'), generate_series(1, 9)""")
    for node in citus.nodes:
        assert node.value(PARTITIONS) == 5
        assert node.value("SELECT count(*) FROM events") == len(set(keys)) + 9 == 129


def test_an_owner_adds_partitions_beside_a_default_one_and_a_reference_table(citus):
    db = citus.coordinator
    run(db, """CREATE ROLE partitioner LOGIN; GRANT CREATE ON SCHEMA public TO partitioner;
        SET ROLE partitioner;
        CREATE TABLE kinds (id integer PRIMARY KEY); SELECT create_reference_table('kinds');
        CREATE TABLE events (id bigserial, tenant integer, kind integer REFERENCES kinds)
            PARTITION BY RANGE (id);
        CREATE TABLE others PARTITION OF events DEFAULT;
        SELECT create_distributed_table('events', 'tenant'), snowflake_bind('events_id_seq');
        SELECT snowflake_partition('events')""")
    fill(citus, "events")
    assert (db.value(PARTITIONS), db.value("SELECT count(*) FROM others")) == (5, 0)


def test_rows_in_the_shards_of_the_default_partition_block_their_period(citus):
    run(citus.coordinator, f"""{EVENTS}; CREATE TABLE others PARTITION OF events DEFAULT;
        SELECT create_distributed_table('events', 'tenant');
        INSERT INTO events (tenant) VALUES (1)""")
    assert "holds rows of period" in blockers(citus.coordinator, "snowflake_partition('events')")


def test_the_partitions_of_a_local_table_of_citus_stay_managed(citus):
    db = citus.coordinator
    run(db, f"""{EVENTS}; SELECT citus_add_local_table_to_metadata('events');
        SELECT snowflake_partition('events')""")
    assert db.column("""SELECT obj_description(inhrelid) FROM pg_inherits
        WHERE inhparent = 'events'::regclass""") == ["managed by snowflake_partition()"] * 4


def test_row_security_blocks_new_partitions(citus):
    run(citus.coordinator, f"""{EVENTS}; SELECT create_distributed_table('events', 'tenant');
        ALTER TABLE events ENABLE ROW LEVEL SECURITY""")
    assert "has row security" in blockers(citus.coordinator, "snowflake_partition('events')")


@pytest.mark.parametrize("has_break", [False, True])
def test_old_partitions_are_detached_unless_the_clock_may_have_jumped(citus, has_break):
    db = citus.coordinator
    run(db, f"""{EVENTS}; SELECT create_distributed_table('events', 'tenant');
        SELECT snowflake_partition('events')""")
    low, high = db.rows("""SELECT snowflake_min_id('2021-01-01'), snowflake_min_id(CASE WHEN %s
        THEN '2021-02-01' ELSE date_trunc('month', now()) END)""", [has_break])[0]
    run(db, f"""CREATE TABLE old PARTITION OF events FOR VALUES FROM ({low}) TO ({high});
        COMMENT ON TABLE old IS 'managed by snowflake_partition()';
        INSERT INTO events VALUES ({low}, 1);
        SELECT snowflake_partition('events', keep => '{"1 month" if has_break else 0}')""")
    for node in citus.nodes:
        assert node.value("SELECT count(*) FROM events") == has_break
        assert node.value("SELECT count(*) FROM old") == 1


# Segment sequences that every node has

def test_each_node_has_its_own_values_of_the_shared_sequence(citus):
    run(citus.coordinator, """CREATE TABLE orders (id bigint DEFAULT segment_id(), tenant integer);
        SELECT create_distributed_table('orders', 'tenant')""")
    assert sorted(fill(citus, "orders")) == [
        (group << 48) + count for group in range(3) for count in range(1, 21)]
    worker = citus.workers[1]
    worker.execute("SELECT setval('segment_shared', 2::bigint << 48, false)")  # the other's last
    assert worker.value("SELECT segment_id()") > 2 << 48
    worker.execute("SELECT setval('segment_shared', 3::bigint << 48)")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        worker.execute("SELECT segment_id()")


def test_a_server_that_has_drawn_moves_to_its_range_when_it_joins_and_after_a_failover(fleet):
    first, second = start_nodes(fleet, 2, {"shared_preload_libraries": "citus"})
    citus = Citus(first)
    worker = citus.prepare(second)
    worker.execute("CREATE EXTENSION pg_snowflake")
    assert worker.draw("segment_id()", 2) == [1, 2]
    citus.coordinator.execute("SELECT citus_add_node('127.0.0.1', %s)", [second.port])
    assert worker.value("SELECT segment_id()") == 2**48 + 1

    standby = fleet.standby(second)
    last = worker.draw("segment_id()", 1000)[-1]
    second.kill()
    standby.promote()
    assert last < standby.connect(citus.name).value("SELECT segment_id()") < last + 10**8


def test_a_subscription_does_not_move_the_coordinator_to_a_workers_keys(citus):
    db = citus.coordinator
    port = citus.servers[0].port
    run(db, f"""CREATE SEQUENCE numbers;
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT segment_id('numbers'), tenant integer);
        SELECT create_distributed_table('orders', 'id', shard_count => 1);
        SELECT citus_set_node_property('127.0.0.1', {port}, 'shouldhaveshards', true)""")
    theirs = citus.workers[0].column("INSERT INTO orders (tenant) VALUES (1), (2) RETURNING id")
    db.execute("""SELECT citus_move_shard_placement(shardid, nodename, nodeport, nodename, %s)
        FROM citus_shards""", [port])
    db.execute("INSERT INTO orders VALUES (1)")  # a key of its own, which it does pass
    assert db.value("SELECT segment_id('numbers')") == 2
    assert citus.workers[0].value("SELECT segment_id('numbers')") == theirs[-1] + 1


# Attached sequences

ATTACH = "SELECT segment_attach('numbers', %s, '{tickets}')"


def add_store(db, redis):
    """Citus passes a foreign server on to the workers."""
    db.execute(f"""CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store
        OPTIONS (url '{redis.url}')""")


def test_a_sequence_that_feeds_a_table_of_citus_cannot_be_attached(citus, redis, key):
    add_store(citus.coordinator, redis)
    run(citus.coordinator, """CREATE SEQUENCE numbers;
        CREATE TABLE orders (id bigint DEFAULT segment_id('numbers'), tenant integer);
        SELECT create_distributed_table('orders', 'tenant')""")
    for node in citus.nodes:
        with pytest.raises(errors.FeatureNotSupported, match="feeds a table of Citus"):
            node.execute(ATTACH, [key])
    assert redis.read(f"ranges/{key}") is None


@pytest.mark.parametrize("column, call", [
    ("bigint DEFAULT segment_id('numbers')", "create_distributed_table('orders', 'tenant')"),
    ("integer DEFAULT segment_id('numbers')", "create_reference_table('orders')"),
    ("integer GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME numbers)",
     "citus_add_local_table_to_metadata('orders')"),
])
def test_an_attached_sequence_cannot_be_distributed(citus, redis, key, column, call):
    db = citus.coordinator
    add_store(db, redis)
    if "IDENTITY" not in column:
        db.execute(f"CREATE SEQUENCE numbers AS {column.split()[0]}")
    db.execute(f"CREATE TABLE orders (id {column}, tenant integer)")
    db.execute(ATTACH, [key])
    with pytest.raises(errors.FeatureNotSupported, match="which is attached to remote stores"):
        db.execute(f"SELECT {call}")
    assert db.value("SELECT segment_id('numbers')") == 1
    run(db, f"SELECT segment_detach('numbers'); SELECT {call}")


def test_each_nodes_own_attached_sequence_gives_one_series(citus, redis, key):
    add_store(citus.coordinator, redis)
    run(citus.coordinator, """CREATE TABLE orders (id integer PRIMARY KEY);
        SELECT create_distributed_table('orders', 'id')""")
    for node in citus.nodes:
        node.execute("CREATE SEQUENCE numbers")
        node.execute(ATTACH, [key])
    for node in citus.nodes:
        node.execute("INSERT INTO orders VALUES (segment_id('numbers')), (segment_id('numbers'))")
        node.execute("INSERT INTO orders SELECT segment_id('numbers') FROM orders")
    assert citus.coordinator.value("SELECT count(*) FROM orders") == 28


# Dated serials

def test_dated_serials_come_from_the_coordinator_alone(citus):
    db = citus.coordinator
    run(db, """CREATE SEQUENCE numbers;
        CREATE TABLE orders (id bigint DEFAULT segment_dated('numbers'), tenant integer);
        SELECT create_distributed_table('orders', 'tenant');
        INSERT INTO orders (tenant) VALUES (1), (2);
        INSERT INTO orders (tenant) SELECT generate_series(3, 10);
        INSERT INTO orders (tenant) SELECT tenant FROM orders""")
    copy_in(db, "orders (tenant)", [1, 2])
    assert db.value("SELECT count(DISTINCT id) FROM orders WHERE id < 1e14") == 22
    for statement in ["INSERT INTO orders (tenant) VALUES (1)",
                      "SELECT segment_dated('segment_shared')"]:
        with pytest.raises(errors.FeatureNotSupported, match="on a Citus worker"):
            citus.workers[0].execute(statement)
