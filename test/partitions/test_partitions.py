"""snowflake_partition() on one server, whose clock the tests set."""

import re
import shutil

import pytest
from psycopg import errors

from binding import PRELOADED
from cluster import Fleet, server_folder
from manual import example
from partitioning import (
    CALL, EVENTS, FOUR_MONTHS, NOW, add_by_hand, bounds, id_at, insert, names, partition,
)
from shards import acting_as, create_role
from waiting import start_waiting

Blocked = errors.ObjectNotInPrerequisiteState
EMPTY_THE_DEFAULT = example("docs/partitions.md", "events_default").sql


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield fleet.server({**PRELOADED, "fsync": "off", "autovacuum": "off"}, clock=NOW)


@pytest.fixture
def db(server):
    """A connection to a database that has only the table `events`. It collects its `notices`.

    A new database for each test would take most of these tests' time. No ID is drawn at another
    time than NOW, because later IDs would stay ahead of the clock.
    """
    server.set_clock(NOW)
    with server.connect() as connection:
        connection.execute("CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO PUBLIC; "
                           f"SET search_path = app, public; {EVENTS}")
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection
        # A deadlock with a call that still waits would never be noticed, as the clock stands still.
        connection.execute("""
            ROLLBACK;
            RESET ROLE;
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
            DROP SCHEMA app CASCADE""")


@pytest.fixture
def connect(server, db):
    return lambda: server.connect(options="-c search_path=app,public")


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
    planned = partition(db, "keep => '1 day', dry_run => true")
    assert names(db) == FOUR_MONTHS
    with db.transaction(force_rollback=True):
        db.execute(";".join(planned))
        by_hand = bounds(db)
    assert partition(db, "keep => '1 day'") == planned
    assert bounds(db) == by_hand


