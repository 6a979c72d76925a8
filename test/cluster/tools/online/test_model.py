"""Whatever is written during an online widening, its tables stay equal to twins that it leaves be.

PG_SNOWFLAKE_SEEDS=100 runs that many seeds of the model.
"""

import itertools
import math
import os

import pytest
from psycopg import errors

from online import PHASES, HeldCall, assert_nothing_is_left, assert_sound, connect_like, widenings
from twins import SHELVES, Model, assert_twins_are_equal, create_twins
from waiting import start_waiting
from widening import HELD, files_of_copies, narrow, swapped_in, types_of

SEEDS = range(int(os.environ.get("PG_SNOWFLAKE_SEEDS", 2)))
COUNTERS = narrow(HELD) + """
    CREATE TABLE t (id serial PRIMARY KEY, n integer DEFAULT 0);
    INSERT INTO t SELECT generate_series(1, 10)"""


def take_snapshot(db, level="REPEATABLE READ"):
    """A transaction that has a snapshot, and no lock on any table."""
    reader = connect_like(db)
    reader.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    return reader


class BusyCall(HeldCall):
    """The model writes on while the call moves from one phase to the next."""

    def __init__(self, db, model, rows_per_second):
        self.model = model
        self.readers = []
        super().__init__(db, ["held", "app.users", "app.orders"], "rehearsal",
                         lock_timeout="50ms", rows_per_second=rows_per_second)

    def waits_for_readers(self):
        return self.stop != "waiting" and widenings(self.db).get("held") == ("waiting", self.pid)

    def write_until(self, condition, turns_with_long_transactions=math.inf):
        """A reader keeps its snapshot unused, unless the call says that it waits for such."""
        for turn in itertools.count(1):
            if condition() or not self.is_running():
                return
            assert turn < 100_000, self.notices[-5:]
            if turn < turns_with_long_transactions:
                self.model.step()
            else:
                self.model.short_transaction()
            if turn % 10 == 0 and self.readers and self.waits_for_readers():
                with self.readers.pop(0) as reader:
                    assert_twins_are_equal(reader)

    def wait_for(self, condition, what):
        if self.stop in PHASES:
            self.write_until(condition)
        super().wait_for(condition, what)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_writes_in_every_phase_leave_the_tables_equal_to_their_twins(fleet, seed):
    db = fleet.server({"max_prepared_transactions": 10, "autovacuum": "off",
                       "fsync": "off"}).connect()
    db.execute(narrow(HELD))
    create_twins(db)
    model = Model(db, seed)
    for _ in range(50):
        model.short_transaction()

    # A slow call copies each table in several transactions.
    call = BusyCall(db, model, rows_per_second=None if seed % 2 else 400)
    for shelf, phase in enumerate(PHASES):
        call.advance(phase)
        # A table that is truncated begins again, so each phase has a partition of its own for that.
        model.truncate(SHELVES - 1, "ROLLBACK")
        model.truncate(shelf, "COMMIT")
        model.vacuum()
        call.readers.append(take_snapshot(db))
        model.do_everything()
        call.readers.append(take_snapshot(db))
        model.vacuum()
    files = files_of_copies(db)
    call.release()
    # One thread's open transactions could keep the locks from the call for ever.
    call.write_until(lambda: False, turns_with_long_transactions=100)
    call.finish()

    assert types_of(db, "app.users.id", "app.orders.who", "app.lines.id") == ["bigint"] * 3
    assert swapped_in(db, files) >= {"app.users", "app.orders", f"app.lines_{SHELVES - 1}"}
    assert_twins_are_equal(db)
    model.do_everything()
    model.settle()
    assert call.readers
    for reader in call.readers:
        with reader:
            assert_twins_are_equal(reader)
    assert_twins_are_equal(db)
    assert_nothing_is_left(db)
    assert_sound(db)
    model.vacuum()
    assert_twins_are_equal(db)


def test_an_update_that_has_waited_for_another_changes_the_newer_row(schemas, pool):
    db = schemas.load(COUNTERS)
    first, second = schemas.connect(db), schemas.connect(db)
    call = HeldCall(db, ["held", "t"], PHASES[0])
    for phase in PHASES:
        call.advance(phase)
        with first.transaction():
            first.execute("UPDATE t SET n = n + 1")
            update = start_waiting(pool, db, second, "UPDATE t SET n = n + 10 RETURNING id")
        assert len(update.result()) == 10
    call.finish()
    assert db.column("SELECT n FROM t") == [11 * len(PHASES)] * 10
    assert_sound(db)


