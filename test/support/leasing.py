"""Servers that lease their worker ids from real stores.

Most have a frozen clock. Two of them with one worker id would then issue the very same IDs, and no
window runs out merely because the machine is busy.
"""

import itertools
import os
import socket
from datetime import datetime, timedelta, timezone

import psycopg
import pytest
from psycopg import errors

from cluster import Fleet, wait_until
from drawing import worker_id_of
from services import HOST, Etcd, PostgresStore, ZooKeeper, reserve_port

PASSWORD = "hunter2@:/%"
NO_LEASE = "this server has no lease on a worker id"

# Forty IDs a second, so that a small draw borrows seconds.
SLOW = "time=41 worker=10 sequence=2 unit=100ms epoch=2020-01-01"

# The tests share their stores, so each test has a pool of worker ids of its own.
_first_ids = itertools.count(32, 4)


def moment(seconds):
    """The time that many seconds after cluster.FROZEN."""
    return datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(seconds=seconds)


def frozen(seconds):
    """A specification for a clock that stands still at moment(seconds)."""
    return f"{moment(seconds):%Y-%m-%d %H:%M:%S}"


def qualified(settings):
    return {f"pg_snowflake.{name}": value for name, value in settings.items()}


def configure(server, **settings):
    server.configure(qualified(settings))


def write_password(server, content, mode=0o600):
    """Replaces the file "password" in the data folder at one stroke, and returns its path."""
    new = server.data / "password.new"
    new.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.chown(new, server.data.stat().st_uid, server.data.stat().st_gid)
    new.chmod(mode)
    return new.replace(server.data / "password")


def query(server, text, params=None):
    with server.connect() as connection:
        return connection.column(text, params)


def draw_now(server, count=200, layout="default"):
    return query(
        server, "SELECT snowflake_nextval(%s) FROM generate_series(1, %s)", [layout, count])


def draw(server, count=200, layout="default"):
    """IDs, as soon as the server has a lease."""
    def attempt():
        try:
            return draw_now(server, count, layout)
        except psycopg.OperationalError as error:
            if error.diag.message_primary != NO_LEASE:
                raise

    return wait_until(attempt, "a lease")


def refusal(server, kind=errors.ObjectNotInPrerequisiteState, layout="default"):
    """Asserts that a draw fails, and returns the fields of its error."""
    with pytest.raises(kind) as raised:
        draw_now(server, 1, layout)
    return raised.value.diag


def status(server, column):
    return query(server, f"SELECT {column} FROM snowflake_status WHERE layout = 'default'")[0]


def await_status(server, **expected):
    wait_until(lambda: all(status(server, k) == v for k, v in expected.items()), str(expected))


def await_error(server, text):
    wait_until(lambda: text in (status(server, "last_error") or ""), f"an error with {text!r}")


def worker_of(ids):
    (worker,) = set(map(worker_id_of, ids))
    return worker


def time_of(server, id):
    return query(server, "SELECT snowflake_timestamp(%s)", [id])[0]


def record(store, worker):
    """The fields of the store's record of a worker id."""
    return dict(field.split("=") for field in store.read(f"workers/{worker}").split())


def lease_worker(server):
    """The pid of the background worker that keeps the lease."""
    return wait_until(lambda: query(
        server, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_snowflake lease'",
    ), "the lease worker")[0]


def waits_in_extension(server, pid):
    return query(
        server, "SELECT wait_event_type FROM pg_stat_activity WHERE pid = %s", [pid],
    ) == ["Extension"]


class Clones:
    """Makes servers from one base backup, which has issued no ID."""

    def __init__(self, fleet, backup):
        self.fleet = fleet
        self.backup = backup
        self.first = next(_first_ids)

    def pool(self, size):
        return f"{self.first}-{self.first + size - 1}"

    def create(self, url, at=0, pool=4, preload="pg_snowflake", password=None, **settings):
        """A server whose clock is frozen at moment `at`, or real if that is None."""
        server = self.fleet.blank({
            "shared_preload_libraries": preload, "fsync": "off",
            **qualified({
                "worker_id": None, "coordinator": url, "worker_pool": self.pool(pool),
                "lease_window": "2s", **settings,
            }),
        }, clock=None if at is None else frozen(at))
        server.copy_data(self.backup)
        if password is not None:
            write_password(server, password)
            server.settings.update(qualified({"coordinator_password_file": "password"}))
        return server

    def start(self, url, **options):
        return self.create(url, **options).start()


@pytest.fixture(scope="module")
def backup():
    with Fleet() as made:
        source = made.server()
        copy = made.blank().copy_from(source)
        source.stop()
        yield copy.data


@pytest.fixture
def clones(fleet, backup):
    return Clones(fleet, backup)


@pytest.fixture(scope="module", params=[PostgresStore, Etcd, ZooKeeper])
def store(request):
    with request.param() as made:
        yield made


@pytest.fixture(scope="module")
def etcd():
    """The store of the tests in which its kind makes no difference."""
    with Etcd() as made:
        yield made


@pytest.fixture
def closed_url():
    with reserve_port() as holder:
        yield f"etcd://{HOST}:{holder.getsockname()[1]}/ids"


@pytest.fixture
def silent_url():
    with socket.create_server((HOST, 0)) as listener:
        yield f"etcd://{HOST}:{listener.getsockname()[1]}/ids"
