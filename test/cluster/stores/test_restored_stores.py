"""Nothing repeats after a PostgreSQL store is restored or fails over, and the hint's cure works."""

import pytest
from psycopg import errors

from drawing import assert_distinct
from leasing import await_error, draw, frozen, refusal, status
from outages import commands_in, hint_of
from services import PostgresStore
from shards import attach, create_orders, insert, set_up

Refused = errors.ObjectNotInPrerequisiteState


def run_on(store, hint):
    for command in commands_in(hint):
        store.cluster.connect().execute(command)


def test_a_server_that_never_asked_gets_no_range_of_a_restored_store(shards, key):
    first, second, third = shards
    with PostgresStore() as store:
        set_up(first, key, store.url)
        set_up(second, key, store.url)
        create_orders(third, store.url)
        backup = store.back_up()
        values = insert(first, 400)
        store.restore(backup)

        with pytest.raises(Refused, match="seems to have been restored"):
            insert(second)
        with pytest.raises(Refused, match="seems to have been restored") as raised:
            attach(third, key)

        highest = first.value("SELECT last_value FROM orders_id_seq")
        for shard in first, second:
            shard.execute("SELECT setval('orders_id_seq', %s)", [highest])
        assert "which lifts its record." in hint_of(raised.value)
        run_on(store, hint_of(raised.value))
        attach(second, key)
        attach(third, key)
        assert_distinct(values, *(insert(shard, 1000) for shard in (third, second, first)))


def test_a_server_that_never_asked_gets_no_lease_of_a_restored_store(clones):
    with PostgresStore() as store:
        backup = store.back_up()
        first = clones.start(store.url, pool=1)
        ids = draw(first)
        lease_until = status(first, "lease_until")
        first.stop()
        store.restore(backup)

        second = clones.start(store.url, pool=1)
        await_error(second, "seems to have been restored")
        hint = refusal(second).message_hint
        assert "which lifts its record." in hint
        second.set_clock(frozen(3))
        assert second.connect().value("SELECT now()") > lease_until
        run_on(store, hint)
        assert_distinct(ids, draw(second))


def test_only_a_synchronous_standby_may_take_over(workerless, key):
    with PostgresStore() as store:
        standby = store.add_standby()
        create_orders(workerless, store.url_at(store.ports + standby.ports))
        with pytest.raises(Refused, match="asynchronous standby") as raised:
            attach(workerless, key)
        assert "allow_unsafe" in hint_of(raised.value)

        store.cluster.configure({"synchronous_standby_names": "1 (*)"})
        attach(workerless, key)
        values = insert(workerless, 1000)
        store.kill()
        standby.cluster.promote()
        assert_distinct(values, insert(workerless, 1000))
