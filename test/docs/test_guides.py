"""Each guide, followed from its first example to its last, prints what its page shows."""

import re
import subprocess

import pytest
from psycopg import errors

from cluster import AS_SERVER, NO_SETTINGS, PRELOADED, bindir
from leasing import await_status, write_password
from manual import (
    SET_UP, add_settings, check_examples, check_readme, code_blocks, create_extension, example,
    examples,
)
from replication import await_catch_up, stall_replication
from services import HOST

START = "docs/getting-started.md"
MANY = "docs/many-servers.md"

# A table that has pgEdge's default. That function keeps its last ID in the sequence.
PGEDGE_TABLE = """
    CREATE SCHEMA snowflake;
    CREATE FUNCTION snowflake.nextval(regclass) RETURNS bigint
        RETURN setval($1, ids.snowflake_encode(now(), 1, 0, 'pgedge'));
    CREATE TABLE shipments (id bigserial);
    ALTER TABLE shipments ALTER id SET DEFAULT snowflake.nextval('shipments_id_seq'::regclass);
    INSERT INTO shipments DEFAULT VALUES"""


def open_shop(server):
    """Starts it, and creates the extension in a database "shop" that the role "owner" owns."""
    server.start().connect().execute("CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN")
    server.connect().execute("CREATE DATABASE shop OWNER owner")
    create_extension(server, "shop")
    return server


def set_up(fleet, restart=True):
    server = fleet.blank(NO_SETTINGS).init()
    if restart:
        add_settings(server, *code_blocks(SET_UP, "ini"))
    open_shop(server)
    if not restart:
        example(SET_UP, "ALTER SYSTEM").check(server, "shop")
    return server


def get_started(fleet, restart=True):
    server = set_up(fleet, restart)
    *as_owner, as_application = examples(START)[len(examples(SET_UP)):]
    check_examples(server, as_owner, dbname="shop", user="owner")
    as_application._replace(search_path="DEFAULT").check(server, "shop", "app")
    return server


def follow(selection, servers):
    """Runs each example on the servers that its first line names, as in "-- On A"."""
    for each in selection:
        for server in servers[re.match(r"-- On (.*)", each.sql)[1]]:
            each.check(server, "shop")


def test_the_readme_leaves_nothing_of_the_extension_among_the_applications_tables(fleet):
    db = check_readme(fleet.blank(NO_SETTINGS).init())
    assert set(db.column("SELECT relname FROM pg_class WHERE relkind <> 'i' "
                         "AND relnamespace = 'public'::regnamespace")) == {
        "customers", "customers_id_seq", "orders"}


@pytest.mark.parametrize("restart", [True, False])
def test_getting_started_needs_a_superuser_for_the_set_up_alone(fleet, restart):
    application = get_started(fleet, restart).connect("shop", "app")
    assert application.value("INSERT INTO tickets DEFAULT VALUES RETURNING id") == 4
    assert application.value("INSERT INTO orders DEFAULT VALUES RETURNING id") > 2**59


def test_an_existing_application_is_bound_and_taken_back_by_its_owner(fleet):
    page = "docs/existing-tables.md"
    *as_owner, doctor, undo = examples(f"{page}#binding-a-database")
    server = set_up(fleet)
    examples(page)[0].check(server, "shop", "owner")

    def schema():
        return server.dump_lines("--schema-only", "--schema=public", "--no-security-labels",
                                 "--exclude-table=audit", "shop")

    before = schema()
    check_examples(server, as_owner, dbname="shop", user="owner")
    assert schema() == before
    doctor.check(server, "shop")

    undo.check(server, "shop", "owner")
    db = server.connect("shop", "owner")
    db.execute("CREATE TABLE refunds (id bigserial PRIMARY KEY)")
    for table in "purchases", "refunds":
        assert db.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") == 1

    for section in "one-sequence-at-a-time", "how-a-bound-sequence-behaves":
        check_examples(server, examples(f"{page}#{section}"), dbname="shop", user="owner")
    assert db.rows("SELECT tbl::text, generator FROM ids.snowflake_keys() WHERE bound ORDER BY 1"
                   ) == [("coupons", "segment"), ("purchases", "snowflake")]


