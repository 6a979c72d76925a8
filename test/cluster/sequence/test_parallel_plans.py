"""A generator leaves the rest of its query free to run in parallel."""

import pytest
from psycopg import errors

from drawing import SEGMENT, SNOWFLAKE, assert_rising
from parallel import ROWS, draw_in_parallel_plan, prefer_parallel_plans
from shards import NEXT, set_up


@pytest.mark.parametrize("generator", [
    "snowflake_id()", SNOWFLAKE, "snowflake_ids(1)", "segment_id()", SEGMENT,
    "segment_ids('segment_shared', 1)", "(segment_reserve('segment_shared', 1)).first",
    f"{SNOWFLAKE} - snowflake_currval() + snowflake_currval()",
    f"{SEGMENT} - segment_currval() + segment_currval()",
])
def test_workers_run_the_join_under_a_generator(db, generator):
    prefer_parallel_plans(db)
    plan = db.column(f"EXPLAIN ANALYZE CREATE TABLE made AS SELECT {generator} AS id "
                     "FROM source a JOIN source b USING (n)")
    assert [line for line in plan if "Workers Launched: 2" in line], plan
    ids = db.column("SELECT id FROM made ORDER BY ctid")
    assert len(ids) == ROWS
    assert_rising(ids)


@pytest.mark.parametrize("create, expected", [
    ("CREATE TEMP SEQUENCE s", range(1, ROWS + 2)),
    ("CREATE SEQUENCE s MAXVALUE 7 CYCLE", [n % 7 + 1 for n in range(ROWS + 1)]),
    ("BEGIN; CREATE SEQUENCE s INCREMENT -2", range(-1, -2 * ROWS - 2, -2)),
], ids=["temporary", "cycle", "new"])
def test_a_sequence_with_native_behaviour_works_in_a_parallel_plan(db, create, expected):
    prefer_parallel_plans(db)
    db.execute(create)
    values = draw_in_parallel_plan(db, "segment_id('s')") + db.draw("nextval('s')")
    assert values == list(expected)


def test_a_parallel_plan_fetches_ranges_from_a_store(db, stores, key):
    set_up(db, key, stores("postgresql").url, stripe=100)
    prefer_parallel_plans(db)
    values = draw_in_parallel_plan(db, NEXT)
    assert len(values) == ROWS
    assert_rising(values)


@pytest.mark.parametrize("call", [SNOWFLAKE, SEGMENT])
def test_a_worker_refuses_to_draw(db, call):
    prefer_parallel_plans(db)
    db.execute(f"""
        SET parallel_leader_participation = off;
        CREATE FUNCTION mislabelled() RETURNS bigint LANGUAGE plpgsql PARALLEL SAFE
            AS 'BEGIN RETURN {call}; END'""")
    with pytest.raises(errors.InvalidTransactionState, match="parallel"):
        draw_in_parallel_plan(db, "max(mislabelled())")
