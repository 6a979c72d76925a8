"""Takeovers while Snowflake IDs are further ahead of the clock than a takeover's own lead."""

import signal

import pytest
from psycopg.errors import ObjectNotInPrerequisiteState

from cluster import FROZEN
from drawing import ALL_TEN_SECONDS, NARROW, NARROW_ID, SNOWFLAKE, Blocked, assert_rising, lead_ms
from leasing import configure, frozen
from replication import add_standby, await_catch_up, follow, stall_replication, take_over


def advance(by):
    return f"SELECT snowflake_advance(snowflake_max_id(now() + '{by}', '{NARROW}'), '{NARROW}')"


@pytest.fixture
def pair(fleet, frozen_server):
    primary = frozen_server()
    primary.create_database("other")
    return primary, fleet.standby(primary, clock=FROZEN)


def draw_unseen(primary, *standbys):
    """The primary is cut off for 30 s, in which it fills the ticks of 3.5 s."""
    stall_replication(primary)
    for server in primary, *standbys:
        server.set_clock(frozen(30))
    return primary.connect().draw(NARROW_ID, 14000)


def test_an_advance_waits_for_the_standby_which_then_allows_for_later_ids(pair):
    primary, standby = pair
    connection = primary.connect()
    connection.execute(advance("1 hour"))
    stall_replication(primary)
    blocked = Blocked(primary, connection, advance("1 day"))
    primary.signal_all(signal.SIGCONT)
    blocked.result()

    stall_replication(primary)
    ids = connection.draw(NARROW_ID, 1600)  # more than the ceiling's slack
    assert_rising(ids + take_over(primary, standby).draw(NARROW_ID, 100))


@pytest.mark.parametrize("cause", ["advance", "clock", "max_drift"])
def test_a_long_lead_in_one_database_is_covered_in_the_others(pair, cause):
    primary, standby = pair
    connection = primary.connect()
    if cause == "advance":
        connection.execute(advance("1 hour"))
        stall_replication(primary)
        ids = connection.draw(NARROW_ID, 1600)  # more than the ceiling's slack
    else:
        if cause == "clock":
            primary.set_clock(frozen(60))
            ids = connection.draw(NARROW_ID)
            primary.set_clock(FROZEN)
            connection.draw(SNOWFLAKE)
        else:
            ids = connection.draw(NARROW_ID, ALL_TEN_SECONDS)
            configure(standby, max_drift=0)
        connection.execute("CREATE TABLE committed ()")
        await_catch_up(primary)
    take_over(primary, standby)
    assert_rising(ids + standby.connect("other").draw(NARROW_ID))


def test_a_rewind_keeps_the_lead_that_it_goes_back_to(pair):
    primary, standby = pair
    connection = primary.connect()
    for statement in advance("2 min"), advance("1 year"), "SELECT snowflake_rewind()":
        connection.execute(statement)
    stall_replication(primary)
    ids = connection.draw(NARROW_ID, 100)
    take_over(primary, standby)
    assert_rising(ids + standby.connect("other").draw(NARROW_ID))


def test_an_advance_before_the_first_draw_keeps_the_old_server_s_lead(pair):
    primary, standby = pair
    primary.connect().execute(advance("1 hour"))
    ids = draw_unseen(primary, standby)
    take_over(primary, standby)
    standby.connect("other").execute(advance("3571 s"))  # just beyond the ceiling that it has
    assert_rising(ids + standby.restart().connect("other").draw(NARROW_ID))


def test_no_rewind_goes_into_the_old_server_s_lead(pair):
    primary, standby = pair
    primary.connect().execute(advance("1 hour"))
    ids = draw_unseen(primary, standby)
    take_over(primary, standby)
    other = standby.connect("other")
    other.execute(advance("1 year"))
    with pytest.raises(ObjectNotInPrerequisiteState):
        other.execute("SELECT snowflake_rewind()")
    assert_rising(ids + other.draw(NARROW_ID))


@pytest.mark.parametrize("has_passed", [False, True], ids=["in force", "long passed"])
def test_a_lead_through_two_failovers_with_no_draw_between(fleet, pair, has_passed):
    primary, second = pair
    third = add_standby(fleet, primary, clock=FROZEN)
    primary.connect().execute(advance("1 hour"))
    third.stop()
    ids = draw_unseen(primary, second, third)
    if has_passed:
        for server in second, third:
            server.set_clock(frozen(3 * 3600))

    take_over(primary, second).execute("CREATE TABLE committed ()")
    follow(third, second)
    await_catch_up(second)
    connection = take_over(second, third)
    assert_rising(ids + connection.draw(NARROW_ID))
    assert (lead_ms(connection, NARROW) < 15000) == has_passed
