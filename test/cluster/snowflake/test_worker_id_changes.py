"""The worker id is the server's, whatever each backend has read of the configuration."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import FROZEN, NOT_PRELOADED, PRELOADED, wait_until
from drawing import NARROW_ID, SNOWFLAKE, Blocked, status, wait_for_lock, worker_id_of
from leasing import await_status, configure, qualified

# Each shows its progress in the sequence `latest`, which is not transactional.
BUSY = {
    "procedure": f"""DO $$ BEGIN LOOP
        PERFORM setval('latest', {SNOWFLAKE}); COMMIT; END LOOP; END $$""",
    "statement": """SELECT count(setval('latest', id))
        FROM (SELECT snowflake_ids(10000000000)) ids (id)""",
}


@contextlib.contextmanager
def drawing(server, statement):
    """Gives a function that returns the worker id of an ID that is drawn after it is called."""
    def next_worker():
        for _ in range(2):
            seen = observer.value("SELECT last_value FROM latest")
            wait_until(lambda: future.done() and future.result()
                       or observer.value("SELECT last_value FROM latest") != seen, "an ID")
        return worker_id_of(observer.value("SELECT last_value FROM latest"))

    observer, busy = server.connect(), server.connect()
    observer.execute("CREATE SEQUENCE latest")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(busy.execute, statement)
        try:
            yield next_worker
        finally:
            busy.cancel()


@pytest.mark.parametrize("statement", BUSY.values(), ids=list(BUSY))
def test_a_busy_backend_issues_the_worker_id_that_the_status_shows(fleet, statement):
    server = fleet.server(NOT_PRELOADED)
    with drawing(server, statement) as next_worker:
        assert next_worker() == 1
        for worker in 2, 3, 1:
            configure(server, worker_id=worker)
            assert status(server.connect(), "worker_id") == worker
            assert next_worker() == worker


def test_a_statement_gives_up_the_ids_that_it_holds_under_the_old_worker_id(fleet):
    server = fleet.server(clock=FROZEN)  # so that they do not expire
    paused, other = server.connect(), server.connect()
    other.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(paused.rows, f"""
            SELECT CASE WHEN n = 1000 THEN pg_advisory_lock(1) END, {SNOWFLAKE}
            FROM generate_series(1, 1000) n""")
        wait_for_lock(other, paused, future)
        configure(server, worker_id=2)
        assert status(server.connect(), "worker_id") == 2
        other.execute("SELECT pg_advisory_unlock(1)")
    assert [worker_id_of(id) for _, id in future.result()[-2:]] == [1, 2]


def test_a_connection_takes_a_new_worker_id_within_the_millisecond_of_its_last_id(fleet):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    connection.draw(SNOWFLAKE, 3)
    configure(server, worker_id=2)
    wait_until(lambda: connection.value("SHOW pg_snowflake.worker_id") == "2", "the reload")
    assert worker_id_of(connection.value(f"SELECT {SNOWFLAKE}")) == 2


def test_a_preloading_server_changes_its_worker_id_though_nobody_looks(fleet):
    server = fleet.server(PRELOADED)
    with drawing(server, BUSY["procedure"]) as next_worker:
        assert next_worker() == 1
        configure(server, worker_id=2)
        wait_until(lambda: next_worker() == 2, "the new worker id", 20)


def test_a_busy_backend_follows_the_server_from_lease_to_lease(fleet, etcd):
    server = fleet.server({**PRELOADED, **qualified({"lease_window": "1h"})})
    with drawing(server, BUSY["statement"]) as next_worker:
        for worker, settings in [
                (910, {"worker_id": None, "coordinator": etcd.url, "worker_pool": "910"}),
                (911, {"worker_pool": "911"}), (2, {"worker_id": 2, "coordinator": None})]:
            configure(server, **settings)
            await_status(server, worker_id=worker)
            assert next_worker() == worker


@pytest.mark.parametrize("reload_at", ["+0", "-3600"])
def test_a_backend_that_missed_a_reload_does_not_bring_the_old_worker_id_back(fleet, reload_at):
    server = fleet.server(NOT_PRELOADED, clock="+0")
    holder, late = server.connect(), server.connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(late.execute, f"""DO $$ BEGIN
            PERFORM pg_advisory_lock(1);
            CREATE TABLE drawn AS SELECT snowflake_worker({SNOWFLAKE}); END $$""")
        wait_until(lambda: holder.rows("SELECT FROM pg_locks WHERE NOT granted"), "the wait")

        # The clock goes back, and so cannot tell which reading is the later one.
        server.set_clock(reload_at)
        configure(server, worker_id=2)
        assert status(holder, "worker_id") == 2
        server.set_clock("-3600")
        holder.execute("SELECT pg_advisory_unlock(1)")
        future.result()
    assert holder.column("TABLE drawn") == [2]


@pytest.mark.parametrize("draw_at", ["+0", "-3600"])
def test_a_reload_takes_effect_after_the_clock_has_gone_back(fleet, draw_at):
    server = fleet.server(NOT_PRELOADED, clock="+0")
    server.set_clock(draw_at)
    server.connect().draw(SNOWFLAKE)
    server.set_clock("-3600")
    for worker in 2, 3:
        configure(server, worker_id=worker)
        assert status(server.connect(), "worker_id") == worker


def test_a_parallel_worker_does_not_bring_its_leader_s_old_worker_id_back(fleet):
    server = fleet.server({**NOT_PRELOADED, "parallel_leader_participation": "off"})
    holder, late = server.connect(), server.connect()
    holder.execute("""CREATE FUNCTION look() RETURNS bigint PARALLEL SAFE LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT max(worker_id) FROM snowflake_status); END'""")
    holder.execute("SELECT pg_advisory_lock(1)")
    late.execute("SELECT set_config(name, 'on', false) FROM pg_settings "
                 "WHERE name IN ('force_parallel_mode', 'debug_parallel_query')")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(late.execute, "SELECT pg_advisory_lock(1); SELECT look()")
        wait_until(lambda: holder.rows("SELECT FROM pg_locks WHERE NOT granted"), "the wait")
        configure(server, worker_id=2)
        assert status(server.connect(), "worker_id") == 2
        holder.execute("SELECT pg_advisory_unlock(1)")
        cursor = future.result()
    assert cursor.nextset() and cursor.fetchall() == [(2,)]


