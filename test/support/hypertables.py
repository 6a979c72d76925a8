"""Databases that have TimescaleDB."""

import pytest

from cluster import Fleet
from libraries import require_extension
from shards import unique

DAY = 86_400_000 << 22  # in IDs of the default layout

LIBRARIES = ["timescaledb,pg_snowflake", "pg_snowflake,timescaledb"]
in_either_order = pytest.mark.parametrize("timescale_server", LIBRARIES, indirect=True)


@pytest.fixture(scope="module")
def timescale_server(request):
    require_extension("timescaledb")
    with Fleet() as fleet:
        yield fleet.server({
            "shared_preload_libraries": getattr(request, "param", LIBRARIES[0]),
            "timescaledb.telemetry_level": "off", "timescaledb.max_background_workers": 0})


@pytest.fixture
def timescale(timescale_server):
    """A connection to a new database. Its `warnings` lists those that it has received."""
    with timescale_server.create_database(unique("timescale")) as db:
        db.execute("CREATE EXTENSION timescaledb")
        db.warnings = []
        db.add_notice_handler(lambda notice: db.warnings.extend(
            [notice.message_primary] if notice.severity == "WARNING" else []))
        yield db


def create_hypertable(db, key, interval=DAY, table="t"):
    """Its chunks lie in the schema of the application, so that no name gives them away."""
    db.execute(f"CREATE TABLE {table} (id {key} PRIMARY KEY, x integer)")
    db.execute(f"SELECT create_hypertable('{table}', 'id', chunk_time_interval => {interval}, "
               "associated_schema_name => 'public')")


def compress(db):
    db.execute("ALTER TABLE t SET (timescaledb.compress)")
    assert db.rows("SELECT compress_chunk(chunk) FROM show_chunks('t') chunk")


def fill(db, rows, table="t"):
    db.execute(f"INSERT INTO {table} (x) SELECT generate_series(1, {rows})")
