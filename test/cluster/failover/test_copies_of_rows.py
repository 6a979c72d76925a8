"""A segment sequence that is left behind by its tables' keys goes on above them, or is refused."""

import pytest
from psycopg import errors

from cluster import PRELOADED, Fleet, wait_until

TABLES = ["bound", "unbound", "dated", "shared", "early"]
SCHEMA = """
    CREATE TABLE bound (id serial PRIMARY KEY);
    SELECT segment_bind('bound_id_seq');
    CREATE SEQUENCE unbound_ids; CREATE SEQUENCE dated_ids; CREATE SEQUENCE early_ids;
    CREATE TABLE unbound (id bigint PRIMARY KEY DEFAULT segment_nextval('unbound_ids'));
    CREATE TABLE dated (id bigint PRIMARY KEY DEFAULT segment_dated('dated_ids', 'year'));
    CREATE TABLE shared (id bigint PRIMARY KEY DEFAULT segment_id());
    CREATE TABLE early (id bigint PRIMARY KEY DEFAULT segment_id('early_ids'))"""


def insert(connection, table):
    return connection.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id")


def test_a_cut_over_that_leaves_sequences_behind_repeats_no_key(fleet):
    publisher = fleet.server({**PRELOADED, "wal_level": "logical"})
    subscriber = fleet.server({**PRELOADED, "wal_retrieve_retry_interval": "50ms"})
    old, new = publisher.connect(), subscriber.connect()
    for connection in old, new:
        connection.execute(SCHEMA)
    new.execute("SELECT setval('early_ids', 40)")
    old.execute(f"CREATE PUBLICATION everything FOR TABLE {', '.join(TABLES)}")
    new.execute(f"CREATE SUBSCRIPTION moved CONNECTION '{publisher.conninfo}' "
                "PUBLICATION everything WITH (copy_data = false)")
    for table in TABLES:
        old.execute(f"INSERT INTO {table} SELECT FROM generate_series(1, 3000)")
    wait_until(lambda: new.value("SELECT count(*) FROM early") == 3000, "the rows")
    highest = {table: new.value(f"SELECT max(id) FROM {table}") for table in TABLES}

    for table in TABLES:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is behind the keys"):
            insert(new, table)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='Subscription "moved"'):
        new.execute("SELECT segment_reserve('unbound_ids', 10)")

    new.execute("ALTER SUBSCRIPTION moved DISABLE")
    assert insert(new, "bound") == highest["bound"] + 1
    new.execute("DROP SUBSCRIPTION moved")
    for table in TABLES[1:]:
        assert insert(new, table) == highest[table] + 1


@pytest.fixture(scope="module")
def former_subscriber():
    with Fleet() as fleet:
        server = fleet.server(PRELOADED)
        connection = server.connect()
        connection.execute("CREATE TABLE gone (); CREATE PUBLICATION gone FOR TABLE gone")
        connection.execute(f"CREATE SUBSCRIPTION gone CONNECTION '{server.conninfo}' "
                           "PUBLICATION gone WITH (slot_name = NONE, create_slot = false, "
                           "enabled = false)")
        connection.execute("DROP SUBSCRIPTION gone; DROP PUBLICATION gone; DROP TABLE gone")
        connection.execute("VACUUM pg_subscription_rel")
        yield connection


@pytest.fixture
def moved(former_subscriber):
    """A connection to a database that once had a subscription, with no table t or sequence q."""
    former_subscriber.execute("DROP TABLE IF EXISTS t; DROP SEQUENCE IF EXISTS q")
    return former_subscriber


@pytest.mark.parametrize("keys, expected", [("(-1), (0), (2000000000)", 1), ("(100), (101)", 1),
                                            ("(1), (2), (7)", 8)])
def test_seed_rows_move_a_sequence_only_if_its_first_value_is_taken(db, keys, expected):
    db.execute("CREATE SEQUENCE q; CREATE TABLE t (id int PRIMARY KEY DEFAULT segment_id('q'))")
    db.execute(f"INSERT INTO t VALUES {keys}")
    assert insert(db, "t") == expected


