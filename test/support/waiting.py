"""Queries that run in the background, and wait for something."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import wait_until


@pytest.fixture
def pool():
    executor = ThreadPoolExecutor()
    yield executor
    executor.shutdown(wait=False)


def start_waiting(pool, observer, connection, *query, on="Lock"):
    """Start a query, and return its future once it waits."""
    future = pool.submit(connection.column, *query)
    wait_until(lambda: future.done() or observer.value(
        "SELECT %s IN (wait_event_type, wait_event) FROM pg_stat_activity WHERE pid = %s",
        [on, connection.info.backend_pid]), "the query to wait")
    assert not future.done(), future.result()
    return future
