"""Snowflake IDs under clocks that stand still, go back and jump ahead."""

import datetime
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import FROZEN, state_of, wait_until
from drawing import NARROW, NARROW_ID, SNOWFLAKE, Blocked, assert_rising, lead_ms, status

LATER = "2026-01-01 00:00:00.1"
HOUR_EARLIER = "2025-12-31 23:00:00"


def in_mode(fleet, mode):
    return fleet.server({"pg_snowflake.on_clock_regression": mode}, clock=FROZEN)


def test_ids_keep_rising_after_a_restart_with_the_clock_an_hour_behind(fleet):
    server = fleet.server(clock="+0")
    ids = server.connect().draw(SNOWFLAKE, 1000)
    server.stop()
    server.set_clock("-3600")
    connection = server.start().connect()
    assert_rising(ids + connection.draw(SNOWFLAKE, 20000))
    assert status(connection, "clock_regressions") == 1


def test_continue_mode_keeps_issuing_and_warns_once(fleet):
    server = in_mode(fleet, "continue")
    connection = server.connect()
    ids = connection.draw(SNOWFLAKE)
    server.set_clock(HOUR_EARLIER)
    for _ in range(5):
        ids += connection.draw(SNOWFLAKE, 10000)
    assert_rising(ids)
    assert server.log().count("WARNING:  the clock has gone back by 3600.000 s") == 1
    assert status(connection, "clock_regressions") == 1
    assert status(connection, "lead") > datetime.timedelta(hours=1)


def test_behind_the_clock_ids_advance_no_faster_than_real_time(fleet):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    connection.draw(NARROW_ID)
    server.set_clock(HOUR_EARLIER)
    began = time.monotonic()
    connection.draw(NARROW_ID, 1200)
    gained_ms = lead_ms(connection, NARROW) - 3600000
    assert 299 <= gained_ms <= (time.monotonic() - began) * 1000 + 1


def test_ids_rise_while_the_clock_flips_back_and_forth(fleet):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    ids = []
    for clock in [LATER, FROZEN] * 50:
        server.set_clock(clock)
        ids += connection.draw(SNOWFLAKE, 100)
    assert_rising(ids)
    assert status(connection, "clock_regressions") == 50


def test_error_mode_refuses_and_forgets_nothing(fleet):
    server = in_mode(fleet, "error")
    connection = server.connect()
    ids = connection.draw(SNOWFLAKE, 400)
    server.set_clock(HOUR_EARLIER)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="back by 3600.000 s"):
        connection.draw(SNOWFLAKE)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState,
                       match="(?s)gone back.*continue"):
        server.restart().connect().draw(SNOWFLAKE)
    server.set_clock(FROZEN)
    assert_rising(ids + server.connect().draw(SNOWFLAKE, 400))


def test_neither_borrowed_time_nor_a_restart_is_a_regression(fleet):
    server = in_mode(fleet, "error")
    ids = server.connect().draw(NARROW_ID, 36000)
    connection = server.restart().connect()
    assert_rising(ids + connection.draw(NARROW_ID, 100))
    assert status(connection, "clock_regressions", NARROW) == 0


def test_wait_mode_sleeps_until_cancelled_or_the_clock_is_back(fleet):
    server = in_mode(fleet, "wait")
    connection = server.connect()
    ids = connection.draw(SNOWFLAKE, 10)
    server.set_clock(HOUR_EARLIER)

    blocked = Blocked(server, connection, f"SELECT {SNOWFLAKE}")
    states = []
    for _ in range(100):
        time.sleep(0.005)
        states.append(state_of(blocked.pid))
    assert states.count("S") > 50  # it sleeps, and does not spin
    blocked.cancel()

    blocked = Blocked(server, connection, f"SELECT {SNOWFLAKE}")
    server.set_clock(FROZEN)
    assert_rising(ids + blocked.result())
    assert status(connection, "waits") == 2


@pytest.mark.parametrize("max_drift_ms", [0, 50])
def test_callers_borrow_up_to_max_drift_and_then_wait(fleet, max_drift_ms):
    server = fleet.server({"pg_snowflake.max_drift": max_drift_ms}, clock=FROZEN)
    connection = server.connect()
    Blocked(server, connection, f"SELECT snowflake_ids(1000, '{NARROW}')").cancel()
    assert status(connection, "lead", NARROW) == datetime.timedelta(milliseconds=max_drift_ms)


def test_a_wait_for_the_clock_obeys_statement_timeout(fleet):
    connection = fleet.server({"pg_snowflake.max_drift": 0}).connect()
    connection.execute("SET statement_timeout = '200ms'")
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        connection.draw(NARROW_ID, 1000000)


