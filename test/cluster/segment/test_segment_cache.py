"""The shared cache of sequences: its ranges, and what it must notice."""

import pytest

from drawing import SEGMENT, assert_rising


def test_setval_to_the_highest_key_repeats_nothing_that_another_connection_cached(
        shared_server, db):
    db.execute("CREATE SEQUENCE keys")
    other = shared_server.connect(db.info.dbname)
    ids = other.draw("segment_nextval('keys')", 100)
    ids += range(101, 111)  # imported rows
    db.execute("SELECT setval('keys', %s)", [max(ids)])
    ids += db.draw("segment_nextval('keys')", 400) + other.draw("segment_nextval('keys')", 400)
    assert ids == list(range(1, 911))


def test_odd_and_even_ticket_servers_never_meet(fleet):
    batches = []
    for start in (1, 2):
        connection = fleet.server().connect()
        connection.execute(f"CREATE SEQUENCE tickets START {start} INCREMENT 2")
        batches.append(connection.draw("segment_nextval('tickets')", 5000))
    assert sorted(batches[0] + batches[1]) == list(range(1, 10001))


def test_ranges_grow_with_demand_up_to_the_setting(fleet):
    connection = fleet.server({"pg_snowflake.segment_max_range": 5000}).connect()
    connection.draw(SEGMENT, 100000)
    size, left, refills, stalls = connection.rows(
        "SELECT range_size, values_left, refills, stalls FROM segment_status")[0]
    assert (size, stalls) == (5000, 1)
    assert 2500 <= left <= 7500
    assert refills < 40
    assert connection.value("SELECT last_value FROM segment_shared") == 100000 + left


def test_a_new_database_with_the_same_oids_gets_nothing_from_the_old_cache(fleet):
    server = fleet.server()
    admin = server.connect()
    if admin.info.server_version < 150000:
        pytest.skip("CREATE DATABASE takes an OID from version 15")
    server.create_database("pattern").close()
    for _ in range(2):
        with server.create_database("copy", "TEMPLATE pattern OID 70000") as connection:
            assert connection.draw(SEGMENT, 5) == [1, 2, 3, 4, 5]
        admin.execute("DROP DATABASE copy")


def test_a_copy_of_a_database_goes_on_above_the_cache_of_its_source(fleet):
    server = fleet.server()
    with server.create_database("source") as connection:
        ids = connection.draw(SEGMENT, 5)
    assert_rising(ids + server.create_database("copy", "TEMPLATE source").draw(SEGMENT, 5))


def test_an_unlogged_sequence_keeps_native_behaviour(db):
    if db.info.server_version < 150000:
        pytest.skip("unlogged sequences exist from version 15")
    db.execute("CREATE UNLOGGED SEQUENCE scratch")
    assert db.rows("SELECT segment_nextval('scratch'), nextval('scratch')") == [(1, 2)]


@pytest.mark.parametrize("stream", ["snowflake_ids({}, 'mastodon')",
                                    "segment_ids('segment_shared', {})"])
def test_a_stream_needs_no_memory_for_its_length(db, stream):
    def peak_kb_after(count):
        query = f"SELECT count(id) FROM (SELECT {stream.format(count)} AS id) ids"
        assert db.value(query) == count
        return db.memory_kb("VmPeak")

    db.execute("SET temp_file_limit = 0")
    db.execute("SET jit = off")
    small = peak_kb_after(10)
    assert peak_kb_after(10000000) - small < 1024
