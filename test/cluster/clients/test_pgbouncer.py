"""Clients that share one server connection through PgBouncer."""

import contextlib

import psycopg
import pytest

from pooling import pgbouncer

GENERATORS = [("snowflake_id()", "snowflake_currval()"),
              ("segment_id('s')", "segment_currval('s')")]


@pytest.fixture
def pooled(shared_server, db):
    db.execute("CREATE SEQUENCE s")
    with two_clients(shared_server, db) as clients:
        yield clients


@contextlib.contextmanager
def two_clients(server, db):
    """Two clients of a PgBouncer in transaction mode, which share its one server connection."""
    with pgbouncer(server, db.info.dbname) as (_, connect), connect() as first, connect() as second:
        assert first.value("SELECT pg_backend_pid()") == second.value("SELECT pg_backend_pid()")
        yield first, second


@pytest.mark.parametrize("draw, currval", GENERATORS)
def test_currval_does_not_leak_to_the_next_client_of_a_pool(pooled, draw, currval):
    first, second = pooled
    with first.transaction():
        drawn = first.value(f"SELECT {draw}")
        assert first.value(f"SELECT {currval}") == drawn
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        second.value(f"SELECT {currval}")


def test_native_currval_does_leak_through_the_same_pool(pooled):
    first, second = pooled
    assert first.value("SELECT nextval('s')") == second.value("SELECT currval('s')")


@pytest.mark.parametrize("draw", [draw for draw, _ in GENERATORS])
def test_pooled_clients_taking_turns_get_rising_ids(pooled, draw):
    ids = [value for _ in range(20) for client in pooled for value in client.draw(draw, 5)]
    assert len(ids) == 200
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("generator", ["snowflake", "segment"])
def test_a_bound_sequence_works_through_a_pool_and_its_currval_leaks_as_native(database, generator):
    database.admin.execute("CREATE TABLE orders (id bigserial PRIMARY KEY)")
    database.bind_all(generator)
    with two_clients(database.server, database.admin) as (first, second):
        ids = [client.value("INSERT INTO orders DEFAULT VALUES RETURNING id")
               for client in [second, first] * 20]
        assert second.rows("SELECT currval('orders_id_seq'), lastval()") == [(ids[-1], ids[-1])]
    assert ids == sorted(set(ids))
    database.assert_generated_by(generator, "orders", ids)
