"""What the tests of snowflake_partition() share."""

import re
from datetime import datetime

EVENTS = """CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_id(), body text)
    PARTITION BY RANGE (id)"""
CALL = "SELECT snowflake_partition('events')"
NOW = "2026-01-15 12:00:00"
FOUR_MONTHS = ["events_2026_01", "events_2026_02", "events_2026_03", "events_2026_04"]


def partition(db, arguments="", table="events"):
    """Calls the function, and returns its rows."""
    return db.column(f"SELECT snowflake_partition(%s{arguments and ', '}{arguments})", [table])


def bounds(db, table="events"):
    """Each partition's name and its two bounds, from the lowest. MAXVALUE is None."""
    found = []
    query = """SELECT relname, pg_get_expr(relpartbound, oid)
        FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = %s::regclass"""
    for name, text in db.rows(query, [table]):
        if text != "DEFAULT":
            low, high = re.findall(r"\('?(-?\w+)'?\)", text)
            found.append((name, -2**63 if low == "MINVALUE" else int(low),
                          None if high == "MAXVALUE" else int(high)))
    return sorted(found, key=lambda row: row[1])


def names(db, table="events"):
    return [name for name, _, _ in bounds(db, table)]


def id_at(utc):
    """The lowest ID of a time in the default layout, worked out without the extension."""
    return int((datetime.fromisoformat(utc) - datetime(2020, 1, 1)).total_seconds()) * 1000 << 22


def add_by_hand(db, name, low, high):
    """The bounds are times in UTC, or MINVALUE and MAXVALUE."""
    low, high = (bound if bound.endswith("VALUE") else id_at(bound) for bound in (low, high))
    db.execute(f"CREATE TABLE {name} PARTITION OF events FOR VALUES FROM ({low}) TO ({high})")


def insert(db, table="events"):
    """Inserts a row, and returns the partition that took it."""
    return db.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING tableoid::regclass::text")
