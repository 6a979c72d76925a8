"""Hypertables on generated keys."""

import pytest
from psycopg import errors

from binding import copy_in, keys_of
from drawing import assert_rising, is_snowflake_id
from hypertables import DAY, compress, create_hypertable, fill, in_either_order
from manual import example

IDENTITY = "bigint GENERATED ALWAYS AS IDENTITY"
Refused = errors.ObjectNotInPrerequisiteState


@in_either_order
@pytest.mark.parametrize("key, binder, gives_ids", [
    ("bigserial", "snowflake_bind", True), (IDENTITY, "snowflake_bind", True),
    ("bigserial", "segment_bind", False), (IDENTITY, "segment_bind", False),
    ("bigint DEFAULT snowflake_id()", None, True), ("bigint DEFAULT segment_id()", None, False),
])
def test_insert_and_copy_fill_the_key(timescale_server, timescale, key, binder, gives_ids):
    create_hypertable(timescale, key)
    fill(timescale, 1)
    if binder:
        timescale.execute(f"SELECT {binder}('t_id_seq')")
    copy_in(timescale, "t (x)", [2, 3])
    assert timescale.warnings == []
    compress(timescale)
    # TimescaleDB loads while this COPY is parsed.
    copy_in(timescale_server.connect(timescale.info.dbname), "t (x)", [4, 5])
    timescale.execute("INSERT INTO t (x) VALUES (6), (7)")

    keys = keys_of(timescale)
    if gives_ids:
        assert_rising(keys)
        assert [is_snowflake_id(key) for key in keys[1:]] == [True] * 6
    else:  # a native draw would have skipped the cached range
        assert keys == list(range(1, 8))


def chunks_read(db, condition):
    plan = "\n".join(db.column(f"EXPLAIN (COSTS OFF) SELECT * FROM t WHERE {condition}"))
    return sum(chunk.rpartition(".")[2] in plan for chunk in db.column("SELECT show_chunks('t')"))


def test_chunks_are_excluded_and_dropped(timescale):
    db = timescale
    create_hypertable(db, "bigserial")
    db.execute("""
        SELECT snowflake_bind('t_id_seq');
        CREATE FUNCTION id_now() RETURNS bigint STABLE RETURN snowflake_min_id(now());
        SELECT set_integer_now_func('t', 'id_now')""")
    fill(db, 1)
    db.execute("INSERT INTO t SELECT snowflake_min_id(now() - days * interval '1 day'), -days "
               "FROM unnest('{10, 20, 30}'::integer[]) days")
    assert chunks_read(db, "x > 0") == 4
    assert chunks_read(db, "id >= snowflake_min_id(now() - interval '2 days')") == 1

    db.execute("SELECT drop_chunks('t', snowflake_min_id(now() - interval '25 days'))")
    assert db.column("SELECT x FROM t ORDER BY id") == [-20, -10, 1]
    job = db.value(f"SELECT add_retention_policy('t', drop_after => {15 * DAY})")
    db.execute(f"CALL run_job({job})")
    assert db.column("SELECT x FROM t ORDER BY id") == [-10, 1]


def test_the_manuals_policy_keeps_thirty_days(timescale):
    timescale.execute(example("docs/partitions.md", "create_hypertable").sql)
    timescale.execute("INSERT INTO readings SELECT snowflake_min_id(now() - days * interval '1d'), "
                      "days FROM unnest('{29, 32}'::integer[]) days")
    job = timescale.value("SELECT job_id FROM timescaledb_information.jobs "
                          "WHERE hypertable_name = 'readings'")
    timescale.execute(f"CALL run_job({job})")
    assert timescale.column("SELECT value FROM readings") == [29]


def test_no_report_names_a_chunk(timescale):
    db = timescale
    create_hypertable(db, "bigserial", 100)
    create_hypertable(db, "bigint DEFAULT snowflake_id()", table="u")
    fill(db, 290)
    fill(db, 1, "u")
    compress(db)
    assert db.column("SELECT tbl::text FROM snowflake_keys()") == ["t", "u"]
    assert db.rows("SELECT * FROM snowflake_doctor()") == []

    assert db.column("SELECT object FROM snowflake_check()") == ["hypertable public.t"]
    with pytest.raises(Refused, match="public.t would need a new chunk"):
        db.execute("CALL snowflake_bind_all()")
    db.execute(f"SELECT set_chunk_time_interval('t', {DAY})")
    db.execute("CALL snowflake_bind_all()")
    assert is_snowflake_id(db.value("INSERT INTO t DEFAULT VALUES RETURNING id"))
    assert db.rows("SELECT * FROM snowflake_doctor()") == []
    assert db.rows("SELECT * FROM snowflake_check()") == []


def test_the_last_chunk_does_not_shorten_the_skip_after_a_takeover(fleet, timescale_server,
                                                                   timescale):
    create_hypertable(timescale, "bigint DEFAULT segment_id()", 100)
    fill(timescale, 1)
    copy = fleet.blank(timescale_server.settings).copy_from(timescale_server).start()
    db = copy.connect(timescale.info.dbname)
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > 1_000_000


@in_either_order
def test_ddl_on_a_hypertable_is_guarded(timescale):
    db = timescale
    create_hypertable(db, "bigserial")
    fill(db, 1)
    db.execute("SELECT snowflake_bind('t_id_seq')")
    for statement in ["CREATE INDEX ON t ((id::integer))", "ALTER TABLE t ADD CHECK (id < 9)",
                      "ALTER TABLE t ALTER id TYPE integer"]:
        with pytest.raises(Refused, match="would break sequence public.t_id_seq"):
            db.execute(statement)

    fill(db, 1)
    db.execute("ALTER TABLE t ADD y integer; CREATE INDEX ON t (y); ALTER TABLE t RENAME id TO k")
    db.execute("TRUNCATE t RESTART IDENTITY")
    assert is_snowflake_id(db.value("INSERT INTO t DEFAULT VALUES RETURNING k"))
    assert db.warnings == []


def test_a_schema_of_that_name_makes_no_hypertable(db):
    db.execute("""
        CREATE SCHEMA _timescaledb_catalog; CREATE SCHEMA _timescaledb_internal;
        CREATE TABLE _timescaledb_catalog.hypertable ();
        CREATE TABLE _timescaledb_internal.t (id bigint DEFAULT snowflake_id())""")
    assert db.column("SELECT tbl::text FROM snowflake_keys()") == ["_timescaledb_internal.t"]
