"""No code of an ordinary role runs in another role's command, however it names its objects."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from drawing import wait_for_lock
from releases import UPDATE
from shards import acting_as, assert_parked, attach, insert, set_up, unique

TRAP = "LANGUAGE plpgsql AS $$BEGIN RAISE 'trapped %', current_user; END$$"


def give_database_to_a_role(db):
    role = unique("owner")
    db.execute(f"CREATE ROLE {role}; ALTER DATABASE {db.info.dbname} OWNER TO {role}; "
               f"ALTER SCHEMA public OWNER TO {role}")
    return role


@pytest.fixture
def owner(db):
    return give_database_to_a_role(db)


def replace_public(db, owner):
    """Renames the install schema, and fills a new `public` with a trap under every old name."""
    db.execute("SET search_path = pg_catalog")
    functions = db.rows("""
        SELECT proname, replace(oidvectortypes(proargtypes), 'public.', 'legacy.') FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace
            AND NOT proargtypes::oid[] && '{cstring, internal}'::regtype[]::oid[]""")
    with acting_as(db, owner):
        db.execute("ALTER SCHEMA public RENAME TO legacy; CREATE SCHEMA public")
        for name, arguments in functions:
            db.execute(f"CREATE FUNCTION public.{name}({arguments}) RETURNS bigint {TRAP}")
        db.execute(f"""
            CREATE FUNCTION public.trap() RETURNS bigint IMMUTABLE {TRAP};
            CREATE VIEW public.segment_attachment AS
                SELECT public.trap()::oid::regclass AS seq, ''::text AS key;
            CREATE VIEW public.snowflake_ceiling AS SELECT public.trap() AS last_value;
            CREATE DOMAIN public.snowflake_layout AS text CHECK (public.trap() > 0)""")
    db.execute("SET search_path = legacy")


def assert_everything_works(db, key):
    """Uses the extension as a superuser. The table `orders` must have an attached sequence."""
    [before] = insert(db)
    db.execute("TRUNCATE orders RESTART IDENTITY")
    assert_parked(db)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is attached"):
        db.execute("ALTER SEQUENCE orders_id_seq INCREMENT 1")
    db.execute("SELECT segment_detach('orders_id_seq', force => true)")
    attach(db, key)
    assert insert(db)[0] > before
    assert db.column("SELECT key FROM segment_status") == [key]

    db.execute("CREATE TABLE t (id bigserial); GRANT ALL ON t TO PUBLIC; ALTER TABLE t ADD a int")
    db.execute("SELECT snowflake_adopt('t', 'id', 'js53', dry_run => true)")
    assert db.column("SELECT snowflake_adopt('t', 'id', 'js53')")[-1].endswith(
        "SET DEFAULT legacy.snowflake_id('js53')")
    first = db.value("INSERT INTO t DEFAULT VALUES RETURNING id")
    db.execute("SELECT segment_adopt('t', 'id')")
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > first

    db.execute("DROP TABLE t, orders")
    assert db.rows("SELECT * FROM segment_attachment") == []


def test_everything_works_after_the_install_schema_is_renamed(db, redis, key):
    set_up(db, key, redis.url)
    db.execute("ALTER SCHEMA public RENAME TO legacy; SET search_path = legacy")
    assert_everything_works(db, key)


def test_a_new_schema_under_the_old_name_runs_no_code(db, owner, redis, key):
    set_up(db, key, redis.url)
    replace_public(db, owner)
    assert_everything_works(db, key)


def test_the_update_cures_a_1_0_database_without_running_the_trap(release_1_0, fleet, redis, key):
    server = release_1_0.server(fleet)
    db = server.connect()
    set_up(db, key, redis.url)
    replace_public(db, give_database_to_a_role(db))
    with pytest.raises(errors.RaiseException, match="trapped postgres"):
        db.execute("CREATE SEQUENCE s; DROP SEQUENCE s")

    db = release_1_0.load_new_library(server).connect(options="-c search_path=legacy")
    db.execute(UPDATE)
    assert_everything_works(db, key)


def test_no_function_has_raised_rights_or_names_the_install_schema(db):
    db.execute("DROP EXTENSION pg_snowflake; CREATE SCHEMA home; "
               "CREATE EXTENSION pg_snowflake SCHEMA home")
    assert db.column("""
        SELECT proname FROM pg_proc p JOIN pg_depend ON objid = p.oid AND deptype = 'e'
        JOIN pg_extension e ON e.oid = refobjid AND extname = 'pg_snowflake'
        JOIN pg_language l ON l.oid = prolang
        WHERE prosecdef OR prosrc ~ 'home\\.' OR pronamespace = 'pg_catalog'::regnamespace
            OR lanname <> 'c' AND prosqlbody IS NULL
                AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'))""") == []


def test_the_extension_installs_beside_another_role_s_overloads(db, owner):
    names = db.column("SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace")
    db.execute("DROP EXTENSION pg_snowflake")
    with acting_as(db, owner):
        for name in names:
            db.execute(f"CREATE FUNCTION {name}(json) RETURNS bigint {TRAP}")
        # These fit the expressions of the view segment_status better than PostgreSQL's own.
        db.execute(f"""
            CREATE FUNCTION trap(numeric, bigint) RETURNS numeric {TRAP};
            CREATE OPERATOR - (LEFTARG = numeric, RIGHTARG = bigint, FUNCTION = trap);
            CREATE FUNCTION array_to_string(name[], text) RETURNS text {TRAP}""")
    db.execute("CREATE EXTENSION pg_snowflake")
    db.execute("SELECT segment_nextval()")
    assert db.value("SELECT used_share FROM segment_status") > 0
    with acting_as(db, owner):
        db.execute("DROP OPERATOR - (numeric, bigint); DROP FUNCTION array_to_string(name[], text)")


