"""A client that has never seen a PostgreSQL store tells a restore from a crash or a failover."""

import shutil

import pytest

from cluster import bindir, wait_until
from services import USER, PostgresStore
from store_client import PASSWORD, failure, ok

ARCHIVE = {"restore_command": "false"}


@pytest.fixture
def service():
    with PostgresStore(password=PASSWORD) as made:
        yield made


@pytest.fixture
def ask(client, key):
    """Reads as a new client with no special rights."""
    return lambda service: client(service.url, password=PASSWORD).read(key)


def assert_refused(reply, cause):
    assert "seems to have been restored" in failure(reply) and reply["unsafe"]
    assert cause in reply["error"]


def run(service, statement):
    with service.cluster.connect() as connection:
        return connection.execute(statement)


def crash(service):
    service.kill()
    service.start()


def write_past_a_switch(service):
    run(service, "SELECT pg_switch_wal()")
    run(service, "CREATE TABLE scratch (); DROP TABLE scratch")


def test_every_way_to_restore_a_base_backup_is_noticed(service, ask):
    ok(ask(service))
    backup = service.back_up()
    for signal_file, settings, cause in [
        (None, {}, "where a base backup does"),
        ("recovery.signal", ARCHIVE, "new timeline"),
        ("standby.signal", {"primary_conninfo": f"host={service.new_folder()}"}, "new timeline"),
        ("recovery.signal", {"recovery_target": "immediate", "recovery_target_action": "promote"},
         "point in time"),
    ]:
        service.cluster.settings.update(settings)
        service.restore(backup, signal_file)
        assert_refused(ask(service), cause)

    crash(service)
    assert_refused(ask(service), "point in time")
    run(service, "DELETE FROM pg_snowflake_record WHERE key = 'store/restored'")
    ok(ask(service))
    crash(service)
    ok(ask(service))


def test_a_restart_does_not_hide_a_restore(service, ask):
    ok(ask(service))
    service.restore(service.back_up())
    service.cluster.restart()
    assert_refused(ask(service), "was restarted")


def test_a_backup_from_before_any_description_is_noticed(service, ask, client, key):
    ok(client(service.url, password=PASSWORD, allow_unsafe=True).swap(key, None, "one"))
    assert service.read("store/history") is None
    backup = service.back_up()
    write_past_a_switch(service)
    crash(service)
    ok(ask(service))
    service.restore(backup)
    assert_refused(ask(service), "where a base backup does")
    ok(client(service.url, password=PASSWORD, allow_unsafe=True).read(key))


def test_restarts_and_crashes_need_no_operator(service, ask):
    ok(ask(service))
    service.back_up()
    service.cluster.restart()
    ok(ask(service))
    write_past_a_switch(service)
    crash(service)
    ok(ask(service))
    crash(service)
    service.cluster.restart()
    ok(ask(service))


def test_a_login_that_may_see_the_backup_label_need_not_guess(service, ask):
    run(service, f"GRANT EXECUTE ON FUNCTION pg_stat_file(text, boolean) TO {USER}")
    ok(ask(service))
    backup = service.back_up()
    crash(service)
    ok(ask(service))
    service.restore(backup)
    write_past_a_switch(service)
    crash(service)
    assert_refused(ask(service), "started from a base backup")


def test_a_failover_to_a_synchronous_standby_needs_no_operator(service, ask, client, key):
    standby = service.add_standby()
    service.cluster.configure({"synchronous_standby_names": "standby"})
    record = ok(client(service.url, password=PASSWORD).swap(key, None, "one"))
    backup = service.back_up()
    end = run(service, "SELECT pg_current_wal_lsn()").fetchone()[0]
    wait_until(lambda: run(standby, f"SELECT pg_last_wal_replay_lsn() >= '{end}'").fetchone()[0],
               "the standby to replay the backup's end")
    service.cluster.stop()
    standby.cluster.restart()
    standby.cluster.promote()
    if standby.cluster.connect().info.server_version >= 150000:  # 14 resets its statistics
        assert ok(ask(standby)) == record

    service.start()
    service.cluster.settings["primary_conninfo"] = f"host={service.new_folder()}"
    service.restore(backup, "standby.signal")
    assert_refused(ask(service), "new timeline")


def test_a_standby_that_nobody_saw_is_refused_once_promoted(service, ask):
    ok(ask(service))
    standby = service.add_standby()
    write_past_a_switch(service)
    service.cluster.stop()
    standby.cluster.promote()
    assert_refused(ask(standby), "no synchronous standby")


def test_a_restored_dump_is_noticed_and_pg_upgrade_is_not(service, ask):
    ok(ask(service))
    cluster, new = service.cluster, service.new_folder() / "data"
    cluster.stop()
    cluster.run("initdb", "-D", new, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
    cluster.run("pg_upgrade", "-d", cluster.data, "-D", new, "-b", bindir(cluster.pg_config),
                "--link", "-p", cluster.port, "-P", cluster.port)
    shutil.rmtree(cluster.data)
    new.rename(cluster.data)
    ok(ask(service.start()))

    cluster.run_script(cluster.run("pg_dump", "--clean", "-t", "pg_snowflake_record").stdout)
    assert_refused(ask(service), "copied from another table")
