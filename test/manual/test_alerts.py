"""The manual's alert query gives a row whenever inserts fail, and none on a healthy server."""

import psycopg
import pytest

from binding import PRELOADED
from leasing import await_status, configure
from manual import code_blocks
from shards import attach, create_orders, insert, start_server

[ALERTS] = [block for block in code_blocks("docs/recipes.md") if "snowflake_status" in block]
NO_WORKER = ("layout default", "has no worker id")
NO_LEASE = ("layout default", "has a lease that is not held")
MISFIT = ("column orders.id", "has a layout that the worker id does not fit")
HALVES = {"worker_id": None, "datacenter_id": 1, "machine_id": 9}


def alerts(server):
    """As a monitoring role sees them, on a connection that has not loaded the library."""
    with server.connect(options="-c role=pg_monitor") as connection:
        return set(connection.rows(ALERTS))


def create_snowflake_orders(server, layout="default"):
    db = server.connect()
    db.execute(f"CREATE TABLE orders (id bigint DEFAULT snowflake_id('{layout}'))")
    return db


def assert_inserts_fail(db):
    with pytest.raises(psycopg.Error):
        insert(db)


@pytest.fixture
def server(fleet):
    return start_server(fleet)


@pytest.mark.parametrize("layout, settings", [
    ("default", {}), ("default", HALVES), ("js53", {"worker_id": 31}), ("mastodon", HALVES),
])
def test_a_healthy_server_gives_no_row(server, layout, settings):
    configure(server, **settings)
    db = create_snowflake_orders(server, layout)
    assert alerts(server) == set()
    db.execute("CREATE TABLE tickets (id serial); SELECT segment_nextval('tickets_id_seq')")
    insert(db)
    assert alerts(server) == set()


@pytest.mark.parametrize("settings", [
    {"worker_id": None},
    {"worker_id": None, "datacenter_id": 1},
    {"machine_id": 2},
    {"worker_id": 1024},
], ids=["unset", "one half", "conflict", "too wide"])
def test_a_server_with_no_usable_worker_id_gives_a_row(server, settings):
    configure(server, **settings)
    db = create_snowflake_orders(server)
    assert NO_WORKER in alerts(server)
    assert_inserts_fail(db)


@pytest.mark.parametrize("layout, settings", [
    ("js53", {"worker_id": 32}),
    ("tsid", HALVES),
    ("time=41 datacenter=7 machine=3 sequence=12 unit=1ms epoch=2020-01-01", HALVES),
], ids=["too wide", "no split", "another split"])
def test_a_key_whose_layout_the_worker_id_does_not_fit_gives_a_row(server, layout, settings):
    """The last two share the status row of `default`, which is healthy."""
    configure(server, **settings)
    db = create_snowflake_orders(server, layout)
    db.execute("SELECT snowflake_id()")
    assert alerts(server) == {MISFIT}
    assert_inserts_fail(db)


def test_a_leased_id_that_is_too_wide_gives_a_row_once_a_draw_has_failed(clones, etcd):
    server = clones.start(etcd.url, at=None, lease_window="1min")
    await_status(server, lease_state="held")
    assert_inserts_fail(create_snowflake_orders(server, "js53"))
    assert alerts(server) == {("layout js53", "has no worker id")}


@pytest.mark.parametrize("settings, expected", [
    ({}, {NO_WORKER, NO_LEASE}),
    ({"preload": ""}, {NO_WORKER, NO_LEASE}),
    ({"worker_id": 1}, {NO_WORKER}),
], ids=["no lease yet", "not preloaded", "conflict"])
def test_a_coordinator_that_gives_no_id_gives_a_row(clones, closed_url, settings, expected):
    server = clones.start(closed_url, at=None, **settings)
    assert alerts(server) == expected
    assert_inserts_fail(create_snowflake_orders(server))


def test_a_server_with_a_lease_and_its_standby_give_no_row(fleet, clones, etcd):
    server = clones.start(etcd.url, at=None, lease_window="1min")
    await_status(server, lease_state="held")
    insert(create_snowflake_orders(server))
    assert alerts(server) == alerts(fleet.standby(server)) == set()


@pytest.mark.parametrize("layout, problem", [
    ("baidu", "runs out"), ("time=41 sequence=12 unit=1ms epoch=2999-01-01", "has not begun"),
])
def test_a_layout_outside_its_time_gives_a_row(server, layout, problem):
    assert_inserts_fail(create_snowflake_orders(server, layout))
    assert (f"layout {layout}", problem) in alerts(server)


def test_ids_that_are_further_ahead_than_max_drift_give_a_row(server):
    configure(server, on_clock_regression="error")
    db = create_snowflake_orders(server)
    db.execute("SELECT snowflake_advance(snowflake_max_id(now() + interval '1 hour'))")
    assert_inserts_fail(server.restart().connect())
    assert alerts(server) == {("layout default", "is ahead of the clock")}


def test_a_bound_key_gives_a_row_once_the_library_is_not_preloaded(fleet):
    server = start_server(fleet, **PRELOADED)
    server.connect().execute(
        "CREATE TABLE orders (id bigserial); SELECT snowflake_bind('orders_id_seq')")
    assert alerts(server) == set()
    server.settings["shared_preload_libraries"] = ""
    assert_inserts_fail(server.restart().connect())
    assert alerts(server) == {("column orders.id", "is bound, but the library is not preloaded")}


def test_a_full_column_gives_a_row(server):
    db = server.connect()
    db.execute("CREATE SEQUENCE s START 2147483648; "
               "CREATE TABLE orders (id integer DEFAULT nextval('s'))")
    assert_inserts_fail(db)
    assert alerts(server) == {("column orders.id", "nears the end of column public.orders.id")}


def test_a_sequence_that_cannot_reach_its_store_gives_a_row(server, redis, closed_url, key):
    db = server.connect()
    create_orders(db, redis.url)
    attach(db, key)
    assert alerts(server) == set()

    db.execute(f"ALTER SERVER t1 OPTIONS (SET url '{closed_url}')")
    configure(server, draw_timeout="200ms")
    assert_inserts_fail(db)
    assert alerts(server) == {("sequence orders_id_seq", "has a store that is down")}

    db.execute("DELETE FROM snowflake_internal.segment_attachment")
    assert_inserts_fail(db)
    assert ("sequence orders_id_seq", "is parked but not attached") in alerts(server)


def test_a_role_that_may_not_see_the_status_gets_an_error_and_not_silence(server):
    db = server.connect()
    db.execute("CREATE ROLE clerk; SET ROLE clerk")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(ALERTS)
