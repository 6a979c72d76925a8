"""setval(), restarts and ALTER SEQUENCE on a bound sequence."""

import pytest
from psycopg import errors

from binding import (
    MAXIMUM, guarded_kinds, label_of, segment_kinds, snowflake_kind, unserved_nextval,
)
from cluster import FROZEN, PRELOADED
from drawing import assert_distinct, assert_rising, in_parallel, worker_id_of

Refused = errors.ObjectNotInPrerequisiteState
RESETS = ["SELECT setval('s', 1)", "SELECT setval('s', 1, false)", "ALTER SEQUENCE s RESTART",
          "TRUNCATE t RESTART IDENTITY"]


def assert_guarded(db, seq="s"):
    """Asserts that the sequence is sealed or parked, so that a native nextval() fails."""
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        unserved_nextval(db, seq)


@guarded_kinds
def test_a_reset_succeeds_repeats_nothing_and_leaves_the_guard(bound):
    db = bound.db
    db.execute("CREATE TABLE parent (id bigint PRIMARY KEY); "
               "ALTER TABLE t ADD FOREIGN KEY (x) REFERENCES parent")
    values = [bound.last["s"]]
    for reset in [*RESETS, "TRUNCATE parent RESTART IDENTITY CASCADE"]:
        db.execute(reset)
        assert_guarded(db)
        values += db.draw("nextval('s')", 2)
    assert_rising(values)


def test_a_reset_moves_a_local_segment_as_it_does_a_native_sequence(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE TABLE t (id bigint); ALTER SEQUENCE s OWNED BY t.id; "
               "SELECT segment_bind('s')")
    for reset, first in zip(RESETS, [2, 1, 1, 1]):
        db.execute(reset)
        assert db.draw("nextval('s')", 2) == [first, first + 1]


@segment_kinds
def test_a_segment_follows_setval_within_the_statement(bound):
    assert bound.db.rows("""
        SELECT nextval('s') > 5000000, CASE WHEN n = 1 THEN setval('s', 5000000) END
        FROM generate_series(1, 2) n""") == [(False, 5000000), (True, None)]


@snowflake_kind
def test_an_identitys_restart_and_options_leave_the_guard(bound):
    db = bound.db
    db.execute("CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY, y bigint); "
               "INSERT INTO b DEFAULT VALUES")
    bound.bind("b_id_seq")
    for change in ["RESTART WITH 5", "SET INCREMENT 2", "TYPE bigint"]:
        db.execute(f"ALTER TABLE b ALTER id {change}")
        assert_guarded(db, "b_id_seq")
    with pytest.raises(Refused):
        db.execute("ALTER TABLE b ALTER id SET CYCLE")
    bound.assert_next(db.value("INSERT INTO b DEFAULT VALUES RETURNING id"), "b_id_seq")


@pytest.mark.parametrize("move", ["SELECT setval('s', {})", "ALTER SEQUENCE s RESTART WITH {}"])
def test_a_value_ahead_advances_the_generator_within_max_drift(fleet, move):
    server = fleet.server(PRELOADED, clock=FROZEN)
    db = server.connect()
    db.execute("CREATE SEQUENCE s; SELECT snowflake_bind('s')")
    near, far = (db.value(f"SELECT snowflake_max_id(now() + '{lead}')") for lead in ["9s", "11s"])

    for value in [far, MAXIMUM - 1]:
        with pytest.raises(errors.NumericValueOutOfRange, match="too far above"):
            db.execute(move.format(value))
    db.execute(move.format(MAXIMUM))
    assert_guarded(db)
    assert db.value("SELECT snowflake_timestamp(nextval('s')) < now() + '1s'")

    db.execute(move.format(near))
    server.kill()
    server.set_clock("2025-12-31 23:59:00")  # or the lead of the start would pass it anyway
    assert near < server.start().connect().value("SELECT nextval('s')") < far


@snowflake_kind
def test_setval_keeps_the_sequences_limits(bound):
    with pytest.raises(errors.NumericValueOutOfRange, match="outside the limits"):
        bound.db.execute("SELECT setval('s', 0)")


