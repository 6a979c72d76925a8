"""pg_upgrade, from the version that PG_SNOWFLAKE_OLD_PG_CONFIG names, or else from this one."""

import copy
import shutil

import pytest

from cluster import FROZEN, MAJOR, OLD_PG_CONFIG, PG_CONFIG, PRELOADED, bindir, wait_until
from every_key import Keys
from releases import UPDATE, current_installation, folders_of, install_current, version_of
from replication import await_catch_up, follow, recover, stall_replication, take_over
from services import PostgresStore
from stored import assert_goes_on, fill, leasing_from

pytestmark = pytest.mark.slow


def blank(fleet, settings, pg_config, **options):
    """From 18 initdb turns checksums on, and both sides must agree."""
    server = fleet.blank(settings, pg_config=pg_config, **options).init("--data-checksums")
    server.write_settings()
    return server


def pg_upgrade(old, new):
    new.run("pg_upgrade", "-b", bindir(old.pg_config), "-B", bindir(new.pg_config), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")


def filled(fleet, pg_config):
    """Returns a stopped server, and the IDs that its database "shop" gave."""
    store = fleet.enter_context(PostgresStore())
    old = blank(fleet, PRELOADED, pg_config, clock=FROZEN).start()
    before = fill(old.create_database("shop"), store.url)
    old.stop()
    return old, before


def test_ids_layouts_and_attachments_survive_pg_upgrade(fleet):
    old, before = filled(fleet, OLD_PG_CONFIG)
    new = blank(fleet, PRELOADED, PG_CONFIG, clock=FROZEN)
    pg_upgrade(old, new)
    assert_goes_on(new.start().connect("shop"), before)


def test_a_failover_after_pg_upgrade_may_reach_the_old_timeline_s_number_again(fleet):
    old = blank(fleet, PRELOADED, OLD_PG_CONFIG).start()
    old_keys = Keys(old.create_database("shop"))
    old.stop()
    recover(old)
    old_keys.insert(old.connect("shop"))
    old.stop()
    upgraded = blank(fleet, PRELOADED, PG_CONFIG)
    pg_upgrade(old, upgraded)

    for copies_the_state_file in False, True:
        if copies_the_state_file:
            shutil.copy(old.data / "pg_snowflake.state", upgraded.data)
            shutil.chown(upgraded.data / "pg_snowflake.state", upgraded.data.owner())
        # As in PostgreSQL's manual, the standby gets its files before the primary's first start.
        primary, standby = (fleet.blank(PRELOADED).copy_data(upgraded.data) for _ in range(2))
        follow(standby, primary.start())
        keys = copy.deepcopy(old_keys)
        keys.insert(primary.connect("shop"))
        await_catch_up(primary)
        stall_replication(primary)
        keys.insert_rows_to_lose(primary.connect("shop"))

        take_over(primary, standby)
        keys.assert_survive_loss(standby.connect("shop"))
        for server in old, standby:
            assert "selected new timeline ID: 2" in server.log()


def test_pg_upgrade_does_not_forget_a_failover_after_which_nothing_was_drawn(fleet):
    primary = blank(fleet, PRELOADED, OLD_PG_CONFIG).start()
    keys = Keys(primary.create_database("shop"))
    keys.insert(primary.connect("shop"))
    old = fleet.standby(primary, pg_config=OLD_PG_CONFIG)
    await_catch_up(primary)
    stall_replication(primary)
    keys.insert_rows_to_lose(primary.connect("shop"))
    take_over(primary, old)
    old.stop()

    new = blank(fleet, PRELOADED, PG_CONFIG)
    pg_upgrade(old, new)
    keys.assert_survive_loss(new.start().connect("shop"))


def test_pg_upgrade_leases_no_worker_id(fleet):
    store = fleet.enter_context(PostgresStore())
    settings = leasing_from(store, "0-0")
    old, new = blank(fleet, settings, OLD_PG_CONFIG), blank(fleet, settings, PG_CONFIG)
    pg_upgrade(old, new)
    assert store.read("workers/0") is None
    new.start()
    wait_until(lambda: store.read("workers/0"), "the new server's lease")


def test_a_database_of_an_earlier_release_survives_pg_upgrade_and_is_updated(release, fleet):
    old, before = filled(fleet, release.installation(fleet, OLD_PG_CONFIG).pg_config)
    new = blank(fleet, PRELOADED, PG_CONFIG, clock=FROZEN)
    pg_upgrade(old, new)

    connection = new.start().connect("shop")
    assert version_of(connection) == release.version
    before = assert_goes_on(connection, before)
    connection.execute(UPDATE)
    assert_goes_on(connection, before)


def test_pg_upgrade_finds_the_library_of_an_updated_database_on_a_path(release_1_0, fleet):
    old, before = filled(fleet, release_1_0.installation(fleet, OLD_PG_CONFIG).pg_config)
    installation = current_installation(fleet)
    elsewhere = installation.prefix / "elsewhere"
    elsewhere.mkdir()
    for file in folders_of(installation.pg_config)[0].glob("pg_snowflake*"):
        file.rename(elsewhere / file.name)
    settings = {**PRELOADED, "dynamic_library_path": f"{elsewhere}:$libdir"}
    new = blank(fleet, settings, installation.pg_config, clock=FROZEN)

    install_current(old.pg_config, OLD_PG_CONFIG)
    old.start().connect("shop").execute(UPDATE)
    old.stop()
    pg_upgrade(old, new)
    assert_goes_on(new.start().connect("shop"), before)


@pytest.mark.skipif(MAJOR < 18, reason="it needs PostgreSQL 18")
def test_pg_upgrade_finds_the_extension_under_extension_control_path(fleet):
    old, before = filled(fleet, OLD_PG_CONFIG)
    installation = current_installation(fleet)
    elsewhere = installation.prefix / "elsewhere"
    for origin, name in zip(folders_of(installation.pg_config), ["lib", "extension"]):
        (elsewhere / name).mkdir(parents=True)
        for file in origin.glob("pg_snowflake*"):
            file.rename(elsewhere / name / file.name)
    new = blank(fleet, {**PRELOADED, "dynamic_library_path": f"{elsewhere}/lib:$libdir",
                        "extension_control_path": f"{elsewhere}:$system"},
                installation.pg_config, clock=FROZEN)

    pg_upgrade(old, new)
    assert_goes_on(new.start().connect("shop"), before)
    assert new.create_database("other").value("SELECT snowflake_nextval()") > 0
