"""The settings, layout and query that the parts of the benchmark share."""

from cluster import Connection
from libraries import has_extension

ROWS = 100000
# The default layout is capped at 4,096 IDs a millisecond.
WIDE = "'time=41 worker=2 sequence=20 unit=1ms epoch=2020-01-01'"
OTHER_WIDE = WIDE.replace("2020", "2021")
SETTINGS = {
    "shared_preload_libraries": "pg_snowflake",
    "shared_buffers": "1GB",
    "max_wal_size": "8GB",
    "autovacuum": "off",
    "jit": "off",
    # Small, so that the default layout shows its lasting rate and not a burst on borrowed time.
    "pg_snowflake.max_drift": "10ms",
    "snowflake.node": 1,
}


def calls(expression: str, rows: int = ROWS) -> str:
    return f"SELECT count({expression}) FROM (SELECT generate_series(1, {rows})) g (n)"


def add_pgedge(db: Connection) -> bool:
    """Installs pgEdge's extension, if the server has it."""
    is_available = has_extension("snowflake")
    if is_available:
        db.execute("CREATE EXTENSION snowflake")
    return is_available
