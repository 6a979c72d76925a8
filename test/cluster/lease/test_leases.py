"""Leases give no duplicate and the right refusals, on every kind of store."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from psycopg import errors

from cluster import wait_until
from drawing import Blocked, assert_distinct
from leasing import (
    NO_LEASE, SLOW, await_error, await_status, configure, draw, draw_now, frozen, lease_worker,
    moment, query, record, refusal, status, time_of, worker_of,
)
from services import HOST, Etcd, Proxy


def test_clones_that_start_at_once_get_different_ids(store, clones):
    servers = [clones.create(store.url) for _ in range(3)]
    for server in servers:
        server.launch()
    draws = [draw(server.wait_ready(), 5000) for server in servers]
    assert_distinct(*draws)
    assert len(set(map(worker_of, draws))) == 3


def test_standby_leases_nothing_until_it_is_promoted(store, clones, fleet):
    primary = clones.start(store.url, lease_window="10s")
    before = draw(primary)
    standby = fleet.standby(primary, clock=frozen(0))
    refusal(standby, errors.ReadOnlySqlTransaction)
    assert status(standby, "lease_state") == "standby"
    assert store.read(f"workers/{clones.first + 1}") is None

    # The old primary carries on, and both clocks pass the ceiling that the standby inherited.
    standby.promote()
    for server in (primary, standby):
        server.set_clock(frozen(4))
    old, new = draw(primary), draw(standby)
    assert_distinct(before, old, new)
    assert worker_of(new) != worker_of(old)


def test_holder_that_wakes_after_its_id_was_taken_repeats_nothing(store, clones):
    sleeper = clones.start(store.url)
    before = draw(sleeper)
    worker = lease_worker(sleeper)
    sleeper.signal_all(signal.SIGSTOP)

    taken = draw(clones.start(store.url, at=5))
    assert worker_of(taken) == worker_of(before)

    # The backends wake first, and find the lease that the lease worker left them.
    sleeper.set_clock(frozen(5))
    for pid in [*set(sleeper.children()) - {worker}, sleeper.process.pid]:
        os.kill(pid, signal.SIGCONT)
    with ThreadPoolExecutor() as threads:
        woken = threads.submit(draw, sleeper)
        wait_until(lambda: woken.done() or query(sleeper, """
            SELECT pid FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND wait_event_type = 'Extension'
        """), "the draw to wait")
        os.kill(worker, signal.SIGCONT)
    assert_distinct(before, taken, woken.result())
    assert worker_of(woken.result()) != worker_of(taken)


def test_next_holder_with_a_slow_clock_starts_above_the_last(store, clones):
    last = clones.start(store.url, at=5, pool=1)
    old = draw(last)
    last.stop()

    slow = clones.start(store.url, at=1, pool=1)
    new = draw(slow)
    slow.set_clock(frozen(5))
    new += draw(slow)
    assert_distinct(old, new)
    assert min(new) > max(old)


def test_server_more_than_max_drift_behind_refuses_or_takes_another_id(store, clones):
    last = clones.start(store.url, at=60, pool=1)
    draw(last)
    last.stop()

    slow = clones.start(store.url, pool=1)
    await_error(slow, "further ahead than max_drift")
    refusal(slow, errors.ConfigurationLimitExceeded)
    configure(slow, worker_pool=clones.pool(2))
    assert worker_of(draw(slow)) != clones.first


def test_next_holder_starts_above_time_that_a_killed_holder_borrowed(store, clones):
    last = clones.start(store.url, pool=1, lease_window="1s")
    old = draw(last, 200, SLOW)
    last.kill()

    new = draw(clones.start(store.url, at=3, pool=1, lease_window="1s"), 40, SLOW)
    assert_distinct(old, new)
    assert min(new) > max(old)


def test_ids_stop_with_the_window_while_the_store_is_dead_and_then_resume(store, clones):
    server = clones.start(store.url, draw_timeout="1s")
    ids = draw(server)
    claim = record(store, worker_of(ids))
    store.kill()
    try:
        await_status(server, lease_state="renewing")
        server.set_clock(frozen(1))
        ids += draw_now(server)

        server.set_clock(frozen(5))
        error = refusal(server)
        assert error.message_primary == NO_LEASE
        assert f"{HOST}:{store.ports[0]}: " in error.message_detail
        assert status(server, "lease_state") == "expired"
    finally:
        store.start()

    ids += draw(server)
    await_status(server, lease_state="held", lease_until=moment(7))
    assert record(store, worker_of(ids))["token"] == claim["token"]
    assert_distinct(ids, draw(clones.start(store.url, at=5)))


def test_a_caller_outwaits_an_outage_that_has_only_just_outlasted_the_lease(etcd, clones):
    server = clones.start(etcd.url, draw_timeout="1min")
    ids = draw(server)
    etcd.kill()
    try:
        await_status(server, lease_state="renewing")
        server.set_clock(frozen(5))
        blocked = Blocked(server, server.connect(), "SELECT snowflake_nextval()")
        time.sleep(1)
    finally:
        etcd.start()
    assert_distinct(ids, blocked.result())


def test_window_of_a_claim_whose_reply_was_lost_is_never_used(store, clones):
    neighbour = draw(clones.start(store.url))
    with Proxy(store) as proxy:
        proxy.lose_next_write_reply()
        server = clones.start(store.url_through(proxy))
        ids = draw(server)
        assert proxy.lost_replies == 1
    assert_distinct(neighbour, ids)
    assert time_of(server, ids[0]) >= moment(2)


def test_renewal_whose_reply_was_lost_keeps_the_id_and_the_time(store, clones):
    with Proxy(store) as proxy:
        server = clones.start(store.url_through(proxy), lease_window="1h")
        ids = draw(server)
        proxy.lose_next_write_reply()
        server.set_clock(frozen(3600))
        ids += draw(server)
        assert proxy.lost_replies == 1
    assert_distinct(ids)
    assert worker_of(ids) == clones.first
    assert time_of(server, ids[-1]) == moment(3600)


def test_pool_of_four_serves_ten_in_turn_and_refuses_a_fifth_at_once(store, clones):
    terms = {"lease_window": "10s", "max_drift": "1min"}
    draws, running = [], []
    for turn in range(10):
        server = clones.start(store.url, **terms)
        draws.append(draw(server))
        if turn < 6:
            server.stop()
        else:
            running.append(server)

    fifth = clones.start(store.url, **terms)
    await_error(fifth, "all 4 worker ids of the pool are held")
    error = refusal(fifth, errors.ConfigurationLimitExceeded)
    assert error.message_primary == NO_LEASE
    assert "worker_pool" in error.message_hint

    running[0].stop()
    draws.append(draw(fifth))
    assert_distinct(*draws)
    assert set(map(worker_of, draws)) == set(range(clones.first, clones.first + 4))


def test_leases_outlive_the_leader_of_three_etcd_members(clones):
    with Etcd(members=3) as store:
        url = store.url_with_leader_first()
        servers = [clones.start(url) for _ in range(2)]
        draws = [draw(server) for server in servers]

        store.kill_leader()
        for seconds in (3, 6):
            for server in servers:
                server.set_clock(frozen(seconds))
            draws += [draw(server) for server in servers]
        assert_distinct(*draws, draw(clones.start(url, at=6)))
