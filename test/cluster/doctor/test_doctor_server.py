"""What the doctor finds in a server, its standbys, its sources and its stores."""

import psycopg
import pytest

from cluster import NOT_PRELOADED, PRELOADED, wait_until
from doctoring import Patient, monitored
from leasing import await_status, configure, frozen
from releases import CURRENT, current_installation, folders_of
from services import Etcd, Proxy
from services.etcd import encode
from shards import PASSWORD, Unreachable, attach, insert, set_up

NO_WORKER_ID = ("error", "server", "has no worker id")
LIBRARIES = "setting shared_preload_libraries"
HALVES = {"worker_id": None, "datacenter_id": 1, "machine_id": 9}
BOUND = """
    CREATE TABLE orders (id bigserial PRIMARY KEY);
    SELECT snowflake_bind('orders_id_seq');
    INSERT INTO orders DEFAULT VALUES;
"""


def create_orders(patient, layout="default"):
    patient.run(f"CREATE TABLE orders (id bigint DEFAULT snowflake_id('{layout}'))")


def files_of(server):
    return {path: path.stat().st_mtime_ns for path in server.data.glob("pg_snowflake*")}


@pytest.mark.parametrize("settings", [{}, {"datacenter_id": 1}])
def test_a_server_needs_a_worker_id_only_for_snowflake_keys(patient, settings):
    configure(patient.server, worker_id=None, **settings)
    patient.run("CREATE SEQUENCE s; SELECT segment_nextval('s')")
    patient.assert_finds()
    create_orders(patient)
    patient.assert_cures(NO_WORKER_ID)


def test_without_alter_system_the_remedy_is_a_line_of_the_configuration(patient):
    configure(patient.server, worker_id=None)
    create_orders(patient)
    (patient.server.data / "postgresql.auto.conf").chmod(0o400)
    [finding] = patient.assert_finds(NO_WORKER_ID)
    (patient.server.data / "line.conf").write_text(finding.remedy)
    patient.server.configure({"include": "line.conf"})
    patient.assert_finds()


def test_a_worker_id_must_be_given_once_and_fit_each_layout(patient):
    misfit = ("error", "layout js53", "has no room for the worker id")
    create_orders(patient, "js53")
    configure(patient.server, machine_id=2)
    patient.assert_finds(NO_WORKER_ID)
    configure(patient.server, **HALVES)
    patient.assert_finds(misfit)
    configure(patient.server, worker_id=32, datacenter_id=None, machine_id=None)
    patient.assert_cures(misfit)


@pytest.mark.parametrize("layout, problem", [
    ("baidu", "runs out"), ("time=41 sequence=12 unit=1ms epoch=2999-01-01", "has not begun")])
def test_a_layout_outside_its_time_is_found(patient, layout, problem):
    create_orders(patient, layout)
    patient.assert_finds(("error", f"layout {layout}", problem))


def test_settings_that_endanger_or_stop_segments_are_mended(patient):
    patient.server.configure({"fsync": "off"})
    configure(patient.server, segment_margin=0, min_standbys=1)
    patient.assert_cures(("error", "setting fsync", "is off"))
    patient.run("CREATE SEQUENCE s; SELECT segment_bind('s')")
    patient.assert_cures(("error", "setting pg_snowflake.min_standbys", "cannot be met"),
                         ("warning", "setting pg_snowflake.segment_margin", "is 0"))


def test_a_password_in_the_configuration_is_found_and_not_shown(patient, closed_url):
    configure(patient.server, coordinator=closed_url.replace("://", f"://ids:{PASSWORD}@"))
    findings = patient.assert_finds(("error", "setting pg_snowflake.coordinator", "has a password"))
    assert PASSWORD not in str(findings) and "postgresql.conf" in findings[0].problem


