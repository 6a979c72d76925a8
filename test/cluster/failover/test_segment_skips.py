"""How far a local segment sequence skips after a takeover, and when."""

import pytest

from cluster import NOT_PRELOADED, PRELOADED, Fleet, wait_until
from drawing import assert_distinct, in_parallel
from replication import add_standby, await_catch_up, take_over

NOON = "2026-12-26 12:00:00"
TODAY, TOMORROW = 20261226_000000, 20261227_000000
MARGIN = 1_000_000

# The definition of a sequence, the value that it stands at, and how many values it skips.
SIZES = {
    "plain": ("", 100, MARGIN),
    "busy": ("", 160_000_001, 10_000_000),
    "started_high": ("START 160000000", 160_000_000, MARGIN),
    "by_tens": ("INCREMENT 10", 101, MARGIN),
    "falling": ("INCREMENT -1", -100, MARGIN),
    "small": ("AS smallint", 767, 500),
    "nearly_out": ("AS integer", 2**31 - 1 - 6400, 100),
    "all_but_out": ("AS integer", 2**31 - 1 - 10, 0),
    "below_int": ("", 2**31 - 1 - 10_000_000, 5_000_000),
    "at_int": ("", 2**31 - 1 - 10, MARGIN),
    "below_double": ("", 2**53 - 1 - 10_000_000, 5_000_000),
    "cycling": ("CYCLE", 100, 0),
}
OTHERS = ["raced", "mixed", "lowered", "altered", "reserved", "unbound", "dated", "dated_yesterday"]


@pytest.fixture(scope="module")
def copy():
    """A server that has started from a cold copy, and has missed no time."""
    with Fleet() as fleet:
        source = fleet.server({**PRELOADED, "fsync": "off"}, clock="2026-12-25 12:00:00")
        with source.connect() as connection:
            for name, (definition, value, _) in SIZES.items():
                connection.execute(f"CREATE SEQUENCE {name} {definition}; "
                                   f"SELECT setval('{name}', {value})")
            for name in OTHERS:
                connection.execute(f"CREATE SEQUENCE {name}; SELECT setval('{name}', 100)")
            connection.execute("SELECT segment_bind('unbound'), segment_dated('dated_yesterday')")
        source.set_clock(NOON)
        with source.restart().connect() as connection:
            connection.draw("segment_dated('dated')", 3)
            connection.draw("segment_nextval('lowered')", 100_000)
        source.stop()
        yield fleet.blank(source.settings, clock=NOON).copy_data(source.data).start()


def page_of(connection, sequence):
    return connection.value(f"SELECT last_value FROM {sequence}")


@pytest.mark.parametrize("name", SIZES)
def test_the_size_of_the_skip(copy, name):
    _, value, skipped = SIZES[name]
    connection = copy.connect()
    step = connection.value("SELECT increment_by FROM pg_sequences WHERE sequencename = %s", [name])
    assert connection.draw(f"segment_nextval('{name}')", 2) == [
        value + (skipped + 1) * step, value + (skipped + 2) * step]


def test_connections_that_race_skip_once(copy):
    drawn = in_parallel(lambda connection: connection.draw("segment_nextval('raced')")[0],
                        [copy.connect() for _ in range(8)])
    assert MARGIN + 100 < min(drawn) < max(drawn) < MARGIN + 1000


def test_native_writes_neither_cancel_the_skip_nor_cause_another(copy):
    call = "segment_nextval('mixed')"
    assert copy.connect().draw("nextval('mixed')") == [101]
    assert copy.connect().draw(call) == [MARGIN + 102]
    copy.connect().draw("nextval('mixed')")
    copy.kill()
    assert MARGIN + 102 < copy.start().connect().draw(call)[0] < MARGIN + 1000

    copy.connect().execute("ALTER SEQUENCE mixed RESTART")
    assert copy.restart().connect().draw(call) == [1]


def test_setval_to_the_highest_key_does_not_shorten_the_skip(copy):
    connection = copy.connect()
    reserved = page_of(connection, "lowered")
    assert reserved > 100_100
    connection.execute("SELECT setval('lowered', 100100)")
    assert connection.draw("segment_nextval('lowered')")[0] > reserved + MARGIN


def test_a_transaction_that_alters_the_sequence_skips_and_may_roll_back(copy):
    connection = copy.connect()
    connection.execute("BEGIN; ALTER SEQUENCE altered MAXVALUE 1000000000000")
    first, second = connection.draw("segment_nextval('altered')", 2)
    assert MARGIN + 100 < first == second - 1 < 2 * MARGIN
    connection.execute("ROLLBACK")
    assert connection.draw("segment_nextval('altered')")[0] > MARGIN + 100


def test_a_table_that_is_reloaded_in_one_transaction_starts_at_one(fleet):
    _, connection = promoted(fleet, NOT_PRELOADED,
                             "CREATE TABLE t (id serial); CREATE SEQUENCE unused")
    for _ in range(2):
        connection.execute("BEGIN; TRUNCATE t RESTART IDENTITY")
        assert connection.draw("segment_nextval('t_id_seq')", 2) == [1, 2]
        connection.execute("COMMIT")

    # Neither of these asks for old values.
    connection.execute("BEGIN; ALTER SEQUENCE unused NO CYCLE; "
                       "ALTER SEQUENCE t_id_seq RESTART WITH 3")
    for name in "unused", "t_id_seq":
        assert connection.draw(f"segment_nextval('{name}')")[0] > MARGIN


