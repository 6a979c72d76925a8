"""Each kind of store as a run deploys it, and what it says of its own use.

`usage()` returns the store's count of writes, and the bytes that it keeps in each kind of file.
"""

import contextlib
import itertools
import re
import signal
import struct

import psycopg

from services import Etcd, PostgresStore, Proxy, Redis, ZooKeeper


class Deployment:
    """Members behind proxies: the nodes of an ensemble, or independent stores."""

    has_leases = True
    has_leader = False

    def start(self, stack):
        self.services = [stack.enter_context(service) for service in self.create()]
        self.proxies = [stack.enter_context(Proxy(service, member))
                        for service in self.services for member in range(len(service.ports))]

    def revive(self):
        """Start what was killed, and wait until every member answers."""
        for service in self.services:
            service.start()

    def connections(self, member):
        return self.proxies[member].open

    def logs(self):
        return [process.log for service in self.services for process in service.processes]

    def lease_writes(self):
        records = (self.services[0].read(f"workers/{id}") for id in itertools.count())
        return sum(int(re.search(r"serial=(\d+)", record)[1])
                   for record in itertools.takewhile(bool, records))


class Pair(Deployment):
    """Two stores that know nothing of each other. Only the first holds leases."""

    size = 2

    def urls(self, _server):
        return [proxy.service.url_through(proxy) for proxy in self.proxies]

    def name(self, member):
        return f"t{member + 1}"

    def ranked(self):
        return [0, 1]

    def kill(self, member):
        self.services[member].kill()

    def pause(self, member):
        self.services[member].pause()

    def resume(self, member):
        self.services[member].resume()


class Trio(Deployment):
    """One ensemble of three."""

    size = 3
    has_leader = True

    @property
    def service(self):
        return self.services[0]

    def urls(self, server):
        """Servers begin with different members, so that a fault on any of them meets clients."""
        ports = [self.proxies[(server + i) % self.size].port for i in range(self.size)]
        return [self.service.url_at(ports)]

    def name(self, member):
        return f"{'leader' if self.service.is_leader(member) else 'follower'} m{member}"

    def ranked(self):
        """The members, with the leader first."""
        leader = self.service.leader()
        return sorted(range(self.size), key=lambda member: member != leader)

    def kill(self, member):
        self.service.processes[member].kill()

    def pause(self, member):
        self.service.processes[member].signal(signal.SIGSTOP)

    def resume(self, member):
        self.service.processes[member].signal(signal.SIGCONT)


class PostgresPair(Pair):
    title = "PostgreSQL"

    def create(self):
        self.observers = {}
        return [PostgresStore(), PostgresStore()]

    def version(self):
        with self.services[0].cluster.connect() as connection:
            return connection.value("SHOW server_version").split()[0]

    def logs(self):
        return [service.cluster.folder / "log" for service in self.services]

    def connections(self, member):
        """Counts backends, which can outlive their connections. Only the extension uses TCP."""
        with contextlib.suppress(psycopg.OperationalError):
            if member not in self.observers or self.observers[member].closed:
                self.observers[member] = self.services[member].cluster.connect()
            return self.observers[member].value(
                "SELECT count(*) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND client_addr IS NOT NULL")
        return 0

    def usage(self):
        rows = []
        for service in self.services:
            with service.cluster.connect() as connection:
                rows += connection.rows(
                    "SELECT sum(version), pg_total_relation_size('pg_snowflake_record'), "
                    "pg_current_wal_insert_lsn() - '0/0' FROM pg_snowflake_record "
                    "WHERE key NOT LIKE 'store/%'")
        writes, table, wal = (int(sum(column)) for column in zip(*rows))
        return writes, {"tables and indexes": table, "WAL": wal}


class RedisPair(Pair):
    title = "Redis"
    has_leases = False

    def create(self):
        return [Redis(), Redis()]

    def version(self):
        return re.search(r"version=([\d.]+)", self.logs()[0].read_text())[1]

    def usage(self):
        files = [path.read_bytes() for log in self.logs() for path in log.parent.rglob("*.aof")]
        writes = sum(file.upper().count(b"\r\nSET\r\n") for file in files)
        return writes, {"append-only files": sum(map(len, files))}


class EtcdTrio(Trio):
    title = "etcd"

    def create(self):
        return [Etcd(self.size, flags=["--heartbeat-interval", 100, "--election-timeout", 1000])]

    def status(self):
        return self.service.call("maintenance/status", {}, self.service.leader())

    def version(self):
        return self.status()["version"]

    def usage(self):
        status = self.status()
        return int(status["header"]["revision"]), {
            "a member's database in use": int(status["dbSizeInUse"])}


class ZooKeeperTrio(Trio):
    title = "ZooKeeper"

    def create(self):
        # Followers wait `syncLimit` ticks for a stopped leader, and nobody is served meanwhile.
        # The common 5 makes that 10 seconds, which is an outage to a draw that waits 5.
        return [ZooKeeper({"tickTime": 2000, "initLimit": 5, "syncLimit": 2}, members=self.size)]

    def version(self):
        return self.service.status(self.service.leader())["Zookeeper version"].split("-")[0]

    def usage(self):
        """A member that caught up from a snapshot has gaps in its logs, so all are merged."""
        transactions = {
            zxid: (operation, size) for folder in self.service.folders
            for path in folder.glob("version-2/log.*")
            for zxid, operation, size in logged_transactions(path.read_bytes())}
        writes = ZooKeeper.CREATE, ZooKeeper.CREATE2, ZooKeeper.SET_DATA
        return sum(operation in writes for operation, _ in transactions.values()), {
            "a member's transaction logs": sum(size for _, size in transactions.values())}


def logged_transactions(log):
    """Each transaction's zxid, operation and size, up to the zeros that ZooKeeper preallocates."""
    file_header, checksum_and_length, end_mark = 16, 12, 1
    entry = struct.Struct(">8xi12xq8xi")
    offset = file_header
    while offset + entry.size <= len(log):
        length, zxid, operation = entry.unpack_from(log, offset)
        if length == 0:
            return
        size = checksum_and_length + length + end_mark
        yield zxid, operation, size
        offset += size


KINDS = {
    "postgresql": PostgresPair, "etcd": EtcdTrio, "zookeeper": ZooKeeperTrio, "redis": RedisPair,
}
