"""What every store adapter does, each against a real service of its kind."""

import socket
import subprocess

import pytest

from services import HOST, USER, Proxy
from shards import KINDS
from store_client import BUILD, ENVIRONMENT, PASSWORD, count_connections, failure, ok, port_of

# store_client resolves this name to an address where nothing listens, and then to HOST.
TWO_ADDRESSES = "store.test"


@pytest.fixture(scope="module", params=KINDS.values())
def service(request):
    with request.param() as made:
        yield made


@pytest.fixture(scope="module", params=KINDS.values())
def locked(request):
    """A service that wants a password."""
    with request.param(password=PASSWORD) as made:
        yield made


def assert_contract_holds(url):
    """Runs the tests in contract_test.cpp against the store."""
    result = subprocess.run(
        [BUILD / "store_tests", "--gtest_filter=Contract.*"], capture_output=True, text=True,
        env={**ENVIRONMENT, "PG_SNOWFLAKE_STORE_URL": url}, timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[       OK ]" in result.stdout and "SKIPPED" not in result.stdout


def test_the_contract_holds(service):
    assert_contract_holds(service.url)


def test_failover_passes_closed_and_silent_endpoints(service, client, key, closed_port, silent):
    store = client(service.url_at([closed_port, port_of(silent), *service.ports]))
    ok(store.swap(key, None, "one", seconds=2))
    assert service.read(key) == "one"
    assert count_connections(silent) == 1


def test_the_endpoint_that_last_worked_goes_first(service, client, key, silent):
    with Proxy(service) as proxy:
        store = client(service.url_at([port_of(silent), proxy.port]))
        ok(store.read(key, seconds=1.5))
        assert count_connections(silent) == 1
        proxy.cut_connections()
        ok(store.read(key, seconds=1.5))
        assert count_connections(silent) == 0


def test_an_error_names_each_endpoint_and_why(service, client, key, closed_port, silent):
    store = client(service.url_at([closed_port, port_of(silent)], PASSWORD))
    first, second = failure(store.read(key, seconds=0.3)).split("; ")
    assert first.startswith(f"{HOST}:{closed_port}: ")
    assert "refused" in first or "connect to server" in first
    assert second == f"{HOST}:{port_of(silent)}: timed out"


def test_a_paused_service_times_out_and_recovers(service, client, key):
    store = client(service.url)
    record = ok(store.swap(key, None, "one"))
    service.pause()
    try:
        assert "timed out" in failure(store.swap(key, record, "two", seconds=0.3))
    finally:
        service.resume()
    assert ok(store.read(key)) == record


def test_a_connection_that_went_silent_is_replaced(service, client, key):
    with Proxy(service) as proxy:
        store = client(service.url_through(proxy))
        record = ok(store.swap(key, None, "one"))
        proxy.silence_connections()
        ok(store.swap(key, record, "two", seconds=1.5))
    assert service.read(key) == "two"


def test_records_and_clients_survive_kill(service, client, key):
    reader, writer, unlucky = (client(service.url) for _ in range(3))
    record = ok(writer.swap(key, None, "one"))
    assert ok(reader.read(key)) == ok(unlucky.read(key)) == record
    service.kill()
    try:
        assert f"{HOST}:{service.ports[0]}: " in failure(unlucky.read(key))
    finally:
        service.start()
    assert ok(reader.read(key)) == ok(unlucky.read(key)) == record
    ok(writer.swap(key, record, "two"))


def test_a_lost_reply_is_a_failure_and_not_a_conflict(service, client, key):
    with Proxy(service) as first, Proxy(service) as second:
        store = client(service.url_at([first.port, second.port, *service.ports]))
        record = ok(store.read(key))
        for proxy, value in (first, "created"), (second, "updated"):
            proxy.lose_next_write_reply()
            assert f"{HOST}:{proxy.port}: " in failure(store.swap(key, record, value))
            assert (proxy.lost_replies, service.read(key)) == (1, value)
            record = ok(store.read(key))


def test_every_address_of_a_host_is_tried(service, client, key):
    ok(client(service.url.replace(HOST, TWO_ADDRESSES)).read(key))


def test_a_silent_address_of_a_host_is_passed_and_remembered(service, client, key):
    with Proxy(service) as proxy, socket.create_server(("127.0.0.2", proxy.port)) as silent:
        silent.setblocking(False)
        store = client(service.url_through(proxy).replace(HOST, TWO_ADDRESSES))
        ok(store.read(key, seconds=2))
        assert count_connections(silent) == 1
        proxy.cut_connections()
        ok(store.read(key, seconds=2))
        assert count_connections(silent) == 0


def test_the_contract_holds_for_an_unprivileged_account(locked):
    assert_contract_holds(locked.url_at(locked.ports, PASSWORD))


def test_the_options_override_the_login_in_the_url(locked, client, key):
    url = locked.url_at(locked.ports, "wrong").replace(f"//{USER}:", "//other:")
    ok(client(url, user=USER, password=PASSWORD).swap(key, None, "one"))
    assert locked.read(key) == "one"


def test_a_wrong_or_missing_password_is_refused(locked, client, key):
    record = ok(client(locked.url, user=USER, password=PASSWORD).swap(key, None, "one"))
    wrong = client(locked.url_at(locked.ports, "hunter2-wrong"))
    assert "authenticat" in failure(wrong.read(key))
    failure(wrong.swap(key, record, "two"))
    failure(client(locked.url).swap(key, record, "two"))
    assert locked.read(key) == "one"
