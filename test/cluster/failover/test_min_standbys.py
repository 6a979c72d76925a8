"""Local segments under pg_snowflake.min_standbys, with asynchronous replication.

The margin is 0, since a skip would hide a value that was given too early.
"""

import contextlib
import subprocess

import pytest

from cluster import AS_SERVER, PRELOADED, bindir, wait_until
from drawing import SEGMENT, SNOWFLAKE, Blocked, assert_rising, draw_until_blocked
from leasing import configure
from replication import (add_standby, await_catch_up, stall_replication, streaming_senders,
                         take_over)
from shards import NEXT, set_up

WAITS = "SELECT standbys, standby_waiters FROM segment_status"
SETTINGS = {"pg_snowflake.min_standbys": 1, "pg_snowflake.segment_margin": 0,
            "synchronous_commit": "off", "wal_level": "logical"}


@pytest.fixture
def primary(fleet):
    return fleet.server(SETTINGS)


def test_values_survive_failover_to_a_standby_that_lags(fleet):
    primary = fleet.server({**SETTINGS, **PRELOADED})
    primary.connect().execute("""CREATE SEQUENCE bound; CREATE SEQUENCE blocks;
        CREATE SEQUENCE dated; SELECT segment_bind('bound')""")
    standby = fleet.standby(primary, {"pg_snowflake.min_standbys": 0})
    generators = [SEGMENT, "nextval('bound')", "(segment_reserve('blocks', 3)).last",
                  "segment_dated('dated')"]
    values = {generator: primary.connect().draw(generator, 100) for generator in generators}
    stall_replication(primary)
    for generator in generators:
        values[generator] += draw_until_blocked(primary, generator)

    connection = take_over(primary, standby)
    for generator in generators:
        assert_rising(values[generator] + connection.draw(generator, 100))


def test_cached_values_are_served_and_then_the_wait_is_visible(fleet, primary):
    standby = fleet.standby(primary)
    observer = primary.connect()
    assert observer.draw(SEGMENT) == [1]
    assert observer.rows(WAITS) == [(1, 0)]
    standby.stop()
    wait_until(lambda: observer.rows(WAITS) == [(0, 0)], "the sender to exit")
    assert primary.connect().draw(SEGMENT, 15) == list(range(2, 17))

    cancelled, ended, patient = [
        Blocked(primary, primary.connect(), f"SELECT {SEGMENT}") for _ in range(3)]
    assert observer.rows(WAITS) == [(0, 3)]
    cancelled.cancel()
    observer.execute("SELECT pg_terminate_backend(%s, 30000)", [ended.pid])
    assert observer.rows(WAITS) == [(0, 1)]
    standby.start()
    assert patient.result() == [19]
    assert observer.rows(WAITS) == [(1, 0)]


def test_a_promoted_server_waits_for_a_standby_or_a_lower_setting(fleet, primary):
    promoted = fleet.standby(primary)
    values = primary.connect().draw(SEGMENT, 100)
    blocked = Blocked(promoted, take_over(primary, promoted), f"SELECT {SEGMENT}")
    standby = add_standby(fleet, promoted)
    values += blocked.result()

    standby.stop()
    values += draw_until_blocked(promoted, SEGMENT)
    blocked = Blocked(promoted, promoted.connect(), f"SELECT {SEGMENT}")
    configure(promoted, min_standbys=0)
    assert_rising(values + blocked.result())


def test_two_standbys_must_both_have_a_reservation(fleet, primary):
    configure(primary, min_standbys=2)
    first = add_standby(fleet, primary)
    add_standby(fleet, first)  # a cascading standby does not count
    blocked = Blocked(primary, primary.connect(), f"SELECT {SEGMENT}")
    second = add_standby(fleet, primary, {"recovery_min_apply_delay": "1h"})
    values = blocked.result()

    second.stop()
    values += draw_until_blocked(primary, SEGMENT)
    connection = take_over(primary, second)
    configure(second, min_standbys=0)
    assert_rising(values + connection.draw(SEGMENT, 100))


