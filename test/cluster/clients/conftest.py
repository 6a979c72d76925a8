import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("database")

from application import INSTALLED, Application  # noqa: E402
from cluster import PRELOADED, Fleet  # noqa: E402
from database import Database  # noqa: E402


@pytest.fixture(scope="session")
def preloaded_server():
    # JDBC cannot use a Unix socket.
    with Fleet() as made:
        yield made.server({**PRELOADED, "listen_addresses": "127.0.0.1" if INSTALLED else ""})


@pytest.fixture
def database(preloaded_server):
    made = Database(preloaded_server)
    with made.admin:
        yield made


@pytest.fixture
def start(tmp_path):
    """Starts a program on a database, with more environment variables, until the test ends."""
    folders = (tmp_path / str(number) for number in itertools.count())
    with contextlib.ExitStack() as running:
        yield lambda program, database, **variables: running.enter_context(
            Application(program, database, next(folders), variables))