def test_a_transaction_may_go_on_with_its_logged_rows_once_it_writes_through(schemas):
    db = schemas.load(COUNTERS)
    call = HeldCall(db, ["held", "t"], "indexing")
    writer = schemas.connect(db)
    with writer.transaction():
        writer.execute("INSERT INTO t VALUES (11), (12); UPDATE t SET n = 1 WHERE id <= 2")
        call.advance("catching up")
        writer.execute("UPDATE t SET n = n + 1 WHERE id IN (1, 11); "
                       "DELETE FROM t WHERE id IN (2, 12)")
    files = files_of_copies(db)
    call.finish()
    assert swapped_in(db, files) == {"t"}
    assert db.rows("TABLE t ORDER BY id") == [(1, 2), *[(key, 0) for key in range(3, 11)], (11, 1)]


def test_a_row_in_the_place_of_a_logged_one_is_copied_once(fleet):
    db = fleet.server({"autovacuum": "off"}).connect()
    db.execute(COUNTERS)
    call = HeldCall(db, ["held", "t"], "indexing")
    place = db.value("INSERT INTO t VALUES (11) RETURNING ctid")
    db.execute("DELETE FROM t WHERE id = 11")
    call.advance("catching up")
    db.execute("VACUUM t")
    assert db.value("INSERT INTO t VALUES (12) RETURNING ctid") == place
    call.finish()
    assert db.column("SELECT id FROM t ORDER BY id") == [*range(1, 11), 12]


def test_the_call_waits_for_each_snapshot_that_would_miss_rows_in_the_copy(schemas):
    db = schemas.load(COUNTERS)
    call = HeldCall(db, ["held", "t"], PHASES[0])
    readers = {}
    for n, phase in enumerate(["copying", "indexing", "catching up"]):
        call.advance(phase)
        db.execute("UPDATE t SET n = n + 1")
        reader = take_snapshot(db)
        readers[reader.info.backend_pid] = reader, n + 1
    call.release()

    def awaited():
        return readers.keys() & db.value("SELECT pg_blocking_pids(%s)", [call.pid])

    while readers:
        call.wait_for(awaited, "it waits for a reader")
        reader, n = readers.pop(awaited().pop())
        with reader:
            assert reader.column("SELECT n FROM t") == [n] * 10
    call.finish()


@pytest.mark.parametrize("index", ["id", "(t IS NULL)"], ids=["copied", "under the lock"])
def test_a_snapshot_from_before_the_swap_keeps_its_rows_and_its_conflicts(schemas, index):
    db = schemas.load(f"{COUNTERS}; CREATE INDEX ON t ({index})")
    call = HeldCall(db, ["held", "t"], "swapping")
    db.execute("UPDATE t SET n = 1")
    with take_snapshot(db) as old:
        db.execute("UPDATE t SET n = 2 WHERE id = 1; DELETE FROM t WHERE id = 2; "
                   "INSERT INTO t VALUES (11)")
        files = files_of_copies(db)
        call.finish()
        assert swapped_in(db, files) == ({"t"} if index == "id" else set())
        db.execute("VACUUM t")

        for scan in "on", "off":
            old.execute(f"SET enable_seqscan = {scan}")
            assert old.rows("TABLE t ORDER BY id") == [(key, 1) for key in range(1, 11)]
        for key in 1, 2:
            with pytest.raises(errors.SerializationFailure), old.transaction():
                old.execute(f"UPDATE t SET n = n + 10 WHERE id = {key}")
        old.execute("UPDATE t SET n = n + 10 WHERE id = 3")
    assert db.rows("TABLE t ORDER BY id LIMIT 3") == [(1, 2), (3, 11), (4, 1)]
    assert_sound(db)


def test_serializable_writers_of_different_rows_do_not_conflict_over_the_copy(schemas):
    db = schemas.load(COUNTERS)
    call = HeldCall(db, ["held", "t"], PHASES[0])
    for phase in PHASES:
        call.advance(phase)
        places = db.column("SELECT ctid FROM t LIMIT 2")
        with take_snapshot(db, "SERIALIZABLE") as one, take_snapshot(db, "SERIALIZABLE") as other:
            for writer, place in zip([one, other], places):
                writer.execute("SET enable_seqscan = off")
                writer.execute("UPDATE t SET n = n + 1 WHERE ctid = %s::tid", [place])
    call.finish()
    assert db.value("SELECT sum(n) FROM t") == 2 * len(PHASES)
