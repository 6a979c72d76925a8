"""Hibernate makes 50 keys of each value that it draws, and nobody else may be given them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import PRELOADED
from database import Database

pytestmark = pytest.mark.parametrize("optimizer", ["pooled", "pooled-lo"])


def order_at_once(shops):
    """What each shop was given, when they all insert at the same time."""
    with ThreadPoolExecutor(len(shops)) as threads:
        return list(threads.map(lambda shop: shop.insert("order_all", 3000), shops))


def order_keys(answers):
    return [key for given in answers for key in given["orders"].values()]


@pytest.mark.parametrize("generator", ["snowflake", "segment"])
def test_two_instances_on_one_database_do_not_collide(start, database, optimizer, generator):
    shops = [start("hibernate", database, OPTIMIZER=optimizer) for _ in range(2)]
    shops[0].ask("migrate", 1)
    assert database.admin.column(
        "SELECT increment_by FROM pg_sequences WHERE schemaname = 'public'") == [50, 50]
    database.bind_each(generator)
    # Hibernate 3 counts on being alone while it draws a new sequence's first two values.
    shops[0].insert("order")

    answers = order_at_once(shops)
    for given in answers:
        database.assert_bound_keys(generator, given)
    assert len(set(order_keys(answers))) == 6000


def test_instances_on_servers_with_different_worker_ids_do_not_collide(start, fleet, optimizer):
    databases = [Database(fleet.server(
        {**PRELOADED, "listen_addresses": "127.0.0.1", "pg_snowflake.worker_id": worker}))
        for worker in (1, 2)]
    shops = [start("hibernate", database, OPTIMIZER=optimizer) for database in databases]
    for shop, database in zip(shops, databases):
        shop.ask("migrate", 1)
        database.bind_each("snowflake")

    answers = order_at_once(shops)
    for given, database in zip(answers, databases):
        database.assert_bound_keys("snowflake", given)
    assert len(set(order_keys(answers))) == 6000
