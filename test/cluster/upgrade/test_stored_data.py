"""What earlier releases stored opens whole. With frozen clocks, a lost ceiling repeats IDs."""

import pytest
from psycopg import errors

from cluster import FROZEN, PRELOADED, Fleet
from drawing import SNOWFLAKE
from leasing import draw, worker_of
from releases import COMMITS, CURRENT, UPDATE, version_of
from services import PostgresStore
from shards import unique
from stored import LABELS, STORED_BYTES, assert_goes_on, fill, layout_bytes, leasing_from


@pytest.fixture(scope="module")
def old_server(release):
    """A server of an earlier release with a filled database, and the IDs that it gave."""
    with Fleet() as fleet:
        store = fleet.enter_context(PostgresStore())
        server = release.server(fleet, PRELOADED, clock=FROZEN)
        connection = server.connect()
        before = fill(connection, store.url)
        # The dump then names every object that the release had.
        for kind in "ROUTINES", "TABLES", "SEQUENCES":
            connection.execute(f"REVOKE ALL ON ALL {kind} IN SCHEMA public FROM PUBLIC; "
                               f"GRANT ALL ON ALL {kind} IN SCHEMA public TO pg_monitor")
        if release.version != "1.0":
            connection.execute("""
                GRANT ALL ON ALL ROUTINES IN SCHEMA snowflake_internal TO pg_monitor;
                REVOKE ALL ON FUNCTION snowflake_internal.rehearse FROM PUBLIC""")
        yield server, before


@pytest.mark.parametrize("options, preamble", [
    ([], ""),
    (["--inserts"], ""),
    (["--clean", "--if-exists"], ""),
    ([], "SET session_replication_role = replica;"),
    (["--data-only"], ""),
    (["--data-only", "--disable-triggers"], ""),
], ids=lambda value: " ".join(value) if isinstance(value, list) else value[4:28])
def test_a_plain_dump_restores(old_server, fleet, options, preamble):
    source, before = old_server
    dump = source.run("pg_dump", *options).stdout
    assert ".segment_attachment" in dump
    if "--data-only" in options:
        schema = source.run("pg_dump", "--schema-only").stdout
        assert "INCREMENT BY 9223372036854775807" in schema
        preamble = schema.replace("INCREMENT BY 9223372036854775807", "")

    target = fleet.blank(PRELOADED, clock=FROZEN).init().start()
    target.run_script(preamble + dump)
    assert_goes_on(target.connect(), before)


def test_other_statements_about_missing_objects_still_fail(db):
    db.execute("CREATE SCHEMA other CREATE VIEW segment_attachment AS SELECT")
    with pytest.raises(errors.WrongObjectType):
        db.execute("ALTER TABLE other.segment_attachment DISABLE TRIGGER ALL")
    for name in "other.segment_park", "public.segment_parked", "public.rehearse":
        with pytest.raises(errors.UndefinedFunction):
            db.execute(f"GRANT ALL ON FUNCTION {name}() TO PUBLIC")


def test_an_archive_restores_in_parallel(old_server, fleet):
    source, before = old_server
    archive = source.folder / unique("archive")
    source.run("pg_dump", "-Fc", "-f", archive)
    target = fleet.blank(PRELOADED, clock=FROZEN).init().start()
    target.run("pg_restore", "--exit-on-error", "-j", 2, "-d", "postgres", archive)
    assert_goes_on(target.connect(), before)


def test_a_data_directory_that_crashed_opens_before_and_after_the_update(release, fleet):
    store = fleet.enter_context(PostgresStore())
    server = release.server(fleet, PRELOADED, clock=FROZEN)
    before = fill(server.connect(), store.url)
    server.kill()
    release.replace_files(server)

    connection = server.start().connect()
    before = assert_goes_on(connection, before)
    assert version_of(connection) == release.version
    connection.execute(UPDATE)
    assert_goes_on(connection, before)
    assert version_of(connection) == CURRENT


@pytest.mark.parametrize("version", COMMITS)
def test_the_bytes_of_the_real_release_are_understood(fleet, version):
    stored = STORED_BYTES[version]
    store = fleet.enter_context(PostgresStore())
    with store.cluster.connect() as connection:
        connection.execute(f"CREATE TABLE pg_snowflake_record ({stored['store table']})")
        for row in stored["store rows"]:
            connection.execute(
                f"INSERT INTO pg_snowflake_record VALUES ({', '.join(['%s'] * len(row))})", row)

    server = fleet.server(leasing_from(store, "0-0"), clock=FROZEN)
    ids = draw(server)
    assert worker_of(ids) == 0 and ids[0] > stored["last leased ID"]
    connection = server.connect()
    assert fill(connection, store.url)["segment_nextval('attached')"][0] > stored["last attached"]
    assert layout_bytes(connection) == stored["layout"]
    assert set(stored["labels"]) <= set(connection.column(LABELS))


def test_the_state_file_of_the_real_1_1_is_a_floor(fleet):
    stored = STORED_BYTES["1.1"]
    server = fleet.server({"pg_snowflake.worker_id": 0}, clock=FROZEN)
    server.stop()
    file = server.data / "pg_snowflake.state"
    file.write_text(stored["state file"])
    file.chmod(0o666)
    assert server.start().connect().draw(SNOWFLAKE)[0] > stored["last leased ID"]
    assert "damaged" not in server.log()
