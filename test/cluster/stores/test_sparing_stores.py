"""The extension spares its stores: few connections and retries, and nothing left behind."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import wait_until
from drawing import Blocked, assert_rising
from leasing import await_status, draw
from outages import HASTY, PATIENT
from pooling import pgbouncer
from services import PostgresStore
from shards import (
    NEXT, Unreachable, create_orders, every_kind, insert, set_up, start_server, status,
)

BRIEF = {"pg_snowflake.store_timeout": "200ms", "pg_snowflake.draw_timeout": "300ms"}
OURS = "FROM pg_stat_activity WHERE application_name = 'pg_snowflake'"


@contextlib.contextmanager
def lost_standby(store):
    store.cluster.configure({"synchronous_standby_names": "absent"})
    yield
    store.cluster.configure({"synchronous_standby_names": None})


@contextlib.contextmanager
def locked_table(store):
    with store.cluster.connect() as connection, connection.transaction():
        connection.execute("LOCK pg_snowflake_record")
        yield


every_blockage = pytest.mark.parametrize("blockage", [lost_standby, locked_table])


def peak_backends(admin, until_seen):
    """Watches until that many backends of ours have come, and returns the most at one time."""
    seen, counts = set(), []

    def look():
        pids = admin.column(f"SELECT pid {OURS}")
        seen.update(pids)
        counts.append(len(pids))
        return len(seen) >= until_seen

    wait_until(look, "further attempts")
    return max(counts)


def await_no_request(admin):
    wait_until(lambda: not admin.rows(f"SELECT {OURS} AND state = 'active'"), "requests to end", 20)


@every_blockage
def test_a_lease_keeps_at_most_two_backends_on_a_store_that_is_stuck(tickets, clones, blockage):
    server = clones.start(tickets.url, at=None, lease_window="1s", store_timeout="200ms",
                          draw_timeout="200ms")
    ids = draw(server)
    admin = tickets.cluster.connect()
    with blockage(tickets):
        assert peak_backends(admin, until_seen=6) <= 2
        await_status(server, store_up=False)
        await_no_request(admin)
    await_status(server, lease_state="held", store_up=True)
    assert_rising(ids + draw(server))


@every_blockage
def test_cancelled_draws_of_many_keys_leave_one_request_on_the_store(
        tuned, tickets, blockage, key):
    server, db = tuned(PATIENT, worker=False)
    create_orders(db, tickets.url)
    names = [f"{key}_{number}" for number in range(4)]
    for name in names:
        db.execute(f"CREATE SEQUENCE {name}; SELECT segment_attach('{name}', '{name}', '{{t1}}')")

    admin, stuck = tickets.cluster.connect(), set()
    with blockage(tickets):
        for name in names:
            blocked = Blocked(server, db, f"SELECT segment_nextval('{name}')")
            stuck.update(wait_until(lambda: set(admin.column(
                f"SELECT pid {OURS} AND wait_event IN ('SyncRep', 'relation')")) - stuck, "a wait"))
            blocked.cancel()
        wait_until(lambda: admin.value(f"SELECT count(*) {OURS}") == 1, "the others to end", 20)


@every_blockage
def test_the_request_of_a_backend_that_has_left_is_ended(tuned, tickets, blockage, key):
    server, db = tuned(BRIEF)
    set_up(db, key, tickets.url)
    admin = tickets.cluster.connect()
    with blockage(tickets):
        with server.connect() as client, pytest.raises(Unreachable):
            insert(client)
        await_no_request(admin)
    wait_until(lambda: status(db, "store_up") == [True], "a probe")


def test_a_store_that_reads_but_cannot_write_stays_down(tuned, tickets, redis, key):
    _, db = tuned(HASTY)
    set_up(db, key, tickets.url, redis.url)
    admin = tickets.cluster.connect()
    with lost_standby(tickets):
        assert insert(db) == [1001]
        reached_at = status(db, "store_reached_at[1]")
        assert peak_backends(admin, until_seen=4) <= 2
        assert status(db, "store_up") == [False, True]
        assert status(db, "store_reached_at[1]") == reached_at


def test_a_role_that_may_not_cancel_can_use_the_store(db, key):
    with PostgresStore(password="secret") as store:
        store.cluster.connect().execute("REVOKE ALL ON FUNCTION pg_cancel_backend FROM PUBLIC; "
                                        "REVOKE ALL ON pg_stat_activity FROM PUBLIC")
        create_orders(db, store.url)
        db.execute("CREATE USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (password 'secret'); "
                   f"SELECT segment_attach('orders_id_seq', '{key}', '{{t1}}')")
        assert insert(db) == [1]


@every_kind
def test_a_server_opens_at_most_four_connections_for_its_backends(
        tuned, stores, proxy_to, kind, key):
    def draw_from(name):
        with server.connect() as connection:
            return connection.value(f"SELECT segment_nextval('{name}')")

    server, db = tuned(PATIENT, worker=False)
    proxy = proxy_to(stores(kind))
    create_orders(db, stores(kind).url_through(proxy))
    names = [f"{key}_{number}" for number in range(12)]
    for name in names:
        db.execute(f"CREATE SEQUENCE {name}; SELECT segment_attach('{name}', '{name}', '{{t1}}')")
    proxy.delay = 0.03
    with ThreadPoolExecutor(len(names)) as pool:
        assert set(pool.map(draw_from, names)) == {1}
    assert 1 < proxy.peak <= 4
    wait_until(lambda: proxy.open == 0, "the connections to close")


def test_a_client_that_never_stops_drawing_makes_few_attempts(tuned, own_redis, proxy_to, key):
    _, db = tuned({"pg_snowflake.draw_timeout": "10ms"})
    proxy = proxy_to(own_redis)
    set_up(db, key, own_redis.url_through(proxy))
    own_redis.kill()
    before, began = proxy.accepted, time.monotonic()
    for _ in range(100):
        with pytest.raises(Unreachable, match='Server "t1"'):
            insert(db)
    # The pauses are at least 50, 100, 200, 400 and 800 ms, and then a second each.
    assert proxy.accepted - before <= 8 + (time.monotonic() - began)


def test_a_pooled_session_is_left_as_it_was(db, clones, tickets, key):
    # PgBouncer itself sets the name of each client that has one.
    settings = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"
    tickets.cluster.configure({
        "default_transaction_isolation": "repeatable read", "synchronous_commit": "local"})
    with pgbouncer(tickets.cluster, "postgres") as (url, connect), connect() as other:
        before = other.rows(settings)
        set_up(db, key, url, stripe=1)
        assert_rising(db.draw(NEXT, 20))
        assert_rising(draw(clones.start(url)))
        assert set(other.rows(settings)) >= set(before)


# At one of these limits, the stores' file descriptors would use up exactly all that are allowed.
@pytest.mark.parametrize("files", [64, 67, 70])
def test_the_worker_s_sockets_count_against_max_files_per_process(
        fleet, redis, proxy_to, key, files):
    server = start_server(fleet, max_range=1, max_files_per_process=files)
    db, proxy = server.connect(), proxy_to(redis)
    for number in range(16):
        db.execute(f"""
            CREATE SERVER t{number} FOREIGN DATA WRAPPER segment_store
                OPTIONS (url '{redis.url_through(proxy)[:-1]}{number}');
            CREATE SEQUENCE s{number};
            SELECT segment_attach('s{number}', '{key}', '{{t{number}}}', 10)""")
        db.draw(f"segment_nextval('s{number}')", 7)
        wait_until(lambda: db.value(
            f"SELECT refills FROM segment_status WHERE seq = 's{number}'::regclass") == 2,
            "the prefetch")
    # A third of the descriptors may be external, and a store counts as three.
    assert proxy.peak <= files // 3 // 3 + 1
