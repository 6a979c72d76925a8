"""The three steps of an upgrade on a busy server, and the days between the last two."""

import subprocess

import pytest
from psycopg import errors

from cluster import NO_SETTINGS, NOT_PRELOADED, PRELOADED, bindir, wait_until
from drawing import DATED, SHARDED
from installation import ROOT
from manual import add_settings, code_blocks, example, examples
from releases import CURRENT, UPDATE, version_of
from shards import assert_parked, attach, create_orders, insert
from traffic import Traffic, busy_server
from upgrade_guide import GUIDE, commands


def test_an_upgrade_fails_inserts_only_in_its_restart(release, fleet, tickets):
    lease = {"pg_snowflake.worker_id": None, "pg_snowflake.coordinator": tickets.url}
    server = busy_server(fleet, release.installation(fleet), tickets, {**PRELOADED, **lease})
    with Traffic(server) as traffic:
        traffic.go_on()
        with traffic.restart():
            release.load_new_library(server)
        traffic.go_on()
        connection = server.connect()
        connection.execute(UPDATE)
        traffic.go_on()
    assert version_of(connection) == CURRENT


def test_the_guide_s_steps_upgrade_a_server(previous_release, fleet):
    server = previous_release.server(fleet)
    environment = server.environment()
    environment["PATH"] = f"{bindir(server.pg_config)}:{environment['PATH']}"
    subprocess.run(["sh", "-ec", commands("make install")], cwd=ROOT, env=environment,
                   check=True, capture_output=True)
    example(GUIDE, "pg_available_extensions").check(server)
    example(GUIDE, "ALTER EXTENSION").check(server.restart())


def test_the_changelog_s_query_finds_what_will_be_refused(previous_release, fleet):
    check = example("CHANGELOG.md", "AS refusal").sql
    server = previous_release.server(fleet, NOT_PRELOADED)
    db = server.connect()
    db.execute("""
        CREATE SEQUENCE a; CREATE SEQUENCE b; CREATE SEQUENCE c;
        CREATE TABLE fine (n bigint DEFAULT segment_dated('a', zone => 'Etc/GMT-8'), id serial);
        CREATE FUNCTION upkeep() RETURNS text LANGUAGE plpgsql
            AS $$ BEGIN RETURN snowflake_partition('t', keep => '6 months'); END $$""")
    assert db.rows(check) == []

    db.execute("""
        CREATE TABLE east (n bigint DEFAULT segment_dated('b', zone => 'UTC+8'));
        CREATE TABLE mixed (n bigint DEFAULT segment_dated('c'), m bigint DEFAULT segment_id('c'));
        CREATE VIEW last AS SELECT lastval();
        CREATE FUNCTION job() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
            PERFORM snowflake_id('time=42 sequence=12 unit=1ms epoch=1577836800');
            RETURN snowflake_partition('t', keep => '6m'); END $$""")
    server.settings.update({"pg_snowflake.worker_id": "010",
                            "pg_snowflake.coordinator": "etcd://ids:secret@127.0.0.1:1/ids"})
    assert sorted(server.restart().connect().rows(check)) == [
        ("dated serial", "c"), ("epoch", "job"), ("keep", "job"), ("lastval", "last"),
        ("password", "pg_snowflake.coordinator"), ("time zone", "east"),
        ("worker id", "pg_snowflake.worker_id")]


def test_the_readme_s_examples_run_on_an_upgraded_server(release, fleet):
    """The first one ran on the earlier release."""
    new_table, binding = examples("README.md")
    server = fleet.blank(NO_SETTINGS, pg_config=release.installation(fleet).pg_config).init()
    add_settings(server, *code_blocks("README.md", "ini"))
    server.start().connect().execute("CREATE TABLE customers (id bigserial PRIMARY KEY)")
    new_table.check(server)
    assert version_of(server.connect()) == release.version

    release.upgrade(server)
    db = server.connect()
    db.execute(UPDATE)
    binding.check(server)
    for table in "orders", "customers":
        assert db.value(
            f"INSERT INTO {table} DEFAULT VALUES RETURNING ids.snowflake_worker(id)") == 1


@pytest.mark.parametrize("release, held", [
    ("1.0", "segment_attachment"), ("1.1", "segment_status")], indirect=["release"])
