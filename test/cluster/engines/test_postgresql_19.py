"""Commands that came with PostgreSQL 19."""

import pytest
from psycopg import errors

from cluster import MAJOR

pytestmark = pytest.mark.skipif(MAJOR < 19, reason="it needs PostgreSQL 19")

SMALLEST_ID = 2**50


@pytest.fixture(params=["bigserial", "bigint GENERATED ALWAYS AS IDENTITY"])
def shop(request, preloaded):
    preloaded.execute(f"""
        CREATE TABLE orders (id {request.param} PRIMARY KEY, code integer UNIQUE);
        SELECT snowflake_bind('orders_id_seq')""")
    return preloaded


def test_new_ways_to_write_rows_get_ids(shop):
    upsert = "INSERT INTO orders (code) VALUES (1) ON CONFLICT (code) DO SELECT {} RETURNING id"
    first = shop.value(upsert.format(""))
    assert first == shop.value("SELECT lastval()") > SMALLEST_ID
    assert shop.value(upsert.format("WHERE nextval('orders_id_seq') > orders.id")) == first

    with shop.cursor().copy("COPY orders (code) FROM STDIN (ON_ERROR set_null)") as copy:
        copy.write("no number\n")
    assert shop.value("SELECT id FROM orders WHERE code IS NULL") > first


@pytest.mark.parametrize("options", ["", "(CONCURRENTLY)"])
def test_repack_keeps_keys_and_the_binding(shop, options):
    first = shop.value("INSERT INTO orders DEFAULT VALUES RETURNING id")
    shop.execute(f"REPACK {options} orders")
    assert shop.column("SELECT id FROM orders") == [first]
    assert shop.value("INSERT INTO orders DEFAULT VALUES RETURNING id") > first


def test_a_check_that_would_refuse_ids_cannot_be_enforced(shop):
    shop.execute("ALTER TABLE orders ADD CONSTRAINT small CHECK (id < 1000000) NOT ENFORCED")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="small"):
        shop.execute("ALTER TABLE orders ALTER CONSTRAINT small ENFORCED")


def test_the_data_of_a_bound_sequence_has_its_page_s_lsn(shop):
    given = shop.value("INSERT INTO orders DEFAULT VALUES RETURNING id")
    last_value, is_called, lsn = shop.rows("SELECT * FROM pg_get_sequence_data('orders_id_seq')")[0]
    assert given <= last_value < 2**62 and is_called
    assert shop.value("SELECT %s::pg_lsn BETWEEN '0/1' AND pg_current_wal_insert_lsn()", [lsn])
    assert shop.value("SELECT (pg_get_sequence_data('orders_id_seq')).page_lsn") == lsn


def test_widening_keeps_a_table_out_of_a_publication(db):
    db.execute("""
        CREATE TABLE secrets (id serial PRIMARY KEY);
        CREATE PUBLICATION most FOR ALL TABLES EXCEPT (TABLE secrets);
        SELECT snowflake_widen('{secrets}')""")
    assert db.value("INSERT INTO secrets VALUES (2^40) RETURNING id") == 2**40
    assert "secrets" not in db.column("SELECT tablename FROM pg_publication_tables")
