"""A sequence leaves its key only if no other database may draw under it, or by force."""

import pytest
from psycopg import errors

from shards import (
    assert_parked, attach, create_orders, every_kind, fill_cache, insert, last_of, set_up, unique,
)

DETACH = "SELECT segment_detach('orders_id_seq')"
FORCE = "SELECT segment_detach('orders_id_seq', force => true)"


@pytest.fixture
def other(shared_server):
    with shared_server.copy_database(unique("other")) as connection:
        yield connection


def assert_refused(db, reason):
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=reason) as error:
        db.execute(DETACH)
    assert "force => true" in error.value.diag.message_hint
    assert_parked(db)


@every_kind
def test_only_a_key_s_sole_user_detaches_without_force(db, other, stores, kind, key):
    set_up(db, key, stores(kind).url)
    last = fill_cache(db)[-1]
    db.execute(DETACH)
    assert insert(db)[0] > last

    attach(db, shared := unique("key"))
    set_up(other, shared, stores(kind).url)
    for database in db, other:
        assert_refused(database, "the only one to attach")
    db.execute(FORCE)
    assert db.rows("SELECT * FROM segment_attachment") == []


def test_another_sequence_of_the_same_database_counts_too(db, redis, key):
    set_up(db, key, redis.url)
    db.execute("CREATE SEQUENCE refunds")
    db.execute("SELECT segment_attach('refunds', %s, '{t1}', 1000)", [key])
    insert(db)
    assert_refused(db, "the only one to attach")


def test_a_copy_that_never_attached_shows_by_what_it_draws(db, other, redis, key):
    set_up(db, key, redis.url)
    create_orders(other, redis.url)
    other.execute("INSERT INTO segment_attachment VALUES ('orders_id_seq', %s, '{t1}', 1000)",
                  [key])
    assert (insert(db), insert(other)) == ([1], [1001])
    assert_refused(other, "the only one to attach")
    assert_refused(db, "values that this database has no record of")


def test_a_draw_of_another_before_the_first_range_shows_too(db, redis, key):
    set_up(db, key, redis.url)
    redis.write(f"ranges/{key}", "format=1 index=0 count=1 stripe=1000 last=1000")
    assert insert(db) == [1001]
    assert_refused(db, "values that this database has no record of")


def test_a_restart_of_the_sequence_is_no_sign_of_another(db, redis, key):
    set_up(db, key, redis.url)
    insert(db)
    db.execute("TRUNCATE orders RESTART IDENTITY")
    insert(db)
    db.execute(DETACH)
    assert insert(db) == [2001]


def test_a_gap_between_ranges_is_remembered_after_a_restart(
        workerless_server, workerless, redis, key):
    set_up(workerless, key, redis.url)
    insert(workerless)
    redis.write(f"ranges/{key}", "format=1 index=0 count=1 stripe=1000 last=2000")
    assert insert(workerless, 1000)[-1] == 2001
    db = workerless_server.restart().connect()
    assert insert(db) == [3001] and last_of(redis, key) == 4000
    assert_refused(db, "values that this database has no record of")


def test_a_key_from_an_earlier_release_needs_force(db, redis, key):
    redis.write(f"ranges/{key}", "format=1 index=0 count=1 stripe=1000 last=0")
    create_orders(db, redis.url)
    db.execute("INSERT INTO segment_attachment VALUES ('orders_id_seq', %s, '{t1}', 1000)", [key])
    assert_refused(db, "no record of who")
    attach(db, key)
    assert_refused(db, "the only one to attach")


def test_a_store_that_cannot_be_asked_needs_force(db, redis, own_redis, key):
    set_up(db, key, redis.url, own_redis.url)
    insert(db)
    own_redis.kill()
    assert_refused(db, '"t2" cannot be asked')
    db.execute("DROP SERVER t1")
    assert_refused(db, '"t1" cannot be asked')
    db.execute("DELETE FROM segment_attachment")
    assert_refused(db, "no attachment says from which")
    db.execute(FORCE)
    assert insert(db) == [1001]


def test_another_key_is_no_way_around_the_refusal(db, other, redis, key):
    for database in db, other:
        set_up(database, key, redis.url)
        insert(database)
    attach(db, key)  # as to change the servers
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="attach in the same transaction"):
        attach(db, unique("key"))
    with db.transaction():
        db.execute(FORCE)
        attach(db, new_key := unique("key"))
    assert db.value("SELECT key FROM segment_attachment") == new_key
