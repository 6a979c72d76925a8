"""A JavaScript number holds 53 bits, so a client that reads keys as numbers needs js53."""

import pytest

READ_AS_NUMBERS = ["drizzle", "typeorm"]


def refunds_given(start, database, program, layout, **variables):
    shop = start(program, database, **variables)
    shop.ask("migrate", 2)
    database.bind_all("snowflake", layout)
    return shop, shop.insert("refund_all", 200)["refunds"]


@pytest.mark.parametrize("program", ["prisma", "drizzle", "typeorm"])
def test_keys_read_as_bigints_or_strings_keep_all_their_bits(start, database, program):
    _, given = refunds_given(start, database, program, "default")
    database.assert_bound_keys("snowflake", {"refunds": given})
    assert any(int(float(key)) != key for key in given.values())


@pytest.mark.parametrize("program", READ_AS_NUMBERS)
def test_keys_read_as_numbers_are_silently_rounded_in_the_default_layout(start, database, program):
    _, given = refunds_given(start, database, program, "default", KEY_TYPE="number")
    stored = database.stored_keys("refunds", given)
    assert given != stored
    assert given == {note: int(float(key)) for note, key in stored.items()}


@pytest.mark.parametrize("program", READ_AS_NUMBERS)
def test_keys_read_as_numbers_are_exact_in_js53(start, database, program):
    shop, given = refunds_given(start, database, program, "js53", KEY_TYPE="number")
    database.assert_bound_keys("snowflake", {"refunds": given})
    database.assert_bound_keys("snowflake", shop.insert("order_all", 200))
