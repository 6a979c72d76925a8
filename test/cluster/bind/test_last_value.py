"""A sequence that gives Snowflake IDs shows where it stands, and setval() takes that back."""

import pytest
from psycopg import errors

from binding import MAXIMUM, snowflake_kind, unserved_nextval
from cluster import FROZEN, PRELOADED, wait_until
from drawing import lead_ms
from shards import acting_as, create_role

READERS = [
    "SELECT last_value FROM s",
    "SELECT last_value FROM (SELECT * FROM s) every",
    "SELECT shown FROM over_s",
    "WITH kept AS MATERIALIZED (TABLE s) SELECT max(last_value) FROM kept",
    "SELECT (SELECT last_value) FROM s WHERE is_called OR true GROUP BY last_value",
    "SELECT last_value FROM (SELECT 0 log_cnt) one FULL JOIN s ON true",
    "SELECT last_value FROM s UNION ALL SELECT 0 WHERE false",
    "SELECT last_value FROM pg_sequences WHERE sequencename = 's'",
    "SELECT pg_sequence_last_value('s')",
    "SELECT * FROM pg_sequence_last_value('s')",
]
SHOWN = """SELECT snowflake_max_id(greatest(now(), to_timestamp((last_value >> 20) / 1000.0)))
    FROM snowflake_ceiling"""
AS_A_DUMP = "SET check_function_bodies = off; SET row_security = off"


def readers_of(db):
    has_data = db.info.server_version >= 180000
    return READERS + (["SELECT last_value FROM pg_get_sequence_data('s')"] if has_data else [])


def read_every_way(db):
    """The set of answers. Each statement is prepared, so later calls use its cached plan."""
    return {db.execute(reader, prepare=True).fetchone()[0] for reader in readers_of(db)}


def test_every_reader_follows_the_sequence_through_bindings_and_to_a_standby(fleet):
    primary = fleet.server(PRELOADED, clock=FROZEN)
    db, reader = primary.connect(), primary.connect()
    db.execute("""
        CREATE SEQUENCE s; CREATE VIEW over_s AS SELECT last_value AS shown FROM s;
        SELECT setval('s', 41)""")
    assert read_every_way(reader) == {41}
    db.execute("SELECT snowflake_bind('s')")
    assert read_every_way(reader) == {41}

    drawn = db.value("SELECT nextval('s')")
    shown = db.value(SHOWN)
    assert drawn < shown and read_every_way(reader) == {shown}
    assert db.rows("TABLE s") == [(shown, 0, True)]
    assert db.value("SELECT last_value FROM (SELECT) one LEFT JOIN s ON false") is None
    assert db.value("SELECT last_value FROM snowflake_internal.sequence_position('s')") == MAXIMUM

    standby = fleet.standby(primary, clock=FROZEN).connect()
    wait_until(lambda: standby.value(SHOWN) == shown, "the ceiling to arrive")
    assert read_every_way(standby) == {shown}

    primary.set_clock("2026-01-02 00:00:00")
    assert read_every_way(reader) == {db.value("SELECT snowflake_max_id(now())")}
    db.execute("SELECT snowflake_unbind('s', back => true)")
    assert read_every_way(reader) == {41}


def test_pg_sequences_shows_room_for_more_values(bound):
    bound.db.execute("CREATE SEQUENCE native INCREMENT 7")
    assert bound.db.rows("""
        SELECT increment_by, max_value - last_value > increment_by FROM (TABLE pg_sequences) every
        WHERE sequencename IN ('native', 's') ORDER BY sequencename""") == [(7, None), (1, True)]
    stored = bound.db.value("SELECT seqincrement FROM pg_sequence WHERE seqrelid = 's'::regclass")
    assert stored == (MAXIMUM if bound.kind == "attached" else 1)


