"""No ID repeats after a crash. The clock is frozen, so the same milliseconds recur."""

import signal

import pytest

from cluster import PRELOADED, send_signal, wait_until
from drawing import (
    SEGMENT, assert_rising, both_generators, bound_or_not, bound_or_not_and_identities,
)
from parallel import draw_in_parallel_plan, prefer_parallel_plans


def stop_wal_writers(server):
    """Stops the processes that flush the WAL in the background, and returns their pids.

    A reservation then reaches the disk only if the extension itself flushes it.
    """
    with server.connect() as connection:
        def find():
            pids = connection.column("SELECT pid FROM pg_stat_activity "
                                     "WHERE backend_type IN ('walwriter', 'background writer')")
            return len(pids) == 2 and pids

        # Try until both are stopped in their sleep, where they hold no lock.
        while True:
            pids = wait_until(find, "the writers to start")
            for pid in pids:
                send_signal(pid, signal.SIGSTOP)
            if connection.value("SELECT bool_and(wait_event_type IS NOT DISTINCT FROM 'Activity') "
                                "FROM pg_stat_activity WHERE pid = ANY (%s)", [pids]):
                return pids
            for pid in pids:
                send_signal(pid, signal.SIGCONT)


@pytest.fixture
def quiet_server(frozen_server):
    """Starts a server that flushes no WAL by itself. Gives it and its stopped writers."""
    def start(generator=None, settings=None):
        server = frozen_server(generator, {"autovacuum": "off", **(settings or {})})
        with server.connect() as connection:
            connection.execute("SELECT pg_switch_wal()")
            connection.execute("CHECKPOINT")
        return server, stop_wal_writers(server)
    return start


def draw_after_crash(server, generator, count=400):
    server.kill()
    return server.start().connect().draw(generator, count)


@bound_or_not_and_identities
def test_ids_from_an_open_transaction_survive_a_killed_backend(quiet_server, generator):
    server, writers = quiet_server(generator)
    connection = server.connect()
    connection.execute("BEGIN")
    before = connection.draw(generator, 400)

    send_signal(server.process.pid, signal.SIGSTOP)
    for pid in [connection.info.backend_pid, *writers]:
        send_signal(pid, signal.SIGKILL)
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "reinitializing" in server.log(), "crash recovery")
    assert_rising(before + server.wait_ready().connect().draw(generator, 400))


@bound_or_not
def test_ids_under_another_connections_reservation_survive_a_crash(quiet_server, generator):
    server, _ = quiet_server(generator)
    first, second = server.connect(), server.connect()
    first.execute("BEGIN")
    before = first.draw(generator) + [second.draw(generator)[0] for _ in range(30)]
    assert_rising(before + draw_after_crash(server, generator))


@bound_or_not
@pytest.mark.parametrize("settings", [
    {"synchronous_commit": "off"},
    {"wal_level": "minimal", "max_wal_senders": 0},
], ids=["synchronous_commit_off", "wal_level_minimal"])
def test_ids_survive_a_crash_under_weak_wal_settings(quiet_server, generator, settings):
    server, _ = quiet_server(generator, settings)
    before = server.connect().draw(generator, 5000)
    assert_rising(before + draw_after_crash(server, generator))


@bound_or_not
def test_ids_of_prepared_transactions_survive_a_crash(quiet_server, generator):
    server, _ = quiet_server(generator, {"max_prepared_transactions": 2})
    connection = server.connect()
    connection.execute("BEGIN")
    ids = connection.draw(generator, 100)
    connection.execute("PREPARE TRANSACTION 'pending'")
    ids += connection.draw(generator, 1000)
    ids += draw_after_crash(server, generator)

    connection = server.connect()
    connection.execute("ROLLBACK PREPARED 'pending'")
    assert_rising(ids + connection.draw(generator, 100))


@bound_or_not
def test_a_reservation_from_before_the_last_checkpoint_survives_a_crash(frozen_server, generator):
    server = frozen_server(generator)
    connection = server.connect()
    connection.execute("CHECKPOINT")
    ids = connection.draw(generator)
    connection.execute("CHECKPOINT")
    ids += connection.draw(generator, 5)
    assert_rising(ids + draw_after_crash(server, generator))


