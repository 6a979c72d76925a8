"""All the addresses of a URL must lead to one store."""

import time

import pytest

from services import HOST, PostgresStore, Proxy, Redis
from shards import KINDS
from store_client import count_connections, failure, ok, port_of

ANOTHER = "to another store"


@pytest.fixture
def two():
    """Two unrelated stores, each behind a proxy."""
    with Redis() as a, Redis() as b, Proxy(a) as to_a, Proxy(b) as to_b:
        yield to_a, to_b


def url_of(*proxies):
    return proxies[0].service.url_at([proxy.port for proxy in proxies])


@pytest.mark.parametrize("kind", KINDS.values())
def test_two_unrelated_servers_are_refused(client, key, kind):
    with kind() as a, kind() as b:
        for ports in a.ports + b.ports, b.ports + a.ports:
            store = client(a.url_at(ports), allow_unsafe=True)
            assert f"{HOST}:{ports[1]} leads {ANOTHER}" in failure(store.swap(key, None, "one"))
        assert a.read(key) is None and b.read(key) is None
        ok(client(a.url).swap(key, None, "one"))


def test_a_name_for_two_unrelated_servers_is_refused_until_it_is_not(client, key):
    """store_client resolves "store.test" to 127.0.0.2, and then to HOST."""
    with Redis() as a, Redis() as b:
        url = a.url.replace(HOST, "store.test")
        with Proxy(b, address=("127.0.0.2", a.ports[0])):
            assert ANOTHER in failure(client(url).read(key))
        assert "does not answer" in failure(client(url).read(key))
        with Proxy(a, address=("127.0.0.2", a.ports[0])):
            ok(client(url).read(key))
        ok(client(url).read(key))


def test_a_copy_that_runs_beside_its_source_is_refused(client, key):
    with PostgresStore() as a:
        b = a.add_standby()
        a.cluster.configure({"synchronous_standby_names": "standby"})
        url = a.url_at(b.ports + a.ports)
        ok(client(url).swap(key, None, "one"))
        b.cluster.promote()
        ok(client(url).read(key))  # the old primary can acknowledge no write
        a.cluster.configure({"synchronous_standby_names": None})
        assert ANOTHER in failure(client(url).read(key))


def test_a_client_that_starts_at_a_server_which_was_dead_is_refused(two, client, key):
    a, b = two
    b.silence()
    ok(client(url_of(a, b)).swap(key, None, "one"))
    b.restore()
    assert ANOTHER in failure(client(url_of(b, a)).swap(key, None, "one"))


def test_a_client_does_not_fail_over_to_another_store_and_warns_the_rest(two, client, key):
    a, b = two
    b.service.kill()
    store = client(url_of(a, b))
    ok(store.swap(key, None, "one"))
    a.service.kill()
    b.service.start()
    assert ANOTHER in failure(store.swap(key, None, "one"))
    assert ANOTHER in failure(client(url_of(b, a)).swap(key, None, "one"))


def test_stores_that_were_apart_are_refused_once_a_client_reaches_both(two, client, key):
    stores = []
    for home, other in two, two[::-1]:
        other.is_silent = True
        stores.append(client(url_of(home, other)))
        ok(stores[-1].read(key))
        other.restore()
    assert ANOTHER in failure(stores[0].call("check_space"))
    two[0].silence()
    assert ANOTHER in failure(stores[1].call("check_space", seconds=2))
    assert ANOTHER in failure(stores[1].read(key, seconds=2))


def test_a_dead_address_is_asked_once_and_stops_nothing(client, key, silent):
    with Redis() as service, Proxy(service) as proxy:
        store = client(service.url_at([proxy.port, port_of(silent)]))
        record = ok(store.swap(key, None, "one"))
        proxy.cut_connections()
        ok(store.swap(key, record, "two"))
        assert count_connections(silent) == 1


def test_a_store_that_is_replaced_at_its_addresses_is_accepted(client, key):
    with Redis() as service, Proxy(service) as first, Proxy(service) as second:
        store = client(url_of(first, second))
        ok(store.read(key))
        service.call("FLUSHALL")
        first.cut_connections()
        ok(store.read(key))


def test_a_name_whose_addresses_have_agreed_is_not_looked_up_in_spare_time(client, key):
    with Redis() as service, Proxy(service) as proxy:
        store = client(f"redis://{HOST}:{service.ports[0]},once.test:{proxy.port}")
        ok(store.read(key))
        start = time.monotonic()
        ok(store.call("check_space"))
        assert time.monotonic() - start < 2


def test_a_silent_name_server_does_not_cost_a_working_connection(client, key, closed_port):
    with Redis() as service:
        store = client(f"redis://{HOST}:{service.ports[0]},once.test:{closed_port}")
        ok(store.read(key))
        ok(store.call("check_space", seconds=1))
