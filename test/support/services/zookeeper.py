"""ZooKeeper, administered through its wire protocol."""

import socket
import struct

from .base import HOST, PREFIX, USER, Service


def sized(data):
    """ZooKeeper's encoding of a string, a buffer and a whole message."""
    return struct.pack(">i", len(data)) + data


class ZooKeeper(Service):
    """A standalone server."""

    CREATE, GET_DATA, SET_DATA, CLOSE, CREATE2, AUTH = 1, 4, 5, -11, 15, 100
    NO_NODE = -101

    def __init__(self, settings=None, password=None):
        super().__init__(password)
        self.settings = settings or {}

    def create(self):
        folder = self.new_folder()
        self.ports = [self.new_port()]
        settings = {
            "tickTime": 500, "dataDir": folder, "clientPort": self.ports[0],
            "clientPortAddress": HOST, "admin.enableServer": "false", "maxClientCnxns": 0,
            "preAllocSize": 1024, **self.settings,
        }
        (folder / "zoo.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        self.add_process([
            "java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
            "-Djava.net.preferIPv4Stack=true",
            "-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar",
            "org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg",
        ], folder / "log")

    def create_account(self):
        """ZooKeeper has no accounts, only znodes that are closed to all but their creator."""
        creator_only = struct.pack(">ii", 1, 31) + sized(b"auth") + sized(b"")
        self.call(self.CREATE, sized(PREFIX.encode()) + sized(b"") + creator_only + bytes(4))

    def format_url(self, login, endpoints):
        return f"zookeeper://{login}{endpoints}{PREFIX}"

    def call(self, operation, body, timeout=10):
        """One request in a session of its own. Returns None if the znode is absent."""
        with socket.create_connection((HOST, self.ports[0]), timeout) as connection, \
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
        self.call(self.GET_DATA, sized(b"/") + b"\0", timeout=1)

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
