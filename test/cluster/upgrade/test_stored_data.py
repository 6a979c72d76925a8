"""What 1.0 stored opens whole. The clocks are frozen, so that a lost ceiling repeats IDs."""

import pytest
from psycopg import errors

from cluster import FROZEN, Fleet
from drawing import assert_distinct, assert_rising
from leasing import await_status, draw, frozen, qualified, worker_of
from releases import UPDATE, load_new_library
from services import PostgresStore
from shards import NEXT, every_kind, set_up, unique
from stored import assert_goes_on, fill


@pytest.fixture(scope="module")
def old_server(release_1_0):
    """A 1.0 server with a filled database, and the IDs that it gave."""
    with Fleet() as fleet:
        store = fleet.enter_context(PostgresStore())
        server = release_1_0.server(fleet, clock=FROZEN)
        before = fill(server.connect(), store.url)
        # The dump then names every object that 1.0 had.
        for kind in "ROUTINES", "TABLES", "SEQUENCES":
            server.connect().execute(f"REVOKE ALL ON ALL {kind} IN SCHEMA public FROM PUBLIC; "
                                     f"GRANT ALL ON ALL {kind} IN SCHEMA public TO pg_monitor")
        yield server, before


@pytest.mark.parametrize("options, preamble", [
    ([], ""),
    (["--inserts"], ""),
    (["--clean", "--if-exists"], ""),
    ([], "SET session_replication_role = replica;"),
    (["--data-only"], ""),
    (["--data-only", "--disable-triggers"], ""),
], ids=lambda value: " ".join(value) if isinstance(value, list) else value[4:28])
def test_a_plain_dump_of_1_0_restores(old_server, fleet, options, preamble):
    source, before = old_server
    dump = source.run("pg_dump", *options).stdout
    assert "public.segment_attachment" in dump
    if "--data-only" in options:
        schema = source.run("pg_dump", "--schema-only").stdout
        assert "INCREMENT BY 9223372036854775807" in schema
        preamble = schema.replace("INCREMENT BY 9223372036854775807", "")

    target = fleet.blank(clock=FROZEN).init().start()
    target.run("psql", "-X", "-v", "ON_ERROR_STOP=1", input=preamble + dump)
    assert_goes_on(target.connect(), before)


def test_other_statements_about_missing_objects_still_fail(db):
    db.execute("CREATE SCHEMA other CREATE VIEW segment_attachment AS SELECT")
    with pytest.raises(errors.WrongObjectType):
        db.execute("ALTER TABLE other.segment_attachment DISABLE TRIGGER ALL")
    for name in "other.segment_park", "public.segment_parked":
        with pytest.raises(errors.UndefinedFunction):
            db.execute(f"GRANT ALL ON FUNCTION {name}() TO PUBLIC")


def test_an_archive_of_1_0_restores_in_parallel(old_server, fleet):
    source, before = old_server
    archive = source.folder / unique("archive")
    source.run("pg_dump", "-Fc", "-f", archive)
    target = fleet.blank(clock=FROZEN).init().start()
    target.run("pg_restore", "--exit-on-error", "-j", 2, "-d", "postgres", archive)
    assert_goes_on(target.connect(), before)


@pytest.mark.parametrize("is_updated", [False, True])
def test_a_data_directory_in_which_1_0_crashed_opens(release_1_0, fleet, is_updated):
    store = fleet.enter_context(PostgresStore())
    server = release_1_0.server(fleet, clock=FROZEN)
    before = fill(server.connect(), store.url)
    server.kill()
    server.installation.install()
    connection = server.start().connect()
    if is_updated:
        connection.execute(UPDATE)
    assert_goes_on(connection, before)


@every_kind
def test_servers_of_both_releases_share_a_store_s_ranges(release_1_0, fleet, db, stores, kind, key):
    old = release_1_0.server(fleet).connect()
    set_up(old, key, stores(kind).url, stripe=10)
    batches = [old.draw(NEXT, 100)]
    set_up(db, key, stores(kind).url, stripe=10)
    batches += [connection.draw(NEXT, 500) for _ in range(10) for connection in (db, old)]
    assert_distinct(*batches)


def test_servers_of_both_releases_share_a_store_s_leases(release_1_0, fleet, store):
    settings = {"shared_preload_libraries": "pg_snowflake", **qualified(
        {"worker_id": None, "coordinator": store.url, "worker_pool": "0-1"})}
    old = release_1_0.server(fleet, settings, clock=frozen(0))
    first = draw(old)
    other = draw(fleet.server(settings, clock=frozen(0)))
    assert (worker_of(first), worker_of(other)) == (0, 1)

    # The new release reads the old one's records, and goes on where its window ended.
    await_status(load_new_library(old), worker_id=0)
    assert_rising(first + draw(old))
