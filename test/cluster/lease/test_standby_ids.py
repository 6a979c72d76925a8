"""Snowflake IDs on a standby, under a lease of its own. The clocks are frozen."""

import pytest
from psycopg import errors

from drawing import SHARDED, assert_distinct, assert_rising
from leasing import (NO_LEASE, SLOW, await_status, configure, draw, frozen, refusal, status,
                     worker_of)
from services import Etcd
from waiting import start_waiting


@pytest.fixture
def pair(clones, fleet, etcd):
    def start(url=etcd.url, **settings):
        primary = clones.start(url, standby_ids="on", **settings)
        await_status(primary, lease_state="held")
        return primary, fleet.standby(primary, clock=frozen(0))
    return start


def test_a_standby_generates_beside_its_primary_without_it_and_after_promotion(pair):
    primary, standby = pair()
    theirs, ours = draw(primary), draw(standby)
    assert worker_of(ours) != worker_of(theirs)
    assert status(standby, "(lease_state, worker_id)::text") == f"(held,{worker_of(ours)})"

    primary.kill()
    standby.set_clock(frozen(60))
    ours += draw(standby)
    connection = standby.connect()
    with connection.transaction():
        ours += connection.column("SELECT snowflake_ids(5000)")
        standby.promote()
        ours += connection.draw("snowflake_id()", 5000)
        assert connection.value("SELECT snowflake_currval()") == ours[-1]
    ours += connection.draw("snowflake_id()", 5000)
    standby.kill()
    ours += draw(standby.start())
    assert_rising(ours)
    assert_distinct(ours, theirs)


@pytest.mark.parametrize("promoted", [False, True])
def test_borrowed_ids_survive_a_crash_of_the_standby_with_its_clock_set_back(pair, promoted):
    _, standby = pair()
    ids = draw(standby, 200, SLOW)
    standby.kill()
    standby.set_clock(frozen(-1))
    standby.start()
    if promoted:
        standby.promote()
    assert_rising(ids + draw(standby, 40, SLOW))


def test_a_restart_brings_a_standby_back_from_far_ahead_with_another_worker_id(pair):
    _, standby = pair()
    before = draw(standby)
    standby.set_clock(frozen(3600))
    ahead = draw(standby)
    standby.set_clock(frozen(0))
    after = draw(standby.restart())
    assert max(after) < min(ahead) and worker_of(after) != worker_of(before)


def test_a_subtransaction_generates_too(pair):
    _, standby = pair()
    connection = standby.connect()
    with connection.transaction(), connection.transaction():
        assert_rising(connection.draw("snowflake_id()", 10))


def test_a_standby_stops_at_the_end_of_its_lease_and_resumes(pair):
    with Etcd() as store:
        _, standby = pair(store.url, draw_timeout="200ms")
        ids = draw(standby)
        store.kill()
        standby.set_clock(frozen(1))
        ids += draw(standby)
        standby.set_clock(frozen(3))
        assert refusal(standby).message_primary == NO_LEASE
        store.start()
        assert_rising(ids + draw(standby))


def test_a_standby_gives_sharded_ids_but_nothing_that_its_lease_does_not_cover(clones, fleet, etcd):
    primary = clones.start(etcd.url, standby_ids="on", worker_pool="14-15")
    await_status(primary, lease_state="held")
    primary.connect().execute("CREATE SEQUENCE s; SELECT snowflake_bind('s')")
    standby = fleet.standby(primary, clock=frozen(0))
    await_status(standby, lease_state="held")
    connection = standby.connect()
    assert_distinct(connection.draw(SHARDED, 5000), primary.connect().draw(SHARDED, 5000))

    assert "no worker field" in refusal(standby, layout="mastodon").message_detail
    for call in ("segment_id()", "segment_dated('segment_shared')", "nextval('s')",
                 "snowflake_advance(1)", "snowflake_rewind()"):
        with pytest.raises(errors.ReadOnlySqlTransaction):
            connection.execute(f"SELECT {call}")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        primary.connect().execute("BEGIN READ ONLY; SELECT snowflake_id()")


def test_the_errors_say_what_to_set_and_a_reload_is_enough(clones, fleet, etcd):
    standby = fleet.standby(clones.start(None, worker_id=1), clock=frozen(0))
    hint = refusal(standby, errors.ReadOnlySqlTransaction).message_hint
    assert "pg_snowflake.standby_ids = on" in hint
    configure(standby, standby_ids="on")
    hint = refusal(standby).message_hint
    assert "Set pg_snowflake.coordinator" in hint and "out of pg_snowflake.worker_pool" in hint
    configure(standby, coordinator=etcd.url, worker_id=None)
    assert worker_of(draw(standby)) == clones.first

    configure(standby, standby_ids="off")
    refusal(standby, errors.ReadOnlySqlTransaction)
    await_status(standby, lease_state="standby", worker_id=None)


def test_a_running_statement_does_not_go_on_under_a_static_worker_id(pair, pool):
    _, standby = pair()
    draw(standby)
    with standby.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        drawn = start_waiting(pool, holder, standby.connect(), """
            SELECT snowflake_id() FROM (SELECT CASE WHEN n = 2 THEN pg_advisory_lock(1) END
                FROM generate_series(1, 2000) n OFFSET 0) rows""")
        configure(standby, coordinator=None, worker_id=1)
        await_status(standby, worker_id=1)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="needs a leased worker id"):
        drawn.result(60)
