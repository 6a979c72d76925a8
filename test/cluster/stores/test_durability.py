"""An unsafe store is refused on every connection, and the hint makes it safe."""

import contextlib
import re

import pytest
from psycopg import errors

from cluster import wait_until
from drawing import assert_rising
from leasing import await_error, await_status, draw, refusal
from outages import commands_in, hint_of
from services import HOST, Etcd, PostgresStore, Redis
from shards import attach, create_orders, insert, last_of, set_up, status

Unsafe = errors.ObjectNotInPrerequisiteState


def run_on(connection, commands):
    for command in commands:
        connection.execute(command)


def refused_draw(db, match):
    with pytest.raises(Unsafe, match=match) as raised:
        insert(db)
    assert status(db, "store_up") == [False]
    return hint_of(raised.value)


def draw_eventually(db):
    def attempt():
        with contextlib.suppress(Unsafe):
            return insert(db)

    return wait_until(attempt, "the store to count as safe")


def without_fsync(store):
    if isinstance(store, PostgresStore):
        run_on(store.cluster.connect(), ["ALTER SYSTEM SET fsync = off"])
        store.cluster.configure({})
    elif isinstance(store, Etcd):
        store.kill()
        store.processes[0].command.append("--unsafe-no-fsync")
        store.start()
    else:
        store.call("CONFIG", "SET", "appendfsync", "everysec")


@pytest.mark.parametrize("kind", [PostgresStore, Etcd, Redis])
def test_a_store_that_turns_unsafe_is_refused_until_the_risk_is_accepted(workerless, kind, key):
    db = workerless
    with kind() as store:
        set_up(db, key, store.url, stripe=1)
        assert insert(db) == [1]
        without_fsync(store)
        with pytest.raises(Unsafe, match="fsync"):
            attach(db, key, stripe=1)
        for _ in range(2):  # first the option is absent, and then it is false
            run_on(db, commands_in(refused_draw(db, "fsync"), "with"))
            last = last_of(store, key)
            assert insert(db) == [last + 1]
            db.execute("ALTER SERVER t1 OPTIONS (SET allow_unsafe 'false')")


@pytest.mark.parametrize("kind", [PostgresStore, Etcd])
def test_a_coordinator_that_turns_unsafe_is_refused_until_the_risk_is_accepted(clones, kind):
    with kind() as store:
        server = clones.start(store.url, at=None, lease_window="500ms")
        ids = draw(server)
        without_fsync(store)
        await_error(server, "fsync")
        await_status(server, lease_state="expired", store_up=False)
        assert "coordinator_allow_unsafe" in server.log()
        run_on(server.connect(), re.findall("run: (.*?;)", refusal(server).message_hint))
        assert_rising(ids + draw(server))


def test_the_hint_makes_a_postgresql_store_safe(workerless, key):
    with PostgresStore() as store:
        set_up(workerless, key, store.url)
        admin = store.cluster.connect()
        admin.execute("ALTER TABLE pg_snowflake_record SET UNLOGGED")
        without_fsync(store)
        hint = refused_draw(workerless, "fsync is off, and .* is unlogged")
        assert "Set fsync to on" in hint
        run_on(admin, ["ALTER SYSTEM SET fsync = on", "SELECT pg_reload_conf()",
                       *commands_in(hint)])
        assert draw_eventually(workerless) == [1]


def test_the_worker_notices_on_a_connection_that_it_has_kept(db, own_redis, key):
    set_up(db, key, own_redis.url)
    insert(db, 600)
    wait_until(lambda: status(db, "refills") == 2, "the prefetch")
    without_fsync(own_redis)
    insert(db, status(db, "values_left") - 1)
    wait_until(lambda: status(db, "store_up") == [False], "the next prefetch")
    assert "appendfsync" in status(db, "store_error[1]")


@contextlib.contextmanager
def default_redis():
    """A Redis with the default settings, a configuration file, and another program's saved data."""
    with Redis() as store:
        store.kill()
        [process] = store.processes
        folder = process.log.parent / "default"
        folder.mkdir()
        folder.chmod(0o777)
        file = folder / "redis.conf"
        file.write_text(f"bind {HOST}\nport {store.ports[0]}\ndir {folder}\n")
        file.chmod(0o666)
        process.command = ["redis-server", str(file)]
        store.start().call("SET", "other", "data")
        store.call("SAVE")
        yield store


def follow_on_redis(store, commands):
    for command in commands:
        store.call(*command.split())
    wait_until(lambda: "aof_rewrite_in_progress:0" in store.info(), "the rewrite")


def refused_attach(db, key, match):
    with pytest.raises(Unsafe, match=match) as raised:
        attach(db, key, stripe=10)
    return hint_of(raised.value)


def test_the_hint_makes_redis_safe_for_good_and_keeps_its_data(workerless, key):
    with default_redis() as store:
        create_orders(workerless, store.url)
        follow_on_redis(store, commands_in(refused_attach(workerless, key, "appendonly")))
        attach(workerless, key, stripe=10)
        assert insert(workerless, 10) == list(range(1, 11))
        store.kill()
        assert store.start().call("GET", "other") == "data"
        assert insert(workerless) == [11]


def test_a_redis_that_forgets_its_settings_in_a_restart_is_refused(workerless, key):
    with default_redis() as store:
        create_orders(workerless, store.url)
        *settings, rewrite = commands_in(refused_attach(workerless, key, "appendonly"))
        assert rewrite == "CONFIG REWRITE"
        follow_on_redis(store, settings)
        attach(workerless, key, stripe=10)
        store.call("SAVE")
        store.kill()
        store.start()
        refused_draw(workerless, "appendonly")


def test_a_redis_cluster_node_is_refused(db, key):
    with Redis({"cluster-enabled": "yes"}) as store:
        create_orders(db, store.url)
        assert "runs alone" in refused_attach(db, key, "Redis Cluster")


def test_a_redis_with_a_replica_needs_allow_unsafe(db, key):
    with Redis({"repl-diskless-sync-delay": 0}) as store, Redis() as replica:
        replica.call("REPLICAOF", HOST, store.ports[0])
        wait_until(lambda: store.call("ROLE")[2], "the replica")
        create_orders(db, store.url)
        run_on(db, commands_in(refused_attach(db, key, "has a replica"), "with"))
        attach(db, key)
        assert insert(db) == [1]


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-ttl"])
def test_a_redis_that_evicts_only_keys_that_expire_is_safe(db, key, policy):
    with Redis({"maxmemory-policy": policy, "maxmemory": "100mb"}) as store:
        set_up(db, key, store.url)
        assert insert(db) == [1]


@pytest.mark.parametrize("denied", [["-role"], ["-config"], ["-role", "-config", "-select"]])
def test_a_redis_that_cannot_be_checked_works_with_allow_unsafe(db, own_redis, key, denied):
    own_redis.call("ACL", "SETUSER", "default", *denied)
    create_orders(db, own_redis.url)
    run_on(db, commands_in(refused_attach(db, key, "could not read"), "with"))
    attach(db, key)
    assert insert(db) == [1]