@pytest.mark.parametrize("clock, period, zone, labels, starts", [
    (NOW, " YEAR\t", " utc ", "2026 2027", "2026-01-01, 2027-01-01, 2028-01-01"),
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


# What a partition is like

def test_a_partition_is_the_same_as_one_from_partition_of(server, db):
    def dump():
        text = server.run("pg_dump", "--schema-only", "--no-comments", "-n", "app").stdout
        return re.sub(r"^\\(un)?restrict .*", "", text, flags=re.M)

    db.execute("""
        CREATE TABLE users (id int PRIMARY KEY);
        ALTER TABLE events ADD gone int, ADD author int NOT NULL DEFAULT 1 REFERENCES users,
            ADD size int GENERATED ALWAYS AS (length(body)) STORED, ADD CHECK (body <> ''),
            ADD tag text COLLATE "C", ALTER body SET STORAGE MAIN, ALTER body SET COMPRESSION pglz;
        ALTER TABLE events DROP gone;
        CREATE INDEX ON events (lower(body));
        CREATE TRIGGER quiet BEFORE UPDATE ON events
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    add_by_hand(db, "events_2026_01", "2026-01-01", "2026-02-01")
    expected = dump()
    db.execute("DROP TABLE events_2026_01")
    partition(db, "ahead => 0")
    assert dump() == expected


def test_partitions_go_into_the_schema_and_the_tablespace_of_the_table(db):
    folder = server_folder()
    db.execute(f"""CREATE TABLESPACE "Slow Disk" LOCATION '{folder}'""")
    try:
        db.execute("""ALTER TABLE events SET TABLESPACE "Slow Disk"; SET search_path = public""")
        partition(db, "ahead => 0", "app.events")
        assert db.rows("SELECT schemaname, tablespace FROM pg_tables "
                       "WHERE tablename = 'events_2026_01'") == [("app", "Slow Disk")]
    finally:
        db.execute("DROP TABLE app.events")
        db.execute('DROP TABLESPACE "Slow Disk"')
        shutil.rmtree(folder)


def test_odd_long_and_taken_names_work(server, db):
    stem = "It's \"%s\" \\; " + "é" * 20
    tables = ['"{}123456789{}"'.format(stem.replace('"', '""'), end) for end in "ab"]
    db.execute("SET standard_conforming_strings = off; SET quote_all_identifiers = on")
    for table in tables:
        db.execute(f"""
            CREATE TABLE {table} ("The %I" bigint DEFAULT snowflake_id())
                PARTITION BY RANGE ("The %I");
            CREATE TABLE rest{tables.index(table)} PARTITION OF {table} DEFAULT""")
        partition(db, "ahead => 0", table)
    assert [names(db, table) for table in tables] == [
        [f"{stem}12_2026_01"], [f"{stem[:-1]}_2026_01_v2"]]
    server.set_clock("2026-02-01")
    partition(db, "ahead => 0, keep => '0'", tables[0])
    assert names(db, tables[0]) == [f"{stem}12_2026_02"]


# Rights

@pytest.fixture
def owner(db):
    role = f'"The {create_role(db, "owner")}"'
    db.execute(f"CREATE ROLE {role}; ALTER TABLE events OWNER TO {role}")
    return role


@pytest.mark.parametrize("caller", ["owner", "member", "superuser"])
def test_the_partitions_belong_to_the_owner_of_the_table(server, db, owner, caller):
    member = create_role(db, "member")
    db.execute(f"GRANT {owner} TO {member}")
    with acting_as(db, {"owner": owner, "member": member, "superuser": "postgres"}[caller]):
        partition(db)
        server.set_clock("2026-02-15")
        partition(db, "keep => '0'")
    assert len(names(db)) == 4
    assert db.column("SELECT DISTINCT relowner::regrole::text FROM pg_class "
                     "WHERE relnamespace = 'app'::regnamespace") == [owner]


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_another_role_is_refused_even_if_there_is_nothing_to_do(db, owner, dry_run):
    partition(db)
    db.execute("GRANT ALL ON events TO PUBLIC")
    with acting_as(db, create_role(db, "other")):
        with pytest.raises(errors.InsufficientPrivilege, match="must be owner of table app.events"):
            partition(db, f"dry_run => {dry_run}")


def test_a_new_owner_goes_on_beside_the_partitions_of_the_old_one(server, db, owner):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    partition(db, "ahead => 0")
    heir = create_role(db, "heir")
    db.execute(f"ALTER TABLE events OWNER TO {heir}")
    server.set_clock("2026-02-15")
    with acting_as(db, heir):
        partition(db, "ahead => 0, keep => '0'")
    assert names(db) == ["events_2026_02"]


def test_the_search_path_of_the_caller_plays_no_part(db):
    db.execute("""
        CREATE FUNCTION clock_timestamp() RETURNS timestamptz RETURN '2040-01-01'::timestamptz;
        CREATE FUNCTION snowflake_min_id(timestamptz, text) RETURNS bigint RETURN 0;
        SET search_path = app, pg_catalog""")
    db.execute("SELECT public.snowflake_partition('events')")
    assert names(db) == FOUR_MONTHS


# Other connections

def test_a_call_with_nothing_to_do_locks_nothing_and_writes_nothing(db):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    partition(db)
    with db.transaction():
        assert partition(db, "keep => '1 day'") == []
        assert db.rows("SELECT mode FROM pg_locks JOIN pg_class ON oid = relation "
                       "WHERE relnamespace = 'app'::regnamespace") == []
        assert db.value("SELECT pg_current_xact_id_if_assigned()") is None


def test_adding_partitions_holds_up_no_writer(db, connect):
    partition(db, "ahead => 0")
    with db.transaction():
        assert partition(db)
        writer = connect()
        with writer.transaction():
            writer.execute("LOCK events IN ROW EXCLUSIVE MODE NOWAIT")
            assert insert(writer) == "events_2026_01"


def test_the_second_of_two_callers_waits_and_then_finds_nothing_to_do(db, connect, pool):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    first = connect()
    with first.transaction():
        partition(first)
        second = start_waiting(pool, db, connect(), CALL)
    assert second.result() == []
    assert names(db) == FOUR_MONTHS


def test_a_table_that_is_replaced_during_the_wait_is_not_mistaken_for_its_heir(db, connect, pool):
    other = connect()
    with other.transaction():
        other.execute("LOCK events")
        call = start_waiting(pool, db, connect(), CALL)
        other.execute(f"ALTER TABLE events RENAME TO old; {EVENTS}")
    assert call.result()[0] == "LOCK TABLE ONLY app.old IN SHARE UPDATE EXCLUSIVE MODE"
    assert (names(db), len(names(db, "old"))) == ([], 4)


def test_the_schema_keeps_its_name_while_a_call_runs(db, connect, pool):
    holder, renamer = connect(), connect()
    with holder.transaction():
        holder.execute("LOCK events")
        call = start_waiting(pool, db, connect(), CALL)
        renamer.execute("BEGIN")
        rename = start_waiting(pool, db, renamer, "ALTER SCHEMA app RENAME TO other")
        renamer.cancel()
        assert isinstance(rename.exception(), errors.QueryCanceled)
    assert call.result()


@pytest.mark.parametrize("mode, error", [
    ("ISOLATION LEVEL REPEATABLE READ", errors.InvalidTransactionState),
    ("ISOLATION LEVEL SERIALIZABLE", errors.InvalidTransactionState),
    ("READ ONLY", errors.ReadOnlySqlTransaction),
])
def test_an_old_snapshot_or_a_read_only_transaction_allows_only_a_dry_run(db, mode, error):
    db.execute(f"BEGIN {mode}")
    assert partition(db, "dry_run => true")
    with pytest.raises(error, match="cannot change partitions"):
        partition(db)


# Bad input

@pytest.mark.parametrize("arguments, sqlstate, message", [
    ("NULL", "22004", "tbl must not be null"),
    *[(f"'events', {name} => NULL", "22004", f"{name} must not be null")
      for name in ("period", "ahead", "zone", "dry_run")],
    ("'events', 'quarter'", "22023", 'unknown period "quarter"'),
    ("'events', ''", "22023", 'unknown period ""'),
    *[(f"'events', ahead => {n}", "22023", "between 0 and 1000") for n in (-1, 1001, 2**31 - 1)],
    *[(f"'events', keep => '{keep}'", "22023", "between 0 and 1000 years")
      for keep in ("-1 second", "100000 years")],
    *[(f"'events', zone => '{zone}'", "22023", "unknown time zone") for zone in ("Mars", "")],
    ("4000000000::oid", "42P01", "does not exist"),
    ("'events_pkey'", "42809", "is not a table"),
])
def test_a_bad_argument_is_refused(db, arguments, sqlstate, message):
    with pytest.raises(errors.lookup(sqlstate), match=message):
        db.execute(f"SELECT snowflake_partition({arguments})")


KEY = "id bigint DEFAULT snowflake_id()"


@pytest.mark.parametrize("definition, sqlstate, message", [
    (f"TABLE t ({KEY})", "42809", "not partitioned by a range of one column"),
    *[(f"TABLE t ({KEY}, k int) PARTITION BY {key}", "42809", "not partitioned by a range")
      for key in ("HASH (id)", "LIST (id)", "RANGE (id, k)", "RANGE ((id / 2))")],
    ("TABLE t PARTITION OF events DEFAULT", "42809", "Name its parent, table app.events"),
    (f"TEMP TABLE t ({KEY}) PARTITION BY RANGE (id)", "42809", "is temporary"),
    ("TABLE t (id text DEFAULT snowflake_id()) PARTITION BY RANGE (id)", "42804", "has type text"),
    *[(f"TABLE t (id {column}) PARTITION BY RANGE (id)", "55000", "no known Snowflake layout")
      for column in ("bigint", "bigserial", "bigint DEFAULT segment_id()",
                     "bigint DEFAULT snowflake_id(current_setting('app.layout'))")],
])
def test_an_unsuitable_table_is_refused(db, definition, sqlstate, message):
    db.execute(f"CREATE {definition}")
    with pytest.raises(errors.lookup(sqlstate), match=message):
        partition(db, table="t")


# The manual

def test_the_manual_empties_a_default_partition_that_is_in_the_way(db):
    db.execute("CREATE TABLE events_default PARTITION OF events DEFAULT; "
               "INSERT INTO events VALUES (1), (DEFAULT)")
    db.execute(EMPTY_THE_DEFAULT)
    assert db.column("SELECT tableoid::regclass::text FROM events ORDER BY id") == [
        "events_other", "events_2026_01"]
