"""etcd, administered through its JSON gateway."""

import base64
import contextlib
import http.client
import json
import ssl

from .base import HOST, PREFIX, USER, Ensemble
from .certificate import create_certificate, tls_parameters


def encode(text):
    return base64.b64encode(text.encode()).decode()


class Etcd(Ensemble):
    """A cluster of `members`. With `tls`, it also demands a client certificate.

    With `grpc_apart`, `ports` speak only HTTP, and `grpc_ports` only gRPC.
    """

    def __init__(self, members=1, tls=False, password=None, flags=(), grpc_apart=False):
        super().__init__(members, password)
        self.tls = tls
        self.grpc_apart = grpc_apart
        self.flags = list(flags)
        self.root_password = None

    def create(self):
        self.folder = self.new_folder()
        self.ports = [self.new_port() for _ in range(self.members)]
        self.grpc_ports = [self.new_port() if self.grpc_apart else port for port in self.ports]
        peers = {f"m{i}": f"http://{HOST}:{self.new_port()}" for i in range(self.members)}
        if self.tls:
            self.set_up_tls()
        origin = f"{'https' if self.tls else 'http'}://{HOST}"
        for (name, peer), port, grpc_port in zip(peers.items(), self.ports, self.grpc_ports):
            client = f"{origin}:{grpc_port}"
            self.add_process([
                "etcd", "--name", name, "--data-dir", name,
                "--listen-client-urls", client, "--advertise-client-urls", client,
                "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                "--initial-cluster", ",".join(f"{n}={p}" for n, p in peers.items()),
                "--heartbeat-interval", 50, "--election-timeout", 500, "--bcrypt-cost", 4,
                *(["--listen-client-http-urls", f"{origin}:{port}"] if self.grpc_apart else []),
                *self.flags,
            ], self.folder / f"{name}.log")

    def set_up_tls(self):
        """One certificate is the authority, the server's and the client's."""
        self.certificate, self.key = create_certificate(self.folder)
        self.flags += [
            "--cert-file", self.certificate, "--key-file", self.key,
            "--trusted-ca-file", self.certificate, "--client-cert-auth",
        ]

    def create_account(self):
        for name, password in (("root", "root"), (USER, self.password)):
            self.call("auth/user/add", {"name": name, "password": password})
            self.call("auth/role/add", {"name": name})
            self.call("auth/user/grant", {"user": name, "role": name})
        self.call("auth/role/grant", {"name": USER, "perm": {
            "permType": "READWRITE", "key": encode(f"{PREFIX}/"), "range_end": encode(f"{PREFIX}0"),
        }})
        self.call("auth/enable", {})
        self.root_password = "root"

    def format_url(self, login, endpoints):
        if not self.tls:
            return f"etcd://{login}{endpoints}{PREFIX}"
        return f"etcds://{login}{endpoints}{PREFIX}{tls_parameters(self.certificate, self.key)}"

    def post(self, port, path, body, headers):
        if self.tls:
            context = ssl.create_default_context(cafile=self.certificate)
            context.load_cert_chain(self.certificate, self.key)
            connection = http.client.HTTPSConnection(HOST, port, timeout=10, context=context)
        else:
            connection = http.client.HTTPConnection(HOST, port, timeout=10)
        with contextlib.closing(connection):
            connection.request("POST", f"/v3/{path}", json.dumps(body), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"etcd refused {path}: {response.read()}")
            return json.load(response)

    def call(self, path, body, member=None):
        """Call the gateway as the administrator."""
        port = self.ports[self.live_members()[0] if member is None else member]
        headers = {}
        if self.root_password:
            login = {"name": "root", "password": self.root_password}
            headers["Authorization"] = self.post(port, "auth/authenticate", login, {})["token"]
        return self.post(port, path, body, headers)

    def probe(self):
        for member in self.live_members():
            self.call("kv/range", {"key": encode(PREFIX)}, member)

    def is_leader(self, member):
        status = self.call("maintenance/status", {}, member)
        return status.get("leader") == status["header"]["member_id"]

    def read(self, key):
        found = self.call("kv/range", {"key": encode(f"{PREFIX}/{key}")}).get("kvs")
        return base64.b64decode(found[0].get("value", "")).decode() if found else None

    def is_swap(self, sent):
        return b"POST /v3/kv/txn" in sent
