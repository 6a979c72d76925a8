"""The owner of a PostgreSQL store's table cannot run code as the logins that use it."""

import pytest

from cluster import wait_until
from outages import commands_in
from services import PostgresStore
from store_client import PASSWORD, failure, ok

TABLE = "public.pg_snowflake_record"
COLUMNS = "key text PRIMARY KEY, value text NOT NULL, version bigint NOT NULL"

# A sequence counts the calls, since it outlasts a rollback.
SET_UP = f"""
    RESET ROLE; DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    GRANT ALL ON SCHEMA public TO keeper; SET ROLE keeper;
    CREATE TABLE {TABLE} ({COLUMNS});
    ALTER SEQUENCE tally.calls RESTART;
    CREATE FUNCTION noted() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
        RETURN CASE WHEN current_user = 'keeper' THEN true ELSE nextval('tally.calls') > 0 END;
    END$$;
    CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM public.noted(); RETURN NEW; END'"""

INDEX = f"CREATE INDEX CONCURRENTLY ON {TABLE} (key) WHERE noted()"
STATISTICS = f"CREATE STATISTICS s ON (version + noted()::int) FROM {TABLE}"
ADDITIONS = [
    ("a trigger",
     f"CREATE TRIGGER t BEFORE INSERT OR UPDATE ON {TABLE} EXECUTE FUNCTION fired()"),
    ("a foreign key", f"CREATE TABLE other (key text REFERENCES {TABLE} ON UPDATE CASCADE)"),
    ("a rule", f"CREATE RULE r AS ON UPDATE TO {TABLE} DO ALSO SELECT noted()"),
    ("row security",
     f"CREATE POLICY p ON {TABLE} USING (noted()); ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY"),
    ("a default", f"ALTER TABLE {TABLE} ADD more boolean DEFAULT noted()"),
    ("a generated column",
     f"ALTER TABLE {TABLE} ADD more boolean GENERATED ALWAYS AS (noted()) STORED"),
    ("a check constraint", f"ALTER TABLE {TABLE} ADD CHECK (noted())"),
    ("is not built in",
     f"CREATE DOMAIN d AS text CHECK (noted()); ALTER TABLE {TABLE} ALTER value TYPE d"),
    ("an index with an expression", INDEX),
    ("an index with an expression", f"CREATE INDEX ON {TABLE} ((version + noted()::int))"),
    ("extended statistics", STATISTICS),
    ("a child", f"CREATE TABLE child (CHECK (noted())) INHERITS ({TABLE})"),
    ("a parent", f"""CREATE TABLE parent (LIKE {TABLE}) PARTITION BY LIST ((key > '' AND noted()));
        ALTER TABLE parent ATTACH PARTITION {TABLE} FOR VALUES IN (true)"""),
    ("not an ordinary table", f"""ALTER TABLE {TABLE} RENAME TO moved;
        CREATE VIEW {TABLE} AS SELECT * FROM moved WHERE noted()"""),
    ("not an ordinary table",
     f"DROP TABLE {TABLE}; CREATE TABLE {TABLE} ({COLUMNS}) PARTITION BY LIST (key)"),
    ("could run code", f"""DROP TABLE {TABLE};
        CREATE FOREIGN TABLE {TABLE} (key text, value text, version bigint) SERVER nowhere"""),
]


@pytest.fixture(scope="module")
def service():
    with PostgresStore() as made:
        made.cluster.connect().execute("""
            CREATE ROLE keeper; CREATE SCHEMA tally AUTHORIZATION keeper CREATE SEQUENCE calls;
            CREATE FOREIGN DATA WRAPPER nothing;
            CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
            GRANT USAGE ON FOREIGN SERVER nowhere TO keeper""")
        yield made


@pytest.fixture
def owner(service):
    with service.cluster.connect() as connection:
        connection.execute(SET_UP)
        yield connection
        assert not connection.value("SELECT is_called FROM tally.calls")


def await_lock_wait(service):
    with service.cluster.connect() as admin:
        wait_until(lambda: admin.rows("SELECT FROM pg_locks WHERE NOT granted"), "a lock wait", 10)


@pytest.mark.parametrize("flaw, addition", ADDITIONS, ids=[flaw for flaw, _ in ADDITIONS])
def test_a_table_that_is_not_plain_is_refused(service, owner, client, key, flaw, addition):
    connected = client(service.url)
    record = ok(connected.swap(key, None, "one"))
    owner.execute(addition)
    assert flaw in failure(connected.swap(key, record, "two"))
    assert flaw in failure(client(service.url, allow_unsafe=True).swap(f"{key}2", None, "one"))


@pytest.mark.parametrize("addition", [ADDITIONS[0][1], STATISTICS], ids=["trigger", "statistics"])
def test_what_is_added_while_a_request_is_under_way_is_refused(
        service, owner, client, key, addition):
    store = client(service.url)
    record = ok(store.swap(key, None, "one"))
    with owner.transaction():
        owner.execute(addition)
        store.send("swap", key=key, expected=record, value="two")
        await_lock_wait(service)
    assert "could run code" in failure(store.receive())


def test_nothing_can_be_added_between_the_check_and_the_commit(service, owner, client, key):
    store = client(service.url)
    record = ok(store.swap(key, None, "one"))
    with owner.transaction():
        owner.execute(f"SELECT FROM {TABLE} FOR UPDATE")
        store.send("swap", key=key, expected=record, value="two")
        await_lock_wait(service)
        assert owner.rows(f"""SELECT FROM pg_locks WHERE relation = '{TABLE}'::regclass
            AND mode = 'ShareUpdateExclusiveLock' AND granted""")
    ok(store.receive())


def test_another_schema_cannot_take_the_place_of_the_checked_one(service, owner, client, key):
    store = client(service.url)
    record = ok(store.swap(key, None, "one"))
    with service.cluster.connect() as admin:
        admin.execute(f"""CREATE SCHEMA other;
            CREATE VIEW other.pg_snowflake_record AS SELECT *, xmin FROM {TABLE} WHERE noted()""")
        # Only the check reads pg_rewrite, so this holds a request up after it has locked the table.
        with admin.transaction():
            admin.execute("LOCK pg_rewrite")
            store.send("swap", key=key, expected=record, value="two")
            wait_until(lambda: owner.rows("SELECT FROM pg_lock_status() WHERE NOT granted"),
                       "the check", 10)
            admin.execute("ALTER SCHEMA public RENAME TO old; ALTER SCHEMA other RENAME TO public")
        failure(store.receive())
        admin.execute("DROP SCHEMA public CASCADE; ALTER SCHEMA old RENAME TO public")


def test_the_owner_s_operators_and_functions_are_not_used(service, owner, client, key):
    owner.execute("""
        CREATE FUNCTION same(text, text) RETURNS boolean RETURN noted();
        CREATE OPERATOR = (FUNCTION = same, LEFTARG = text, RIGHTARG = text);
        CREATE FUNCTION public.pg_is_in_recovery() RETURNS boolean RETURN NOT noted()""")
    store = client(f"{service.url}?options=-csearch_path%3Dpublic,pg_catalog")
    ok(store.swap(key, ok(store.swap(key, None, "one")), "two"))


def test_a_login_that_may_not_use_plpgsql_is_told_the_grant_that_it_lacks(client, key):
    with PostgresStore(password=PASSWORD) as service:
        store, admin = client(service.url, password=PASSWORD), service.cluster.connect()
        admin.execute("REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC")
        for command in commands_in(store.read(key)["remedy"]):
            admin.execute(command)
        ok(store.read(key))
