"""PDO's lastInsertId() in a database where only some sequences are bound."""

import pytest


@pytest.mark.parametrize("generator", ["snowflake", "segment"])
@pytest.mark.parametrize("bound", ["orders", "items"])
def test_last_insert_id_follows_bound_and_native_sequences_in_turn(
        start, database, generator, bound):
    shop = start("pdo", database)
    shop.ask("migrate", 1)
    # The tables' keys must differ, or a key from the wrong sequence would go unnoticed.
    database.admin.execute("ALTER SEQUENCE items_id_seq RESTART WITH 1000")
    database.admin.execute(f"SELECT {generator}_bind('{bound}_id_seq')")

    for command, count in [("order", 1), ("order_all", 3), ("order", 1)]:
        given = shop.insert(command, count)
        database.assert_keys_are_their_rows(given)
        database.assert_generated_by(generator, bound, given[bound].values())
