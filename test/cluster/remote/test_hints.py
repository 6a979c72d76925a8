"""The commands that the errors of attached sequences advise, run as they are written."""

import pytest
from psycopg import errors

from cluster import wait_until
from drawing import assert_distinct
from outages import commands_in, hint_of
from services import USER, PostgresStore
from shards import Unreachable, attach, create_orders, insert, set_up, status

ODD = '"Odd schema"."it\'s"'
DRAW = "SELECT segment_nextval('\"Odd schema\".\"it''s\"')"


@pytest.fixture
def odd_sequence(db, redis, key):
    db.execute(f"""
        CREATE SCHEMA "Odd schema"; CREATE SEQUENCE {ODD} AS smallint START 32760;
        CREATE SERVER "a, b" FOREIGN DATA WRAPPER segment_store OPTIONS (url '{redis.url}')""")
    db.execute("SELECT segment_attach(%s, %s, ARRAY['a, b'], 1)", [ODD, key])


def hint_when_drawing_fails(db, kind):
    with pytest.raises(kind) as raised:
        while True:
            db.execute(DRAW)
    return hint_of(raised.value)


def test_a_sequence_that_has_run_out_is_widened(db, odd_sequence):
    for command in commands_in(hint_when_drawing_fails(db, errors.SequenceGeneratorLimitExceeded)):
        db.execute(command)
    assert db.value(DRAW) == 32768


def test_a_store_that_has_lost_its_record_is_repaired(db, odd_sequence, redis, key):
    redis.delete(f"ranges/{key}")
    for command in commands_in(hint_when_drawing_fails(db, errors.DataCorrupted)):
        db.execute(command.replace(", N)", ", 32765)"))
    assert db.value(DRAW) == 32766


def test_the_repair_covers_a_range_that_another_server_has_only_prefetched(shards, redis, key):
    first, second, _ = shards
    for shard in first, second:
        set_up(shard, key, redis.url)
    values = insert(second, 501)
    wait_until(lambda: status(second, "refills") == 2, "the prefetch")
    redis.delete(f"ranges/{key}")
    with pytest.raises(errors.DataCorrupted) as raised:
        insert(first)

    hint = hint_of(raised.value)
    assert "on every one" in hint
    highest = max(shard.value("SELECT last_value FROM orders_id_seq") for shard in (first, second))
    for shard in first, second:
        for command in commands_in(hint):
            shard.execute(command.replace(", N)", f", {highest})"))
    assert_distinct(values, insert(first, 2000), insert(second, 2000))


def test_a_role_is_allowed_to_create_and_use_the_table_of_records(db, key):
    with PostgresStore(password="secret") as store:
        admin = store.cluster.connect()
        admin.execute(f"REVOKE ALL ON SCHEMA public FROM PUBLIC, {USER}")
        create_orders(db, store.url)
        db.execute("CREATE USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (password 'secret')")
        with pytest.raises(Unreachable, match="permission denied") as raised:
            attach(db, key)
        for command in commands_in(hint_of(raised.value)):
            admin.execute(command)
        attach(db, key)

        admin.execute("ALTER TABLE pg_snowflake_record OWNER TO postgres")
        with pytest.raises(Unreachable, match="permission denied for table") as raised:
            attach(db, key)
        for command in commands_in(hint_of(raised.value)):
            admin.execute(command)
        assert insert(db) == [1]
