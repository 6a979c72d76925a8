"""Dump and restore onto a server with the same worker id and the same frozen clock."""

import pytest

from cluster import FROZEN
from drawing import SEGMENT, SNOWFLAKE, assert_rising

GENERATORS = [SNOWFLAKE, SEGMENT, "segment_nextval('own')", "snowflake_nextval('js53')"]
SCHEMA = """
    CREATE SEQUENCE own;
    CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id(),
        ticket bigint UNIQUE DEFAULT segment_id('own'), shared bigint UNIQUE DEFAULT segment_id(),
        small bigint UNIQUE DEFAULT snowflake_id('js53'), layout snowflake_layout
            DEFAULT 'time=40 sequence=9 worker=3 unit=7ms epoch=2001-02-03T04:05:06.007Z')"""
INSERT = "INSERT INTO orders SELECT FROM generate_series(1, 400)"


def draw_all(connection):
    return [connection.draw(generator, 400) for generator in GENERATORS]


@pytest.mark.parametrize("form", ["plain", "custom", "data_only"])
def test_ids_go_on_after_a_restore_of_an_ordinary_owners_dump(fleet, form):
    source, target = fleet.server(clock=FROZEN), fleet.server(clock=FROZEN)
    for server in (source, target):
        server.connect().execute("CREATE ROLE shopkeeper LOGIN")
    source.create_database("shop", "OWNER shopkeeper")
    owner = source.connect("shop", "shopkeeper")
    owner.execute(SCHEMA)
    owner.execute(INSERT)
    owner.execute("BEGIN")
    before = draw_all(owner)

    dump = ["pg_dump", "-U", "shopkeeper", "-d", "shop"]
    if form == "data_only":
        target.create_database("shop").execute(SCHEMA)
        target.run_script(source.run(*dump, "--data-only").stdout, "shop")
    else:
        target.connect().execute("CREATE DATABASE shop")
        if form == "plain":
            target.run_script(source.run(*dump).stdout, "shop")
        else:
            source.run(*dump, "-Fc", "-f", target.folder / "dump")
            target.run("pg_restore", "--exit-on-error", "-j", 2, "-d", "shop", "dump")

    restored = target.connect("shop")
    restored.execute(INSERT)
    for old, new in zip(before, draw_all(restored)):
        assert_rising(old + new)
    layouts = "SELECT DISTINCT layout::text FROM orders"
    assert restored.rows(layouts) == owner.rows(layouts)


def test_a_restore_into_a_busy_database_lifts_its_counter(fleet):
    source, target = fleet.server(clock="2026-06-01 00:00:00"), fleet.server(clock=FROZEN)
    ids = source.create_database("shop").draw(SNOWFLAKE, 400)
    connection = target.create_database("shop")
    connection.draw(SNOWFLAKE)
    target.run_script(source.run("pg_dump", "--data-only", "shop").stdout, "shop")
    assert_rising(ids + connection.draw(SNOWFLAKE, 400))


def test_a_ceiling_lowered_by_a_restore_is_put_back(fleet):
    server = fleet.server(clock=FROZEN)
    connection = server.create_database("shop")
    connection.draw(SNOWFLAKE)
    old_dump = server.run("pg_dump", "--data-only", "shop").stdout

    server.set_clock("2026-06-01 00:00:00")
    ids = connection.draw("snowflake_nextval('js53')", 400)
    server.set_clock(FROZEN)
    server.run_script(old_dump, "shop")
    connection.draw(SNOWFLAKE)

    server.kill()
    assert_rising(ids + server.start().connect("shop").draw("snowflake_nextval('js53')", 400))


def test_snowflake_ids_go_on_after_drop_and_create_extension(fleet):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    ids = connection.draw(SNOWFLAKE, 400)
    connection.draw(SEGMENT, 5)
    connection.execute("DROP EXTENSION pg_snowflake; CREATE EXTENSION pg_snowflake")

    # The shared sequence went with the extension, and nothing of its cache is left.
    assert connection.draw(SEGMENT, 2) == [1, 2]
    ids += connection.draw(SNOWFLAKE, 400)
    server.kill()
    assert_rising(ids + server.start().connect().draw(SNOWFLAKE, 400))