def test_preloading_is_watched_before_and_after_the_restart_that_loses_it(fleet):
    patient = monitored(server := fleet.server(PRELOADED))
    patient.run(BOUND)
    server.configure({"shared_preload_libraries": "plpgsql"})
    patient.assert_cures(("warning", LIBRARIES, "will lack pg_snowflake after a restart"))

    patient.run("ALTER SYSTEM RESET ALL")
    server.restart()
    files = files_of(server)
    lacks = ("error", LIBRARIES, "lacks pg_snowflake")
    [finding] = patient.assert_finds(lacks)
    assert files_of(server) == files

    patient.run(f"{finding.remedy}\nTRUNCATE orders RESTART IDENTITY")
    server.restart()
    assert patient.run("SHOW shared_preload_libraries") == "plpgsql, pg_snowflake\n"
    patient.assert_cures(("error", "sequence public.orders_id_seq", "can give native values"))


def test_a_lead_and_a_damaged_state_file_are_mended(fleet):
    patient = monitored(server := fleet.server(PRELOADED))
    patient.run(f"{BOUND} INSERT INTO orders VALUES (snowflake_max_id(now() + '1 hour'))")
    [finding] = patient.assert_finds(
        ("warning", "sequence public.orders_id_seq", "is behind its keys"))
    patient.run(f"{finding.remedy} DELETE FROM orders")
    patient.assert_cures(("warning", "server", "is ahead of the clock"))

    server.stop()
    (server.data / "pg_snowflake.state").write_text("format=1")
    server.start()
    patient.assert_cures(("warning", "file pg_snowflake.state", "is damaged"))


def test_a_database_that_is_behind_the_files_is_updated(fleet):
    installation = current_installation(fleet)
    patient = monitored(fleet.server(NOT_PRELOADED, pg_config=installation.pg_config))
    patient.assert_finds()
    folder = folders_of(installation.pg_config)[1]
    control = (folder / "pg_snowflake.control").read_text()
    (folder / "pg_snowflake.control").unlink()
    (folder / "pg_snowflake.control").write_text(control.replace(f"'{CURRENT}'", "'9.9'"))
    (folder / f"pg_snowflake--{CURRENT}--9.9.sql").touch()
    patient.assert_cures(("warning", "extension pg_snowflake", "is not updated"))


def test_a_standby_is_healthy_until_it_is_promoted_beside_its_primary(fleet):
    primary = monitored(fleet.server(PRELOADED))
    primary.run(f"""{BOUND}
        CREATE UNLOGGED TABLE scratch (id bigserial PRIMARY KEY);
        CREATE SEQUENCE s; SELECT segment_bind('s')""")
    standby = Patient(fleet.standby(primary.server))
    primary.assert_finds()
    standby.assert_finds()
    configure(standby.server, worker_id=None)
    standby.assert_finds(("warning", *NO_WORKER_ID[1:]))
    configure(standby.server, worker_id=2, standby_ids="on")
    standby.assert_finds(NO_WORKER_ID)

    standby.server.promote()
    standby.run("INSERT INTO orders DEFAULT VALUES")  # after which no draw asks again
    standby.assert_finds()
    configure(standby.server, worker_id=1)
    standby.assert_cures(
        ("error", "setting primary_conninfo", "names a primary that gives the same IDs"),
        patiently=True)

    primary.run("SELECT pg_create_physical_replication_slot('away', true)")
    primary.assert_finds(("warning", "replication slot away", "was given up"))


def test_a_subscriber_is_compared_with_its_publisher(fleet, patient):
    schema = f"""{BOUND} TRUNCATE orders;
        CREATE TABLE tickets (id serial PRIMARY KEY); SELECT segment_bind('tickets_id_seq');"""
    publisher = fleet.server({**PRELOADED, "wal_level": "logical"})
    publisher.run_script(f"""{schema}
        INSERT INTO tickets SELECT FROM generate_series(1, 3);
        CREATE PUBLICATION shop FOR TABLE orders, tickets""")
    patient.run(f"""{schema}
        INSERT INTO tickets VALUES (3);
        CREATE SUBSCRIPTION shop CONNECTION '{publisher.conninfo}' PUBLICATION shop
            WITH (copy_data = false)""")
    try:
        behind = ("warning", "sequence public.tickets_id_seq", "is behind its keys")
        twin = ("error", "subscription shop", "names a primary that gives the same IDs")
        patient.assert_cures(twin, behind, patiently=True)
        publisher.kill()
        patient.assert_finds(("warning", "subscription shop", "was not checked"))
    finally:
        patient.run("""ALTER SUBSCRIPTION shop DISABLE;
            ALTER SUBSCRIPTION shop SET (slot_name = NONE); DROP SUBSCRIPTION shop""")


