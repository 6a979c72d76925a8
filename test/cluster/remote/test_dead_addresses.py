"""Once one draw has found an address or a store dead, the whole server avoids it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import stopped, wait_until
from drawing import Blocked, assert_rising, wait_for_lock
from outages import HASTY, PATIENT, draw_or_give_up
from services import Etcd, ZooKeeper
from shards import NEXT, every_kind, insert, set_up, status, stores_of


def other_database(redis):
    """The URL of a healthy store, apart from the dead one even if that is this Redis too."""
    return redis.url.removesuffix("/0") + "/1"


def draws_with_losses(server, dead, **options):
    """Makes eight draws that each need a range, and returns how many had to be given up."""
    results = [draw_or_give_up(server, dead, **options) for _ in range(8)]
    assert_rising([value for value in results if value is not None])
    return results.count(None)


@every_kind
def test_one_cancelled_draw_teaches_the_server_that_a_store_is_dead(
        tuned, stores, redis, proxy_to, kind, key):
    server, db = tuned(PATIENT, worker=False)
    dead = proxy_to(stores(kind))
    set_up(db, key, stores(kind).url_through(dead), other_database(redis), stripe=1)
    dead.silence()
    assert draws_with_losses(server, [dead]) == 1
    assert status(db, "store_up") == [False, True]


@every_kind
def test_each_dead_address_of_a_store_costs_one_cancelled_draw(tuned, stores, proxy_to, kind, key):
    server, db = tuned(PATIENT, worker=False)
    store = stores(kind)
    dead = [proxy_to(store), proxy_to(store)]
    set_up(db, key, store.url_at([*(proxy.port for proxy in dead), *store.ports]), stripe=1)
    for proxy in dead:
        proxy.silence()
    assert draws_with_losses(server, dead) == 2
    assert status(db, "store_up") == [True]


def test_a_store_with_untried_addresses_goes_before_one_that_is_dead(
        tuned, redis, own_redis, proxy_to, key):
    server, db = tuned(PATIENT, worker=False)
    dead = [proxy_to(redis), proxy_to(redis), proxy_to(own_redis)]
    set_up(db, key, redis.url_at([dead[0].port, dead[1].port, *redis.ports]),
           own_redis.url_through(dead[2]), stripe=1)
    for proxy in dead:
        proxy.silence()
    assert draws_with_losses(server, dead) <= 3


def test_a_terminated_draw_teaches_as_well(tuned, redis, own_redis, proxy_to, key):
    server, db = tuned(PATIENT, worker=False)
    dead = proxy_to(own_redis)
    set_up(db, key, own_redis.url_through(dead), redis.url, stripe=1)
    dead.silence()
    assert draws_with_losses(server, [dead], how="pg_terminate_backend") == 1


def test_other_sequences_and_databases_know_the_dead_store(tuned, redis, own_redis, proxy_to, key):
    server, db = tuned(PATIENT, worker=False)
    dead, other = proxy_to(own_redis), server.create_database(key)
    set_up(db, key, own_redis.url_through(dead), redis.url)
    set_up(other, f"{key}2", own_redis.url_through(dead), redis.url)
    dead.silence()
    assert draw_or_give_up(server, [dead]) is None
    before = dead.accepted
    assert insert(other) == [1001]
    assert dead.accepted == before


def test_an_address_is_not_blamed_for_the_time_that_another_took(tuned, redis, proxy_to, key):
    server, db = tuned({**PATIENT, "pg_snowflake.store_timeout": "1500ms"}, worker=False)
    dead, slow = proxy_to(redis), proxy_to(redis)
    set_up(db, key, redis.url_at([dead.port, slow.port]))
    dead.silence()
    slow.delay = 0.5
    assert draw_or_give_up(server, [slow]) is None

    slow.delay, before = 0, dead.accepted
    assert insert(db) == [1]
    assert dead.accepted == before


@every_kind
def test_no_draw_fails_for_a_silent_store_and_the_worker_finds_it_back(
        tuned, stores, redis, proxy_to, kind, key):
    _, db = tuned(HASTY)
    dead = proxy_to(stores(kind))
    set_up(db, key, stores(kind).url_through(dead), other_database(redis), stripe=10)
    attached_at = db.value("SELECT clock_timestamp()")
    dead.silence()
    values = db.draw(NEXT, 95)
    assert status(db, "store_up") == [False, True]
    assert status(db, "store_error[1]").endswith(f":{dead.port}: timed out")
    first, second = status(db, "store_reached_at")
    assert first < attached_at < second

    dead.restore()
    wait_until(lambda: status(db, "store_up") == [True, True], "a probe, with no draw")
    assert status(db, "store_reached_at[1]") > second
    assert "timed out" in status(db, "store_error[1]")
    values += db.draw(NEXT, 100)
    assert_rising(values)
    assert stores_of(values[-60:], 2, stripe=10) == {0, 1}


def test_the_worker_finishes_a_fetch_that_was_cancelled(tuned, redis, proxy_to, key):
    server, db = tuned(PATIENT)
    distant = proxy_to(redis)
    set_up(db, key, redis.url_through(distant))
    distant.delay = 0.2
    blocked = Blocked(server, server.connect(), f"SELECT {NEXT}")
    blocked.cancel()
    wait_until(lambda: status(db, "values_left") == 1000, "the worker's range")


def test_the_worker_finds_the_healthy_store_after_a_cancel(tuned, redis, own_redis, proxy_to, key):
    server, db = tuned(PATIENT)
    dead = proxy_to(own_redis)
    set_up(db, key, own_redis.url_through(dead), redis.url)
    dead.silence()
    assert draw_or_give_up(server, [dead]) is None
    wait_until(lambda: status(db, "values_left") == 1000, "the worker's range")


def test_a_draw_outwaits_the_restart_of_its_only_store(tuned, own_redis, key):
    server, db = tuned(PATIENT, worker=False)
    set_up(db, key, own_redis.url)
    own_redis.kill()
    blocked = Blocked(server, server.connect(), f"SELECT {NEXT}")
    own_redis.start()
    assert blocked.result() == [1]


def test_a_draw_in_its_pause_goes_on_when_another_finds_the_store_back(tuned, own_redis, key):
    server, db = tuned(PATIENT, worker=False)
    set_up(db, key, own_redis.url)
    db.execute(f"CREATE SEQUENCE {key}; SELECT segment_attach('{key}', '{key}2', '{{t1}}')")
    own_redis.kill()
    blocked = Blocked(server, server.connect(), f"SELECT {NEXT}")
    with stopped(blocked.pid):
        own_redis.start()
        assert db.draw(f"segment_nextval('{key}')") == [1]
    assert blocked.result() == [1]


def test_a_store_is_not_blamed_for_the_time_that_a_draw_spent_in_the_queue(
        tuned, redis, own_redis, proxy_to, key):
    server, db = tuned(PATIENT, worker=False)
    dead, slow = proxy_to(own_redis), proxy_to(redis)
    set_up(db, key, own_redis.url_through(dead), redis.url_through(slow))
    dead.silence()
    slow.delay = 5
    first = Blocked(server, server.connect(), f"SELECT {NEXT}")
    queued, before = server.connect(), slow.accepted
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(insert, queued)
        wait_for_lock(db, queued, second)
        time.sleep(1.5)
        first.cancel()
        wait_until(lambda: slow.accepted > before, "the second draw's attempt")
        time.sleep(0.1)
        queued.cancel()
        assert isinstance(second.exception(), errors.QueryCanceled)
    assert status(db, "store_up") == [False, True]


@pytest.mark.parametrize("ensemble", [Etcd, ZooKeeper])
def test_no_draw_fails_in_a_change_of_leader(tuned, ensemble, key):
    _, db = tuned(HASTY)
    with ensemble(members=3) as store, ThreadPoolExecutor(1) as pool:
        set_up(db, key, store.url_with_leader_first(), stripe=1)
        drawing = pool.submit(db.draw, NEXT, 100)
        store.kill_leader()
        assert_rising(drawing.result() + db.draw(NEXT, 20))


def test_draw_timeout_bounds_the_wait(tuned, redis, proxy_to, key):
    _, db = tuned({"pg_snowflake.draw_timeout": "200ms"}, worker=False)
    dead = proxy_to(redis)
    set_up(db, key, redis.url_through(dead))
    dead.silence()
    db.execute("SET statement_timeout = '4s'")  # less than the default draw_timeout
    with pytest.raises(errors.FdwUnableToEstablishConnection, match="timed out"):
        insert(db)
