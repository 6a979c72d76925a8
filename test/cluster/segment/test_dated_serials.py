"""segment_dated() on local sequences."""

import itertools
import re
import threading

import pytest
from psycopg import errors

from cluster import PRELOADED, Fleet
from drawing import assert_rising, in_parallel
from parallel import ROWS, draw_in_parallel_plan, prefer_parallel_plans
from shards import acting_as, create_role
from waiting import start_waiting

NOON = "2026-12-26 12:00:00"
TODAY, TOMORROW = 20261226_000000, 20261227_000000
NEXT = "segment_dated('s')"
Exhausted = errors.SequenceGeneratorLimitExceeded
Unfit = errors.ObjectNotInPrerequisiteState

_database_numbers = itertools.count()


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield fleet.server({**PRELOADED, "fsync": "off"}, clock=NOON)


@pytest.fixture
def db(server):
    server.set_clock(NOON)
    with server.create_database(f"dated{next(_database_numbers)}") as connection:
        connection.execute("CREATE SEQUENCE s")
        yield connection


def counts(base, count, first=1):
    return list(range(base + first, base + first + count))


def reserved(db):
    return db.value("SELECT last_value FROM s")


@pytest.mark.parametrize("arguments, first", [
    ("", 20261226000001),
    (", 'month', 4", 2026120001),
    (", ' Year ', 15", 2026000000000000001),
    (", 'DAY', 11", 2026122600000000001),
    (", 'month', 13", 2026120000000000001),
    (", digits => 1, zone => ' pacific/KIRITIMATI '", 202612271),
    (", 'Daily'", 20261226000001),
    (", ' 1 month', 4", 2026120001),
    (", interval '1 month'::text, 4", 2026120001),
    (", 'years', 4", 20260001),
    (", zone => 'PST'", 20261226000001),
    (", zone => 'UTC+00:00'", 20261226000001),
    (", zone => 'Etc/GMT-13'", 20261227000001),
    (", zone => 'NZST-12NZDT,M9.5.0,M4.1.0/3'", 20261227000001),
    (", zone => 'Pacific/Port Moresby'", 20261226000001),
    (", zone => repeat(' ', 5000) || 'UTC'", 20261226000001),
])
def test_the_number_is_the_date_and_a_count_from_1(db, arguments, first):
    db.execute("SET timezone = 'Pacific/Kiritimati'")
    assert db.draw(f"segment_dated('s'{arguments})", 3) == [first, first + 1, first + 2]


@pytest.mark.parametrize("period, zone, midnight, before, after", [
    ("day", "UTC", "2026-12-27 00:00:00", 20261226, 20261227),
    ("day", "Asia/Kathmandu", "2028-02-28 18:15:00", 20280228, 20280229),
    ("day", "CST5CDT,M3.2.0/0,M11.1.0", "2027-03-14 05:00:00", 20270313, 20270314),  # no midnight
    ("month", "Asia/Tokyo", "2026-12-31 15:00:00", 202612, 202701),
    ("year", "America/New_York", "2027-01-01 05:00:00", 2026, 2027),
])
def test_the_count_starts_again_with_the_period_even_within_a_transaction(
        server, db, period, zone, midnight, before, after):
    call = f"segment_dated('s', '{period}', 4, '{zone}')"
    just_before = db.value("SELECT (%s::timestamp - interval '1 ms')::text", [midnight])
    with db.transaction():
        server.set_clock(just_before)
        assert db.draw(call, 50) == counts(before * 10**4, 50)
        server.set_clock(midnight)
        assert db.draw(call, 50) == counts(after * 10**4, 50)


def test_no_number_drawn_after_midnight_has_the_old_date_while_the_clock_runs(server, db):
    db.execute("CREATE TABLE seen (id bigint, at timestamptz)")
    server.set_clock("@2026-12-26 23:59:59.9")
    db.execute("""DO $$ DECLARE at timestamptz; BEGIN LOOP
        at := clock_timestamp(); INSERT INTO seen VALUES (segment_dated('s', digits => 9), at);
        EXIT WHEN at > '2026-12-27 00:00:00.02'; END LOOP; END $$""")
    assert db.column("SELECT DISTINCT id / 1000000000 FROM seen WHERE at >= '2026-12-27'") == [
        20261227]


def test_a_running_statement_follows_the_clock(server, db, pool):
    with server.connect(db.info.dbname) as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        drawn = start_waiting(pool, holder, db, f"""
            SELECT {NEXT} FROM (SELECT CASE WHEN n = 102 THEN pg_advisory_lock(1) END
                FROM generate_series(1, 200) n OFFSET 0) rows""")
        server.set_clock("2026-12-27 00:00:00")
    assert drawn.result(60) == counts(TODAY, 101) + counts(TOMORROW, 99)


