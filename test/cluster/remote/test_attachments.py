"""What an attached sequence allows, and what its attachment survives."""

import pytest
from psycopg import errors

from cluster import wait_until
from drawing import assert_distinct
from shards import (
    NEXT, Unreachable, acting_as, assert_parked, attach, create_orders, create_role, insert,
    last_of, set_up, start_server, unique,
)


# The sequence


@pytest.mark.parametrize("statement", [
    "SELECT 1",
    "SELECT setval('orders_id_seq', 5)",
    "SELECT setval('orders_id_seq', 1, false)",
    "CREATE FUNCTION inlined() RETURNS bigint RETURN setval('orders_id_seq', 1, false); "
    "SELECT inlined()",
    "ALTER SEQUENCE orders_id_seq MINVALUE -1; SELECT setval('orders_id_seq', 0)",
    "CREATE TABLE t (id bigint); ALTER SEQUENCE orders_id_seq OWNED BY t.id; "
    "TRUNCATE t RESTART IDENTITY",
    "ALTER SEQUENCE orders_id_seq RESTART",
    "ALTER SEQUENCE orders_id_seq CACHE 10 MAXVALUE 1000000",
    "TRUNCATE orders RESTART IDENTITY",
    "SET session_replication_role = replica; TRUNCATE orders RESTART IDENTITY",
])
def test_native_nextval_fails_and_values_go_on_rising(db, redis, key, statement):
    set_up(db, key, redis.url)
    assert_parked(db)
    [before] = insert(db)
    db.execute(statement)
    assert_parked(db)
    assert insert(db)[0] > before


def test_a_preloading_server_keeps_an_unbound_sequence_parked(
        preloading_server, preloaded, redis, key):
    set_up(preloaded, key, redis.url)
    preloaded.execute("ALTER TABLE orders ALTER id SET DEFAULT nextval('orders_id_seq')")
    with preloading_server.connect(preloaded.info.dbname) as new:
        new.execute("SELECT setval('orders_id_seq', 7, false)")
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            new.execute("INSERT INTO orders DEFAULT VALUES")
        # The rewrite of a table is not served.
        new.execute("CREATE TABLE t AS SELECT; "
                    "ALTER TABLE t ADD x bigint DEFAULT setval('orders_id_seq', 9, false)")
        assert_parked(new)
    assert preloaded.value(f"SELECT {NEXT}") == 9


def test_values_that_another_connection_has_cached_natively_are_dropped(
        shared_server, db, redis, key):
    create_orders(db, redis.url)
    db.execute("ALTER SEQUENCE orders_id_seq CACHE 50")
    with shared_server.connect(db.info.dbname) as other:
        other.execute("SELECT nextval('orders_id_seq')")
        attach(db, key)
        assert_parked(other)
        assert insert(other) == [51]


def test_even_a_failed_draw_parks_the_sequence_again_after_setval(
        workerless_server, workerless, own_redis, key):
    db = workerless
    set_up(db, key, own_redis.url)
    own_redis.kill()
    with workerless_server.connect(db.info.dbname) as without_library:
        without_library.execute("SELECT setval('orders_id_seq', 5, false)")
    with pytest.raises(Unreachable):
        insert(db)
    assert_parked(db)
    own_redis.start()
    assert insert(db) == [5]


def test_setval_lifts_the_store_for_all(db, redis, key):
    set_up(db, key, redis.url)
    insert(db)
    db.execute("SELECT setval('orders_id_seq', 50500)")
    assert insert(db) == [50501]
    assert last_of(redis, key) == 51000


def test_a_reserved_block_lies_within_one_stripe(db, redis, own_redis, key):
    set_up(db, key, redis.url, own_redis.url, stripe=100)
    values = insert(db, 30)
    for size in 20, 100, 70, 70:
        [(first, last)] = db.rows(f"SELECT * FROM segment_reserve('orders_id_seq', {size})")
        assert last - first + 1 == size and (first - 1) // 100 == (last - 1) // 100
        values += [*range(first, last + 1), *insert(db)]
    assert_distinct(values)
    with pytest.raises(errors.InvalidParameterValue, match="one stripe of 100"):
        db.execute("SELECT segment_reserve('orders_id_seq', 101)")


