"""SQLAlchemy 2 matches a batch's keys to its objects by sorting them, so the keys must rise."""

from services import Redis


def test_objects_keep_their_own_keys_when_two_stores_give_them(start, database):
    shop = start("sqlalchemy", database)
    shop.ask("migrate", 1)
    database.bind_all("segment")
    with Redis() as first, Redis() as second:
        for name, store in ("t1", first), ("t2", second):
            database.admin.execute(f"CREATE SERVER {name} FOREIGN DATA WRAPPER segment_store "
                                   f"OPTIONS (url '{store.url}')")
        database.admin.execute("SELECT segment_attach('orders_id_seq', 'orders', '{t1, t2}')")
        for _ in range(8):
            database.assert_keys_are_their_rows(shop.insert("order_all", 3700))
