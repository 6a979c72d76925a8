"""Each recipe does what its page says. test_topic_examples.py checks what they print."""

import pytest
from psycopg import errors

from manual import example
from waiting import start_waiting

INVOICE = """INSERT INTO invoices (tenant, number) VALUES ({0}, next_invoice_number({0}))
    RETURNING number"""


def recipe(words):
    return example("docs/recipes.md", words).sql


def test_a_search_by_time_uses_the_primary_key(db):
    block = recipe("CREATE TABLE events")
    db.execute(block)
    db.execute("INSERT INTO events VALUES (snowflake_min_id(now() - interval '2 hours'), 'old')")
    search = block.splitlines()[-1]
    assert db.column(search) == ["hello"]
    db.execute("SET enable_seqscan = off")
    assert "Index Cond: (id >=" in "".join(db.column(f"EXPLAIN {search}"))


def test_the_wrappers_take_one_argument_and_can_partition_a_table(db):
    db.execute(recipe("id_to_time"))
    assert db.column("SELECT provolatile FROM pg_proc WHERE oid IN "
                     "('id_to_time(bigint)'::regprocedure, 'time_to_id(timestamptz)'::regprocedure)"
                     ) == ["i", "i"]
    assert db.value("SELECT to_regprocedure('snowflake_timestamp(bigint)')") is None
    db.execute("""
        CREATE TABLE t (id bigint) PARTITION BY RANGE (id_to_time(id));
        CREATE TABLE earlier PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
        CREATE TABLE later PARTITION OF t FOR VALUES FROM ('2025-01-01') TO (MAXVALUE);
        INSERT INTO t VALUES (time_to_id('2025-01-01') - 1), (time_to_id('2025-01-01'))""")
    assert db.column("SELECT tableoid::regclass::text FROM t ORDER BY id") == ["earlier", "later"]


def test_child_rows_take_the_shards_of_their_parents(db):
    db.execute(recipe("join_customers_shard"))
    db.execute("""
        INSERT INTO customers SELECT snowflake_sharded_id(n, shop_layout())
            FROM generate_series(0, 255) n;
        INSERT INTO purchases (customer_id) SELECT id FROM customers, generate_series(1, 3)""")
    rows = db.rows("SELECT id % 256, customer_id % 256 FROM purchases ORDER BY id")
    assert rows[0] == (42, 42) and set(rows) == {(shard, shard) for shard in range(256)}


def test_public_ids_show_nothing_of_the_order_of_their_rows(db):
    db.execute(recipe("public_id"))
    db.execute("INSERT INTO orders (item) SELECT 'tea' FROM generate_series(1, 2000)")
    public_ids = db.column("SELECT public_id FROM orders ORDER BY id")
    assert {public_id.version for public_id in public_ids} == {4}
    # Chance gives 1,000 rises, with a standard deviation of 13.
    assert 850 < sum(a < b for a, b in zip(public_ids, public_ids[1:])) < 1150
    with pytest.raises(errors.UniqueViolation):
        db.execute("INSERT INTO orders (public_id) VALUES (%s)", [public_ids[0]])


def test_a_tenants_numbers_have_no_gap_and_hold_up_no_other_tenant(shared_server, db, pool):
    db.execute(recipe("invoice_counters"))
    first, second = (shared_server.connect(db.info.dbname) for _ in range(2))
    for tenant, ending, expected in [(7, "ROLLBACK", 2), (7, "COMMIT", 4), (8, "COMMIT", 2)]:
        first.execute(f"BEGIN; {INVOICE.format(tenant)}")
        waiting = start_waiting(pool, db, second, INVOICE.format(tenant))
        db.execute(INVOICE.format(9))
        first.execute(ending)
        assert waiting.result() == [expected]
    assert db.rows("SELECT tenant, array_agg(number ORDER BY number) FROM invoices GROUP BY 1 "
                   "ORDER BY 1") == [(7, [1, 2, 3, 4]), (8, [1, 2]), (9, [1, 2, 3])]


def add_posts(db, time, count=1):
    db.execute("INSERT INTO posts (created_at) SELECT %s FROM generate_series(1, %s)",
               [time, count])


def test_a_backfill_gives_old_rows_ids_of_their_time_and_in_their_order(db):
    db.execute(recipe("CREATE TABLE posts"))
    add_posts(db, "2021-03-04 05:06:07.0089+00", 4095)
    add_posts(db, "2021-03-04 05:06:07.0081+00")
    add_posts(db, "2020-01-01 00:00+00")
    set_default, fill = recipe("UPDATE posts").split(";", 1)
    db.execute(set_default)
    meanwhile = db.value("INSERT INTO posts (created_at) VALUES (now()) RETURNING id")
    db.execute(fill)

    *old, new = db.rows("SELECT id, snowflake_timestamp(id), date_trunc('ms', created_at) "
                        "FROM posts ORDER BY created_at, old_id")
    assert len(old) == 4099 and all(of_id == created for _, of_id, created in old)
    assert old == sorted(old) and old[-1][0] < new[0] == meanwhile


@pytest.mark.parametrize("time, count, error", [
    ("2021-01-01", 4097, errors.NumericValueOutOfRange),
    ("2019-12-31", 1, errors.DatetimeFieldOverflow),
])
def test_a_backfill_refuses_rows_that_the_layout_has_no_id_for(db, time, count, error):
    db.execute(recipe("CREATE TABLE posts"))
    add_posts(db, time, count)
    with pytest.raises(error):
        db.execute(recipe("UPDATE posts"))
