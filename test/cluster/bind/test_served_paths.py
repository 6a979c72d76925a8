"""Wherever an application can draw from a sequence, a bound one gives our values."""

import pytest
from psycopg import errors

from binding import MAXIMUM, copy_in, guarded_kinds, keys_of, snowflake_kind, unserved_nextval
from cluster import NOT_PRELOADED, PRELOADED, wait_until
from shards import acting_as, create_role

# The set-up, and a query that returns new values.
PATHS = {
    "select": ("", "SELECT nextval('s') FROM generate_series(1, 3)"),
    "insert": ("", "INSERT INTO t (x) VALUES (1) RETURNING id"),
    "many rows": ("", "INSERT INTO t VALUES (DEFAULT, 1), (DEFAULT, 2) RETURNING id"),
    "insert select": ("", "INSERT INTO t (x) SELECT generate_series(1, 3) RETURNING id"),
    "update": ("INSERT INTO t VALUES (-2, 9)",
               "UPDATE t SET id = DEFAULT WHERE x = 9 RETURNING id"),
    "upsert": ("INSERT INTO t VALUES (-1)",
               "INSERT INTO t VALUES (-1) ON CONFLICT (id) DO UPDATE SET id = DEFAULT "
               "RETURNING id"),
    "cte": ("", "WITH new AS (INSERT INTO t DEFAULT VALUES RETURNING id) TABLE new"),
    "subquery": ("", "SELECT (SELECT id FROM (VALUES (nextval('s'))) v (id))"),
    "view": ("CREATE VIEW next AS SELECT nextval('s')", "TABLE next"),
    "insert into view": ("CREATE VIEW v AS TABLE t", "INSERT INTO v (x) VALUES (1) RETURNING id"),
    "rule": ("CREATE TABLE inlet (id bigint); CREATE RULE r AS ON INSERT TO inlet "
             "DO INSTEAD INSERT INTO t DEFAULT VALUES RETURNING id",
             "INSERT INTO inlet VALUES (0) RETURNING id"),
    "domain": ("CREATE DOMAIN d AS bigint DEFAULT nextval('s'); CREATE TABLE typed (id d)",
               "INSERT INTO typed DEFAULT VALUES RETURNING id::bigint"),
    "partition": ("CREATE TABLE p (LIKE t INCLUDING DEFAULTS) PARTITION BY LIST (x); "
                  "CREATE TABLE p1 PARTITION OF p DEFAULT",
                  "WITH a AS (INSERT INTO p DEFAULT VALUES RETURNING id), b AS (INSERT INTO p1 "
                  "DEFAULT VALUES RETURNING id) TABLE a UNION ALL TABLE b"),
    "plpgsql": ("CREATE FUNCTION pl() RETURNS bigint LANGUAGE plpgsql AS "
                "$$ DECLARE id bigint := nextval('s'); BEGIN RETURN id; END $$",
                "SELECT pl() FROM generate_series(1, 3)"),
    "inlinable": ("CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS $$ SELECT NEXTVAL('s') $$",
                  "SELECT f() FROM generate_series(1, 2)"),
    "nested inlinable": ("CREATE FUNCTION g() RETURNS bigint LANGUAGE sql AS 'SELECT f()'",
                         "SELECT g()"),
    "standard body": ("CREATE FUNCTION h() RETURNS bigint RETURN nextval('s')", "SELECT h()"),
    "inlinable set": ("CREATE FUNCTION many() RETURNS SETOF bigint STABLE LANGUAGE sql AS "
                      "$$ SELECT nextval('s') $$", "SELECT * FROM many()"),
    "argument default": ("CREATE FUNCTION arg(a integer DEFAULT 0, id bigint DEFAULT nextval('s')) "
                         "RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN id; END'",
                         "SELECT arg() UNION ALL SELECT arg(a => 1)"),
    "computed": ("", "SELECT nextval(pg_get_serial_sequence('t', 'id'))"),
    "call": ("CREATE PROCEDURE echo(INOUT id bigint) LANGUAGE sql AS 'SELECT id'",
             "CALL echo(nextval('s'))"),
    "call in plpgsql": ("CREATE FUNCTION calls() RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE "
                        "id bigint; BEGIN CALL put(nextval('s'), id); RETURN id; END $$; CREATE "
                        "PROCEDURE put(a bigint, OUT b bigint) LANGUAGE sql AS 'SELECT a'",
                        "SELECT calls() FROM generate_series(1, 2)"),
    "execute": ("PREPARE echo (bigint) AS SELECT $1", "EXECUTE echo(abs(pg_catalog.nextval('s')))"),
    "create table as execute": ("CREATE TABLE made AS EXECUTE echo(nextval('s'::text))",
                                "TABLE made"),
    "cursor": ("DECLARE c CURSOR WITH HOLD FOR SELECT nextval('s')", "FETCH c"),
}


