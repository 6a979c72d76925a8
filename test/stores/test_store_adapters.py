"""The store adapters against real services. Needs `make build/store_tests`."""

import contextlib
import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from cluster import wait_until
from services import HOST, PREFIX, USER, Etcd, PostgresStore, Proxy, Redis, ZooKeeper, reserve_port
from services.etcd import encode

BUILD = Path(__file__).resolve().parents[2] / "build"
KINDS = [PostgresStore, Etcd, ZooKeeper, Redis]
PASSWORD = "hunter2@:/%"

# store_client resolves this name to an address where nothing listens, and then to HOST.
TWO_ADDRESSES = "store.test"

# libpq must take no default from the caller's environment.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("PG")}


class Client:
    """One open Store, in build/store_client. Every call also checks that it did no harm."""

    def __init__(self, url, environment=None, **options):
        self.process = subprocess.Popen(
            [BUILD / "store_client"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, text=True, env={**ENVIRONMENT, **(environment or {})},
        )
        print(json.dumps({"url": url, **options}), file=self.process.stdin)

    def send(self, call, seconds=20, **arguments):
        request = {"call": call, "milliseconds": int(seconds * 1000), **arguments}
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self):
        reply = json.loads(self.process.stdout.readline())
        assert not any(reply["harm"].values()), reply["harm"]
        assert "hunter2" not in reply["error"]
        return reply

    def call(self, call, **arguments):
        self.send(call, **arguments)
        return self.receive()

    def read(self, key, **arguments):
        return self.call("read", key=key, **arguments)

    def swap(self, key, expected, value, **arguments):
        return self.call("swap", key=key, expected=expected, value=value, **arguments)

    def close(self):
        assert self.process.communicate(timeout=60) == ("", "")
        assert self.process.returncode == 0


def ok(reply):
    assert reply["status"] == "ok", reply["error"]
    return reply["record"]


def failure(reply):
    assert reply["status"] == "failed"
    return reply["error"]


@pytest.fixture(scope="module", params=KINDS)
def service(request):
    with request.param() as made:
        yield made


@pytest.fixture(scope="module", params=KINDS)
def locked(request):
    """A service that wants a password."""
    with request.param(password=PASSWORD) as made:
        yield made


@pytest.fixture
def client():
    """Opens clients for one test."""
    with contextlib.ExitStack() as clients:
        yield lambda *args, **options: clients.enter_context(
            contextlib.closing(Client(*args, **options)))


@pytest.fixture
def key():
    return f"ranges/{uuid.uuid4()}"


@pytest.fixture
def closed_port():
    with reserve_port() as holder:
        yield holder.getsockname()[1]


@pytest.fixture
def silent():
    """A socket that takes connections and never answers."""
    with socket.create_server((HOST, 0)) as listener:
        listener.setblocking(False)
        yield listener


def port_of(listener):
    return listener.getsockname()[1]


def count_connections(listener):
    """How many have come since the last count."""
    count = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            listener.accept()[0].close()
            count += 1
    return count


