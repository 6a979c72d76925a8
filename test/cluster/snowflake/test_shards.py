"""IDs whose lowest field is a shard."""

from datetime import datetime, timezone

import pytest
from psycopg import errors

from binding import copy_in, keys_of, label_of
from drawing import SHARDED, SHARDED_LAYOUT, assert_rising
from parallel import draw_in_parallel_plan, prefer_parallel_plans

LAYOUT = "time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=2020-01-01"
WITHOUT_SHARD = "time=41 worker=4 sequence=18 unit=1ms epoch=2020-01-01"
ID = 1500 << 22 | 9 << 18 | 700 << 8 | 200
TIME_OF_ID = datetime(2020, 1, 1, 0, 0, 1, 500000, timezone.utc)


def draw_for_shards(db, shards, layout=LAYOUT):
    return db.column("SELECT snowflake_sharded_id(shard, %s) FROM unnest(%s::bigint[]) shard",
                     [layout, shards])


def test_ids_rise_whatever_their_shards_and_carry_them(db):
    shards = [255 - n * 7 % 256 for n in range(20000)]
    ids = draw_for_shards(db, shards)
    assert_rising(ids)
    assert [id & 255 for id in ids] == shards
    assert {id >> 18 & 15 for id in ids} == {1}
    assert db.column("SELECT snowflake_shard(id, %s) FROM unnest(%s::bigint[]) id",
                     [LAYOUT, ids]) == shards


def test_a_layout_that_counts_in_the_shards_bits_never_gives_the_same_id(db):
    assert_rising(db.column(f"""
        SELECT CASE WHEN n % 3 = 0 THEN snowflake_sharded_id(n % 256, '{LAYOUT}')
            ELSE snowflake_id('{WITHOUT_SHARD}') END FROM generate_series(1, 20000) n"""))


def test_currval_has_the_shard(db):
    with db.transaction():
        ids = draw_for_shards(db, [3] * 100)
        assert db.value("SELECT snowflake_currval()") == ids[-1]


@pytest.mark.parametrize("shard, error", [
    (256, errors.NumericValueOutOfRange), (-1, errors.NumericValueOutOfRange),
    (-2**63, errors.NumericValueOutOfRange), (None, errors.NullValueNotAllowed)])
def test_a_shard_outside_the_field_is_refused_in_any_row(db, shard, error):
    for before in 0, 1000, 1001:
        with pytest.raises(error, match="shard"):
            draw_for_shards(db, [0] * before + [shard])


def test_the_shard_functions_need_a_shard_field(db):
    for call in "snowflake_sharded_id(0, 'default')", "snowflake_shard(1, 'instagram')":
        with pytest.raises(errors.InvalidParameterValue, match="has no shard field"):
            db.execute(f"SELECT {call}")


def test_the_layout_functions_leave_the_shard_out_of_the_sequence(db):
    def row(call):
        return db.rows(f"SELECT * FROM {call}", {"layout": LAYOUT, "id": ID, "at": TIME_OF_ID})[0]

    assert row("snowflake_decode(%(id)s, %(layout)s)") == (TIME_OF_ID, 9, 700, None, None)
    assert row("snowflake_shard(%(id)s, %(layout)s)") == (200,)
    assert row("snowflake_encode(%(at)s, 9, 700, %(layout)s)") == (ID - 200,)
    assert row("snowflake_min_id(%(at)s, %(layout)s)") == (1500 << 22,)
    assert row("snowflake_max_id(%(at)s, %(layout)s)") == ((1501 << 22) - 1,)
    with pytest.raises(errors.NumericValueOutOfRange, match="10 sequence bits"):
        row("snowflake_encode(%(at)s, 9, 1024, %(layout)s)")

    info = row("snowflake_layout_info(%(layout)s)")
    assert info[0].startswith("time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=2020-01-01")
    assert (*info[1:4], info[8]) == (41, 4, 10, 1024000)
    assert not db.value("SELECT %s::snowflake_layout = %s", [LAYOUT, WITHOUT_SHARD])


def test_advance_passes_an_id_with_any_shard(db):
    past = db.value(f"SELECT snowflake_encode(now() + '20 ms', 1, 5, '{LAYOUT}') + 255")
    db.execute("SELECT snowflake_advance(%s, %s)", [past, LAYOUT])
    assert draw_for_shards(db, [0])[0] > past


@pytest.mark.parametrize("statement", [
    "SELECT snowflake_nextval('{0}')",
    "SELECT snowflake_ids(0, '{0}')",
    "SELECT snowflake_sharded_id(1, '{0}'), snowflake_id(CASE WHEN n < 999 THEN '{1}' ELSE '{0}' "
    "END) FROM generate_series(1, 999) n",
    "SELECT snowflake_bind('t_id_seq', '{0}')",
    "SECURITY LABEL FOR pg_snowflake ON SEQUENCE t_id_seq IS 'snowflake {0}'",
    "SELECT snowflake_adopt('t', 'id', '{0}')",
    "SELECT snowflake_adopt('t', 'id', '{0}', dry_run => true)",
])
def test_what_has_no_shard_to_give_refuses_the_layout(preloaded, statement):
    preloaded.execute("CREATE TABLE t (id bigserial)")
    with pytest.raises(errors.InvalidParameterValue, match="has a shard field"):
        preloaded.execute(statement.format(LAYOUT, WITHOUT_SHARD))
    assert label_of(preloaded, "t_id_seq") is None


def test_a_default_can_take_its_shard_from_a_setting_and_is_listed_as_a_key(db):
    db.execute(f"""
        SET app.shard = 42;
        CREATE TABLE t (x integer, id bigint
            DEFAULT snowflake_sharded_id(current_setting('app.shard')::bigint, '{LAYOUT}'))""")
    copy_in(db, "t (x)", range(2000))
    assert_rising(keys_of(db))
    assert {id & 255 for id in keys_of(db)} == {42}
    assert db.rows("SELECT col, generator, layout = %s FROM snowflake_keys()", [LAYOUT]) == [
        ("id", "snowflake", True)]


def test_a_computed_layout_is_listed_as_unknown(db):
    db.execute("""CREATE TABLE t (id bigint DEFAULT snowflake_sharded_id(
        1, 'time=41 sequence=9 shard=' || current_setting('app.rest')))""")
    assert db.rows("SELECT generator, layout FROM snowflake_keys()") == [("snowflake", None)]


def test_a_parallel_plan_can_draw(db):
    prefer_parallel_plans(db)
    ids = draw_in_parallel_plan(db, SHARDED)
    assert_rising(ids)
    assert db.value("SELECT snowflake_shard(%s, %s)", [ids[-1], SHARDED_LAYOUT]) == 5
