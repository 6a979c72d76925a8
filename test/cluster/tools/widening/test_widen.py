"""What snowflake_widen() takes, what it leaves alone, and what keys can do afterwards."""

import pytest
from psycopg import errors

from cluster import wait_until
from widening import findings, rewrites_by, types_of, widen

SHOP = """
    CREATE TABLE customers (id serial PRIMARY KEY);
    CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        customer int REFERENCES customers);
    CREATE VIEW open_orders AS SELECT * FROM orders;
"""
LARGE = 2**40


def test_only_the_given_tables_keys_are_widened(schemas):
    db = schemas.load(SHOP)
    assert widen(db, []) == []
    widen(db, ["customers", "customers"])
    assert types_of(db, "customers.id", "orders.customer", "orders.id") == [
        "bigint", "bigint", "integer"]


def test_a_shared_sequence_takes_its_other_columns_along(schemas):
    db = schemas.load("""
        CREATE TABLE a (id serial);
        CREATE TABLE b (id int PRIMARY KEY DEFAULT nextval('a_id_seq'), own serial);
        CREATE TABLE c (b int REFERENCES b)""")
    widen(db, ["a"])
    assert types_of(db, "b.id", "c.b", "b.own") == ["bigint", "bigint", "integer"]


def test_a_partition_stands_for_its_table_and_a_parent_for_its_children(schemas):
    db = schemas.load("""
        CREATE TABLE parted (id int GENERATED ALWAYS AS IDENTITY, k int) PARTITION BY LIST (k);
        CREATE TABLE part PARTITION OF parted DEFAULT;
        CREATE TABLE parent (k int);
        CREATE TABLE child (id serial) INHERITS (parent)""")
    widen(db, ["part", "parent"])
    assert types_of(db, "parted.id", "child.id") == ["bigint", "bigint"]


def test_temporary_tables_and_those_of_extensions_are_widened_only_by_name(schemas):
    db = schemas.load("""
        CREATE TEMP TABLE scratch (id serial);
        CREATE TEMP VIEW seen AS TABLE scratch;
        CREATE TABLE theirs (id serial);
        ALTER EXTENSION plpgsql ADD TABLE theirs""")
    assert widen(db) == []
    widen(db, ["scratch", "theirs"])
    assert types_of(db, "seen.id", "theirs.id") == ["bigint", "bigint"]


@pytest.mark.parametrize("call, error", [
    ("snowflake_widen(dry_run => NULL)", errors.NullValueNotAllowed),
    ("snowflake_widen((SELECT array_agg(oid::regclass) FROM pg_class WHERE false))",
     errors.NullValueNotAllowed),
    ("snowflake_check(NULL)", errors.NullValueNotAllowed),
    ("snowflake_widen(ARRAY[0]::regclass[])", errors.UndefinedTable),
    ("snowflake_widen('{orders, NULL}')", errors.NullValueNotAllowed),
    ("snowflake_check('{NULL}')", errors.NullValueNotAllowed),
    ("snowflake_widen('{1}')", errors.UndefinedTable),
    ("snowflake_widen('{open_orders}')", errors.WrongObjectType),
    ("snowflake_check('{customers_id_seq}')", errors.WrongObjectType),
])
def test_bad_arguments_are_refused(schemas, call, error):
    with pytest.raises(error):
        schemas.load(SHOP).execute(f"SELECT {call}")


def test_an_old_snapshot_is_refused_except_for_a_dry_run(schemas):
    db = schemas.load(SHOP)
    db.execute("SET default_transaction_isolation = 'repeatable read'")
    assert widen(db, dry_run=True)
    with pytest.raises(errors.InvalidTransactionState):
        widen(db)


@pytest.mark.parametrize("options, column, limits", [
    ("AS bigint MAXVALUE 2147483647", "int", (1, 2**63 - 1)),
    ("AS integer MAXVALUE 32767", "smallint", (1, 2**63 - 1)),
    ("AS bigint INCREMENT -1 MINVALUE -2147483648", "int", (-2**63, -1)),
    ("AS integer MAXVALUE 32767", "int", (1, 32767)),
    ("AS integer MINVALUE 5 MAXVALUE 999999", "int", (5, 999999)),
])
def test_a_limit_is_lifted_only_if_it_was_the_old_type_s(schemas, options, column, limits):
    db = schemas.load(f"CREATE SEQUENCE s {options}; "
                      f"CREATE TABLE t (id {column} DEFAULT nextval('s'))")
    assert ("sequence public.s" in findings(db, "warning")) == (0 < limits[1] < LARGE)
    widen(db)
    assert db.rows("SELECT min_value, max_value FROM pg_sequences WHERE sequencename = 's'") == [
        limits]