def test_many_callers_cross_midnight_and_both_days_count_from_1(server, db):
    server.set_clock("2026-12-26 23:59:59.999")
    half_way = threading.Barrier(8)

    def draw(index):
        with server.connect(db.info.dbname) as connection:
            values = [connection.value(f"SELECT {NEXT}") for _ in range(50)]
            half_way.wait(60)
            for _ in range(50):
                values.append(connection.value(f"SELECT {NEXT}"))
                if (index, len(values)) == (0, 60):
                    server.set_clock("2026-12-27 00:00:00")
            return values

    drawn = in_parallel(draw, range(8))
    for values in drawn:
        assert_rising(values)
    values = sorted(itertools.chain(*drawn))
    old = sum(value < TOMORROW for value in values)
    assert 400 < old < 800 and values == counts(TODAY, old) + counts(TOMORROW, 800 - old)


def test_the_later_period_goes_on_when_the_clock_goes_back(server, db):
    db.draw(NEXT)
    server.set_clock("2026-12-27 00:00:01")
    values = db.draw(NEXT, 5)
    server.set_clock("2026-12-26 00:00:02")
    assert values + db.draw(NEXT, 1000) == counts(TOMORROW, 1005)
    server.kill()
    assert TOMORROW + 1005 < server.start().connect(db.info.dbname).draw(NEXT)[0] < TOMORROW + 9999


@pytest.mark.parametrize("wrong_time", ["2026-12-28 00:00:00", "2046-12-26 12:00:00"])
def test_a_serial_more_than_a_day_ahead_refuses_and_gives_the_cure(server, db, wrong_time):
    db.execute('CREATE SCHEMA "it\'s"; ALTER SEQUENCE s SET SCHEMA "it\'s"')
    call = """segment_dated('"it''s".s')"""
    today = db.draw(call, 5000)
    server.set_clock(wrong_time)
    assert db.draw(call, 3)[0] > TOMORROW + 999_999
    server.set_clock(NOON)
    db = server.restart().connect(db.info.dbname)

    with pytest.raises(Unfit, match="more than a day ahead") as raised:
        db.draw(call)
    db.execute(raised.value.diag.message_hint.partition("run: ")[2])
    assert today[-1] < db.draw(call)[0] < TODAY + 20_000


@pytest.mark.parametrize("kind", ["", "UNLOGGED", "TEMP", "new"])
def test_used_up_digits_are_an_error_until_the_next_period(server, db, kind):
    if kind == "UNLOGGED" and db.info.server_version < 150000:
        pytest.skip("unlogged sequences came with PostgreSQL 15")
    db.execute(f"{'BEGIN;' * (kind == 'new')} CREATE {kind.replace('new', '')} SEQUENCE few")
    call = "segment_dated('few', digits => 3)"
    assert db.draw(call, 999) == counts(20261226000, 999)
    for _ in range(2):
        with pytest.raises(Exhausted, match="for day 20261226") as raised, db.transaction():
            db.draw(call)
    assert "more digits" in raised.value.diag.message_hint
    assert db.value("SELECT last_value FROM few") == 20261226999
    server.set_clock("2026-12-27 00:00:00")
    assert db.draw(call) == [20261227001]


@pytest.mark.parametrize("move", [
    "SELECT nextval('s') FROM generate_series(1, 120)",
    "SELECT nextval('s'), segment_reserve('s', 500)",
    "SELECT segment_dated('s', 'month', 4), setval('s', 2026122705)",
    "SELECT setval('s', 2026122699); SELECT segment_dated('s', 'month', 4)",
])
def test_a_sequence_that_something_else_took_into_tomorrow_is_refused(server, db, move):
    call = "segment_dated('s', digits => 2)"
    db.draw(call)
    db.execute(move)
    with pytest.raises(Unfit, match="above the numbers of this day") as raised:
        db.draw(call)
    assert "more digits" in raised.value.diag.message_hint
    assert db.draw("segment_dated('s', digits => 3)") == [20261226_001]


@pytest.mark.parametrize("call", [
    "segment_nextval('s')", "segment_ids('s', 5)", "segment_reserve('s', 500)", "nextval('s')"])
def test_a_draw_that_knows_nothing_of_periods_is_refused(db, call):
    db.execute(f"SELECT segment_bind('s'); SELECT {call}")
    db.draw("segment_dated('s', digits => 2)")
    with pytest.raises(Unfit, match="gives dated serials") as raised:
        db.execute(f"SELECT {call}")
    assert db.draw("segment_dated('s', digits => 2)") == [20261226_02]

    assert "ALTER SEQUENCE ... NO CYCLE" in raised.value.diag.message_hint
    db.execute(f"ALTER SEQUENCE s NO CYCLE; SELECT {call}")


