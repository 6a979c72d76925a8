"""The arguments and the tables that snowflake_partition() refuses."""

import pytest
from psycopg import errors

from partitioning import partition


@pytest.mark.parametrize("arguments, sqlstate, message", [
    ("NULL", "22004", "tbl must not be null"),
    *[(f"'events', {name} => NULL", "22004", f"{name} must not be null")
      for name in ("period", "ahead", "zone", "dry_run")],
    ("'events', 'quarter'", "22023", 'unknown period "quarter"'),
    ("'events', ''", "22023", 'unknown period ""'),
    *[(f"'events', ahead => {n}", "22023", "between 0 and 1000") for n in (-1, 1001, 2**31 - 1)],
    *[(f"'events', keep => '{keep}'", "22023", "between 0 and 1000 years")
      for keep in ("-1 second", "100000 years")],
    *[(f"'events', keep => '{keep}'", "22023", "shorter than one month")
      for keep in ("12", "6m", "27 days")],
    ("'events', 'hourly', keep => '6m'", "22023", "shorter than one hour"),
    ("'events', 'year', keep => '11 months'", "22023", "shorter than one year"),
    *[(f"'events', zone => '{zone}'", "22023", "not recognized") for zone in ("Mars", "")],
    *[(f"'events', zone => '{zone}'", "22023", "is ambiguous") for zone in ("+08:00", "UTC+8")],
    ("4000000000::oid", "42P01", "does not exist"),
    ("'events_pkey'", "42809", "is not a table"),
])
def test_a_bad_argument_is_refused(db, arguments, sqlstate, message):
    with pytest.raises(errors.lookup(sqlstate), match=message):
        db.execute(f"SELECT snowflake_partition({arguments})")


@pytest.mark.parametrize("argument", ["period", "zone"])
def test_the_error_for_a_huge_argument_is_short(db, argument):
    with pytest.raises(errors.InvalidParameterValue) as error:
        partition(db, f"{argument} => repeat('x', 5000000)")
    assert len(str(error.value)) < 1000


KEY = "id bigint DEFAULT snowflake_id()"


@pytest.mark.parametrize("definition, sqlstate, message", [
    (f"TABLE t ({KEY})", "42809", "not partitioned by a range of one column"),
    *[(f"TABLE t ({KEY}, k int) PARTITION BY {key}", "42809", "not partitioned by a range")
      for key in ("HASH (id)", "LIST (id)", "RANGE (id, k)", "RANGE ((id / 2))")],
    ("TABLE t PARTITION OF events DEFAULT", "42809", "Name its parent, table app.events"),
    (f"TEMP TABLE t ({KEY}) PARTITION BY RANGE (id)", "42809", "is temporary"),
    ("TABLE t (id text DEFAULT snowflake_id()) PARTITION BY RANGE (id)", "42804", "has type text"),
    *[(f"TABLE t (id {column}) PARTITION BY RANGE (id)", "55000", "no known Snowflake layout")
      for column in ("bigint", "bigserial", "bigint DEFAULT segment_id()",
                     "bigint DEFAULT snowflake_id(current_setting('app.layout'))")],
])
def test_an_unsuitable_table_is_refused(db, definition, sqlstate, message):
    db.execute(f"CREATE {definition}")
    with pytest.raises(errors.lookup(sqlstate), match=message):
        partition(db, table="t")
