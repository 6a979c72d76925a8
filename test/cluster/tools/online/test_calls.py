"""Which copies a call takes for its own, and what it finds out before it makes any."""

import pytest
from psycopg import errors

from online import (GATES, HeldCall, assert_nothing_is_left, cancel_widening, gates_on,
                    widen_online, widenings)
from widening import types_of

SHOP = f"""{GATES}
    CREATE TABLE orders (id serial PRIMARY KEY);
    CREATE TABLE items (order_id integer REFERENCES orders);
    CREATE TABLE users (id serial PRIMARY KEY);
    INSERT INTO orders DEFAULT VALUES; INSERT INTO items VALUES (1);
    {gates_on("orders")}"""


def abandon(db, tables):
    call = HeldCall(db, tables, "indexing")
    db.execute("SELECT pg_cancel_backend(%s)", [call.pid])
    call.thread.join(120)
    assert isinstance(call.outcome(), errors.QueryCanceled)
    call.connection.close()


def test_a_call_leaves_the_other_copies_of_an_earlier_one_to_the_doctor_s_remedy(schemas):
    db = schemas.load(SHOP)
    abandon(db, ["orders", "users"])
    widen_online(db, ["items"])
    assert set(widenings(db)) == {"orders", "items", "users"}
    widen_online(db, ["users"])
    assert set(widenings(db)) == {"orders", "items"}

    db.execute(db.value("SELECT remedy FROM snowflake_doctor() "
                        "WHERE object = 'table public.items' AND problem ~ 'abandoned'"))
    assert types_of(db, "orders.id", "items.order_id", "users.id") == ["bigint"] * 3
    assert_nothing_is_left(db)


def test_a_call_removes_its_copy_of_a_table_that_has_left_the_plan(schemas):
    db = schemas.load(SHOP)
    abandon(db, ["orders"])
    db.execute("ALTER TABLE items DROP CONSTRAINT items_order_id_fkey")
    widen_online(db, ["orders"])
    assert types_of(db, "orders.id", "items.order_id") == ["bigint", "integer"]
    assert_nothing_is_left(db)


@pytest.mark.parametrize("named", ["orders", "items", "users"])
def test_any_table_of_a_call_cancels_all_of_it(schemas, named):
    db = schemas.load(SHOP)
    abandon(db, ["orders", "users"])
    cancel_widening(db, [named])
    assert_nothing_is_left(db)


def test_a_table_that_another_widening_only_reads_keeps_its_copy(schemas):
    db = schemas.load(SHOP + """
        ALTER TABLE orders ADD buyer bigint REFERENCES users;
        INSERT INTO users DEFAULT VALUES""")
    abandon(db, ["orders"])
    widen_online(db, ["users"])
    db.execute("UPDATE orders SET buyer = 1")
    widen_online(db, ["orders"])
    assert [notice for notice in db.notices if "is dropped" in notice] == []
    assert db.rows("SELECT pg_typeof(id)::text, buyer FROM orders") == [("bigint", 1)]
    assert_nothing_is_left(db)


def test_a_call_whose_swap_would_overflow_the_lock_table_makes_no_copy(fleet):
    """The lock table can grow past its setting, so the test looks for the size that overflows."""
    db = fleet.server({"fsync": "off", "max_locks_per_transaction": 32, "max_connections": 10,
                       "autovacuum": "off"}).connect()
    with pytest.raises(errors.OutOfMemory, match="shared memory"):
        for count in (round(10 * 1.3 ** step) for step in range(20)):
            tables = [f"t{count}_{number}" for number in range(count)]
            for table in tables:
                db.execute(f"CREATE TABLE {table} (id serial PRIMARY KEY, body text)")
            widen_online(db, tables)
    assert count > 10
    assert widenings(db) == {}
