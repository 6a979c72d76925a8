"""A widening beside other connections."""

import pytest
from psycopg import errors

from waiting import start_waiting
from widening import findings, types_of, widen

WIDEN = "SELECT snowflake_widen()"
PAIR = """
    CREATE TABLE a (id serial PRIMARY KEY, b int);
    CREATE TABLE b (id serial PRIMARY KEY, a int REFERENCES a);
    ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b;
    CREATE VIEW low AS SELECT a.id FROM a JOIN b USING (id);
    CREATE VIEW top AS TABLE low;
"""


def test_a_check_a_dry_run_and_a_second_call_wait_for_no_writer(schemas):
    db = schemas.load(PAIR + "SET lock_timeout = '10s'")
    writer = schemas.connect(db)
    write = "INSERT INTO a DEFAULT VALUES; TABLE top"
    with writer.transaction():
        writer.execute(write)
        assert findings(db, "warning") and widen(db, dry_run=True)
    widen(db)
    with writer.transaction():
        writer.execute(write)
        assert widen(db) == []


def test_a_blocker_is_reported_before_any_wait(schemas):
    db = schemas.load(PAIR + "CREATE TABLE archive (old a); SET lock_timeout = '10s'")
    schemas.connect(db).execute("BEGIN; INSERT INTO a DEFAULT VALUES")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        widen(db)


def test_planning_keeps_no_lock_on_the_application_s_relations(schemas):
    db = schemas.load(PAIR)
    with db.transaction():
        assert findings(db, "warning") and widen(db, dry_run=True)
        assert db.column("""
            SELECT relname FROM pg_locks JOIN pg_class c ON c.oid = relation
            WHERE pid = pg_backend_pid() AND relnamespace = 'public'::regnamespace""") == []


def test_the_order_of_locks_does_not_depend_on_the_tables_given(schemas):
    db = schemas.load(PAIR)
    locks = ["ALTER VIEW public.top OWNER TO postgres", "ALTER VIEW public.low OWNER TO postgres",
             "LOCK TABLE public.a, public.b IN ACCESS EXCLUSIVE MODE"]
    for tables in (["a"], ["b"], ["b", "a"]):
        assert widen(db, tables, dry_run=True)[:3] == locks


def test_the_other_end_of_a_foreign_key_is_locked_with_the_rest(schemas):
    db = schemas.load("CREATE TABLE t (id serial PRIMARY KEY); "
                      "CREATE TABLE u (t bigint REFERENCES t)")
    assert widen(db)[0] == "LOCK TABLE public.t, public.u IN ACCESS EXCLUSIVE MODE"


def test_a_reader_of_a_view_queues_behind_the_widening_without_a_deadlock(schemas, pool):
    db = schemas.load(PAIR + "INSERT INTO a DEFAULT VALUES; INSERT INTO b DEFAULT VALUES")
    writer = schemas.connect(db)
    writer.execute("BEGIN; LOCK b IN ROW EXCLUSIVE MODE")
    widening = start_waiting(pool, db, schemas.connect(db), WIDEN)
    reading = start_waiting(pool, db, schemas.connect(db), "SELECT pg_typeof(id)::text FROM top")
    writer.execute("COMMIT")
    assert widening.result() and reading.result() == ["bigint"]


def test_what_is_added_during_the_wait_for_the_locks_is_widened_too(schemas, pool):
    db = schemas.load(PAIR)
    other = schemas.connect(db)
    other.execute("BEGIN; CREATE TABLE late (a int REFERENCES a); CREATE VIEW later AS TABLE late")
    widening = start_waiting(pool, db, schemas.connect(db), WIDEN)
    other.execute("COMMIT")
    widening.result()
    assert types_of(db, "later.a") == ["bigint"]


def test_a_check_leaves_out_a_sequence_that_is_dropped_during_its_wait(schemas, pool):
    db = schemas.load("""
        CREATE TABLE t (id serial);
        CREATE SEQUENCE small MAXVALUE 1000;
        CREATE TABLE wide (id bigint DEFAULT nextval('small'))""")
    other = schemas.connect(db)
    other.execute("BEGIN; LOCK t; DROP SEQUENCE small CASCADE")
    check = start_waiting(pool, db, schemas.connect(db),
                          "SELECT string_agg(problem, ' ') FROM snowflake_check()")
    other.execute("COMMIT")
    assert "MAXVALUE" not in str(check.result())


def test_a_dry_run_widens_the_sequence_that_a_column_gets_during_its_wait(schemas, pool):
    db = schemas.load("""
        CREATE TABLE t (id serial);
        CREATE VIEW v AS TABLE t;
        CREATE SEQUENCE late AS integer;
        CREATE TABLE wide (id bigserial)""")
    other = schemas.connect(db)
    other.execute("BEGIN; LOCK t; ALTER TABLE wide ALTER id SET DEFAULT nextval('late')")
    dry_run = start_waiting(pool, db, schemas.connect(db),
                            "SELECT string_agg(s, '; ') FROM snowflake_widen(dry_run => true) s")
    other.execute("COMMIT")
    assert "ALTER SEQUENCE public.late AS bigint" in str(dry_run.result())


def test_of_two_callers_at_once_one_does_the_work(schemas, pool):
    db = schemas.load(PAIR)
    reader = schemas.connect(db)
    reader.execute("BEGIN; TABLE top")
    calls = [start_waiting(pool, db, schemas.connect(db), WIDEN) for _ in range(2)]
    reader.execute("COMMIT")
    assert sorted(bool(call.result()) for call in calls) == [False, True]


def test_no_schema_of_a_view_can_be_renamed_meanwhile(schemas, pool):
    db = schemas.load("CREATE TABLE t (id serial); "
                      "CREATE SCHEMA api CREATE VIEW v AS TABLE public.t")
    other = schemas.connect(db)
    other.execute("BEGIN; TABLE t")
    widening = start_waiting(pool, db, schemas.connect(db), WIDEN)
    db.execute("SET lock_timeout = '100ms'")
    with pytest.raises(errors.LockNotAvailable):
        db.execute("ALTER SCHEMA api RENAME TO legacy")
    other.execute("COMMIT")
    assert widening.result()
