"""The fixtures that every test may ask for. Most are defined in test/support."""

import itertools

import pytest

from binding import bound, preloaded, preloading_server  # noqa: F401
from citus import citus, citus_servers  # noqa: F401
from cluster import Fleet
from drawing import frozen_server_fixture  # noqa: F401
from leasing import backup, clones, closed_url, etcd, silent_url, store  # noqa: F401
from outages import proxy_to, tuned  # noqa: F401
from releases import previous_release, release, release_1_0  # noqa: F401
from shards import (  # noqa: F401
    key, own_redis, redis, shards, stores, three_servers, workerless, workerless_server,
)
from traffic import tickets  # noqa: F401
from waiting import pool  # noqa: F401
from widening import schemas, widening_server  # noqa: F401

_database_numbers = itertools.count()


@pytest.fixture
def fleet():
    """Makes servers for one test."""
    with Fleet() as made:
        yield made


@pytest.fixture(scope="session")
def shared_server():
    """One server for the tests that leave its settings, clock and processes alone."""
    with Fleet() as made:
        # Autovacuum would visit the database of every past test once a minute.
        yield made.server({"autovacuum": "off"})


@pytest.fixture
def db(shared_server):
    """A superuser's connection to a new database on the shared server."""
    with shared_server.copy_database(f"test{next(_database_numbers)}") as connection:
        yield connection
