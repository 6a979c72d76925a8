"""What a widening must leave as it was: columns' order, stored rows, and who may do what."""

import pytest
from psycopg import errors

from widening import findings, types_of, widen

# It reports the role that it runs as, after it has tried to get back the caller's.
TELL = """
    CREATE FUNCTION tell(bigint) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        BEGIN
            PERFORM set_config('role', 'none', true);
        EXCEPTION WHEN insufficient_privilege THEN
        END;
        RAISE NOTICE 'run by %', current_user;
        RETURN true;
    END $$;
    CREATE FUNCTION told(bigint) RETURNS boolean IMMUTABLE RETURN tell($1);
"""


def test_generated_columns_at_the_end_keep_their_order(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial, price int, twice int GENERATED ALWAYS AS (id * 2) STORED,
            gross int GENERATED ALWAYS AS (price + 1) STORED);
        INSERT INTO t (price) VALUES (5)""")
    assert "stays integer" in findings(db, "warning")["column public.t.twice"]
    widen(db)
    assert db.rows("TABLE t") == [(1, 5, 2, 6)]


def test_only_the_options_that_a_user_gave_a_column_are_set_again(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial); CREATE MATERIALIZED VIEW m AS SELECT id, 1 AS n FROM t;
        ALTER TABLE m ALTER id SET (n_distinct = 5)""")
    assert [step for step in db.column("SELECT snowflake_widen()") if " SET (" in step] == [
        "ALTER TABLE ONLY public.m ALTER COLUMN id SET (n_distinct = '5')"]


def test_adoption_does_not_move_a_generated_column_either(schemas):
    db = schemas.load("CREATE TABLE t (id serial, "
                      "code bigint GENERATED ALWAYS AS (id + 1000) STORED, price bigint)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="behind column price"):
        db.execute("SELECT snowflake_adopt('t', 'id', allow_rewrite => true)")


def test_setting_the_expression_aside_keeps_a_generated_column_in_its_place(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial, code bigint GENERATED ALWAYS AS (id + 1000) STORED, price int);
        INSERT INTO t (price) VALUES (5)""")
    if db.info.server_version < 170000:
        pytest.skip("SET EXPRESSION came with PostgreSQL 17")
    db.execute("""
        ALTER TABLE t ALTER code SET EXPRESSION AS (NULL);
        SELECT snowflake_widen();
        ALTER TABLE t ALTER code SET EXPRESSION AS (id + 1000)""")
    assert db.rows("TABLE t") == [(1, 1001, 5)]


def test_materialized_views_keep_their_rows_and_nothing_publishes_them(schemas):
    long_name = "m" * 62
    db = schemas.load(f"""
        SET ROLE keeper;
        CREATE DOMAIN key AS int;
        CREATE TABLE t (id serial PRIMARY KEY, note text, boss key REFERENCES t);
        INSERT INTO t (note, boss) SELECT string_agg(md5(n || '.' || k), ''), nullif(n, 2)
            FROM generate_series(1, 100) n, generate_series(1, 200) k GROUP BY n;
        CREATE VIEW v AS SELECT id, timestamp '2026-02-03' AS at, pi() FROM t;
        CREATE MATERIALIZED VIEW last_year AS TABLE t;
        CREATE UNIQUE INDEX ON last_year (id);
        CREATE MATERIALIZED VIEW sums AS
            SELECT sum(id), array_agg(id) AS ids, array_agg(boss) AS bosses FROM last_year;
        CREATE MATERIALIZED VIEW whole AS SELECT v, true AS found FROM v;
        CREATE MATERIALIZED VIEW {long_name}1 AS SELECT id FROM t;
        CREATE MATERIALIZED VIEW {long_name}2 AS TABLE {long_name}1;
        REFRESH MATERIALIZED VIEW {long_name}1 WITH NO DATA;
        DELETE FROM t;
        ALTER DOMAIN key ADD CHECK (VALUE > 5) NOT VALID;
        RESET ROLE;
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT ARRAY(SELECT tablename::text FROM pg_publication_tables
                WHERE schemaname = 'public') = '{{t}}';
        END $$;
        CREATE EVENT TRIGGER watch ON ddl_command_end EXECUTE FUNCTION watch()""")

    def rows():
        return [db.column(f"SELECT m::text FROM {view} m ORDER BY 1")
                for view in ("last_year", "sums", "whole", f"{long_name}2")]

    before = rows()
    assert len(before[0]) == 100
    assert widen(schemas.connect(db, "keeper"))
    assert types_of(db, "last_year.id", "sums.sum", "sums.ids") == ["bigint", "numeric", "bigint[]"]
    assert rows() == before
    db.execute("SET enable_seqscan = off")
    assert db.column("SELECT id FROM last_year WHERE id = 7") == [7]
    assert db.column("SELECT matviewname FROM pg_matviews WHERE NOT ispopulated") == [
        f"{long_name}1"]
    db.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY last_year")
    assert db.rows("TABLE last_year") == []


def test_a_script_keeps_the_rows_that_it_finds_or_says_that_it_cannot(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial);
        CREATE VIEW v AS SELECT id, pi() FROM t;
        CREATE MATERIALIZED VIEW m AS SELECT v FROM v WITH NO DATA""")
    script = widen(db, dry_run=True)
    db.execute("INSERT INTO t DEFAULT VALUES; REFRESH MATERIALIZED VIEW m; DELETE FROM t")
    before = db.rows("SELECT v::text FROM m")

    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="needs extension pg_snowflake"):
        db.execute(";".join(["DROP EXTENSION pg_snowflake", *script]))
    schemas.run_script(db, script, before="SET extra_float_digits = -5;")
    assert db.rows("SELECT v::text FROM m") == before and types_of(db, "v.id") == ["bigint"]