def test_every_path_gives_our_values(bound):
    for path, (set_up, query) in PATHS.items():
        print(path)  # so that a failure shows which one
        if set_up:
            bound.db.execute(set_up)
        bound.assert_next(bound.db.column(query))


def test_merge_gives_our_values(bound):
    if bound.db.info.server_version < 150000:
        pytest.skip("MERGE came with PostgreSQL 15")
    bound.db.execute("""
        INSERT INTO t VALUES (-1, 1);
        MERGE INTO t USING (VALUES (1), (2)) v (x) ON t.x = v.x
        WHEN MATCHED THEN UPDATE SET id = DEFAULT WHEN NOT MATCHED THEN INSERT (x) VALUES (v.x)""")
    bound.assert_next(sorted(keys_of(bound.db)))


def test_serial_and_identity_columns_give_our_values(bound):
    db = bound.db
    db.execute("""
        CREATE TABLE a (id bigserial, x integer);
        CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY, x integer)""")
    for table in "ab":
        bound.bind(f"{table}_id_seq")
        for statement in ["INSERT INTO {} (x) VALUES (1)", "UPDATE {} SET id = DEFAULT",
                          "INSERT INTO {} VALUES (DEFAULT, 2), (DEFAULT, 3)"]:
            bound.assert_next(db.column(f"{statement.format(table)} RETURNING id"),
                              f"{table}_id_seq")
    with pytest.raises(errors.GeneratedAlways):
        db.execute("INSERT INTO b VALUES (1)")


def test_narrow_identities_keep_their_type(preloaded):
    preloaded.execute("""
        CREATE TABLE t (a smallint GENERATED ALWAYS AS IDENTITY (START -5 MINVALUE -5),
            b integer GENERATED ALWAYS AS IDENTITY (INCREMENT -1));
        SELECT segment_bind('t_a_seq')""")
    assert preloaded.rows("INSERT INTO t SELECT FROM generate_series(1, 2) RETURNING *") == [
        (-5, -1), (-4, -2)]


def test_statements_prepared_before_the_binding_follow_it(bound):
    bound.db.execute("CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY)")
    client = bound.connect()
    client.execute("""
        SET plan_cache_mode = force_generic_plan;
        PREPARE put AS INSERT INTO b DEFAULT VALUES RETURNING id;
        PREPARE take AS SELECT nextval('b_id_seq')""")
    assert [client.value("EXECUTE put"), client.value("EXECUTE take")] == [1, 2]
    bound.bind("b_id_seq")
    bound.assert_next([client.value("EXECUTE put"), client.value("EXECUTE take")], "b_id_seq")


def test_statements_prepared_before_the_extension_follow_a_binding(preloading_server, preloaded):
    client = preloading_server.connect(preloaded.info.dbname)
    preloaded.execute("""
        DROP EXTENSION pg_snowflake; CREATE SEQUENCE s;
        CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql AS
            $$ BEGIN PERFORM nextval('s'::text); RETURN lastval(); END $$""")
    assert client.value("SELECT f()") == 1
    preloaded.execute("CREATE EXTENSION pg_snowflake; SELECT snowflake_bind('s')")
    assert client.value("SELECT snowflake_worker(f())") == 1


