"""The hints for a URL that names the wrong one of etcd's ports."""

import socketserver
import subprocess
import threading

import pytest

from leasing import await_error, refusal
from services import HOST, Etcd
from shards import Unreachable, attach, create_orders, insert


def assert_hint(db, key, text):
    with pytest.raises(Unreachable) as refused:
        attach(db, key)
    assert text in refused.value.diag.message_hint
    assert "user mapping" not in refused.value.diag.message_hint


class GrpcGreeting(socketserver.BaseRequestHandler):
    """Sends the frame of settings with which an HTTP/2 server begins."""

    def handle(self):
        self.request.sendall(bytes.fromhex("000006040000000000000500004000"))
        while self.request.recv(4096):
            pass


def test_the_hint_for_a_port_that_speaks_only_grpc_names_the_other(db, clones, key):
    with socketserver.ThreadingTCPServer((HOST, 0), GrpcGreeting) as port:
        threading.Thread(target=port.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"etcd://{HOST}:{port.server_address[1]}/ids"
            create_orders(db, url)
            assert_hint(db, key, "--listen-client-http-urls")
            server = clones.start(url, at=None)
            await_error(server, "does not speak HTTP")
            assert "--listen-client-http-urls" in refusal(server).message_hint
            server.stop()
        finally:
            port.shutdown()


@pytest.mark.parametrize("tls", [False, True])
def test_the_port_that_the_hint_names_works(db, key, tls):
    usage = subprocess.run(["etcd", "--help"], capture_output=True, text=True)
    if "--listen-client-http-urls" not in usage.stdout + usage.stderr:
        pytest.skip("the etcd on PATH is too old for --listen-client-http-urls")
    with Etcd(tls=tls, grpc_apart=True) as store:
        create_orders(db, store.url_at(store.grpc_ports))
        assert_hint(db, key, "--listen-client-http-urls")
        db.execute(f"ALTER SERVER t1 OPTIONS (SET url '{store.url}')")
        attach(db, key)
        assert insert(db) == [1]


def test_the_hints_for_a_port_with_tls_name_the_scheme_and_the_authority(db, key):
    with Etcd(tls=True) as store:
        create_orders(db, f"etcd://{HOST}:{store.ports[0]}/ids")
        assert_hint(db, key, "etcds://")
        db.execute(f"ALTER SERVER t1 OPTIONS (SET url 'etcds://{HOST}:{store.ports[0]}/ids')")
        assert_hint(db, key, "cacert")
