"""Stores that are dead, slow or stuck, and draws that meet them."""

import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import Fleet, wait_until
from services import Proxy
from shards import NEXT, start_afresh, start_server

# With these, only a cancel ends the wait for a silent address.
PATIENT = {"pg_snowflake.store_timeout": "1min", "pg_snowflake.draw_timeout": "10min"}
# With these, a silent address is soon given up, and a busy machine only costs a retry.
HASTY = {"pg_snowflake.store_timeout": "300ms", "pg_snowflake.draw_timeout": "1min"}


@pytest.fixture(scope="module")
def tuned():
    """Gives a server with these settings, and a connection to its fresh database.

    A range is one stripe, unless the settings say otherwise. With `worker=False` there is no
    background worker to fetch ranges ahead. The tests of a module share a server for each set of
    settings.
    """
    servers = {}
    with Fleet() as fleet:
        def get(settings, worker=True):
            settings = {**settings, **({} if worker else {"max_worker_processes": 0})}
            name = repr(settings)
            if name not in servers:
                servers[name] = start_server(fleet, 1, **settings)
            return servers[name], start_afresh(servers[name])

        yield get


@pytest.fixture
def proxy_to():
    """Opens proxies for one test. Each is a new address, of which no server knows anything."""
    with contextlib.ExitStack() as stack:
        yield lambda service, **options: stack.enter_context(Proxy(service, **options))


def draw_or_give_up(server, dead, how="pg_cancel_backend"):
    """One value from a new connection, or None if the draw has turned to one of the `dead` proxies.

    Such a draw is ended with the function `how`, as an impatient client would end it.
    """
    def accepted():
        return sum(proxy.accepted for proxy in dead)

    before = accepted()
    with server.connect() as client, server.connect() as admin, ThreadPoolExecutor(1) as pool:
        pid = client.info.backend_pid
        value = pool.submit(client.value, f"SELECT {NEXT}")
        wait_until(lambda: value.done() or accepted() > before, "the draw")
        if value.done():
            return value.result()
        time.sleep(0.3)
        admin.execute(f"SELECT {how}(%s)", [pid])
        assert isinstance(value.exception(), errors.OperationalError)
        assert isinstance(value.exception(), errors.QueryCanceled) or client.broken
        return None


def hint_of(error):
    return error.diag.message_hint


def commands_in(hint, after="run"):
    """The commands that follow "run: " or the like in a hint. Each ends in a semicolon."""
    text = re.search(rf"{after}: (.*?;)(?: [A-Z][a-z]|$)", hint)[1]
    return [command.strip() for command in text.split(";")[:-1]]