def test_a_statement_can_mix_given_and_drawn_keys(moved):
    moved.execute("CREATE SEQUENCE q; CREATE TABLE t (id int PRIMARY KEY DEFAULT segment_id('q'))")
    assert moved.rows("INSERT INTO t VALUES (100), (DEFAULT), (101) RETURNING id") == [
        (100,), (1,), (101,)]


@pytest.mark.parametrize("default", ["segment_id('q') * 10", "abs(hashint8(segment_id('q')))",
                                     "500"])
def test_a_key_that_is_not_the_sequences_value_does_not_move_it(moved, default):
    moved.execute("CREATE TABLE t (id int DEFAULT 0); CREATE SEQUENCE q OWNED BY t.id; "
                  f"ALTER TABLE t ALTER id SET DEFAULT {default}")
    moved.execute("INSERT INTO t VALUES (500)")
    assert moved.value("SELECT segment_nextval('q')") == 1


def test_native_draws_between_ours_cause_no_search(moved):
    moved.execute("CREATE SEQUENCE q; CREATE TABLE t (id int DEFAULT segment_id('q'))")
    moved.execute("SELECT segment_nextval('q')")
    with moved.transaction():
        scans = "SELECT pg_stat_get_xact_numscans('t'::regclass)"
        before = moved.value(scans)
        moved.execute("SELECT nextval('q'), segment_nextval('q') FROM generate_series(1, 20)")
        assert moved.value(scans) == before


@pytest.mark.parametrize("options, column, afterwards, keys, expected", [
    ("", "int", "CREATE INDEX ON t (id DESC)", "5000, 9000", 9001),
    ("", "numeric", "CREATE INDEX ON t (id)", "1, 70", 71),
    ("", "numeric", "INSERT INTO t VALUES ('NaN'), (1e30), (NULL)", "1, 70", 71),
    ("", "bigint", "", "1, 50000", 50001),
    ("INCREMENT -1", "int PRIMARY KEY", "", "-70, -1", -71),
    ("INCREMENT 2", "int PRIMARY KEY", "", "1, 70", 71),
    ("INCREMENT 2", "int PRIMARY KEY", "", "2, 70, 2", 1),
    ("MAXVALUE 100", "int PRIMARY KEY", "", "101, 200", 1),
    ("AS int", "int PRIMARY KEY", "INSERT INTO t VALUES (2147483647)", "1, 70", 71),
    ("", "int PRIMARY KEY", "ALTER SEQUENCE q RESTART", "1, 70", 1),
    ("", "int PRIMARY KEY", "SELECT setval('q', 5)", "1, 70", 6),
    ("", "int PRIMARY KEY", "ALTER TABLE t OWNER TO pg_monitor", "1, 70", 1),
])
def test_an_unused_sequence_goes_on_above_the_rows_of_a_former_subscriber(
        moved, options, column, afterwards, keys, expected):
    moved.execute(f"CREATE SEQUENCE q {options}; "
                  f"CREATE TABLE t (id {column} DEFAULT segment_id('q'))")
    moved.execute(f"INSERT INTO t SELECT generate_series({keys}); {afterwards}")
    assert moved.value("SELECT segment_nextval('q')") == expected


def test_the_keys_are_found_in_partitions_for_any_caller_and_any_kind_of_statement(moved):
    moved.execute("""
        CREATE SEQUENCE q; CREATE SEQUENCE r; CREATE SEQUENCE far;
        SELECT setval('far', 10);
        CREATE TABLE t (id int PRIMARY KEY DEFAULT segment_id('q'), b int DEFAULT segment_id('r'),
            c int DEFAULT segment_id('far'), note text) PARTITION BY HASH (id);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT n, n, 999999 FROM generate_series(1, 500) n;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        GRANT USAGE ON r TO pg_monitor""")
    with moved.transaction():
        parallel = "debug_parallel_query" if moved.info.server_version >= 160000 else (
            "force_parallel_mode")
        moved.execute(f"SET LOCAL ROLE pg_monitor; SET LOCAL {parallel} = on")
        assert moved.value("SELECT segment_nextval('r')") == 501
    with moved.cursor().copy("COPY t (note) FROM STDIN") as rows:
        rows.write_row(["new"])

    # A lone key far above a sequence that is in use, and others' keys, leave a sequence alone.
    assert moved.rows("SELECT id, c, segment_id() FROM t WHERE note = 'new'") == [(501, 11, 1)]
