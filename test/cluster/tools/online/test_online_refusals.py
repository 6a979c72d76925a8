"""What an online widening refuses before it begins, and what other roles cannot do to one."""

import re

import pytest
from psycopg import errors

from online import (
    HeldCall, assert_nothing_is_left, assert_sound, cancel_widening, widen_online, widenings,
)
from widening import HELD, narrow, types_of, widen

KEY = "CREATE TABLE t (id serial PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'secret');"
LARGE = """ALTER TABLE t SET (fillfactor = 10);
    INSERT INTO t SELECT generate_series(2, 1400), repeat('x', 500);"""
WIDEN = "CALL snowflake_widen_online"
CANCEL = "CALL snowflake_widen_cancel"


def assert_untouched(db):
    assert types_of(db, "t.id") == ["integer"]
    assert_nothing_is_left(db)


def test_bad_arguments_are_refused(schemas):
    db = schemas.load(KEY + "CREATE VIEW v AS TABLE t")
    for error, call in [
        (errors.NullValueNotAllowed, f"{WIDEN}(NULL)"),
        (errors.NullValueNotAllowed, f"{WIDEN}('{{t, NULL}}')"),
        (errors.NullValueNotAllowed, f"{WIDEN}('{{t}}', lock_timeout => NULL)"),
        (errors.NullValueNotAllowed, f"{CANCEL}(NULL)"),
        (errors.NullValueNotAllowed, f"{CANCEL}('{{NULL}}')"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', lock_timeout => '0')"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', lock_timeout => '-1s')"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', lock_timeout => '1 microsecond')"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', lock_timeout => '100000000 years')"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', rows_per_second => 0)"),
        (errors.InvalidParameterValue, f"{WIDEN}('{{t}}', rows_per_second => -1)"),
        (errors.WrongObjectType, f"{WIDEN}('{{v}}')"),
        (errors.WrongObjectType, f"{WIDEN}('{{t_pkey}}')"),
        (errors.UndefinedTable, f"{WIDEN}('{{4000000000}}')"),
    ]:
        with pytest.raises(error):
            db.execute(call)
    assert_untouched(db)


def test_a_call_that_could_not_commit_or_write_is_refused(schemas):
    db = schemas.load(KEY + f"""
        CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {WIDEN}('{{t}}'); END $$""")
    for call in f"{WIDEN}('{{t}}')", f"{CANCEL}('{{t}}')":
        with pytest.raises(errors.ActiveSqlTransaction), db.transaction():
            db.execute(call)
    for call in ["SELECT f()", f"SELECT 1; {WIDEN}('{{t}}')",
                 f"DO $$ BEGIN {WIDEN}('{{t}}'); EXCEPTION WHEN no_data_found THEN END $$"]:
        with pytest.raises(errors.ActiveSqlTransaction):
            db.execute(call)
    db.execute("SET default_transaction_read_only = on")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        widen_online(db, ["t"])
    assert_untouched(db)


def test_there_may_be_nothing_to_widen_or_to_cancel(schemas):
    db = schemas.load(KEY + "CREATE TABLE wide (id bigserial); CREATE TABLE keyless (n integer)")
    files = "SELECT oid, relfilenode FROM pg_class ORDER BY 1"
    before = db.rows(files)
    for tables in [], ["wide", "keyless"]:
        widen_online(db, tables)
        cancel_widening(db, [*tables, "t"])
    assert db.rows(files) == before
    assert_untouched(db)


def test_the_disk_that_a_call_announces_is_about_what_its_copies_take(schemas):
    db = schemas.load(KEY + """
        INSERT INTO t SELECT n, md5(n::text) FROM generate_series(2, 50000) n;
        CREATE INDEX ON t (note, id); ANALYZE t""")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    widen_online(db, ["t"])

    [size] = re.findall(r"need about (\d+ \w+) of disk", notices[0])
    taken = db.value("SELECT pg_total_relation_size('t')")
    assert taken < db.value("SELECT pg_size_bytes(%s)", [size]) < 2 * taken