def test_progress_is_reported_table_by_table(schemas):
    db = schemas.load(SHOP + "CREATE MATERIALIZED VIEW ids AS SELECT id FROM orders")
    widen(db, dry_run=True)
    assert db.notices == []
    widen(db)
    assert db.notices == [
        "copying the rows of materialized view public.ids",
        "widening table public.customers (1 of 2)", "widening table public.orders (2 of 2)"]


def test_widened_keys_bind_and_take_inserts(schemas):
    db = schemas.load(SHOP + """
        INSERT INTO customers DEFAULT VALUES;
        CREATE MATERIALIZED VIEW ids AS SELECT id FROM customers""")
    widen(db)
    assert db.column("TABLE ids") == [1]
    db.execute("SELECT snowflake_bind(seq) FROM snowflake_keys() WHERE tbl IS NOT NULL")
    customer = db.value("INSERT INTO customers DEFAULT VALUES RETURNING id")
    order = db.value("INSERT INTO open_orders (customer) VALUES (%s) RETURNING id", [customer])
    assert LARGE < customer < order


@pytest.mark.parametrize("is_attached", [False, True])
def test_a_bound_segment_goes_on_past_the_old_limit(schemas, stores, key, is_attached):
    db = schemas.load("CREATE TABLE t (id serial); SELECT setval('t_id_seq', 2147483645)")
    if is_attached:
        db.execute("CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store "
                   f"OPTIONS (url '{stores('postgresql').url}')")
        db.execute("SELECT segment_attach('t_id_seq', %s, '{tickets}')", [key])
    db.execute("SELECT segment_bind('t_id_seq'); INSERT INTO t DEFAULT VALUES")
    widen(db)
    db.execute("INSERT INTO t SELECT FROM generate_series(1, 10)")
    keys = db.column("TABLE t")
    assert keys == sorted(set(keys)) and keys[0] == 2147483646 and keys[-1] > 2**31
    assert db.value("SELECT bound FROM snowflake_keys() WHERE tbl = 't'::regclass")


def test_an_ordinary_owner_widens_with_their_own_rights(schemas):
    db = schemas.load(f"SET ROLE keeper; {SHOP} GRANT SELECT ON open_orders TO reader; RESET ROLE")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="belongs to role keeper"):
        widen(schemas.connect(db, "other"))
    widen(schemas.connect(db, "keeper"))
    assert schemas.connect(db, "reader").rows("TABLE open_orders") == []
    assert types_of(db, "open_orders.id") == ["bigint"]


def test_the_usual_indexes_of_partitions_need_no_right_to_create(schemas):
    db = schemas.load("""
        SET ROLE keeper;
        CREATE TABLE p (id serial, k int, PRIMARY KEY (id, k), UNIQUE (k, id))
            PARTITION BY LIST (k);
        CREATE TABLE p1 PARTITION OF p DEFAULT;
        CREATE INDEX ON p (id) INCLUDE (k);
        RESET ROLE;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC""")
    indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
    before = db.column(indexes)
    assert widen(schemas.connect(db, "keeper"))
    assert db.column(indexes) == before


def test_a_function_with_the_owner_s_rights_can_widen(schemas):
    db = schemas.load(SHOP + """CREATE FUNCTION migrate() RETURNS bigint SECURITY DEFINER
        RETURN (SELECT count(*) FROM snowflake_widen())""")
    schemas.connect(db, "other").execute("SELECT migrate()")
    assert types_of(db, "open_orders.id") == ["bigint"]


@pytest.mark.parametrize("statistics", ["stale", "fresh"])
def test_the_work_of_planning_grows_no_faster_than_the_schema(schemas, statistics):
    """It counts the rows read from the catalogs. Stale statistics are an empty database's."""
    def rows_read(tables):
        db = schemas.load("""
            SET ROLE keeper;
            CREATE TABLE hub (id serial, k int, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
            CREATE TABLE t (id serial PRIMARY KEY)""")
        for n in range(tables):
            db.execute(f"""
                CREATE TABLE part{n} PARTITION OF hub FOR VALUES IN ({n});
                CREATE TABLE t{n} (id serial PRIMARY KEY, t int REFERENCES t);
                CREATE VIEW v{n} AS TABLE t{n}""")
        db.execute("RESET ROLE")
        if statistics == "fresh":
            db.execute("ANALYZE pg_attribute, pg_class, pg_constraint, pg_depend, pg_index, "
                       "pg_inherits, pg_type")
        count = "SELECT sum(idx_tup_fetch + seq_tup_read) FROM pg_stat_xact_sys_tables"
        with db.transaction():
            before = db.value(count)
            db.execute("SELECT snowflake_widen(dry_run => true); SELECT snowflake_check()")
            return db.value(count) - before

    # A scan of a whole catalog for each object would take several thousand for each table.
    assert rows_read(120) < min(5 * rows_read(30), 120 * 2000)


