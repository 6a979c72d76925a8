"""A number that is unlikely to be Unix milliseconds is refused as an epoch, unless it was stored.

sql/layout.sql has the error's text.
"""

import pytest
from psycopg import errors

SPEC = "time=42 worker=9 sequence=12 unit=1ms epoch=1577836800"


@pytest.mark.parametrize("statement", [
    f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'snowflake {SPEC}'",
    f"SELECT snowflake_bind('s', '{SPEC}')",
    f"SELECT snowflake_id('{SPEC}'::text)",
], ids=["label", "bind", "text"])
def test_it_cannot_be_written(preloaded, statement):
    preloaded.execute("CREATE SEQUENCE s")
    with pytest.raises(errors.InvalidTextRepresentation, match="ambiguous"):
        preloaded.execute(statement)


def test_a_label_from_a_dump_keeps_its_meaning(preloading_server, preloaded):
    preloaded.execute("CREATE SEQUENCE s; CREATE TABLE t (id bigint DEFAULT nextval('s'))")
    preloaded.execute("SET check_function_bodies = off; SET row_security = off; "
                      f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'snowflake {SPEC}'")
    with preloading_server.connect(preloaded.info.dbname) as other:
        other.execute("INSERT INTO t DEFAULT VALUES")
        layout = other.value("SELECT layout::text FROM snowflake_keys() WHERE layout IS NOT NULL")
        assert layout.endswith("epoch=1970-01-19T06:17:16.800Z")
        assert other.value("SELECT snowflake_timestamp(id, %s) > now() - interval '1 h' FROM t",
                           [layout])
