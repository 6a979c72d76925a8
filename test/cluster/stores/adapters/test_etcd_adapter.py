"""What is particular to the adapter for etcd."""

from services import HOST, PREFIX, USER, Etcd
from services.etcd import encode
from store_client import PASSWORD, count_connections, failure, ok, port_of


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
