"""One server for each file of tests, with a clock that stands still until a test sets it."""

import pytest

from cluster import PRELOADED, Fleet
from partitioning import EVENTS, NOW


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield fleet.server({**PRELOADED, "fsync": "off", "autovacuum": "off"}, clock=NOW)


@pytest.fixture
def db(server):
    """A connection to a database that has only the table `events`. It collects its `notices`.

    A new database for each test would take most of these tests' time. No ID is drawn at another
    time than NOW, because later IDs would stay ahead of the clock.
    """
    server.set_clock(NOW)
    with server.connect() as connection:
        connection.execute("CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO PUBLIC; "
                           f"SET search_path = app, public; {EVENTS}")
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection
        # A deadlock with a call that still waits would never be noticed, as the clock stands still.
        connection.execute("""
            ROLLBACK;
            RESET ROLE;
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
            DROP SCHEMA app CASCADE""")


@pytest.fixture
def connect(server, db):
    return lambda: server.connect(options="-c search_path=app,public")