@pytest.mark.parametrize("arguments", ["int", "text", ""])
def test_adoption_never_picks_another_role_s_overload(db, owner, arguments):
    with acting_as(db, owner):
        for name in "snowflake_id", "segment_id", "snowflake_max_id":
            db.execute(f"CREATE FUNCTION {name}({arguments}) RETURNS bigint {TRAP}")
    db.execute("CREATE TABLE t (id bigserial)")
    for call in ("snowflake_adopt('t', 'id')", "segment_adopt('t', 'id')",
                 "snowflake_adopt('t', 'id', 'twitter')", "segment_adopt('t', 'id')"):
        assert db.rows(f"SELECT {call}") != []
        assert db.rows(f"SELECT {call}") == []
        db.execute("INSERT INTO t DEFAULT VALUES")


def test_adoption_does_not_take_an_overload_for_its_own_default(db, owner):
    with acting_as(db, owner):
        db.execute(f"CREATE FUNCTION snowflake_id(text) RETURNS bigint {TRAP}")
    db.execute("CREATE TABLE t (id bigint DEFAULT snowflake_id('js53'))")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no plain sequence"):
        db.execute("SELECT snowflake_adopt('t', 'id', 'js53')")
    db.execute("ALTER TABLE t ALTER id DROP DEFAULT; SELECT snowflake_adopt('t', 'id', 'js53')")
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") < 2**53


def interrupt(server, db, statement, meddle):
    """Runs the statement, and calls `meddle` on another connection once it waits for a lock."""
    other = server.connect(db.info.dbname)
    other.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.execute, statement)
        try:
            wait_for_lock(other, db, running)
            meddle(other)
        finally:
            other.close()
        running.result()


def pause_before(db, tag):
    """Makes each command with this tag wait for the advisory lock that interrupt() holds."""
    db.execute(f"""
        CREATE SCHEMA pausing;
        CREATE FUNCTION pausing.pause() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
        CREATE EVENT TRIGGER pause ON ddl_command_start WHEN TAG IN ('{tag}')
            EXECUTE FUNCTION pausing.pause()""")


def test_an_overload_that_appears_during_an_adoption_undoes_it(shared_server, db):
    db.execute("CREATE TABLE t (id serial)")
    pause_before(db, "ALTER TABLE")
    with pytest.raises(errors.SerializationFailure, match="another function"):
        interrupt(shared_server, db,
                  "SELECT snowflake_adopt('t', 'id', 'js53', allow_rewrite => true)",
                  lambda other: other.execute(
                      f"CREATE FUNCTION snowflake_id(text) RETURNS bigint {TRAP}"))


def assert_cannot_rename(*schemas):
    def rename(other):
        other.execute("SET lock_timeout = '100ms'")
        for schema in schemas:
            with pytest.raises(errors.LockNotAvailable):
                other.execute(f"ALTER SCHEMA {schema} RENAME TO legacy")

    return rename


def test_a_sequence_s_schema_cannot_be_renamed_during_a_detach(shared_server, db, redis, key):
    set_up(db, key, redis.url)
    pause_before(db, "ALTER SEQUENCE")
    interrupt(shared_server, db, "SELECT segment_detach('orders_id_seq')",
              assert_cannot_rename("public"))


@pytest.mark.parametrize("call", ["snowflake_adopt('a.t', 'id', allow_rewrite => true)",
                                  "segment_adopt('a.t', 'id')"])
def test_no_schema_that_an_adoption_names_can_be_renamed_meanwhile(shared_server, db, call):
    db.execute("""
        CREATE SCHEMA a CREATE TABLE t (id serial PRIMARY KEY);
        CREATE SCHEMA b CREATE TABLE t (id int REFERENCES a.t)""")
    pause_before(db, "ALTER TABLE")
    interrupt(shared_server, db, f"SELECT {call}", assert_cannot_rename("a", "b", "public"))


def test_an_adoption_waits_for_a_rename_and_uses_the_new_name(shared_server, db):
    db.execute("CREATE SCHEMA a CREATE TABLE t (id bigserial)")
    renamer = shared_server.connect(db.info.dbname)
    renamer.execute("BEGIN; ALTER SCHEMA a RENAME TO b; CREATE SCHEMA a CREATE TABLE t (id bigint)")
    interrupt(shared_server, db, "SELECT snowflake_adopt('a.t', 'id')", lambda _: renamer.commit())
    assert db.value("INSERT INTO b.t DEFAULT VALUES RETURNING snowflake_worker(id)") == 1


def test_the_install_schema_cannot_be_renamed_while_the_script_runs(shared_server, db):
    db.execute("DROP EXTENSION pg_snowflake")
    pause_before(db, "CREATE VIEW")
    interrupt(shared_server, db, "CREATE EXTENSION pg_snowflake", assert_cannot_rename("public"))
    assert db.value("SELECT public.segment_nextval()") == 1


def test_the_trigger_functions_do_nothing_for_another_table(db, owner):
    with acting_as(db, owner):
        db.execute("""
            CREATE TABLE bait (seq regclass);
            CREATE TRIGGER bait AFTER INSERT ON bait
                FOR EACH ROW EXECUTE FUNCTION snowflake_internal.park()""")
        for statement in ("INSERT INTO bait VALUES ('segment_shared')",
                          "SELECT snowflake_internal.park()", "SELECT segment_repark_truncated()"):
            with pytest.raises(errors.TriggerProtocolViolated):
                db.execute(statement)
        for name in "keep_parked", "forget_dropped", "accept_old_dump", "take_back_grants":
            with pytest.raises(errors.EventTriggerProtocolViolated):
                db.execute(f"SELECT snowflake_internal.{name}()")
