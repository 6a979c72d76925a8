"""currval() and lastval() follow bound and native sequences alike."""

import pytest
from psycopg import errors

from binding import snowflake_kind, unserved_nextval

Undefined = errors.ObjectNotInPrerequisiteState


def test_they_last_for_the_connection(bound):
    db = bound.db
    for function in ["currval('s')", "lastval()"]:
        with pytest.raises(Undefined, match="not yet defined"):
            db.execute(f"SELECT {function}")

    db.execute("BEGIN")
    value = db.value("INSERT INTO t DEFAULT VALUES RETURNING id")
    db.execute("ROLLBACK")
    bound.connect().execute("SELECT nextval('s')")
    assert db.rows("SELECT currval('s'), lastval()") == [(value, value)]

    db.execute("ALTER SEQUENCE s RENAME TO renamed")
    assert db.value("SELECT currval('renamed')") == value
    db.execute("DROP TABLE t")
    with pytest.raises(Undefined, match="not yet defined"):
        db.execute("SELECT lastval()")


def test_lastval_is_the_latest_from_any_sequence(bound):
    db = bound.db
    db.execute("CREATE SEQUENCE n START 700; CREATE TABLE i (id int GENERATED ALWAYS AS IDENTITY)")
    draws = ["SELECT nextval('n')", "SELECT nextval('s')",
             "INSERT INTO i DEFAULT VALUES RETURNING id", "SELECT nextval('s')",
             "SELECT nextval('n') FROM (SELECT nextval('s') OFFSET 0) first"]
    for draw in draws:
        assert db.value(draw) == db.value("SELECT lastval()")
    assert db.value("SELECT currval('n')") == 701

    # As in PostgreSQL, setval() changes lastval() only for the latest sequence.
    value = db.value("SELECT nextval('s')")
    db.execute("SELECT setval('n', 900)")
    assert db.value("SELECT lastval()") == value
    db.execute("SELECT setval('s', 5000000)")
    assert db.rows("SELECT lastval(), currval('s'), currval('n')") == [(5000000, 5000000, 900)]
    db.execute("SELECT setval('s', 6000000, false)")
    assert db.value("SELECT currval('s')") == 5000000


def test_discard_clears_them(bound):
    db = bound.db
    for command in ["DISCARD SEQUENCES", "DISCARD ALL"]:
        bound.assert_next(db.value("SELECT nextval('s')"))
        db.execute(command)
        for function in ["currval('s')", "lastval()"]:
            with pytest.raises(Undefined, match="not yet defined"):
                db.execute(f"SELECT {function}")

    db.execute("CREATE FUNCTION forget() RETURNS void LANGUAGE plpgsql AS "
               "'BEGIN DISCARD SEQUENCES; END'")
    bound.assert_next(db.column("SELECT nextval('s'), forget() FROM generate_series(1, 3)"))


def test_discard_leaves_the_segment_functions_alone(preloaded):
    preloaded.execute("CREATE SEQUENCE s")
    with preloaded.transaction():
        value = preloaded.value("SELECT segment_nextval('s')")
        preloaded.execute("DISCARD SEQUENCES")
        assert preloaded.value("SELECT segment_currval('s')") == value


def test_they_go_on_across_binding_and_unbinding(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; SELECT nextval('s'); SELECT snowflake_bind('s')")
    assert db.rows("SELECT currval('s'), lastval()") == [(1, 1)]
    value = db.value("SELECT nextval('s')")
    db.execute("SELECT snowflake_unbind('s')")
    assert db.rows("SELECT currval('s'), lastval()") == [(value, value)]
    value = db.value("SELECT nextval('s')")
    assert db.rows("SELECT currval('s'), lastval()") == [(value, value)]


def test_an_unserved_call_fails_after_a_bound_draw(bound):
    db = bound.db
    db.execute("CREATE SEQUENCE n; SELECT nextval('n')")
    db.execute("CREATE TABLE a (x integer CHECK (lastval() > 0)); "
               "CREATE TABLE b (x integer CHECK (currval('n') > 0))")
    db.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); SELECT nextval('s')")
    for table in "ab":
        with pytest.raises(errors.FeatureNotSupported):
            db.execute(f"INSERT INTO {table} VALUES (1)")


