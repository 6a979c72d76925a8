"""Draws IDs through all nodes of a Citus cluster while faults strike it, and looks for repeats.

Two databases share the servers, with the workers' groups in opposite order.
"""

import argparse
import collections
import contextlib
import itertools
import random
import re
import signal
import sys
import threading
import time

import numpy
import psycopg
import pytest

from citus import Citus, move_shard, shard_on, start_nodes
from cluster import Fleet, wait_until
from ledger import Ledger

# Each column with the set of IDs that it belongs to, and the call that draws from that set.
COLUMNS = {
    "called": ("Snowflake", "snowflake_id()"),
    "bound": ("Snowflake", "nextval('t_bound_seq')"),
    "identity": ("Snowflake", "nextval('t_identity_seq')"),
    "cached": ("segment default", "segment_nextval('s')"),
    "counted": ("bound segment", "nextval('t_counted_seq')"),
}

SCHEMA = """
    CREATE SEQUENCE s;
    CREATE TABLE t (
        k int, called bigint DEFAULT snowflake_id(), bound bigserial,
        identity bigint GENERATED ALWAYS AS IDENTITY, cached bigint DEFAULT segment_nextval('s'),
        counted bigserial, PRIMARY KEY (k, bound));
    CREATE TABLE source (k int PRIMARY KEY, other int);
    SELECT snowflake_bind('t_bound_seq'), segment_bind('t_counted_seq');
    SELECT create_distributed_table('t', 'k'), create_distributed_table('source', 'k');
    SELECT snowflake_bind('t_identity_seq');
    INSERT INTO source SELECT k, -k FROM generate_series(1, 500) k"""

ROWS = ["VALUES (1)", "VALUES (2), (3), (4)", "SELECT k FROM source", "SELECT other FROM source"]


class Run:
    def __init__(self, fleet, seed):
        self.fleet = fleet
        self.random = random.Random(seed)
        self.ledger = Ledger()
        self.is_over = threading.Event()
        self.counts = collections.Counter()
        self.errors = collections.Counter()
        self.servers = start_nodes(fleet, 4, {"citus.node_connection_timeout": "2s"})
        first, second, third, _spare = self.servers
        self.databases = [Citus(first, second, third), Citus(first, third, second)]
        for database in self.databases:
            database.coordinator.execute(SCHEMA)

    def record(self, database, space, ids):
        packed = numpy.sort(numpy.array(ids, numpy.int64)).astype(">i8").tobytes()
        self.ledger.record(f"{space}, {database.name}", None, -1, packed)

    def insert(self, connection, database, rows):
        returned = connection.rows(f"INSERT INTO t (k) {rows} RETURNING {', '.join(COLUMNS)}")
        for (space, _), ids in zip(COLUMNS.values(), zip(*returned)):
            self.record(database, space, ids)
        self.counts["rows inserted"] += len(returned)

    def draw(self, connection, database, space, call):
        packed = connection.execute(
            f"SELECT string_agg(int8send({call}), '') FROM generate_series(1, 20000)", binary=True)
        self.record(database, space, numpy.frombuffer(packed.fetchone()[0], ">i8"))

    def client(self, place, database, seed):
        """Uses whichever server has this place, and outlasts every error."""
        chance = random.Random(seed)
        while not self.is_over.is_set():
            try:
                with self.servers[place].connect(database.name) as connection:
                    for _ in range(50):
                        if chance.random() < 0.6:
                            self.insert(connection, database, chance.choice(ROWS))
                        else:
                            self.draw(connection, database, *chance.choice([*COLUMNS.values()]))
            except psycopg.Error as error:
                words = error.diag.message_primary if error.sqlstate else "no connection"
                self.errors[error.sqlstate, re.sub(r"\d+", "N", words.splitlines()[0])] += 1
                time.sleep(0.2)

    def coordinate(self, work):
        """Calls work(connection) for each database, and again if it meets an earlier fault."""
        for database in self.databases:
            def has_worked():
                with contextlib.suppress(psycopg.Error), \
                        self.servers[0].connect(database.name) as db:
                    db.execute("SELECT recover_prepared_transactions()")
                    db.execute("CALL citus_cleanup_orphaned_resources()")
                    work(db)
                    return True
            wait_until(has_worked, "a change of the cluster", 120)

    def kill_a_node(self):
        server = self.random.choice(self.servers[:3])
        server.kill()
        time.sleep(self.random.random())
        server.start()
        self.coordinate(lambda db: None)

    def move_a_shard(self):
        workers = self.random.sample(self.servers[1:3], 2)
        self.coordinate(lambda db: move_shard(
            db, "t", *(workers if shard_on(db, "t", workers[0]) else reversed(workers))))

    def fail_over(self):
        """The standby misses what the worker draws in its last moments, but no commit."""
        place = self.random.choice([1, 2])
        old = self.servers[place]
        new = self.fleet.standby(old, synchronous=True)
        old.kill()
        new.promote()
        self.servers[place] = new
        self.coordinate(lambda db: db.execute(
            "SELECT citus_update_node(nodeid, '127.0.0.1', %s, force => true) FROM pg_dist_node "
            "WHERE nodeport = %s", [new.port, old.port]))
        self.coordinate(lambda db: wait_until(
            lambda: db.value("SELECT bool_and(metadatasynced) FROM pg_dist_node"), "metadata"))

    def add_and_remove_a_node(self):
        spare = self.servers[3]
        self.coordinate(lambda db: db.execute(
            "SELECT citus_add_node('127.0.0.1', %s)", [spare.port]))
        for database in self.databases:
            with spare.connect(database.name) as connection:
                for rows in ROWS:
                    self.insert(connection, database, rows)
        self.coordinate(lambda db: db.execute(
            "SELECT citus_remove_node('127.0.0.1', %s)", [spare.port]))

    def run(self, ids):
        for database in self.databases:
            database.prepare(self.servers[3])
        clients = [threading.Thread(target=self.client, args=(*each, self.random.random()))
                   for each in itertools.product(range(3), self.databases)]
        for client in clients:
            client.start()
        faults = [self.kill_a_node, self.move_a_shard] * 2
        faults += [self.fail_over, self.add_and_remove_a_node]
        try:
            while self.ledger.total < ids:
                for fault in self.random.sample(faults, len(faults)):
                    time.sleep(1)
                    fault()
                    self.counts[fault.__name__.replace("_", " ")] += 1
        finally:
            self.is_over.set()
            for client in clients:
                client.join()

    def report(self):
        """Prints what happened, and returns whether all is well."""
        audit = self.ledger.audit()
        for space, count, repeats in audit:
            print(f"{space}: {count:,} IDs, {repeats} repeated")
        for name, count in sorted(self.counts.items()):
            print(f"{name}: {count:,}")
        for (sqlstate, words), count in self.errors.most_common():
            print(f"{count:,} errors {sqlstate or ''}: {words}")
        return not (any(repeats for *_, repeats in audit)
                    or any(sqlstate == "23505" for sqlstate, _ in self.errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/test-citus", description=__doc__)
    parser.add_argument("--ids", type=int, default=10**8)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with Fleet() as servers:
            run = Run(servers, options.seed)
            run.run(options.ids)
            sys.exit(0 if run.report() else 1)
    except pytest.skip.Exception as reason:
        sys.exit(f"scripts/test-citus: {reason}")
