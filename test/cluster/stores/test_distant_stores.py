"""A store that is slow is not dead. These run with the default timeouts."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import sql

from drawing import assert_rising
from leasing import draw, status
from services import USER, Etcd, PostgresStore, Redis, ZooKeeper
from shards import PASSWORD, attach, create_orders, insert

SECURED = {
    "postgresql": lambda: PostgresStore(password=PASSWORD, tls=True),
    "etcd": lambda: Etcd(password=PASSWORD, tls=True),
    "zookeeper": lambda: ZooKeeper(password=PASSWORD, tls=True),
    "redis": lambda: Redis(password=PASSWORD, tls=True),
}


@pytest.mark.parametrize("kind", SECURED)
@pytest.mark.slow
def test_three_addresses_250_ms_away_give_ranges_and_a_lease(db, clones, proxy_to, kind, key):
    def lease():
        server = clones.start(
            store.url_with_user(ports), password=PASSWORD, at=None, lease_window="10s")
        assert_rising(draw(server))
        assert status(server, "last_error") is None
        assert status(server, "store_up")

    with SECURED[kind]() as store, ThreadPoolExecutor(1) as pool:
        ports = [proxy_to(store, delay=0.125).port for _ in range(3)]
        leased = pool.submit(lease if kind != "redis" else lambda: None)
        create_orders(db, store.url_at(ports))
        db.execute(sql.SQL("CREATE USER MAPPING FOR PUBLIC SERVER t1 "
                           "OPTIONS (user {}, password {})").format(USER, PASSWORD))
        attach(db, key)
        assert insert(db) == [1]
        assert db.rows("SELECT store_up, store_error FROM segment_status") == [([True], [None])]
        leased.result()


class ContestedRedis(Redis):
    """Behind a proxy, a rival changes the record just before each of the next `races` swaps."""

    record, races = None, 0

    def is_swap(self, sent):
        if self.races > 0 and super().is_swap(sent):
            self.races -= 1
            self.call("APPEND", f"pg_snowflake:{self.record}", " rival")
        return super().is_swap(sent)


def test_a_draw_that_keeps_losing_races_outlasts_draw_timeout(tuned, proxy_to, key):
    _, db = tuned({"pg_snowflake.draw_timeout": "1s", "pg_snowflake.segment_max_range": 1000},
                  worker=False)
    with ContestedRedis() as store:
        create_orders(db, store.url_through(proxy_to(store, delay=0.025)))
        attach(db, key, stripe=10)
        store.record, store.races = f"ranges/{key}", 14
        assert insert(db) == [1]
        assert db.value("SELECT range_size FROM segment_status") == 1000


def test_store_timeout_says_how_slow_an_address_may_be(tuned, redis, proxy_to, key):
    server, db = tuned({"pg_snowflake.store_timeout": "100ms"}, worker=False)
    slow, near = proxy_to(redis), proxy_to(redis)
    create_orders(db, redis.url_at([slow.port, near.port]))
    attach(db, key, stripe=1)
    slow.delay, before = 0.15, near.accepted
    server.configure({"pg_snowflake.store_timeout": "10s"})
    assert (insert(db), near.accepted) == ([1], before)
    server.configure({"pg_snowflake.store_timeout": "100ms"})
    assert insert(db) == [2] and near.accepted > before
