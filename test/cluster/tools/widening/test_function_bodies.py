"""A function whose text is sure to fail, after a widening or during it, is a blocker."""

import re

import pytest
from psycopg import errors

from widening import findings, widen

ORDERS = """
    CREATE TABLE orders (id serial PRIMARY KEY, total int);
    CREATE VIEW numbers AS SELECT id FROM orders;
    CREATE FUNCTION log_it(integer, text = '') RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE PROCEDURE file_it(integer) LANGUAGE sql AS '';
"""


def trigger(name, body, firing="FOR EACH ROW"):
    return f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$;
        CREATE TRIGGER {name} AFTER INSERT ON orders {firing} EXECUTE FUNCTION {name}();"""


def blocked(db):
    return {re.sub(r"function public\.|\(.*", "", name) for name in findings(db, "blocker")}


def test_a_trigger_that_passes_the_key_on_is_a_blocker_and_the_remedy_works(schemas):
    db = schemas.load(ORDERS + trigger("logs", "BEGIN PERFORM log_it(NEW.id); RETURN NEW; END"))
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"log_it\(bigint\) does not"):
        widen(db)
    db.execute("CREATE FUNCTION log_it(bigint) RETURNS int RETURN 1")
    widen(db)
    db.execute("INSERT INTO orders DEFAULT VALUES")


def test_the_functions_that_would_fail_are_blockers_and_no_others(schemas):
    failing = {
        "assigned": "DECLARE n int; BEGIN n := log_it(NEW.id + 1, TG_OP); RETURN NULL; END",
        "declared": "DECLARE n int := log_it(OLD.id); BEGIN RETURN NULL; END",
        "called": "BEGIN CALL file_it(NEW.id); RETURN NULL; END",
        "nested": """BEGIN FOR i IN 1 .. 2 LOOP IF false THEN ELSIF true THEN CASE WHEN true THEN
            RAISE NOTICE '%', log_it(NEW.id); END CASE; END IF; END LOOP; RETURN NULL; END""",
    }
    working = {
        "cast_down": "BEGIN PERFORM log_it(NEW.id::integer), log_it(NEW.total); RETURN NULL; END",
        "copied": "DECLARE id int := NEW.id; BEGIN PERFORM log_it(id); RETURN NULL; END",
        "quoted": "BEGIN PERFORM 'log_it(NEW.id)'; /* log_it(NEW.id) */ RETURN NULL; END",
        "broken": "BEGIN IF false THEN PERFORM gone(NEW.id); END IF; RETURN NULL; END",
        "elsewhere": """BEGIN IF TG_TABLE_NAME = 'others' THEN PERFORM log_it(NEW.id); END IF;
            RETURN NULL; END""",
        "left_early": """BEGIN IF TG_TABLE_NAME <> 'others' THEN RETURN NULL; END IF;
            PERFORM log_it(NEW.id); RETURN NULL; END""",
        "disabled": "BEGIN PERFORM log_it(NEW.id); RETURN NULL; END",
    }
    db = schemas.load(
        ORDERS + "".join(trigger(name, body) for name, body in {**failing, **working}.items())
        + trigger("in_bulk", "BEGIN PERFORM log_it(id) FROM added; RETURN NULL; END",
                  "REFERENCING NEW TABLE AS added") + """
        ALTER TABLE orders DISABLE TRIGGER disabled;
        CREATE FUNCTION queried(least_total int) RETURNS int LANGUAGE sql
            AS 'SELECT log_it(id) FROM numbers WHERE id > least_total';
        CREATE FUNCTION of_a_row(o orders) RETURNS int LANGUAGE plpgsql
            AS 'BEGIN RETURN log_it(o.id); END';
        CREATE FUNCTION listed() RETURNS TABLE (k int, t int) LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY SELECT * FROM orders; END';
        CREATE SCHEMA hidden;
        CREATE FUNCTION hidden.keep(int) RETURNS int RETURN 1;
        CREATE FUNCTION with_a_path() RETURNS int LANGUAGE sql SET search_path = hidden
            AS 'SELECT keep(id) FROM public.orders';

        CREATE FUNCTION follows() RETURNS SETOF orders LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY SELECT id, total FROM orders; RETURN QUERY TABLE orders; END';
        CREATE FUNCTION typed() RETURNS boolean LANGUAGE plpgsql AS $$
            DECLARE k orders.id%TYPE;
            BEGIN RETURN (SELECT array_agg(id) @> ARRAY[k] FROM orders); END $$;
        CREATE DOMAIN key AS int;
        CREATE TABLE lines (key key REFERENCES orders);
        CREATE FUNCTION of_a_key(key) RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION by_domain() RETURNS SETOF key LANGUAGE plpgsql AS
            'BEGIN PERFORM of_a_key(key) FROM lines; RETURN QUERY SELECT key FROM lines; END';
        CREATE FUNCTION past_domain() RETURNS int LANGUAGE sql
            AS 'SELECT log_it(key) FROM lines'""")
    others = ["queried", "of_a_row", "listed", "with_a_path", "past_domain"]
    assert blocked(db) == {*failing, "in_bulk", *others}

    db.execute(f"DROP FUNCTION {', '.join([*failing, 'in_bulk', *others])} CASCADE")
    widen(db)
    db = schemas.connect(db)
    db.execute("INSERT INTO orders DEFAULT VALUES; SELECT follows(), typed(), by_domain()")


def assert_only_these_block(schemas, failing, working, more=""):
    db = schemas.load(
        ORDERS + "".join(trigger(name, f"{body} RETURN NULL; END")
                         for name, body in {**failing, **working}.items()) + more)
    db.execute("INSERT INTO orders DEFAULT VALUES")
    assert blocked(db) == set(failing)
    db.execute(f"DROP FUNCTION {', '.join(failing)} CASCADE")
    widen(db)
    schemas.connect(db).execute("INSERT INTO orders DEFAULT VALUES")


def test_a_variable_that_copies_the_type_of_a_key_is_widened_with_it(schemas):
    assert_only_these_block(schemas, failing={
        "copy": "DECLARE k orders.id%TYPE := NEW.id; BEGIN PERFORM log_it(k);",
        "spelt": """DECLARE "K" CONSTANT public."orders".ID /* key */ % type := 1;
            BEGIN PERFORM log_it("K");""",
        "of_a_view": "DECLARE name numbers.id%TYPE; BEGIN PERFORM log_it(name);",
        "beside": "DECLARE t orders.total%TYPE; n int; BEGIN PERFORM log_it(n + t + NEW.id);",
    }, working={
        "no_key": "DECLARE k orders.id%TYPE; t orders.total%TYPE; BEGIN PERFORM log_it(t);",
        "comment": "DECLARE /* k orders.id%TYPE; */ k int; BEGIN PERFORM log_it(k);",
        "hidden": "DECLARE k orders.id%TYPE; BEGIN DECLARE k int; BEGIN PERFORM log_it(k); END;",
        "copy_of_copy": """DECLARE k orders.id%TYPE; j k%TYPE;
            BEGIN PERFORM ARRAY[NEW.id] @> ARRAY[j], ARRAY[NEW.id] @> ARRAY[k];""",
    })


def test_a_trigger_is_judged_by_the_branch_for_its_table(schemas):
    call = "PERFORM log_it(NEW.id);"
    assert_only_these_block(schemas, failing={
        "equal": f"BEGIN IF TG_TABLE_NAME = 'orders' THEN {call} END IF;",
        "listed": f"""BEGIN IF TG_TABLE_NAME = 'a' THEN RETURN NULL;
            ELSIF tg_relname IN ('b', 'orders') THEN {call} END IF;""",
        "otherwise": f"BEGIN IF 'a' = TG_TABLE_NAME THEN ELSE {call} END IF;",
        "stayed": f"BEGIN IF TG_TABLE_NAME != 'orders' THEN RETURN NULL; END IF; {call}",
        "by_case": f"BEGIN CASE TG_TABLE_NAME WHEN 'a' THEN WHEN 'orders' THEN {call} END CASE;",
    }, working={
        "not_listed": f"BEGIN IF TG_TABLE_NAME NOT IN ('a', 'orders') THEN {call} END IF;",
        "not_otherwise": f"BEGIN IF TG_TABLE_NAME = 'orders' THEN ELSE {call} END IF;",
        "gone": f"BEGIN IF TG_TABLE_NAME = 'a' THEN ELSE RETURN NULL; END IF; {call}",
        "other_case": f"BEGIN CASE TG_TABLE_NAME WHEN 'a' THEN {call} ELSE END CASE;",
        "by_schema": f"BEGIN CASE TG_TABLE_SCHEMA WHEN 'orders' THEN {call} ELSE END CASE;",
        "computed": f"BEGIN IF TG_TABLE_NAME = 'ord' || 'ers' THEN ELSE {call} END IF;",
    }, more="CREATE TABLE parted (id serial, k int) PARTITION BY LIST (k);" + trigger(
        "on_partitions", f"BEGIN IF TG_TABLE_NAME = 'parted' THEN {call} END IF; RETURN NULL; END"
    ).replace("ON orders", "ON parted"))


def test_a_name_in_a_literal_or_a_declaration_can_rely_on_the_path(schemas):
    bodies = {
        "dictionary": "sql AS $$ SELECT public.unaccent('unaccent', $1) $$",
        "declared": "plpgsql AS 'DECLARE m mood; BEGIN RETURN $1; END'",
        "full_dictionary": "sql AS $$ SELECT public.unaccent('public.unaccent', $1) $$",
        "built_in": "sql AS $$ SELECT to_tsvector('english', $1 || 'unaccent')::text $$",
        "full_type": "plpgsql AS 'DECLARE m public.mood; BEGIN RETURN $1; END'",
    }
    db = schemas.connect(schemas.load("""
        CREATE EXTENSION unaccent;
        CREATE TYPE mood AS ENUM ('fine');
        CREATE TABLE notes (id serial, body text);
        INSERT INTO notes (body) VALUES ('a');""" + "".join(f"""
        CREATE FUNCTION {name}(text) RETURNS text IMMUTABLE SET search_path = public
            LANGUAGE {body};
        CREATE INDEX ON notes ({name}(body));
        ALTER FUNCTION {name} RESET search_path;""" for name, body in bodies.items())))
    assert blocked(db) == {"dictionary", "declared"}
    for name in blocked(db):
        db.execute(f"ALTER FUNCTION {name} SET search_path FROM CURRENT")
    assert widen(db)


@pytest.mark.parametrize("user", [
    "CREATE INDEX ON orders (half(total))",
    "CREATE INDEX ON orders (total) WHERE outer_half(total) > 0",
    "ALTER TABLE orders ADD CHECK (half(id) >= 0)",
    "ALTER TABLE orders ADD h bigint GENERATED ALWAYS AS (half(id)) STORED",
    "CREATE DOMAIN d AS int CHECK (half(VALUE) >= 0); "
    "ALTER TABLE orders ADD boss d REFERENCES orders",
    "CREATE MATERIALIZED VIEW m AS SELECT id FROM orders; CREATE INDEX ON m (half(id))",
], ids=["index", "through another", "check", "generated", "domain", "materialized"])
def test_a_function_that_relies_on_the_path_is_a_blocker_and_the_remedy_works(schemas, user):
    db = schemas.load(ORDERS + """
        CREATE FUNCTION two() RETURNS int IMMUTABLE RETURN 2;
        CREATE FUNCTION half(bigint) RETURNS bigint IMMUTABLE LANGUAGE sql
            SET search_path = public AS 'SELECT abs($1) / two()';
        CREATE FUNCTION outer_half(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN public.half($1); END';
        CREATE FUNCTION never_run(bigint) RETURNS int LANGUAGE sql AS 'SELECT two()';
        CREATE MATERIALIZED VIEW only_made AS SELECT never_run(id) FROM orders WITH NO DATA;
        """ + user + """;
        INSERT INTO orders (total) VALUES (1);
        ALTER FUNCTION half RESET search_path""")
    assert blocked(db) == {"half"}
    with pytest.raises(errors.ObjectNotInPrerequisiteState) as error:
        widen(db)
    db.execute(re.search(r"Run (.*)\.", error.value.diag.message_detail)[1])
    assert widen(db)


@pytest.mark.parametrize("collation", ["default", "C", "POSIX"])
def test_parsing_a_function_on_another_path_does_not_change_its_calls(schemas, collation):
    db = schemas.load("""
        CREATE SCHEMA app;
        CREATE DOMAIN app.label AS text;
        CREATE DOMAIN public.label AS text;
        CREATE FUNCTION type_of(t text) RETURNS oid LANGUAGE plpgsql
            SECURITY DEFINER SET search_path = app, pg_temp
            AS 'DECLARE l label := t; BEGIN RETURN pg_typeof(l); END'""")
    other = schemas.connect(db, "other")
    other.execute(
        "SELECT snowflake_internal.parse_body('type_of'::regproc, 'public', '{}', 0, '{}')")
    assert other.value(f"""SELECT type_of('x' COLLATE "{collation}")""") == db.value(
        "SELECT 'app.label'::regtype::oid")


def test_a_function_may_expand_a_field_of_its_argument(schemas):
    db = schemas.load("""
        CREATE TYPE address AS (street text, number int);
        CREATE TABLE orders (id serial, address address);
        CREATE FUNCTION address_of(o orders) RETURNS address LANGUAGE sql
            AS 'SELECT o.address.*'""")
    assert widen(db)
