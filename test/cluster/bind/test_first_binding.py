"""A database with no binding has native plans, and its first binding fails none of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from binding import label_of
from drawing import Blocked, is_snowflake_id, wait_for_lock

BIND = "SELECT snowflake_bind('t_id_seq')"
DRAW = "SELECT nextval('t_id_seq')"
SLOW_DRAW = f"{DRAW} FROM pg_advisory_xact_lock(1)"


@pytest.fixture
def db(preloaded):
    preloaded.execute("CREATE TABLE t (id bigserial, x integer); SET lock_timeout = '30s'")
    return preloaded


@pytest.fixture
def connect(preloading_server, db):
    return lambda: preloading_server.connect(db.info.dbname)


def test_plans_are_native_while_nothing_is_bound(db, connect):
    db.execute("""
        CREATE TABLE i (id bigint GENERATED ALWAYS AS IDENTITY);
        CREATE FUNCTION f() RETURNS bigint RETURN nextval('t_id_seq')""")
    statements = [
        "INSERT INTO t (x) SELECT generate_series(1, 2)",
        "INSERT INTO i VALUES (DEFAULT), (DEFAULT)",
        "SELECT f(), currval('t_id_seq'), lastval(), setval('t_id_seq', 5)",
        "SELECT setval(pg_get_serial_sequence('t', 'id'), 5)", "EXECUTE take",
        "SELECT pg_sequence_last_value('t_id_seq')"]
    client = connect()
    client.execute(f"PREPARE take AS {DRAW}")

    def plans():
        return [client.column(f"EXPLAIN (VERBOSE, COSTS OFF) {each}") for each in statements]

    native = plans()
    assert "snowflake" not in str(native) and "f()" not in str(native)
    db.execute(f"BEGIN; {BIND}")
    assert "snowflake_internal.nextval" in str(plans())
    db.execute("ROLLBACK")
    assert plans() == native
    db.execute(BIND)
    assert "snowflake_internal.nextval" in str(plans())
    db.execute("SELECT snowflake_unbind('t_id_seq')")
    assert plans() == native
    db.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
    assert plans() != native
    db.execute("DROP SEQUENCE s")
    assert plans() == native


@pytest.mark.parametrize("before, after", [
    ("SELECT", [BIND]),
    ("SELECT", [f"BEGIN; {BIND}; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"]),
    ("DROP EXTENSION pg_snowflake", ["CREATE EXTENSION pg_snowflake", BIND]),
], ids=["plain", "prepared", "new extension"])
def test_an_idle_transaction_is_not_waited_for_and_gets_an_id(db, connect, before, after):
    db.execute(before)
    client = connect()
    client.execute(f"PREPARE take AS {DRAW}; EXECUTE take")
    client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    client.execute("SELECT %s::integer", [1])  # which leaves the unnamed portal open
    for statement in after:
        db.execute(statement)
    assert is_snowflake_id(client.value("EXECUTE take"))


@pytest.mark.parametrize("has_extension", [True, False])
def test_the_binder_waits_for_a_native_draw(preloading_server, db, connect, has_extension):
    client = connect()
    if not has_extension:
        db.execute("DROP EXTENSION pg_snowflake")
    with ThreadPoolExecutor(1) as pool, connect() as observer:
        observer.execute("SELECT pg_advisory_lock(1)")
        drawing = pool.submit(client.value, SLOW_DRAW)
        wait_for_lock(observer, client, drawing)
        db.execute("CREATE EXTENSION IF NOT EXISTS pg_snowflake")

        with pytest.raises(errors.LockNotAvailable, match=f"Process {client.info.backend_pid} "):
            db.execute(f"SET LOCAL lock_timeout = 50; {BIND}")
        binding = Blocked(preloading_server, db, BIND)
    assert drawing.result() == 1
    binding.result()
    assert is_snowflake_id(client.value(DRAW))


def test_the_binder_waits_for_a_cursor(preloading_server, db, connect):
    client = connect()
    client.execute(f"BEGIN; DECLARE c CURSOR FOR {DRAW} FROM generate_series(1, 2)")
    client.execute("SELECT %s::integer", [1])
    notices = []
    client.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    binding = Blocked(preloading_server, db, BIND)
    assert client.column("FETCH ALL c") == [1, 2]
    client.execute("COMMIT")
    binding.result()
    assert notices == []


def test_the_binder_waits_neither_for_a_reader_nor_for_a_served_draw(db, connect):
    reader, client = connect(), connect()
    with ThreadPoolExecutor(2) as pool, connect() as observer:
        observer.execute("SELECT pg_advisory_lock(1)")
        reading = pool.submit(reader.execute, "SELECT pg_advisory_xact_lock(1)")
        wait_for_lock(observer, reader, reading)
        client.execute(DRAW)
        db.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
        drawing = pool.submit(client.value, SLOW_DRAW)
        wait_for_lock(observer, client, drawing)
        db.execute(BIND)
    assert is_snowflake_id(drawing.result())


def test_an_insert_that_waits_for_the_binders_table_is_planned_again(db, connect):
    client, observer = connect(), connect()
    client.execute("PREPARE put AS INSERT INTO t DEFAULT VALUES RETURNING id; EXECUTE put")
    with ThreadPoolExecutor(1) as pool, db.transaction():
        db.execute("LOCK t")
        inserting = pool.submit(client.value, "EXECUTE put")
        wait_for_lock(observer, client, inserting)
        db.execute(BIND)
    assert is_snowflake_id(inserting.result())


@pytest.mark.parametrize("lock, draw", [
    ("ALTER SEQUENCE t_id_seq CACHE 1", DRAW), ("SELECT pg_advisory_xact_lock(1)", SLOW_DRAW),
    ("LOCK other", f"{DRAW} FROM read_other()")], ids=["sequence", "advisory", "in a function"])
def test_the_binder_gives_way_to_a_native_draw_that_waits_for_it(db, connect, lock, draw):
    db.execute("CREATE TABLE other (); CREATE FUNCTION read_other() RETURNS void "
               "LANGUAGE plpgsql AS 'BEGIN PERFORM FROM other; END'")
    client, observer = connect(), connect()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(errors.ObjectInUse, match="of its own"), db.transaction():
            db.execute(lock)
            drawing = pool.submit(client.value, draw)
            wait_for_lock(observer, client, drawing)
            db.execute(BIND)
    assert drawing.result() == 1
    db.execute(BIND)


def test_a_later_binder_waits_for_a_draw_that_the_first_passed_over(preloading_server, db, connect):
    client = connect()
    with ThreadPoolExecutor(1) as pool, connect() as observer:
        observer.execute("SELECT pg_advisory_lock(1)")
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(2)")
            drawing = pool.submit(client.value, f"{DRAW} FROM (SELECT pg_advisory_xact_lock(2), "
                                                "pg_advisory_xact_lock(1) OFFSET 0) locks")
            wait_for_lock(observer, client, drawing)
            db.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
        binding = Blocked(preloading_server, db, BIND)
    assert drawing.result() == 1
    binding.result()


def test_two_binders_do_not_wait_for_each_other(db, connect):
    db.execute("CREATE SEQUENCE s; CREATE SEQUENCE n")
    binders = {"s": connect(), "t_id_seq": connect()}
    with ThreadPoolExecutor(2) as pool:
        db.execute("SELECT pg_advisory_lock(1)")
        bindings = []
        for seq, connection in binders.items():
            bindings.append(pool.submit(
                connection.execute, f"SET lock_timeout = '30s'; SELECT nextval('n'), "
                f"snowflake_bind('{seq}') FROM pg_advisory_lock_shared(1)"))
            wait_for_lock(db, connection, bindings[-1])
        db.execute("SELECT pg_advisory_unlock(1)")
        for binding in bindings:
            binding.result()
    assert [label_of(db, seq) for seq in binders] == ["snowflake default"] * 2


def test_the_statement_that_makes_the_first_binding_may_draw_or_is_told_why_not(db):
    db.execute(f"""
        CREATE FUNCTION set_up() RETURNS bigint LANGUAGE sql AS $$ {BIND}; {DRAW} $$;
        CREATE FUNCTION hidden() RETURNS void LANGUAGE sql AS $$ {BIND} $$""")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded, match="in a later one"):
        db.execute("SELECT hidden(), nextval('t_id_seq')")
    for statement in "SELECT set_up()", f"{DRAW} FROM ({BIND} OFFSET 0) bound":
        with db.transaction(force_rollback=True):
            assert is_snowflake_id(db.value(statement))
        db.execute("DISCARD SEQUENCES")
    db.execute(f"PREPARE take AS {DRAW}; EXECUTE take")
    db.execute("DO $$ BEGIN PERFORM snowflake_bind('t_id_seq'); EXECUTE 'EXECUTE take'; END $$")
    assert is_snowflake_id(db.value("SELECT lastval()"))