def check_contract(url):
    result = subprocess.run(
        [BUILD / "store_tests", "--gtest_filter=Contract.*"], capture_output=True, text=True,
        env={**ENVIRONMENT, "PG_SNOWFLAKE_STORE_URL": url}, timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[       OK ]" in result.stdout and "SKIPPED" not in result.stdout


def test_contract(service):
    check_contract(service.url)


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
        record = None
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


def test_contract_with_an_unprivileged_account(locked):
    check_contract(locked.url_at(locked.ports, PASSWORD))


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


def test_postgresql_is_reached_through_a_socket_folder(client, key):
    with PostgresStore() as service:
        url = f"postgres://postgres@/postgres?host={service.cluster.folder}&port={service.ports[0]}"
        ok(client(url).swap(key, None, "one"))
        assert service.read(key) == "one"


def test_postgresql_require_password_refuses_a_server_that_trusts(client, key):
    with PostgresStore() as service:
        store = client(service.url, password=PASSWORD, require_password=True)
        assert "did not ask" in failure(store.swap(key, None, "one"))
        assert service.read(key) is None


def test_postgresql_require_password_borrows_no_password(client, key):
    with PostgresStore(password=PASSWORD) as service:
        borrower = client(service.url, {"PGPASSWORD": PASSWORD}, require_password=True)
        assert "none was given" in failure(borrower.read(key))
        ok(client(service.url, password=PASSWORD, require_password=True).read(key))


def test_postgresql_needs_no_right_to_create_a_table_that_exists(client, key):
    with PostgresStore(password=PASSWORD) as service:
        admin = service.cluster.connect()
        admin.execute(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC, {USER}")
        store = client(service.url, password=PASSWORD)
        assert "permission denied" in failure(store.read(key))
        create_table(admin)
        admin.execute(f"GRANT SELECT, INSERT, UPDATE ON public.pg_snowflake_record TO {USER}")
        ok(store.swap(key, ok(store.swap(key, None, "one")), "two"))


def create_table(connection):
    connection.execute("""CREATE TABLE public.pg_snowflake_record
        (key text COLLATE "C" PRIMARY KEY, value text NOT NULL, version bigint NOT NULL)""")


def waiting_backend(service, event):
    with service.cluster.connect() as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE wait_event = %s"
        return wait_until(lambda: connection.column(query, [event]), event, timeout=10)[0]


def test_postgresql_may_lose_the_race_to_create_the_table(client, key):
    with PostgresStore() as service:
        rival, store = service.cluster.connect(), client(service.url)
        with rival.transaction():
            create_table(rival)
            store.send("read", key=key)
            waiting_backend(service, "transactionid")
        assert ok(store.receive()) is None


def test_postgresql_reports_a_lost_race_as_a_conflict_at_any_isolation_level(client, key):
    with PostgresStore({"default_transaction_isolation": "serializable"}) as service:
        rival, store = service.cluster.connect(), client(service.url)
        record = ok(store.swap(key, None, "one"))
        with rival.transaction():
            rival.execute("UPDATE pg_snowflake_record SET value = 'rival', version = version + 1")
            store.send("swap", key=key, expected=record, value="two")
            waiting_backend(service, "transactionid")
        assert store.receive()["status"] == "conflict"


def test_postgresql_fails_a_swap_whose_wait_for_a_standby_is_cancelled(client, key):
    settings = {
        "synchronous_standby_names": "absent", "synchronous_commit": "off",
        "client_min_messages": "error",
    }
    with PostgresStore(settings) as service:
        admin, store = service.cluster.connect(), client(service.url)
        create_table(admin)
        store.send("swap", key=key, expected=None, value="one")
        admin.execute("SELECT pg_cancel_backend(%s)", [waiting_backend(service, "SyncRep")])
        assert "may not be durable" in failure(store.receive())
        assert service.read(key) == "one"


def test_postgresql_never_reads_from_a_standby(fleet, client, key):
    with PostgresStore() as service, reserve_port() as holder:
        ok(client(service.url).swap(key, None, "one"))
        standby = fleet.blank(service.settings).copy_from(service.cluster, standby=True)
        standby.port = port_of(holder)
        standby.start()
        assert "read-only" in failure(client(service.url_at([standby.port])).read(key))
        store = client(service.url_at([standby.port, *service.ports]))
        ok(store.swap(key, ok(store.read(key)), "two"))


def test_etcd_outlives_its_leader_but_gives_no_stale_read_without_a_quorum(client, key):
    with Etcd(members=3) as service:
        store = client(service.url_with_leader_first())
        record = ok(store.swap(key, None, "one"))
        service.kill_leader()
        service.leader()
        ok(store.swap(key, record, "two"))
        assert service.read(key) == "two"
        service.kill_leader()
        failure(store.read(key, seconds=1))


def test_etcd_over_tls_checks_both_sides(client, key):
    with Etcd(tls=True, password=PASSWORD) as service:
        def attempt(url):
            return client(url, user=USER, password=PASSWORD).swap(key, None, "one")

        base, files = service.url.split("?")
        authority, own = files.split("&", 1)
        assert "certificate" in failure(attempt(f"{base}?{own}"))
        assert "host name" in failure(attempt(service.url.replace(HOST, "localhost")))
        failure(attempt(f"{base}?{authority}"))
        ok(attempt(service.url))
        assert service.read(key) == "one"


def test_etcd_authenticates_again_when_its_token_is_void(client, key):
    with Etcd(password=PASSWORD) as service:
        store = client(service.url, user=USER, password=PASSWORD)
        record = ok(store.swap(key, None, "one"))
        # This voids the account's tokens just as their expiry does.
        service.call("auth/user/changepw", {"name": USER, "password": PASSWORD})
        ok(store.swap(key, record, "two"))


def test_etcd_is_checked_again_when_libcurl_has_connected_again(client, key):
    with Etcd() as service:
        store = client(service.url)
        ok(store.read(key))
        service.kill()
        service.processes[0].command.append("--unsafe-no-fsync")
        service.start()
        assert store.read(key)["unsafe"]


def test_etcd_ignores_proxy_variables(client, key, silent):
    proxy = f"http://{HOST}:{port_of(silent)}"
    with Etcd() as service:
        variables = {"http_proxy": proxy, "all_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        ok(client(service.url, variables).read(key, seconds=5))
        assert count_connections(silent) == 0


def test_etcd_refuses_a_record_that_is_not_text(client, key):
    with Etcd() as service:
        service.call("kv/put", {"key": encode(f"{PREFIX}/{key}"), "value": encode("1\0")})
        assert "not printable" in failure(client(service.url).read(key))


def test_zookeeper_creates_parents_and_closes_them_to_others(client, key):
    with ZooKeeper() as service:
        url = f"{service.url}/a/b"
        owner = client(url, user=USER, password=PASSWORD)
        record = ok(owner.swap(key, None, "one"))
        assert "not authenticated" in failure(client(url).swap(key, record, "two"))
        assert "not authenticated" in failure(client(url).swap("ranges/new", None, "one"))
        assert "needs a user name" in failure(client(url, password=PASSWORD).read(key))
        assert "versions" in failure(owner.swap(key, {**record, "version": "-1"}, "two"))
        assert ok(owner.read(key)) == record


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
