"""Clients that share one server connection through PgBouncer."""

import contextlib
import shutil
import subprocess

import psycopg
import pytest

from cluster import AS_SERVER, Connection, wait_until


@pytest.fixture
def pooled(shared_server, db):
    db.execute("CREATE SEQUENCE s")
    with pool(shared_server, db) as clients:
        yield clients


@contextlib.contextmanager
def pool(server, db):
    """Two clients of a PgBouncer in transaction mode, which share its one server connection."""
    folder, name = server.folder / "pgbouncer", db.info.dbname
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n{name} = host={server.folder} port={server.port}\n"
        f"[pgbouncer]\nlisten_addr =\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        f"auth_type = trust\nauth_file = {folder}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    process = subprocess.Popen([program, folder / "ini"], **AS_SERVER)

    def connect():
        assert process.poll() is None, "PgBouncer exited"
        try:
            return Connection.connect(host=str(folder), port=6432, dbname=name, user="postgres",
                                      autocommit=True, prepare_threshold=None)
        except psycopg.OperationalError:
            return None

    try:
        with wait_until(connect, "PgBouncer") as first, connect() as second:
            assert first.value("SELECT pg_backend_pid()") == second.value("SELECT pg_backend_pid()")
            yield first, second
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(folder)


GENERATORS = [("snowflake_id()", "snowflake_currval()"),
              ("segment_id('s')", "segment_currval('s')")]


@pytest.mark.parametrize("draw, currval", GENERATORS)
def test_currval_does_not_leak_to_the_next_client_of_a_pool(pooled, draw, currval):
    first, second = pooled
    with first.transaction():
        drawn = first.value(f"SELECT {draw}")
        assert first.value(f"SELECT {currval}") == drawn
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        second.value(f"SELECT {currval}")


def test_native_currval_does_leak_through_the_same_pool(pooled):
    first, second = pooled
    assert first.value("SELECT nextval('s')") == second.value("SELECT currval('s')")


@pytest.mark.parametrize("draw", [draw for draw, _ in GENERATORS])
def test_pooled_clients_taking_turns_get_rising_ids(pooled, draw):
    ids = [value for _ in range(20) for client in pooled for value in client.draw(draw, 5)]
    assert len(ids) == 200
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("generator", ["snowflake", "segment"])
def test_a_bound_sequence_works_through_a_pool_and_its_currval_leaks_as_native(database, generator):
    database.admin.execute("CREATE TABLE orders (id bigserial)")
    database.bind_all(generator)
    with pool(database.server, database.admin) as (first, second):
        ids = [client.value("INSERT INTO orders DEFAULT VALUES RETURNING id")
               for client in [second, first] * 20]
        assert second.rows("SELECT currval('orders_id_seq'), lastval()") == [(ids[-1], ids[-1])]
    assert ids == sorted(set(ids))
    database.assert_generated_by(generator, "orders", ids)
