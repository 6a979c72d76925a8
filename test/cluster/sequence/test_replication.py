"""Failover, synchronous standbys and logical replication."""

import itertools

import psycopg
import pytest

from cluster import FROZEN, PRELOADED, wait_until
from drawing import (
    BOUND_IDENTITIES, DATED, SEGMENT, SHARDED, SNOWFLAKE, Blocked, assert_rising, bound_or_not,
)
from replication import await_catch_up


@pytest.fixture
def pair(fleet, frozen_server):
    """Starts a primary and its standby, with the same worker id and the same frozen clock."""
    def start(generator=None, settings=None, synchronous=True):
        primary = frozen_server(generator, settings)
        return primary, fleet.standby(primary, synchronous=synchronous, clock=FROZEN)
    return start


def draw_after_promotion(standby, generator):
    standby.promote()
    return standby.connect().draw(generator, 400)


@pytest.mark.parametrize("generator, level", [
    *itertools.product([SNOWFLAKE, SEGMENT], ["on", "remote_write", "remote_apply"]),
    *itertools.product([SHARDED, DATED, *BOUND_IDENTITIES.values()], ["on"]),
])
def test_ids_from_an_open_transaction_survive_failover_to_a_synchronous_standby(
        pair, generator, level):
    primary, standby = pair(generator)
    connection = primary.connect(options=f"-c synchronous_commit={level}")
    connection.execute("BEGIN")
    ids = connection.draw(generator, 400)
    primary.kill()
    assert_rising(ids + draw_after_promotion(standby, generator))


@bound_or_not
def test_ids_survive_failover_to_an_asynchronous_standby_that_has_caught_up(pair, generator):
    primary, standby = pair(generator, synchronous=False)
    connection = primary.connect()
    connection.execute("BEGIN")
    ids = connection.draw(generator, 400)
    await_catch_up(primary)
    primary.kill()
    assert_rising(ids + draw_after_promotion(standby, generator))


@bound_or_not
def test_a_standby_refuses_even_if_its_transaction_is_not_read_only(pair, generator):
    _, standby = pair(generator, synchronous=False)
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        standby.connect().draw(generator)
    # From PostgreSQL 16 it is the RESET that fails.
    with pytest.raises((psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.FeatureNotSupported)):
        standby.connect().execute(f"BEGIN; RESET transaction_read_only; SELECT {generator}")


@bound_or_not
def test_callers_wait_for_an_absent_standby_and_can_be_cancelled(pair, generator):
    primary, standby = pair(generator)
    standby.stop()
    connection = primary.connect()
    Blocked(primary, connection, f"SELECT {generator}").cancel()

    # The cancelled caller lets no other caller skip the wait, and nor does one that need not wait.
    local = primary.connect(options="-c synchronous_commit=local")
    ids = local.draw(generator)
    local.execute("SET synchronous_commit = on")
    waiting = [Blocked(primary, client, f"SELECT {generator}") for client in (connection, local)]

    standby.start()
    ids += sorted(blocked.result()[0] for blocked in waiting)
    primary.kill()
    assert_rising(ids + draw_after_promotion(standby, generator))


@bound_or_not
def test_nothing_that_the_standby_has_not_acknowledged_is_returned(pair, generator):
    primary, standby = pair(generator)
    connection = primary.connect()
    ids = connection.draw(generator)
    standby.stop()

    # What is cached and acknowledged can still be had, until the cache or the ceiling ends.
    ids += connection.draw(generator, 5)
    primary.set_clock("2026-01-01 00:00:04")
    blocked = Blocked(primary, connection, f"SELECT {generator} FROM generate_series(1, 400)")
    primary.kill()
    with pytest.raises(psycopg.OperationalError):
        blocked.result()
    assert_rising(ids + draw_after_promotion(standby.start(), generator))


def test_bindings_reach_the_standby_and_unbind_there_above_the_primarys_ids(pair):
    primary, standby = pair(settings=PRELOADED)
    kinds = ["segment", "snowflake"]
    connection = primary.connect()
    for kind in kinds:
        connection.execute(f"CREATE SEQUENCE {kind}_keys; SELECT {kind}_bind('{kind}_keys')")
    connection.execute("BEGIN")
    ids = {kind: connection.draw(f"nextval('{kind}_keys')", 400) for kind in kinds}
    primary.kill()

    standby.promote()
    connection = standby.connect()
    assert connection.column(
        "SELECT generator FROM snowflake_keys() WHERE bound ORDER BY 1") == kinds
    for kind in kinds:
        connection.execute(f"SELECT snowflake_unbind('{kind}_keys')")
        assert_rising(ids[kind] + connection.draw(f"nextval('{kind}_keys')", 3))
    connection.execute("SELECT snowflake_unbind('snowflake_keys', back => true)")
    assert connection.draw("nextval('snowflake_keys')") == [1]


def test_an_id_that_had_to_wait_for_the_standby_does_not_lag_the_clock(pair):
    primary, standby = pair()
    connection = primary.connect()
    connection.draw(SNOWFLAKE)
    standby.stop()

    # The ceiling is raised twice ahead of need, and the second time waits for the first.
    primary.set_clock("2026-01-01 00:00:01.5")
    connection.draw(SNOWFLAKE)
    primary.set_clock("2026-01-01 00:00:02.9")
    blocked = Blocked(primary, connection, f"SELECT snowflake_timestamp({SNOWFLAKE})::text")
    primary.set_clock("2026-01-01 00:00:09")
    standby.start()
    assert blocked.result() == ["2026-01-01 00:00:09+00"]


def test_waiting_callers_go_on_once_no_standby_is_required(fleet):
    primary = fleet.server()
    primary.configure({"synchronous_standby_names": "absent"})
    primary.restart()
    blocked = Blocked(primary, primary.connect(), f"SELECT {SEGMENT}")
    primary.configure({"synchronous_standby_names": ""})
    assert blocked.result() == [1]


def test_two_servers_replicate_to_each_other_without_a_conflict(fleet):
    servers = [fleet.server({"pg_snowflake.worker_id": n, "wal_level": "logical"}) for n in (1, 2)]
    connections = [server.connect() for server in servers]
    # Each server publishes its own partition, so that no row comes back to where it began.
    for number, connection in enumerate(connections, 1):
        connection.execute(f"""
            CREATE SEQUENCE tickets START {number} INCREMENT 2;
            CREATE TABLE orders (id bigint DEFAULT snowflake_id(),
                ticket bigint DEFAULT segment_id('tickets'), origin int DEFAULT {number})
                PARTITION BY LIST (origin);
            CREATE TABLE orders_1 PARTITION OF orders FOR VALUES IN (1);
            CREATE TABLE orders_2 PARTITION OF orders FOR VALUES IN (2);
            CREATE PUBLICATION own FOR TABLE orders_{number}""")
    for connection, other in zip(connections, servers[::-1]):
        connection.execute(f"CREATE SUBSCRIPTION theirs CONNECTION '{other.conninfo}' "
                           "PUBLICATION own WITH (copy_data = false)")

    for _ in range(10):
        for connection in connections:
            connection.execute("INSERT INTO orders SELECT FROM generate_series(1, 1000)")
    for connection in connections:
        wait_until(lambda: connection.value("SELECT count(*) FROM orders") == 20000, "the rows")
        assert connection.rows("""
            SELECT count(DISTINCT id), count(DISTINCT ticket),
                bool_and(snowflake_worker(id) = origin) FROM orders""") == [(20000, 20000, True)]
