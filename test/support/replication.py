"""Standbys that lag, follow another server, or take over."""

import contextlib
import select
import signal
import threading

import psycopg2.extras

from cluster import send_signal, wait_until


def await_catch_up(primary):
    """Wait until the standbys hold all that the primary has flushed.

    This does not wait for replay, which never reaches a flush that ended inside a WAL record. A
    promotion replays all that it can.
    """
    with primary.connect() as connection:
        end = connection.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: connection.value(
            "SELECT bool_and(flush_lsn >= %s) FROM pg_stat_replication", [end]),
            "the standbys to catch up")


def streaming_senders(server):
    with server.connect() as connection:
        return connection.column("SELECT pid FROM pg_stat_replication "
                                 "WHERE state = 'streaming' AND replay_lsn IS NOT NULL")


def add_standby(fleet, source, settings=None, **options):
    """As Fleet.standby(), for a `source` that may be a standby itself or have other standbys."""
    before = len(streaming_senders(source))
    standby = fleet.blank({**source.settings, **(settings or {})}, **options)
    standby.copy_from(source, standby=True).start()
    wait_until(lambda: len(streaming_senders(source)) > before, "the standby to stream")
    return standby


def stall_replication(server):
    """Leaves the server's standbys connected, and sends them nothing more."""
    # A standby that has only just connected has yet to report its position.
    for pid in wait_until(lambda: streaming_senders(server), "a standby to stream"):
        send_signal(pid, signal.SIGSTOP)


def follow(server, source):
    """Starts a stopped server as a standby of `source`."""
    (server.data / "standby.signal").touch()
    (server.data / "postgresql.auto.conf").write_text(f"primary_conninfo = '{source.conninfo}'\n")
    server.start()
    wait_until(lambda: streaming_senders(source), "the standby to stream")
    return server


def take_over(primary, standby):
    """Kills the primary and promotes the standby. Returns a connection to the new primary."""
    primary.kill()
    if standby.process.poll() is not None:
        standby.start()
    standby.promote()
    return standby.connect()


def recover(server):
    """Starts a stopped server with recovery.signal, and waits until it takes writes."""
    server.settings.setdefault("restore_command", "false")
    (server.data / "recovery.signal").touch()
    connection = server.start().connect()
    wait_until(lambda: not connection.value("SELECT pg_is_in_recovery()"), "recovery to end")
    return connection


class Receiver(contextlib.AbstractContextManager):
    """Streams WAL from the position `start` and throws it away.

    Like `wal-g wal-receive`, it reports a position as applied, and so looks like a standby.
    """

    def __init__(self, server, start):
        self.connection = psycopg2.connect(
            server.conninfo, application_name="receiver",
            connection_factory=psycopg2.extras.PhysicalReplicationConnection)
        self.cursor = self.connection.cursor()
        self.cursor.start_replication(start_lsn=start)
        self.report(lsn_as_number(start))
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.receive)

    def report(self, lsn):
        self.cursor.send_feedback(write_lsn=lsn, flush_lsn=lsn, apply_lsn=lsn, force=True)

    def keep_up(self):
        """Until this is called, it reads nothing."""
        self.thread.start()
        return self

    def receive(self):
        while not self.done.is_set():
            if message := self.cursor.read_message():
                self.report(message.data_start + message.data_size)
            else:
                select.select([self.cursor], [], [], 0.05)

    def __exit__(self, *exception):
        self.done.set()
        if self.thread.is_alive():
            self.thread.join()
        self.connection.close()


def lsn_as_number(text):
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