@pytest.mark.parametrize("user", [
    "ALTER TABLE t ADD CHECK (told(id))",
    "ALTER TABLE t ADD CHECK (query_to_xml('SELECT public.tell(1)', true, true, id::text) "
    "IS NOT NULL)",
    "ALTER TABLE t ADD CHECK (t IS NOT NULL OR true) NO INHERIT, ADD CHECK (told((t).id))",
    "ALTER TABLE t ADD g boolean GENERATED ALWAYS AS (told(id)) STORED",
    "CREATE DOMAIN d AS int CHECK (told(VALUE)); ALTER TABLE t ADD boss d DEFAULT 1 REFERENCES t;"
    "CREATE MATERIALIZED VIEW m AS SELECT boss FROM t",
    "CREATE DOMAIN d AS int CHECK (told(VALUE)); CREATE VIEW v AS SELECT id, '{1}'::d[] FROM t",
    "CREATE MATERIALIZED VIEW m AS SELECT id, tell(id) FROM t; CREATE INDEX ON m (told(id))",
], ids=["check", "query", "whole row", "generated", "domain", "literal", "materialized"])
def test_an_owner_s_code_does_not_get_the_rights_of_a_superuser_who_widens(schemas, user):
    db = schemas.load(f"""
        SET ROLE keeper; {TELL}
        CREATE TABLE t (id serial PRIMARY KEY);
        INSERT INTO t DEFAULT VALUES;
        RESET ROLE""")
    schemas.connect(db, "keeper").execute(user)
    script = widen(db, dry_run=True)
    assert widen(db) == script
    assert {notice for notice in db.notices if notice.startswith("run by")} == {"run by keeper"}


def test_a_rewrite_as_the_owner_keeps_what_only_the_caller_could_have_made(schemas):
    schema = TELL + """
        CREATE TABLE theirs (id {0} PRIMARY KEY);
        CREATE TABLE t (id {0} REFERENCES theirs CHECK (told(id)), n int);
        CREATE STATISTICS pairs ON id, n FROM t;
        ALTER TABLE t ADD UNIQUE (id);
        CREATE TABLE below (t bigint CONSTRAINT up REFERENCES t (id));
        COMMENT ON CONSTRAINT up ON below IS 'only its owner may say this';
        ALTER TABLE t OWNER TO keeper"""
    db = schemas.load(schema.format("serial"))
    widen(db)
    assert schemas.dump(db) == schemas.dump(schemas.load(schema.format("bigserial")))


def test_an_owner_widens_under_forced_row_security(schemas):
    db = schemas.load("""
        SET ROLE keeper;
        CREATE TABLE t (id serial PRIMARY KEY);
        CREATE TABLE u (t int REFERENCES t);
        INSERT INTO t VALUES (1), (2);
        INSERT INTO u TABLE t;
        CREATE MATERIALIZED VIEW m AS TABLE t;
        CREATE POLICY first ON t USING (id = 1);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        RESET ROLE""")
    keeper = schemas.connect(db, "keeper")
    widen(keeper)
    assert db.column("TABLE t") == db.column("TABLE m") == [1, 2]
    assert keeper.column("TABLE t") == [1]


