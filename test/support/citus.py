"""A Citus cluster whose nodes share one configuration, which has no worker id."""

import contextlib
import itertools

import psycopg
import pytest

from cluster import Fleet, wait_until
from drawing import is_snowflake_id, worker_id_of
from libraries import require_extension

SETTINGS = {
    "shared_preload_libraries": "citus,pg_snowflake", "pg_snowflake.worker_id": None,
    "listen_addresses": "127.0.0.1", "wal_level": "logical", "autovacuum": "off",
    "max_worker_processes": 32, "citus.shard_count": 4, "citus.local_hostname": "127.0.0.1",
    "citus.enable_statistics_collection": "off",
}

_database_numbers = itertools.count()


def start_nodes(fleet, count=3, settings=None):
    require_extension("citus")
    # With ssl set, Citus makes no certificate when it is created.
    servers = [fleet.blank({**SETTINGS, "ssl": "off", **(settings or {})}).init().launch()
               for _ in range(count)]
    for server in servers:
        server.wait_ready().allow_output_plugins("pgoutput,citus")
    return servers


class Citus:
    """A new database on each server. `nodes` has a connection to each, the coordinator's first."""

    def __init__(self, coordinator, *workers):
        self.name = f"citus{next(_database_numbers)}"
        self.servers, self.nodes = [], []
        self.coordinator = self.prepare(coordinator)
        self.coordinator.execute(
            "SELECT citus_set_coordinator_host('127.0.0.1', %s)", [coordinator.port])
        self.coordinator.execute("CREATE EXTENSION pg_snowflake")
        for worker in workers:
            self.add(worker)

    @property
    def workers(self):
        return self.nodes[1:]

    def prepare(self, server):
        with server.connect() as connection:
            if not connection.rows("SELECT 1 FROM pg_database WHERE datname = 'with_citus'"):
                connection.execute("CREATE DATABASE with_citus")
                with server.connect("with_citus") as template:
                    template.execute("CREATE EXTENSION citus")
            # Citus keeps a worker in each of its databases, and stops that for a copy.
            connection.execute(f"CREATE DATABASE {self.name} TEMPLATE with_citus")
        self.servers.append(server)
        self.nodes.append(server.connect(self.name))
        return self.nodes[-1]

    def add(self, server):
        """Makes the server a worker, and returns a connection to it."""
        worker = self.prepare(server)
        self.coordinator.execute("SELECT citus_add_node('127.0.0.1', %s)", [server.port])
        return worker

    def reconnect(self):
        self.nodes = [server.connect(self.name) for server in self.servers]
        self.coordinator = self.nodes[0]

    def drop(self):
        """Citus may start its worker for the database again, and then the drop fails."""
        def is_dropped(connection):
            with contextlib.suppress(psycopg.errors.ObjectInUse):
                return connection.execute(f"DROP DATABASE {self.name} WITH (FORCE)")

        for server in self.servers:
            with server.connect() as connection:
                wait_until(lambda: is_dropped(connection), "the drop")


@pytest.fixture(scope="session")
def citus_servers():
    """Three servers, for the tests that leave their settings and processes alone."""
    with Fleet() as fleet:
        yield start_nodes(fleet)


@pytest.fixture
def citus(citus_servers):
    """A coordinator and two workers, with the extension in a new database."""
    cluster = Citus(*citus_servers)
    yield cluster
    cluster.drop()


def shard_on(db, table, server):
    """The id of a shard that the server has."""
    return db.value("SELECT min(shardid) FROM citus_shards WHERE table_name = %s::regclass "
                    "AND nodeport = %s", [table, server.port])


def move_shard(db, table, source, target, mode="force_logical"):
    db.execute("SELECT citus_move_shard_placement(%s, '127.0.0.1', %s, '127.0.0.1', %s, %s)",
               [shard_on(db, table, source), source.port, target.port, mode])


def group_of(node):
    return node.value("SELECT groupid FROM pg_dist_local_group")


def origin_of(value):
    """The kind of a value, and the worker id or the Citus group that it shows."""
    return ("snowflake", worker_id_of(value)) if is_snowflake_id(value) else ("count", value >> 48)


def origins(cluster, table="t"):
    """The origin of a new key of the table, through each node."""
    return [origin_of(node.value(f"INSERT INTO {table} (k) VALUES (1) RETURNING id"))
            for node in cluster.nodes]


def expected_origins(cluster, kind):
    return [(kind, group_of(node)) for node in cluster.nodes]