def test_draws_go_on_while_the_update_waits_in_vain_for_a_reader(release, fleet, tickets, held):
    server = release.load_new_library(busy_server(fleet, release.installation(fleet), tickets, {}))
    reader, updater = server.connect(), server.connect()
    reader.execute("ALTER DATABASE postgres SET lock_timeout = '3s'")
    with Traffic(server) as traffic:
        with reader.transaction():
            reader.execute(f"SELECT FROM {held}")
            updater.execute("SET statement_timeout = '30s'")
            with pytest.raises(errors.LockNotAvailable, match=f"{held} stayed in use") as raised:
                updater.execute(UPDATE)
            assert str(reader.info.backend_pid) in raised.value.diag.message_detail
        updater.execute(UPDATE)
        traffic.go_on()


def test_draws_do_not_wait_for_the_update_to_commit(previous_release, fleet, tickets):
    server = previous_release.load_new_library(
        busy_server(fleet, previous_release.installation(fleet), tickets, PRELOADED))
    updater, client = server.connect(), server.connect(options="-c lock_timeout=3s")
    with updater.transaction():
        updater.execute(UPDATE)
        assert client.draw("segment_id('attached_ids')", 1000) == list(range(1, 1001))
        client.execute("INSERT INTO snowflakes DEFAULT VALUES")


def test_the_update_refuses_an_old_snapshot(release_1_0, fleet):
    connection = release_1_0.load_new_library(release_1_0.server(fleet)).connect()
    connection.execute("SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(errors.InvalidTransactionState, match="READ COMMITTED"):
        connection.execute(UPDATE)
    connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {UPDATE}; COMMIT")


def test_a_subscriber_that_is_upgraded_after_its_publisher_catches_up(
        release_1_0, fleet, tickets, key):
    publisher = release_1_0.server(fleet, {"wal_level": "logical"})
    subscriber = release_1_0.server(fleet, {"wal_retrieve_retry_interval": "100ms"})
    for server in publisher, subscriber:
        create_orders(server.connect(), tickets.url)
    publisher.connect().execute("CREATE PUBLICATION everything FOR ALL TABLES")
    subscriber.connect().execute(f"CREATE SUBSCRIPTION copy CONNECTION '{publisher.conninfo}' "
                                 "PUBLICATION everything WITH (copy_data = false)")

    attach(release_1_0.upgrade(publisher), key)
    connection = release_1_0.upgrade(subscriber)
    wait_until(lambda: connection.rows("SELECT FROM segment_attachment"), "the attachment")
    assert_parked(connection)


def test_the_new_library_attaches_in_a_database_that_is_not_updated(release, fleet, tickets, key):
    db = release.load_new_library(release.server(fleet, NOT_PRELOADED)).connect()
    create_orders(db, tickets.url)
    db.execute("INSERT INTO orders VALUES (40)")
    attach(db, key)
    assert insert(db) == [41]
    db.execute("TRUNCATE orders RESTART IDENTITY")
    assert_parked(db)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is attached"):
        db.execute("ALTER SEQUENCE orders_id_seq INCREMENT 1")
    db.execute("SELECT segment_detach('orders_id_seq')")
    assert db.rows("SELECT * FROM segment_attachment") == []
    assert version_of(db) == release.version


def test_the_new_library_widens_binds_and_copies_in_a_database_that_is_not_updated(
        previous_release, fleet):
    db = previous_release.load_new_library(previous_release.server(fleet, PRELOADED)).connect()
    db.execute(f"""
        CREATE SEQUENCE own;
        CREATE TABLE t (id serial PRIMARY KEY, n int, a bigint DEFAULT snowflake_id(),
            b bigint DEFAULT segment_id('own'), c bigint DEFAULT {SHARDED},
            d bigint DEFAULT {DATED});
        CREATE VIEW v AS SELECT id FROM t;
        SELECT snowflake_widen('{{t}}'); SELECT snowflake_bind('t_id_seq')""")
    db.execute("COPY t (n) FROM PROGRAM 'seq 100'")
    assert db.rows("SELECT count(DISTINCT id), min(snowflake_worker(id)) FROM v") == [(100, 1)]

    # This catalog has no `force`, so only what is certain refuses a binding.
    db.execute("CREATE TABLE sure (id bigserial CHECK (id < 1e9));"
               "CREATE TABLE unsure (id bigserial CHECK (id < 8e18))")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="refuses keys above 999999999"):
        db.execute("SELECT snowflake_bind('sure_id_seq')")
    db.execute("SELECT snowflake_bind('unsure_id_seq')")
    assert version_of(db) == previous_release.version