def test_a_restart_after_borrowing_to_the_limit_gives_greater_ids(fleet):
    server = fleet.server()
    ids = server.connect().draw(NARROW_ID, 40100)
    server.kill()
    assert_rising(ids + server.start().connect().draw(NARROW_ID, 10))


@pytest.mark.parametrize("layout, unit_ms", [("default", 1), ("baidu29", 1000)])
def test_repeated_restarts_do_not_push_ids_further_ahead(fleet, layout, unit_ms):
    server = fleet.server()
    for _ in range(8):
        assert lead_ms(server.connect(), layout) <= 11000 + unit_ms
        server.restart()


def test_an_id_is_not_older_than_its_statement_and_keeps_up_with_the_clock(fleet):
    connection = fleet.server().connect()
    # A busy stretch builds up a chunk, which must not outlive the pause after it.
    early, stale = connection.rows("""
        SELECT count(*) FILTER (WHERE time < date_trunc('milliseconds', statement_timestamp())),
            count(*) FILTER (WHERE time < before - interval '11 ms')
        FROM (
            SELECT pg_sleep(CASE WHEN n % 5003 = 0 THEN 0.03 END), clock_timestamp() AS before,
                snowflake_timestamp(snowflake_nextval('mastodon'), 'mastodon') AS time
            FROM generate_series(1, 50000) n) drawn""")[0]
    assert (early, stale) == (0, 0)


def test_a_chunk_expires_though_the_clock_is_set_back(fleet):
    server = fleet.server({"pg_snowflake.on_clock_regression": "error"}, clock="+0")
    busy, observer = server.connect(), server.connect()
    observer.execute("CREATE SEQUENCE progress")
    # This pauses when it sees that the clock has gone back, and then returns its next ID.
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(busy.rows, """
            SELECT id FROM (
                SELECT CASE WHEN n = 10000 THEN setval('progress', n) END,
                    CASE WHEN clock_timestamp() < now() THEN pg_sleep(0.03) END AS pause,
                    snowflake_nextval('mastodon') AS id
                FROM (SELECT generate_series(1, 10000000000)) numbers (n)) drawn
            WHERE pause IS NOT NULL LIMIT 1""")
        wait_until(lambda: observer.value("SELECT is_called FROM progress"), "a busy statement")
        server.set_clock("-3600")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="clock has gone back"):
        future.result()


def test_a_statement_that_has_slowed_down_skips_no_ids(db):
    layout = "time=31 worker=5 sequence=16 unit=1s epoch=2020-01-01"
    ids = db.column(f"SELECT snowflake_nextval('{layout}'), "
                    f"pg_sleep(CASE WHEN n > 250 THEN 0.02 END) FROM generate_series(1, 265) n")
    assert {later - id for id, later in zip(ids, ids[1:]) if id >> 21 == later >> 21} == {1}


def test_each_statement_of_a_function_gets_an_id_of_its_own_time(db):
    db.execute("""
        CREATE FUNCTION count_early() RETURNS integer LANGUAGE plpgsql AS $$
        DECLARE began timestamptz; id bigint; early integer := 0;
        BEGIN
            FOR n IN 1..50000 LOOP
                began := date_trunc('milliseconds', clock_timestamp());
                id := snowflake_nextval('mastodon');
                early := early + (snowflake_timestamp(id, 'mastodon') < began)::integer;
            END LOOP;
            RETURN early;
        END $$""")
    assert db.value("SELECT count_early()") == 0


def test_light_traffic_spreads_evenly_over_shards(db):
    shards = db.column("SELECT snowflake_nextval() % 16, pg_sleep(0.002) "
                       "FROM generate_series(1, 800)")
    assert all(15 <= shards.count(shard) <= 95 for shard in range(16))


def test_a_layout_warns_in_its_last_year_and_then_refuses(fleet):
    server = fleet.server(clock="2033-01-01 00:00:00")
    connection = server.connect()
    connection.draw("snowflake_nextval('baidu29')", 5000)
    assert server.log().count('WARNING:  layout "baidu29" runs out on 2033-09-24') == 1

    server.set_clock("2033-09-24 10:48:31")
    assert min(connection.draw("snowflake_nextval('baidu29')", 4096)) > 0
    with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded,
                       match='"baidu29" ran out on 2033-09-24'):
        connection.draw("snowflake_nextval('baidu29')", 5000)


def test_a_refused_draw_past_the_last_tick_leaves_no_trace(fleet):
    server = fleet.server(clock=FROZEN)
    server.set_clock("2095-01-01 00:00:00")
    with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded):
        server.connect().draw(SNOWFLAKE)
    server.set_clock(FROZEN)
    assert lead_ms(server.restart().connect()) == 0