def test_a_standby_that_is_ahead_of_the_promoted_one_does_not_count(fleet, primary):
    promoted, ahead = add_standby(fleet, primary), add_standby(fleet, primary)
    for name, standby in ("kept", promoted), ("lost", ahead):
        primary.connect().execute(f"""SET synchronous_commit = on;
            CREATE TABLE {name} AS SELECT generate_series(1, 10000)""")
        await_catch_up(primary)
        standby.stop()

    connection = take_over(primary, promoted)
    (ahead.data / "postgresql.auto.conf").write_text(f"primary_conninfo = '{promoted.conninfo}'\n")
    ahead.start()
    wait_until(lambda: connection.rows(
        "SELECT FROM pg_stat_replication WHERE flush_lsn > pg_current_wal_lsn()"), "its report")
    Blocked(promoted, connection, f"SELECT {SEGMENT}").cancel()


def test_a_recovery_target_undoes_what_cascading_standbys_had_flushed(fleet, primary):
    relay = add_standby(fleet, primary, {"recovery_target_name": "here",
                                         "recovery_target_action": "pause",
                                         "recovery_min_apply_delay": "1h"})
    last = add_standby(fleet, relay)
    primary.connect().execute("""SET synchronous_commit = on; CREATE TABLE held (); COMMIT;
        SELECT pg_create_restore_point('here');
        CREATE TABLE lost AS SELECT generate_series(1, 10000)""")
    await_catch_up(primary)
    end = primary.connect().value("SELECT pg_current_wal_flush_lsn()")
    connection = relay.connect()
    wait_until(lambda: connection.rows(
        "SELECT FROM pg_stat_replication WHERE flush_lsn >= %s", [end]), "the cascade")
    assert connection.value("SELECT snowflake_internal.segment_standbys()") == 1
    last.stop()
    Blocked(relay, take_over(primary, relay), f"SELECT {SEGMENT}").cancel()


def test_the_status_view_brings_a_lower_setting_to_a_parallel_plan(primary):
    connection = primary.connect()
    connection.execute("""CREATE TABLE t AS SELECT 1 AS n; SET parallel_setup_cost = 0;
        SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0""")
    query = f"SELECT {SEGMENT} FROM t WHERE n = 1"
    assert "Gather" in str(connection.column("EXPLAIN " + query))
    blocked = Blocked(primary, connection, query)
    configure(primary, min_standbys=0)
    primary.connect().rows(WAITS)
    assert blocked.result() == [1]


def test_raising_the_setting_holds_back_values_that_no_standby_has(fleet):
    server = fleet.server()
    connection = server.connect()
    connection.draw(SEGMENT, 2)
    configure(server, min_standbys=1)
    Blocked(server, connection, f"SELECT {SEGMENT}").cancel()


@contextlib.contextmanager
def running(server, program, *arguments):
    with subprocess.Popen([bindir(server.pg_config) / program, *arguments], cwd=server.folder,
                          env=server.environment(), **AS_SERVER) as process:
        try:
            yield
        finally:
            process.kill()


def test_archivers_and_subscribers_are_no_standbys(fleet, primary):
    connection = primary.connect()
    connection.execute("CREATE TABLE t (); CREATE PUBLICATION p FOR TABLE t")
    subscriber = fleet.server().connect()
    subscriber.execute("CREATE TABLE t ()")
    subscriber.execute(f"CREATE SUBSCRIPTION s CONNECTION '{primary.conninfo}' PUBLICATION p")

    with running(primary, "pg_receivewal", "--synchronous", "--directory=."):
        blocked = Blocked(primary, primary.connect(), f"SELECT {SEGMENT}")
        connection.execute("SET synchronous_commit = on; INSERT INTO t DEFAULT VALUES")
        end = connection.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: connection.value(
            "SELECT count(*) = 2 FROM pg_stat_replication WHERE flush_lsn >= %s", [end]), "both")
        assert len(streaming_senders(primary)) == 1  # the subscriber reports an apply position
        assert connection.rows(WAITS) == [(0, 1)]
        blocked.cancel()


def test_other_generators_need_no_standby(primary, etcd, key):
    connection = primary.connect()
    set_up(connection, key, etcd.url)
    connection.execute("CREATE TEMP SEQUENCE temporary; SET statement_timeout = '30s'")
    for generator in SNOWFLAKE, NEXT, "segment_nextval('temporary')":
        assert_rising(connection.draw(generator, 100) + connection.draw(generator))


def test_an_old_primary_that_keeps_running_stops_below_the_new_one(fleet, primary):
    promoted = fleet.standby(primary)
    values = primary.connect().draw(SEGMENT, 100)
    promoted.promote()
    configure(promoted, min_standbys=0)
    later = promoted.connect().draw(SEGMENT, 100)
    assert_rising(values + draw_until_blocked(primary, SEGMENT) + later)