def test_a_block_from_a_single_store_may_span_stripes(db, redis, key):
    set_up(db, key, redis.url)
    assert db.rows("SELECT * FROM segment_reserve('orders_id_seq', 25000)") == [(1, 25000)]
    assert insert(db)[0] > 25000


@pytest.mark.parametrize("maximum", [1000, 2**63 - 1])
def test_striped_stores_give_every_value_up_to_maxvalue(
        workerless, redis, own_redis, key, maximum):
    create_orders(workerless, redis.url, own_redis.url)
    workerless.execute(f"ALTER SEQUENCE orders_id_seq MAXVALUE {maximum} RESTART {maximum - 34}")
    attach(workerless, key, ["t1", "t2"], stripe=10)
    assert sorted(insert(workerless, 35)) == list(range(maximum - 34, maximum + 1))
    with pytest.raises(errors.SequenceGeneratorLimitExceeded, match="MAXVALUE"):
        insert(workerless)
    assert_parked(workerless)


def test_widening_a_sequence_that_ran_out_lets_it_go_on(db, redis, key):
    set_up(db, key, redis.url)
    db.execute("ALTER SEQUENCE orders_id_seq MAXVALUE 10")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        insert(db, 11)
    db.execute("ALTER SEQUENCE orders_id_seq NO MAXVALUE")
    assert insert(db) == [11]


# The life of an attachment


def test_a_sequence_can_be_created_attached_and_used_in_one_transaction(db, redis, key):
    with db.transaction():
        set_up(db, key, redis.url)
        assert insert(db, 2) == [1, 2]
    assert insert(db) == [3]


def test_rolling_back_an_attach_makes_the_sequence_local_again(db, redis, key):
    create_orders(db, redis.url)
    redis.write(f"ranges/{key}", "format=1 index=0 count=1 stripe=1000 last=5000")
    with db.transaction(force_rollback=True):
        attach(db, key)
        assert insert(db) == [5001]
    assert 5001 < insert(db)[0] < 6100
    assert db.rows("SELECT source, key FROM segment_status") == [("local", None)]
    attach(db, key)
    assert insert(db)[0] > 6000


def test_rolling_back_a_change_of_key_drops_that_key_s_ranges(db, redis, key):
    set_up(db, key, redis.url)
    redis.write(f"ranges/{key}", "format=1 index=0 count=1 stripe=1000 last=5000")
    with db.transaction(force_rollback=True):
        db.execute("SELECT segment_detach('orders_id_seq', force => true)")
        attach(db, unique("key"))
        assert insert(db)[0] <= 1000
    assert insert(db) == [5001]


def test_a_detached_sequence_goes_on_above_its_ranges_even_after_a_crash(
        workerless_server, workerless, redis, own_redis, key):
    set_up(workerless, key, redis.url, own_redis.url)
    own_redis.write(f"ranges/{key}", "format=1 index=1 count=2 stripe=1000 last=50000")
    workerless.execute("BEGIN")
    values = workerless.draw(NEXT, 3000)
    assert workerless.rows("SELECT source, key FROM segment_status") == [("t1, t2", key)]
    workerless_server.kill()

    db = workerless_server.start().connect()
    db.execute("SELECT segment_detach('orders_id_seq', force => true)")
    assert db.value("SELECT nextval('orders_id_seq')") == max(values) + 1 == 53001
    assert insert(db) == [53002]
    assert db.rows("SELECT source, key FROM segment_status") == [("local", None)]


def test_the_truncate_trigger_stays_until_the_table_s_last_detach(db, redis, key):
    set_up(db, key, redis.url)
    db.execute("ALTER TABLE orders ADD number serial")
    db.execute("SELECT segment_attach('orders_number_seq', %s, '{t1}')", [unique("key")])
    triggers = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'orders'::regclass"
    for sequence, left in ("orders_id_seq", 1), ("orders_number_seq", 0):
        db.execute(f"SELECT segment_detach('{sequence}')")
        assert db.value(triggers) == left


