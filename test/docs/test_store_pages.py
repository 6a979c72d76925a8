"""The examples about stores print what the manual shows, with real stores in place of its hosts."""

from cluster import wait_until
from manual import Example, example, examples
from services import HOST, PostgresStore, Redis
from shards import insert, set_up, status


def at(original, host, store):
    """The example with the store's address in place of `host`."""
    assert host in original.sql + original.output
    return Example(*(text.replace(host, f"{HOST}:{store.ports[0]}") for text in original))


def test_a_postgresql_store_is_set_up_and_tried(shared_server, db):
    create, attach, read = examples("docs/stores.md")
    with PostgresStore() as store:
        store.cluster.connect().execute("CREATE DATABASE tickets")
        create.check(store.cluster, "tickets")
        at(attach, "db1", store).check(shared_server, db.info.dbname)
        read.check(store.cluster, "tickets")


def test_the_timeout_is_raised_and_an_unsafe_store_is_refused(fleet):
    raise_timeout, attach, *_ = examples("docs/operating-stores.md")
    server = fleet.server()
    raise_timeout.check(server)
    with Redis({"appendonly": "no"}) as store:
        at(attach, "192.0.2.7:6379", store).check(server)


def test_the_status_shows_which_store_is_down(shared_server, db, redis, own_redis, key):
    set_up(db, key, redis.url, own_redis.url)
    own_redis.kill()
    wait_until(lambda: insert(db, 1000) and status(db, "store_up") == [True, False], "a failure")
    at(example("docs/operations.md", "store_error"), "192.0.2.8:6379", own_redis).check(
        shared_server, db.info.dbname)
