"""A primary stays within the margin of the standbys that count, and waits for no other."""

import signal

import pytest

from cluster import send_signal
from drawing import Blocked, assert_rising, draw_until_blocked, span
from replication import add_standby, await_catch_up, streaming_senders, take_over

NOON = "2026-12-26 12:00:00"
MARGIN = 5000
NEXT = "segment_nextval('s')"


@pytest.fixture
def primary(fleet):
    server = fleet.server({"pg_snowflake.segment_margin": MARGIN, "fsync": "off"}, clock=NOON)
    server.connect().execute("CREATE SEQUENCE s")
    return server


def freeze_standbys(primary):
    await_catch_up(primary)
    senders = streaming_senders(primary)
    for pid in senders:
        send_signal(pid, signal.SIGSTOP)
    return senders


def test_callers_wait_exactly_where_the_slowest_standby_would_go_on(fleet, primary):
    connection = primary.connect()
    connection.execute("""
        CREATE SEQUENCE small AS smallint; CREATE SEQUENCE falling INCREMENT -3;
        CREATE SEQUENCE dated; CREATE SEQUENCE blocks; CREATE SEQUENCE widened MAXVALUE 6400""")
    calls = [NEXT, "segment_nextval('small')", "-segment_nextval('falling')",
             "segment_dated('dated')", "(segment_reserve('blocks', 7)).last",
             "segment_nextval('widened')"]
    slow = add_standby(fleet, primary, clock=NOON)
    before = {call: connection.draw(call, 20) for call in calls}
    freeze_standbys(primary)
    add_standby(fleet, primary, clock=NOON)
    before[calls[-1]] += primary.connect().draw(calls[-1])

    # Neither a new period nor a limit that the standby has not seen lets a caller go further.
    connection.execute("ALTER SEQUENCE widened NO MAXVALUE")
    primary.set_clock("2026-12-27 12:00:00")
    lost = {call: draw_until_blocked(primary, call) for call in calls}
    assert MARGIN <= len(lost[NEXT]) < MARGIN + 100
    assert len(lost["segment_dated('dated')"]) == MARGIN

    # By the standby's clock no time has passed, and so none adds to the skip.
    connection = take_over(primary, slow)
    for call in calls:
        if "dated" not in call:
            after = connection.draw(call)
            assert_rising(before[call] + lost[call] + after)
            assert after[0] - lost[call][-1] < 15, call


def test_draws_after_an_alter_or_a_setval_stay_within_the_margin_too(fleet, primary):
    standby = add_standby(fleet, primary, clock=NOON)
    primary.connect().execute(f"SELECT {NEXT}; CREATE SEQUENCE set_ahead")
    freeze_standbys(primary)
    lost = draw_until_blocked(primary, NEXT, "ALTER SEQUENCE s MAXVALUE 1000000000;")
    assert len(lost) > MARGIN / 2

    primary.connect().execute(f"SELECT setval('set_ahead', {2 * MARGIN})")
    assert draw_until_blocked(primary, "segment_nextval('set_ahead')") == []
    assert_rising(lost + take_over(primary, standby).draw(NEXT))


def test_a_frozen_standby_holds_up_nothing_within_the_margin(fleet, primary):
    add_standby(fleet, primary, clock=NOON)
    freeze_standbys(primary)
    connection = primary.connect()
    connection.execute("SET statement_timeout = '20s'; CREATE SEQUENCE unseen")
    assert connection.draw("segment_nextval('unseen')", 100) == list(range(1, 101))
    for _ in range(20):
        connection.draw("nextval('s')", 40)
        connection.draw(NEXT, 40)

    primary.configure({"pg_snowflake.segment_margin": 0})
    assert span(connection, NEXT, 10 * MARGIN)[1] > 10 * MARGIN


def test_a_standby_is_given_up_after_a_minute_until_it_has_caught_up(fleet, primary):
    add_standby(fleet, primary, clock=NOON)
    [sender] = freeze_standbys(primary)
    outrun = f"SELECT max({NEXT}) FROM generate_series(1, {10 * MARGIN})"

    # The minute goes on although no caller waits that long.
    Blocked(primary, primary.connect(), outrun).cancel()
    primary.clock.skip_monotonic(30)
    blocked = Blocked(primary, primary.connect(), outrun)
    assert primary.connect().value("SELECT standby_waiters FROM segment_status") == 1
    problems = "SELECT split_part(problem, ':', 1) FROM snowflake_doctor() WHERE object !~ 'fsync'"
    assert primary.connect().column(problems) == ["waits for standbys"]
    primary.clock.skip_monotonic(30)
    assert blocked.result()[0] > 10 * MARGIN
    assert primary.connect().column(problems) == ["was given up"]
    assert primary.log().count("It has kept callers waiting for a minute.") == 1

    send_signal(sender, signal.SIGCONT)
    freeze_standbys(primary)
    blocked = Blocked(primary, primary.connect(), outrun)
    send_signal(sender, signal.SIGTERM)
    send_signal(sender, signal.SIGCONT)
    assert blocked.result()[0] > 20 * MARGIN
    assert "It has disconnected." in primary.log()


def test_a_promoted_server_counts_on_its_frozen_standby_to_skip_as_well(fleet, primary):
    first = add_standby(fleet, primary, clock=NOON)
    primary.connect().execute("CREATE SEQUENCE small AS smallint")
    await_catch_up(primary)
    connection = take_over(primary, first)
    second = add_standby(fleet, first, clock=NOON)
    freeze_standbys(first)

    connection.execute("SET statement_timeout = '20s'")
    lost = {call: connection.draw(call) + draw_until_blocked(first, call)
            for call in (NEXT, "segment_nextval('small')")}
    connection = take_over(first, second)
    for call, values in lost.items():
        assert_rising(values + connection.draw(call))


def test_a_copy_waits_until_its_standby_has_the_skip(fleet, primary):
    primary.stop()
    copy = fleet.blank(primary.settings, clock=NOON).copy_data(primary.data).start()
    add_standby(fleet, copy, clock=NOON)
    [sender] = freeze_standbys(copy)
    blocked = Blocked(copy, copy.connect(), f"SELECT {NEXT}")
    send_signal(sender, signal.SIGCONT)
    assert blocked.result()[0] > MARGIN
