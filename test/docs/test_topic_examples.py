"""The pages on single topics, and the guide to integer keys, print what they show."""

import re
import subprocess

import pytest

from cluster import AS_SERVER, Fleet, bindir
from manual import check_examples, code_blocks, examples

THE_PAGES_DATE = "@2026-12-26 12:00:00"

# A table that has pgEdge's default. That function keeps its last ID in the sequence.
PGEDGE_TABLE = """
    CREATE SCHEMA snowflake;
    CREATE FUNCTION snowflake.nextval(regclass) RETURNS bigint
        RETURN setval($1, snowflake_encode(now(), 1, 0, 'pgedge'));
    CREATE TABLE shipments (id bigserial);
    ALTER TABLE shipments ALTER id SET DEFAULT snowflake.nextval('shipments_id_seq'::regclass);
    INSERT INTO shipments DEFAULT VALUES"""


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        server = fleet.server({"fsync": "off", "autovacuum": "off"}, clock=THE_PAGES_DATE)
        server.connect().execute("CREATE ROLE owner LOGIN")
        yield server


def database_for_owner(server, name):
    """A superuser's connection to a new database, in which the role "owner" can create tables."""
    db = server.create_database(name)
    db.execute("GRANT CREATE ON SCHEMA public TO owner")
    return db


@pytest.mark.parametrize("topic", ["layouts", "segments", "recipes"])
def test_a_pages_examples_print_what_it_shows(server, topic):
    server.create_database(topic)
    check_examples(server, examples(f"docs/{topic}.md"), dbname=topic)


def test_an_owner_who_follows_the_guide_gets_keys_beyond_the_integers(server):
    db = database_for_owner(server, "shop")
    check_examples(server, examples("docs/guides/integer-keys.md"), dbname="shop", user="owner")
    db.execute("""
        SELECT setval('orders_id_seq', 2147483647);
        INSERT INTO orders (customer_id) VALUES (1);
        INSERT INTO audit SELECT max(id) FROM recent""")
    assert db.column("TABLE audit") == [2**31]


def test_the_examples_of_widening_leave_every_key_wide(server):
    page = "docs/widening.md"
    db = database_for_owner(server, "widening")
    check_examples(server, examples(page), dbname="widening", user="owner")
    assert db.rows("SELECT pg_typeof(id)::text, count(*) FROM orders GROUP BY 1") == [
        ("bigint", 1000)]
    assert db.rows("TABLE events") == [(1, "hello"), (2, "again")]
    assert db.rows("SELECT snowflake_widen(dry_run => true)") != []

    [migration] = code_blocks(page, "sh")
    environment = {**server.environment(), "PGDATABASE": "widening", "PGUSER": "owner",
                   "PATH": str(bindir(server.pg_config))}
    subprocess.run(["/bin/sh", "-ec", migration], cwd=server.folder, env=environment, check=True,
                   **AS_SERVER)
    # The partitions of events are still those for a native key.
    assert db.column("SELECT object FROM snowflake_check()") == ["table public.events"]
    assert db.rows("SELECT snowflake_widen(dry_run => true)") == []


def test_dated_serials_are_the_very_numbers_that_the_page_shows(server):
    server.create_database("dated")
    for each in examples("docs/dated-serials.md"):
        # The check alone would take such long numbers for IDs, and let them differ.
        printed = each.check(server, "dated")
        assert re.findall(r"\d{10,}", printed) == re.findall(r"\d{10,}", each.output)


def test_the_examples_of_partitions_print_what_the_page_shows(server):
    # test/cluster/tools/partitions runs the two that need pg_cron and a default partition.
    selection = [each for each in examples("docs/partitions.md") if each.output]
    assert selection
    database_for_owner(server, "partitions")
    check_examples(server, selection, dbname="partitions", user="owner")


def test_the_examples_of_adoption_leave_keys_that_go_on_rising(server):
    db = server.create_database("adoption")
    db.execute(PGEDGE_TABLE)
    check_examples(server, examples("docs/adoption.md"), dbname="adoption")
    for table in "orders", "invoices", "shipments", "messages":
        highest = db.value(f"SELECT max(id) FROM {table}")
        assert db.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") > highest
