"""The work on the catalogs grows no faster than the schema. These tests count it, and time none."""

import psycopg
import pytest

from binding import label_of
from waiting import start_waiting


def rows_read(db, statement, catalog="%"):
    """How many rows of the catalogs a statement reads. It is rolled back."""
    count = """
        SELECT sum(coalesce(idx_tup_fetch, 0) + seq_tup_read) FROM pg_stat_xact_sys_tables
        WHERE relname LIKE %s"""
    with db.transaction(force_rollback=True):
        before = db.value(count, [catalog])
        db.execute(statement)
        return db.value(count, [catalog]) - before


def create_tables(db, numbers, columns):
    db.execute("; ".join(f"CREATE TABLE t{number} ({columns})" for number in numbers))


def create_partitions(db, table, numbers):
    db.execute("; ".join(
        f"CREATE TABLE {table}_{number} PARTITION OF {table} "
        f"FOR VALUES WITH (MODULUS 64, REMAINDER {number})" for number in numbers))


@pytest.mark.parametrize("statement, is_bound", [
    ("SELECT * FROM snowflake_keys()", False),
    ("SELECT * FROM snowflake_doctor()", False),
    ("ALTER TABLE orders ADD CHECK (n > 0)", True),
])
def test_partitions_that_reference_partitions_are_not_read_for_each(preloaded, statement, is_bound):
    db = preloaded
    db.execute("""
        SELECT snowflake_id();
        CREATE TABLE orders (id bigserial PRIMARY KEY, n int) PARTITION BY HASH (id);
        CREATE TABLE items (id bigint REFERENCES orders) PARTITION BY HASH (id)""")
    counts = []
    for numbers in (range(13), range(13, 52)):
        create_partitions(db, "orders", numbers)
        create_partitions(db, "items", numbers)
        if is_bound:
            db.execute("SELECT snowflake_bind('orders_id_seq')")
        counts.append(rows_read(db, statement, "pg_inherits"))
    assert counts[1] < 6 * counts[0]


def test_binding_scans_each_partition_once(preloaded):
    db = preloaded
    db.execute("""
        CREATE TABLE leaf (id bigint NOT NULL);
        CREATE TABLE t (id bigserial) PARTITION BY RANGE (id);
        CREATE TABLE middle PARTITION OF t DEFAULT PARTITION BY RANGE (id);
        ALTER TABLE middle ATTACH PARTITION leaf DEFAULT;
        ALTER TABLE leaf ALTER id SET DEFAULT nextval('t_id_seq')""")
    scans = "SELECT pg_stat_get_xact_numscans('leaf'::regclass)"
    with db.transaction():
        before = db.value(scans)
        db.execute("SELECT snowflake_bind('t_id_seq')")
        assert db.value(scans) - before == 1


def test_draws_go_on_during_the_guesses(preloading_server, preloaded, pool):
    db = preloaded
    db.execute("""
        CREATE TABLE orders (id bigserial PRIMARY KEY);
        CREATE TABLE notes (note text);
        CREATE FUNCTION noted() RETURNS text RETURN (SELECT max(note) FROM notes)""")
    binder, drawer = (preloading_server.connect(db.info.dbname) for _ in range(2))
    binder.execute("SET deadlock_timeout = '1d'")  # the guesses wait for a thousandth of that
    drawer.execute("SET lock_timeout = '5s'; BEGIN")
    with db.transaction():
        db.execute("LOCK TABLE notes")  # which the guesses lock to read the function
        binding = start_waiting(pool, drawer, binder, "SELECT snowflake_bind('orders_id_seq')")
        assert drawer.value("SELECT nextval('orders_id_seq')") == 1
    drawer.execute("LOCK TABLE notes; COMMIT")
    binding.result()
    assert label_of(db, "orders_id_seq") == "snowflake default"


