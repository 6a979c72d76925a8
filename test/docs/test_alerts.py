"""The manual's monitoring reports whatever makes inserts fail, and nothing on a healthy server.

Each state is shown both to the alert query and to Prometheus's exporter and rules.
"""

import subprocess

import psycopg
import pytest

from cluster import PRELOADED, Fleet, wait_until
from exporter import RULES, assert_firing, scrape
from leasing import await_status, configure, frozen, status
from manual import code_blocks, example
from services import Etcd, Proxy
from services.etcd import encode
from shards import attach, create_orders, insert, set_up, start_server

PAGE = "docs/operations.md"
ALERTS = example(PAGE, "has no worker id")
NO_WORKER = ("layout default", "has no worker id")
NO_LEASE = ("layout default", "has a lease that is not held")
MISFIT = ("column orders.id", "has a layout that the worker id does not fit")
HALVES = {"worker_id": None, "datacenter_id": 1, "machine_id": 9}


def monitored(server):
    server.connect().execute(example(PAGE, "CREATE ROLE").sql)
    return server


def alerts(server, dbname="postgres"):
    """As the monitoring role sees them, on a connection that has not loaded the library."""
    with server.connect(dbname, "prometheus") as connection:
        return set(connection.rows(ALERTS.sql))


def assert_prometheus_fires(server, *names, **labels):
    samples = scrape(server)
    assert samples["pg_exporter_last_scrape_error"] == "0"
    assert_firing([samples], names, **labels)


def assert_healthy(server):
    assert alerts(server) == set()
    assert_prometheus_fires(server)


def create_snowflake_orders(server, layout="default"):
    db = server.connect()
    db.execute(f"CREATE TABLE orders (id bigint DEFAULT snowflake_id('{layout}'))")
    return db


def assert_inserts_fail(db):
    with pytest.raises(psycopg.Error):
        insert(db)


@pytest.fixture(scope="module")
def stopped_server():
    with Fleet() as fleet:
        server = monitored(start_server(fleet))
        server.stop()
        yield server


@pytest.fixture
def server(fleet, stopped_server):
    return fleet.blank(stopped_server.settings).copy_data(stopped_server.data).start()


@pytest.mark.parametrize("layout, settings", [
    ("default", {}), ("default", HALVES), ("js53", {"worker_id": 31}), ("mastodon", HALVES),
])
def test_a_healthy_server_gives_no_row(server, layout, settings):
    configure(server, **settings)
    db = create_snowflake_orders(server, layout)
    assert alerts(server) == set()
    db.execute("CREATE TABLE tickets (id serial); SELECT segment_nextval('tickets_id_seq')")
    insert(db)
    assert_healthy(server)


def test_monitoring_draws_nothing_and_waits_for_no_table(server):
    db = create_snowflake_orders(server)
    db.execute("CREATE TABLE tickets (id serial); SELECT segment_nextval('tickets_id_seq')")
    state = "SELECT values_left, last_value, is_called FROM segment_status, snowflake_ceiling"
    before = db.rows(state)
    with db.transaction():
        db.execute("LOCK orders, tickets")
        assert_healthy(server)
    assert db.rows(state) == before


def test_a_locked_sequence_does_not_silence_the_other_alerts(server):
    configure(server, worker_id=None)
    db = server.connect()
    db.execute("CREATE SEQUENCE s; ALTER ROLE prometheus SET lock_timeout = '10ms'")
    with db.transaction():
        db.execute("ALTER SEQUENCE s RESTART")
        assert_firing([scrape(server)], ["NoWorkerId", "NotMonitored"])


def test_a_server_that_uses_only_segments_needs_no_worker_id(server):
    configure(server, worker_id=None)
    server.connect().execute("CREATE SEQUENCE s; SELECT segment_nextval('s')")
    assert_prometheus_fires(server)


def test_a_standby_needs_a_worker_id_only_once_it_generates(fleet, server):
    insert(create_snowflake_orders(server))
    standby = fleet.standby(server, {"pg_snowflake.worker_id": None})
    assert_healthy(standby)
    configure(standby, standby_ids="on")
    assert alerts(standby) == {NO_WORKER}
    assert_prometheus_fires(standby, "NoWorkerId")


