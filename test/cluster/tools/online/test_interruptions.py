"""An online widening that is cut off, at each place where it can be, and the two ways out."""

from pathlib import Path

import pytest
from psycopg import errors

from cluster import MAJOR, wait_until
from libraries import build_library
from live_orders import ROWS, Orders, assert_rows_are_the_twins, assert_widened, dump
from online import (
    GATES, STOPS, assert_nothing_is_left, assert_sound, cancel_widening, leftovers, stray_files,
    widen_online, widenings,
)
from replication import await_catch_up, take_over
from widening import files_of_copies, swapped_in

SETTINGS = {"fsync": "off", "autovacuum": "off"}


def reported_as_abandoned(db):
    return sorted(db.column("SELECT object FROM snowflake_doctor() WHERE severity = 'warning' "
                            "AND problem LIKE 'has an abandoned widening:%'"))


def stray_names(db):
    return {Path(path).name for path in stray_files(db)}


class Scene:
    """A database with a call held at each of `stops`, each on tables of its own."""

    def __init__(self, server, stops=STOPS):
        self.db = server.create_database("shop")
        self.orders = {stop: Orders(f"at_{stop.replace(' ', '_')}") for stop in stops}
        self.db.execute(GATES + "".join(orders.sql for orders in self.orders.values()))
        self.narrow_dump = dump(server, self.db, "--schema-only")

        # A held call has a snapshot, which no later one could wait out. And under the locks it
        # keeps snowflake_widenings() from counting the backlog.
        self.calls = {
            stop: self.orders[stop].hold(self.db, min(stop, "swapping", key=STOPS.index),
                                         rows_per_second=400 if stop == "copying" else None)
            for stop in reversed(stops)}
        # The throttle has made that call commit a part of its table.
        assert self.db.value("SELECT rows_done FROM snowflake_widenings() "
                             "WHERE tbl = 'at_copying'::regclass") in range(1, ROWS)
        assert reported_as_abandoned(self.db) == []
        for stop, call in self.calls.items():
            call.advance(stop)

    def outcomes(self):
        for call in self.calls.values():
            call.release()
        return {type(call.outcome()) for call in self.calls.values()}

    def write(self, db):
        for orders in self.orders.values():
            orders.write(db)
        assert_rows_are_the_twins(db)

    def assert_both_ways_out(self, server, unavoidable_files=frozenset()):
        """Cancels the widenings in a copy of the database, and finishes them in the original."""
        for connection in [self.db, *(call.connection for call in self.calls.values())]:
            connection.close()

        with server.connect("shop") as db:
            # A rehearsal that does not end has made nothing.
            begun = sorted(table for stop, orders in self.orders.items() if stop != "rehearsal"
                           for table in orders.tables)
            wait_until(lambda: not any(pid for _, pid in widenings(db).values()), "the calls' end")
            assert sorted(widenings(db)) == begun
            assert reported_as_abandoned(db) == [f"table public.{table}" for table in begun]
            self.write(db)

        strategy = "STRATEGY file_copy" if MAJOR >= 15 else ""
        server.connect().execute(f"CREATE DATABASE cancelled TEMPLATE shop {strategy}")
        cancelled, finished = server.connect("cancelled"), server.connect("shop")
        files = files_of_copies(finished)
        for orders in self.orders.values():
            cancel_widening(cancelled, [orders.name])
            widen_online(finished, [orders.name])
        assert dump(server, cancelled, "--schema-only") == self.narrow_dump
        assert_sound(cancelled)
        assert_widened(finished)
        assert swapped_in(finished, files) == set(begun)  # no table has begun again

        for db in (cancelled, finished):
            self.write(db)
            assert leftovers(db) == []
            assert stray_names(db) <= unavoidable_files


