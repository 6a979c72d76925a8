"""The examples of the README, and of the pages that the guides lead to, run as shown."""

from datetime import timedelta

import pytest

from cluster import PRELOADED
from leasing import frozen
from manual import check_examples, code_blocks, example, examples
from services import HOST

NO_WORKER_ID = {"pg_snowflake.worker_id": None}


def test_the_readme_works_on_a_server_with_no_settings(fleet):
    _, *new_table = examples("README.md")
    check_examples(fleet.blank(NO_WORKER_ID).init().start(), new_table)


def test_the_readme_binds_an_existing_table_and_leaves_its_schema_alone(fleet):
    [settings] = code_blocks("README.md", "ini")
    server = fleet.blank(NO_WORKER_ID).init()
    (server.data / "postgresql.auto.conf").write_text(settings)
    db = server.start().connect()
    db.execute("CREATE TABLE customers (id bigserial PRIMARY KEY, name text)")
    relations = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    before = set(db.column(relations))
    assert "(0 rows)" in examples("README.md")[0].check(server)
    db.execute("INSERT INTO customers DEFAULT VALUES")
    assert set(db.column(relations)) == before
    assert db.column("SELECT ids.snowflake_worker(id) FROM customers") == [1]


@pytest.mark.parametrize("page", ["reference", "errors"])
def test_the_examples_of_the_pages_for_look_up_run(fleet, page):
    check_examples(fleet.server(PRELOADED), examples(f"docs/{page}.md"))


def test_the_examples_of_binding_run(fleet):
    server = fleet.server(PRELOADED)
    server.connect().execute("CREATE TABLE old (id bigserial PRIMARY KEY)")
    check_examples(server, examples("docs/binding.md"))
    assert server.connect().column("SELECT seq::text FROM snowflake_keys() WHERE bound") == [
        "items_id_seq", "old_id_seq", "orders_id_seq"]


def test_the_examples_of_failover_and_worker_ids_run(fleet):
    server = fleet.server()
    check_examples(server, examples("docs/failover.md") + examples("docs/leases.md"))
    assert server.wait_ready().connect().value("SELECT snowflake_worker(snowflake_id())") == 7


def test_the_examples_of_the_clock_run(frozen_server):
    server = frozen_server()
    connection = server.connect()
    for seconds in 0, 5 * 3600:
        server.set_clock(frozen(seconds))
        wild = connection.value("SELECT snowflake_id()")
    server.set_clock(frozen(60))
    rewind, ceiling = examples("docs/clock.md")
    rewind.check(server)
    assert connection.value("SELECT snowflake_id()") < wild
    assert connection.value(ceiling.sql) - connection.value("SELECT now()") == timedelta(seconds=3)


def test_the_examples_of_remote_ranges_run(fleet):
    store = fleet.blank({"listen_addresses": HOST}).init("--auth-host=scram-sha-256").start()
    store.connect().execute("CREATE ROLE ids LOGIN PASSWORD 'change-me'")
    store.connect().execute("CREATE DATABASE tickets OWNER ids")
    server = fleet.server()
    server.connect().execute("CREATE TABLE orders (id bigserial)")
    check_examples(server, [each._replace(sql=each.sql.replace("tickets1", f"{HOST}:{store.port}"))
                            for each in examples("docs/remote-ranges.md")])
    assert server.connect().value("SELECT segment_id('orders_id_seq')") == 5000001


def test_the_examples_for_clients_run_after_the_guide_s_first_step(fleet):
    server = fleet.blank(PRELOADED).init().start()
    server.connect().execute("CREATE DATABASE shop")
    example("docs/guides/existing-application.md", "CREATE EXTENSION").check(server, "shop")
    db = server.connect("shop")
    db.execute("""
        CREATE TABLE orders (id bigserial PRIMARY KEY);
        CREATE TABLE items (id bigserial PRIMARY KEY, order_id bigint);
        CREATE TABLE refunds (id bigint PRIMARY KEY);
        CREATE SEQUENCE refunds_id_seq""")
    check_examples(server, examples("docs/clients.md"), dbname="shop")
    assert db.value("SELECT ids.snowflake_worker(nextval('refunds_id_seq'))") == 1
    assert db.rows("SELECT ids.snowflake_worker(items.id), ids.snowflake_worker(orders.id) "
                   "FROM items JOIN orders ON orders.id = order_id") == [(1, 1)]
