"""Switchovers and killed primaries under Patroni, while clients draw."""

import contextlib
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import PG_CONFIG, send_signal, wait_until
from drawing import NARROW_ID, assert_rising
from installation import run
from patroni_cluster import Patroni

pytestmark = pytest.mark.skipif(
    not shutil.which("patroni") or run(PG_CONFIG, "--version").split()[1] >= "16",
    reason="needs Patroni, and Debian's knows PostgreSQL up to 15")

GENERATORS = [NARROW_ID, "segment_id('tickets')", "insert_order()"]


class Load:
    """One client for each generator. They roll back, since a commit might wait for the standby."""

    def __init__(self, patroni):
        self.patroni = patroni
        self.ids = {generator: [] for generator in GENERATORS}
        self.done = threading.Event()

    def run(self, generator):
        while not self.done.wait(0.05):
            with contextlib.suppress(psycopg.OperationalError), \
                    self.patroni.connect() as connection:
                connection.execute("SET statement_timeout = '5s'")
                while not self.done.wait(0.02):
                    connection.execute("BEGIN")
                    self.ids[generator] += connection.draw(generator, 50)
                    connection.execute("ROLLBACK")

    def go_on(self):
        counts = {generator: len(ids) for generator, ids in self.ids.items()}
        wait_until(lambda: all(len(self.ids[name]) > count + 200 for name, count in counts.items()),
                   "every client to get IDs")


def await_coverage(patroni):
    with patroni.connect() as connection:
        wait_until(lambda: connection.value(
            "SELECT bool_and(failover_covered) FROM snowflake_status"), "the lead to shrink")


def get_ahead_of_the_standbys(patroni):
    """Stops replication, and lets the leader borrow nearly all of max_drift. Returns a late ID."""
    with patroni.connect() as connection:
        for pid in connection.column("SELECT pid FROM pg_stat_replication"):
            send_signal(pid, signal.SIGSTOP)
        connection.execute("SET synchronous_commit = local")
        connection.execute("SELECT snowflake_advance(snowflake_min_id(now() + '9.9 s'))")
        time.sleep(1)
        return connection.draw("snowflake_id()")


@pytest.mark.parametrize("mode", ["asynchronous", "synchronous"])
def test_no_id_repeats_under_patroni(etcd, mode):
    with Patroni(etcd, mode, mode == "synchronous") as patroni, ThreadPoolExecutor(3) as pool:
        with patroni.connect() as connection:
            connection.execute("""
                CREATE EXTENSION pg_snowflake;
                CREATE SEQUENCE tickets;
                CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY);
                CREATE FUNCTION insert_order() RETURNS bigint LANGUAGE sql
                    AS 'INSERT INTO orders DEFAULT VALUES RETURNING id';
                SELECT segment_bind('orders_id_seq')""")
        load = Load(patroni)
        clients = [pool.submit(load.run, generator) for generator in GENERATORS]
        try:
            load.go_on()
            borrowed = get_ahead_of_the_standbys(patroni)
            patroni.kill_leader()
            with patroni.connect() as connection:
                assert_rising(borrowed + connection.draw("snowflake_id()"))

            load.go_on()
            await_coverage(patroni)
            patroni.switch_over()
            load.go_on()
        finally:
            load.done.set()
        for client in clients:
            client.result()
    for ids in load.ids.values():
        assert_rising(ids)
