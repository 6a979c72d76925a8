"""Clocks that jump far ahead and come back, and snowflake_rewind(). The clocks are frozen."""

import threading

import psycopg
import pytest

from cluster import FROZEN, wait_until
from drawing import NARROW, NARROW_ID, SNOWFLAKE, assert_distinct, assert_rising, lead_ms, status
from leasing import configure, frozen
from replication import await_catch_up, follow, take_over

HOUR = 3600
DAY = 24 * HOUR
YEAR = 365 * DAY
REWIND = "SELECT snowflake_rewind()"
WENT_BACK = "LOG:  Snowflake IDs go back from"


def draw_at(server, seconds, database="postgres", generator=NARROW_ID):
    server.set_clock(frozen(seconds))
    with server.connect(database) as connection:
        return connection.draw(generator, 100)


def assert_refused(server):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cannot rewind"):
        server.connect().execute(REWIND)


def test_ids_come_back_with_the_clock_and_later_hop_over_what_was_used(frozen_server):
    server = frozen_server(settings={"pg_snowflake.on_clock_regression": "error"})
    server.create_database("other")
    honest = draw_at(server, 0)
    wild = draw_at(server, YEAR) + draw_at(server, 20 * YEAR, "other")
    for hours in range(1, 8):  # more idle spans than the server keeps
        wild += draw_at(server, 20 * YEAR + hours * HOUR)

    server.set_clock(frozen(60))
    connection = server.connect()
    with connection.transaction(force_rollback=True):
        honest += connection.draw(NARROW_ID, 100)
    assert server.log().count(WENT_BACK) == 1
    assert status(connection, "failover_covered, lead_cause") == (True, None)
    connection.execute(REWIND)  # has nothing left to do

    server.kill()
    honest += draw_at(server.start(), 60, "other")
    assert max(honest) < min(wild)
    for seconds in YEAR, 20 * YEAR, 20 * YEAR + 7 * HOUR:
        honest += draw_at(server, seconds)
    assert_rising(honest)
    assert_distinct(honest, wild)


def test_a_rewind_serves_every_database_after_a_short_jump_or_a_restart(frozen_server):
    server = frozen_server()
    server.create_database("other")
    honest, wild = draw_at(server, 0), []
    for now, ahead, restart in (100, 5 * HOUR, False), (200, 20 * YEAR, True):
        wild += draw_at(server, ahead, "other")
        if restart:
            server.restart()
        wild += draw_at(server, now)
        assert wild[-1] == max(wild)

        server.connect().execute(REWIND)
        honest += draw_at(server, now) + draw_at(server.restart(), now, "other")
        assert max(honest) < min(wild)
    honest += draw_at(server, 5 * HOUR) + draw_at(server, 20 * YEAR)
    assert_rising(honest)
    assert_distinct(honest, wild)


def test_a_rewind_goes_into_no_time_that_may_have_been_used(frozen_server):
    server = frozen_server()
    ids = draw_at(server, 0) + draw_at(server, 60)
    server.set_clock(FROZEN)
    assert_refused(server)
    ids += draw_at(server, 0)

    # A laptop sleeps for a month, and its clock is then corrected by a minute.
    ids += draw_at(server, 30 * DAY) + draw_at(server, 30 * DAY - 60)
    assert_rising(ids)

    for worker_id in 2, 1:
        configure(server, worker_id=worker_id)
        assert_refused(server)
        ids += draw_at(server, 120)
    assert_rising(ids)
    assert WENT_BACK not in server.log()


def test_a_layout_that_stayed_at_the_clock_keeps_its_ids_through_a_rewind(frozen_server):
    server = frozen_server()
    connection = server.connect()
    connection.execute("SELECT snowflake_advance(snowflake_max_id(now() + '1 year'))")
    ids = draw_at(server, HOUR)
    server.set_clock(frozen(HOUR - 60))
    connection.execute(REWIND)
    assert lead_ms(connection) <= 0
    assert_distinct(ids, draw_at(server, HOUR))


