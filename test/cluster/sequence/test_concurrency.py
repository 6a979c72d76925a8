"""Uniqueness and order between connections and databases."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import FROZEN
from drawing import (SEGMENT, SNOWFLAKE, assert_distinct, assert_rising, both_generators,
                     in_parallel, wait_for_lock)


@both_generators
def test_eight_connections_insert_a_million_rising_ids(shared_server, db, generator):
    db.execute(f"CREATE TABLE items (id bigint PRIMARY KEY DEFAULT {generator}, client int, n int)")

    def insert(client):
        with shared_server.connect(db.info.dbname) as connection:
            for first in range(0, 125000, 5000):
                connection.execute("INSERT INTO items (client, n) SELECT %s, %s + n "
                                   "FROM generate_series(1, 5000) n", [client, first])

    in_parallel(insert, range(8))
    assert db.rows("""
        SELECT count(*), count(*) FILTER (WHERE id <= previous)
        FROM (SELECT id, lag(id) OVER (PARTITION BY client ORDER BY n) AS previous FROM items) pairs
    """) == [(1000000, 0)]


def test_two_databases_of_one_server_do_not_collide(fleet):
    server = fleet.server(clock=FROZEN)
    first, second = server.connect(), server.create_database("other")
    assert_rising(first.draw(SNOWFLAKE, 2000) + second.draw(SNOWFLAKE, 2000)
                  + first.draw(SNOWFLAKE, 2000))


def test_servers_with_different_worker_ids_do_not_collide(fleet):
    servers = [fleet.server({"pg_snowflake.worker_id": n}, clock=FROZEN) for n in (0, 1)]
    assert_distinct(*(server.connect().draw(SNOWFLAKE, 20000) for server in servers))


def test_spellings_of_one_layout_share_a_counter(fleet):
    connection = fleet.server(clock=FROZEN).connect()
    spellings = ["twitter", "leaf", "time=42 worker=10 sequence=12 unit=1ms epoch=1288834974657"]
    assert_rising([value for layout in spellings
                   for value in connection.draw(f"snowflake_nextval('{layout}')", 100)])


# With a frozen clock no chunk expires, and a statement's start time never moves.
@both_generators
def test_a_statement_gets_greater_ids_than_any_that_ended_before_it(fleet, generator):
    server = fleet.server(clock=FROZEN)
    connections = [server.connect() for _ in range(3)]
    highest = 0
    for _ in range(20):
        batches = in_parallel(lambda connection: connection.draw(generator, 3001), connections)
        assert_distinct(*batches)
        assert min(map(min, batches)) > highest
        highest = max(map(max, batches))


@both_generators
def test_each_statement_of_a_function_is_ordered_after_other_connections(fleet, generator):
    server = fleet.server(clock=FROZEN)
    first, second = server.connect(), server.connect()
    first.execute(f"""
        CREATE FUNCTION draw_many(n int) RETURNS bigint LANGUAGE plpgsql AS $$
        DECLARE
            id bigint;
        BEGIN
            FOR i IN 1..n LOOP
                id := {generator};
            END LOOP;
            RETURN id;
        END $$""")
    first.execute("BEGIN")
    assert_rising([first.value("SELECT draw_many(1001)"), *second.draw(generator),
                   first.value("SELECT draw_many(1)")])


@both_generators
def test_a_fetch_from_a_cursor_is_ordered_like_a_statement(fleet, generator):
    server = fleet.server()
    first, second = server.connect(), server.connect()
    first.execute("BEGIN")
    first.execute(f"DECLARE ids CURSOR FOR SELECT {generator} FROM generate_series(1, 100000)")
    ids = []
    for _ in range(50):
        ids += first.column("FETCH 301 FROM ids") + second.draw(generator)
    assert_rising(ids)


@both_generators
def test_fetches_within_one_message_are_ordered_too(fleet, generator):
    # Only a frozen clock keeps a Snowflake chunk alive for so long.
    server = fleet.server(clock=FROZEN)
    first, second = server.connect(), server.connect()
    second.execute("SELECT pg_advisory_lock(1)")
    first.execute("BEGIN")
    first.execute(f"DECLARE ids CURSOR FOR SELECT {generator} FROM generate_series(1, 100000)")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(
            first.execute, "FETCH 3001 FROM ids; SELECT pg_advisory_lock(1); FETCH 1 FROM ids")
        wait_for_lock(second, first, future)
        between = second.draw(generator)
        second.execute("SELECT pg_advisory_unlock(1)")
    results = future.result()
    before = [row[0] for row in results]
    results.nextset() and results.nextset()
    assert_rising(before + between + [results.fetchone()[0]])


def test_a_cursor_in_a_function_sees_a_setval_between_its_fetches(db):
    db.execute("""
        CREATE SEQUENCE s;
        CREATE FUNCTION around_setval() RETURNS bigint LANGUAGE plpgsql AS $$
        DECLARE ids CURSOR FOR SELECT segment_ids('s', 10); id bigint;
        BEGIN
            OPEN ids; FETCH ids INTO id; PERFORM setval('s', 1000); FETCH ids INTO id;
            RETURN id;
        END $$""")
    assert db.value("SELECT around_setval()") == 1001


def test_connections_that_take_turns_leave_no_gap(shared_server, db):
    ids = []
    for count in [1, 1, 7, 3000, 1, 500, 2] * 3:
        with shared_server.connect(db.info.dbname) as connection:
            ids += connection.draw(SEGMENT, count) + db.draw(SEGMENT, count)
    assert ids == list(range(1, len(ids) + 1))


@pytest.mark.parametrize("max_range", [1, 16])
def test_64_clients_on_the_smallest_ranges_get_rising_values_and_no_error(fleet, max_range):
    server = fleet.server({"pg_snowflake.segment_max_range": max_range})
    batches = in_parallel(lambda connection: [v for _ in range(10)
                                              for v in connection.draw(SEGMENT, 10)],
                          [server.connect() for _ in range(64)])
    assert_distinct(*batches)
    for batch in batches:
        assert_rising(batch)


def test_mixing_with_native_nextval_and_reserve_keeps_values_50_apart(shared_server, db):
    db.execute("CREATE SEQUENCE blocks INCREMENT 50 CACHE 3")
    queries = [
        "SELECT segment_ids('blocks', 200)",
        "SELECT nextval('blocks') FROM generate_series(1, 20)",
        "SELECT generate_series(first, last, 50) FROM segment_reserve('blocks', 37)",
    ] * 2

    def draw(query):
        with shared_server.connect(db.info.dbname) as connection:
            return [value for _ in range(200) for value in connection.column(query)]

    batches = in_parallel(draw, queries)
    assert_distinct(*batches)
    for batch in batches:
        assert_rising(batch)
        assert {value % 50 for value in batch} == {1}


def test_alter_sequence_beside_running_draws_loses_no_reservation(shared_server, db):
    db.execute("CREATE SEQUENCE busy")

    def work(query):
        with shared_server.connect(db.info.dbname) as connection:
            cursors = [connection.execute(query) for _ in range(300)]
            return [row[0] for cursor in cursors if cursor.description for row in cursor]

    assert_distinct(*in_parallel(
        work, ["ALTER SEQUENCE busy INCREMENT 1", *["SELECT segment_ids('busy', 100)"] * 3]))


@pytest.mark.parametrize("stream", ["snowflake_ids(100000000, 'mastodon')",
                                    "segment_ids('segment_shared', 100000000)"])
def test_a_stream_can_be_cancelled(db, stream):
    db.execute("SET statement_timeout = '100ms'")
    db.execute("SET temp_file_limit = 0")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(f"SELECT count(id) FROM (SELECT {stream} AS id) ids")