def test_adopted_keys_go_on_rising_without_a_restart(fleet):
    server = set_up(fleet, restart=False)
    db = server.connect("shop", "owner")
    db.execute(PGEDGE_TABLE)
    check_examples(server, examples("docs/existing-tables.md#adopting-a-column"),
                   dbname="shop", user="owner")
    for table in "invoices", "shipments", "messages":
        highest = db.value(f"SELECT coalesce(max(id), 2^53) FROM {table}")
        assert db.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") > highest


def test_a_sequence_that_no_column_names_is_bound_once_it_has_an_owner(fleet):
    server = set_up(fleet)
    db = server.connect("shop", "owner")
    db.execute("CREATE TABLE refunds (id bigint PRIMARY KEY); CREATE SEQUENCE refunds_id_seq")
    db.execute("CALL ids.snowflake_bind_all()")
    assert db.value("SELECT nextval('refunds_id_seq')") == 1
    example("docs/frameworks.md", "OWNED BY").check(server, "shop", "owner")
    assert db.value("SELECT ids.snowflake_worker(nextval('refunds_id_seq'))") == 1


def test_an_owner_widens_every_key_with_no_setting(fleet):
    page = "docs/widening.md"
    server = open_shop(fleet.blank(NO_SETTINGS).init())
    check_examples(server, examples(page), dbname="shop", user="owner")

    db = server.connect("shop", "owner")
    db.execute("""
        SELECT setval('payments_id_seq', 2147483647);
        INSERT INTO payments (account_id) VALUES (1);
        INSERT INTO ledger SELECT max(id) FROM recent;
        INSERT INTO visits (body) VALUES ('again')""")
    assert db.column("TABLE ledger") == [2**31]
    assert db.rows("TABLE visits") == [(1, "hello"), (2, "again")]
    assert db.rows("SELECT ids.snowflake_widen(dry_run => true)") == []

    db.execute("CREATE TABLE late (id serial)")
    environment = {**server.environment(), "PGDATABASE": "shop", "PGUSER": "owner",
                   "PATH": str(bindir(server.pg_config))}
    subprocess.run(["/bin/sh", "-ec", *code_blocks(page, "sh")], cwd=server.folder,
                   env=environment, check=True, **AS_SERVER)
    assert db.column("SELECT DISTINCT type::text FROM ids.snowflake_keys()") == ["bigint"]


def test_a_standby_that_lags_takes_over_without_a_repeat(fleet):
    primary = get_started(fleet)
    standby = fleet.standby(primary)
    await_catch_up(primary)
    stall_replication(primary)
    lost_order, lost_ticket = (
        max(primary.connect("shop").column(
            f"INSERT INTO {table} ({column}) SELECT 'lost' FROM generate_series(1, 200) "
            "RETURNING id"))
        for table, column in [("orders", "item"), ("tickets", "subject")])
    primary.kill()

    follow(examples("docs/failover.md"), {"the standby": [standby]})
    db = standby.connect("shop")
    assert db.value("SELECT count(*) FROM orders WHERE item = 'lost'") == 0
    assert db.value("SELECT max(id) FROM orders") > lost_order
    assert db.value("SELECT max(id) FROM tickets") > lost_ticket


def test_a_citus_worker_gives_ids_with_no_worker_id(citus):
    page = f"{MANY}#citus"
    [settings] = code_blocks(page, "ini")
    assert f"'{citus.coordinator.value('SHOW shared_preload_libraries')}'" in settings
    citus.coordinator.execute("DROP EXTENSION pg_snowflake")
    create_extension(citus.servers[0], citus.name)
    for each, server in zip(examples(page), citus.servers[:2], strict=True):
        each._replace(search_path="DEFAULT").check(server, citus.name)