def test_an_attachment_survives_rename_and_restart(workerless_server, workerless, redis, key):
    set_up(workerless, key, redis.url)
    insert(workerless)
    workerless.execute('CREATE SCHEMA "A b"; ALTER SEQUENCE orders_id_seq RENAME TO "C d"; '
                       'ALTER TABLE orders SET SCHEMA "A b"')
    db = workerless_server.restart().connect()
    db.execute('SET search_path = "A b"')
    assert insert(db) == [1001]
    assert last_of(redis, key) == 2000


@pytest.mark.parametrize("form", ["plain", "parallel", "data-only", "triggers disabled"])
def test_an_attachment_survives_dump_and_restore(shared_server, db, redis, key, form):
    set_up(db, key, redis.url)
    insert(db, 3)
    name = unique("copy")
    dump = shared_server.folder / name
    copy = shared_server.create_database(name)
    if form == "parallel":
        shared_server.run("pg_dump", "-Fc", "-f", dump, db.info.dbname)
        shared_server.run("pg_restore", "-j", 2, "--exit-on-error", "-d", name, dump)
    else:
        options = {"plain": [], "data-only": ["-a"],
                   "triggers disabled": ["-a", "--disable-triggers"]}[form]
        if options:
            create_orders(copy, redis.url)
        shared_server.run("pg_dump", *options, "-f", dump, db.info.dbname)
        shared_server.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump, name)

    with copy:
        assert_parked(copy)
        assert (insert(db), insert(copy)) == ([4], [1001])
        assert last_of(redis, key) == 2000


@pytest.mark.parametrize("statement", ["DROP SEQUENCE orders_id_seq CASCADE", "DROP TABLE orders"])
def test_an_attachment_goes_away_with_its_sequence(db, redis, key, statement):
    role = create_role(db, "owner")
    set_up(db, key, redis.url)
    insert(db)
    db.execute(f"ALTER TABLE orders OWNER TO {role}")
    with acting_as(db, role):
        db.execute(statement)
    assert db.rows("SELECT * FROM segment_attachment") == []
    assert db.rows("SELECT * FROM segment_status") == []


@pytest.mark.parametrize("statement", ["DROP SERVER t1", "ALTER SERVER t1 RENAME TO t9"])
def test_an_attachment_finds_its_servers_by_name(db, redis, key, statement):
    set_up(db, key, redis.url)
    db.execute(statement)
    with pytest.raises(errors.UndefinedObject, match='(?s)server "t1" does not exist.*renamed'):
        insert(db)
    db.execute(f"CREATE SERVER t1 FOREIGN DATA WRAPPER segment_store OPTIONS (url '{redis.url}')")
    assert insert(db) == [1]


def test_dropping_the_extension_leaves_the_sequence_parked(db, redis, key):
    set_up(db, key, redis.url)
    insert(db)
    db.execute("DROP EXTENSION pg_snowflake CASCADE")
    assert_parked(db)
    db.execute("ALTER SEQUENCE orders_id_seq INCREMENT 1")
    assert db.value("SELECT nextval('orders_id_seq')") == 1001


def test_a_publication_of_all_tables_carries_attachments(fleet, db, redis, key):
    def rows():
        return db.value("SELECT count(*) FROM segment_attachment")

    server = start_server(fleet, wal_level="logical")
    publisher = server.connect()
    for database in publisher, db:
        create_orders(database, redis.url)
    publisher.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute(f"CREATE SUBSCRIPTION copy CONNECTION '{server.conninfo}' "
               "PUBLICATION everything WITH (copy_data = false)")
    try:
        attach(publisher, key)
        wait_until(rows, "the attachment to arrive")
        assert_parked(db)
        assert (insert(publisher), insert(db)) == ([1], [1001])
        publisher.execute("SELECT segment_detach('orders_id_seq', force => true)")
        wait_until(lambda: not rows(), "the attachment to go")
        assert_parked(db)
    finally:
        db.execute("DROP SUBSCRIPTION copy")
