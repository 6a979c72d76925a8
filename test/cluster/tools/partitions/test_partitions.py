"""Which partitions snowflake_partition() makes and detaches, as the tests move the clock."""

import re

import pytest
from psycopg import errors

from manual import example
from partitioning import FOUR_MONTHS, NOW, add_by_hand, bounds, id_at, insert, names, partition
from waiting import start_waiting

Blocked = errors.ObjectNotInPrerequisiteState
EMPTY_THE_DEFAULT = example("docs/partitions.md", "events_default").sql


def assert_contiguous(db):
    found = bounds(db)
    assert [low for _, low, _ in found[1:]] == [high for _, _, high in found[:-1]]


# Periods

def test_it_makes_this_month_and_three_more_and_then_nothing(db):
    assert partition(db)
    assert bounds(db) == [(f"events_2026_0{n}", id_at(f"2026-0{n}-01"), id_at(f"2026-0{n + 1}-01"))
                          for n in (1, 2, 3, 4)]
    assert insert(db) == "events_2026_01"
    assert partition(db) == []
    assert db.notices == []


def test_a_dry_run_changes_nothing_and_returns_what_a_call_runs(server, db):
    partition(db)
    server.set_clock("2026-03-15")
    planned = partition(db, "keep => '1 month', dry_run => true")
    assert names(db) == FOUR_MONTHS
    with db.transaction(force_rollback=True):
        db.execute(";".join(planned))
        by_hand = bounds(db)
    assert partition(db, "keep => '1 month'") == planned
    assert bounds(db) == by_hand


@pytest.mark.parametrize("clock, period, zone, labels, starts", [
    (NOW, " YEAR\t", " utc ", "2026 2027", "2026-01-01, 2027-01-01, 2028-01-01"),
    (NOW, "daily", "UTC", "2026_01_15", "2026-01-15, 2026-01-16"),
    (NOW, "1 month", "UTC", "2026_01", "2026-01-01, 2026-02-01"),
    (NOW, "Months", "<+08>-08", "2026_01", "2025-12-31 16:00, 2026-01-31 16:00"),
    ("2027-01-01", "Week", "UTC", "2026w53 2027w01", "2026-12-28, 2027-01-04, 2027-01-11"),
    ("2026-01-31 23:59:59", "month", "UTC", "2026_01 2026_02",
     "2026-01-01, 2026-02-01, 2026-03-01"),
    ("2026-01-31 15:00", "month", "Asia/Tokyo", "2026_02", "2026-01-31 15:00, 2026-02-28 15:00"),
    (NOW, "hour", "Asia/Kathmandu", "2026_01_15_17 2026_01_15_18",
     "2026-01-15 11:15, 2026-01-15 12:15, 2026-01-15 13:15"),
    # The clocks go forward, and then back.
    ("2026-03-29 12:00", "day", "Europe/Paris", "2026_03_29", "2026-03-28 23:00, 2026-03-29 22:00"),
    ("2026-03-08 06:30", "hour", "America/New_York", "2026_03_08_01 2026_03_08_03",
     "2026-03-08 06:00, 2026-03-08 07:00, 2026-03-08 08:00"),
    ("2026-11-01 05:30", "hour", "America/New_York", "2026_11_01_01 2026_11_01_02",
     "2026-11-01 05:00, 2026-11-01 07:00, 2026-11-01 08:00"),
    # They do so by half an hour, and at midnight.
    ("2026-04-04 15:10", "hour", "Australia/Lord_Howe", "2026_04_05_01 2026_04_05_02",
     "2026-04-04 14:00, 2026-04-04 15:30, 2026-04-04 16:30"),
    ("2022-11-06 04:30", "day", "America/Havana", "2022_11_06",
     "2022-11-06 04:00, 2022-11-07 05:00"),
    ("2022-03-13 05:00", "day", "America/Havana", "2022_03_13",
     "2022-03-13 05:00, 2022-03-14 04:00"),
])
def test_periods_follow_the_calendar_of_the_zone(server, db, clock, period, zone, labels, starts):
    server.set_clock(clock)
    db.execute("SET timezone = 'Pacific/Chatham'; SET datestyle = 'SQL, DMY'")
    labels, starts = labels.split(), [id_at(start) for start in starts.split(", ")]
    partition(db, f"'{period}', {len(labels) - 1}, zone => '{zone}'")
    assert bounds(db) == list(zip([f"events_{label}" for label in labels], starts, starts[1:]))


def test_it_goes_by_the_clock_in_an_old_transaction_and_after_a_long_pause(server, db):
    with db.transaction():
        partition(db, "ahead => 0")
        server.set_clock("2031-07-04")
        partition(db, "ahead => 1")
    assert names(db) == ["events_2026_01", "events_2031_07", "events_2031_08"]