def test_privileges_are_native(bound):
    db = bound.db
    db.execute("CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY, x bigint)")
    bound.bind("b_id_seq")
    role = create_role(db, "clerk")
    db.execute(f"GRANT ALL ON t, b TO {role}")
    with acting_as(db, role):
        bound.assert_next(db.value("INSERT INTO b DEFAULT VALUES RETURNING id"), "b_id_seq")
        for statement in ["INSERT INTO t DEFAULT VALUES", "SELECT nextval('b_id_seq')",
                          "SELECT currval('b_id_seq')", "SELECT lastval()", "SELECT setval('s', 5)",
                          "INSERT INTO b (x) VALUES (nextval('b_id_seq'))"]:
            with pytest.raises(errors.InsufficientPrivilege, match="for sequence"):
                db.execute(statement)

    db.execute(f"GRANT USAGE ON s TO {role}")
    with acting_as(db, role):
        bound.assert_next(db.value("INSERT INTO t DEFAULT VALUES RETURNING id"))
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute("SELECT setval('s', 5)")
        # The identity's draw needs no privilege. That must not excuse a nextval() on its sequence.
        with pytest.raises(errors.InsufficientPrivilege, match="b_id_seq"):
            db.execute("INSERT INTO b (x) SELECT nextval(seq) "
                       "FROM unnest('{s, b_id_seq}'::regclass[]) seq")

    db.execute("REVOKE EXECUTE ON FUNCTION pg_catalog.nextval FROM PUBLIC")
    with acting_as(db, role), pytest.raises(errors.InsufficientPrivilege, match="function nextval"):
        db.execute("SELECT nextval('s')")


def test_the_functions_that_check_no_privilege_cannot_be_called(preloaded):
    preloaded.execute("CREATE SEQUENCE s")
    for call in ["identity_nextval('s', NULL)", "copy_nextval('s', true, NULL)"]:
        with pytest.raises((errors.FeatureNotSupported, errors.UndefinedFunction)):
            preloaded.execute(f"SELECT snowflake_internal.{call}")
    assert preloaded.value("SELECT nextval('s')") == 1


def test_another_roles_functions_are_never_taken_for_the_replacements(preloaded):
    definitions = preloaded.rows("""
        SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid) FROM pg_proc
        WHERE pronamespace = 'snowflake_internal'::regnamespace
            AND proname ~ '(next|curr|last|set)val$|^last_copy_default$'""")
    assert len(definitions) == 8
    preloaded.execute("DROP EXTENSION pg_snowflake; CREATE SCHEMA snowflake_internal")
    # Only a superuser can make those with an argument of type internal, so this is the worst case.
    for name, arguments, result in definitions:
        preloaded.execute(f"CREATE FUNCTION snowflake_internal.{name}({arguments}) "
                          f"RETURNS {result} LANGUAGE internal AS 'pg_backend_pid'")
    preloaded.execute("CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY, x bigserial); "
                      "PREPARE echo (bigint) AS SELECT $1")
    copy_in(preloaded, "t (x)", [0])
    assert preloaded.column("INSERT INTO t (x) VALUES (0), (0) RETURNING id") == [2, 3]
    assert preloaded.value("SELECT nextval('t_x_seq')") == 1
    assert preloaded.value("EXECUTE echo(nextval('t_x_seq'))") == 2

    # With no binding, only this call would be served.
    preloaded.execute(f"CREATE SEQUENCE parked INCREMENT {MAXIMUM}")
    assert preloaded.value("SELECT setval('parked', 5)") == 5


def test_a_read_only_transaction_cannot_draw_or_set(bound):
    bound.db.execute("SET default_transaction_read_only = on")
    for function, arguments in [("nextval", "'s'"), ("setval", "'s', 5")]:
        with pytest.raises(errors.ReadOnlySqlTransaction, match=f"execute {function}"):
            bound.db.execute(f"SELECT {function}({arguments})")


@guarded_kinds
def test_a_path_that_is_not_served_fails_and_names_the_binding(bound):
    bound.db.execute("CREATE TABLE checked (x integer CHECK (nextval('s') > 0))")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded, match="(?s)is bound.*a function"):
        bound.db.execute("INSERT INTO checked VALUES (1)")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded, match="is bound"):
        unserved_nextval(bound.db)

    bound.db.execute("CREATE SEQUENCE n MAXVALUE 2")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded) as used_up:
        bound.db.execute("SELECT nextval('n') FROM generate_series(1, 3)")
    assert used_up.value.diag.message_detail is None


def test_a_path_that_is_not_served_repeats_no_value_of_a_local_segment(preloaded):
    preloaded.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
    values = [*preloaded.draw("nextval('s')", 3), unserved_nextval(preloaded),
              *preloaded.draw("nextval('s')", 3)]
    assert values == sorted(set(values))


