"""The real libraries of earlier releases meet today's. Only scripts/test-upgrade runs this."""

import json
import re

import pytest
from psycopg import errors

from cluster import FROZEN, NOT_PRELOADED, PG_CONFIG, PRELOADED
from drawing import SEGMENT, SNOWFLAKE, assert_distinct, assert_rising
from installation import make
from leasing import await_status, draw, worker_of
from releases import CURRENT, OLD_BUILDS, UPDATE, install_current, version_of
from shards import NEXT, every_kind, set_up
from stored import LABELS, STORED_BYTES, fill, layout_bytes, leasing_from
from traffic import Traffic, busy_server
from upgrade_guide import assert_asks_for_restart

assert OLD_BUILDS, "Run scripts/test-upgrade."


def test_a_preloading_server_runs_unharmed_until_its_restart(release, fleet, tickets):
    server = busy_server(fleet, release.installation(fleet), tickets, PRELOADED)
    with Traffic(server) as traffic:
        traffic.go_on()
        install_current(server.pg_config)
        traffic.replace_connections()
        connection = server.connect()
        assert_asks_for_restart(connection, UPDATE, "an earlier release")
        assert version_of(connection) == release.version
        connection.execute("INSERT INTO attached_segments DEFAULT VALUES")
        traffic.go_on()

        with traffic.restart():
            server.restart()
        connection = server.connect()
        connection.execute(UPDATE)
        traffic.go_on()
    assert version_of(connection) == CURRENT


def test_without_preloading_the_new_library_that_comes_second_is_refused(release, fleet):
    server = release.server(fleet, NOT_PRELOADED, clock=FROZEN)
    old = server.connect()
    ids = old.draw(SNOWFLAKE, 100)
    install_current(server.pg_config)

    new = server.connect()
    for statement in f"SELECT {SNOWFLAKE}", f"SELECT {SEGMENT}", UPDATE:
        assert_asks_for_restart(new, statement, "another release")
    assert_asks_for_restart(old, UPDATE, "an earlier release")
    ids += old.draw(SNOWFLAKE, 100)
    assert_rising(ids + server.restart().connect().draw(SNOWFLAKE, 100))


def test_without_preloading_the_old_library_that_comes_second_is_refused(release, fleet):
    server = release.server(fleet, NOT_PRELOADED, clock=FROZEN).restart()
    old = server.connect()
    old.execute("LOAD 'pg_snowflake'")
    install_current(server.pg_config)

    new = server.connect()
    ids = new.draw(SNOWFLAKE, 100)
    for generator in SNOWFLAKE, SEGMENT:
        with pytest.raises(errors.InternalError_, match="entry size is wrong"):
            old.draw(generator)
    assert_rising(ids + new.draw(SNOWFLAKE, 100))


@every_kind
def test_servers_of_two_releases_share_a_store_s_ranges(release, fleet, db, stores, kind, key):
    old = release.server(fleet).connect()
    set_up(old, key, stores(kind).url, stripe=10)
    batches = [old.draw(NEXT, 100)]
    set_up(db, key, stores(kind).url, stripe=10)
    batches += [connection.draw(NEXT, 500) for _ in range(10) for connection in (db, old)]
    assert_distinct(*batches)


def test_servers_of_two_releases_share_a_store_s_leases(release, fleet, store):
    lowest = 2 * list(STORED_BYTES).index(release.version)  # the store is shared
    settings = leasing_from(store, f"{lowest}-{lowest + 1}")
    old = release.server(fleet, settings, clock=FROZEN)
    first = draw(old)
    other = draw(fleet.server(settings, clock=FROZEN))
    assert (worker_of(first), worker_of(other)) == (lowest, lowest + 1)

    # The new release reads the old one's records, and goes on where its window ended.
    await_status(release.load_new_library(old), worker_id=lowest)
    assert_rising(first + draw(old))


def test_the_library_of_1_0_reads_a_stored_layout_with_a_shard(release_1_0, fleet):
    layout = "time=41 worker=4 sequence=12 shard=6 unit=1ms epoch=2020-01-01"
    fields = "snowflake_timestamp(%(id)s, layout), snowflake_worker(%(id)s, layout)"
    server = release_1_0.server(fleet)
    connection = release_1_0.upgrade(server)
    connection.execute(f"CREATE TABLE stored AS SELECT '{layout}'::snowflake_layout layout")
    id = {"id": connection.value("SELECT snowflake_sharded_id(5, layout) FROM stored")}
    expected = connection.rows(f"SELECT {fields}, true FROM stored", id)

    make(release_1_0.source(PG_CONFIG), server.pg_config, "install")
    assert server.restart().connect().rows(
        f"SELECT {fields}, layout::text ~ 'sequence=18' FROM stored", id) == expected


def test_the_committed_bytes_are_what_the_release_writes(release, fleet, tickets):
    server = release.server(fleet, leasing_from(tickets, "0-0"), clock=FROZEN)
    draw(server)
    connection = server.connect()
    ids = fill(connection, tickets.url)
    written = {"layout": layout_bytes(connection), "labels": connection.column(LABELS),
               "last leased ID": ids[SNOWFLAKE][-1],
               "last attached": ids["segment_nextval('attached')"][-1]}
    server.stop()
    for file in server.data.glob("pg_snowflake.state"):
        written["state file"] = file.read_text()
    store = tickets.cluster.connect()
    written["store table"] = store.value("""
        SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum)
            || (SELECT ', ' || pg_get_constraintdef(oid) FROM pg_constraint
                WHERE conrelid = attrelid AND contype = 'p')
        FROM pg_attribute WHERE attrelid = 'public.pg_snowflake_record'::regclass AND attnum > 0
        GROUP BY attrelid""")
    written["store rows"] = store.rows("SELECT * FROM pg_snowflake_record ORDER BY 1")

    def lasting_part(stored):
        return re.sub(r'(owners/|owner=|token=)[^ "]+', "", json.dumps(stored, sort_keys=True))

    assert lasting_part(written) == lasting_part(STORED_BYTES[release.version]), written
