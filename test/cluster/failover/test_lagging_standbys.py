"""Snowflake IDs after a failover to a standby that lacks the old primary's ceiling.

Both servers have one worker id. Their clocks are frozen, so the same milliseconds recur.
"""

import time

import psycopg
import pytest

from cluster import FROZEN, PRELOADED
from drawing import (
    ALL_TEN_SECONDS, NARROW, NARROW_ID, SHARDED, SNOWFLAKE, assert_distinct, assert_rising, lead_ms,
    span, status,
)
from leasing import await_status, configure, frozen, qualified
from replication import add_standby, await_catch_up, follow, stall_replication, take_over

COVERAGE = "failover_covered, lead_cause"


@pytest.fixture
def cut_off_pair(fleet, frozen_server):
    """Starts a primary, and a standby that is stopped before the first ID."""
    def start(preload=False, **settings):
        primary = frozen_server(settings={**(PRELOADED if preload else {}), **qualified(settings)})
        standby = fleet.standby(primary, clock=FROZEN)
        standby.stop()
        return primary, standby
    return start


@pytest.mark.parametrize("generator", ["snowflake_nextval('js53')", SHARDED],
                         ids=["js53", "sharded"])
def test_borrowed_ids_survive_failover_to_a_standby_that_was_cut_off(cut_off_pair, generator):
    primary, standby = cut_off_pair()
    ids = span(primary.connect(), generator, 800000)
    assert_rising(ids + span(take_over(primary, standby), generator, 50000))
    assert "Snowflake IDs without a leased worker id go on after" in standby.log()


def test_ids_survive_failover_to_a_standby_that_lags(fleet, frozen_server):
    primary = frozen_server()
    connection = primary.connect()
    ids = connection.draw(NARROW_ID, 100)
    standby = fleet.standby(primary, clock=FROZEN)
    ids += connection.draw(NARROW_ID, 15000)
    await_catch_up(primary)
    stall_replication(primary)
    ids += connection.draw(NARROW_ID, 15000)
    assert_rising(ids + take_over(primary, standby).draw(NARROW_ID, 100))


def test_ids_survive_failover_to_a_cascading_standby(fleet, frozen_server):
    primary = frozen_server()
    relay = add_standby(fleet, primary, clock=FROZEN)
    last = add_standby(fleet, relay, clock=FROZEN)
    stall_replication(relay)
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    relay.kill()
    assert_rising(ids + take_over(primary, last).draw(NARROW_ID, 100))


def test_a_restart_s_lead_is_covered_when_nothing_may_be_borrowed(cut_off_pair):
    primary, standby = cut_off_pair(max_drift=0, max_clock_skew=0)
    ids = primary.connect().draw(SNOWFLAKE)
    connection = primary.restart().connect()
    for server in primary, standby:
        server.set_clock(frozen(1))
    ids += connection.draw(SNOWFLAKE, 2000)
    assert_rising(ids + take_over(primary, standby).draw(SNOWFLAKE, 2000))


def test_the_old_primary_s_clock_may_be_max_clock_skew_ahead(cut_off_pair):
    primary, standby = cut_off_pair(max_clock_skew="1min")
    primary.set_clock(frozen(60))
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    assert_rising(ids + take_over(primary, standby).draw(NARROW_ID, 100))


def test_every_layout_in_every_database_goes_on_above_the_old_primary(fleet, frozen_server):
    primary = frozen_server()
    primary.create_database("other")
    standby = fleet.standby(primary, clock=FROZEN)
    standby.stop()
    primary.set_clock(frozen(1))
    connection = primary.connect()
    last = {}
    for layout in ["default", "js53", "discord", "instagram", "sonyflake", "mastodon", "baidu29"]:
        connection.execute("SELECT snowflake_advance(snowflake_min_id(now() + '10 s', %s), %s)",
                           [layout, layout])
        last[layout] = connection.draw(f"snowflake_nextval('{layout}')", 100)

    take_over(primary, standby)
    for layout, ids in last.items():
        assert_rising(ids + standby.connect("other").draw(f"snowflake_nextval('{layout}')", 9))


@pytest.mark.parametrize("mode", ["continue", "wait", "error"])
def test_the_lead_is_no_clock_regression_even_after_a_restart(cut_off_pair, mode):
    primary, standby = cut_off_pair(on_clock_regression=mode, max_drift=0, max_clock_skew="1min")
    ids = primary.connect().draw(SNOWFLAKE, 100)
    connection = take_over(primary, standby)
    assert lead_ms(connection) == 123001
    for _ in range(2):
        ids += connection.draw(SNOWFLAKE, 10000)
        assert status(connection, f"clock_regressions, {COVERAGE}") == (0, False, "failover")
        connection = standby.restart().connect()
    assert_rising(ids)
    assert "WARNING" not in standby.log()


def test_a_clock_set_back_is_noticed_again_once_the_lead_has_passed(cut_off_pair):
    primary, standby = cut_off_pair(on_clock_regression="error", max_drift=0, max_clock_skew=0)
    connection = take_over(primary, standby)
    connection.draw(SNOWFLAKE)
    time.sleep(3)
    standby.set_clock(frozen(10))
    connection.draw(SNOWFLAKE)
    standby.set_clock(frozen(6))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="gone back"):
        standby.restart().connect().draw(SNOWFLAKE)


def test_a_later_restart_takes_its_lead_from_the_start_and_not_from_the_first_id(cut_off_pair):
    primary, standby = cut_off_pair()
    assert lead_ms(take_over(primary, standby)) == 12001
    standby.set_clock(frozen(60))
    standby.restart().set_clock(frozen(70))
    assert round(lead_ms(standby.connect())) == 1001


