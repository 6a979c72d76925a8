"""Queries that have a parallel plan."""

ROWS = 3000


def prefer_parallel_plans(db):
    """Makes the table `source`, which every query then scans with workers."""
    db.execute(f"""
        CREATE TABLE source AS SELECT generate_series(1, {ROWS}) n; ANALYZE source;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
        SET min_parallel_table_scan_size = 0""")


def draw_in_parallel_plan(db, expression):
    query = f"SELECT {expression} FROM source"
    assert "Gather" in str(db.column(f"EXPLAIN {query}"))
    return db.column(query)