def test_another_period_or_zone_fills_what_the_old_partitions_leave_open(db):
    partition(db, "'day', 2")
    db.execute("DROP TABLE events_2026_01_16")
    partition(db, "'month', 1")
    partition(db, "'month', 2, zone => 'Asia/Tokyo'")
    assert names(db) == ["events_2026_01_15", "events_2026_01", "events_2026_01_17",
                         "events_2026_01_v2", "events_2026_02", "events_2026_03"]
    assert_contiguous(db)
    assert partition(db, "'hour', 1000") == []


def test_partitions_that_were_made_west_of_greenwich_by_mistake_go_on_in_the_east(server, db):
    partition(db, "'day', 1, zone => '<-08>+08'")  # as release 1.1 read '+08:00'
    insert(db)
    arguments = "'day', 3, keep => '0', zone => 'Asia/Shanghai'"
    partition(db, arguments)
    assert [(name, low) for name, low, _ in bounds(db)] == [
        ("events_2026_01_15", id_at("2026-01-15 08:00")),
        ("events_2026_01_16", id_at("2026-01-16 08:00")),
        ("events_2026_01_17", id_at("2026-01-17 08:00")),
        ("events_2026_01_18", id_at("2026-01-17 16:00"))]
    assert_contiguous(db)
    for clock, rows in [("2026-01-16 07:59:59", 1), ("2026-01-16 08:00:00", 0)]:
        server.set_clock(clock)
        partition(db, arguments)
        assert db.value("SELECT count(*) FROM events") == rows


# Keys and layouts