def test_a_cancelled_call_can_be_finished_or_removed(fleet):
    server = fleet.server(SETTINGS)
    scene = Scene(server)
    for call in scene.calls.values():
        scene.db.execute("SELECT pg_cancel_backend(%s)", [call.pid])
    assert scene.outcomes() == {errors.QueryCanceled}

    for stop, call in scene.calls.items():
        scene.orders[stop].write(call.connection)
        assert scene.db.rows("SELECT * FROM pg_locks WHERE pid = %s", [call.pid]) == []
    scene.assert_both_ways_out(server)


def test_a_call_whose_backend_is_terminated_can_be_finished_or_removed(fleet):
    server = fleet.server(SETTINGS)
    scene = Scene(server)
    for call in scene.calls.values():
        scene.db.execute("SELECT pg_terminate_backend(%s)", [call.pid])
    assert scene.outcomes() <= {errors.AdminShutdown, errors.OperationalError}
    scene.assert_both_ways_out(server)


def test_a_call_can_be_finished_or_removed_after_a_crash_and_after_a_failover(fleet):
    primary = fleet.server(SETTINGS)
    standby = fleet.standby(primary)
    scene = Scene(primary)
    # PostgreSQL forgets the files that a transaction had made when the server died.
    uncommitted_files = stray_names(scene.db)
    scene.db.execute("SELECT pg_switch_wal()")  # the standby gets what is uncommitted, too
    await_catch_up(primary)

    take_over(primary, standby)
    assert type(None) not in scene.outcomes()
    scene.assert_both_ways_out(standby, uncommitted_files)
    scene.assert_both_ways_out(primary.start(), uncommitted_files)


@pytest.mark.parametrize("wal_level", ["minimal", "replica"])
def test_the_wide_tables_outlast_a_crash_right_after_the_swap(fleet, wal_level):
    server = fleet.server({**SETTINGS, "wal_level": wal_level, "max_wal_senders": 0})
    db, orders = server.connect(), Orders()
    db.execute(GATES + orders.sql)
    orders.hold(db, "swapping").finish()
    orders.write(db)
    server.kill()

    db = server.start().connect()
    assert_widened(db)
    assert_nothing_is_left(db)


@pytest.mark.parametrize("phase", ["copying", "swapping"])
def test_a_crash_empties_the_copy_of_an_unlogged_table_with_the_table(fleet, phase):
    server = fleet.server(SETTINGS)
    db, orders = server.connect(), Orders(kind="UNLOGGED")
    db.execute(GATES + orders.sql)
    call = orders.hold(db, phase)
    db.execute("CHECKPOINT")
    server.kill()
    assert call.outcome()

    db = server.start().connect()
    orders.write(db)
    widen_online(db, ["orders"])
    assert db.value("SELECT count(*) FROM orders") == 2
    assert_widened(db)
    assert_nothing_is_left(db)


@pytest.fixture
def small_server(fleet, monkeypatch):
    """A server whose disk is full while its `marker` exists."""
    server = fleet.blank(SETTINGS).init()
    server.marker = server.data / "disk_is_full"
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(build_library("full_disk", server.folder)))
        return server.start()


def test_a_call_that_finds_the_disk_full_can_be_finished_or_removed(small_server):
    scene = Scene(small_server, STOPS[:-1])  # the commit needs no more room
    small_server.marker.touch()
    assert scene.outcomes() == {errors.DiskFull}
    small_server.marker.unlink()
    scene.assert_both_ways_out(small_server)


def test_a_widening_can_be_removed_while_the_disk_is_still_full(small_server):
    db, orders = small_server.create_database("shop"), Orders()
    db.execute(GATES + orders.sql)
    call = orders.hold(db, "indexing")
    small_server.marker.touch()
    assert isinstance(call.outcome(), errors.DiskFull)

    cancel_widening(small_server.connect("shop"), ["orders"])
    small_server.marker.unlink()  # from 19 on, a read can make a visibility map
    assert_nothing_is_left(db)
    assert_rows_are_the_twins(db)
