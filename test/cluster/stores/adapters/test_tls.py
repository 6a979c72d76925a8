"""TLS to etcd, ZooKeeper and Redis, each of which here demands a client certificate."""

import contextlib
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from services import HOST, USER, Etcd, Proxy, Redis, ZooKeeper
from services.certificate import create_certificate
from store_client import PASSWORD, failure, ok, port_of


@pytest.fixture(scope="module", params=[Etcd, ZooKeeper, Redis])
def service(request):
    with request.param(tls=True, password=PASSWORD) as made:
        yield made


@pytest.fixture
def login(client):
    return lambda url, environment=None: client(url, environment, user=USER, password=PASSWORD)


def url_with(service, **files):
    """The service's URL, with some of its files replaced, or left out if they are None."""
    files = dict(cacert=service.certificate, cert=service.certificate, key=service.key) | files
    parameters = "&".join(f"{name}={file}" for name, file in files.items() if file)
    return f"{service.url.split('?')[0]}?{parameters}"


def test_records_of_any_size_pass_also_after_a_lost_connection(service, login, key):
    large = "0123456789" * 50_000
    with Proxy(service) as proxy:
        store = login(service.url_through(proxy))
        ok(store.swap(key, None, large))
        record = ok(store.read(key))
        assert record["value"] == large
        proxy.cut_connections()
        ok(store.swap(key, record, "two"))
    assert service.read(key) == "two"


def test_the_server_needs_a_trusted_certificate_for_its_name(service, login, key):
    stranger, _ = create_certificate(service.new_folder())
    for url in url_with(service, cacert=stranger), url_with(service, cacert=None):
        assert "certificate" in failure(login(url).swap(key, None, "one"))
    error = failure(login(service.url.replace(HOST, "localhost")).swap(key, None, "one"))
    assert "hostname" in error.lower().replace("host name", "hostname")
    assert service.read(key) is None


def test_a_host_name_is_checked_and_so_is_an_address(login, key):
    """store_client resolves store.test to HOST."""
    with Redis(tls=True, password=PASSWORD) as service:
        certificate, its_key = create_certificate(service.new_folder(), "DNS:store.test")
        service.call("CONFIG", "SET", "tls-cert-file", certificate, "tls-key-file", its_key)
        url = url_with(service, cacert=certificate)
        assert "IP address mismatch" in failure(login(url).read(key))
        ok(login(url.replace(HOST, "store.test")).read(key))


def test_cacert_takes_the_place_of_the_systems_authorities(login, key):
    with Redis(tls=True, password=PASSWORD) as service:
        system = {"SSL_CERT_FILE": str(service.certificate)}
        stranger, _ = create_certificate(service.new_folder())
        ok(login(url_with(service, cacert=None), system).read(key))
        assert "certificate" in failure(login(url_with(service, cacert=stranger), system).read(key))


def test_the_client_needs_a_certificate_that_the_server_trusts_and_its_key(service, login, key):
    folder = service.new_folder()
    stranger, strangers_key = create_certificate(folder)
    subprocess.run(["openssl", "pkey", "-in", service.key, "-aes128", "-passout", "pass:phrase",
                    "-out", folder / "locked.pem"], check=True)
    for files in (
        {"cert": None, "key": None}, {"cert": stranger, "key": strangers_key},
        {"key": strangers_key}, {"key": folder / "locked.pem"}, {"key": folder / "absent.pem"},
    ):
        failure(login(url_with(service, **files)).swap(key, None, "one"))
    assert service.read(key) is None


def test_a_port_without_tls_is_sent_only_the_handshake(service, login, key, silent):
    assert "timed out" in failure(login(service.url_at([port_of(silent)])).read(key, seconds=0.5))
    with silent.accept()[0] as connection, connection.makefile("rb") as stream:
        sent = stream.read()
    handshake_record, size = 22, int.from_bytes(sent[3:5], "big")
    assert sent[0] == handshake_record and len(sent) == 5 + size


@pytest.mark.parametrize("scheme", ["rediss", "zookeepers"])
def test_a_server_without_a_certificate_is_refused_whatever_the_system_allows(
        login, key, tmp_path, scheme):
    configuration = tmp_path / "openssl.cnf"
    configuration.write_text(
        "openssl_conf = start\n[start]\nssl_conf = ssl\n[ssl]\nsystem_default = lax\n"
        "[lax]\nCipherString = ALL:@SECLEVEL=0\n")
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    anonymous.maximum_version = ssl.TLSVersion.TLSv1_2
    anonymous.set_ciphers("aNULL:@SECLEVEL=0")

    def first_bytes(listener):
        with anonymous.wrap_socket(listener.accept()[0], server_side=True) as connection, \
                contextlib.suppress(OSError):
            return connection.recv(4096)

    with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(10)
        received = pool.submit(first_bytes, listener)
        url = f"{scheme}://{HOST}:{port_of(listener)}"
        error = failure(login(url, {"OPENSSL_CONF": str(configuration)}).read(key))
        assert not received.result()
    assert "no certificate" in error