@pytest.mark.parametrize("before, column, after", [
    ("", "bigint DEFAULT snowflake_id('js53')", ""),
    ("", "bigint DEFAULT snowflake_nextval(layout => 'js53')", ""),
    ("CREATE DOMAIN key AS bigint DEFAULT snowflake_id('js53')", "key", ""),
    ("", "bigserial", "SELECT snowflake_bind('t_id_seq', 'js53')"),
    ("", "bigint GENERATED ALWAYS AS IDENTITY", "SELECT snowflake_bind('t_id_seq', 'js53')"),
])
def test_the_bounds_come_from_the_layout_of_the_key(db, before, column, after):
    db.execute(f"{before}; CREATE TABLE t (other bigint DEFAULT snowflake_id(), id {column}) "
               f"PARTITION BY RANGE (id); {after}")
    partition(db, "ahead => 0", "t")
    low, high = ((id_at(day) >> 22) // 10 << 15 for day in ("2026-01-01", "2026-02-01"))
    assert bounds(db, "t") == [("t_2026_01", low, high)]
    assert insert(db, "t") == "t_2026_01"
    assert partition(db, "ahead => 0", "t") == []


def test_a_key_with_a_shard_is_partitioned_by_its_time(db):
    db.execute("""
        CREATE TABLE t (id bigint DEFAULT snowflake_sharded_id(
            7, 'time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=2020-01-01'))
        PARTITION BY RANGE (id)""")
    partition(db, "ahead => 0", "t")
    assert bounds(db, "t") == [("t_2026_01", id_at("2026-01-01"), id_at("2026-02-01"))]
    assert insert(db, "t") == "t_2026_01"


def test_a_partition_of_a_partition_has_the_layout_of_the_root(db):
    db.execute("""
        CREATE TABLE root (id bigint GENERATED ALWAYS AS IDENTITY, k int) PARTITION BY LIST (k);
        CREATE TABLE t PARTITION OF root DEFAULT PARTITION BY RANGE (id);
        SELECT snowflake_bind('root_id_seq')""")
    partition(db, table="t")
    assert insert(db, "root") == "t_2026_01"


def test_two_layouts_in_one_column_are_refused(db):
    db.execute("""
        CREATE TABLE t PARTITION OF events DEFAULT PARTITION BY RANGE (id);
        ALTER TABLE t ALTER id SET DEFAULT snowflake_id('twitter')""")
    with pytest.raises(Blocked, match='layouts "default" and "twitter"'):
        partition(db, table="t")


def use_layout(db, layout):
    db.execute(f"ALTER TABLE events ALTER id SET DEFAULT snowflake_id('{layout}')")


def test_a_tick_that_spans_two_periods_belongs_to_the_later_one(db):
    use_layout(db, "time=32 sequence=8 unit=1s epoch=2026-01-15T10:59:59.500Z")
    partition(db, "'hour', 0")
    assert bounds(db) == [("events_2026_01_15_12", 3600 << 8, 7200 << 8)]
    assert insert(db) == "events_2026_01_15_12"


def test_periods_before_the_epoch_get_no_partition(db):
    use_layout(db, "time=32 sequence=8 unit=1s epoch=2026-03-31")
    partition(db)
    assert bounds(db) == [("events_2026_03", 0, 86400 << 8),
                          ("events_2026_04", 86400 << 8, 31 * 86400 << 8)]
    assert partition(db) == []


def test_the_last_period_of_a_layout_takes_its_highest_id(server, db):
    server.set_clock("2089-08-15")
    partition(db)
    assert names(db) == ["events_2089_08", "events_2089_09"]
    assert db.value("INSERT INTO events VALUES (%s) RETURNING tableoid::regclass::text",
                    [2**63 - 1]) == "events_2089_09"
    assert partition(db) == []


@pytest.mark.parametrize("clock", ["2019-01-01", "2089-10-01"])
def test_a_clock_far_outside_the_layout_is_an_error(server, db, clock):
    server.set_clock(clock)
    with pytest.raises(errors.DatetimeFieldOverflow, match='layout "default" has no IDs'):
        partition(db)


# Old and hand-made partitions

def test_keep_detaches_a_partition_once_all_of_it_is_that_old_and_drops_nothing(server, db):
    add_by_hand(db, "events_2025_12", "2025-12-01", "2026-01-01")
    partition(db)
    insert(db)
    server.set_clock("2026-02-28 23:59:59")
    assert partition(db, "ahead => 1, keep => '28 days'") == []
    server.set_clock("2026-03-01")
    assert partition(db, "ahead => 1") == []
    assert partition(db, "ahead => 1, keep => '28 days'")
    assert names(db) == ["events_2025_12", *FOUR_MONTHS[1:]]
    assert db.value("SELECT count(*) FROM events_2026_01") == 1
    assert partition(db, "ahead => 1, keep => '28 days'") == []


@pytest.mark.parametrize("keep", ["0", "-1 year +360 days", "1000 years"])
def test_keep_never_detaches_the_current_period(db, keep):
    partition(db, "'day'")
    assert partition(db, f"'day', keep => '{keep}'") == []


def test_a_partition_stays_once_it_is_attached_again_or_has_another_comment(server, db):
    partition(db)
    db.execute("COMMENT ON TABLE events_2026_02 IS 'for the audit'")
    server.set_clock("2026-04-15")
    partition(db, "ahead => 0, keep => '0'")
    db.execute("ALTER TABLE events ATTACH PARTITION events_2026_01 "
               f"FOR VALUES FROM (0) TO ({id_at('2026-02-01')})")
    assert partition(db, "ahead => 0, keep => '0'") == []
    assert names(db) == ["events_2026_01", "events_2026_02", "events_2026_04"]


def test_a_partition_that_someone_is_detaching_is_left_to_them(server, db, connect, pool):
    partition(db)
    reader, detacher = connect(), connect()
    reader.execute("BEGIN; SELECT FROM events")
    waiting = start_waiting(pool, db, detacher,
                            "ALTER TABLE events DETACH PARTITION events_2026_01 CONCURRENTLY")
    detacher.cancel()
    assert isinstance(waiting.exception(), errors.QueryCanceled)
    reader.rollback()
    server.set_clock("2026-02-15")
    assert partition(db, "ahead => 0, keep => '0'") == []


def test_hand_made_partitions_stand_in_for_the_periods_that_they_cover(db):
    add_by_hand(db, "legacy", "MINVALUE", "2026-02-01")
    add_by_hand(db, "february", "2026-02-01", "2026-03-01")
    add_by_hand(db, "later", "2026-04-01", "MAXVALUE")
    partition(db, "keep => '0'")
    assert names(db) == ["legacy", "february", "events_2026_03", "later"]
    assert db.notices == ["hand-made partition app.legacy overlaps period 2026_01",
                          "hand-made partition app.later overlaps period 2026_04"]


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_all_that_is_in_the_way_is_reported_at_once(db, dry_run):
    add_by_hand(db, "sale", "2026-03-01", "2026-03-10")
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    insert(db)
    with pytest.raises(Blocked, match="cannot add partitions to table app.events") as error:
        partition(db, f"dry_run => {dry_run}")
    rows, overlap = error.value.diag.message_detail.splitlines()
    assert rows.startswith("Default partition app.rest holds rows of period 2026_01")
    assert overlap.startswith("Hand-made partition app.sale overlaps a part of period 2026_03")
    assert names(db) == ["sale"]

    db.execute("TRUNCATE rest; CREATE TABLE remedy PARTITION OF events "
               + re.search(r"FOR VALUES .*\)", overlap)[0])
    partition(db)
    assert_contiguous(db)


def test_rows_of_other_periods_stay_in_the_default_partition(db):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    db.execute("INSERT INTO events VALUES (%s), (%s)",
               [id_at("2026-01-01") - 1, id_at("2026-05-01")])
    partition(db)
    assert names(db) == FOUR_MONTHS
    assert db.value("SELECT count(*) FROM rest") == 2


# The manual

def test_the_manual_empties_a_default_partition_that_is_in_the_way(db):
    db.execute("CREATE TABLE events_default PARTITION OF events DEFAULT; "
               "INSERT INTO events VALUES (1), (DEFAULT)")
    db.execute(EMPTY_THE_DEFAULT)
    assert db.column("SELECT tableoid::regclass::text FROM events ORDER BY id") == [
        "events_other", "events_2026_01"]
