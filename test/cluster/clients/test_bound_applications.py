"""Applications work unchanged when their sequences are bound from outside."""

import pytest

from application import FIXTURE_KEY, PROGRAMS

pytestmark = [pytest.mark.parametrize("generator", ["snowflake", "segment"]),
              pytest.mark.parametrize("program", PROGRAMS)]


def test_a_running_application_gets_its_rows_keys_from_sequences_bound_under_it(
        start, database, program, generator):
    shop = start(program, database)
    shop.ask("migrate", 1)
    native = shop.insert("order_all", 50)
    database.give_sequences_owners()
    database.bind_all(generator)

    for command, count in [("order", 1), ("order_all", 200), ("order", 1)]:
        given = shop.insert(command, count)
        database.assert_bound_keys(generator, given)
        for table in "orders", "items":
            assert min(given[table].values()) > max(native[table].values())


def test_fixtures_and_resets_move_a_segment_but_never_move_snowflake_ids_back(
        start, database, program, generator):
    def order():
        given = shop.insert("order")
        database.assert_bound_keys(generator, given)
        return [key for table in ("orders", "items") for key in given[table].values()]

    database.bind_all(generator)
    shop = start(program, database)
    shop.ask("migrate", 1)
    database.give_sequences_owners()
    first = order()
    shop.ask("load_fixtures")
    assert database.stored_keys("items", ["fixture"]) == {"fixture": FIXTURE_KEY}
    after_fixtures = order()
    shop.ask("reset")
    assert database.admin.value("SELECT count(*) FROM orders") == 0
    after_reset = order()

    if generator == "segment":
        assert [first, after_fixtures, after_reset] == [[1, 1], [FIXTURE_KEY + 1] * 2, [1, 1]]
    else:
        assert max(first) < min(after_fixtures) and max(after_fixtures) < min(after_reset)


def test_a_further_migration_gets_bound_keys_and_leaves_no_drift(
        start, database, program, generator):
    shop = start(program, database)
    shop.ask("migrate", 1)
    database.give_sequences_owners()
    database.bind_all(generator)
    database.assert_bound_keys(generator, shop.insert("order"))
    assert "refunds" in str(shop.ask("drift")), "the schema tool must see a real difference"

    shop.ask("migrate", 2)
    database.give_sequences_owners()
    database.assert_bound_keys(generator, shop.insert("refund_all", 100))
    database.assert_bound_keys(generator, shop.insert("order"))
    assert shop.ask("drift") == []
