"""What is particular to the adapter for ZooKeeper."""

import signal

from services import USER, ZooKeeper
from store_client import PASSWORD, failure, ok


def test_zookeeper_creates_parents_and_closes_them_to_others(client, key):
    with ZooKeeper() as service:
        url = f"{service.url}/a/b"
        owner = client(url, user=USER, password=PASSWORD)
        record = ok(owner.swap(key, None, "one"))
        assert "not authenticated" in failure(client(url).swap(key, record, "two"))
        assert "not authenticated" in failure(client(url).swap("ranges/new", None, "one"))
        assert "needs a user name" in failure(client(url, password=PASSWORD).read(key))
        assert "versions" in failure(owner.swap(key, {**record, "version": "-1"}, "two"))
        assert ok(owner.read(key)) == record


def test_zookeeper_gives_no_read_from_a_leader_that_has_lost_its_quorum_unawares(client, key):
    with ZooKeeper({"syncLimit": 120}, members=3) as service:
        leader = service.leader()
        store = client(service.url_at([service.ports[leader]]))
        assert ok(store.read(key)) is None

        # For all that the leader knows, these two have elected another and taken writes.
        for member in {0, 1, 2} - {leader}:
            service.processes[member].signal(signal.SIGSTOP)
        assert "timed out" in failure(store.read(key, seconds=1))
        assert service.is_leader(leader)
