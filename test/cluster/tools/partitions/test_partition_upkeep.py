"""snowflake_partition() through crashes, failovers and dumps, and under pg_cron."""

import contextlib

import pytest
from psycopg import errors

from cluster import wait_until
from manual import example
from partitioning import (
    CALL, EVENTS, FOUR_MONTHS, NOW, add_by_hand, bounds, id_at, insert, names, partition,
)
from replication import await_catch_up, take_over
from waiting import start_waiting

QUICK = {"fsync": "off"}
RETAINING = "SELECT snowflake_partition('events', keep => '0')"


def test_a_crash_in_the_middle_of_a_call_leaves_all_of_its_work_to_the_next(fleet, pool):
    server = fleet.server(QUICK, clock=f"@{NOW}")
    db = server.connect()
    db.execute(f"{EVENTS}; {CALL}")
    insert(db)
    db.execute("""
        CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN
            PERFORM pg_advisory_xact_lock(1) WHERE to_regclass('public.events_2026_06') IS NOT NULL;
        END$$;
        CREATE EVENT TRIGGER pause ON ddl_command_end EXECUTE FUNCTION pause();
        SELECT pg_advisory_lock(1)""")
    server.set_clock("@2026-03-15")
    # It has detached two partitions and attached one, and has made the table for the next.
    call = start_waiting(pool, db, server.connect(), RETAINING)
    db.execute("CHECKPOINT")
    server.kill()
    assert call.exception()

    db = server.start().connect()
    assert names(db) == FOUR_MONTHS
    assert db.column(RETAINING)
    assert names(db) == [f"events_2026_0{n}" for n in (3, 4, 5, 6)]
    assert insert(db) == "events_2026_03"
    assert db.value("SELECT count(*) FROM events_2026_01") == 1


def test_a_standby_refuses_and_goes_on_once_it_is_promoted(fleet):
    primary = fleet.server(QUICK, clock=f"@{NOW}")
    primary.connect().execute(f"{EVENTS}; {CALL}; INSERT INTO events DEFAULT VALUES")
    standby = fleet.standby(primary, clock="2026-05-31 23:59:58")
    await_catch_up(primary)
    with pytest.raises(errors.ReadOnlySqlTransaction, match="on a standby"):
        standby.connect().execute(RETAINING)
    planned = partition(standby.connect(), "keep => '3 months', dry_run => true")

    db = take_over(primary, standby)
    assert partition(db, "keep => '3 months'") == planned
    assert names(db) == [f"events_2026_0{n}" for n in range(2, 9)]
    # After a failover IDs are ahead of the clock, here by enough to be in the next month.
    assert insert(db) == "events_2026_06"
    standby.set_clock("2026-09-15")
    assert partition(db)
    assert insert(db) == "events_2026_09"


def test_a_restored_dump_still_tells_its_own_partitions_from_hand_made_ones(fleet):
    server = fleet.server(QUICK, clock=NOW)
    db = server.connect()
    db.execute(EVENTS)
    add_by_hand(db, "events_2025_12", "2025-12-01", "2026-01-01")
    partition(db)
    db.execute("CREATE DATABASE restored")
    server.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "restored",
               input=server.run("pg_dump").stdout)

    restored = server.connect("restored")
    assert bounds(restored) == bounds(db)
    assert partition(restored) == []
    server.set_clock("2026-04-15")
    partition(restored, "ahead => 0, keep => '0'")
    assert names(restored) == ["events_2025_12", "events_2026_04"]


def test_pg_cron_runs_the_line_of_the_manual_as_an_ordinary_owner(fleet):
    server = fleet.server(QUICK, clock="@2024-06-15")
    if not server.connect().rows("SELECT FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this PostgreSQL has no pg_cron")
    server.connect().execute("CREATE ROLE keeper LOGIN; GRANT CREATE ON SCHEMA public TO keeper")
    server.connect(user="keeper").execute(
        f"{EVENTS}; SELECT snowflake_partition('events', ahead => 0)")

    preloaded = filter(None, [server.settings["shared_preload_libraries"], "pg_cron"])
    server.settings.update(
        {"shared_preload_libraries": ",".join(preloaded), "cron.host": server.folder})
    server.restart().connect().execute(
        "CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO keeper")
    keeper = server.connect(user="keeper")
    keeper.execute(example("docs/partitions.md", "cron.schedule").sql)

    def has_succeeded():
        return keeper.rows("SELECT FROM cron.job_run_details WHERE status = 'succeeded'")

    # pg_cron misses the job's minute if the clock gets there before it has read the job.
    for hour in range(24):
        server.set_clock(f"@2026-01-15 {hour:02}:07:00")
        with contextlib.suppress(TimeoutError):
            wait_until(has_succeeded, "the job", timeout=3)
            break
    assert has_succeeded(), keeper.rows("SELECT * FROM cron.job_run_details")
    assert names(keeper) == FOUR_MONTHS
    assert insert(keeper) == "events_2026_01"


@pytest.mark.parametrize("release", ["1.1"], indirect=True)
def test_the_first_call_after_an_update_mends_what_release_1_1_made(release, fleet):
    server = release.server(fleet, QUICK, clock=NOW)
    db = server.connect()
    db.execute(f"""
        CREATE ROLE app; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app;
        {EVENTS}; ALTER TABLE events ENABLE ROW LEVEL SECURITY""")
    partition(db, "ahead => 1, zone => '+08:00'")
    insert(db)
    leak = "SET ROLE app; SELECT FROM events_2026_01; RESET ROLE"
    db.execute(leak)

    db = release.upgrade(server)
    partition(db, "keep => '0', zone => 'Asia/Shanghai'")
    edges = ["2026-01-01 08:00", "2026-02-01 08:00", "2026-03-01 08:00", "2026-03-31 16:00",
             "2026-04-30 16:00"]
    assert bounds(db) == list(zip(FOUR_MONTHS, map(id_at, edges), map(id_at, edges[1:])))
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute(leak)
