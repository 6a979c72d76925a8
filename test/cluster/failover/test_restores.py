"""Snowflake IDs after a server has been put back in time. The clock is frozen."""

import shutil

import pytest

from cluster import FROZEN, wait_until
from drawing import ALL_TEN_SECONDS, NARROW_ID, SNOWFLAKE, assert_rising, lead_ms
from leasing import frozen
from replication import recover, take_over

STATE_FILE = "pg_snowflake.state"


def cold_copy(fleet, server, clock=FROZEN):
    copy = fleet.blank(server.settings, clock=clock, pg_config=server.pg_config)
    return copy.copy_data(server.data)


def test_ids_survive_point_in_time_recovery(fleet, frozen_server):
    server = frozen_server(settings={"archive_mode": "on"})
    server.configure({"archive_command": f"cp %p {server.folder}/%f"})
    connection = server.connect()
    ids = connection.draw(NARROW_ID, 100)
    restored = fleet.blank({
        "restore_command": f"cp {server.folder}/%f %p", "recovery_target_name": "before",
        "recovery_target_action": "promote"}, clock=FROZEN).copy_from(server)

    ids += connection.draw(NARROW_ID, 15000)
    connection.execute("CREATE TABLE kept (); SELECT pg_create_restore_point('before')")
    ids += connection.draw(NARROW_ID, 15000)
    last = connection.value("SELECT pg_walfile_name(pg_switch_wal() - 1)")
    # Before PostgreSQL 15, pg_stat_archiver stands still with the clock.
    wait_until((server.data / "pg_wal/archive_status" / f"{last}.done").exists, "the archiver")
    server.kill()
    assert_rising(ids + recover(restored).draw(NARROW_ID, 100))
    assert 'recovery stopping at restore point "before"' in restored.log()


def test_ids_survive_every_start_from_an_old_base_backup(fleet, frozen_server):
    server = frozen_server()
    ids = server.connect().draw(NARROW_ID, 100)
    backup = fleet.blank().copy_from(server)

    # No start changes the timeline. The last is from the backup of a server that was restored.
    for clock in 20, 40, 60:
        server.set_clock(frozen(clock))
        ids += server.connect().draw(NARROW_ID, 15000)
        server.kill()
        server = cold_copy(fleet, backup, frozen(clock)).start()
        ids += server.connect().draw(NARROW_ID, 100)
        if clock == 40:
            backup = fleet.blank().copy_from(server)
    assert server.connect().value("SELECT timeline_id FROM pg_control_checkpoint()") == 1
    assert_rising(ids)


def test_a_backup_that_is_recovered_no_further_keeps_the_server_s_ceiling(fleet, frozen_server):
    server = frozen_server()
    server.create_database("other")
    server.set_clock(frozen(3600))
    ids = server.connect().draw(NARROW_ID, 100)
    restored = fleet.blank(clock=FROZEN).copy_from(server).start()
    assert_rising(ids + restored.connect("other").draw(NARROW_ID, 100))


def test_a_snapshot_that_looks_like_a_restart_is_covered(frozen_server):
    server = frozen_server()
    ids = server.connect().draw(NARROW_ID, 100)
    server.stop()
    snapshot = (server.data / STATE_FILE).read_bytes()

    # The IDs come from a database that the snapshot lacks, so nothing else remembers them.
    server.start().set_clock(frozen(20))
    with server.create_database("later") as connection:
        ids += connection.draw(NARROW_ID, ALL_TEN_SECONDS)
    server.kill()
    (server.data / STATE_FILE).write_bytes(snapshot)
    assert_rising(ids + server.start().connect().draw(NARROW_ID, 100))
    assert "takeover" not in server.log()


def test_a_failover_to_the_timeline_that_a_copied_file_names_is_covered(fleet, frozen_server):
    """The file has been copied into a new cluster, as the manual of 1.1 said for pg_upgrade."""
    old = frozen_server()
    old.stop()
    recover(old).draw(SNOWFLAKE)
    primary = frozen_server()
    shutil.copy(old.data / STATE_FILE, primary.data)
    (primary.data / STATE_FILE).chmod(0o666)
    primary.stop()
    standby = cold_copy(fleet, primary, frozen(60))

    primary.set_clock(frozen(40))
    primary.start().set_clock(frozen(60))
    ids = primary.connect().draw(NARROW_ID, 1000)
    primary.kill()
    assert_rising(ids + recover(standby).draw(NARROW_ID, 100))


@pytest.mark.parametrize("damage", [
    lambda text: "", lambda text: text[:100], lambda text: text.replace("ceiling=1", "ceiling=3"),
], ids=["empty", "cut", "changed"])
def test_a_damaged_record_counts_as_a_failover(frozen_server, damage):
    server = frozen_server()
    server.create_database("other")
    ids = server.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    server.stop()
    file = server.data / STATE_FILE
    file.write_text(damage(file.read_text()))

    connection = server.start().connect("other")
    assert_rising(ids + connection.draw(NARROW_ID, 100))
    assert lead_ms(connection) == 11001
    server.restart().connect().draw(SNOWFLAKE)
    assert server.log().count(f'File "{STATE_FILE}" is damaged') == 1


def test_a_standby_of_release_1_0_is_covered_once_it_has_the_new_library(release_1_0, fleet):
    primary = release_1_0.server(fleet, clock=FROZEN)
    standby = fleet.standby(primary, clock=FROZEN, pg_config=primary.pg_config)
    standby.stop()
    ids = primary.connect().draw(NARROW_ID, ALL_TEN_SECONDS)
    release_1_0.replace_files(standby)
    assert_rising(ids + take_over(primary, standby).draw(NARROW_ID, 100))


def test_an_upgrade_takes_the_lead_only_on_a_server_that_has_been_recovered(release_1_0, fleet):
    server = release_1_0.server(fleet, clock=FROZEN)
    server.connect().draw(SNOWFLAKE)
    server.stop()
    copy = cold_copy(fleet, server, frozen(60))
    recover(copy)

    server.set_clock(frozen(60))
    assert lead_ms(release_1_0.load_new_library(server.start()).connect()) == 0
    assert 11001 <= lead_ms(release_1_0.load_new_library(copy).connect()) <= 12001