def test_copies_that_would_not_fit_on_the_disk_are_refused(schemas):
    db = schemas.load(KEY + """ANALYZE t;
        UPDATE pg_class SET reltuples = 1e15 WHERE oid = 't'::regclass""")
    with pytest.raises(errors.DiskFull, match="in tablespace pg_default, which has .* free"):
        widen_online(db, ["t"])
    assert_untouched(db)


def test_the_caller_s_defaults_do_not_stop_a_call_and_are_the_same_afterwards(schemas):
    db = schemas.load(KEY)
    db.execute("SET default_transaction_isolation = serializable; SET lock_timeout = '7min'; "
               "SET row_security = off; SET session_replication_role = replica")
    db.execute("LOAD 'plpgsql'; LOAD 'pg_snowflake'")
    settings = db.rows("SHOW ALL")
    db.execute(f"DO $$ BEGIN {WIDEN}('{{t, t}}'); END $$")
    assert db.rows("SHOW ALL") == settings
    assert types_of(db, "t.id") == ["bigint"]
    assert db.rows("TABLE t") == [(1, "secret")]


@pytest.mark.parametrize("schema, user", [
    ("CREATE TABLE parts (t integer REFERENCES t) PARTITION BY RANGE (t)", "postgres"),
    ("CREATE FUNCTION half(integer) RETURNS integer RETURN $1 / 2;"
     "CREATE VIEW v AS SELECT half(id) FROM t", "postgres"),
    ("GRANT ALL ON t TO other", "other"),
    ("ALTER TABLE t OWNER TO keeper; CREATE TABLE theirs (t integer REFERENCES t)", "keeper"),
], ids=["partition key", "view", "not the owner", "another's reference"])
def test_a_blocker_gives_the_error_of_snowflake_widen_and_waits_for_no_lock(schemas, schema, user):
    db = schemas.load(KEY + schema)
    caller = schemas.connect(db, user)
    caller.execute("SET statement_timeout = '1min'")
    with db.transaction():
        db.execute("UPDATE t SET note = note")
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as offline:
            widen(caller, ["t"])
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as online:
            widen_online(caller, ["t"])
    assert online.value.diag.message_detail == offline.value.diag.message_detail
    assert_untouched(db)


@pytest.mark.parametrize("obstacle", [
    "CREATE INDEX ON t ((t IS NULL))",
    "ALTER TABLE t ADD CHECK (t IS NOT NULL AND id > 0)",
    "CREATE VIEW v AS TABLE t; CREATE FUNCTION f(key bigint, unused v) RETURNS bigint IMMUTABLE "
    "RETURN key; CREATE INDEX ON t (f(id, NULL))",
    "CREATE FUNCTION f(integer) RETURNS bigint IMMUTABLE RETURN $1;"
    "CREATE FUNCTION f(bigint) RETURNS bigint IMMUTABLE RETURN $1;"
    "CREATE UNIQUE INDEX ON t (f(id))",
], ids=["index on the row", "check of the row", "function that is made again", "another overload"])
def test_a_large_table_that_could_only_be_rewritten_under_the_lock_is_a_blocker(schemas, obstacle):
    db = schemas.load(KEY + LARGE + obstacle)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="public.t"):
        widen_online(db, ["t"])
    assert_untouched(db)


def test_a_second_call_or_a_cancel_is_refused_while_a_call_runs(schemas, pool):
    db = schemas.load(narrow(HELD) + KEY + """
        CREATE TABLE below (id serial, t integer REFERENCES t); CREATE TABLE apart (id serial)""")
    call = HeldCall(db, ["held", "t"], "swapping")
    attempts = [pool.submit(attempt, schemas.connect(db), [table])
                for attempt in (widen_online, cancel_widening) for table in ("t", "below")]
    assert [type(attempt.exception()) for attempt in attempts] == [errors.ObjectInUse] * 4
    widen_online(db, ["apart"])
    call.finish()
    assert types_of(db, "below.t", "apart.id") == ["bigint", "bigint"]
    assert_nothing_is_left(db)


