"""What is particular to the adapter for Redis."""

import pytest

from services import HOST, Redis
from store_client import PASSWORD, failure, ok


@pytest.mark.parametrize("name, value", [
    ("appendonly", "no"), ("appendfsync", "everysec"), ("no-appendfsync-on-rewrite", "yes"),
    ("maxmemory-policy", "allkeys-lru"),
])
def test_redis_durability_check_names_the_wrong_setting(client, key, name, value):
    with Redis({name: value}) as service:
        reply = client(service.url).read(key)
        assert reply["unsafe"]
        error = failure(reply)
        assert f': {name} is "{value}" and must be ' in error
        assert error.count("must be") == 1


def test_redis_durability_check_fails_if_the_settings_cannot_be_read(client, key):
    with Redis() as service:
        service.call("ACL", "SETUSER", "default", "-config")
        assert "could not read" in failure(client(service.url).read(key))


def test_redis_takes_a_database_number_and_a_password_alone(client, key):
    with Redis(password=PASSWORD) as service:
        url = service.url.removesuffix("/0")
        ok(client(f"{url}/3", password=PASSWORD).swap(key, None, "one"))
        assert service.call("GET", f"pg_snowflake:{key}", database=3) == "one"
        assert service.read(key) is None
        assert "out of range" in failure(client(f"{url}/99", password=PASSWORD).read(key))


def test_redis_does_not_bring_back_a_deleted_record(client, key):
    with Redis() as service:
        store = client(service.url)
        service.write(key, "one")
        record = ok(store.read(key))
        service.delete(key)
        assert store.swap(key, record, "two")["status"] == "conflict"
        assert service.read(key) is None


def test_redis_never_reads_from_a_replica(client, key, closed_port):
    with Redis() as service:
        store = client(service.url)
        ok(store.swap(key, None, "one"))
        service.call("REPLICAOF", HOST, closed_port)
        assert "not a master" in failure(store.read(key))


def test_redis_cannot_echo_the_password_into_an_error(client, key):
    with Redis({"rename-command AUTH": ""}) as service:
        assert "authentication failed" in failure(client(service.url, password=PASSWORD).read(key))
