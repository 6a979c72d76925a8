"""What snowflake_check() calls a blocker stops a widening, and its remedy clears the way."""

import pytest
from psycopg import errors

from widening import findings, types_of, widen

KEY = "CREATE TABLE t (id serial PRIMARY KEY, note text);"
HALF = "CREATE FUNCTION half(int) RETURNS int IMMUTABLE RETURN $1 / 2;"
WIDE_HALF = "CREATE FUNCTION half(bigint) RETURNS bigint IMMUTABLE RETURN $1 / 2"
GENERATED = "ALTER TABLE t ADD g bigint GENERATED ALWAYS AS (id + 1000) STORED;"
PARTED = """CREATE TABLE p (id serial, k int) PARTITION BY LIST (k);
    CREATE TABLE p1 PARTITION OF p DEFAULT;"""
NO_HALF = "function public.half(bigint) does not exist"

# The schema, the object that is named, words of the problem, and what the remedy says to do.
BLOCKERS = {
    "typed table": (
        "CREATE TYPE shape AS (t int); CREATE TABLE typed OF shape (FOREIGN KEY (t) REFERENCES t)",
        "column public.typed.t", "typed table",
        "ALTER TYPE shape ALTER ATTRIBUTE t TYPE bigint CASCADE"),
    "foreign child": (
        """CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
           CREATE FOREIGN TABLE far () INHERITS (t) SERVER nowhere""",
        "column public.far.id", "foreign table", "ALTER TABLE far NO INHERIT t"),
    "unrelated parents": (
        "CREATE TABLE father (id int); CREATE TABLE child () INHERITS (t, father)",
        "column public.child.id", "unrelated tables", "ALTER TABLE child NO INHERIT father"),
    "stored row type": (
        "CREATE TYPE wrapper AS (rows t[]); CREATE TABLE archive (old wrapper)",
        "column public.archive.old", "stores its row type",
        "ALTER TABLE archive ALTER old TYPE jsonb USING to_jsonb(old)"),
    "column of a view's type": (
        "CREATE VIEW v AS TABLE t; CREATE TABLE kept (n int, old v)",
        "column old of table public.kept", "cannot make", "ALTER TABLE kept DROP old"),
    "nested view": (
        HALF + "CREATE VIEW low AS TABLE t; CREATE VIEW top AS SELECT half(id + 1) FROM low",
        "view public.top", NO_HALF, WIDE_HALF),
    "recursive view": (
        "CREATE RECURSIVE VIEW r (n) AS SELECT 1 UNION SELECT id FROM r JOIN t ON id = n + 1",
        "view public.r", "non-recursive term", "DROP VIEW r"),
    "index": (HALF + "CREATE INDEX i ON t (half(id))", "index public.i", NO_HALF, WIDE_HALF),
    "operator class": (
        "CREATE INDEX i ON t USING brin (id int4_minmax_multi_ops)",
        "index public.i", "int4_minmax_multi_ops", "DROP INDEX i"),
    "check": (
        HALF + "ALTER TABLE t ADD CONSTRAINT c CHECK (half(id) >= 0)",
        "constraint c on table public.t", NO_HALF, WIDE_HALF),
    "exclusion": (
        "ALTER TABLE t ADD CONSTRAINT x EXCLUDE USING gist (int4range(id, id + 1) WITH &&)",
        "constraint x on table public.t", "int4range(bigint, bigint)",
        "ALTER TABLE t DROP CONSTRAINT x"),
    "policy": (
        HALF + "CREATE POLICY p ON t USING (half(id) > 0)",
        "policy p on table public.t", NO_HALF, WIDE_HALF),
    "rule": (
        HALF + "CREATE RULE r AS ON DELETE TO t DO ALSO SELECT half(old.id)",
        "rule r on table public.t", NO_HALF, WIDE_HALF),
    "trigger": (
        HALF + """CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW WHEN (half(new.id) > 0)
            EXECUTE FUNCTION suppress_redundant_updates_trigger()""",
        "trigger g on table public.t", NO_HALF, WIDE_HALF),
    "function": (
        HALF + "CREATE FUNCTION f(n text) RETURNS int RETURN (SELECT half(id) FROM t WHERE n > '')",
        "function public.f(text)", NO_HALF, WIDE_HALF),
    "generated column": (
        HALF + "ALTER TABLE t ADD h bigint GENERATED ALWAYS AS (half(id)) STORED",
        "column h of table public.t", NO_HALF, WIDE_HALF),
    "generated column in the middle": (
        GENERATED + "ALTER TABLE t ADD price bigint", "column g of table public.t",
        "behind column price", "ALTER TABLE t ALTER g DROP EXPRESSION"),
    "generated column before a child's own": (
        GENERATED + "CREATE TABLE child (price bigint) INHERITS (t)",
        "column g of table public.child", "behind column price", "ALTER TABLE t DROP g"),
    "generated column after a child's own": (
        "CREATE TABLE child (own bigint GENERATED ALWAYS AS (id) STORED) INHERITS (t);" + GENERATED,
        "column own of table public.child", "behind column g", "ALTER TABLE child DROP own"),
    "child of another owner": (
        """CREATE FUNCTION fine(bigint) RETURNS boolean RETURN true;
           CREATE TABLE child (CHECK (fine(id))) INHERITS (t); ALTER TABLE child OWNER TO other""",
        "table public.t", "rewritten as role other", "ALTER TABLE t OWNER TO other"),
    "merged column": (
        HALF + "CREATE VIEW v AS SELECT half(id) FROM t a FULL JOIN t b USING (id)",
        "view public.v", NO_HALF, WIDE_HALF),
    "operator class on an array": (
        """CREATE EXTENSION intarray; CREATE MATERIALIZED VIEW m AS SELECT array_agg(id) ids FROM t;
           CREATE INDEX i ON m USING gin (ids gin__int_ops)""",
        "index public.i", "gin__int_ops", "DROP INDEX i"),
    "operator class on an expression": (
        "CREATE INDEX i ON t USING brin (length(note), (id + 1) int4_bloom_ops)",
        "index public.i", "int4_bloom_ops", "DROP INDEX i"),
    "unfinished index": (
        PARTED + "CREATE INDEX i ON ONLY p (id)", "index public.i", "is invalid", "DROP INDEX i"),
    "constraint under an index": (
        PARTED + "ALTER TABLE p1 ADD PRIMARY KEY (id, k); CREATE UNIQUE INDEX i ON p (id, k)",
        "constraint p1_pkey on table public.p1", "is no constraint", "DROP INDEX i CASCADE"),
    "disabled foreign key": (
        "CREATE TABLE u (t int REFERENCES t); ALTER TABLE u DISABLE TRIGGER ALL",
        "constraint u_t_fkey on table public.u", "triggers", "ALTER TABLE u ENABLE TRIGGER ALL"),
    "function of a generated column": (
        """CREATE DOMAIN d AS int; CREATE FUNCTION code(d) RETURNS text IMMUTABLE RETURN $1::text;
           CREATE TABLE u (t d REFERENCES t, c text GENERATED ALWAYS AS (code(t)) STORED)""",
        "function public.code(public.d)", "a generated column needs it", "ALTER TABLE u DROP c"),
    "definition that never loads": (
        """CREATE EXTENSION citext;
           CREATE VIEW v AS SELECT id FROM t WHERE (note::citext, id) > ('b'::citext, 0)""",
        "view public.v", "fails as it is", "DROP VIEW v"),
    "domain's check": (
        HALF + "CREATE DOMAIN d AS int CHECK (half(VALUE) > 0); CREATE TABLE u (t d REFERENCES t)",
        "domain public.d", NO_HALF, WIDE_HALF),
    "view of an extension": (
        "CREATE VIEW v AS TABLE t; ALTER EXTENSION plpgsql ADD VIEW v",
        "view public.v", "extension plpgsql", "ALTER EXTENSION plpgsql DROP VIEW v"),
    "cycle": (
        """CREATE VIEW a AS SELECT id FROM t; CREATE VIEW b AS TABLE a;
           CREATE OR REPLACE VIEW a AS SELECT id FROM t UNION TABLE b""",
        "view public.a", "cycle", "CREATE OR REPLACE VIEW a AS SELECT id FROM t; DROP VIEW b"),
    "operator without a schema": (
        """CREATE EXTENSION citext; ALTER TABLE t ADD email citext;
           CREATE VIEW v AS SELECT id FROM t WHERE email IS DISTINCT FROM 'A' OR email = 'b'""",
        "view public.v", "public.=(public.citext,public.citext)",
        "CREATE OR REPLACE VIEW v AS SELECT id FROM t WHERE (email = 'A') IS NOT TRUE"),
}


