"""A server takes neither a range nor a lease through a URL that lists unrelated stores."""

import pytest
from psycopg import errors

from leasing import await_error, refusal
from outages import hint_of
from services import Etcd, Redis
from shards import attach, create_orders, insert, set_up

Refused = errors.ObjectNotInPrerequisiteState


def test_each_backend_knows_which_store_the_server_has_used(workerless_server, workerless, key):
    with Redis() as first, Redis() as second:
        second.kill()
        set_up(workerless, key, first.url_at(first.ports + second.ports), stripe=1)
        assert insert(workerless) == [1]
        first.kill()
        second.start()
        with pytest.raises(Refused, match="to another store") as raised:
            attach(workerless_server.connect(), key, stripe=1)
        assert "allow_unsafe" not in hint_of(raised.value)


def test_attaching_and_leasing_are_refused(db, clones, key):
    with Etcd() as first, Etcd() as second:
        url = first.url_at(first.ports + second.ports)
        create_orders(db, url)
        with pytest.raises(Refused, match="leads to another store"):
            attach(db, key)
        server = clones.start(url)
        await_error(server, "leads to another store")
        assert "members of one service" in refusal(server).message_hint
