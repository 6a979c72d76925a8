"""Clients that keep inserting while a test does something to their server."""

import contextlib
import threading
import time
from pathlib import Path

import psycopg
import pytest

from cluster import Connection, wait_until
from ledger import Ledger
from services import PostgresStore

TABLES = {
    "snowflakes": "snowflake_id()",
    "local_segments": "segment_id('local_ids')",
    "shared_segments": "segment_id()",
    "attached_segments": "segment_id('attached_ids')",
}


def create_tables(connection, store_url, key):
    """A table for each generator. Small stripes make for many fetches."""
    connection.execute("CREATE SEQUENCE local_ids; CREATE SEQUENCE attached_ids")
    for table, default in TABLES.items():
        connection.execute(f"CREATE TABLE {table} (id bigint PRIMARY KEY DEFAULT {default})")
    connection.execute(f"""
        ALTER SEQUENCE attached_ids OWNED BY attached_segments.id;
        CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store_url}');
        SELECT segment_attach('attached_ids', '{key}', '{{tickets}}', 100)""")


@pytest.fixture
def tickets(fleet):
    return fleet.enter_context(PostgresStore())


def busy_server(fleet, installation, store, settings):
    """A running server with the TABLES."""
    server = fleet.server({"pg_snowflake.segment_max_range": 200, **settings},
                          pg_config=installation.pg_config)
    with server.connect() as connection:
        create_tables(connection, store.url, "orders")
    return server


def has_replaced_library(pid):
    """Whether the process runs a library whose file has been replaced since."""
    return "/pg_snowflake.so (deleted)" in Path(f"/proc/{pid}/maps").read_text()


class Client(threading.Thread):
    """Inserts into each table, and reads the status. One that `is_pooled` keeps its connection."""

    def __init__(self, traffic, server, is_pooled):
        super().__init__()
        self.traffic, self.server, self.is_pooled = traffic, server, is_pooled
        self.connection = None
        self.wants_new_connection = False
        self.rounds = 0

    def insert(self):
        if self.connection is None:
            self.connection = Connection.connect(
                host=str(self.server.folder), port=self.server.port, dbname="postgres",
                user="postgres", autocommit=True)
        for table in TABLES:
            floor = self.traffic.ledger.floor(table, self.server)
            ids = self.connection.value(
                f"WITH new AS (INSERT INTO {table} SELECT FROM generate_series(1, 20) RETURNING id)"
                " SELECT string_agg(int8send(id), '') FROM new")
            self.traffic.ledger.record(table, self.server, floor, ids)
        self.connection.execute("SELECT FROM segment_status, snowflake_status")
        self.rounds += 1

    def disconnect(self):
        if self.connection is not None:
            self.connection.close()
        self.connection, self.wants_new_connection = None, False

    def run(self):
        while not self.traffic.is_over:
            try:
                self.insert()
            except psycopg.Error as error:
                is_cut_off = self.connection is None or self.connection.broken
                if not (self.traffic.is_restarting
                        and (is_cut_off or isinstance(error, self.traffic.excused))):
                    self.traffic.failures.append(repr(error))
                self.wants_new_connection = True
            if self.wants_new_connection or not self.is_pooled:
                self.disconnect()
            time.sleep(0.005)
        self.disconnect()


class Traffic:
    """On exit, asserts that no insert failed, and that no ID repeated or was out of order."""

    def __init__(self, *servers):
        self.ledger = Ledger()
        self.failures = []
        self.is_over = self.is_restarting = False
        self.excused = ()
        self.clients = [Client(self, server, is_pooled)
                        for server in servers for is_pooled in (True, True, False)]

    def __enter__(self):
        for client in self.clients:
            client.start()
        return self

    def __exit__(self, failure, *_):
        self.is_over = True
        for client in self.clients:
            client.join()
        if failure is None:
            assert not self.failures, self.failures
            assert not self.ledger.out_of_order, self.ledger.out_of_order
            assert {table: repeats for table, _, repeats in self.ledger.audit()} == dict.fromkeys(
                TABLES, 0)

    def go_on(self, rounds=15):
        """Waits until every client has inserted that many more times."""
        goals = {client: client.rounds + rounds for client in self.clients}
        wait_until(lambda: self.failures or all(c.rounds >= goal for c, goal in goals.items()),
                   "the clients to insert")
        assert not self.failures, self.failures

    def pooled_pids(self):
        return [client.connection.info.backend_pid for client in self.clients if client.is_pooled]

    def replace_connections(self):
        """One at a time, as a pool does."""
        for client in self.clients:
            client.wants_new_connection = True
            self.go_on(3)

    @contextlib.contextmanager
    def restart(self, excusing=()):
        """A client may lose its connection, or get that error, only within this block."""
        self.is_restarting, self.excused = True, excusing
        yield
        self.go_on(2)
        self.is_restarting = False
