"""Throwaway remote stores on loopback, and a proxy that delays, silences and loses replies.

    with Redis() as store, Proxy(store) as proxy:
        url = store.url_through(proxy)

Entering a service starts it, and leaving destroys it. With `password`, a service admits only the
account USER, which has no more privileges than docs/stores.md asks for.
"""

from .base import HOST, PREFIX, USER, reserve_port
from .etcd import Etcd
from .postgres import PostgresStore
from .proxy import Proxy
from .redis import Redis
from .zookeeper import ZooKeeper

__all__ = [
    "HOST", "PREFIX", "USER", "Etcd", "PostgresStore", "Proxy", "Redis", "ZooKeeper",
    "reserve_port",
]