def test_the_guesses_see_what_was_created_while_binding_waited(preloading_server, preloaded, pool):
    db = preloaded
    db.execute("CREATE TABLE orders (id bigserial PRIMARY KEY)")
    binder, drawer = (preloading_server.connect(db.info.dbname) for _ in range(2))
    with drawer.transaction():
        drawer.execute("INSERT INTO orders DEFAULT VALUES")
        binding = start_waiting(pool, db, binder, "SELECT snowflake_bind('orders_id_seq')")
        drawer.execute("CREATE TABLE notes (order_id integer)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="notes.order_id"):
        binding.result()


def test_the_guesses_do_not_deadlock_with_a_migration(preloading_server, preloaded, pool):
    db = preloaded
    db.execute("""
        CREATE TABLE orders (id bigserial PRIMARY KEY);
        CREATE TABLE notes (note text);
        CREATE FUNCTION noted() RETURNS text RETURN (SELECT max(note) FROM notes, orders)""")
    binder, migrator = (preloading_server.connect(db.info.dbname) for _ in range(2))
    with migrator.transaction():
        migrator.execute("ALTER TABLE orders ADD total numeric")
        binding = start_waiting(pool, db, binder, "SELECT snowflake_bind('orders_id_seq')")
        migrator.execute("ALTER TABLE notes ADD author text")
    binding.result()
    assert label_of(db, "orders_id_seq") == "snowflake default"


def test_binding_sees_what_pg_partman_was_told_while_it_waited(preloading_server, preloaded, pool):
    db = preloaded
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'pg_partman'"):
        pytest.skip("this PostgreSQL has no pg_partman")
    db.execute("""
        CREATE TABLE t (id bigserial) PARTITION BY RANGE (id);
        CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
        SELECT partman.create_parent('public.t', 'id', 'native', '1000');
        CREATE TABLE paused AS TABLE partman.part_config;
        DELETE FROM partman.part_config""")
    binder, drawer = (preloading_server.connect(db.info.dbname) for _ in range(2))
    with drawer.transaction():
        drawer.execute("SELECT nextval('t_id_seq')")
        binding = start_waiting(pool, db, binder, "SELECT snowflake_bind('t_id_seq')")
        drawer.execute("INSERT INTO partman.part_config TABLE paused")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="pg_partman partitions"):
        binding.result()


def test_a_new_key_under_the_rule_does_not_read_every_column(preloaded):
    db = preloaded
    db.execute("SET pg_snowflake.bind_new = 'snowflake'")
    counts = []
    for numbers in (range(3), range(3, 30)):
        create_tables(db, numbers, "id bigserial PRIMARY KEY, " + ", ".join(
            f"c{number} int" for number in range(50)))
        # The first call catches up with the new tables.
        counts.append(min(rows_read(
            db, "CREATE TABLE orders (id bigserial PRIMARY KEY)", "pg_attribute") for _ in "12"))
    assert counts[1] < counts[0] + 500


def test_the_rule_follows_the_columns_of_other_connections(preloading_server, preloaded):
    db = preloaded
    db.execute("SET pg_snowflake.bind_new = 'snowflake'")
    db.execute("CREATE TABLE first (id bigserial PRIMARY KEY)")
    other = preloading_server.connect(db.info.dbname)
    for change, label in [("CREATE TABLE notes (order_id integer)", None),
                          ("ALTER TABLE notes RENAME order_id TO n", "snowflake default"),
                          ("ALTER TABLE notes RENAME n TO last_order_id", None)]:
        other.execute(change)
        with db.transaction(force_rollback=True):
            db.execute("CREATE TABLE orders (id bigserial PRIMARY KEY)")
            assert label_of(db, "orders_id_seq") == label


def test_a_connection_from_before_the_schema_does_not_scan_all_defaults_for_each(preloaded):
    db = preloaded
    columns = ", ".join(f"c{number} bigint DEFAULT snowflake_id()" for number in range(10))
    create_tables(db, [0], columns)
    db.execute("ANALYZE pg_attrdef; SELECT * FROM snowflake_keys()")
    create_tables(db, range(1, 20), columns)
    assert rows_read(db, "SELECT * FROM snowflake_keys()", "pg_attrdef") < 10 * 200


def test_an_adoption_does_not_read_the_columns_of_other_tables(preloaded):
    db = preloaded
    db.execute("CREATE TABLE orders (id bigserial) PARTITION BY HASH (id)")
    create_partitions(db, "orders", range(20))
    adopt = "SELECT snowflake_internal.adoption_columns('orders', 'id')"
    counts = []
    for numbers in (range(1), range(1, 100)):
        create_tables(db, numbers, "id bigint")
        counts.append(min(rows_read(db, adopt, "pg_attribute") for _ in "12"))
    assert counts[1] == counts[0]


def test_segment_status_lists_the_stores_once_for_all_sequences(preloaded):
    def loops_of_aggregates(node):
        own = [node["Actual Loops"]] if node["Node Type"] == "Aggregate" else []
        return own + [n for child in node.get("Plans", []) for n in loops_of_aggregates(child)]

    for number in range(5):
        preloaded.execute(f"CREATE SEQUENCE s{number}")
        preloaded.execute(f"SELECT segment_nextval('s{number}')")
    plan = preloaded.value("EXPLAIN (ANALYZE, FORMAT JSON) TABLE segment_status")[0]["Plan"]
    assert loops_of_aggregates(plan) == [1, 1]
