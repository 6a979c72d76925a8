"""Each schema of schemas/ is widened, and then dumps like one that was wide from the start."""

from widening import (
    ODD_SETTINGS, each_schema, findings, narrow, read_schema, read_views, rewrites_by, wide, widen,
)


@each_schema
def test_a_call_and_a_dry_run_s_script_both_give_the_wide_schema(schemas, name):
    schema = read_schema(name)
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
    read_views(db)

    schemas.run_script(by_hand, [*script, "DROP FUNCTION public.lower"], before=ODD_SETTINGS)
    assert schemas.dump(by_hand) == expected
