"""The coordinator's password comes from a file that only the server can read, and shows nowhere."""

import os

import pytest
from psycopg import errors, sql

from cluster import wait_until
from leasing import (
    PASSWORD, await_error, await_status, configure, draw, query, record, refusal, status,
    worker_of, write_password,
)
from services import HOST, USER, Etcd, PostgresStore

WITH_PASSWORD = [
    f"etcd://ids:hunter2@{HOST}:1/ids", f"zk://ids:hunter2@{HOST}:1/ids",
    f"postgresql://ids@{HOST}:1/db?password=hunter2", f"postgresql://{HOST}:1?%70assword=hunter2",
    f"postgresql://{HOST}:1/db?sslpassword=hunter2", f"host={HOST} port=1 password = 'hunter2'",
    f"postgresql://{HOST}:1/db?password=a&hunter2", f"etcd://ids:a@b/hunter2@{HOST}:1",
    f"redis://:hunter2@{HOST}:1", f"ids:hunter2@{HOST}:1",
]


@pytest.fixture(scope="module")
def locked():
    with Etcd(tls=True, password=PASSWORD) as made:
        yield made


def test_a_password_in_the_url_is_refused_and_not_logged(etcd, clones):
    server = clones.start(etcd.url)
    with server.connect() as connection:
        for url in WITH_PASSWORD:
            with pytest.raises(errors.InvalidParameterValue, match="password_file") as refused:
                connection.execute(
                    sql.SQL("ALTER SYSTEM SET pg_snowflake.coordinator = {}").format(url))
            assert "hunter2" not in str(refused.value)
    for url in WITH_PASSWORD[:5]:
        configure(server, coordinator=url)
    assert query(server, "SHOW pg_snowflake.coordinator") == [etcd.url]
    assert worker_of(draw(server)) == clones.first
    assert "hunter2" not in server.log()


def test_a_server_that_starts_with_a_password_in_the_url_waits_for_the_cure(locked, clones):
    server = clones.start(locked.url_at(locked.ports, PASSWORD), at=None, worker_id=7)
    assert "coordinator and pg_snowflake.worker_id are both" in refusal(server).message_primary
    configure(server, worker_id=None)
    await_error(server, "pg_snowflake.coordinator was refused")
    assert "coordinator_password_file" in refusal(server).message_hint
    assert locked.read(f"workers/{clones.first}") is None

    with server.connect() as connection:
        old = connection.info.server_version < 160000
        connection.execute(f"SET {'force_parallel_mode' if old else 'debug_parallel_query'} = on")
        assert connection.value("SELECT current_setting('pg_snowflake.coordinator')") == "(refused)"

    write_password(server, PASSWORD)
    configure(server, coordinator=locked.url_with_user(), coordinator_password_file="password")
    assert worker_of(draw(server)) == clones.first
    assert "hunter2" not in server.log()


@pytest.mark.parametrize("url", [WITH_PASSWORD[0], "etcd:///ids"])
def test_a_refused_url_does_not_give_way_to_a_static_id_without_preloading(clones, url):
    server = clones.start(url, preload="", worker_id=7)
    assert "coordinator and pg_snowflake.worker_id are both" in refusal(server).message_primary
    assert "hunter2" not in server.log()


def test_an_unusable_file_is_refused_until_it_is_mended(locked, clones):
    server = clones.start(locked.url_with_user(), at=None, coordinator_password_file=PASSWORD)
    await_error(server, "No such file")
    shown = query(server, "SELECT s::text FROM snowflake_status s")
    assert "hunter2" not in f"{shown} {server.log()}"

    # A change of the pool makes the lease worker try again without its pause.
    def expect(problem, **settings):
        configure(server, worker_pool=clones.pool(next(sizes)), **settings)
        await_error(server, problem)

    sizes = iter([1, 2] * 10)
    os.mkfifo(server.data / "pipe", 0o644)
    expect("not a regular file", coordinator_password_file="pipe")
    for content, mode, problem in [
        (PASSWORD, 0o640, "group or world access"), ("\n", 0o600, "is empty"),
        (PASSWORD, 0o604, "group or world access"), (f"ids\n{PASSWORD}", 0o600, "not one line"),
        ("x" * 5000, 0o600, "longer than 1024"), (PASSWORD.encode("utf-16"), 0o600, "not one line"),
        (f"{PASSWORD} ", 0o600, "authentication failed"),
    ]:
        file = write_password(server, content, mode)
        expect(problem, coordinator_password_file=f" {file} ")
    assert "hunter2" not in f"{refusal(server).message_detail} {server.log()}"

    write_password(server, f"\ufeff{PASSWORD}\r\n", 0o400)
    assert worker_of(draw(server)) == clones.first


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another account")
def test_a_file_of_root_may_be_read_by_its_group_as_in_kubernetes(locked, clones):
    server = clones.create(locked.url_with_user(), at=None, coordinator_password_file="link")
    file = write_password(server, PASSWORD, 0o660)
    os.chown(file, 0, -1)
    (server.data / "link").symlink_to(file)
    await_error(server.start(), "group or world access")
    file.chmod(0o440)
    assert worker_of(draw(server)) == clones.first


def test_a_new_password_needs_no_reload_and_keeps_the_lease(clones):
    with PostgresStore(password=PASSWORD) as store:
        server = clones.start(
            f"host={HOST} port={store.ports[0]} dbname=postgres user={USER}",
            password=f"{PASSWORD}\n", at=None, lease_window="500ms", worker_reuse="off")
        draw(server)
        token = record(store, clones.first)["token"]

        write_password(server, "another\n")
        with store.cluster.connect() as admin:
            admin.execute(f"ALTER ROLE {USER} PASSWORD 'another'")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                          "WHERE usename = %s", [USER])
        await_error(server, "password authentication failed")
        now = status(server, "clock_timestamp()")
        wait_until(lambda: status(server, "store_reached_at") > now, "a renewal")
        await_status(server, lease_state="held")
        assert record(store, clones.first)["token"] == token
