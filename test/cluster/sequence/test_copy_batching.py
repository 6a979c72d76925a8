"""COPY batches its rows under our defaults, which stay volatile in every other way."""

import pytest
from psycopg import errors

from binding import copy_in, keys_of
from drawing import DATED, SHARDED, SNOWFLAKE, assert_distinct, assert_rising, every_function
from shards import acting_as, create_role

GENERATORS = ["snowflake_nextval()", "snowflake_id('twitter')", "segment_nextval()",
              "segment_id('segment_shared')", SHARDED, DATED]


def wal_of_copy(db, default, key_type="bigint"):
    """A batch is written with one record, which is much smaller than one for each row."""
    db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id {key_type} DEFAULT {default}, x int)")
    start = db.value("SELECT pg_current_wal_insert_lsn()")
    copy_in(db, "t (x)", range(20000))
    return db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])


@pytest.mark.parametrize("key_type", ["bigint", "numeric", "positive"])
def test_copy_batches_under_every_generator(db, key_type):
    db.execute("CREATE DOMAIN positive AS bigint CHECK (VALUE > 0)")
    row_by_row = wal_of_copy(db, "random() + 1", key_type)
    for generator in GENERATORS:
        assert wal_of_copy(db, generator, key_type) < row_by_row * 2 / 3
        assert_rising(keys_of(db))


def test_a_volatile_argument_still_sees_each_earlier_row(db):
    db.execute("""
        CREATE SEQUENCE even; CREATE SEQUENCE odd START 101;
        CREATE FUNCTION pick() RETURNS regclass LANGUAGE plpgsql AS
            $$ BEGIN RETURN (SELECT ('{even,odd}'::regclass[])[count(*) % 2 + 1] FROM t); END $$;
        CREATE TABLE t (id bigint DEFAULT segment_id(pick()), x integer)""")
    copy_in(db, "t (x)", range(4))
    assert keys_of(db) == [1, 101, 2, 102]


@every_function
def test_a_table_rewrite_gives_each_row_its_own_id(db, generator):
    db.execute(f"""
        CREATE TABLE t AS SELECT generate_series(1, 100) x, 0 AS old;
        ALTER TABLE t ADD id bigint DEFAULT {generator}, ALTER old TYPE bigint USING {generator}""")
    assert_distinct(keys_of(db), db.column("SELECT old FROM t"))


@every_function
def test_an_inlined_function_that_uses_its_argument_twice_gets_one_id(db, generator):
    db.execute(f"""
        CREATE FUNCTION minus_itself(n bigint) RETURNS bigint IMMUTABLE RETURN n - n;
        CREATE TABLE t (id bigint DEFAULT minus_itself({generator}), x integer)""")
    copy_in(db, "t (x)", range(3))
    assert keys_of(db) == [0, 0, 0]


@every_function
def test_a_revoked_execute_stops_copy_before_its_first_row(db, generator):
    role = create_role(db, "loader")
    db.execute(f"""
        CREATE TABLE t (id bigint DEFAULT {generator}, x integer);
        GRANT ALL ON t, segment_shared TO {role};
        REVOKE EXECUTE ON FUNCTION nextval FROM PUBLIC;
        REVOKE EXECUTE ON FUNCTION snowflake_internal.snowflake_for_copy,
            snowflake_internal.segment_for_copy, snowflake_internal.sharded_for_copy,
            snowflake_internal.dated_for_copy FROM PUBLIC""")
    with acting_as(db, role):
        copy_in(db, "t (x)", range(2))
    assert_rising(keys_of(db))

    name = generator.partition("(")[0]
    db.execute(f"REVOKE EXECUTE ON FUNCTION {name} FROM PUBLIC")
    with acting_as(db, role), pytest.raises(errors.InsufficientPrivilege, match=name):
        copy_in(db, "t (x)", [])


def test_a_revoked_execute_counts_in_an_expression_that_another_role_has_simplified(db):
    role = create_role(db, "guest")
    db.execute(f"""
        CREATE DOMAIN past AS bigint CHECK (VALUE < {SNOWFLAKE});
        REVOKE EXECUTE ON FUNCTION snowflake_nextval FROM PUBLIC""")
    assert db.value("SELECT 1::past") == 1
    with acting_as(db, role), pytest.raises(errors.InsufficientPrivilege, match="snowflake_next"):
        db.execute("SELECT 2::past")


def test_sql_sees_only_the_volatile_generators(db):
    for variant in ("snowflake_for_copy('default', 0, NULL)",
                    "segment_for_copy('segment_shared', 0, NULL)"):
        with pytest.raises((errors.UndefinedFunction, errors.FeatureNotSupported)):
            db.execute(f"SELECT snowflake_internal.{variant}")
    for generator in GENERATORS:
        name = generator.partition("(")[0]
        assert db.value("SELECT provolatile FROM pg_proc WHERE proname = %s", [name]) == "v"
        assert f"Output: {name}(" in db.column(f"EXPLAIN VERBOSE SELECT {generator}")[1]


def test_a_null_argument_is_an_error_in_copy_too(db):
    db.execute("CREATE TABLE t (id bigint DEFAULT segment_id(NULL), x integer)")
    with pytest.raises(errors.NullValueNotAllowed):
        copy_in(db, "t (x)", range(1))