def test_a_failure_at_the_very_end_changes_nothing(schemas):
    db = schemas.load(SHOP + """
        INSERT INTO customers DEFAULT VALUES;
        CREATE MATERIALIZED VIEW ids AS SELECT id FROM customers;
        CREATE INDEX ON ids ((1 / (length(to_hex(-id)) - 16)))""")
    before = schemas.dump(db)
    with pytest.raises(errors.DivisionByZero):
        widen(db)
    assert schemas.dump(db) == before


def test_a_domain_that_other_columns_have_stays_for_them(schemas):
    db = schemas.load("""
        CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
        CREATE SEQUENCE s;
        CREATE TABLE t (id positive DEFAULT nextval('s') CHECK (id <> 7));
        CREATE TABLE stock (amount positive);
        CREATE VIEW high AS SELECT id FROM t WHERE id > 5""")
    assert "positive_bigint" in findings(db, "warning")["domain public.positive"]
    assert rewrites_by(db, lambda: widen(db)) == ["t"]
    assert types_of(db, "t.id", "stock.amount") == ["positive_bigint", "positive"]
    db.execute("INSERT INTO t VALUES (%s)", [LARGE])
    assert db.column("TABLE high") == [LARGE]
    with pytest.raises(errors.CheckViolation):
        db.execute("INSERT INTO t VALUES (-1)")


def test_a_smallint_key_leaves_no_cast_to_integer_behind(schemas):
    db = schemas.load("""
        CREATE TABLE t (id smallserial);
        CREATE VIEW either AS
            SELECT coalesce(id, 0) AS id, (id + 0.4)::integer AS rounded FROM t""")
    widen(db)
    assert types_of(db, "either.id", "either.rounded") == ["bigint", "integer"]


def test_a_child_whose_sibling_has_a_column_of_that_name_is_still_widened(schemas):
    db = schemas.load("""
        CREATE TABLE parent (id serial PRIMARY KEY);
        CREATE TABLE child (owner int REFERENCES parent) INHERITS (parent);
        CREATE TABLE sibling (owner int) INHERITS (parent)""")
    widen(db)
    assert types_of(db, "child.id", "child.owner", "sibling.owner") == [
        "bigint", "bigint", "integer"]


def test_adoption_widens_under_views_and_domains_too(schemas):
    db = schemas.load(SHOP + """
        CREATE DOMAIN code AS int CHECK (VALUE > 0);
        CREATE TABLE coded (id code CHECK (id <> 7));
        CREATE DOMAIN modest AS int CHECK (VALUE < 1000);
        CREATE TABLE few (id modest)""")
    adopt = "SELECT snowflake_adopt(%s, 'id', allow_rewrite => true, drop_always => true)"
    for table in ("orders", "coded"):
        db.execute(adopt, [table])
    assert db.value("INSERT INTO open_orders DEFAULT VALUES RETURNING id") > LARGE
    assert db.value("INSERT INTO coded DEFAULT VALUES RETURNING id") > LARGE
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="public.modest rejects"):
        db.execute(adopt, ["few"])


def test_the_script_runs_on_a_subscriber_which_then_takes_large_keys(fleet):
    publisher = fleet.server({"wal_level": "logical"}).connect()
    if publisher.info.server_version < 150000:
        pytest.skip("publications name columns from PostgreSQL 15 on")
    subscriber = fleet.blank().init().start().connect()  # without the extension
    for db in (publisher, subscriber):
        db.execute(SHOP)
    publisher.execute("CREATE PUBLICATION p FOR TABLE customers (id) WHERE (id <> 5)")
    subscriber.execute(f"CREATE SUBSCRIPTION s CONNECTION 'host={publisher.info.host} "
                       f"port={publisher.info.port} user=postgres' PUBLICATION p")
    assert "publication p" in findings(publisher, "warning")["table public.customers"]

    with subscriber.transaction():
        for statement in widen(publisher, dry_run=True):
            subscriber.execute(statement)
    publisher.execute("INSERT INTO customers DEFAULT VALUES")
    wait_until(lambda: subscriber.column("TABLE customers") == [1], "a row with the narrow key")
    widen(publisher)
    publisher.execute("INSERT INTO customers VALUES (5), (%s)", [LARGE])
    wait_until(lambda: len(subscriber.column("TABLE customers")) > 1, "a row with a large key")
    assert subscriber.column("TABLE customers") == [1, LARGE]