def test_a_lease_is_reported_from_its_first_failed_renewal(clones, etcd):
    with Proxy(etcd) as proxy:
        server = clones.start(etcd.url_through(proxy), lease_window="1min")
        server.configure({"fsync": "on"})
        patient = monitored(server)
        await_status(server, lease_state="held")
        patient.assert_finds()
        create_orders(patient, "js53")
        patient.assert_finds(
            ("error", "layout js53", "has no room for the worker id"),
            ("warning", "setting pg_snowflake.worker_pool",
             "has ids that a layout has no room for"))
        patient.run("DROP TABLE orders")

    down = ("error", "coordinator", "is down")
    server.set_clock(frozen(35))
    patient.await_findings(down, ("warning", "server", "has a lease that is not held"))
    server.set_clock(frozen(50))
    patient.assert_finds(down, ("error", "server", "has a lease that is ending"))
    server.restart()
    patient.await_findings(down, NO_WORKER_ID)


def test_an_etcd_that_is_half_full_is_found(patient, key):
    with Etcd(flags=["--quota-backend-bytes", 4 << 20]) as etcd:
        for _ in range(44):
            etcd.call("kv/put", {"key": encode("ballast"), "value": encode("x" * 50_000)})
        wait_until(lambda: int(etcd.call("maintenance/status", {})["dbSize"]) > 2 << 20, "the size")
        set_up(patient.connect(), key, etcd.url)
        patient.assert_finds(("warning", "store t1", "is filling up"))


def test_a_store_that_has_lost_data_or_turned_unsafe_is_found(patient, own_redis, key):
    db = patient.connect()
    configure(patient.server, segment_max_range=1)
    set_up(db, key, own_redis.url)
    insert(db)
    own_redis.call("FLUSHALL")
    with pytest.raises(psycopg.Error):
        insert(db, 5000)
    patient.await_findings(
        ("error", "sequence public.orders_id_seq", "has a store that has lost its record"))

    own_redis.call("CONFIG", "SET", "appendonly", "no")
    with pytest.raises(psycopg.Error):
        attach(patient.connect(), key)
    [finding] = patient.assert_finds(("error", "store t1", "is refused"))
    assert "CONFIG SET appendonly yes" in finding.remedy


def test_the_faults_of_an_attachment_are_found(patient, redis, closed_url, key):
    db = patient.connect()
    set_up(db, key, redis.url)
    patient.assert_finds()

    # Nothing is drawn, and so nothing connects to that address.
    db.execute(f"""
        CREATE USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (password '{PASSWORD}');
        ALTER SERVER t1 OPTIONS (ADD allow_unsafe 'true')""")
    patient.assert_cures(("warning", "store t1", "may be unsafe"))
    db.execute(f"ALTER SERVER t1 OPTIONS (SET url '{redis.url.replace('.0.1:', '.0.2:')}')")
    findings = patient.assert_cures(("warning", "store t1", "gets its password in the clear"))
    assert PASSWORD not in str(findings)

    db.execute(f"DROP USER MAPPING FOR PUBLIC SERVER t1; "
               f"ALTER SERVER t1 OPTIONS (SET url '{closed_url}')")
    with pytest.raises(Unreachable):
        insert(db)
    patient.assert_finds(("error", "store t1", "is down"))
    db.execute("DROP SERVER t1")
    patient.assert_finds(("error", "store t1", "is refused"))

    db.execute("DELETE FROM snowflake_internal.segment_attachment")
    [finding] = patient.assert_finds(
        ("error", "sequence public.orders_id_seq", "has lost its attachment"))
    patient.run(finding.remedy.partition("run: ")[2])
    patient.assert_finds()
