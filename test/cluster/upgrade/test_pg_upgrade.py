"""pg_upgrade, from the version that PG_SNOWFLAKE_OLD_PG_CONFIG names, or else from this one."""

import pytest

from cluster import FROZEN, OLD_PG_CONFIG, PG_CONFIG, bindir, wait_until
from releases import UPDATE, version_of
from services import PostgresStore
from stored import assert_goes_on, fill


def fill_and_upgrade(fleet, old_pg_config):
    """Returns a connection to the new server, and the IDs that the old one gave."""
    store = fleet.enter_context(PostgresStore())
    # From 18 initdb turns checksums on, and both sides must agree.
    old = fleet.blank(clock=FROZEN, pg_config=old_pg_config).init("--data-checksums").start()
    before = fill(old.create_database("shop"), store.url)
    old.stop()

    new = fleet.blank(clock=FROZEN).init("--data-checksums")
    new.write_settings()
    new.run("pg_upgrade", "-b", bindir(old_pg_config), "-B", bindir(PG_CONFIG), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")
    return new.start().connect("shop"), before


def test_ids_layouts_and_attachments_survive_pg_upgrade(fleet):
    assert_goes_on(*fill_and_upgrade(fleet, OLD_PG_CONFIG))


def test_pg_upgrade_leases_no_worker_id(fleet):
    store = fleet.enter_context(PostgresStore())
    settings = {"shared_preload_libraries": "pg_snowflake", "pg_snowflake.worker_id": None,
                "pg_snowflake.coordinator": store.url}
    old = fleet.blank(settings, pg_config=OLD_PG_CONFIG).init("--data-checksums")
    new = fleet.blank(settings).init("--data-checksums")
    old.write_settings()
    new.write_settings()
    new.run("pg_upgrade", "-b", bindir(OLD_PG_CONFIG), "-B", bindir(PG_CONFIG), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")
    assert store.read("workers/0") is None
    new.start()
    wait_until(lambda: store.read("workers/0"), "the new server's lease")


@pytest.mark.parametrize("is_updated", [False, True])
def test_a_database_at_1_0_survives_pg_upgrade_to_the_new_library(release_1_0, fleet, is_updated):
    connection, before = fill_and_upgrade(
        fleet, release_1_0.installation(fleet, OLD_PG_CONFIG).pg_config)
    assert version_of(connection) == "1.0"
    if is_updated:
        connection.execute(UPDATE)
    assert_goes_on(connection, before)
