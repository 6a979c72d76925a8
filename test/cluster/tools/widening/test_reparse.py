"""Any role may call the planner's reparse(), so it must refuse what the planner never passes."""

import pytest
from psycopg import errors

REPARSE = "SELECT * FROM snowflake_internal.reparse(%s, %s, %s, %s)"
BIGINT_OID = 20
NO_SUCH_OID = 4000000000


def test_bad_arguments_get_an_error_of_their_own_and_no_internal_one(schemas):
    db = schemas.connect(schemas.load("CREATE TABLE t (id int)"), "other")
    table = db.value("SELECT 't'::regclass::oid")

    def reparse(definition, new_type="bigint", on=table, function=0):
        new_types = db.value("SELECT jsonb_build_object(%s::text, %s::regtype::oid::text)::text",
                             [f"{table}.1", new_type])
        return db.rows(REPARSE, [definition, new_types, on, function])

    assert reparse("SELECT id") == [("SELECT id", [BIGINT_OID], False)]
    for error, arguments in [
        (errors.SyntaxError, {"definition": "no statement"}),
        *[(errors.FeatureNotSupported, {"definition": statement}) for statement in (
            "DROP TABLE t", "CREATE TABLE u AS EXECUTE p", "ALTER TABLE t INHERIT u",
            "ALTER TABLE t SET (fillfactor = 50)", "CREATE PROCEDURE p() BEGIN ATOMIC VACUUM; END",
        )],
        (errors.UndefinedObject, {"new_type": str(NO_SUCH_OID)}),
        (errors.UndefinedObject, {"new_type": "unknown"}),
        (errors.UndefinedTable, {"on": NO_SUCH_OID}),
        (errors.UndefinedTable, {"definition": "CREATE RULE r AS ON DELETE TO t DO SELECT 1",
                                 "on": 0}),
        (errors.UndefinedFunction, {"function": NO_SUCH_OID}),
    ]:
        with pytest.raises(error):
            reparse(**{"definition": "SELECT id", **arguments})


def test_a_body_is_parsed_with_any_arguments_without_harm(schemas):
    db = schemas.connect(schemas.load("""
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM NEW.id; PERFORM FROM added; END';
        CREATE FUNCTION e() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM 1; END'
        """), "other")

    def fails(function, table=0):
        return db.column("SELECT error IS NOT NULL FROM snowflake_internal.parse_body("
                         "%s::regproc, 'public', '[]', %s, '{added, NULL, added}')",
                         [function, table])

    assert fails("f") == fails("f", NO_SUCH_OID) == [False, True]
    assert fails("e") == [True]  # it cannot be compiled here, before a widening or after
    assert fails("int4pl") == fails(str(NO_SUCH_OID)) == []
