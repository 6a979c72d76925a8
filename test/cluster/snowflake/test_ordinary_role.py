"""What a role without privileges cannot do to the others."""

import psycopg
import pytest

from cluster import FROZEN
from drawing import SNOWFLAKE, Blocked, assert_rising, in_parallel, lead_ms
from leasing import configure

MADE_UP = "'time=45 worker=10 sequence=1 unit=1ms epoch=' || "


def server_with_guest(fleet, settings=None, **options):
    server = fleet.server(settings, **options)
    server.connect().execute("CREATE ROLE guest LOGIN")
    return server


def test_thousands_of_made_up_layouts_lock_nobody_out_and_take_no_memory(fleet):
    server = server_with_guest(fleet, {"pg_snowflake.max_drift": "100ms"})
    guests = [server.connect(user="guest") for _ in range(4)]
    own = "snowflake_nextval('time=44 worker=4 sequence=12 unit=1ms epoch=2021-01-01')"
    ids = server.connect().draw(own)

    def make_up(guest, first, count):
        guest.execute(f"SELECT count(snowflake_nextval({MADE_UP} n / 8)) FROM "
                      f"(SELECT generate_series({first * 8}, {(first + count) * 8})) AS s (n)")

    make_up(guests[0], 0, 10)
    before = guests[0].memory_kb("VmData")
    in_parallel(lambda n: make_up(guests[n], (n + 1) * 10000, 750), range(4))
    assert guests[0].memory_kb("VmData") - before < 256

    connection = server.connect()
    assert connection.value("SELECT count(*) FROM snowflake_status") < 500
    assert_rising(ids + connection.draw(own))
    assert lead_ms(connection) <= 0
    assert lead_ms(connection, "time=44 worker=4 sequence=12 unit=1ms epoch=2022-01-01") <= 100
    assert lead_ms(server.restart().connect()) <= 4001


def test_an_evicted_counter_does_not_start_again(fleet):
    server = fleet.server({"max_connections": 10}, clock=FROZEN)
    connection = server.connect()
    own = "snowflake_nextval('time=44 worker=4 sequence=3 unit=1ms epoch=2021-01-01')"
    ids = connection.draw(own, 100)
    connection.execute(f"SELECT snowflake_nextval({MADE_UP} n) FROM generate_series(1, 400) n")
    assert connection.rows("SELECT FROM snowflake_status WHERE layout ~ 'time=44'") == []
    assert_rising(ids + connection.draw(own, 100))


@pytest.mark.parametrize("unit", ["1ms", "1s"])
def test_a_tiny_sequence_field_and_a_huge_n_stop_at_the_drift_limit(fleet, unit):
    server = server_with_guest(fleet, {"pg_snowflake.max_drift": "5s"}, clock=FROZEN)
    configure(server, max_clock_skew=0)
    layout = f"time=50 worker=10 sequence=1 unit={unit} epoch=0"
    hog = Blocked(server, server.connect(user="guest"),
                  f"SELECT count(*) FROM (SELECT snowflake_ids(1000000000000, '{layout}')) ids")
    assert lead_ms(server.connect()) == 0
    hog.cancel()
    # After a restart every layout begins at the ceiling, which has up to 250 ms of slack.
    assert 5000 < lead_ms(server.restart().connect()) <= 5251


def test_a_tight_loop_on_a_shared_layout_leaves_ids_for_the_others(fleet):
    server = server_with_guest(fleet, {"pg_snowflake.max_drift": "20ms"})
    hog = Blocked(server, server.connect(user="guest"),
                  "SELECT count(*) FROM (SELECT snowflake_ids(10000000000, 'js53')) ids")
    connection = server.connect()
    connection.execute("SET statement_timeout = '30s'")
    assert max(lead_ms(connection, "js53") for _ in range(20)) <= 20
    hog.cancel()


def test_layouts_outside_their_span_move_neither_counter_nor_ceiling(fleet):
    server = server_with_guest(fleet, clock=FROZEN)
    guest = server.connect(user="guest")
    for layout in ["time=41 worker=10 sequence=12 unit=1ms epoch=2999-01-01",
                   "time=20 worker=10 sequence=12 unit=1ms epoch=2020-01-01"]:
        with pytest.raises(psycopg.DataError):
            guest.draw(f"snowflake_nextval('{layout}')")
    assert server.connect().value("SELECT is_called FROM snowflake_ceiling") is False
    assert_rising(guest.draw(SNOWFLAKE, 2))
    assert lead_ms(guest) == 0
