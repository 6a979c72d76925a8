"""The pages on single topics print what they show, and their recipes do what they say."""

import re

import pytest
from psycopg import errors

from cluster import Fleet
from leasing import frozen
from manual import check_examples, create_extension, example, examples
from waiting import start_waiting

THE_PAGES_DATE = "@2026-12-26 12:00:00"
SNOWFLAKE_IDS = "docs/snowflake-ids.md"
REWIND = example(SNOWFLAKE_IDS, "snowflake_rewind")


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield fleet.server({"fsync": "off", "autovacuum": "off"}, clock=THE_PAGES_DATE)


def follow(server, name, selection):
    """Runs the examples in a new database, and returns what each printed."""
    server.connect().execute(f"CREATE DATABASE {name}")
    create_extension(server, name)
    assert selection
    return [each.check(server, name) for each in selection]


def test_the_examples_of_snowflake_ids_run(server):
    follow(server, "snowflake", [each for each in examples(SNOWFLAKE_IDS) if each != REWIND])


def test_the_examples_of_the_reference_run(server):
    follow(server, "reference", examples("docs/reference.md"))


def test_dated_serials_are_the_very_numbers_that_the_page_shows(server):
    selection = examples("docs/sequences.md")
    # The check alone would take such long numbers for IDs, and let them differ.
    assert re.findall(r"\d{10,}", "".join(follow(server, "sequences", selection))) == re.findall(
        r"\d{10,}", "".join(each.output or "" for each in selection))


def test_the_first_example_of_partitions_runs(server):
    # test/cluster runs the others, which need pg_cron, a default partition or TimescaleDB.
    follow(server, "partitions", examples("docs/partitions.md#partitioning-a-table"))


def test_a_rewind_brings_ids_back_to_the_clock(frozen_server):
    server = frozen_server()
    connection = server.connect()
    for seconds in 0, 5 * 3600:
        server.set_clock(frozen(seconds))
        wild = connection.value("SELECT snowflake_id()")
    server.set_clock(frozen(60))
    check_examples(server, [REWIND])
    assert connection.value("SELECT snowflake_id()") < wild


def test_a_search_by_time_uses_the_primary_key(db):
    block = example(SNOWFLAKE_IDS, "CREATE TABLE comments").sql
    db.execute(block)
    db.execute("INSERT INTO comments VALUES (snowflake_min_id(now() - interval '2 hours'), 'old')")
    search = block.splitlines()[-1]
    assert db.column(search) == ["hello"]
    db.execute("SET enable_seqscan = off")
    assert "Index Cond: (id >=" in "".join(db.column(f"EXPLAIN {search}"))


def test_a_tenants_numbers_have_no_gap_and_hold_up_no_other_tenant(shared_server, db, pool):
    db.execute(example("docs/sequences.md", "invoice_counters").sql)
    db.execute("CREATE TABLE invoices (tenant bigint, number bigint)")
    invoice = "INSERT INTO invoices VALUES ({0}, next_invoice_number({0})) RETURNING number".format
    first, second = (shared_server.connect(db.info.dbname) for _ in range(2))
    for tenant, ending, expected in [(7, "ROLLBACK", 1), (7, "COMMIT", 3), (8, "COMMIT", 2)]:
        first.execute(f"BEGIN; {invoice(tenant)}")
        waiting = start_waiting(pool, db, second, invoice(tenant))
        db.execute(invoice(9))
        first.execute(ending)
        assert waiting.result() == [expected]
    assert db.rows("SELECT tenant, array_agg(number ORDER BY number) FROM invoices GROUP BY 1 "
                   "ORDER BY 1") == [(7, [1, 2, 3]), (8, [1, 2]), (9, [1, 2, 3])]


def add_posts(db, time, count=1):
    db.execute("INSERT INTO posts (created_at) SELECT %s FROM generate_series(1, %s)",
               [time, count])


def test_a_backfill_gives_old_rows_ids_of_their_time_and_in_their_order(db):
    db.execute(example(SNOWFLAKE_IDS, "CREATE TABLE posts").sql)
    add_posts(db, "2021-03-04 05:06:07.0089+00", 4095)
    add_posts(db, "2021-03-04 05:06:07.0081+00")
    add_posts(db, "2020-01-01 00:00+00")
    set_default, fill = example(SNOWFLAKE_IDS, "UPDATE posts").sql.split(";", 1)
    db.execute(set_default)
    meanwhile = db.value("INSERT INTO posts (created_at) VALUES (now()) RETURNING id")
    db.execute(fill)

    *old, new = db.rows("SELECT id, snowflake_timestamp(id), date_trunc('ms', created_at) "
                        "FROM posts ORDER BY created_at, old_id")
    assert len(old) == 4099 and all(of_id == created for _, of_id, created in old)
    assert old == sorted(old) and old[-1][0] < new[0] == meanwhile


@pytest.mark.parametrize("time, count, error", [
    ("2021-01-01", 4097, errors.NumericValueOutOfRange),
    ("2019-12-31", 1, errors.DatetimeFieldOverflow),
])
def test_a_backfill_refuses_rows_that_the_layout_has_no_id_for(db, time, count, error):
    db.execute(example(SNOWFLAKE_IDS, "CREATE TABLE posts").sql)
    add_posts(db, time, count)
    with pytest.raises(error):
        db.execute(example(SNOWFLAKE_IDS, "UPDATE posts").sql)
