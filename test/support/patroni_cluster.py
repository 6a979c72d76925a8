"""Three servers that Patroni manages through etcd, configured as the manual says."""

import contextlib
import json
import signal
import urllib.request
from pathlib import Path

import psycopg
import yaml

from cluster import (
    PG_CONFIG, Connection, await_death, bindir, release_shared_memory, signal_server, wait_until,
)
from manual import code_blocks
from services import HOST
from services.base import Service
from services.etcd import encode

MEMBERS = range(3)
NOFAILOVER = 2  # the member that Patroni never promotes

# The requests go to loopback, whatever proxy the environment names.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Patroni(Service):
    """The cluster, with its PostgreSQL servers at `ports`. `synchronous` sets synchronous_mode."""

    def __init__(self, etcd, scope, synchronous):
        super().__init__(None)
        self.etcd = etcd
        self.scope = scope
        self.synchronous = synchronous

    def create(self):
        self.folder = self.new_folder()
        self.ports = [self.new_port() for _ in MEMBERS]
        self.api_ports = [self.new_port() for _ in MEMBERS]
        for member in MEMBERS:
            path = self.folder / f"{member}.yml"
            path.write_text(yaml.safe_dump(self.configuration(member)))
            self.cleanup.callback(release_shared_memory, self.folder / f"data{member}")
            self.cleanup.callback(self.kill_server, member)
            self.add_process(["patroni", path], self.folder / f"{member}.log")

    def configuration(self, member):
        configuration = yaml.safe_load(code_blocks("docs/failover.md", "yaml")[0])
        bootstrap = configuration["bootstrap"]
        bootstrap["initdb"] = ["no-sync", {"auth": "trust"}, {"locale": "C"}, {"encoding": "UTF8"}]
        bootstrap["dcs"]["loop_wait"] = 1
        parameters = bootstrap["dcs"]["postgresql"]["parameters"]
        parameters.update(shared_buffers="32MB", unix_socket_directories=str(self.folder))
        bootstrap["dcs"]["synchronous_mode"] = self.synchronous

        def address(port):
            return {"listen": f"{HOST}:{port}", "connect_address": f"{HOST}:{port}"}

        account = {"username": "postgres"}
        return {
            **configuration, "scope": self.scope, "name": f"member{member}",
            "etcd3": {"host": f"{HOST}:{self.etcd.ports[0]}"},
            "restapi": address(self.api_ports[member]),
            "watchdog": {"mode": "off"},
            "tags": {"nofailover": member == NOFAILOVER},
            "postgresql": {
                **address(self.ports[member]), "bin_dir": str(bindir(PG_CONFIG)),
                "data_dir": f"{self.folder}/data{member}", "pgpass": f"{self.folder}/pass{member}",
                "authentication": {"superuser": account, "replication": account},
                "basebackup": ["no-sync", {"checkpoint": "fast"}],
            },
        }

    def connect(self):
        """A connection to the member that takes writes."""
        for port in self.ports:
            with contextlib.suppress(psycopg.OperationalError):
                return Connection.connect(host=HOST, port=port, user="postgres", autocommit=True,
                                          target_session_attrs="read-write", connect_timeout=10)
        raise psycopg.OperationalError("no member takes writes")

    def call(self, member, path, body=None):
        data = body and json.dumps(body).encode()
        with _open(f"http://{HOST}:{self.api_ports[member]}/{path}", data, 60) as response:
            return response.read()

    def roles(self):
        """The role of each running member, by the member's number."""
        asked = next(member for member in MEMBERS if self.processes[member].running)
        return {int(entry["name"][-1]): entry["role"]
                for entry in json.loads(self.call(asked, "cluster"))["members"]
                if entry.get("state") in ("running", "streaming")}

    def probe(self):
        """Ready means that a leader streams to all the others that run, and can be replaced.

        While NOFAILOVER is the only standby, Patroni makes it the synchronous one. Until Patroni
        has handed that on, no member may take over.
        """
        roles = self.roles()
        running = sum(process.running for process in self.processes)
        with contextlib.suppress(psycopg.OperationalError), self.connect() as connection:
            states = connection.column(
                "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'")
            leader = self.ports.index(connection.info.port)
            has_sync = "sync" in states and any(
                role == "sync_standby" for member, role in roles.items() if member != NOFAILOVER)
            if (len(roles) == running == len(states) + 1 and roles.get(leader) == "leader"
                    and has_sync == self.synchronous):
                return
        raise OSError("the cluster has not settled")

    def leader(self):
        with self.connect() as connection:
            return self.ports.index(connection.info.port)

    def switch_over(self):
        old = self.leader()
        [new] = set(MEMBERS) - {old, NOFAILOVER}
        self.call(old, "switchover", {"leader": f"member{old}", "candidate": f"member{new}"})
        assert self.start().leader() == new

    def kill_server(self, member):
        """kill -9 the member's PostgreSQL, which Patroni has started."""
        data = self.folder / f"data{member}"
        with contextlib.suppress(OSError):
            pid = int((data / "postmaster.pid").read_text().split()[0])
            if Path(f"/proc/{pid}/cwd").resolve() == data.resolve():
                await_death([pid, *signal_server(pid, signal.SIGKILL)])

    def kill_leader(self):
        """Takes the leader's whole machine away, and brings it back once another has taken over."""
        old = self.leader()
        self.processes[old].kill()
        self.kill_server(old)
        # As if the leader key had expired.
        self.etcd.call("kv/deleterange", {"key": encode(f"/service/{self.scope}/leader")})
        wait_until(lambda: "leader" in [r for m, r in self.roles().items() if m != old], "a leader")
        assert self.start().leader() != old
