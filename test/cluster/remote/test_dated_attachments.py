"""segment_dated() on sequences that several servers share through stores."""

import itertools

import pytest
from psycopg import errors

from cluster import Fleet, wait_until
from drawing import assert_distinct, assert_rising, in_parallel
from shards import assert_parked, attach, insert, last_of, set_up, start_afresh, status

NOON, MIDNIGHT = "2026-12-26 12:00:00", "2026-12-27 00:00:00"
TODAY, TOMORROW = 20261226_000000, 20261227_000000
NEXT = "segment_dated('orders_id_seq')"
FEW = "segment_dated('orders_id_seq', digits => 2)"
Exhausted = errors.SequenceGeneratorLimitExceeded


@pytest.fixture(scope="module")
def servers():
    with Fleet() as fleet:
        yield [fleet.server({"fsync": "off"}, clock=NOON) for _ in range(2)]


@pytest.fixture
def attached(servers, key):
    """Attaches both servers' sequences to some stores, and returns a connection to each."""
    def connect(*stores, stripe=1000):
        for server in servers:
            server.set_clock(NOON)
        connections = [start_afresh(server) for server in servers]
        for connection in connections:
            set_up(connection, key, *(store.url for store in stores), stripe=stripe)
        return connections
    return connect


def draw_all(db, call):
    values = []
    with pytest.raises(Exhausted, match="no number left for day"):
        while True:
            values += db.draw(call)
    return values


def test_servers_share_each_periods_count(servers, attached, redis):
    east, west = attached(redis)
    assert east.draw(NEXT, 2) == [TODAY + 1, TODAY + 2]
    drawn = in_parallel(lambda db: db.draw(NEXT, 20000), [east, west])
    assert_distinct(*drawn)
    assert max(itertools.chain(*drawn)) < TOMORROW

    for server in servers:
        server.set_clock(MIDNIGHT)
    assert west.draw(NEXT) == [TOMORROW + 1]
    assert TOMORROW + 1 < east.draw(NEXT)[0] <= TOMORROW + 1 + 999999 // 64
    assert_parked(east)


def test_a_range_is_a_64th_of_the_rest_at_most_however_wide_the_stripe(attached, redis, key):
    east, _ = attached(redis, stripe=10**9)
    east.draw(NEXT)
    first_end = last_of(redis, key) - TODAY
    assert first_end <= 999999 // 64
    east.draw(NEXT, first_end - 1)
    wait_until(lambda: status(east, "refills") == 2, "the prefetch")
    assert last_of(redis, key) - TODAY == first_end + (999999 - first_end) // 64


@pytest.mark.parametrize("kinds, stripe", [(["redis"], 1000), (["redis", "postgresql"], 7)])
def test_used_up_digits_are_an_error_on_every_server(servers, attached, stores, key, kinds, stripe):
    east, west = attached(*map(stores, kinds), stripe=stripe)
    first = west.draw(FEW)
    values = draw_all(east, FEW)
    assert_rising(values)
    values += first + draw_all(west, FEW)
    assert_distinct(values)
    assert (min(values), max(values)) == (20261226_01, 20261226_99)
    assert max(last_of(stores(kind), key) for kind in kinds) == 20261226_99

    servers[0].set_clock(MIDNIGHT)
    assert east.draw(FEW) == [20261227_01]


def test_a_server_whose_clock_is_behind_follows_into_the_later_period(servers, attached, redis):
    east, west = attached(redis, stripe=10)
    values = west.draw(NEXT)
    servers[0].set_clock(MIDNIGHT)
    ahead = east.draw(NEXT, 3)
    values += west.draw(NEXT, 1000)
    assert_rising(values)
    assert_distinct(values, ahead)
    assert TOMORROW < values[-1] < TOMORROW + 10000


def test_it_follows_while_another_store_is_down(servers, attached, redis, own_redis):
    east, west = attached(own_redis, redis, stripe=10)
    own_redis.kill()
    servers[0].set_clock(MIDNIGHT)
    [ahead] = east.draw(NEXT)
    assert TOMORROW < ahead < west.draw(NEXT)[0] < TOMORROW + 10000


def test_another_zone_or_a_plain_draw_is_refused(attached, redis):
    east, _ = attached(redis)
    east.draw(NEXT)
    for call in "segment_dated('orders_id_seq', zone => 'NZDT')", "segment_id('orders_id_seq')":
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="gives dated serials"):
            east.draw(call)
    assert east.draw(NEXT) == [TODAY + 2]
    assert_parked(east)


def test_the_only_user_of_a_key_detaches_without_force(servers, redis, key):
    servers[0].set_clock(NOON)
    db = start_afresh(servers[0])
    set_up(db, key, redis.url)
    values = db.draw(NEXT, 10)
    servers[0].set_clock(MIDNIGHT)
    values += db.draw(NEXT, 10)
    db.execute("SELECT segment_detach('orders_id_seq')")
    assert_rising(values + db.draw(NEXT, 10))


def test_a_record_that_holds_no_date_is_an_error(attached, redis):
    east, west = attached(redis)
    east.draw("segment_dated('orders_id_seq', digits => 7)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="above the numbers of this day"):
        west.draw(NEXT)


def test_a_number_that_does_not_fit_the_sequence_leaves_it_as_it_was(attached, redis):
    east, _ = attached(redis)
    east.execute(f"ALTER SEQUENCE orders_id_seq MAXVALUE {2**31 - 1}")
    [before] = insert(east)
    with pytest.raises(Exhausted, match="too narrow"):
        east.draw(NEXT)
    assert insert(east) == [before + 1]
    assert east.draw("segment_dated('orders_id_seq', 'year', 4)") == [2026_0001]


def test_a_new_key_brings_the_servers_back_from_a_wrong_date(servers, attached, redis, key):
    connections = east, west = attached(redis)
    [highest] = west.draw(NEXT)
    servers[0].set_clock("2036-01-01 00:00:00")
    east.draw(NEXT)
    servers[0].set_clock(NOON)
    for db in connections:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="under a new key"):
            db.draw(NEXT, 5000)

    for db in connections:
        db.execute("SELECT segment_detach('orders_id_seq', force => true), "
                   f"setval('orders_id_seq', {highest})")
        attach(db, f"{key}_2")
    assert highest < east.draw(NEXT)[0] < west.draw(NEXT)[0] < TOMORROW


def test_numbers_go_on_after_a_crash_with_the_clock_set_back_and_after_a_detach(
        servers, attached, redis):
    east, _ = attached(redis)
    servers[0].set_clock(MIDNIGHT)
    values = east.draw(NEXT, 10)
    servers[0].kill()
    servers[0].set_clock(NOON)
    east = servers[0].start().connect()
    values += east.draw(NEXT, 10)
    east.execute("SELECT segment_detach('orders_id_seq', force => true)")
    values += east.draw(NEXT, 10)
    assert_rising(values)
    assert values[-1] < TOMORROW + 100000
