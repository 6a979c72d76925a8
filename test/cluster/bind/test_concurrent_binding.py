"""Binding fails no transaction of the application."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from binding import copy_in, label_of
from cluster import bindir, wait_until
from drawing import is_snowflake_id, wait_for_lock

SCRIPTS = {
    "serial": "INSERT INTO orders DEFAULT VALUES",
    "identity": "INSERT INTO items DEFAULT VALUES",
    # As Hibernate does it: the sequence first, and then the table.
    "own draw": "BEGIN;\nSELECT nextval('orders_id_seq') AS id \\gset\n"
                "INSERT INTO orders VALUES (:id);\nSELECT 1 / (lastval() = :id)::integer;\nEND",
    # A connection that has no bound value goes back to native plans when nothing is bound.
    "forget": "DISCARD SEQUENCES;\nINSERT INTO orders SELECT FROM pg_sleep(0.002)",
}


def test_binding_and_unbinding_under_pgbench_fails_nothing(preloading_server, preloaded, tmp_path):
    db, server = preloaded, preloading_server
    db.execute("""
        CREATE TABLE orders (id bigserial PRIMARY KEY);
        CREATE TABLE items (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY)""")
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"{script};\n")
    with subprocess.Popen(
        [bindir(server.pg_config) / "pgbench", "-n", "-M", "prepared", "-c", "6", "-T", "4",
         *(f"--file={tmp_path / name}" for name in SCRIPTS), db.info.dbname],
        env=server.environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    ) as pgbench:
        wait_until(lambda: db.value("SELECT count(*) > 20 FROM items"), "the first rows")
        rounds = 0
        while pgbench.poll() is None or rounds == 0:
            rounds += 1
            for function in ["segment_bind", "snowflake_bind", "snowflake_unbind", "snowflake_bind",
                             "snowflake_unbind", "segment_bind", "snowflake_unbind"]:
                for seq in ["orders_id_seq", "items_id_seq"]:
                    db.execute(f"SELECT {function}('{seq}')")
                db.execute("SELECT pg_sleep(0.02)")
        output = pgbench.stdout.read()

    # A repeat would have violated a primary key.
    assert pgbench.returncode == 0 and "abort" not in output, output
    processed = int(re.search(r"actually processed: (\d+)", output)[1])
    assert db.value("SELECT (SELECT count(*) FROM orders) + count(*) FROM items") == processed
    [(lowest, highest)] = db.rows("SELECT min(id), max(id) FROM items")
    assert lowest < 100 and is_snowflake_id(highest)


@pytest.fixture
def client(preloading_server, preloaded):
    return preloading_server.connect(preloaded.info.dbname)


@pytest.fixture
def behind(preloading_server, preloaded, client):
    """Makes `change`, lets run(*args) wait for it on the client, commits, and gives the result."""
    observer = preloading_server.connect(preloaded.info.dbname)

    def run_behind(change, run, *args):
        preloaded.execute(f"BEGIN; {change}")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(run, *args)
            wait_for_lock(observer, client, running)
            preloaded.execute("COMMIT")
            return running.result()

    return run_behind


@pytest.mark.parametrize("statement", [
    "INSERT INTO t DEFAULT VALUES RETURNING id", "SELECT nextval('t_id_seq')",
    "SELECT inlined()", "SELECT argument()"])
def test_a_draw_that_waits_for_the_first_binding_gets_an_id(preloaded, client, behind, statement):
    preloaded.execute("""
        CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY);
        CREATE FUNCTION inlined() RETURNS bigint RETURN nextval('t_id_seq');
        CREATE FUNCTION argument(id bigint DEFAULT nextval('t_id_seq')) RETURNS bigint RETURN id""")
    client.execute(f"PREPARE take AS {statement}; EXECUTE take")
    value = behind("SELECT snowflake_bind('t_id_seq')", client.value, "EXECUTE take")
    assert is_snowflake_id(value)


DRAWERS = """
    CREATE SEQUENCE s; CREATE TABLE t (id bigserial PRIMARY KEY, x integer);
    CREATE FUNCTION draw() RETURNS bigint RETURN nextval('s');
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM draw(); RETURN NULL; END';
    CREATE TRIGGER audit BEFORE INSERT ON t EXECUTE FUNCTION audit()"""


def test_lastval_is_the_key_of_an_insert_that_meets_the_first_binding(preloaded, client, behind):
    preloaded.execute(DRAWERS)
    behind("SELECT snowflake_bind('s')", client.execute, "INSERT INTO t DEFAULT VALUES")
    assert is_snowflake_id(client.value("SELECT currval('s')"))
    assert client.value("SELECT lastval()") == 1


def test_lastval_is_the_key_of_a_copy_that_meets_the_first_binding(preloaded, client, behind):
    preloaded.execute(DRAWERS)
    behind("SELECT snowflake_bind('s')", copy_in, client, "t (x)", [1])
    assert client.value("SELECT lastval()") == 1


def test_an_insert_that_waits_for_the_extension_and_its_binding_gets_an_id(preloaded, client,
                                                                           behind):
    preloaded.execute("DROP EXTENSION pg_snowflake; CREATE TABLE t (id bigserial)")
    value = behind("CREATE EXTENSION pg_snowflake; SELECT snowflake_bind('t_id_seq')",
                   client.value, "INSERT INTO t DEFAULT VALUES RETURNING id")
    assert is_snowflake_id(value)


@pytest.mark.parametrize("bind", [
    "SELECT snowflake_bind('t_id_seq')",
    "SECURITY LABEL FOR pg_snowflake ON SEQUENCE t_id_seq IS 'snowflake default'"])
@pytest.mark.parametrize("first, second", [
    ("SELECT nextval('t_id_seq')", "TRUNCATE t RESTART IDENTITY"),
    ("TRUNCATE t", "INSERT INTO t DEFAULT VALUES; ALTER SEQUENCE t_id_seq CACHE 2")])
def test_the_binder_is_in_no_deadlock(preloading_server, preloaded, bind, first, second):
    client, observer = (preloading_server.connect(preloaded.info.dbname) for _ in range(2))
    preloaded.execute("CREATE TABLE t (id bigserial)")
    client.execute(f"BEGIN; {first}")
    with ThreadPoolExecutor(1) as pool:
        binding = pool.submit(preloaded.execute, bind)
        wait_for_lock(observer, preloaded, binding)
        client.execute(f"{second}; COMMIT")
        binding.result()
    assert label_of(preloaded, "t_id_seq") == "snowflake default"


def test_an_old_snapshot_hides_no_key_from_the_binder(preloading_server, preloaded):
    preloaded.execute("CREATE TABLE t (id bigserial)")
    preloaded.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t")
    key = preloading_server.connect(preloaded.info.dbname).value(
        "INSERT INTO t SELECT snowflake_max_id(now() + '1s', 'leaf') RETURNING id")
    preloaded.execute("SELECT snowflake_bind('t_id_seq', 'leaf'); COMMIT")
    assert preloaded.value("SELECT nextval('t_id_seq')") > key


def test_drop_extension_waits_for_a_binding(preloaded, client, behind):
    preloaded.execute("CREATE SEQUENCE s")
    behind("SELECT segment_bind('s')", client.execute, "DROP EXTENSION pg_snowflake CASCADE")
    assert label_of(preloaded) is None
