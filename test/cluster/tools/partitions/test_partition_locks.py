"""snowflake_partition() beside other connections."""

import pytest
from psycopg import errors

from partitioning import CALL, EVENTS, FOUR_MONTHS, insert, names, partition
from waiting import start_waiting


def test_a_call_with_nothing_to_do_locks_nothing_and_writes_nothing(db):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    partition(db)
    with db.transaction():
        assert partition(db, "keep => '1 month'") == []
        assert db.rows("SELECT mode FROM pg_locks JOIN pg_class ON oid = relation "
                       "WHERE relnamespace = 'app'::regnamespace") == []
        assert db.value("SELECT pg_current_xact_id_if_assigned()") is None


def test_adding_partitions_holds_up_no_writer(db, connect):
    partition(db, "ahead => 0")
    with db.transaction():
        assert partition(db)
        writer = connect()
        with writer.transaction():
            writer.execute("LOCK events IN ROW EXCLUSIVE MODE NOWAIT")
            assert insert(writer) == "events_2026_01"


def test_the_second_of_two_callers_waits_and_then_finds_nothing_to_do(db, connect, pool):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    first = connect()
    with first.transaction():
        partition(first)
        second = start_waiting(pool, db, connect(), CALL)
    assert second.result() == []
    assert names(db) == FOUR_MONTHS


def test_a_table_that_is_replaced_during_the_wait_is_not_mistaken_for_its_heir(db, connect, pool):
    other = connect()
    with other.transaction():
        other.execute("LOCK events")
        call = start_waiting(pool, db, connect(), CALL)
        other.execute(f"ALTER TABLE events RENAME TO old; {EVENTS}")
    assert call.result()[0] == "LOCK TABLE ONLY app.old IN SHARE UPDATE EXCLUSIVE MODE"
    assert (names(db), len(names(db, "old"))) == ([], 4)


def test_the_schema_keeps_its_name_while_a_call_runs(db, connect, pool):
    holder, renamer = connect(), connect()
    with holder.transaction():
        holder.execute("LOCK events")
        call = start_waiting(pool, db, connect(), CALL)
        renamer.execute("BEGIN")
        rename = start_waiting(pool, db, renamer, "ALTER SCHEMA app RENAME TO other")
        renamer.cancel()
        assert isinstance(rename.exception(), errors.QueryCanceled)
    assert call.result()


@pytest.mark.parametrize("mode, error", [
    ("ISOLATION LEVEL REPEATABLE READ", errors.InvalidTransactionState),
    ("ISOLATION LEVEL SERIALIZABLE", errors.InvalidTransactionState),
    ("READ ONLY", errors.ReadOnlySqlTransaction),
])
def test_an_old_snapshot_or_a_read_only_transaction_allows_only_a_dry_run(db, mode, error):
    db.execute(f"BEGIN {mode}")
    assert partition(db, "dry_run => true")
    with pytest.raises(error, match="cannot change partitions"):
        partition(db)
