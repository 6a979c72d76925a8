import contextlib
import socket
import uuid

import pytest

pytest.register_assert_rewrite("store_client")

from services import HOST, reserve_port  # noqa: E402
from store_client import Client  # noqa: E402


@pytest.fixture
def client():
    """Opens clients for one test."""
    with contextlib.ExitStack() as clients:
        yield lambda *args, **options: clients.enter_context(
            contextlib.closing(Client(*args, **options)))


@pytest.fixture
def key():
    return f"ranges/{uuid.uuid4()}"


@pytest.fixture
def closed_port():
    with reserve_port() as holder:
        yield holder.getsockname()[1]


@pytest.fixture
def silent():
    """A socket that takes connections and never answers."""
    with socket.create_server((HOST, 0)) as listener:
        listener.setblocking(False)
        yield listener
