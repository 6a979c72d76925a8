"""What a rehearsal cannot foresee ends in an error or a clean result, and never in a wrong one."""

import pytest
from psycopg import errors

from cluster import wait_until
from online import (GATES, Call, HeldCall, assert_nothing_is_left, assert_sound, cancel_widening,
                    connect_like, gates_on, widen_online, widenings)
from widening import types_of

Refused = errors.ObjectNotInPrerequisiteState


@pytest.mark.parametrize("change, blocker", [
    ("ALTER TABLE t ADD last integer", "would move it behind column last"),
    ("ALTER TABLE refs DISABLE TRIGGER ALL", "are not simply enabled")])
def test_a_blocker_that_comes_while_the_call_waits_for_its_locks_stops_it(schemas, change, blocker):
    db = schemas.load(f"""{GATES}
        CREATE TABLE t (id serial PRIMARY KEY, twice bigint GENERATED ALWAYS AS (id * 2) STORED);
        CREATE TABLE refs (t bigint REFERENCES t);
        INSERT INTO t DEFAULT VALUES; {gates_on("t")}""")
    call = HeldCall(db, ["t"], "swapping")
    call.wait_for(lambda: db.value("SELECT pg_blocking_pids(%s) <> '{}'", [call.pid]), "its wait")
    call.keeper("swapping").execute(f"{change}; COMMIT")
    assert blocker in call.outcome().diag.message_detail
    assert types_of(db, "t.id") == ["integer"]


def test_a_unique_index_is_checked_again_where_bigint_gives_other_values(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial, bits integer); CREATE UNIQUE INDEX ON t ((id >> bits));
        INSERT INTO t (bits) VALUES (32), (32)""")
    with pytest.raises(errors.UniqueViolation):
        widen_online(db, ["t"])


def test_an_event_trigger_that_would_update_an_emptied_table_is_refused(schemas):
    db = schemas.load("""
        CREATE TABLE versions (id serial, number integer); INSERT INTO versions VALUES (1, 0);
        CREATE FUNCTION count_ddl() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE public.versions SET number = number + 1; END';
        CREATE EVENT TRIGGER count_ddl ON ddl_command_end WHEN TAG IN ('ALTER SEQUENCE')
            EXECUTE FUNCTION count_ddl()""")
    with pytest.raises(Refused, match="makes something write to public.versions"):
        widen_online(db, ["versions"])
    assert_nothing_is_left(db)


def test_a_rewrite_under_the_lock_leaves_no_old_value_in_a_toast_table(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial); CREATE VIEW v AS TABLE t;
        CREATE TABLE notes (about oid, body text);
        ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
        CREATE INDEX ON notes (about) WHERE about <> 'v'::regclass;
        INSERT INTO notes VALUES (1, repeat('x', 100000))""")
    widen_online(db, ["t"])
    toast = db.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'notes'")
    assert db.value(f"SELECT count(DISTINCT chunk_id) FROM {toast}") == 1
    assert db.value("SELECT body FROM notes") == "x" * 100000
    assert_sound(db)


def test_a_large_view_that_is_refreshed_during_every_copy_ends_the_call(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial); INSERT INTO t SELECT generate_series(1, 6000);
        CREATE MATERIALIZED VIEW m AS SELECT id, repeat('x', 1900) FROM t""")
    holder = connect_like(db)
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    call = Call(db, ["t"])

    def is_held_by(other):
        return db.value("SELECT %s = ANY (pg_blocking_pids(%s))",
                        [other.info.backend_pid, call.pid])

    for rounds in range(50):
        wait_until(lambda: is_held_by(holder) or not call.is_running(), "the next round")
        if not call.is_running():
            break
        db.execute("REFRESH MATERIALIZED VIEW m")
        # A reader holds the call before its locks, until there is a snapshot for the next round.
        with connect_like(db) as reader, reader.transaction():
            reader.execute("LOCK t IN ACCESS SHARE MODE")
            holder.execute("ROLLBACK")
            call.wait_for(lambda: is_held_by(reader), "the swap")
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    assert "public.m changes too often" in str(call.outcome())
    assert rounds > 1


@pytest.mark.parametrize("way_out", ["finish", "cancel"])
def test_a_partition_can_be_dropped_while_its_copy_is_being_indexed(schemas, way_out):
    db = schemas.load(f"""{GATES}
        CREATE TABLE events (id serial, day integer DEFAULT 2) PARTITION BY LIST (day);
        CREATE TABLE old PARTITION OF events FOR VALUES IN (1);
        CREATE TABLE new PARTITION OF events FOR VALUES IN (2);
        INSERT INTO events (day) VALUES (1), (2); {gates_on("events")}""")
    old = db.value("SELECT 'old'::regclass::oid")
    call = HeldCall(db, ["events"], "indexing")
    db.execute("SET lock_timeout = '30s'; DROP TABLE old")
    if way_out == "finish":
        call.finish()
        assert db.rows("SELECT id, pg_typeof(id)::text FROM events") == [(2, "bigint")]
    else:
        db.execute("SELECT pg_cancel_backend(%s)", [call.pid])
        call.thread.join(120)
        assert isinstance(call.outcome(), errors.QueryCanceled)
        db.execute("DROP TABLE events")
        assert list(widenings(db)) == [str(old)]
        cancel_widening(db, [str(old)])
    assert_nothing_is_left(db)