def test_a_tables_rewrite_is_served_and_stores_what_was_written(bound):
    db = bound.db
    db.execute("""
        CREATE TABLE old AS SELECT generate_series(1, 3) x;
        CREATE TABLE child () INHERITS (old);
        ALTER TABLE old ADD id bigint DEFAULT nextval('s') NOT NULL""")
    bound.assert_next(keys_of(db, "old"))
    db.execute("ALTER TABLE old ALTER id TYPE bigint USING coalesce(nextval('s'), id)")
    bound.assert_next(keys_of(db, "old"))

    db.execute("""
        ALTER TABLE old ADD IF NOT EXISTS id bigint DEFAULT nextval('s') + 1;
        ALTER TABLE IF EXISTS missing ADD id bigint DEFAULT nextval('missing_seq')""")
    assert db.column("SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef") == [
        "nextval('s'::regclass)"] * 3
    db.execute("DROP EXTENSION pg_snowflake CASCADE")
    assert db.value("SELECT count(*) FROM pg_attrdef") == 3


def test_a_partitions_bounds_and_the_where_of_copy_are_served(bound):
    db = bound.db
    db.execute("""
        CREATE TABLE p (id bigint) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (MINVALUE) TO (nextval('s'));
        CREATE TABLE p2 (LIKE p);
        ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (currval('s')) TO (MAXVALUE)""")
    bound.assert_next(db.value("SELECT lastval()"))
    assert db.column("INSERT INTO p VALUES (lastval() - 1), (lastval()) "
                     "RETURNING tableoid::regclass::text") == ["p1", "p2"]
    copy_in(db, "p", [1], "WHERE nextval('s') > 0")
    bound.assert_next(db.value("SELECT lastval()"))


