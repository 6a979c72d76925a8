"""A database that holds one of everything that its release of the extension stores."""

import json
from pathlib import Path

import pytest
from psycopg import errors

from cluster import PRELOADED
from drawing import SEGMENT, SNOWFLAKE, assert_rising
from leasing import qualified
from releases import version_of

LAYOUT = "time=40 sequence=9 worker=3 unit=7ms epoch=2001-02-03T04:05:06.007Z"
GENERATORS = [SNOWFLAKE, SEGMENT, "segment_nextval('own')", "segment_nextval('attached')"]
LATER_GENERATORS = ["nextval('bound_snowflake')", "nextval('bound_segment')",
                    "segment_dated('dated')"]

# Bytes that the real releases wrote. scripts/test-upgrade checks that they did.
STORED_BYTES = json.loads(Path(__file__).with_name("stored_bytes.json").read_text())
LAYOUT_BYTES = """
    CREATE CAST (snowflake_layout AS point) WITHOUT FUNCTION;
    SELECT encode(point_send(layout::point), 'hex') FROM layouts"""
LABELS = "SELECT label FROM pg_seclabel ORDER BY label"


def fill(connection, store_url):
    """Creates the objects, and returns the IDs that each generator gave. It needs preloading."""
    connection.execute(f"""
        CREATE SEQUENCE own; CREATE TABLE orders (id bigint, adopted bigserial);
        SELECT snowflake_adopt('orders', 'adopted', 'js53');
        CREATE SEQUENCE attached OWNED BY orders.id;
        CREATE TABLE layouts AS SELECT '{LAYOUT}'::snowflake_layout AS layout;
        CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store_url}');
        SELECT segment_attach('attached', 'orders', '{{tickets}}')""")
    generators = GENERATORS
    if version_of(connection) != "1.0":
        connection.execute(f"""
            CREATE SEQUENCE bound_snowflake; CREATE SEQUENCE bound_segment; CREATE SEQUENCE dated;
            SELECT snowflake_bind('bound_snowflake', '{LAYOUT}'), segment_bind('bound_segment')""")
        generators = GENERATORS + LATER_GENERATORS
    return {generator: connection.draw(generator, 400) for generator in generators}


def assert_goes_on(connection, before):
    """Returns `before` with the IDs that it has drawn."""
    after = {generator: ids + connection.draw(generator, 400) for generator, ids in before.items()}
    for ids in after.values():
        assert_rising(ids)
    assert connection.column("SELECT layout::text FROM layouts") == [LAYOUT]
    assert connection.rows("SELECT snowflake_adopt('orders', 'adopted', 'js53')") == []
    assert connection.value(
        "SELECT source FROM segment_status WHERE seq = 'attached'::regclass") == "tickets"
    if LATER_GENERATORS[0] in before:
        assert connection.rows("SELECT generator, layout::text FROM snowflake_keys() WHERE bound "
                               "ORDER BY 1") == [("segment", None), ("snowflake", LAYOUT)]
        shown = connection.value("SELECT last_value FROM bound_snowflake")
        assert after[LATER_GENERATORS[0]][-1] <= shown < 2**52
    connection.execute("TRUNCATE orders RESTART IDENTITY")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        connection.execute("SELECT nextval('attached')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is attached"):
        connection.execute("ALTER SEQUENCE attached INCREMENT 1")
    return after


def layout_bytes(connection):
    cursor = connection.execute(LAYOUT_BYTES)
    cursor.nextset()
    return cursor.fetchone()[0]


def leasing_from(store, pool):
    return {**PRELOADED, **qualified({"worker_id": None, "coordinator": store.url,
                                      "worker_pool": pool})}
