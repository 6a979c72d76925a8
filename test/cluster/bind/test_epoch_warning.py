"""An epoch in Unix seconds gives a warning wherever it is written, and not where it is only used.

sql/layout.sql has the warning's text.
"""

import pytest

SPEC = "time=42 worker=9 sequence=12 unit=1ms epoch=1577836800"
WARNING = "epoch 1577836800 of a layout looks like Unix seconds"


def listen(connection):
    heard = []
    connection.add_notice_handler(lambda notice: heard.append(
        (notice.severity, notice.sqlstate, notice.message_primary)))
    return heard


def test_binary_input_warns(preloaded):
    heard = listen(preloaded)
    preloaded.execute("CREATE TABLE layouts (layout snowflake_layout)")
    with preloaded.cursor().copy("COPY layouts FROM STDIN (FORMAT binary)") as copy:
        for _ in range(3):
            copy.write_row([SPEC])
    assert heard == [("WARNING", "22023", WARNING)]


@pytest.mark.parametrize("statement", [
    f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'snowflake {SPEC}'",
    f"SELECT snowflake_bind('s', '{SPEC}')",
    f"ALTER TABLE t ALTER id SET DEFAULT snowflake_id('{SPEC}')",
], ids=["label", "bind", "default"])
def test_only_the_connection_that_writes_the_epoch_is_warned(
        preloading_server, preloaded, statement):
    preloaded.execute("CREATE SEQUENCE s; CREATE TABLE t (id bigint DEFAULT nextval('s'))")
    preloaded.execute(statement)
    assert preloaded.notices == [WARNING]

    with preloading_server.connect(preloaded.info.dbname) as other:
        heard = listen(other)
        other.execute("INSERT INTO t DEFAULT VALUES")
        assert other.value("SELECT layout::text FROM snowflake_keys() WHERE layout IS NOT NULL"
                           ).endswith("epoch=1970-01-19T06:17:16.800Z")
        assert heard == []


def test_a_column_of_many_epochs_does_not_warn_for_each_row(preloaded):
    assert preloaded.value("""
        SELECT count(snowflake_timestamp(0, 'time=41 sequence=12 unit=1ms epoch=' || epoch))
        FROM generate_series(1577836800, 1577837799) epoch""") == 1000
    assert len(preloaded.notices) == 16