def test_a_promoted_standby_has_the_rewind_in_every_database(fleet, frozen_server):
    primary = frozen_server()
    primary.create_database("other")
    honest = draw_at(primary, 0)
    wild = draw_at(primary, 20 * YEAR, "other") + draw_at(primary, 20 * YEAR + 60)
    primary.connect().execute("CREATE TABLE committed_in_2046 ()")
    standby = fleet.standby(primary, clock=FROZEN)  # with the wild ceiling in its file

    primary.set_clock(frozen(60))
    connection = primary.connect()
    connection.execute("BEGIN")
    honest += connection.draw(NARROW_ID, 100)
    await_catch_up(primary)
    standby.set_clock(frozen(60))
    take_over(primary, standby)
    honest += draw_at(standby, 60, "other")
    assert max(honest) < min(wild)
    honest += draw_at(standby, 20 * YEAR + 60, "other")
    assert_rising(honest)
    assert_distinct(honest, wild)


def test_the_global_page_comes_through_postgresql_s_tools(fleet):
    first = fleet.blank(clock=FROZEN).init("--data-checksums").start()
    first.connect().execute("CREATE EXTENSION pg_snowflake")
    second = fleet.standby(first, clock=FROZEN)
    honest = draw_at(first, 0) + draw_at(first.restart(), 1)
    assert not (first.data / "global/20").exists()

    wild = draw_at(first, YEAR)
    honest += draw_at(first, 60)
    wait_until((second.data / "global/20").exists, "replay to create the file")
    await_catch_up(first)
    second.promote()
    first.connect().execute("SELECT snowflake_advance(snowflake_max_id(now() + '2 years'))")
    first.stop()
    first.run("pg_checksums", "--check", "-D", first.data)
    honest += draw_at(second, 60)

    second.connect().execute("CHECKPOINT")
    first.run("pg_rewind", "--no-sync", "-D", first.data, "--source-server", second.conninfo)
    second.connect().execute("CHECKPOINT")  # flushes the WAL that makes `first` consistent
    follow(first, second)
    third = fleet.blank(clock=FROZEN).copy_from(second)  # this verifies the checksums too
    await_catch_up(second)
    take_over(second, first)
    for server in first, third.start():
        assert max(draw_at(server, 120)) < min(wild)
        assert_distinct(honest, wild, draw_at(server, YEAR))
        server.kill()


def test_a_takeover_voids_the_skipped_span(fleet, frozen_server):
    primary = frozen_server()
    ids = draw_at(primary, 0) + draw_at(primary, 20 * YEAR)
    standby = fleet.standby(primary, clock=FROZEN)
    ids += take_over(primary, standby).draw(NARROW_ID, 100)
    assert_refused(standby)
    assert_rising(ids + draw_at(standby, 0))


def test_busy_connections_all_come_back_from_each_jump(fleet):
    server = fleet.server(clock="+0")
    server.create_database("other")
    is_done = threading.Event()
    drawn = [[] for _ in range(4)]

    def draw(ids, connection):
        while not is_done.is_set():
            ids += connection.column(f"SELECT {SNOWFLAKE} FROM generate_series(1, 200), "
                                     "LATERAL (SELECT generate_series(1, 2)) twice")

    threads = [threading.Thread(target=draw, args=(ids, server.connect(database)))
               for ids, database in zip(drawn, ["postgres", "other"] * 2)]
    connection = server.connect()
    connection.draw(SNOWFLAKE)
    for thread in threads:
        thread.start()
    try:
        for jump in range(20):
            server.set_clock(f"+{(2 + jump % 3) * DAY}")
            connection.draw(SNOWFLAKE)
            server.set_clock("+0")
            assert lead_ms(connection) < 12000
            count = len(drawn[jump % 4])
            wait_until(lambda: len(drawn[jump % 4]) > count, "another draw")
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
    assert_distinct(*drawn)
    assert lead_ms(server.restart().connect("other"), NARROW) < 12000