@pytest.mark.parametrize("settings, firing", [
    ({"worker_id": None}, ["NoWorkerId"]),
    ({"worker_id": None, "datacenter_id": 1}, ["NoWorkerId"]),
    ({"machine_id": 2}, ["NoWorkerId"]),
    ({"worker_id": 1024}, ["NoWorkerId", "WorkerIdDoesNotFit"]),
], ids=["unset", "one half", "conflict", "too wide"])
def test_a_server_with_no_usable_worker_id_gives_a_row(server, settings, firing):
    configure(server, **settings)
    db = create_snowflake_orders(server)
    assert NO_WORKER in alerts(server)
    assert_prometheus_fires(server, *firing)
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
    assert_prometheus_fires(server, "WorkerIdDoesNotFit")
    assert_inserts_fail(db)


def test_a_leased_id_that_is_too_wide_gives_a_row_once_a_draw_has_failed(clones, etcd):
    server = monitored(clones.start(etcd.url, at=None, lease_window="1min"))
    await_status(server, lease_state="held")
    assert_inserts_fail(create_snowflake_orders(server, "js53"))
    assert alerts(server) == {("layout js53", "has no worker id")}
    assert_prometheus_fires(server, "NoWorkerId", layout="js53")


@pytest.mark.parametrize("settings, expected, firing", [
    ({}, {NO_WORKER, NO_LEASE}, ["NoWorkerId", "CoordinatorDown"]),
    ({"preload": ""}, {NO_WORKER, NO_LEASE}, ["NoWorkerId"]),
    ({"worker_id": 1}, {NO_WORKER}, ["NoWorkerId"]),
], ids=["no lease yet", "not preloaded", "conflict"])
def test_a_coordinator_that_gives_no_id_gives_a_row(clones, closed_url, settings, expected, firing):
    server = monitored(clones.start(closed_url, at=None, **settings))
    assert_inserts_fail(create_snowflake_orders(server))
    assert alerts(server) == expected
    assert_prometheus_fires(server, *firing)


def test_a_server_with_a_lease_and_its_standby_give_no_row(fleet, clones, etcd):
    server = monitored(clones.start(etcd.url, at=None, lease_window="1min"))
    await_status(server, lease_state="held")
    insert(create_snowflake_orders(server))
    assert_healthy(server)
    assert_healthy(fleet.standby(server))


def test_a_lease_that_is_not_renewed_is_reported_before_it_ends(clones, etcd):
    with Proxy(etcd) as proxy:
        server = monitored(clones.start(etcd.url_through(proxy), lease_window="1min"))
        await_status(server, lease_state="held")
    server.set_clock(frozen(35))
    await_status(server, lease_state="renewing")
    assert alerts(server) == {NO_LEASE}
    assert_prometheus_fires(server, "CoordinatorDown")

    server.set_clock(frozen(50))
    assert_prometheus_fires(server, "CoordinatorDown", "LeaseEnding")
    insert(create_snowflake_orders(server))


def test_an_etcd_that_is_half_full_gives_a_row(clones, key):
    with Etcd(flags=["--quota-backend-bytes", 4 << 20]) as etcd:
        for _ in range(44):
            etcd.call("kv/put", {"key": encode("ballast"), "value": encode("x" * 50_000)})
        wait_until(lambda: int(etcd.call("maintenance/status", {})["dbSize"]) > 2 << 20, "the size")
        server = monitored(clones.start(etcd.url, at=None, lease_window="1min"))
        wait_until(lambda: status(server, "store_warning"), "the warning")
        assert alerts(server) == {("layout default", "has a store that warns")}
        assert_prometheus_fires(server, "StoreFilling")

        configure(server, coordinator=None, worker_id=1)
        db = server.connect()
        set_up(db, key, etcd.url)
        insert(db)
        assert alerts(server) == {("sequence orders_id_seq", "has a store that warns")}
        assert_prometheus_fires(server, "StoreFilling", store="t1")


@pytest.mark.parametrize("layout, problem, firing", [
    ("baidu", "runs out", ["LayoutOutOfTime", "KeyNearLimit"]),
    ("time=41 sequence=12 unit=1ms epoch=2999-01-01", "has not begun", ["LayoutOutOfTime"]),
])
def test_a_layout_outside_its_time_gives_a_row(server, layout, problem, firing):
    assert_inserts_fail(create_snowflake_orders(server, layout))
    assert (f"layout {layout}", problem) in alerts(server)
    assert_prometheus_fires(server, *firing)


def test_ids_that_are_further_ahead_than_max_drift_give_a_row(server):
    configure(server, on_clock_regression="error")
    db = create_snowflake_orders(server)
    db.execute("SELECT snowflake_advance(snowflake_max_id(now() + interval '1 hour'))")
    assert_inserts_fail(server.restart().connect())
    assert alerts(server) == {("layout default", "is ahead of the clock")}
    assert_prometheus_fires(server, "AheadOfClock")


