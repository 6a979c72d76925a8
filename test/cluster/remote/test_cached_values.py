"""Cached values are served, whatever has happened to the store or to its foreign server."""

import pytest
from psycopg import errors

from outages import HASTY
from shards import NEXT, create_role, every_kind, insert, set_up, status, stores_of

CHANGES = {
    "ALTER SERVER t1 RENAME TO t9": errors.UndefinedObject,
    "DROP SERVER t1": errors.UndefinedObject,
    "DROP SERVER t1; CREATE FOREIGN DATA WRAPPER other; "
    "CREATE SERVER t1 FOREIGN DATA WRAPPER other": errors.WrongObjectType,
    "CREATE USER MAPPING FOR postgres SERVER t1 OPTIONS (password 'x'); "
    "ALTER SERVER t1 OWNER TO {role}": errors.InsufficientPrivilege,
    "ALTER FOREIGN DATA WRAPPER segment_store NO VALIDATOR; "
    "ALTER SERVER t1 OPTIONS (colour 'red')": errors.FdwInvalidOptionName,
}


def assert_first_range_is_served(db):
    """Draws values 2 to 1000, and so passes the point at which the next range is fetched ahead."""
    values = insert(db, 599)
    [(first, last)] = db.rows("SELECT * FROM segment_reserve('orders_id_seq', 100)")
    assert values + list(range(first, last + 1)) + insert(db, 300) == list(range(2, 1001))


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change[-24:])
def test_the_cache_outlasts_its_foreign_server(db, redis, key, change):
    set_up(db, key, redis.url)
    insert(db)
    db.execute(change.format(role=create_role(db, "keeper")))
    assert_first_range_is_served(db)
    with pytest.raises(CHANGES[change]) as raised:
        insert(db)
    assert status(db, "store_up") == [False]
    assert status(db, "store_error") == [raised.value.diag.message_primary]


@every_kind
def test_the_cache_outlasts_a_silent_store(tuned, stores, proxy_to, kind, key):
    _, db = tuned({**HASTY, "pg_snowflake.segment_max_range": 100})
    proxy = proxy_to(stores(kind))
    set_up(db, key, stores(kind).url_through(proxy))
    insert(db)
    proxy.silence()
    assert_first_range_is_served(db)


def test_a_second_server_serves_while_the_first_is_missing(db, redis, own_redis, key):
    set_up(db, key, own_redis.url, redis.url, stripe=10)
    db.execute("DROP SERVER t1")
    assert stores_of(db.draw(NEXT, 100), 2, stripe=10) == {1}
    assert status(db, "store_up") == [False, True]
