"""keep detaches no recent rows, whatever happens to the clock or to the key's layout."""

import pytest
from psycopg import errors

from manual import example
from partitioning import FOUR_MONTHS, NOW, add_by_hand, id_at, insert, names, partition

Refused = errors.ObjectNotInPrerequisiteState
STAYS = "partition app.events_2026_01 and those after it stay attached"


def insert_at(db, utc):
    db.execute("INSERT INTO events VALUES (%s)", [id_at(utc)])


# The clock

@pytest.mark.parametrize("keep", ["1 year", "1 month", "0"])
def test_a_clock_that_is_years_ahead_detaches_nothing(server, db, keep):
    partition(db)
    insert(db)
    # The application writes under the wrong clock, which enters a new month and jumps again.
    for clock in ["2046-01-31 23:59:00", "2046-02-01 00:01:00", "2066-01-15"]:
        server.set_clock(clock)
        partition(db, f"keep => '{keep}'")
        if clock < "2046-02":
            insert_at(db, clock)
        assert names(db)[:4] == FOUR_MONTHS
    assert db.notices == [STAYS] * 3

    server.set_clock(NOW)
    assert partition(db, f"keep => '{keep}'") == []
    assert insert(db) == "events_2026_01"


def test_a_hand_made_partition_for_all_the_future_hides_no_jump(server, db):
    add_by_hand(db, "later", "2026-05-01", "MAXVALUE")
    partition(db)
    insert(db)
    server.set_clock("2046-01-15")
    assert partition(db, "keep => '1 year'") == []


def test_after_a_long_pause_old_partitions_go_once_enough_time_has_been_seen_to_pass(server, db):
    add_by_hand(db, "events_2025_12", "2025-12-01", "2026-01-01")
    db.execute("COMMENT ON TABLE events_2025_12 IS 'managed by snowflake_partition()'")
    partition(db)
    insert_at(db, "2025-12-15")
    insert(db)
    oldest = []
    for month in range(1, 6):
        server.set_clock(f"2028-{month:02}-15")
        partition(db, "keep => '2 months'")
        oldest.append(names(db)[0])
    assert oldest == [*["events_2025_12"] * 3, "events_2026_01", "events_2028_03"]


# The layout

@pytest.mark.parametrize("epoch", ["2019-11-01", "2010-01-01"])
def test_partitions_of_another_layout_stay_for_as_long_as_their_names_say(server, db, epoch):
    partition(db)
    insert(db)
    db.execute("ALTER TABLE events ALTER id SET DEFAULT "
               f"snowflake_id('time=41 worker=10 sequence=12 unit=1ms epoch={epoch}')")
    partition(db, "keep => '1 month'")
    assert names(db)[:4] == FOUR_MONTHS
    for month in range(2, 7):
        server.set_clock(f"2026-{month:02}-15")
        partition(db, "keep => '1 month'")
    assert db.value("SELECT count(*) FROM events") == 0


@pytest.mark.parametrize("period, clock, oldest", [
    ("hour", "2026-01-15 13:00", "2026_01_15_22"), ("day", "2026-01-15 15:00", "2026_01_16"),
    ("week", "2026-01-18 15:00", "2026w04"), ("year", "2026-12-31 15:00", "2027")])
def test_a_name_delays_no_partition_of_the_present_layout(server, db, period, clock, oldest):
    db.execute("ALTER TABLE events RENAME TO e_2099")
    arguments = f"'{period}', zone => 'Asia/Tokyo', keep => '0'"
    partition(db, arguments, "e_2099")
    server.set_clock(clock)
    partition(db, arguments, "e_2099")
    assert names(db, "e_2099")[0] == f"e_2099_{oldest}"


@pytest.fixture
def bound(db):
    db.execute("""
        DROP TABLE events; CREATE TABLE events (id bigserial) PARTITION BY RANGE (id);
        SELECT snowflake_bind('events_id_seq', 'js53')""")
    partition(db)
    insert(db)


@pytest.mark.parametrize("statement", [
    "SELECT snowflake_bind('events_id_seq')",
    "CREATE TABLE rest PARTITION OF events DEFAULT; SELECT snowflake_bind('events_id_seq')",
    "SECURITY LABEL FOR pg_snowflake ON SEQUENCE events_id_seq IS 'snowflake default'"])
def test_binding_to_a_layout_that_has_no_partition_is_refused(db, bound, statement):
    with pytest.raises(Refused, match="Table app.events has no partition for the layout's next ID"):
        db.execute(statement)
    assert insert(db) == "events_2026_01"


def test_the_manual_changes_the_layout(db, bound):
    db.execute(example("docs/partitions.md", "events_change").sql)
    partition(db, "keep => '1 month'")
    assert insert(db) == "events_change"
    assert db.value("SELECT count(*) FROM events") == 2


def test_binding_follows_the_next_id_through_the_levels_of_a_table(db):
    db.execute("""
        CREATE TABLE t (id bigserial, k int) PARTITION BY LIST (k);
        CREATE TABLE a PARTITION OF t DEFAULT PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF a FOR VALUES FROM (0) TO (1000) PARTITION BY RANGE (id);
        CREATE TABLE lowest PARTITION OF low FOR VALUES FROM (0) TO (10)""")
    with pytest.raises(Refused) as error:
        db.execute("SELECT snowflake_bind('t_id_seq')")
    assert [line.split()[1] for line in error.value.diag.message_detail.splitlines()] == ["app.a"]
    db.execute("CREATE TABLE rest PARTITION OF a DEFAULT; SELECT snowflake_bind('t_id_seq')")
    assert insert(db, "t") == "rest"


def test_a_label_restores_although_the_partitions_have_run_out(server, db, bound):
    dump = server.run("pg_dump", "--schema-only", "-n", "app").stdout
    label = next(line for line in dump.splitlines() if line.startswith("SECURITY LABEL"))
    db.execute("SELECT snowflake_unbind('events_id_seq'); DROP TABLE events_2026_01")
    server.run_script(dump[:dump.index("CREATE SCHEMA")] + label)
    assert db.value("SELECT layout::text FROM snowflake_keys() WHERE bound LIMIT 1") == "js53"