def test_a_block_and_an_unbinding_come_after_the_skip(copy):
    connection = copy.connect()
    assert connection.value("SELECT first FROM segment_reserve('reserved', 5)") == MARGIN + 101
    connection.execute("SELECT snowflake_unbind('unbound')")
    assert connection.draw("nextval('unbound')") == [MARGIN + 101]


def test_a_dated_serial_skips_in_the_period_of_the_takeover(copy):
    connection = copy.connect()
    reserved = page_of(connection, "dated")
    assert connection.draw("segment_dated('dated')") == [
        reserved + (TODAY + 999_999 - reserved) // 64 + 1]
    assert connection.draw("segment_dated('dated_yesterday')") == [TODAY + 999_999 // 64 + 1]


def test_a_sequence_that_was_created_since_does_not_skip(copy):
    connection = copy.connect()
    connection.execute("CREATE SEQUENCE fresh; ALTER SEQUENCE fresh AS integer")
    assert copy.restart().connect().draw("segment_nextval('fresh')") == [1]


def test_a_copy_and_a_backup_have_missed_the_time_since_they_were_made(fleet):
    source = fleet.server({**NOT_PRELOADED, "fsync": "off"}, clock="-86400")
    source.set_clock("-3600")
    backup = fleet.blank(source.settings).copy_from(source)
    source.stop()
    cold = fleet.blank(source.settings).copy_data(source.data)
    for server in backup, cold:
        assert server.start().connect().draw("segment_nextval()")[0] == pytest.approx(
            MARGIN + 3_600_000, rel=0.05)


def test_a_server_that_pg_upgrade_has_only_checked_has_not_missed_its_own_last_run(fleet):
    server = fleet.server({**PRELOADED, "fsync": "off"}, clock="-86400")
    server.set_clock("+0")
    (server.data / "pg_snowflake.upgraded").touch()
    server.stop()
    assert MARGIN < server.start().connect().draw("segment_nextval()")[0] < 2 * MARGIN


def promoted(fleet, settings, set_up, promoted_at=NOON):
    """The standby of a server that stopped at noon, and a connection to it after its promotion."""
    primary = fleet.server({**settings, "fsync": "off"}, clock=NOON)
    standby = add_standby(fleet, primary, clock=NOON)
    primary.connect().execute(set_up)
    await_catch_up(primary)
    standby.set_clock(promoted_at)
    return standby, take_over(primary, standby)


def test_missed_time_is_fixed_at_the_takeover_and_adds_to_the_skip(fleet):
    server, connection = promoted(
        fleet, PRELOADED, "CREATE SEQUENCE s; CREATE SEQUENCE d", promoted_at="2026-12-26 13:00:00")
    assert connection.draw("segment_nextval()")[0] > MARGIN
    wait_until(lambda: "It may lack the last 3600 s" in server.log(), "the log to say so")

    server.set_clock("2026-12-27 12:00:00")
    connection = server.restart().connect()
    assert connection.draw("segment_nextval('s')")[0] == pytest.approx(MARGIN + 3_600_000, abs=5000)
    assert connection.draw("segment_dated('d')") == [TOMORROW + 1]


def test_without_preloading_a_new_table_does_not_skip_either(fleet):
    server, connection = promoted(fleet, NOT_PRELOADED, "CREATE SEQUENCE old")
    connection.execute("BEGIN; SELECT txid_current(); CREATE TABLE new (id serial); COMMIT")
    assert connection.draw("segment_nextval('new_id_seq')") == [1]

    server.configure({"pg_snowflake.segment_margin": 0})
    assert connection.draw("segment_nextval('old')") == [1]


def test_a_dated_serial_skips_after_midnight_too_if_the_old_clock_may_have_got_there(fleet):
    server, connection = promoted(fleet, PRELOADED, "CREATE SEQUENCE d",
                                  promoted_at="2026-12-26 23:59:59.8")
    assert connection.draw("segment_dated('d')", 2) == [TODAY + 15_625, TODAY + 15_626]
    assert server.connect().draw("segment_dated('d')") == [TODAY + 15_627]
    server.set_clock("2026-12-27 00:00:00")
    assert connection.draw("segment_dated('d')") == [TOMORROW + 15_625]
    server.set_clock("2026-12-28 00:00:00")
    assert connection.draw("segment_dated('d')") == [TOMORROW + 1_000_001]


def test_a_standby_that_missed_the_first_skip_makes_both(fleet):
    first, connection = promoted(
        fleet, NOT_PRELOADED, "SELECT segment_nextval(); CREATE SEQUENCE small AS smallint")
    second = add_standby(fleet, first, clock=NOON)
    second.stop()
    lost = {call: connection.draw(call, 100)
            for call in ("segment_nextval()", "segment_nextval('small')")}
    connection = take_over(first, second)
    for call, values in lost.items():
        assert_distinct(values, connection.draw(call, 100))