def test_a_subscribers_default_is_served_through_a_function_or_names_the_binding(fleet):
    server = fleet.server({**PRELOADED, "wal_level": "logical"})
    publisher, subscriber = server.connect(), server.create_database("copy")
    publisher.execute("CREATE TABLE t AS SELECT 1 x; CREATE PUBLICATION shop FOR TABLE t")
    publisher.execute("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
    subscriber.execute("""
        CREATE SEQUENCE s; SELECT snowflake_bind('s');
        CREATE FUNCTION new_key() RETURNS bigint RETURN nextval('s');
        CREATE TABLE t (x integer, id bigint DEFAULT new_key())""")
    subscriber.execute(f"CREATE SUBSCRIPTION shop CONNECTION '{server.conninfo}' PUBLICATION shop "
                       "WITH (create_slot = false)")
    wait_until(lambda: keys_of(subscriber), "the first copy")
    publisher.execute("INSERT INTO t VALUES (2)")
    wait_until(lambda: len(keys_of(subscriber)) == 2, "the change")
    assert subscriber.column("SELECT snowflake_worker(id) FROM t") == [1, 1]

    subscriber.execute("ALTER TABLE t ALTER id SET DEFAULT nextval('s')")
    publisher.execute("INSERT INTO t VALUES (3)")
    wait_until(lambda: "If the sequence is bound" in server.log(), "the worker's error")


def test_the_catalogs_show_nothing_of_a_binding(bound):
    db = bound.db
    db.execute("""
        CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY, y bigserial);
        CREATE VIEW v AS SELECT nextval('b_y_seq'), lastval()""")
    # Attaching parks the sequence, which shows in the last two queries.
    queries = ["SELECT pg_get_viewdef('v')", "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef",
               "SELECT c::text FROM information_schema.columns c WHERE table_name = 'b' ORDER BY 1",
               "SELECT s::text FROM information_schema.sequences s ORDER BY 1"]
    queries = queries[:2] if bound.kind == "attached" else queries
    before = [db.rows(query) for query in queries]
    bound.bind("b_id_seq")
    bound.bind("b_y_seq")
    db.execute("TABLE v; INSERT INTO b DEFAULT VALUES")
    assert [db.rows(query) for query in queries] == before


@snowflake_kind
def test_an_unbound_sequence_behaves_as_on_a_server_without_the_library(bound, fleet):
    script = [
        "CREATE SEQUENCE n CACHE 3 MAXVALUE 8 CYCLE", "SELECT currval('n')", "SELECT lastval()",
        "SELECT nextval('n') FROM generate_series(1, 10)", "TABLE n", "SELECT setval('n', 4)",
        "SELECT lastval(), currval('n')", "SELECT setval('n', 6, false), currval('n')",
        "SELECT setval('n', 9)", "SELECT nextval(NULL), currval(NULL), setval('n', NULL)",
        "SELECT nextval('pg_class')", "SELECT nextval(0)", "SELECT nextval('n')", "DROP SEQUENCE n",
        "SELECT lastval()", "CREATE TEMP SEQUENCE n", "SET default_transaction_read_only = on",
        "SELECT nextval('n')"]

    def run(connection):
        for statement in script:
            try:
                cursor = connection.execute(statement)
                yield cursor.fetchall() if cursor.description else None
            except errors.Error as error:
                yield error.sqlstate, str(error)

    plain = fleet.blank(NOT_PRELOADED).init().start()
    assert list(run(bound.db)) == list(run(plain.connect()))


def test_a_function_that_only_spells_a_sequence_function_within_a_name_is_inlined(preloaded):
    preloaded.execute("""
        CREATE SEQUENCE s; SELECT segment_bind('s');
        CREATE TABLE assets (assetvalue integer);
        CREATE FUNCTION f() RETURNS SETOF integer STABLE LANGUAGE sql AS
            'SELECT assetvalue FROM assets';
        CREATE FUNCTION g() RETURNS SETOF integer STABLE LANGUAGE sql AS
            'SELECT assetvalue AS setval FROM assets'""")
    assert "Scan on assets" in preloaded.value("EXPLAIN SELECT * FROM f()")
    assert "Function Scan" in preloaded.value("EXPLAIN SELECT * FROM g()")


@pytest.mark.parametrize("privilege", ["USAGE ON SCHEMA", "EXECUTE ON ALL FUNCTIONS IN SCHEMA"])
def test_hardening_our_schema_fails_no_insert(preloaded, privilege):
    db = preloaded
    db.execute(f"REVOKE {privilege} snowflake_internal FROM PUBLIC")
    assert db.notices == ["PUBLIC keeps the use of schema snowflake_internal and its functions"]
    with acting_as(db, create_role(db, "app")):
        db.execute("CREATE TABLE t (id bigserial); PREPARE echo (bigint) AS SELECT $1")
        db.execute("SELECT segment_bind('t_id_seq')")
        assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 1
        assert db.value("EXECUTE echo(nextval('t_id_seq'))") == 2


@pytest.mark.parametrize("loss", [
    "set_config('role', '{stranger}', true)", "run('REVOKE USAGE ON n FROM {holder}')",
    "run('REVOKE {holder} FROM {member}')"])
def test_a_privilege_on_an_unbound_sequence_can_end_within_a_statement(preloaded, loss):
    db = preloaded
    roles = {name: create_role(db, name) for name in ["stranger", "holder", "member"]}
    db.execute("""
        CREATE SEQUENCE s; SELECT segment_bind('s');
        CREATE SEQUENCE n; GRANT USAGE ON n TO {holder}; GRANT {holder} TO {member};
        CREATE FUNCTION run(command text) RETURNS text SECURITY DEFINER LANGUAGE plpgsql AS
            'BEGIN EXECUTE command; RETURN 1; END'""".format(**roles))
    with acting_as(db, roles["member"]):
        with pytest.raises(errors.InsufficientPrivilege, match="sequence n"):
            db.execute(f"SELECT nextval('n'), {loss.format(**roles)} FROM generate_series(1, 2)")


@pytest.mark.parametrize("setting, value, error", [
    ("role", "stranger", errors.InsufficientPrivilege),
    ("session_authorization", "stranger", errors.InsufficientPrivilege),
    ("transaction_read_only", "on", errors.ReadOnlySqlTransaction)])
def test_a_setting_that_a_statement_changes_counts_from_its_next_draw(preloaded, setting, value,
                                                                      error):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE SEQUENCE n; CREATE SEQUENCE own; "
               "SELECT snowflake_bind('s'), segment_bind('n')")
    value = create_role(db, value) if value == "stranger" else value
    for draw in "nextval('s')", "nextval('n')", "segment_nextval('own')":
        with pytest.raises(error):
            db.execute(f"SELECT {draw}, CASE i WHEN 5 THEN set_config(%s, %s, true) END "
                       "FROM generate_series(1, 6) i", [setting, value])