def test_new_connections_do_not_undo_a_later_reading_of_the_file(fleet):
    server = fleet.server(NOT_PRELOADED)
    idle = server.connect()
    configure(server, worker_id=2)
    server.settings["pg_snowflake.worker_id"] = 3
    server.write_settings()  # with no reload, so the postmaster stays at 2
    assert status(idle, "worker_id") == 3
    assert status(server.connect(), "worker_id") == 3


def test_a_connection_with_settings_of_its_own_does_not_change_the_server_s(fleet):
    server = fleet.server(NOT_PRELOADED)
    honest = server.connect()
    honest.draw(SNOWFLAKE)
    assert status(server.connect(options="-c pg_snowflake.worker_id=7"), "worker_id") == 1
    assert honest.draw(f"snowflake_worker({SNOWFLAKE})") == [1]


def test_a_running_statement_goes_by_the_server_s_max_drift(fleet):
    server = fleet.server(qualified({"max_drift": 0}), clock=FROZEN)
    blocked = Blocked(server, server.connect(), f"SELECT {NARROW_ID} FROM generate_series(1, 100)")
    configure(server, max_drift="1s")
    status(server.connect(), "worker_id")
    assert len(blocked.result()) == 100


def test_a_busy_backend_stops_when_the_worker_id_is_taken_away(fleet):
    server = fleet.server()
    with drawing(server, BUSY["statement"]) as next_worker:
        assert next_worker() == 1
        configure(server, worker_id=None)
        assert status(server.connect(), "worker_id") is None
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="is not set"):
            next_worker()
