"""Values that were drawn after an ALTER do not come again when the ALTER is rolled back."""

import pytest
from psycopg import errors

from binding import segment_kinds, snowflake_kind
from cluster import PRELOADED
from drawing import assert_rising
from shards import unique

NEXT = "segment_nextval('s')"


def rolled_back(db, change, expression=NEXT, count=100):
    with db.transaction(force_rollback=True):
        db.execute(change)
        return db.draw(expression, count)


def test_no_alter_that_is_rolled_back_takes_values_back(db):
    db.execute("CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s))")
    changes = ["ALTER SEQUENCE s AS bigint", "ALTER TABLE t ALTER id TYPE bigint",
               "ALTER SEQUENCE s CACHE 20", "ALTER SEQUENCE s CYCLE",
               "ALTER SEQUENCE s INCREMENT 50", "ALTER TABLE t SET UNLOGGED",
               "ALTER SEQUENCE s NO CYCLE; ALTER SEQUENCE s NO MAXVALUE; GRANT ALL ON s TO PUBLIC",
               "SELECT count(*) FROM snowflake_widen('{t}')"]
    values = []
    for change in changes:
        values += rolled_back(db, change) + db.draw(NEXT, 15)
    with db.transaction(force_rollback=True):
        db.execute("ALTER SEQUENCE s AS bigint")
        values += db.rows("SELECT * FROM segment_reserve('s', 5000)")[0]
    assert_rising(values + db.draw(NEXT))

    db.execute("ALTER TABLE t ADD x bigint DEFAULT segment_id('s'), SET UNLOGGED")
    assert_rising(rolled_back(db, "ALTER TABLE t SET LOGGED") + db.draw(NEXT))


def test_each_savepoint_has_its_own_file_and_rules(db):
    db.execute("BEGIN; CREATE SEQUENCE s START 3 INCREMENT 10; SAVEPOINT a")
    db.execute("ALTER SEQUENCE s INCREMENT 7; SAVEPOINT b; ALTER SEQUENCE s INCREMENT 1")
    values = db.draw(NEXT, 1000)
    db.execute("ROLLBACK TO b")
    sevens = db.draw(NEXT, 1000)
    db.execute("ROLLBACK TO a")
    tens = db.draw(NEXT, 5)
    assert_rising(values + sevens + tens)
    assert {value % 7 for value in sevens} == {value % 10 for value in tens} == {3}


def test_the_old_direction_and_limits_hold(db):
    db.execute("CREATE SEQUENCE s AS smallint INCREMENT -1; CREATE SEQUENCE up")
    values = rolled_back(db, "ALTER SEQUENCE s AS bigint")
    rolled_back(db, "ALTER SEQUENCE s AS bigint; SELECT setval('s', -50000)")
    assert -200 < db.draw(NEXT)[0] < min(values)

    db.execute("SELECT setval('s', -32760)")
    assert rolled_back(db, "ALTER SEQUENCE s AS bigint", count=5)[-1] == -32765
    assert db.draw(NEXT, 3) == [-32766, -32767, -32768]

    # Counting back from the page's value gives those that the shared cache still holds.
    up = "segment_nextval('up')"
    db.draw(up)
    assert max(rolled_back(db, "ALTER SEQUENCE up INCREMENT -1", up, 3)) < db.draw(up)[0]


def test_a_committed_alter_leaves_no_gap(db):
    db.execute("CREATE SEQUENCE s AS integer")
    with db.transaction():
        db.execute("ALTER SEQUENCE s AS bigint")
        values = db.draw(NEXT, 100)
    assert values + db.draw(NEXT, 5) == list(range(1, 106))


def test_a_restart_is_undone_with_its_values(db):
    db.execute("CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s))")
    truncate = "TRUNCATE t RESTART IDENTITY"
    for value, change in enumerate([
        truncate, f"{truncate}; ALTER SEQUENCE s AS bigint",
        f"ALTER SEQUENCE s CACHE 2; {truncate}", "ALTER SEQUENCE s RESTART",
        "ALTER TABLE t ALTER id RESTART",
    ], 1):
        assert rolled_back(db, change) == list(range(1, 101))
        assert db.draw(NEXT) == [value]


def test_a_dated_serial_stays_one(db):
    db.execute("CREATE SEQUENCE s")
    dated = "segment_dated('s', 'year', 3)"
    values = db.draw(dated) + rolled_back(db, "ALTER SEQUENCE s NO CYCLE", dated, 900)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="gives dated serials"):
        db.draw(NEXT)
    assert_rising(values + db.draw(dated, 10))


@segment_kinds
def test_a_bound_segment_is_covered_through_nextval(bound):
    db, call = bound.db, "nextval('s')"
    changes = ["ALTER SEQUENCE s CACHE 2"]
    if bound.kind == "attached":
        changes += ["SELECT segment_detach('s', force => true)"]
    else:
        changes += ["SELECT snowflake_unbind('s')"]
    values = []
    for change in changes:
        values += rolled_back(db, change, call, 3000) + db.draw(call, 3000)
    if bound.kind == "segment":
        with db.transaction(force_rollback=True):
            db.execute("SELECT snowflake_unbind('s')")
            values += [db.value("INSERT INTO t DEFAULT VALUES RETURNING id")]
    assert_rising(values + db.draw(call))


@pytest.mark.parametrize("bound", ["attached"], indirect=True)
def test_an_attachment_that_is_rolled_back_keeps_the_stores_values(bound):
    bound.db.execute("CREATE SEQUENCE q")
    call = "segment_nextval('q')"
    attach = f"SELECT segment_attach('q', '{unique('key')}', '{{tickets}}')"
    assert_rising(rolled_back(bound.db, attach, call, 2500) + bound.db.draw(call))


@snowflake_kind
def test_snowflake_ids_and_native_values_stay_apart(bound):
    db, call = bound.db, "nextval('s')"
    assert_rising(rolled_back(db, "SELECT snowflake_unbind('s')", call) + db.draw(call))
    db.execute("SELECT snowflake_unbind('s'); CREATE SEQUENCE small")
    assert_rising(rolled_back(db, "SELECT snowflake_bind('s')", call, 10000) + db.draw(call))
    rolled_back(db, "SELECT snowflake_bind('small')", "nextval('small')")
    assert db.draw("nextval('small')") == [1]


def test_a_crash_takes_no_values_back_and_restarts_no_key(fleet):
    server = fleet.server({**PRELOADED, "max_prepared_transactions": 1, "wal_writer_delay": "10s"})
    db = server.create_database("crashing")
    db.execute("""
        CREATE SEQUENCE s; CREATE SEQUENCE prepared; CREATE TABLE t (id bigserial);
        SELECT segment_bind('t_id_seq'); ALTER TABLE t SET UNLOGGED""")
    before = {"nextval('t_id_seq')": db.draw("nextval('t_id_seq')", 100)}
    db.execute("BEGIN; ALTER SEQUENCE prepared AS integer")
    before["segment_nextval('prepared')"] = db.draw("segment_nextval('prepared')", 100)
    db.execute("PREPARE TRANSACTION 'migration'")
    db.execute("BEGIN; ALTER SEQUENCE s AS integer")
    before[NEXT] = db.draw(NEXT, 5000)
    server.kill()

    db = server.start().connect("crashing")
    db.execute("ROLLBACK PREPARED 'migration'")
    for call, values in before.items():
        assert_rising(values + db.draw(call))
