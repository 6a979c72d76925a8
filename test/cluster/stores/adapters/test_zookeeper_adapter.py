"""What is particular to the adapter for ZooKeeper."""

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
