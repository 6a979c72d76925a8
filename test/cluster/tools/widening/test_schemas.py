"""Each schema of schemas/ is widened, and then dumps like one that was wide from the start."""

import re
from pathlib import Path

import pytest

from cluster import ODD_STRINGS
from widening import findings, narrow, rewrites_by, wide, widen

FILES = sorted(Path(__file__).with_name("schemas").glob("*.sql"))

# Under these, a definition that was read or run carelessly would change.
ODD_SETTINGS = f"""
    SET search_path = public, pg_catalog; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5;
    SET IntervalStyle = sql_standard; SET quote_all_identifiers = on;
    {ODD_STRINGS}; SET default_tablespace = spare;
    CREATE FUNCTION public.lower(text) RETURNS text IMMUTABLE RETURN 'a trap';
"""


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def schema(request, widening_server):
    """A file whose name ends in a number needs that version of PostgreSQL."""
    needs = re.search(r"\d*$", request.param.stem)[0]
    with widening_server.connect() as connection:
        if connection.info.server_version < int(needs or 0) * 10000:
            pytest.skip(f"it needs PostgreSQL {needs}")
    return request.param.read_text()


def test_a_call_and_a_dry_run_s_script_both_give_the_wide_schema(schemas, schema):
    expected = schemas.dump(schemas.load(wide(schema)))
    db, by_hand = schemas.load(narrow(schema)), schemas.load(narrow(schema))
    before = schemas.dump(db)
    assert before != expected

    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        assert findings(db, "blocker") == {}
        script = widen(db, dry_run=True)

    def run():
        assert widen(db) == script

    db.execute(ODD_SETTINGS)
    settings = db.rows("SHOW ALL")
    with db.transaction():
        rewritten = rewrites_by(db, run)
        assert db.rows("SHOW ALL") == settings
    db.execute("DROP FUNCTION public.lower")
    assert schemas.dump(db) == expected
    assert rewritten and len(rewritten) == len(set(rewritten))
    assert widen(db) == []
    # A view that was wrongly left alone dumps like a new one, and fails only when it is read.
    for view in db.column("SELECT oid::regclass FROM pg_class WHERE relkind = 'v' AND oid > 16383"):
        db.execute(f"TABLE {view}")

    schemas.run_script(by_hand, [*script, "DROP FUNCTION public.lower"], before=ODD_SETTINGS)
    assert schemas.dump(by_hand) == expected
