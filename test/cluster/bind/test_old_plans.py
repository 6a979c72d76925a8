"""Binding just after CREATE EXTENSION fails no statement, however old its plan is."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from binding import label_of
from drawing import Blocked, is_snowflake_id, wait_for_lock

BIND = "SELECT snowflake_bind('t_id_seq')"
SLOW_DRAW = "SELECT nextval('t_id_seq') FROM pg_advisory_xact_lock(1)"


@pytest.fixture
def db(preloaded):
    preloaded.execute("DROP EXTENSION pg_snowflake; CREATE TABLE t (id bigserial, x integer)")
    return preloaded


@pytest.fixture
def connect(preloading_server, db):
    return lambda: preloading_server.connect(db.info.dbname)


@pytest.fixture
def old_transaction(preloading_server):
    """An open transaction in another database.

    While it lasts, every snapshot seems to be from before CREATE EXTENSION.
    """
    with preloading_server.connect() as connection:
        connection.execute("BEGIN; SELECT txid_current()")
        yield


@pytest.mark.parametrize("create", [
    ["CREATE EXTENSION pg_snowflake"],
    ["BEGIN; CREATE EXTENSION pg_snowflake; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"],
], ids=["plain", "prepared"])
def test_a_transaction_from_before_the_extension_gets_an_id(db, connect, create):
    client = connect()
    client.execute("PREPARE take AS SELECT nextval('t_id_seq'); EXECUTE take")
    client.execute("BEGIN")
    for statement in [*create, BIND]:
        db.execute(statement)
    assert is_snowflake_id(client.value("EXECUTE take"))


def test_a_new_statement_in_such_a_transaction_is_served(db, connect):
    client, observer = connect(), connect()
    client.execute(f"PREPARE take AS {SLOW_DRAW}; EXECUTE take")
    client.execute("BEGIN")
    db.execute("CREATE EXTENSION pg_snowflake")
    observer.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(1) as pool:
        drawing = pool.submit(client.value, "EXECUTE take")
        wait_for_lock(observer, client, drawing)
        db.execute(BIND)
        observer.execute("SELECT pg_advisory_unlock(1)")
        assert is_snowflake_id(drawing.result())


def test_the_binder_waits_for_a_statement_from_before_the_extension(preloading_server, db, connect):
    client = connect()
    with ThreadPoolExecutor(1) as pool, connect() as observer:
        observer.execute("SELECT pg_advisory_lock(1)")
        drawing = pool.submit(client.value, SLOW_DRAW)
        wait_for_lock(observer, client, drawing)
        db.execute("CREATE EXTENSION pg_snowflake")

        with pytest.raises(errors.LockNotAvailable, match=f"Process {client.info.backend_pid} "):
            db.execute(f"SET LOCAL lock_timeout = 50; SET LOCAL statement_timeout = '30s'; {BIND}")
        binding = Blocked(preloading_server, db, BIND)
    assert drawing.result() == 1
    binding.result()
    assert label_of(db, "t_id_seq") == "snowflake default"


def test_the_binder_does_not_wait_for_those_who_wait_for_it(db, connect, old_transaction):
    direct, indirect, observer = connect(), connect(), connect()
    db.execute("CREATE EXTENSION pg_snowflake")
    db.execute("BEGIN; SET LOCAL lock_timeout = '30s'; "
               "ALTER TABLE t ALTER id SET DEFAULT nextval('t_id_seq')")
    direct.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(2) as pool, db:
        inserting = pool.submit(
            direct.value, "INSERT INTO t DEFAULT VALUES RETURNING id, pg_advisory_unlock(1)")
        wait_for_lock(observer, direct, inserting)
        drawing = pool.submit(indirect.value, SLOW_DRAW)
        wait_for_lock(observer, indirect, drawing)
        db.execute(BIND)
    assert is_snowflake_id(inserting.result()) and is_snowflake_id(drawing.result())


def test_two_binders_do_not_wait_for_each_other(db, connect, old_transaction):
    db.execute("CREATE EXTENSION pg_snowflake; CREATE SEQUENCE s")
    binders = {"s": connect(), "t_id_seq": connect()}
    for connection in binders.values():
        connection.execute("SET lock_timeout = '30s'")
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    with ThreadPoolExecutor(2) as pool:
        for binding in [pool.submit(connection.execute, f"SELECT snowflake_bind('{seq}'); COMMIT")
                        for seq, connection in binders.items()]:
            binding.result()
    assert [label_of(db, seq) for seq in binders] == ["snowflake default"] * 2