def test_a_reserved_block_survives_a_crash(quiet_server):
    server, _ = quiet_server()
    connection = server.connect()
    connection.execute("BEGIN")
    connection.draw(SEGMENT)
    last = connection.value("SELECT last FROM segment_reserve('segment_shared', 100000)")
    assert draw_after_crash(server, SEGMENT, 1)[0] > last


def test_values_mixed_with_native_nextval_survive_a_crash(quiet_server):
    server, _ = quiet_server()
    connection = server.connect()
    connection.execute("BEGIN")
    ids = connection.draw("nextval('segment_shared')", 3) + connection.draw(SEGMENT, 200)
    assert_rising(ids + draw_after_crash(server, SEGMENT))


def test_a_crash_costs_a_quiet_sequence_under_100_values(fleet):
    server = fleet.server()
    connection = server.connect()
    last = [connection.draw(SEGMENT)[0] for _ in range(20)][-1]
    assert last < draw_after_crash(server, SEGMENT, 1)[0] < last + 100


@pytest.mark.parametrize("layout", ["js53", "sonyflake", "baidu29", "mastodon"])
def test_the_ceiling_covers_the_whole_tick_of_every_unit(frozen_server, layout):
    server = frozen_server()
    generator = f"snowflake_nextval('{layout}')"
    connection = server.connect()
    ids = connection.draw(generator)
    # Exactly at the ceiling, which the first ID put three seconds ahead.
    connection.execute(f"SELECT snowflake_advance(snowflake_min_id(now() + interval '3 s', "
                       f"'{layout}'), '{layout}')")
    ids += connection.draw(generator, 100)
    assert_rising(ids + draw_after_crash(server, generator, 100))


def test_snowflake_advance_survives_a_crash(quiet_server):
    server, _ = quiet_server()
    connection = server.connect()
    past = connection.value("SELECT snowflake_max_id(now() + interval '1 day')")
    connection.execute("BEGIN")
    connection.execute("SELECT snowflake_advance(%s)", [past])
    assert "every layout goes on from 2026-01-02" in server.log()
    assert draw_after_crash(server, "snowflake_nextval()", 1)[0] > past


@pytest.mark.parametrize("kind", ["snowflake", "segment"])
def test_a_new_binding_survives_a_crash_and_unbinds_above_the_lost_ids(quiet_server, kind):
    server, _ = quiet_server(settings=PRELOADED)
    connection = server.connect()
    connection.execute("CREATE SEQUENCE ids")
    ids = connection.draw("nextval('ids')", 3)
    connection.execute(f"SELECT {kind}_bind('ids')")
    connection.execute("BEGIN")
    ids += connection.draw("nextval('ids')", 400)
    server.kill()

    connection = server.start().connect()
    assert connection.rows("SELECT generator, bound FROM snowflake_keys()") == [(kind, True)]
    connection.execute("SELECT snowflake_unbind('ids')")
    assert_rising(ids + connection.draw("nextval('ids')", 3))
    if kind == "snowflake":
        connection.execute("SELECT snowflake_unbind('ids', back => true)")
        assert connection.draw("nextval('ids')") == [4]


@both_generators
def test_ids_from_a_parallel_plan_survive_a_crash(quiet_server, generator):
    server, _ = quiet_server()
    connection = server.connect()
    prefer_parallel_plans(connection)
    connection.execute("BEGIN")
    before = draw_in_parallel_plan(connection, generator)
    assert_rising(before + draw_after_crash(server, generator))


def test_what_a_committed_parallel_plan_drew_from_a_cycling_sequence_survives(quiet_server):
    server, _ = quiet_server()
    connection = server.connect()
    prefer_parallel_plans(connection)
    connection.execute("CREATE SEQUENCE s CYCLE; CREATE TEMP SEQUENCE not_logged")
    before = draw_in_parallel_plan(connection, "segment_id('s'), segment_id('not_logged')")
    assert_rising(before + draw_after_crash(server, "segment_id('s')"))
