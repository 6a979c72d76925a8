"""The three steps from 1.0 on a running server, and an update that comes too early."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import bindir, wait_until
from drawing import SNOWFLAKE, assert_rising
from installation import ROOT, run
from manual import code_blocks, run_blocks
from releases import UPDATE, load_new_library, upgrade, version_of
from services import PostgresStore
from shards import (
    NEXT, assert_parked, attach, create_orders, fill_cache, insert, last_of, set_up,
)
from tenants import QUICK, TURN, create_sequences
from traffic import Traffic, create_tables, has_replaced_library
from upgrade_guide import block, commands, finish_without_a_restart

NOT_PRELOADED = {"shared_preload_libraries": ""}
PRELOADED = {"shared_preload_libraries": "pg_snowflake"}
TooEarly = errors.ObjectNotInPrerequisiteState


@pytest.fixture
def tickets(fleet):
    return fleet.enter_context(PostgresStore())


def busy_server(release, fleet, tickets, settings):
    server = release.server(fleet, {"pg_snowflake.segment_max_range": 200, **settings})
    with server.connect() as connection:
        create_tables(connection, tickets.url, "orders")
    return server


def refusal(server, match):
    with server.connect() as connection:
        with pytest.raises(TooEarly, match=match) as raised:
            connection.execute(UPDATE)
        assert version_of(connection) == "1.0"
    return raised.value.diag


def test_an_upgrade_without_a_restart_fails_no_insert(release_1_0, fleet, tickets):
    server = busy_server(release_1_0, fleet, tickets, NOT_PRELOADED)
    with Traffic(server) as traffic:
        traffic.go_on()
        server.installation.install()
        traffic.go_on()
        old_pids = traffic.pooled_pids()
        assert all(map(has_replaced_library, old_pids))

        detail = refusal(server, "connections to this database").message_detail
        assert sorted(int(line.split()[1][:-1]) for line in detail.splitlines()) == sorted(old_pids)
        traffic.go_on()

        traffic.replace_connections()
        assert not any(map(has_replaced_library, traffic.pooled_pids()))
        connection = server.connect()
        connection.execute(UPDATE)
        traffic.go_on()
    assert version_of(connection) == "1.1"


@pytest.mark.parametrize("worker_id", ["static", "leased"])
def test_an_upgrade_of_a_preloading_server_fails_inserts_only_in_its_restart(
        release_1_0, fleet, tickets, worker_id):
    lease = {"pg_snowflake.worker_id": None, "pg_snowflake.coordinator": tickets.url}
    server = busy_server(
        release_1_0, fleet, tickets, {**PRELOADED, **(lease if worker_id == "leased" else {})})
    with Traffic(server) as traffic:
        traffic.go_on()
        server.installation.install()
        traffic.replace_connections()
        assert "Restart the server" in refusal(server, "has preloaded").message_hint
        traffic.go_on()

        with traffic.restart():
            server.restart()
        traffic.go_on()
        connection = server.connect()
        connection.execute(UPDATE)
        traffic.go_on()
    assert version_of(connection) == "1.1"


def test_a_library_that_is_being_installed_can_always_be_loaded(release_1_0, fleet):
    server = release_1_0.server(fleet, NOT_PRELOADED)
    script = server.folder / "draw.sql"
    script.write_text("LOAD 'pg_snowflake'; LOAD 'pg_snowflake_stores'")
    with ThreadPoolExecutor() as pool:
        clients = pool.submit(server.run, "pgbench", "-nC", "-c", 4, "-T", 3, "-f", script)
        while not clients.done():
            server.installation.install()
        assert "number of transactions actually processed: 0" not in clients.result().stdout


def test_an_old_connection_cannot_run_the_update(release_1_0, fleet):
    server = release_1_0.server(fleet, NOT_PRELOADED)
    old = server.connect()
    ids = old.draw(SNOWFLAKE)
    server.installation.install()
    with pytest.raises(TooEarly, match="this connection has loaded"):
        old.execute(UPDATE)
    assert_rising(ids + old.draw(SNOWFLAKE))


def test_the_hint_ends_the_old_connections_of_this_database_only(release_1_0, fleet):
    server = release_1_0.server(fleet, NOT_PRELOADED)
    old, elsewhere = server.connect(application_name="till"), server.create_database("other")
    old.draw(SNOWFLAKE)
    server.installation.install()
    new = server.connect()
    new.execute("CREATE FUNCTION pg_terminate_backend(int, int) RETURNS boolean RETURN false")

    error = refusal(server, "connections to this database")
    assert block("text", "ERROR:").replace("4711", str(old.info.backend_pid)) == (
        f"ERROR:  {error.message_primary}\nDETAIL:  {error.message_detail}\n"
        f"HINT:  {error.message_hint}\n")
    new.execute(error.message_hint.partition("with: ")[2])
    new.execute(UPDATE)
    assert_rising(elsewhere.draw(SNOWFLAKE) + new.draw(SNOWFLAKE))


def test_draws_go_on_while_the_update_waits_in_vain_for_a_reader(release_1_0, fleet, tickets):
    server = load_new_library(busy_server(release_1_0, fleet, tickets, {}))
    reader, updater = server.connect(), server.connect()
    reader.execute("ALTER DATABASE postgres SET lock_timeout = '3s'")
    with Traffic(server) as traffic:
        with reader.transaction():
            reader.execute("LOCK segment_attachment IN ACCESS SHARE MODE")
            updater.execute("SET statement_timeout = '30s'")
            with pytest.raises(errors.LockNotAvailable, match="stayed in use") as raised:
                updater.execute(UPDATE)
            assert str(reader.info.backend_pid) in raised.value.diag.message_detail
        updater.execute(UPDATE)
        traffic.go_on()


def test_the_update_refuses_an_old_snapshot(release_1_0, fleet):
    connection = load_new_library(release_1_0.server(fleet)).connect()
    connection.execute("SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(errors.InvalidTransactionState, match="READ COMMITTED"):
        connection.execute(UPDATE)
    connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {UPDATE}; COMMIT")


def test_a_subscriber_that_is_upgraded_after_its_publisher_catches_up(
        release_1_0, fleet, tickets, key):
    publisher = release_1_0.server(fleet, {"wal_level": "logical"})
    subscriber = release_1_0.server(fleet, {"wal_retrieve_retry_interval": "100ms"})
    for server in publisher, subscriber:
        create_orders(server.connect(), tickets.url)
    publisher.connect().execute("CREATE PUBLICATION everything FOR ALL TABLES")
    subscriber.connect().execute(
        f"CREATE SUBSCRIPTION copy CONNECTION 'host={publisher.folder} port={publisher.port} "
        "user=postgres dbname=postgres' PUBLICATION everything WITH (copy_data = false)")

    attach(upgrade(publisher), key)
    connection = upgrade(subscriber)
    wait_until(lambda: connection.rows("SELECT FROM segment_attachment"), "the attachment")
    assert_parked(connection)


def test_an_old_backend_can_load_the_new_store_adapters(release_1_0, fleet, tickets, key):
    server = release_1_0.server(fleet, {**NOT_PRELOADED, "max_worker_processes": 0})
    with server.connect() as connection:
        set_up(connection, key, tickets.url)
    old = server.connect()
    old.draw(SNOWFLAKE)
    server.installation.install()

    assert old.draw(NEXT, 2500) == list(range(1, 2501))
    maps = run("grep", "pg_snowflake", f"/proc/{old.info.backend_pid}/maps")
    assert "pg_snowflake.so (deleted)" in maps and "pg_snowflake_stores.so\n" in maps + "\n"


def test_old_backends_and_their_worker_share_a_cache_that_new_ones_enlarge(
        release_1_0, fleet, tickets, key):
    server = release_1_0.server(fleet, {**QUICK, **NOT_PRELOADED})
    old = server.connect()
    set_up(old, key, tickets.url)
    fill_cache(old)  # starts the worker
    create_sequences(old, 4500)
    server.installation.install()

    new = server.connect()
    new.execute(TURN)
    new.execute("CREATE SEQUENCE late; SELECT segment_attach('late', 'late', '{t1}')")
    late = new.draw("segment_nextval('late')", 3000)
    assert_rising(late + [value for _ in range(3) for connection in (old, new)
                          for value in connection.draw("segment_nextval('late')", 700)])

    for values in zip(*[connection.column(TURN) for connection in (new, old, new, old, new)]):
        assert_rising(values)
    assert "terminated by signal" not in server.log()

    # As the manual advises.
    assert new.column("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
                      "WHERE backend_type = 'pg_snowflake prefetch'") == [True]
    new.execute("CREATE SEQUENCE later; SELECT segment_attach('later', 'later', '{t1}')")
    new.draw("segment_nextval('later')", 600)
    wait_until(lambda: new.value("SELECT refills FROM segment_status WHERE key = 'later'") == 2,
               "the prefetch")


def test_an_old_worker_does_nothing_with_an_order_that_was_handed_over(
        release_1_0, fleet, redis, own_redis, proxy_to, key):
    def refills():
        return old.value("SELECT refills FROM segment_status WHERE seq = 'busy'::regclass")

    server = release_1_0.server(fleet, {**NOT_PRELOADED, "pg_snowflake.segment_max_range": 1})
    old, slow = server.connect(), proxy_to(redis)
    create_orders(old, own_redis.url, redis.url, redis.url_through(slow))
    old.execute("ALTER SEQUENCE orders_id_seq MAXVALUE 20; CREATE SEQUENCE busy; "
                f"SELECT segment_attach('busy', '{key}2', '{{t3}}', 10)")
    attach(old, key, ["t1", "t2"], stripe=10)
    old.draw("segment_nextval('busy')", 7)
    wait_until(lambda: refills() == 2, "the old worker")
    server.installation.install()

    # While the worker is kept busy, a new backend finds t1 dead and uses t2 up.
    own_redis.kill()
    slow.delay = 0.1
    old.draw("segment_nextval('busy')", 10)
    assert insert(server.connect(), 8) == list(range(11, 19))
    wait_until(lambda: f'could not give a range of key "{key}"' in server.log().partition(
        "WARNING")[2], "the worker to come to those orders")
    assert last_of(redis, key) == 20


def test_the_new_library_serves_a_database_that_is_still_at_1_0(release_1_0, fleet, tickets, key):
    db = load_new_library(release_1_0.server(fleet)).connect()
    create_orders(db, tickets.url)
    db.execute("INSERT INTO orders VALUES (40)")
    attach(db, key)
    assert insert(db) == [41]
    db.execute("TRUNCATE orders RESTART IDENTITY")
    assert_parked(db)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is attached"):
        db.execute("ALTER SEQUENCE orders_id_seq INCREMENT 1")
    db.execute("SELECT segment_detach('orders_id_seq')")
    assert db.rows("SELECT * FROM segment_attachment") == []
    assert version_of(db) == "1.0"


def test_the_manual_s_steps_upgrade_a_busy_server_and_the_readme_then_runs(
        release_1_0, fleet, tickets):
    server = busy_server(release_1_0, fleet, tickets, NOT_PRELOADED)
    with Traffic(server) as traffic:
        traffic.go_on()
        environment = server.environment()
        environment["PATH"] = f"{bindir(server.pg_config)}:{environment['PATH']}"
        subprocess.run(["sh", "-ec", commands("make install")], cwd=ROOT, env=environment,
                       check=True, capture_output=True)
        finish_without_a_restart(server, traffic)

        # The extension is there already, and ALTER SYSTEM needs its library.
        run_blocks(server, [sql.replace("CREATE EXTENSION pg_snowflake", "LOAD 'pg_snowflake'")
                            for sql in code_blocks("README.md")[1:]])
        traffic.go_on()
    assert server.connect().column("SELECT DISTINCT snowflake_worker(id) FROM orders") == [1]
