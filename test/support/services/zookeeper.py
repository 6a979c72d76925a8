"""ZooKeeper, administered through its wire protocol."""

import socket
import ssl
import struct

from .base import HOST, PREFIX, USER, Ensemble
from .certificate import create_certificate, tls_parameters

# Debian's zookeeper.jar does not name the parts of Netty that TLS needs.
JARS = ["zookeeper", "slf4j-simple", "netty-codec", "netty-resolver"]


def sized(data):
    """ZooKeeper's encoding of a string, a buffer and a whole message."""
    return struct.pack(">i", len(data)) + data


class ZooKeeper(Ensemble):
    """A standalone server, or an ensemble of `members`. `folders` hold their data.

    With `tls`, it demands TLS and a client certificate, except on `plain_ports`.
    """

    CREATE, GET_DATA, SET_DATA, CLOSE, CREATE2, AUTH = 1, 4, 5, -11, 15, 100
    NO_NODE = -101

    def __init__(self, settings=None, password=None, members=1, tls=False):
        super().__init__(members, password)
        self.tls = tls
        self.settings = settings or {}

    def create(self):
        self.folders = [self.new_folder() for _ in range(self.members)]
        self.ports = [self.new_port() for _ in range(self.members)]
        self.plain_ports = [self.new_port() if self.tls else port for port in self.ports]
        tls = self.set_up_tls() if self.tls else {}
        main, ensemble = "ZooKeeperServerMain", {}
        if self.members > 1:
            main, ensemble = "quorum.QuorumPeerMain", {"initLimit": 10, "syncLimit": 5}
            for member, folder in enumerate(self.folders):
                ensemble[f"server.{member + 1}"] = f"{HOST}:{self.new_port()}:{self.new_port()}"
                (folder / "myid").write_text(f"{member + 1}\n")
        for folder, port, plain_port in zip(self.folders, self.ports, self.plain_ports):
            settings = {
                "tickTime": 500, "dataDir": folder, "clientPort": plain_port,
                "clientPortAddress": HOST, "admin.enableServer": "false", "maxClientCnxns": 0,
                "preAllocSize": 1024, **ensemble, **self.settings,
                **({"secureClientPort": port, **tls} if tls else {}),
            }
            (folder / "zoo.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            self.add_process([
                "java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
                "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
                "-cp", ":".join(f"/usr/share/java/{jar}.jar" for jar in JARS),
                f"org.apache.zookeeper.server.{main}", "zoo.cfg",
            ], folder / "log")

    def set_up_tls(self):
        """Returns the settings that all members share."""
        self.certificate, self.key = create_certificate(self.folders[0])
        both = self.folders[0] / "both.pem"
        both.write_text(self.key.read_text() + self.certificate.read_text())
        return {
            "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
            "secureClientPortAddress": HOST, "ssl.keyStore.location": both,
            "ssl.trustStore.location": self.certificate,
        }

    def create_account(self):
        """ZooKeeper has no accounts, only znodes that are closed to all but their creator."""
        creator_only = struct.pack(">ii", 1, 31) + sized(b"auth") + sized(b"")
        self.call(self.CREATE, sized(PREFIX.encode()) + sized(b"") + creator_only + bytes(4))

    def format_url(self, login, endpoints):
        if self.tls:
            files = tls_parameters(self.certificate, self.key)
            return f"zookeepers://{login}{endpoints}{PREFIX}{files}"
        return f"zookeeper://{login}{endpoints}{PREFIX}"

    def call(self, operation, body, timeout=10, member=None):
        """One request in a session of its own. Returns None if the znode is absent.

        Opening a session is a write, so the member has caught up by the time of the request.
        """
        port = self.plain_ports[self.live_members()[0] if member is None else member]
        with socket.create_connection((HOST, port), timeout) as connection, \
                connection.makefile("rb") as replies:
            def exchange(message):
                connection.sendall(sized(message))
                if len(size := replies.read(4)) < 4:
                    raise ConnectionError("ZooKeeper closed the connection")
                return replies.read(int.from_bytes(size, "big"))

            exchange(struct.pack(">iqiq", 0, 0, 10000, 0) + sized(bytes(16)))
            if self.password:
                exchange(struct.pack(">iii", -4, self.AUTH, 0) + sized(b"digest")
                         + sized(f"{USER}:{self.password}".encode()))
            reply = exchange(struct.pack(">ii", 1, operation) + body)
            exchange(struct.pack(">ii", 2, self.CLOSE))
        _, _, error = struct.unpack_from(">iqi", reply)
        if error not in (0, self.NO_NODE):
            raise OSError(f"ZooKeeper answered with error {error}")
        return None if error else reply[16:]

    def probe(self):
        # A server that is starting can accept a connection and never serve it.
        for member in self.live_members():
            self.call(self.GET_DATA, sized(b"/") + b"\0", timeout=1, member=member)
            if self.tls:
                self.shake_hands(member)

    def shake_hands(self, member):
        """Java's first handshake is slow, and no client of a test is to wait for that."""
        context = ssl.create_default_context(cafile=self.certificate)
        context.load_cert_chain(self.certificate, self.key)
        with socket.create_connection((HOST, self.ports[member]), 10) as connection:
            context.wrap_socket(connection, server_hostname=HOST).close()

    def status(self, member):
        """The fields of the command `srvr`. There are none while the member does not serve."""
        try:
            with socket.create_connection((HOST, self.plain_ports[member]), 1) as connection, \
                    connection.makefile() as reply:
                connection.sendall(b"srvr")
                return dict(line.strip().split(": ", 1) for line in reply if ": " in line)
        except OSError:
            return {}

    def is_leader(self, member):
        return self.status(member).get("Mode") in ("leader", "standalone")

    def read(self, key):
        reply = self.call(self.GET_DATA, sized(f"{PREFIX}/{key}".encode()) + b"\0")
        return None if reply is None else reply[4:4 + struct.unpack_from(">i", reply)[0]].decode()

    def is_swap(self, sent):
        while len(sent) >= 12:
            size, _, operation = struct.unpack_from(">Iii", sent)
            if operation in (self.SET_DATA, self.CREATE2):
                return True
            sent = sent[4 + size:]
        return False
