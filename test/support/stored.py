"""A database that holds one of everything that the extension stores."""

import pytest
from psycopg import errors

from drawing import SEGMENT, SNOWFLAKE, assert_rising

LAYOUT = "time=40 sequence=9 worker=3 unit=7ms epoch=2001-02-03T04:05:06.007Z"
GENERATORS = [SNOWFLAKE, SEGMENT, "segment_nextval('own')", "segment_nextval('attached')"]


def fill(connection, store_url):
    """Creates the objects, draws from each generator, and returns the IDs of each."""
    connection.execute(f"""
        CREATE SEQUENCE own; CREATE TABLE orders (id bigint, adopted bigserial);
        SELECT snowflake_adopt('orders', 'adopted', 'js53');
        CREATE SEQUENCE attached OWNED BY orders.id;
        CREATE TABLE layouts AS SELECT '{LAYOUT}'::snowflake_layout AS layout;
        CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store_url}');
        SELECT segment_attach('attached', 'orders', '{{tickets}}')""")
    return [connection.draw(generator, 400) for generator in GENERATORS]


def assert_goes_on(connection, before):
    for ids, generator in zip(before, GENERATORS):
        assert_rising(ids + connection.draw(generator, 400))
    assert connection.column("SELECT layout::text FROM layouts") == [LAYOUT]
    assert connection.rows("SELECT snowflake_adopt('orders', 'adopted', 'js53')") == []
    assert connection.value(
        "SELECT source FROM segment_status WHERE seq = 'attached'::regclass") == "tickets"
    connection.execute("TRUNCATE orders RESTART IDENTITY")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        connection.execute("SELECT nextval('attached')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is attached"):
        connection.execute("ALTER SEQUENCE attached INCREMENT 1")
