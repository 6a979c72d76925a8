"""Switchovers and killed primaries under Patroni, while clients draw."""

import contextlib
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import PG_CONFIG, send_signal, wait_until
from drawing import NARROW_ID, assert_rising
from every_key import Keys
from installation import run
from patroni_cluster import NOFAILOVER, Patroni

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


def leave_the_last_rows_to_the_nofailover_member(patroni, keys):
    def await_flush(members):
        end = connection.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: connection.value(
            "SELECT count(*) FROM pg_stat_replication WHERE flush_lsn >= %s", [end]) == members,
            "the standbys to flush")

    with patroni.connect() as connection:
        await_flush(members=2)
        send_signal(connection.value("SELECT pid FROM pg_stat_replication WHERE application_name "
                                     f"<> 'member{NOFAILOVER}'"), signal.SIGSTOP)
        connection.execute("SET synchronous_commit = local")
        keys.insert_rows_to_lose(connection)
        await_flush(members=1)


@pytest.mark.parametrize("mode", ["asynchronous", "synchronous"])
@pytest.mark.slow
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
            keys = Keys(connection)
            keys.insert(connection)
        load = Load(patroni)
        clients = [pool.submit(load.run, generator) for generator in GENERATORS]
        try:
            load.go_on()
            leave_the_last_rows_to_the_nofailover_member(patroni, keys)
            patroni.kill_leader()
            with patroni.connect() as connection:
                keys.assert_survive_loss(connection)

            load.go_on()
            patroni.switch_over()
            with patroni.connect() as connection:
                keys.insert(connection)
            load.go_on()
        finally:
            load.done.set()
        for client in clients:
            client.result()
    for ids in load.ids.values():
        assert_rising(ids)
