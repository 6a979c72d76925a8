"""One statement that draws from several layouts."""

import pytest

from cluster import FROZEN
from drawing import assert_distinct, assert_rising


def made_up(number):
    return f"snowflake_id('time=42 worker=4 sequence=16 unit=1ms epoch={number}')"


def columns_of(connection, calls, count):
    rows = connection.rows(f"SELECT {', '.join(calls)} FROM generate_series(1, {count})")
    return [list(column) for column in zip(*rows)]


@pytest.mark.parametrize("count", [2, 8, 9, 20])
def test_each_layout_rises_and_decodes_as_its_own(fleet, count):
    server = fleet.server(clock=FROZEN)
    calls = [made_up(number * 10) for number in range(count)]
    first, second = server.connect(), server.connect()
    turns = [columns_of(connection, calls, 1000) for connection in (first, second, first)]
    for number in range(count):
        ids = [value for turn in turns for value in turn[number]]
        assert_rising(ids)
        assert {(value >> 20) + number * 10 for value in ids} == {1767225600000}


def test_layouts_that_share_a_counter_rise_together(db):
    rows = db.rows("SELECT snowflake_id(), snowflake_id('tsid'), snowflake_id('twitter') "
                   "FROM generate_series(1, 5000)")
    assert_rising([value for row in rows for value in row[:2]])


def test_a_layout_that_changes_from_row_to_row_is_followed(db):
    rows = db.rows("""
        SELECT layout::text, snowflake_worker(snowflake_id(layout), layout)
        FROM (SELECT ('{default,sonyflake}'::snowflake_layout[])[n / 100 % 2 + 1]
            FROM generate_series(1, 1000) n) AS layouts (layout)""")
    assert set(rows) == {("default", 1), ("sonyflake", 1)}


def test_connections_that_hold_more_counters_than_fit_keep_them_apart(fleet):
    server = fleet.server({"max_connections": 60}, clock=FROZEN)
    clients = [(server.connect(), [made_up(client * 8 + n) for n in range(8)])
               for client in range(55)]
    turns = [[columns_of(connection, calls, 2) for connection, calls in clients] for _ in range(2)]
    for before, after in zip(*turns):
        for earlier, later in zip(before, after):
            assert_rising(earlier + later)

    # A counter that was taken from under its holder would be a second one for its layout.
    newcomer = server.connect()
    for (connection, calls), drawn in zip(clients, turns[1]):
        assert_distinct(drawn[0], newcomer.draw(calls[0], 2), connection.draw(calls[0], 2))
