"""Drawing ranges from real stores, while those work and while they fail."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import stopped, wait_until
from drawing import assert_distinct, assert_rising
from outages import PATIENT
from shards import (
    KINDS, NEXT, Unreachable, attach, create_orders, draw_a_million, draw_batch, every_kind,
    fill_cache, insert, last_of, set_up, start_server, status, stores_of, unique,
)
from services import Proxy, Redis


# Many servers, one number space


@every_kind
def test_three_servers_draw_a_million_dense_rising_values(shards, stores, kind, key):
    for shard in shards:
        set_up(shard, key, stores(kind).url)
    drawn = draw_a_million(shards)
    assert all(values == sorted(values) for values in drawn)
    assert max(map(max, drawn)) <= last_of(stores(kind), key) < 2_000_000


@every_kind
def test_values_flow_while_one_of_two_stores_is_killed(shards, redis, kind, key):
    with KINDS[kind]() as victim:
        for shard in shards:
            set_up(shard, key, victim.url, redis.url)
        first = draw_a_million(shards, victim.kill)[0]
    assert stores_of(first[:100_000], 2) == {0, 1}
    assert stores_of(first[-100_000:], 2) == {1}


@every_kind
def test_no_value_repeats_when_replies_are_lost(shards, stores, kind, key):
    def draw_with_retries(shard, count):
        for _ in range(3):
            with contextlib.suppress(Unreachable):
                return draw_batch(shard, count)
        return draw_batch(shard, count)

    def lose_replies():
        for _ in range(3):
            proxy.lose_next_write_reply()

    with Proxy(stores(kind)) as proxy:
        for shard in shards:
            set_up(shard, key, stores(kind).url_through(proxy))
        draw_a_million(shards, lose_replies, draw_with_retries)
        assert proxy.lost_replies == 3


def test_no_value_repeats_when_a_client_of_all_four_stores_crashes(
        three_servers, shards, stores, key):
    def crash():
        three_servers[0].kill_backend(shards[0].info.backend_pid)
        shards[0] = three_servers[0].connect()

    for shard in shards:
        set_up(shard, key, *(stores(kind).url for kind in KINDS))
    shards[0].execute("BEGIN")
    first = draw_a_million(shards, crash)[0]
    assert stores_of(first, 4) == {0, 1, 2, 3}


def test_attaching_goes_above_the_data_of_every_shard(shards, redis, key):
    for shard in shards:
        create_orders(shard, redis.url)
    shards[0].execute("SELECT nextval('orders_id_seq') FROM generate_series(1, 1500)")
    shards[1].execute("INSERT INTO orders VALUES (7777)")
    lasts = []
    for shard in shards:
        attach(shard, key)
        lasts.append(last_of(redis, key))
    assert lasts == [1500, 7777, 7777]
    assert [insert(shard) for shard in shards] == [[7778], [8001], [9001]]


# Stripes


def test_stores_take_turns_and_values_off_their_stripe_are_corrected(
        workerless, redis, own_redis, key):
    create_orders(workerless, redis.url, own_redis.url)
    workerless.execute("INSERT INTO orders VALUES (4)")
    attach(workerless, key, ["t1", "t2"], stripe=3)
    assert insert(workerless, 11) == list(range(5, 16))
    assert redis.read(f"ranges/{key}") == "format=1 index=0 count=2 stripe=3 last=15"
    assert own_redis.read(f"ranges/{key}") == "format=1 index=1 count=2 stripe=3 last=12"


def test_a_client_that_disagrees_about_the_stripes_is_refused(db, redis, own_redis, key):
    create_orders(db, redis.url, own_redis.url, redis.url)
    redis.write(f"ranges/{key}", "format=1 index=0 count=2 stripe=1000 last=0")
    for servers, stripe in (["t1"], 1000), (["t2", "t1"], 1000), (["t1", "t2"], 10):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="this sequence expects"):
            attach(db, key, servers, stripe)
    assert own_redis.read(f"ranges/{key}") is None

    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='Server "t3"'):
        attach(db, unique("key"), ["t1", "t3"])
    with pytest.raises(errors.InvalidParameterValue, match="named twice"):
        attach(db, key, ["t1", "t1"])


@pytest.mark.parametrize("database", ["db", "workerless"])
def test_a_dead_store_is_skipped_and_used_again_later(request, database, redis, own_redis, key):
    db = request.getfixturevalue(database)
    set_up(db, key, own_redis.url, redis.url, stripe=10)
    own_redis.kill()
    values = db.draw(NEXT, 100)
    assert stores_of(values, 2, stripe=10) == {1}

    def draws_from_the_first():
        values.extend(db.draw(NEXT, 20))
        return 0 in stores_of(values[-20:], 2, stripe=10)

    own_redis.start()
    wait_until(draws_from_the_first, "the store to be used again")
    assert_distinct(values)


# Prefetching, and stores that are down


def assert_goes_on_after(last, db):
    """The worker takes up a fetch that has failed, so the next caller may overtake its range."""
    [value] = insert(db)
    assert value > last and value % 1000 == 1


def test_the_worker_fetches_before_the_cache_is_empty(db, redis, key):
    set_up(db, key, redis.url)
    fill_cache(db)
    assert db.draw(NEXT, 500) == list(range(601, 1101))
    assert db.rows("SELECT source, key, stalls FROM segment_status") == [("t1", key, 1)]


def test_the_cache_outlasts_the_stores_and_drawing_recovers_by_itself(db, own_redis, key):
    set_up(db, key, own_redis.url)
    fill_cache(db)
    own_redis.kill()
    last = 600 + status(db, "values_left")
    assert insert(db, last - 600) == list(range(601, last + 1))
    with pytest.raises(Unreachable, match='(?s)"orders_id_seq".*Server "t1".*refused'):
        insert(db)
    own_redis.start()
    assert_goes_on_after(last, db)


def test_a_silent_store_gives_an_error_to_every_waiter(shared_server, db, own_redis, key):
    def draw(_):
        with shared_server.connect(db.info.dbname) as connection:
            connection.execute("SET statement_timeout = '60s'")
            with pytest.raises(Unreachable, match='Server "t1"'):
                insert(connection)

    set_up(db, key, own_redis.url)
    own_redis.pause()
    # If each had a deadline of its own in turn, the last would meet the statement timeout.
    with ThreadPoolExecutor(15) as pool:
        list(pool.map(draw, range(15)))
    own_redis.resume()
    assert_goes_on_after(0, db)


def test_waiting_for_a_silent_store_shows_and_can_be_cancelled(shared_server, db, own_redis, key):
    set_up(db, key, own_redis.url)
    own_redis.pause()
    with shared_server.connect(db.info.dbname) as waiter, ThreadPoolExecutor(1) as pool:
        pid = waiter.info.backend_pid
        for call in insert, lambda connection: attach(connection, key):
            outcome = pool.submit(call, waiter)
            wait_until(lambda: db.rows(
                "SELECT pg_cancel_backend(pid) FROM pg_stat_activity "
                "WHERE pid = %s AND wait_event_type = 'Extension'", [pid]), "the wait to show")
            assert isinstance(outcome.exception(), errors.QueryCanceled)
        own_redis.resume()
        assert_goes_on_after(0, waiter)


def test_callers_fetch_for_themselves_when_no_worker_slot_is_free(
        workerless_server, workerless, redis, key):
    set_up(workerless, key, redis.url, stripe=10)
    assert insert(workerless, 100) == list(range(1, 101))
    assert "no background worker slot is free" in workerless_server.log()


def test_a_queue_for_a_slow_store_may_outlast_the_deadline(
        workerless_server, workerless, redis, proxy_to, key):
    def draw(_):
        with workerless_server.connect() as connection:
            return insert(connection)[0]

    slow = proxy_to(redis)
    set_up(workerless, key, redis.url_through(slow), stripe=1)
    slow.delay = 0.06
    with ThreadPoolExecutor(24) as pool:
        assert sorted(pool.map(draw, range(24))) == list(range(1, 25))


def prefetch_worker(db):
    return db.column("SELECT pid FROM pg_stat_activity WHERE backend_type = "
                     "'pg_snowflake prefetch' AND wait_event_type = 'Extension'")


def test_a_range_that_a_caller_has_overtaken_is_dropped(tuned, own_redis, key):
    def has_next_range():
        values.extend(insert(db, 100))
        return last_of(own_redis, key) > 3000

    _, db = tuned(PATIENT)
    set_up(db, key, own_redis.url)
    insert(db)
    own_redis.call("CLIENT", "PAUSE", 60_000, "WRITE")
    insert(db, 999)
    wait_until(lambda: "blocked_clients:1" in own_redis.info(), "the worker's swap")
    [pid] = wait_until(lambda: prefetch_worker(db), "the worker")
    with stopped(pid):
        own_redis.call("CLIENT", "UNPAUSE")
        wait_until(lambda: last_of(own_redis, key) == 2000, "the worker's range")
        values = insert(db)

    wait_until(has_next_range, "the next prefetch")
    values += insert(db, 1000)
    assert values[:1000] == list(range(2001, 3001))
    assert_rising(values)


def test_a_worker_that_is_killed_in_mid_fetch_is_replaced(fleet, own_redis, key):
    def replaced():
        values.extend(db.draw(NEXT, 500))
        return prefetch_worker(db) not in ([], [pid])

    server = start_server(fleet, max_range=1000)
    db = server.connect()
    set_up(db, key, own_redis.url)
    values = insert(db)
    own_redis.pause()
    values += insert(db, 600)
    [pid] = wait_until(lambda: prefetch_worker(db), "the worker")
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not prefetch_worker(db), "the worker to exit")
    own_redis.resume()
    wait_until(replaced, "a new worker")

    server.kill_backend(prefetch_worker(db)[0])
    assert_distinct(values + insert(server.connect(), 2000))


# Redis


def test_a_redis_that_can_lose_writes_needs_allow_unsafe(db, key):
    with Redis({"appendfsync": "everysec"}) as store:
        create_orders(db, store.url)
        with pytest.raises(errors.ObjectNotInPrerequisiteState,
                           match="(?s)appendfsync.*allow_unsafe"):
            attach(db, key)
        assert store.read(f"ranges/{key}") is None
        db.execute("ALTER SERVER t1 OPTIONS (allow_unsafe 'true')")
        attach(db, key)
        assert insert(db) == [1]


@pytest.mark.parametrize("restart", [False, True])
def test_a_redis_that_lost_or_rolled_back_its_key_is_named_until_it_is_repaired(
        workerless_server, workerless, redis, key, restart):
    db = workerless
    set_up(db, key, redis.url, stripe=10)
    insert(db, 10)
    backup = redis.read(f"ranges/{key}")
    insert(db, 10)
    if restart:
        workerless_server.kill()
        db = workerless_server.start().connect()

    redis.write(f"ranges/{key}", backup)
    with pytest.raises(errors.DataCorrupted, match=f'"t1".*"{key}" has gone back to 10 after .*20'):
        insert(db)
    redis.delete(f"ranges/{key}")
    with pytest.raises(errors.DataCorrupted, match=f'"t1".*"{key}" is missing'):
        insert(db)

    db.execute("SELECT setval('orders_id_seq', 500)")
    attach(db, key, stripe=10)
    assert insert(db) == [501]


def test_a_striped_store_that_lost_its_key_is_named_in_the_log(
        shared_server, db, redis, own_redis, key):
    set_up(db, key, own_redis.url, redis.url)
    own_redis.delete(f"ranges/{key}")
    assert insert(db) == [1001]
    assert f'Server "t1": the record of key "{key}" is missing' in shared_server.log()