def test_an_unused_sequence_looks_unused(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s START 7; CREATE SEQUENCE native; SELECT snowflake_bind('s')")
    assert db.rows("SELECT last_value, is_called FROM s") == [(7, False)]
    db.execute("SELECT nextval('native')")
    assert db.column("SELECT last_value FROM pg_sequences WHERE sequencename IN ('native', 's') "
                     "ORDER BY sequencename") == [1, None]


def test_a_reader_needs_the_privileges_that_it_needed_before_the_binding(preloaded):
    db, role = preloaded, create_role(preloaded, "reader")
    db.execute("""
        CREATE SEQUENCE s; CREATE VIEW over_s AS SELECT last_value AS shown FROM s;
        SELECT nextval('s')""")

    def outcome(reader):
        try:
            with db.transaction():
                value = db.value(reader)
        except errors.InsufficientPrivilege:
            return "denied"
        return value and value < MAXIMUM

    def outcomes():
        found = []
        with db.transaction(force_rollback=True):
            for change in ["SELECT", f"GRANT SELECT ON over_s TO {role}",
                           f"GRANT USAGE ON s TO {role}", f"GRANT SELECT ON s TO {role}",
                           "REVOKE ALL ON FUNCTION pg_sequence_last_value FROM PUBLIC"]:
                db.execute(change)
                with acting_as(db, role):
                    found += map(outcome, readers_of(db))
        return found

    native = outcomes()
    db.execute("SELECT snowflake_bind('s'); SELECT nextval('s')")
    assert outcomes() == native and set(native) == {"denied", None, True}


@snowflake_kind
def test_a_reader_does_not_wait_for_an_open_alter(bound):
    reader = bound.connect()
    reader.execute("SET lock_timeout = '5s'")
    with bound.db.transaction():
        bound.db.execute("ALTER SEQUENCE s CACHE 2")
        assert bound.last["s"] < reader.value("SELECT last_value FROM s") < MAXIMUM


def test_setval_to_what_is_shown_moves_nothing_and_a_restore_never_fails(fleet):
    db = fleet.server(PRELOADED, clock=FROZEN).connect()
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_hint))
    db.execute("CREATE SEQUENCE s; SELECT snowflake_bind('s')")
    db.draw("nextval('s')")
    shown = db.value("SELECT last_value FROM s")
    for value in [shown, shown + 1000, shown + 2**22]:
        db.execute("SELECT setval('s', %s)", [value])
        db.execute(f"ALTER SEQUENCE s RESTART WITH {value}")
    assert db.value("SELECT last_value FROM s") == shown and lead_ms(db) == 0

    # The first is as far ahead as a server that has just been promoted.
    promoted, far = (db.value(f"SELECT snowflake_max_id(now() + '{lead}')")
                     for lead in ["15s", "1h"])
    with pytest.raises(errors.NumericValueOutOfRange, match="too far above"):
        db.execute("SELECT setval('s', %s)", [promoted])
    db.execute(AS_A_DUMP)
    for value in [MAXIMUM, far, promoted]:
        db.execute("SELECT setval('s', %s, true)", [value])
    assert len(warnings) == 1 and f"snowflake_advance({far}, 'default')" in warnings[0]
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        unserved_nextval(db)
    assert promoted < db.value("SELECT nextval('s')") < far


@snowflake_kind
def test_an_argument_of_call_shows_the_position(bound):
    bound.db.execute("CREATE PROCEDURE echo(INOUT x bigint) LANGUAGE sql AS 'SELECT x'")
    assert bound.last["s"] <= bound.db.value("CALL echo(pg_sequence_last_value('s'))") < MAXIMUM


def test_a_restored_position_moves_its_own_layout_under_anothers_ceiling(fleet):
    db = fleet.server(PRELOADED, clock=FROZEN).connect()
    db.execute("""
        CREATE SEQUENCE a; CREATE SEQUENCE b;
        SELECT snowflake_bind('a'), snowflake_bind('b', 'js53');
        SELECT setval('a', snowflake_max_id(now() + '5s'))""")
    position = db.value("SELECT setval('b', snowflake_max_id(now() + '5s', 'js53'))")
    assert db.value("SELECT nextval('b')") > position
