"""Values rise on each server, from any number of stores."""

import pytest
from psycopg import errors

from drawing import assert_rising
from shards import (
    KINDS, NEXT, attach, create_orders, draw_a_million, every_kind, insert, last_of, set_up,
    stores_of,
)


def test_values_from_all_four_kinds_rise_on_every_server(shards, stores, key):
    for shard in shards:
        set_up(shard, key, *(stores(kind).url for kind in KINDS))
    for values in draw_a_million(shards):
        assert_rising(values)
        assert stores_of(values, 4) == {0, 1, 2, 3}


@every_kind
def test_a_store_that_is_behind_is_lifted(workerless, stores, own_redis, kind, key):
    behind = stores(kind)
    set_up(workerless, key, own_redis.url, behind.url, stripe=10)
    own_redis.write(f"ranges/{key}", "format=1 index=0 count=2 stripe=10 last=5000")
    assert insert(workerless, 20) == list(range(5001, 5021))
    assert last_of(behind, key) == 5020


def test_values_rise_across_a_crash(workerless_server, workerless, redis, own_redis, key):
    set_up(workerless, key, redis.url, own_redis.url, stripe=10)
    own_redis.write(f"ranges/{key}", "format=1 index=1 count=2 stripe=10 last=5000")
    before = insert(workerless, 15)
    workerless_server.kill()
    assert_rising(before + insert(workerless_server.start().connect(), 30))


def test_a_store_that_has_gone_back_is_not_lifted(
        workerless_server, workerless, redis, own_redis, key):
    set_up(workerless, key, own_redis.url, redis.url, stripe=10)
    empty = own_redis.read(f"ranges/{key}")
    values = insert(workerless, 20)
    own_redis.write(f"ranges/{key}", empty)
    values += insert(workerless, 30)

    assert_rising(values)
    assert own_redis.read(f"ranges/{key}") == empty
    assert f'"{key}" has gone back to 0 after giving out 10' in workerless_server.log()
    [(up, error)] = workerless.rows("SELECT store_up, store_error[1] FROM segment_status")
    assert up == [False, True] and "has gone back" in error


def test_more_values_than_are_left_above_the_last_are_refused(workerless, redis, key):
    create_orders(workerless, redis.url)
    workerless.execute("ALTER SEQUENCE orders_id_seq MAXVALUE 100")
    attach(workerless, key, stripe=10)
    workerless.draw(NEXT, 60)
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        workerless.execute("SELECT segment_ids('orders_id_seq', 50)")
    assert insert(workerless, 40) == list(range(61, 101))