def test_a_bound_key_gives_a_row_once_the_library_is_not_preloaded(server):
    server.settings.update(PRELOADED)
    server.restart().connect().execute(
        "CREATE TABLE orders (id bigserial); SELECT snowflake_bind('orders_id_seq')")
    assert_healthy(server)
    server.settings["shared_preload_libraries"] = ""
    assert_inserts_fail(server.restart().connect())
    assert alerts(server) == {("column orders.id", "is bound, but the library is not preloaded")}
    assert_prometheus_fires(server, "NotPreloaded")


def test_a_full_column_gives_a_row(server):
    db = server.connect()
    db.execute("CREATE SEQUENCE s START 2147483648; "
               "CREATE TABLE orders (id integer DEFAULT nextval('s'))")
    assert_inserts_fail(db)
    ALERTS.check(server, user="prometheus")
    assert_prometheus_fires(server, "KeyNearLimit", key="orders.id")


def test_a_sequence_that_cycles_and_a_column_with_two_generators_give_no_row(server):
    server.connect().execute("""
        CREATE SEQUENCE weekdays MAXVALUE 7 START 7 CYCLE;
        CREATE SEQUENCE a;
        CREATE SEQUENCE b;
        CREATE TABLE orders (id integer DEFAULT nextval('a') + nextval('b'))""")
    assert_healthy(server)


def test_a_draw_that_waits_for_standbys_gives_a_row(server, pool):
    configure(server, min_standbys=1)
    db = server.connect()
    db.execute("CREATE SEQUENCE s")
    draw = pool.submit(db.value, "SELECT segment_nextval('s')")
    try:
        wait_until(lambda: alerts(server) == {("sequence s", "waits for standbys")}, "the row")
        assert_prometheus_fires(server, "WaitingForStandbys")
    finally:
        configure(server, min_standbys=0)
    assert draw.result() == 1


def test_a_sequence_that_cannot_reach_its_store_gives_a_row(server, redis, closed_url, key):
    db = server.connect()
    create_orders(db, redis.url)
    attach(db, key)
    assert_healthy(server)

    db.execute(f"ALTER SERVER t1 OPTIONS (SET url '{closed_url}')")
    configure(server, draw_timeout="200ms")
    assert_inserts_fail(db)
    assert alerts(server) == {("sequence orders_id_seq", "has a store that is down")}
    down = scrape(server)
    assert_inserts_fail(db)
    assert_firing([down, scrape(server)], ["StoreDown"], store="t1")
    assert_firing([down], [])  # An idle sequence does not learn that its store is back.

    db.execute("DELETE FROM snowflake_internal.segment_attachment")
    assert_inserts_fail(db)
    assert ("sequence orders_id_seq", "is parked but not attached") in alerts(server)
    assert_prometheus_fires(server, "SequenceNotAttached")


def test_several_databases_are_watched_and_one_has_the_extension_in_a_schema(server):
    server.connect().execute("CREATE DATABASE shop")
    shop = server.connect("shop")
    shop.execute("CREATE SCHEMA ids; CREATE EXTENSION pg_snowflake SCHEMA ids")
    for db in shop, server.connect():
        db.execute("CREATE TABLE orders (id serial)")
    shop.execute("SELECT setval('orders_id_seq', 2000000000)")
    flags = ["--auto-discover-databases", "--include-databases=shop"]
    assert_firing([scrape(server, *flags)], ["NotMonitored"], datname="shop")

    shop.execute(example(PAGE, "GRANT USAGE").sql)
    assert_firing([scrape(server, *flags)], ["KeyNearLimit"], datname="shop")
    assert_firing([scrape(server, dbname="shop")], ["KeyNearLimit"], datname="shop")
    assert alerts(server, "shop") == {
        ("column public.orders.id", "nears the end of column public.orders.id")}


def test_a_role_that_may_not_see_the_status_gets_an_error_and_not_silence(server):
    db = server.connect()
    db.execute("CREATE ROLE clerk; SET ROLE clerk")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(ALERTS.sql)
    db.execute("RESET ROLE; REVOKE pg_monitor FROM prometheus")
    assert_firing([scrape(server)], ["NotMonitored"])


def test_prometheus_accepts_the_pages_configuration(tmp_path):
    [configuration] = code_blocks(PAGE, "yaml")
    (tmp_path / "prometheus.yml").write_text(configuration)
    (tmp_path / "pg_snowflake_alerts.yaml").symlink_to(RULES)
    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], check=True)