@guarded_kinds
def test_a_change_that_would_lift_the_guard_is_refused(bound):
    db = bound.db
    changes = ["ALTER SEQUENCE s CYCLE", "ALTER SEQUENCE s INCREMENT -1"]
    if bound.kind == "snowflake":
        changes += ["ALTER SEQUENCE s AS integer RESTART", "ALTER SEQUENCE s MAXVALUE 9 RESTART"]
    if db.info.server_version >= 150000:
        changes += ["ALTER SEQUENCE s SET UNLOGGED"]
    for change in changes:
        with pytest.raises(Refused):
            db.execute(change)
    assert_guarded(db)
    bound.assert_next(db.value("SELECT nextval('s')"))


@snowflake_kind
def test_a_minvalue_above_the_next_id_is_refused(bound):
    with pytest.raises(errors.NumericValueOutOfRange, match="too far above"):
        bound.db.execute(f"ALTER SEQUENCE s MINVALUE {MAXIMUM - 9} START {MAXIMUM - 9}")


def test_a_higher_maxvalue_leaves_the_guard(preloaded):
    preloaded.execute(f"CREATE SEQUENCE s MAXVALUE {2**53 - 1}; SELECT snowflake_bind('s', 'js53')")
    preloaded.execute("ALTER SEQUENCE s NO MAXVALUE")
    assert_guarded(preloaded)
    assert preloaded.value("SELECT snowflake_worker(nextval('s'), 'js53')") == 1


def test_a_local_segment_that_is_made_to_cycle_keeps_its_binding(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s MAXVALUE 2; SELECT segment_bind('s'); ALTER SEQUENCE s CYCLE")
    assert db.draw("nextval('s')", 3) == [1, 2, 1]
    assert label_of(db) == "segment"


@guarded_kinds
def test_an_unserved_setval_is_refused(bound):
    bound.db.execute("CREATE TABLE checked (x integer CHECK (setval('s', 1, false) > 0))")
    with pytest.raises(errors.FeatureNotSupported):
        bound.db.execute("INSERT INTO checked VALUES (1)")
    assert_guarded(bound.db)


def test_nobody_gets_the_values_around_an_id_of_a_sequence_with_an_increment(preloading_server,
                                                                             preloaded):
    preloaded.execute("""
        CREATE SEQUENCE pooled INCREMENT 50; CREATE SEQUENCE other INCREMENT 7; CREATE SEQUENCE s;
        SELECT nextval('pooled');
        SELECT snowflake_bind('pooled'), snowflake_bind('other'), snowflake_bind('s')""")

    def taken(source):
        expression, below, above = source
        with preloading_server.connect(preloaded.info.dbname) as connection:
            return [number for _ in range(10) for value in connection.draw(expression, 100)
                    for number in range(value - below, value + above + 1)]

    batches = in_parallel(taken, [("nextval('pooled')", 50, 49), ("nextval('pooled')", 50, 49),
                                  ("nextval('other')", 7, 6), ("nextval('s')", 0, 0),
                                  ("snowflake_nextval()", 0, 0)])
    assert_distinct(*batches)
    # The numbers around an ID have this server's worker id, so no other server gives them.
    assert {worker_id_of(number) for batch in batches for number in batch} == {1}

    preloaded.execute("SELECT snowflake_unbind('pooled')")
    assert preloaded.value("SELECT nextval('pooled')") - 49 > max(batches[0] + batches[1])


@pytest.mark.parametrize("layout, increment, is_allowed", [
    ("default", 2048, True), ("default", 2049, False), ("sonyflake", 2, False),
    ("sonyflake", 1, True), ("mastodon", 50, True),
])
def test_a_layout_must_have_room_for_the_increment(preloaded, layout, increment, is_allowed):
    db = preloaded
    db.execute(f"CREATE SEQUENCE a INCREMENT {increment}; CREATE SEQUENCE b")
    db.execute("SELECT snowflake_bind('b', %s)", [layout])
    for seq, statement in [("a", f"SELECT snowflake_bind('a', '{layout}')"),
                           ("b", f"ALTER SEQUENCE b INCREMENT {increment}")]:
        if is_allowed:
            db.execute(statement)
            first, second = db.draw(f"nextval('{seq}')", 2)
            assert second - first >= (2 * increment if increment > 1 else 1)
        else:
            with pytest.raises(Refused, match="cannot keep the numbers around each ID free"):
                db.execute(statement)