def assert_blocked_until(db, remedy, name, words):
    blockers = findings(db, "blocker")
    assert words in blockers[name]
    with pytest.raises(errors.ObjectNotInPrerequisiteState) as error:
        widen(db)
    assert words in error.value.diag.message_detail
    remedy()
    assert findings(db, "blocker") == {}
    widen(db)
    assert types_of(db, "t.id") == ["bigint"]


@pytest.mark.parametrize("schema, name, words, remedy", BLOCKERS.values(), ids=BLOCKERS.keys())
def test_a_blocker_is_named_and_its_remedy_works(schemas, schema, name, words, remedy):
    db = schemas.load(KEY + schema)
    assert_blocked_until(db, lambda: db.execute(remedy), name, words)


# What a superuser does after role "keeper" has made table t and view v.
PRIVILEGES = {
    "table": ("CREATE TABLE u (t int REFERENCES t); ALTER TABLE u OWNER TO other",
              "table public.u", "belongs to role other", "ALTER TABLE u OWNER TO keeper"),
    "view": ("ALTER VIEW v OWNER TO other",
             "view public.v", "belongs to role other", "ALTER VIEW v OWNER TO keeper"),
    "sequence": ("CREATE SEQUENCE s AS int; ALTER TABLE t ALTER id SET DEFAULT nextval('s')",
                 "sequence public.s", "belongs to role postgres",
                 "ALTER SEQUENCE s OWNER TO keeper"),
    "domain": ("CREATE DOMAIN d AS int; ALTER TABLE t ADD boss d REFERENCES t",
               "domain public.d", "belongs to role postgres", "ALTER DOMAIN d OWNER TO keeper"),
    "schema": ("REVOKE CREATE ON SCHEMA public FROM PUBLIC", "view public.v",
               "may not create objects in schema public",
               "GRANT CREATE ON SCHEMA public TO keeper"),
    "rows": ("SET ROLE keeper; CREATE MATERIALIZED VIEW m AS TABLE t; "
             "REVOKE SELECT ON m FROM keeper; RESET ROLE", "materialized view public.m",
             "may not read its rows", "GRANT SELECT ON m TO keeper"),
    "tablespace": ("CREATE MATERIALIZED VIEW m TABLESPACE closed AS TABLE t; "
                   "ALTER TABLE m OWNER TO keeper", "materialized view public.m",
                   "tablespace closed", "ALTER TABLE m SET TABLESPACE spare"),
    "trigger's function": (
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';
           CREATE TRIGGER g AFTER UPDATE OF id ON t EXECUTE FUNCTION f();
           REVOKE ALL ON FUNCTION f FROM PUBLIC""", "trigger g on table public.t",
        "may not execute", "GRANT EXECUTE ON FUNCTION f TO keeper"),
    "grantor": ("""GRANT SELECT ON v TO writer WITH GRANT OPTION;
                   SET ROLE writer; GRANT SELECT (id) ON v TO reader; RESET ROLE""",
                "view public.v", "role writer has granted",
                "SET ROLE writer; REVOKE ALL ON v FROM reader; RESET ROLE; "
                "GRANT SELECT (id) ON v TO reader"),
}


@pytest.mark.parametrize("change, name, words, remedy", PRIVILEGES.values(), ids=PRIVILEGES.keys())
def test_a_right_that_the_caller_lacks_is_a_blocker(schemas, change, name, words, remedy):
    db = schemas.load(f"SET ROLE keeper; {KEY} CREATE VIEW v AS TABLE t; RESET ROLE; {change}")
    assert_blocked_until(schemas.connect(db, "keeper"), lambda: db.execute(remedy), name, words)


CHECKED = "ALTER TABLE t ADD CONSTRAINT c CHECK (util.ok(id));"
PAIR_VIEW = """CREATE VIEW util.v AS SELECT id, '(1,2)'::pair FROM t;
    ALTER VIEW util.v OWNER TO keeper;"""
NO_USAGE = ("role keeper may not use schema util", "GRANT USAGE ON SCHEMA util TO keeper")

# What a superuser does to table t of role "keeper", which has no right on schema util.
OWNERS_PRIVILEGES = {
    "check": (CHECKED, "constraint c on table public.t", *NO_USAGE),
    "generated column": ("ALTER TABLE t ADD g boolean GENERATED ALWAYS AS (util.ok(id)) STORED",
                         "column g of table public.t", *NO_USAGE),
    "index": ("ALTER TABLE t ADD CHECK (fine(id)); CREATE INDEX i ON t (util.ok(id))",
              "index public.i", *NO_USAGE),
    "table": ("CREATE TABLE util.u (t int REFERENCES t CHECK (fine(t)));"
              "ALTER TABLE util.u OWNER TO keeper", "table util.u", *NO_USAGE),
    "function": (CHECKED + "GRANT USAGE ON SCHEMA util TO keeper;"
                 "REVOKE ALL ON FUNCTION util.ok FROM PUBLIC", "constraint c on table public.t",
                 "may not execute function util.ok", "GRANT ALL ON FUNCTION util.ok TO keeper"),
    "view's schema": (PAIR_VIEW, "view util.v", "may not create objects in schema util",
                      "GRANT CREATE ON SCHEMA util TO keeper"),
    "view's function": ("CREATE VIEW v AS SELECT util.ok(id), '(1,2)'::pair FROM t;"
                        "ALTER VIEW v OWNER TO keeper", "view public.v", *NO_USAGE),
}
KEEPERS_TABLE = KEY + """
    ALTER TABLE t OWNER TO keeper;
    CREATE SCHEMA util;
    CREATE TYPE pair AS (a int, b int);
    CREATE FUNCTION util.ok(bigint) RETURNS boolean IMMUTABLE RETURN true;
    CREATE FUNCTION fine(bigint) RETURNS boolean IMMUTABLE RETURN true;"""


@pytest.mark.parametrize("change, name, words, remedy", OWNERS_PRIVILEGES.values(),
                         ids=OWNERS_PRIVILEGES.keys())
def test_a_right_that_an_owner_needs_for_its_code_is_a_blocker(
        schemas, change, name, words, remedy):
    db = schemas.load(KEEPERS_TABLE + change)
    assert_blocked_until(db, lambda: db.execute(remedy), name, words)


def test_an_owner_needs_no_right_on_what_its_statements_do_not_name(schemas):
    db = schemas.load(KEEPERS_TABLE + """
        CREATE EXTENSION citext SCHEMA util;
        ALTER TABLE t ADD CHECK (fine(id)), ADD email util.citext, ADD UNIQUE (id, email),
            ADD CHECK (util.ok(length(note)));
        CREATE TABLE util.child () INHERITS (t);
        CREATE INDEX ON util.child (id);
        ALTER TABLE util.child OWNER TO keeper;
        CREATE VIEW util.v AS SELECT util.ok(id) FROM t;
        ALTER VIEW util.v OWNER TO keeper""")
    assert widen(db)


@pytest.mark.parametrize("statement, name", [
    ("CREATE TEMP VIEW v AS TABLE t", "view pg_temp"),
    ("CREATE TEMP TABLE child () INHERITS (t)", "column pg_temp"),
])
def test_another_connection_s_temporary_object_is_a_blocker(schemas, statement, name):
    db = schemas.load(KEY)
    other = schemas.connect(db)
    other.execute(statement)
    [blocked] = findings(db, "blocker")
    assert blocked.startswith(name)
    assert_blocked_until(db, lambda: other.execute("DISCARD TEMP"), blocked, "another connection")


def test_a_child_s_own_not_null_constraint_with_another_name_is_a_blocker(schemas):
    db = schemas.load(
        KEY + "CREATE TABLE child (id int NOT NULL, note text); ALTER TABLE child INHERIT t")
    if db.info.server_version < 180000:
        pytest.skip("NOT NULL has a name from PostgreSQL 18 on")
    remedy = """
        ALTER TABLE child NO INHERIT t;
        ALTER TABLE child RENAME CONSTRAINT child_id_not_null TO t_id_not_null;
        ALTER TABLE child INHERIT t"""
    assert_blocked_until(db, lambda: db.execute(remedy),
                         "constraint child_id_not_null on table public.child", "t_id_not_null")


def test_every_blocker_is_listed_at_once(schemas):
    chosen = [BLOCKERS[name]
              for name in ("typed table", "stored row type", "index", "recursive view")]
    db = schemas.load(KEY + ";".join(schema for schema, *_ in chosen))
    assert set(findings(db, "blocker")) == {name for _, name, *_ in chosen}