@pytest.mark.parametrize("kind", ["", "TEMP"])
def test_another_zone_is_refused_before_it_moves_the_date(db, kind):
    db.execute(f"CREATE {kind} SEQUENCE z")
    assert db.draw("segment_dated('z')") == [TODAY + 1]
    for zone in "Pacific/Kiritimati", "Europe/London":
        with pytest.raises(Unfit, match="in another time zone"):
            db.draw(f"segment_dated('z', zone => '{zone}')")
    assert db.draw("segment_dated('z', zone => 'etc/utc')") == [TODAY + 2]

    db.execute("ALTER SEQUENCE z NO CYCLE")
    assert db.draw("segment_dated('z', zone => 'Pacific/Kiritimati')") == [TOMORROW + 1]
    with pytest.raises(Unfit, match="in another time zone"):
        db.draw("segment_dated('z')")


def test_nextval_on_a_marked_page_outlasts_a_crash(server, db):
    values = db.draw(NEXT) + db.draw("nextval('s')", 3)
    db.execute("CREATE TABLE flushed ()")
    server.kill()
    assert_rising(values + server.start().connect(db.info.dbname).draw("nextval('s')"))


def test_no_reservation_takes_more_than_a_64th_of_the_rest(db):
    before, last = 20261226_000, 20261226_999
    for _ in range(999):
        db.execute("SELECT segment_dated('s', digits => 3)")
        assert reserved(db) - before <= max((last - before) // 64, 1)
        before = reserved(db)
    assert reserved(db) == last


def test_changing_the_arguments_never_repeats_a_number_or_gives_another_date(db):
    values, refusals = [], 0
    dates = {"year": 2026, "month": 202612, "day": 20261226}
    for digits, period in list(itertools.product([2, 4, 6, 8], dates)) * 2:
        try:
            values += db.draw(f"segment_dated('s', '{period}', {digits})", 3)
            assert values[-1] // 10**digits == dates[period]
        except Unfit:
            refusals += 1
    assert_rising(values)
    assert len(values) > 20 and refusals > 0


def test_arguments_may_differ_from_row_to_row(db):
    db.execute("CREATE SEQUENCE other")
    assert db.column("""
        SELECT segment_dated(seq::regclass, period, 3) FROM unnest(
            '{s,s,s,other,s,s,other}'::text[], '{year,year,month,day,month,day,day}'::text[]
        ) rows (seq, period)""") == [
            2026001, 2026002, 202612001, 20261226001, 202612002, 20261226001, 20261226002]


@pytest.mark.parametrize("held", [20261232000001, 20280229000007, 2**63 - 1])
def test_a_value_that_was_set_above_today_is_an_error(db, held):
    db.execute("SELECT setval('s', %s)", [held])
    with pytest.raises(Unfit, match=f"is at {held}"):
        db.draw(NEXT)
    assert reserved(db) == held


@pytest.mark.parametrize("change, value", [
    (f"SELECT setval('s', {TODAY + 500})", TODAY + 501),
    (f"SELECT setval('s', {TODAY + 500}, false)", TODAY + 500),
    (f"ALTER SEQUENCE s MINVALUE {-2**63} RESTART {-2**63}", TODAY + 1),
])
def test_the_sequence_holds_the_whole_number(db, change, value):
    db.draw(NEXT, 3)
    db.execute(change)
    with db.transaction():
        assert db.draw(NEXT) == [value]
        assert db.value("SELECT segment_currval('s')") == value
    assert db.value("SELECT nextval('s')") > value


@pytest.mark.parametrize("arguments, error", [
    ("'s', 'week'", errors.InvalidParameterValue),
    ("'s', '2 days'", errors.InvalidParameterValue),
    ("'s', '11 days'", errors.InvalidParameterValue),
    ("'s', repeat('é', 100000)", errors.InvalidParameterValue),
    ("'s', zone => repeat('é', 100000)", errors.InvalidParameterValue),
    ("'s', zone => 'cst'", errors.InvalidParameterValue),
    ("'s', zone => 'IST'", errors.InvalidParameterValue),
    ("'s', zone => 'Mars/Olympus'", errors.InvalidParameterValue),
    ("'s', zone => ''", errors.InvalidParameterValue),
    ("'s', 'day', 0", errors.InvalidParameterValue),
    ("'s', 'day', 12", errors.InvalidParameterValue),
    ("'s', 'month', 14", errors.InvalidParameterValue),
    ("'s', 'year', 16", errors.InvalidParameterValue),
    ("NULL", errors.NullValueNotAllowed),
    ("'s', NULL", errors.NullValueNotAllowed),
    ("'s', digits => NULL", errors.NullValueNotAllowed),
    ("'s', zone => NULL", errors.NullValueNotAllowed),
    ("'pg_class'", errors.WrongObjectType),
])
def test_bad_arguments_are_refused_and_cost_no_number(db, arguments, error):
    with pytest.raises(error) as raised:
        db.execute(f"SELECT segment_dated({arguments})")
    assert len(raised.value.diag.message_primary) < 200
    assert db.draw(NEXT) == [TODAY + 1]


@pytest.mark.parametrize("zone", [
    "+08:00", "UTC+8", " gmt+08", "-08", "+0800", "8", "CST+8", "UTC-8", "UTC+8h", "Etc/GMT+08",
    "(UTC+08:00) Beijing"])
def test_an_offset_is_refused_with_the_spellings_that_work(server, db, zone):
    with pytest.raises(errors.InvalidParameterValue, match="ambiguous") as raised:
        db.execute("SELECT segment_dated('s', zone => %s)", [zone])
    ahead, behind = re.findall("'.*?'", raised.value.diag.message_hint)
    db.execute("CREATE SEQUENCE west")
    server.set_clock("2026-12-26 07:59:59")
    assert db.draw(f"segment_dated('west', zone => {behind})") == [20261225_000001]
    server.set_clock("2026-12-26 16:00:00")
    assert db.draw(f"segment_dated('s', zone => {ahead})") == [TOMORROW + 1]


def test_an_unknown_zone_has_a_hint(db):
    with pytest.raises(errors.InvalidParameterValue) as raised:
        db.execute("SELECT segment_dated('s', zone => 'Berlin')")
    assert "pg_timezone_names" in raised.value.diag.message_hint


@pytest.mark.parametrize("change, error, words", [
    ("ALTER SEQUENCE s CYCLE", Unfit, "CYCLE"),
    ("ALTER SEQUENCE s INCREMENT 2", Unfit, "increment is 2"),
    ("ALTER SEQUENCE s RESTART; ALTER SEQUENCE s AS integer", Exhausted, "too narrow"),
    ("SELECT snowflake_bind('s')", Unfit, "gives Snowflake IDs"),
])
def test_an_unfit_sequence_is_refused(db, change, error, words):
    db.draw(NEXT)
    db.execute(change)
    with pytest.raises(error, match=words):
        db.draw(NEXT)


@pytest.mark.parametrize("set_up, call", [
    ("SELECT setval('s', 20261232000001)", NEXT),
    ("ALTER SEQUENCE s MAXVALUE 2; SELECT setval('s', 2)", "segment_id('s')"),
])
def test_a_failing_draw_waits_for_no_catalog_with_the_page_locked(server, db, pool, set_up, call):
    db.execute(set_up)
    with server.connect(db.info.dbname) as holder, server.connect(db.info.dbname) as reader:
        reader.execute("TABLE s")
        with holder.transaction():
            holder.execute("LOCK pg_seclabel")
            drawn = start_waiting(pool, reader, db, f"SELECT {call}")
            assert pool.submit(reserved, reader).result(10) > 0
    with pytest.raises((Unfit, Exhausted)):
        drawn.result(60)


def test_it_needs_update_even_after_a_plain_draw(db):
    role = create_role(db, "clerk")
    db.execute(f"GRANT USAGE ON s TO {role}")
    with acting_as(db, role), pytest.raises(errors.InsufficientPrivilege):
        db.execute(f"SELECT segment_id('s'), {NEXT}")
    db.execute(f"REVOKE USAGE ON s FROM {role}; GRANT UPDATE ON s TO {role}")
    with acting_as(db, role):
        assert db.draw(NEXT) == [TODAY + 1]


def test_a_dump_carries_the_count(server, db):
    db.execute(f"CREATE TABLE invoices (id bigint DEFAULT {NEXT})")
    values = db.draw(NEXT, 100)
    copy = f"{db.info.dbname}_copy"
    db.execute(f"CREATE DATABASE {copy}")
    server.run_script(server.run("pg_dump", db.info.dbname).stdout, copy)
    with server.connect(copy) as restored:
        values += restored.column("INSERT INTO invoices DEFAULT VALUES RETURNING id")
        assert restored.rows("SELECT seq::text, generator FROM snowflake_keys()") == [
            ("s", "segment")]
        with pytest.raises(Unfit, match="has a segment_ function in its default"):
            restored.execute("SELECT snowflake_bind('s')")
    assert_rising(values)
    assert values[-1] < TOMORROW


def test_a_parallel_plan_can_draw(db):
    prefer_parallel_plans(db)
    assert draw_in_parallel_plan(db, NEXT) == counts(TODAY, ROWS)