@pytest.mark.parametrize("makes_its_table", [True, False])
def test_two_servers_lease_and_share_a_series_and_repair_their_store(fleet, makes_its_table):
    role, table, grant, repair = (example("docs/stores.md", words) for words in
                                  ["CREATE ROLE", "CREATE TABLE", "pg_stat_file", "setval"])
    store = fleet.blank({**NO_SETTINGS, "listen_addresses": HOST})
    role.check(store.init("--auth-host=scram-sha-256").start())
    if not makes_its_table:
        store.connect().execute("ALTER DATABASE records OWNER TO postgres")
        check_examples(store, [table, grant], dbname="records")

    def here(text):
        return text.replace("store.example.com", f"{HOST}:{store.port}")

    a, b = get_started(fleet), get_started(fleet)
    for server in a, b:
        write_password(server, "change-me\n").rename(server.data / "store.password")
        (server.data / "postgresql.auto.conf").write_text(
            here(*code_blocks(f"{MANY}#leased-worker-ids", "ini")))
        server.connect().execute("CREATE EXTENSION pg_snowflake")  # where await_status() looks
        await_status(server.restart(), lease_state="held")
    steps = examples(f"{MANY}#leased-worker-ids") + examples(f"{MANY}#one-series-of-small-numbers")
    follow([each._replace(sql=here(each.sql)) for each in steps],
           {"A": [a], "B": [b], "A and B": [a, b]})

    def draw(generator):
        ids = [each for server in (a, b) for each in server.connect("shop").draw(generator, 3000)]
        assert len(set(ids)) == len(ids)
        return ids

    draw("ids.snowflake_nextval()")
    before = draw("ids.segment_nextval('ticket_ids')")
    store.connect("records").execute("DELETE FROM pg_snowflake_record WHERE key ^@ 'ranges/'")
    with pytest.raises(errors.DataCorrupted):
        draw("(ids.segment_reserve('ticket_ids', 100)).last")
    for server in a, b:
        repair.check(server, "shop")
    assert min(draw("ids.segment_nextval('ticket_ids')")) > 5000000 > max(before)


def test_leaving_keeps_every_key_and_goes_on_above_all_that_were_drawn(fleet, etcd):
    stop_binding, *steps, take_turns = examples("docs/upgrading.md#leaving")
    server = fleet.server(PRELOADED)
    db = server.create_database("shop")
    db.execute(f"""
        CREATE ROLE app LOGIN;
        CREATE ROLE owner LOGIN;
        CREATE SERVER store FOREIGN DATA WRAPPER segment_store OPTIONS (url '{etcd.url}');
        GRANT USAGE ON FOREIGN SERVER store TO owner;
        GRANT CREATE ON SCHEMA public TO owner""")
    server.connect("shop", "owner").execute("""
        CREATE TABLE customers (id bigserial PRIMARY KEY);
        CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_sharded_id(
            255, 'time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=2020-01-01'));
        CREATE TABLE invoices (id bigserial PRIMARY KEY);
        CREATE TABLE notes (id bigint PRIMARY KEY DEFAULT segment_nextval());
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), item text);
        CREATE SEQUENCE ticket_ids;
        CREATE TABLE tickets (id bigint PRIMARY KEY DEFAULT segment_nextval('ticket_ids'));
        SELECT snowflake_bind('customers_id_seq'), segment_bind('invoices_id_seq');
        SELECT segment_attach('invoices_id_seq', 'invoices', '{store}');
        GRANT SELECT, INSERT ON customers, events, invoices, notes, orders, tickets TO app;
        GRANT USAGE ON customers_id_seq, invoices_id_seq, ticket_ids TO app""")
    tables = ["customers", "events", "invoices", "notes", "orders", "tickets"]
    application = server.connect("shop", "app")
    drawn = {table: [] for table in tables}

    def draw_without_storing():
        for table in tables:
            with application.transaction(force_rollback=True):
                drawn[table].append(
                    application.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id"))

    kept = db.value("INSERT INTO orders (item) VALUES ('tea') RETURNING id")
    db.execute("ALTER DATABASE shop SET pg_snowflake.bind_new = snowflake")
    stop_binding.check(server, "shop")
    for step in steps:
        draw_without_storing()
        if "DROP EXTENSION" in step.sql:
            with pytest.raises(errors.DependentObjectsStillExist):
                db.execute(step.sql)
            db.execute("DROP SERVER store CASCADE")
        step.check(server, "shop", "postgres" if "DROP EXTENSION" in step.sql else "owner")

    server.settings.update(NO_SETTINGS)
    application = server.restart().connect("shop", "app")
    draw_without_storing()
    assert all(ids == sorted(set(ids)) for ids in drawn.values()), drawn
    assert application.value("SELECT min(id) FROM orders") == kept

    take_turns.check(server, "shop")
    assert application.draw("nextval('ticket_ids')", 2) == [5000001, 5000003]