def abandon(db, tables, phase, **options):
    call = HeldCall(db, tables, phase, **options)
    db.execute("SELECT pg_cancel_backend(%s)", [call.pid])
    call.thread.join()
    assert isinstance(call.outcome(), errors.QueryCanceled)


@pytest.mark.parametrize("persistence", ["LOGGED", "UNLOGGED"])
def test_another_role_can_neither_read_nor_change_nor_cancel_the_copies(schemas, persistence):
    db = schemas.load(narrow(HELD) + KEY + f"""
        ALTER TABLE t SET {persistence}, ENABLE ROW LEVEL SECURITY, OWNER TO keeper;
        ALTER TABLE held OWNER TO keeper;
        GRANT ALL ON t, held TO other;
        ALTER DEFAULT PRIVILEGES FOR ROLE keeper GRANT ALL ON TABLES TO other""")
    abandon(db, ["held", "t"], "indexing", user="keeper")
    db.execute("UPDATE t SET note = 'still secret'")
    oid = db.value("SELECT 't'::regclass::oid")
    hidden = [f"pg_toast.snowflake_{kind}_{oid}" for kind in ("copy", "map", "log")]
    db.execute(f"ANALYZE {', '.join(hidden)}")

    refusals = (errors.InsufficientPrivilege, errors.ObjectNotInPrerequisiteState,
                errors.WrongObjectType)
    for role in "other", "pg_read_all_data", "pg_write_all_data":
        db.execute(f"SET ROLE {role}; SET row_security = off")
        for relation in hidden:
            for statement in "TABLE", "DELETE FROM", "TRUNCATE":
                with pytest.raises(refusals):
                    db.execute(f"{statement} {relation}")
        db.execute("RESET row_security")
        assert db.rows("SELECT FROM pg_stats WHERE tablename LIKE 'snowflake%'") == []
        with pytest.raises(errors.InsufficientPrivilege):
            cancel_widening(db, ["t"])
    db.execute("RESET ROLE")
    assert widenings(db).keys() == {"held", "t"}

    widen_online(schemas.connect(db, "keeper"), ["held", "t"])
    assert db.rows("TABLE t") == [(1, "still secret")]
    assert_nothing_is_left(db)


def test_the_trigger_function_does_nothing_for_a_trigger_that_a_user_has_made(schemas):
    db = schemas.load(narrow(HELD) + KEY + "GRANT TRIGGER ON t TO other")
    call = HeldCall(db, ["held", "t"], "waiting")
    function = db.value("SELECT DISTINCT tgfoid::regproc::text FROM pg_trigger "
                        "WHERE tgname LIKE 'snowflake_widen%'")
    other = schemas.connect(db, "other")
    other.execute("CREATE TABLE own (id integer, note text)")
    refusals = (errors.InsufficientPrivilege, errors.TriggerProtocolViolated)
    with pytest.raises((*refusals, errors.FeatureNotSupported)):
        other.execute(f"SELECT {function}()")
    for user, table, when in [
        (other, "own", "AFTER INSERT ON own FOR EACH ROW"),
        (db, "own", "BEFORE INSERT ON own FOR EACH STATEMENT"),
        (db, "t", "AFTER INSERT ON t FOR EACH ROW"),
        (db, "t", "BEFORE INSERT ON t FOR EACH ROW"),
    ]:
        with pytest.raises(refusals):
            user.execute(f"CREATE TRIGGER snowflake_widen {when} EXECUTE FUNCTION {function}();"
                         f"INSERT INTO {table} VALUES (2, 'forged')")
    call.finish()
    assert db.rows("TABLE t") == [(1, "secret")]
    assert_sound(db)
