"""pg_upgrade, from the version that PG_SNOWFLAKE_OLD_PG_CONFIG names, or else from this one."""

import os

import psycopg
import pytest

from cluster import FROZEN, PG_CONFIG, bindir
from drawing import SEGMENT, SNOWFLAKE, assert_rising
from services import PostgresStore

OLD_PG_CONFIG = os.environ.get("PG_SNOWFLAKE_OLD_PG_CONFIG", PG_CONFIG)
LAYOUT = "time=40 sequence=9 worker=3 unit=7ms epoch=2001-02-03T04:05:06.007Z"
GENERATORS = [SNOWFLAKE, SEGMENT, "segment_nextval('own')", "segment_nextval('attached')"]


def test_ids_layouts_and_attachments_survive_pg_upgrade(fleet):
    store = fleet.enter_context(PostgresStore())
    # From 18 initdb turns checksums on, and both sides must agree.
    old = fleet.blank(clock=FROZEN, pg_config=OLD_PG_CONFIG).init("--data-checksums").start()
    connection = old.create_database("shop")
    connection.execute(f"""
        CREATE SEQUENCE own; CREATE TABLE orders (id bigint);
        CREATE SEQUENCE attached OWNED BY orders.id;
        CREATE TABLE layouts AS SELECT '{LAYOUT}'::snowflake_layout AS layout;
        CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store.url}');
        SELECT segment_attach('attached', 'orders', '{{tickets}}')""")
    before = [connection.draw(generator, 400) for generator in GENERATORS]
    old.stop()

    new = fleet.blank(clock=FROZEN).init("--data-checksums")
    new.write_settings()
    new.run("pg_upgrade", "-b", bindir(OLD_PG_CONFIG), "-B", bindir(PG_CONFIG), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")

    connection = new.start().connect("shop")
    for ids, generator in zip(before, GENERATORS):
        assert_rising(ids + connection.draw(generator, 400))
    assert connection.column("SELECT layout::text FROM layouts") == [LAYOUT]
    assert connection.value(
        "SELECT source FROM segment_status WHERE seq = 'attached'::regclass") == "tickets"
    connection.execute("TRUNCATE orders RESTART IDENTITY")
    with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded):
        connection.execute("SELECT nextval('attached')")
