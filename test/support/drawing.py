"""The calls that draw IDs, servers to draw them from, and checks on what was drawn."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import FROZEN, PRELOADED, wait_until

SNOWFLAKE = "snowflake_nextval()"
SEGMENT = "segment_nextval()"

# This layout has room for as many IDs a second as the default one.
SHARDED_LAYOUT = "time=41 worker=4 sequence=12 shard=6 unit=1ms epoch=2020-01-01"
SHARDED = f"snowflake_sharded_id(5, '{SHARDED_LAYOUT}')"
DATED = "segment_dated('segment_shared', digits => 9)"

both_generators = pytest.mark.parametrize(
    "generator", [SNOWFLAKE, SEGMENT], ids=["snowflake", "segment"]
)

# These draw from the tables of BOUND_TABLES. An insert's commit flushes the WAL and waits for the
# standby by itself, so a test of the identities must keep its transaction open to prove anything.
BOUND_NEXTVALS = {f"bound_{kind}": f"nextval('{kind}_rows_id_seq')"
                  for kind in ("snowflake", "segment")}
BOUND_IDENTITIES = {f"{kind}_identity": f"insert_{kind}_row()" for kind in ("snowflake", "segment")}
BOUND_TABLES = "".join(f"""
    CREATE TABLE {kind}_rows (id bigint GENERATED ALWAYS AS IDENTITY);
    CREATE FUNCTION insert_{kind}_row() RETURNS bigint LANGUAGE sql
        AS 'INSERT INTO {kind}_rows DEFAULT VALUES RETURNING id';
    SELECT {kind}_bind('{kind}_rows_id_seq');""" for kind in ("snowflake", "segment"))


def _both_generators_and(**others):
    generators = {"snowflake": SNOWFLAKE, "segment": SEGMENT, **others}
    return pytest.mark.parametrize("generator", generators.values(), ids=list(generators))


every_function = _both_generators_and(sharded=SHARDED, dated=DATED)
bound_or_not = _both_generators_and(sharded=SHARDED, dated=DATED, **BOUND_NEXTVALS)
bound_or_not_and_identities = _both_generators_and(
    sharded=SHARDED, dated=DATED, **BOUND_NEXTVALS, **BOUND_IDENTITIES)

# Four IDs a tick, so that a few hundred IDs borrow a visible amount of time.
NARROW = "time=45 worker=10 sequence=2 unit=1ms epoch=2020-01-01"
NARROW_ID = f"snowflake_nextval('{NARROW}')"
ALL_TEN_SECONDS = 40000  # so many IDs of NARROW borrow the whole default max_drift


@pytest.fixture(name="frozen_server")
def frozen_server_fixture(fleet):
    """Starts servers whose clock is frozen. A bound `generator` gets preloading and its tables."""
    def start(generator=None, settings=None):
        is_bound = generator in {**BOUND_NEXTVALS, **BOUND_IDENTITIES}.values()
        # A minute early, so that no ceiling from the set-up covers the test's IDs.
        server = fleet.blank({**(PRELOADED if is_bound else {}), **(settings or {})},
                             clock="2025-12-31 23:59:00")
        with server.init().start().connect() as connection:
            connection.execute("CREATE EXTENSION pg_snowflake")
            if is_bound:
                connection.execute(BOUND_TABLES)
        server.set_clock(FROZEN)
        return server
    return start


def worker_id_of(id):
    """The worker id in a Snowflake ID of the default layout."""
    return id >> 12 & 1023


def is_snowflake_id(value):
    """Whether a value is as high as today's IDs of the default layout, which no count reaches."""
    return value >= 2**59


def assert_rising(ids):
    assert len(ids) > 1
    faults = [(a, b) for a, b in zip(ids, ids[1:]) if a >= b]
    assert not faults, f"{len(faults)} IDs do not rise, first {faults[0]}"


def assert_distinct(*batches):
    ids = [value for batch in batches for value in batch]
    assert ids
    assert len(ids) - len(set(ids)) == 0, "IDs repeat"


def in_parallel(function, arguments):
    arguments = list(arguments)
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(function, arguments))


def span(connection, expression, count):
    """The least and the greatest of many IDs, which would be slow to fetch."""
    ids = f"SELECT {expression} FROM generate_series(1, {count})"
    return list(connection.rows(f"SELECT min(id), max(id) FROM ({ids}) ids (id)")[0])


def lead_ms(connection, layout="default"):
    """How far a new ID is ahead of the server's clock, once the ID has been returned."""
    new_id = connection.value(f"SELECT snowflake_nextval('{layout}')")
    return float(connection.value(
        f"SELECT extract(epoch FROM snowflake_timestamp({new_id}, '{layout}') - clock_timestamp())"
    )) * 1000


def status(connection, columns, layout="default"):
    """A value of snowflake_status, or a tuple of several."""
    [row] = connection.rows(f"SELECT {columns} FROM snowflake_status WHERE layout = %s", [layout])
    return row if len(row) > 1 else row[0]


def wait_for_lock(observer, connection, future):
    """Waits until the statement that `future` runs on `connection` waits for a lock, or ends."""
    wait_until(lambda: future.done() or observer.rows(
        "SELECT FROM pg_locks WHERE NOT granted AND pid = %s", [connection.info.backend_pid]),
        "the statement to wait")


class Blocked:
    """Starts a query in the background, and asserts that it waits inside the extension."""

    def __init__(self, server, connection, query):
        self.connection = connection
        self.pid = connection.info.backend_pid
        pool = ThreadPoolExecutor(1)
        self.future = pool.submit(connection.column, query)
        pool.shutdown(wait=False)
        with server.connect() as observer:
            wait_until(lambda: self.future.done() or observer.rows(
                "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event_type = 'Extension'",
                [self.pid]), "the query to wait")
        time.sleep(0.2)
        assert not self.future.done(), f"did not wait: {self.future.result()}"

    def result(self):
        return self.future.result(60)

    def cancel(self):
        self.connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            self.result()


def draw_until_blocked(server, call, first=""):
    """Every value that a new connection gets before it waits. `first` is a statement to run."""
    connection, values = server.connect(), []
    connection.add_notice_handler(lambda notice: values.append(int(notice.message_primary)))
    Blocked(server, connection, f"""DO $$ BEGIN {first}
        FOR n IN 1..100000 LOOP RAISE NOTICE '%', {call}; END LOOP; END $$""").cancel()
    return values