@snowflake_kind
@pytest.mark.parametrize("column", ["serial", "integer GENERATED ALWAYS AS IDENTITY"])
def test_lastval_is_native_after_a_new_column_was_filled(bound, column):
    db = bound.db
    db.execute("CREATE TABLE old AS SELECT FROM generate_series(1, 2); CREATE TABLE empty ()")
    value = db.column("SELECT nextval('s') FROM generate_series(1, 5)")[-1]
    db.execute(f"ALTER TABLE empty ADD id {column}")
    assert db.value("SELECT lastval()") == value
    db.execute(f"ALTER TABLE old ADD id {column}")
    assert db.rows("SELECT lastval(), currval('s')") == [(2, value)]
    assert db.value("SELECT nextval('s')") == db.value("SELECT lastval()")


def test_lastval_follows_a_draw_in_another_librarys_code(bound):
    db = bound.db
    db.execute("""
        CREATE EXTENSION autoinc; CREATE SEQUENCE n; CREATE TABLE counted (id integer);
        CREATE TRIGGER count BEFORE INSERT ON counted FOR EACH ROW EXECUTE FUNCTION autoinc(id, n);
        CREATE FUNCTION alias(regclass) RETURNS bigint LANGUAGE internal AS 'nextval_oid'""")
    keys = "INSERT INTO t SELECT FROM generate_series(1, 3) RETURNING id"
    counts = "INSERT INTO counted VALUES (NULL) RETURNING id"
    for begin in "SELECT", "BEGIN":
        db.execute(begin)
        for draw in [keys, counts, keys, keys, "SELECT alias('n')", counts, keys]:
            assert db.column(draw)[-1] == db.value("SELECT lastval()")
    db.execute("COMMIT")

    for draws in "nextval('s'), alias('n')", "alias('n'), nextval('s')":
        last = db.rows(f"SELECT {draws} FROM generate_series(1, 4)")[-1][1]
        assert db.value("SELECT lastval()") == last
    value = db.value(keys.replace("3", "1"))
    db.execute("INSERT INTO counted VALUES (77)")
    assert db.rows("SELECT lastval(), currval('s')") == [(value, value)]


def test_currval_of_a_local_segment_does_not_guess_after_an_unserved_draw(preloaded):
    preloaded.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
    preloaded.execute("SELECT nextval('s')")
    unserved_nextval(preloaded)
    with pytest.raises(Undefined, match="not known"):
        preloaded.execute("SELECT currval('s')")
    value = preloaded.value("SELECT nextval('s')")
    preloaded.execute("CREATE SEQUENCE n")
    unserved_nextval(preloaded, "n")
    assert preloaded.value("SELECT currval('s')") == value

    # PostgreSQL's own currval() is ahead here, but from no draw.
    preloaded.execute("SELECT setval('s', 1000); ALTER SEQUENCE s RESTART; SELECT nextval('s')")
    unserved_nextval(preloaded, "n")
    assert preloaded.value("SELECT currval('s')") == 1


@snowflake_kind
def test_lastval_follows_a_check_that_draws(bound):
    bound.db.execute("CREATE SEQUENCE n; CREATE TABLE checked (id bigint CHECK (nextval('n') > 0))")
    assert bound.db.column("INSERT INTO checked SELECT nextval('s') FROM generate_series(1, 3) "
                           "RETURNING lastval()") == [1, 2, 3]


def test_ddl_that_draws_nothing_leaves_them_known(bound):
    value = bound.db.value("SELECT nextval('s')")
    bound.db.execute("CREATE TABLE e (id bigint NOT NULL, other serial); "
                     "ALTER TABLE e ALTER id ADD GENERATED ALWAYS AS IDENTITY")
    assert bound.db.rows("SELECT currval('s'), lastval()") == [(value, value)]


def test_lastval_follows_a_single_insert_as_bindings_come_and_go(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY); "
               "PREPARE put AS INSERT INTO t DEFAULT VALUES RETURNING id")
    plan = "EXPLAIN (VERBOSE) EXECUTE put"
    assert "snowflake_internal" not in "".join(db.column(plan))
    for change in ["snowflake_bind", "snowflake_unbind"]:
        db.execute("SELECT snowflake_bind('s'); SELECT nextval('s')")
        db.execute(f"SELECT {change}('s'); DISCARD PLANS")
        assert db.value("EXECUTE put") == db.value("SELECT lastval()")