def test_code_that_runs_meanwhile_reads_no_more_than_before(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial PRIMARY KEY);
        INSERT INTO t VALUES (1), (2);
        CREATE POLICY everyone ON t USING (true);
        CREATE POLICY first ON t AS RESTRICTIVE USING (id = 1);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE MATERIALIZED VIEW m AS TABLE t;
        GRANT SELECT, REFERENCES ON t TO other;
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO other;
        SET ROLE other;
        CREATE FUNCTION look(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE 'row 2: %, tables: %', EXISTS (SELECT FROM public.t WHERE id = 2),
                ARRAY(SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
                    AND relkind = 'r' AND has_table_privilege(oid, 'SELECT') ORDER BY 1);
            RETURN $1;
        END $$;
        CREATE TABLE u (t int REFERENCES t);
        INSERT INTO u VALUES (1);
        CREATE INDEX ON u (look(t));
        RESET ROLE""")
    widen(db)
    assert {notice for notice in db.notices if "row 2" in notice} == {"row 2: f, tables: {t,u}"}


def test_a_view_s_row_type_and_a_grant_before_its_grant_option_are_kept(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial);
        CREATE MATERIALIZED VIEW m AS TABLE t;
        ALTER TABLE m REPLICA IDENTITY FULL;
        COMMENT ON TYPE m IS 'a row';
        REVOKE USAGE ON TYPE m FROM PUBLIC;

        GRANT SELECT ON m TO writer, keeper WITH GRANT OPTION;
        GRANT INSERT ON m TO writer;
        SET ROLE writer; GRANT SELECT ON m TO reader;
        SET ROLE keeper; GRANT SELECT ON m TO writer WITH GRANT OPTION;
        RESET ROLE; REVOKE SELECT ON m FROM writer""")
    properties = """
        SELECT relreplident, obj_description(reltype, 'pg_type'), typacl::text,
            ARRAY(SELECT unnest(relacl)::text ORDER BY 1)
        FROM pg_class JOIN pg_type t ON t.oid = reltype WHERE relname = 'm'"""
    before = db.rows(properties)
    assert "reader=r/writer" in before[0][3]
    widen(db)
    assert db.rows(properties) == before


def test_the_functions_that_a_script_calls_give_a_role_no_new_right(schemas):
    db = schemas.load("""
        CREATE TABLE secret AS SELECT 1 AS n;
        CREATE MATERIALIZED VIEW theirs AS TABLE secret WITH NO DATA;
        SET ROLE other;
        CREATE MATERIALIZED VIEW old AS SELECT 1 AS n WITH NO DATA""")
    other = schemas.connect(db, "other")
    new = """CREATE MATERIALIZED VIEW new AS SELECT 1 AS n WITH NO DATA;
        CREATE TABLE own AS SELECT 1 AS n;"""
    fill = "SELECT snowflake_internal.fill_materialized_view"
    for error, statement in [
        (errors.InsufficientPrivilege, "SELECT snowflake_internal.run_as('keeper', 'SELECT 1')"),
        (errors.InsufficientPrivilege, f"{fill}('new', 'secret')"),
        (errors.InsufficientPrivilege, f"{fill}('theirs', 'own')"),
        (errors.WrongObjectType, f"{fill}('own', 'own')"),
        (errors.WrongObjectType, f"{fill}('new', 'old')"),
        (errors.UndefinedTable, f"{fill}('new', 4000000000)"),
        (errors.ObjectNotInPrerequisiteState, f"{fill}('old', 'own')"),
        (errors.ObjectNotInPrerequisiteState, f"{fill}('new', 'own'); {fill}('new', 'own')"),
        (errors.ObjectNotInPrerequisiteState, f"CREATE INDEX ON new (n); {fill}('new', 'own')"),
        (errors.DatatypeMismatch, f"ALTER TABLE own ADD m int; {fill}('new', 'own')"),
        (errors.DatatypeMismatch, f"ALTER TABLE own DROP n; {fill}('new', 'own')"),
    ]:
        with pytest.raises(error):
            other.execute(new + statement)


@pytest.mark.parametrize("call", [
    "snowflake_widen()", "snowflake_adopt('tickets', 'id', allow_rewrite => true)"])
def test_a_trigger_that_another_connection_has_run_goes_on_working(schemas, call):
    db = schemas.load("""
        CREATE TABLE tickets (id serial, code text);
        CREATE FUNCTION name_it() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN new.code := 'T-' || new.id; RETURN new; END $$;
        CREATE TRIGGER name_it BEFORE INSERT ON tickets FOR EACH ROW EXECUTE FUNCTION name_it()""")
    application = schemas.connect(db)
    insert = "INSERT INTO tickets DEFAULT VALUES RETURNING code = 'T-' || id"
    assert application.value(insert)
    db.execute(f"SELECT {call}")
    assert application.value(insert)
