"""Databases whose table `orders` draws its keys from real stores.

Tests share their stores and servers, and each uses a key of its own in the stores. A test that
harms a store makes its own store. A "shard" here is one of several servers that share a key.
"""

import contextlib
import itertools
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors, sql

from cluster import Fleet, wait_until
from drawing import assert_distinct
from services import Etcd, PostgresStore, Redis, ZooKeeper

KINDS = {"postgresql": PostgresStore, "redis": Redis, "etcd": Etcd, "zookeeper": ZooKeeper}
PASSWORD = "s3cret-of-the-store"
NEXT = "segment_nextval('orders_id_seq')"
# Checking a URL loads the library and the stores' adapters, and connects to nothing.
LOAD_BOTH = """SELECT segment_store_validator(
    '{url=postgresql://127.0.0.1/tickets}', 'pg_foreign_server'::regclass)"""
Unreachable = errors.FdwUnableToEstablishConnection

every_kind = pytest.mark.parametrize("kind", KINDS)


def unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def start_server(fleet, max_range=None, **settings):
    """A server without fsync. kill -9 loses no written data, so fsync would only slow recovery."""
    return fleet.server({"fsync": "off", "pg_snowflake.segment_max_range": max_range, **settings})


def start_afresh(server):
    """A connection to the server's database, without what the last test left there."""
    connection = server.connect()
    connection.execute("DROP EXTENSION pg_snowflake CASCADE; DROP TABLE IF EXISTS orders; "
                       "CREATE EXTENSION pg_snowflake")
    return connection


@pytest.fixture(scope="module")
def stores():
    """Gives the shared store of a kind, which starts on first use."""
    running = {}
    with contextlib.ExitStack() as stack:
        def get(kind):
            if kind not in running:
                running[kind] = stack.enter_context(KINDS[kind]())
            return running[kind]

        yield get


@pytest.fixture
def redis(stores):
    return stores("redis")


@pytest.fixture
def own_redis():
    with Redis() as store:
        yield store


@pytest.fixture
def key():
    return unique("key")


@pytest.fixture(scope="module")
def three_servers():
    """Servers with small ranges, so that a million values take many fetches."""
    with Fleet() as fleet:
        yield [start_server(fleet, max_range=5000) for _ in range(3)]


@pytest.fixture
def shards(three_servers):
    """A connection to each of the three servers."""
    connections = [start_afresh(server) for server in three_servers]
    yield connections
    for connection in connections:
        connection.close()


@pytest.fixture(scope="module")
def workerless_server():
    with Fleet() as fleet:
        yield start_server(fleet, max_range=1, max_worker_processes=0)


@pytest.fixture
def workerless(workerless_server):
    """A database without a background worker, so nothing is fetched ahead. A range is a stripe."""
    connection = start_afresh(workerless_server)
    yield connection
    connection.close()


def create_orders(db, *urls):
    """A table whose default draws from its sequence, and a server t1, t2, ... for each URL."""
    db.execute(f"CREATE TABLE orders (id bigserial PRIMARY KEY); "
               f"ALTER TABLE orders ALTER id SET DEFAULT {NEXT}")
    for number, url in enumerate(urls, 1):
        db.execute(sql.SQL(f"CREATE SERVER t{number} FOREIGN DATA WRAPPER segment_store "
                           "OPTIONS (url {})").format(url))


def attach(db, key, servers=("t1",), stripe=1000):
    db.execute("SELECT segment_attach('orders_id_seq', %s, %s::name[], %s)",
               [key, list(servers), stripe])


def set_up(db, key, *urls, stripe=1000):
    create_orders(db, *urls)
    attach(db, key, [f"t{number + 1}" for number in range(len(urls))], stripe)


def insert(db, count=1):
    return db.column(f"INSERT INTO orders SELECT FROM generate_series(1, {count}) RETURNING id")


def last_of(store, key):
    """The highest value that the store has given out."""
    return int(re.search(r"last=(\d+)", store.read(f"ranges/{key}"))[1])


def stores_of(values, count, stripe=1000):
    """The stores whose stripes hold the values, as indexes among `count` stores."""
    return {(value - 1) // stripe % count for value in values}


def status(db, column):
    return db.value(f"SELECT {column} FROM segment_status WHERE seq = 'orders_id_seq'::regclass")


def fill_cache(db):
    """Draws past the middle of the first range of 1000, and waits for the second."""
    values = db.draw(NEXT, 600)
    wait_until(lambda: status(db, "refills") == 2, "the prefetch")
    return values


def create_role(db, prefix):
    role = unique(prefix)
    db.execute(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}")
    return role


@contextlib.contextmanager
def acting_as(db, role):
    db.execute(f"SET ROLE {role}")
    try:
        yield
    finally:
        db.execute("RESET ROLE")


def assert_parked(db):
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        db.execute("SELECT nextval('orders_id_seq')")


def draw_batch(db, count):
    return db.cursor(binary=True).execute(
        f"SELECT array_agg(id) FROM segment_ids('orders_id_seq', {count}) id").fetchone()[0]


def draw_a_million(shards, fault=lambda: None, draw=draw_batch):
    """All shards draw at once, and `fault` strikes when the first is a third of the way."""
    def work(index):
        values = []
        for batch in range(67):
            if (index, batch) == (0, 22):
                fault()
            values += draw(shards[index], 5000)
        return values

    with ThreadPoolExecutor(3) as pool:
        drawn = list(pool.map(work, range(3)))
    assert sum(map(len, drawn)) > 1_000_000
    assert_distinct(list(itertools.chain(*drawn)))
    return drawn
