"""What Citus needs of the extension, as far as a plain server can show it."""

import pytest

from binding import label_of
from drawing import is_snowflake_id
from libraries import build_library


@pytest.fixture
def crowded(preloading_server, preloaded):
    library = build_library("greedy_library", preloading_server.folder)
    preloaded.execute(f"CREATE FUNCTION simplified_default(regclass) RETURNS text "
                      f"LANGUAGE C AS '{library}'")
    return preloaded


def test_a_default_that_another_library_simplifies_is_still_sql(crowded):
    crowded.execute("CREATE SEQUENCE s; CREATE SEQUENCE days; CREATE TABLE t (id bigint)")
    sharded = "'time=41 worker=10 sequence=10 shard=2 unit=1ms epoch=2020-01-01'"
    for call in ("snowflake_id()", f"snowflake_sharded_id(1, {sharded})", "segment_id('s')",
                 "segment_dated('days')"):
        crowded.execute(f"ALTER TABLE t ALTER id SET DEFAULT {call}")
        text = crowded.value("SELECT simplified_default('t')")
        assert crowded.value(f"SELECT {text}") < crowded.value(f"SELECT {text}")


def test_binding_needs_only_one_place_among_the_relation_caches_callbacks(crowded):
    crowded.execute("CREATE TABLE t (id bigserial PRIMARY KEY); CALL snowflake_bind_all()")
    assert is_snowflake_id(crowded.value("INSERT INTO t DEFAULT VALUES RETURNING id"))


def test_a_columns_label_from_a_cluster_restores_and_binds_nothing(preloaded):
    preloaded.execute("CREATE TABLE t (id bigserial PRIMARY KEY)")
    findings = preloaded.rows("SELECT * FROM snowflake_doctor()")
    preloaded.execute("SECURITY LABEL FOR pg_snowflake ON COLUMN t.id IS 'nodes 0 0 segment'")
    assert label_of(preloaded, "t_id_seq") is None
    assert preloaded.rows("SELECT * FROM snowflake_doctor()") == findings
    assert "snowflake" not in "".join(
        preloaded.column("EXPLAIN VERBOSE INSERT INTO t DEFAULT VALUES"))
    preloaded.execute("DROP EXTENSION pg_snowflake")
    assert preloaded.rows("TABLE pg_seclabel") == []