def test_monitoring_does_not_start_the_lead_early(cut_off_pair):
    primary, standby = cut_off_pair()
    watcher = standby.start().connect()
    assert status(watcher, COVERAGE) == (None, None)
    standby.promote()
    assert status(watcher, COVERAGE) == (True, None)

    # The old primary is stopped only later, though before the new one's first ID.
    for server in primary, standby:
        server.set_clock(frozen(60))
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    primary.kill()
    assert_rising(ids + watcher.draw(NARROW_ID, 100))


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_second_failover_at_once_is_covered(fleet, cut_off_pair, is_cut_off):
    first, second = cut_off_pair()
    connection = take_over(first, second)
    ids = [] if is_cut_off else connection.draw(NARROW_ID)
    third = add_standby(fleet, second, clock=FROZEN)
    third.stop()
    ids += connection.draw(NARROW_ID, 1600)  # more than a ceiling's slack
    assert_rising(ids + take_over(second, third).draw(NARROW_ID, 400))


def test_a_standby_that_has_replayed_a_commit_from_its_future_starts_above_it(fleet, frozen_server):
    primary = frozen_server()
    standby = fleet.standby(primary, clock=FROZEN)
    primary.set_clock(frozen(8))
    connection = primary.connect()
    connection.execute("CREATE TABLE committed ()")
    await_catch_up(primary)
    stall_replication(primary)
    ids = connection.draw(NARROW_ID, ALL_TEN_SECONDS)
    assert_rising(ids + take_over(primary, standby).draw(NARROW_ID, 100))


def test_lowering_max_drift_uncovers_borrowed_time_until_the_clock_catches_up(frozen_server):
    server = frozen_server()
    connection = server.connect()
    connection.draw(NARROW_ID, ALL_TEN_SECONDS)
    configure(server, max_drift="5s")
    assert status(connection, COVERAGE) == (False, "other")
    assert not status(server.restart().connect(), "failover_covered")
    server.set_clock(frozen(6))
    assert status(server.connect(), COVERAGE) == (True, None)


def test_a_primary_that_was_demoted_is_covered_when_it_is_promoted_again(fleet, frozen_server):
    first = frozen_server()
    second = fleet.standby(first, clock=FROZEN)
    ids = first.connect().draw(NARROW_ID, 100)
    first.stop()
    second.promote()
    follow(first, second).stop()
    ids += second.connect().draw(NARROW_ID, 100)

    for server in first, second:
        server.set_clock(frozen(5))
    assert_rising(ids + take_over(second, first).draw(NARROW_ID, 100))
    assert "The server is on a new timeline" in first.log()


def test_ids_survive_failing_back_to_a_primary_that_was_rewound(fleet, frozen_server):
    first = frozen_server(settings={"wal_log_hints": "on"})
    second = fleet.standby(first, clock=FROZEN)
    second.stop()
    first.connect().execute("CREATE TABLE diverged ()")
    ids = first.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    connection = take_over(first, second)
    ids += connection.draw(NARROW_ID, 100)
    connection.execute("CHECKPOINT")

    first.run("pg_rewind", "--no-sync", "-D", first.data, "--source-server", second.conninfo)
    connection.execute("CHECKPOINT")  # flushes the WAL up to where the rewound server is consistent
    follow(first, second).stop()
    for server in first, second:
        server.set_clock(frozen(7))
    ids += connection.draw(NARROW_ID, 15000)
    assert_rising(ids + take_over(second, first).draw(NARROW_ID, 100))


def test_a_bound_sequence_goes_on_and_unbinds_above_the_old_primary(fleet, frozen_server):
    primary = frozen_server(settings=PRELOADED)
    primary.connect().execute("".join(
        f"CREATE SEQUENCE {name}; SELECT snowflake_bind('{name}', '{NARROW}');"
        for name in ("kept", "unbound")))
    standby = fleet.standby(primary, clock=FROZEN)
    standby.stop()
    ids = {name: primary.connect().draw(f"nextval('{name}')", 20000)
           for name in ("kept", "unbound")}

    connection = take_over(primary, standby)
    connection.execute("SELECT snowflake_unbind('unbound')")
    for name in ids:
        assert_rising(ids[name] + connection.draw(f"nextval('{name}')", 3))
    connection.execute("SELECT snowflake_unbind('unbound', back => true)")
    assert connection.value("SELECT nextval('unbound')") == 1


def test_a_leased_worker_id_takes_the_lead_only_without_a_worker_field(cut_off_pair, etcd):
    primary, standby = cut_off_pair(preload=True, worker_id=None, coordinator=etcd.url,
                                    worker_pool="900-901", lease_window="1min")
    await_status(primary, lease_state="held")
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    connection = take_over(primary, standby)
    await_status(standby, lease_state="held")

    assert lead_ms(connection, NARROW) == 0
    assert_distinct(ids, connection.draw(NARROW_ID, ALL_TEN_SECONDS - 10))
    configure(standby, max_drift=0)
    assert status(connection, "failover_covered")
    assert lead_ms(connection, "mastodon") == 12001
    assert not status(connection, "failover_covered")


def test_the_lead_is_kept_for_a_static_id_that_replaces_a_lease(cut_off_pair, etcd):
    primary, standby = cut_off_pair(preload=True)
    standby.settings.update(qualified(
        {"worker_id": None, "coordinator": etcd.url, "worker_pool": "902"}))
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    take_over(primary, standby).draw(NARROW_ID)
    standby.settings.update(qualified({"worker_id": 1, "coordinator": None}))
    assert_rising(ids + standby.restart().connect().draw(NARROW_ID, 100))
