"""Taking a block of values with nextval() and then setval()."""

import pytest
from psycopg import errors

from binding import guarded_kinds, snowflake_kind
from cluster import FROZEN, PRELOADED
from drawing import assert_distinct, in_parallel

Refused = errors.ObjectNotInPrerequisiteState


def take_block(db, size):
    head = db.value("SELECT nextval('s')")
    db.execute("SELECT setval('s', %s)", [head + size - 1])
    return list(range(head, head + size))


@guarded_kinds
def test_a_block_is_the_takers_alone_or_is_refused(bound):
    def work(size):
        values = []
        with bound.connect() as db:
            for _ in range(60):
                try:
                    values += take_block(db, size) if size else db.draw("nextval('s')", 40)
                except Refused:
                    pass
        return values

    first = take_block(bound.db, 300)
    bound.last["s"] = first[-1]
    bound.assert_next(bound.db.value("SELECT nextval('s')"))
    assert_distinct(first, *in_parallel(work, [50, 50, 0]))


@guarded_kinds
def test_a_block_that_others_could_get_is_refused(bound):
    db = bound.db
    cure = "INCREMENT" if bound.kind == "snowflake" else "segment_reserve"
    with pytest.raises(Refused, match=cure):
        take_block(db, 100000)

    head = db.value("SELECT nextval('s')")
    bound.connect().execute("INSERT INTO t SELECT FROM generate_series(1, 20)")
    for last in head + 9, head + 100000:  # even if that is the highest key
        db.execute("INSERT INTO t VALUES (%s) ON CONFLICT DO NOTHING", [last])
        with pytest.raises(Refused, match=cure):
            db.execute("SELECT setval('s', %s)", [last])
    db.execute(f"DISCARD SEQUENCES; SELECT setval('s', {head + 9})")


@guarded_kinds
def test_setting_a_sequence_to_its_keys_takes_no_block(bound):
    db = bound.db
    for value in ["max(id)", "max(id) + 1", "max(id) + 1, false", "(SELECT max(id) FROM t) - 9"]:
        db.execute("INSERT INTO t VALUES (nextval('s') + 5000)")
        db.execute(f"SELECT setval('s', {value}) FROM t")
        db.execute("DELETE FROM t")
    db.execute("SELECT setval('s', 5), setval('s', 9)")


@snowflake_kind
def test_a_block_cannot_span_other_workers_ids(bound):
    bound.db.execute("CREATE SEQUENCE n; SELECT snowflake_bind('n', 'sonyflake')")
    with pytest.raises(Refused):  # though both ends have this worker id
        bound.db.execute("SELECT setval('n', nextval('n') + 65536)")


def test_blocks_follow_each_other_in_one_statement_and_with_an_increment(fleet):
    db = fleet.server(PRELOADED, clock=FROZEN).connect()
    db.execute("CREATE SEQUENCE s; SELECT snowflake_bind('s')")
    ends = db.draw("setval('s', nextval('s') + 9)", 100)
    assert all(later - end >= 10 for end, later in zip(ends, ends[1:]))

    db.execute("ALTER SEQUENCE s INCREMENT 5")
    head = db.value("SELECT nextval('s')")
    for offset in [2, 6, 20]:
        db.execute("SELECT setval('s', %s)", [head + offset])
    assert db.value("SELECT snowflake_nextval()") == head + 25
