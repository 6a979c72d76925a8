"""The servers that use the store, and their clients."""

import psycopg

from cluster import wait_until
from leasing import qualified, status
from shards import NEXT, set_up
from tally import SEGMENTS, SNOWFLAKES, Draw

EXPRESSIONS = {SEGMENTS: NEXT, SNOWFLAKES: "snowflake_nextval()"}
DRAWS_A_SECOND = 5
VALUES_A_DRAW = 4

# A range lasts two and a half seconds, so the cache cannot hide an outage. It grows only while the
# servers ask for more ranges than a distant store can give.
STRIPE = 50

SMALL = {
    "shared_preload_libraries": "pg_snowflake", "shared_buffers": "4MB", "max_connections": 10,
    "fsync": "off", "autovacuum": "off",
}


def take_backup(fleet):
    """The folder of a base backup that has the extension, and has issued no ID."""
    source = fleet.blank().initdb("--wal-segsize=1").start()
    with source.connect() as connection:
        connection.execute("CREATE EXTENSION pg_snowflake")
    copy = fleet.blank().copy_from(source)
    source.stop()
    return copy.data


def start_server(fleet, backup, urls, has_leases):
    """A server that is attached to all `urls`, and holds a lease from the first."""
    server = fleet.blank({**SMALL, **qualified({
        "worker_id": None, "coordinator": urls[0] if has_leases else None,
    })})
    with server.copy_data(backup).start().connect() as connection:
        set_up(connection, "orders", *urls, stripe=STRIPE)
    if has_leases:
        wait_until(lambda: status(server, "lease_state") == "held", "a lease")
    return server


def ranges_fetched(server):
    with server.connect() as connection:
        return int(connection.value("SELECT coalesce(sum(refills), 0) FROM segment_status"))


def run_client(run, number, space, random):
    """Each space has a client of its own, so that a wait in one does not pause the other."""
    connection = None
    while not run.done.wait(random.uniform(0.5, 1.5) / DRAWS_A_SECOND):
        start = run.now()
        try:
            if connection is None or connection.closed:
                connection = run.servers[number].connect(options="-c statement_timeout=30s")
                start = run.now()
            values = connection.draw(EXPRESSIONS[space], VALUES_A_DRAW)
        except psycopg.Error as error:
            text = " ".join(str(error).split())
            run.tally.record(Draw(space, number, start, run.now(), text, error.sqlstate))
        else:
            run.tally.record(Draw(space, number, start, run.now()), values)
