"""Setting up, operating and monitoring leases."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors, sql

from cluster import wait_until
from drawing import assert_distinct
from leasing import (
    await_error, await_status, configure, draw, draw_now, frozen, lease_worker, moment, qualified,
    query, record, refusal, status, time_of, waits_in_extension, worker_of,
)
from services import HOST


def test_restart_keeps_the_id_and_starts_above_its_old_window(etcd, clones):
    server = clones.start(etcd.url, worker_pool=clones.first + 2, lease_window="5s")
    before = draw(server)
    server.stop()
    assert record(etcd, clones.first + 2)["released"] == "1"

    server.settings.update(qualified({"worker_pool": clones.pool(4)}))
    after = draw(server.start())
    assert worker_of(after) == worker_of(before)
    assert time_of(server, after[0]) >= moment(5)


def test_without_reuse_each_start_takes_a_new_id_until_none_is_left(etcd, clones):
    server = clones.start(etcd.url, pool=2, worker_reuse="off")
    for turn in range(2):
        assert worker_of(draw(server)) == clones.first + turn
        server.stop()
        server.set_clock(frozen(3600 * (turn + 1)))
        server.start()
    await_error(server, "worker_reuse is off")
    error = refusal(server, errors.ConfigurationLimitExceeded)
    assert "have been used" in error.message_detail and "worker_reuse on" in error.message_hint


def test_reload_turns_leasing_on_and_off(etcd, clones):
    server = clones.start(None, worker_id=1000)
    static = draw_now(server)
    assert status(server, "lease_state") is None

    configure(server, worker_id=None, coordinator=etcd.url)
    leased = draw(server)
    assert worker_of(leased) == clones.first

    configure(server, worker_id=1000, coordinator=None)
    wait_until(lambda: record(etcd, clones.first)["released"] == "1", "the release")
    again = draw_now(server)
    assert worker_of(static + again) == 1000
    assert static + leased + again == sorted({*static, *leased, *again})


def test_coordinator_conflicts_with_a_static_id(etcd, clones):
    server = clones.start(etcd.url, worker_id=1)
    assert "coordinator and pg_snowflake.worker_id are both" in refusal(server).message_primary
    configure(server, worker_id=None, machine_id=1)
    assert "coordinator and pg_snowflake.machine_id are both" in refusal(server).message_primary
    assert status(server, "worker_source") == "conflict"
    assert etcd.read(f"workers/{clones.first}") is None


def test_datacenter_leases_its_machine_ids_under_the_whole_id(etcd, clones):
    server = clones.start(etcd.url, datacenter_id=30, worker_pool="7-1023")
    ids = draw(server)
    assert query(server, "SELECT ARRAY[datacenter_id, machine_id] FROM snowflake_decode(%s)",
                 ids[:1]) == [[30, 7]]

    whole = draw(clones.start(etcd.url, worker_pool="967-968"))
    assert_distinct(ids, whole)
    assert worker_of(whole) == 968

    configure(server, worker_pool="32-63")
    await_error(server, "no machine id")


def test_datacenter_refuses_a_layout_that_would_spell_another_servers_id(etcd, clones):
    # Machine 0 of datacenter 31 leases worker id 992, but in this layout it would be 248.
    layout = "time=41 datacenter=7 machine=3 sequence=12 unit=1ms epoch=2020-01-01"
    server = clones.start(etcd.url, datacenter_id=31, worker_pool="0")
    draw(server)
    assert "cannot lease a machine id" in refusal(server, layout=layout).message_primary
    assert "no datacenter field" in refusal(server, layout="leaf").message_primary


def test_leased_id_too_wide_for_the_layout_is_an_error(etcd, clones):
    server = clones.start(etcd.url)
    draw(server)
    assert "worker_pool" in refusal(server, errors.NumericValueOutOfRange, "js53").message_hint


def test_leasing_needs_preloading(etcd, clones):
    server = clones.start(etcd.url, preload="")
    assert "shared_preload_libraries" in refusal(server).message_hint
    assert status(server, "lease_state") == "not preloaded"


def test_status_and_log_follow_the_lease(etcd, clones, closed_url):
    server = clones.start(closed_url, lease_window="10s")
    address = closed_url.split("/")[2]
    await_error(server, address)
    columns = "ARRAY[worker_source, lease_state, worker_id::text, lease_until::text]"
    assert status(server, columns) == ["coordinator", "acquiring", None, None]
    assert address in refusal(server).message_detail
    assert server.log().count("could not lease a worker id") == 1
    assert len(draw_now(server, 5, "mastodon")) == 5  # which has no worker field

    configure(server, coordinator=etcd.url)
    await_status(
        server, lease_state="held", worker_id=clones.first, lease_until=moment(10), last_error=None)
    wait_until(lambda: f"leased worker id {clones.first}" in server.log(), "the log entry")


def test_first_caller_waits_for_the_first_lease(etcd, clones):
    etcd.pause()
    try:
        server = clones.start(None)
        with server.connect() as connection, ThreadPoolExecutor() as threads:
            pid = connection.info.backend_pid
            configure(server, coordinator=etcd.url)
            ids = threads.submit(connection.draw, "snowflake_nextval()")
            wait_until(lambda: ids.done() or waits_in_extension(server, pid), "the wait")
            etcd.resume()
    finally:
        etcd.resume()
    assert worker_of(ids.result()) == clones.first


def test_wait_for_a_lease_can_be_cancelled(clones, silent_url):
    server = clones.start(silent_url, at=None)
    with server.connect() as connection:
        connection.execute("SET statement_timeout = '200ms'")
        with pytest.raises(errors.QueryCanceled):
            connection.draw("snowflake_nextval()")


@pytest.mark.parametrize("url", ["closed_url", "silent_url"])
def test_server_starts_and_stops_without_its_store(clones, request, url):
    server = clones.start(request.getfixturevalue(url), at=None)
    lease_worker(server)
    assert status(server, "lease_state") == "acquiring"
    server.stop()
    assert "database system is shut down" in server.log()


def test_server_stops_though_its_release_gets_no_answer(etcd, clones):
    server = clones.start(etcd.url, at=None)
    draw(server)
    etcd.pause()
    try:
        server.stop()
    finally:
        etcd.resume()
    assert "database system is shut down" in server.log()


def test_terminated_worker_comes_back_and_leases_again(etcd, clones):
    server = clones.start(etcd.url, at=None)
    before = draw(server)
    worker = lease_worker(server)
    query(server, "SELECT pg_terminate_backend(%s)", [worker])
    wait_until(lambda: lease_worker(server) != worker, "a new worker")
    after = draw(server)
    assert worker_of(after) == worker_of(before)
    assert min(after) > max(before)


def test_lease_is_taken_again_after_a_backend_crashes(etcd, clones):
    server = clones.start(etcd.url, at=None)
    before = draw(server)
    server.kill_backend(server.connect().info.backend_pid)
    assert min(draw(server)) > max(before)


def test_error_says_so_when_there_is_no_room_for_the_worker(etcd, clones):
    server = clones.create(etcd.url)
    server.settings["max_worker_processes"] = 0
    assert "max_worker_processes" in refusal(server.start()).message_hint


def alter_system(connection, value, name="pg_snowflake.coordinator"):
    connection.execute(sql.SQL(f"ALTER SYSTEM SET {name} = {{}}").format(value))


def test_bad_settings_are_refused_when_they_are_set(etcd, clones):
    server = clones.start(etcd.url)
    with server.connect() as connection:
        for url, reason in [
            (f"{HOST}:2181", "Begin it with zookeeper://"), (f"http://{HOST}:1", "write etcd://"),
            ("etcd:///ids", "host"), (f"rediss://{HOST}:1/0", "Redis cannot"),
            (f"zookeeper://{HOST}:99999/ids", "port"), (f"redis://{HOST}:1/0", "Redis cannot"),
        ]:
            with pytest.raises(errors.InvalidParameterValue, match=reason):
                alter_system(connection, url)
        for name in "coordinator", "worker_pool":
            with pytest.raises(errors.InvalidParameterValue) as refused:
                alter_system(connection, "x" * 1_000_000, f"pg_snowflake.{name}")
            assert len(str(refused.value)) < 300
        for name, value in [("worker_pool", "5-1"), ("worker_pool", ""), ("lease_window", "0")]:
            with pytest.raises(errors.InvalidParameterValue, match=name):
                alter_system(connection, value, f"pg_snowflake.{name}")

    # A bad line in the file leaves the old URL in force.
    configure(server, coordinator="etcd://")
    assert query(server, "SHOW pg_snowflake.coordinator") == [etcd.url]
    assert worker_of(draw(server)) == clones.first


def test_only_superusers_read_the_coordinator(etcd, clones):
    server = clones.start(etcd.url)
    server.connect().execute("CREATE ROLE app LOGIN")
    with server.connect(user="app") as app:
        with pytest.raises(errors.InsufficientPrivilege):
            app.execute("SHOW pg_snowflake.coordinator")
        assert app.rows("SELECT FROM pg_settings WHERE name = 'pg_snowflake.coordinator'") == []
