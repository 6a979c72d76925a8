"""The cache grows with the sequences in use, gives slots back, and evicts at its limit."""

import pytest

from cluster import NOT_PRELOADED, Fleet
from drawing import assert_distinct, in_parallel
from parallel import prefer_parallel_plans
from shards import NEXT, fill_cache, set_up

QUICK = {"fsync": "off", "autovacuum": "off", "shared_buffers": "256MB",
         "max_locks_per_transaction": 512}

# Draws once from each sequence.
TURN = "SELECT segment_id(seq) FROM listed ORDER BY n"

COUNT = 5000


def create_sequences(db, count):
    """Creates the sequences s1, s2 and so on, and the table `listed` that names them all."""
    db.execute(";".join(f"CREATE SEQUENCE s{n}" for n in range(1, count + 1)))
    db.execute(f"CREATE TABLE listed AS SELECT n, ('s' || n)::regclass AS seq "
               f"FROM generate_series(1, {count}) n; CREATE INDEX ON listed (n)")


@pytest.fixture(scope="module")
def tenants_server():
    with Fleet() as fleet:
        server = fleet.server({**QUICK, "dynamic_shared_memory_type": "mmap"})
        with server.create_database("pattern") as connection:
            create_sequences(connection, COUNT)
        yield server


@pytest.fixture
def server(tenants_server):
    """A server with an empty cache, and with the database "pattern" to copy."""
    tenants_server.settings.pop("pg_snowflake.segment_cache_size", None)
    return tenants_server.restart()


@pytest.fixture
def copy(server):
    """Gives a connection to a new database that has the sequences."""
    made = []

    def make():
        made.append(server.create_database(f"copy{len(made)}", "TEMPLATE pattern"))
        return made[-1]

    yield make
    for number in range(len(made)):
        server.connect().execute(f"DROP DATABASE IF EXISTS copy{number} WITH (FORCE)")


def cache(db):
    """Entries, megabytes, and whether it is evicting."""
    return db.rows("SELECT cache_entries, round(cache_bytes / 1e6), cache_evicting "
                   "FROM segment_status LIMIT 1")[0]


@pytest.mark.slow
def test_100000_sequences_count_without_a_gap_within_64_mb(server, copy):
    databases = [copy() for _ in range(100000 // COUNT)]
    for turn in 1, 2, 3:
        for db in databases:
            assert db.column(TURN) == [turn] * COUNT
    assert cache(db) == (100000, 60, False)

    # Another connection finds every slot.
    assert server.connect(db.info.dbname).column(TURN) == [4] * COUNT
    assert db.value("SELECT count(*) FROM segment_status") == COUNT


def test_a_few_sequences_take_about_2_mb_and_dropping_a_table_takes_none(fleet):
    def files():
        return {path.name: path.stat().st_size for path in (server.data / "pg_dynshmem").iterdir()}

    server = fleet.server({**NOT_PRELOADED, "dynamic_shared_memory_type": "mmap"})
    server.connect().execute("CREATE TABLE t (id serial)")
    db = server.restart().connect()
    before = files()
    db.execute("DROP TABLE t")
    assert files() == before
    db.execute("SELECT segment_id()")
    assert 1e6 < sum(files().values()) - sum(before.values()) < 2.5e6


def test_a_full_cache_evicts_says_so_and_repeats_nothing(server, copy):
    server.configure({"pg_snowflake.segment_cache_size": "4MB"})
    names = [copy().info.dbname for _ in range(2)]

    def sweep(name):
        with server.connect(name) as connection:
            return [(name, *row) for _ in range(3) for row in enumerate(connection.column(TURN))]

    assert_distinct(*in_parallel(sweep, names * 2))
    db = server.connect(names[0])
    assert cache(db) == (8192, 4, True)
    assert db.value("SELECT max(cache_evictions) FROM segment_status") >= 2 * COUNT - 8192

    server.configure({"pg_snowflake.segment_cache_size": "8MB"})
    for name in names:
        sweep(name)
    assert cache(db)[:2] == (2 * COUNT, 7)


def test_a_sequence_that_is_used_all_the_time_is_not_evicted(server, copy):
    server.configure({"pg_snowflake.segment_cache_size": "2MB"})
    db = copy()
    values = [db.rows("SELECT segment_id(), segment_id(%s)", [f"s{n % COUNT + 1}"])[0][0]
              for n in range(2 * COUNT)]
    assert values == list(range(1, 2 * COUNT + 1))
    assert cache(db) == (4096, 2, True)


def test_the_slots_of_a_dropped_database_are_used_before_the_cache_grows(server, copy):
    admin = server.connect()
    for number in range(3):
        assert copy().column(f"{TURN} LIMIT 4000") == [1] * 4000
        admin.execute(f"DROP DATABASE copy{number} WITH (FORCE)")
    admin.execute("SELECT segment_id()")
    assert cache(admin) == (1, 2, False)


def test_the_slots_of_dropped_sequences_are_given_back_at_the_commit(copy):
    db = copy()
    db.execute(TURN)
    db.execute("BEGIN; DROP SEQUENCE s1; ROLLBACK")
    db.execute("BEGIN; SAVEPOINT a; DROP SEQUENCE s2; ROLLBACK TO a; DROP SEQUENCE s3; COMMIT")
    assert db.rows("SELECT segment_id('s1'), segment_id('s2')") == [(2, 2)]
    assert cache(db)[0] == COUNT - 1

    db.execute("DROP SEQUENCE " + ", ".join(f"s{n}" for n in range(4, COUNT + 1)))
    assert cache(db)[0] == 2


def test_without_memory_to_grow_the_cache_evicts_and_no_draw_fails(server, copy):
    db = copy()
    notices = []
    db.add_notice_handler(notices.append)
    # PostgreSQL's own statistics need such memory too, so they take it before it runs out.
    before = db.column(TURN.replace("segment_id", "nextval"))
    db.execute("SELECT segment_id()")

    folder = server.data / "pg_dynshmem"
    folder.chmod(0o500)
    try:
        after = db.column(TURN)
    finally:
        folder.chmod(0o700)
    assert all(map(int.__lt__, before, after))
    assert cache(db) == (4096, 2, True)
    assert server.log().count("could not enlarge the cache of sequences") == 1
    assert notices == []


def test_the_cache_grows_in_a_parallel_plan(copy):
    db = copy()
    prefer_parallel_plans(db)
    plan = db.column("EXPLAIN ANALYZE SELECT segment_id(seq) FROM listed")
    assert "Workers Launched" in str(plan)
    assert cache(db) == (COUNT, 4, False)


def test_ranges_are_fetched_ahead_for_a_slot_in_an_added_block(copy, stores, key):
    db = copy()
    db.execute(TURN)
    set_up(db, key, stores("postgresql").url)
    assert fill_cache(db) + db.draw(NEXT, 600) == list(range(1, 1201))
