"""Each guide, followed from its first example to its last, prints what its page shows."""

import re

import pytest
from psycopg import errors

from cluster import PRELOADED
from leasing import await_status, write_password
from manual import check_examples, code_blocks, examples
from replication import await_catch_up, stall_replication
from services import HOST

NO_WORKER_ID = {"pg_snowflake.worker_id": None}


def add_settings(server, text):
    with open(server.data / "postgresql.auto.conf", "a") as file:
        file.write(text)


def follow(selection, servers):
    """Runs each example on the servers that its first line names, as in "-- On A"."""
    for each in selection:
        for server in servers[re.match(r"-- On (.*)", each.sql)[1]]:
            each.check(server)


def test_a_new_application_needs_a_superuser_for_its_first_step_alone(fleet):
    set_up, status, *as_owner, as_application = examples("docs/guides/new-application.md")
    server = fleet.blank(NO_WORKER_ID).init().start()
    server.connect().execute(
        "CREATE ROLE app LOGIN; CREATE ROLE owner LOGIN; GRANT CREATE ON SCHEMA public TO owner")
    check_examples(server, [set_up, status])
    check_examples(server, as_owner, user="owner")
    as_application.check(server, user="app")
    assert server.connect(user="app").value(
        "INSERT INTO tickets (subject) VALUES ('late') RETURNING id") == 4


def test_an_existing_application_is_bound_and_taken_back_by_its_owner(fleet):
    page = "docs/guides/existing-application.md"
    tables, extension, *as_owner, doctor, undo = examples(page)
    server = fleet.blank(NO_WORKER_ID).init().start()
    server.connect().execute("CREATE ROLE owner LOGIN")
    server.connect().execute("CREATE DATABASE shop OWNER owner")
    tables.check(server, "shop", "owner")

    def schema():
        dump = server.run("pg_dump", "--schema-only", "--schema=public", "--no-security-labels",
                          "--exclude-table=audit", "shop").stdout
        return [line for line in dump.splitlines() if not line.startswith("\\")]

    before = schema()
    [settings] = code_blocks(page, "ini")
    add_settings(server, settings)
    extension.check(server.restart(), "shop")
    check_examples(server, as_owner, dbname="shop", user="owner")
    assert schema() == before

    doctor.check(server, "shop")

    undo.check(server, "shop", "owner")
    db = server.connect("shop", "owner")
    db.execute("CREATE TABLE refunds (id bigserial PRIMARY KEY)")
    for table in "orders", "refunds":
        assert db.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") == 1


def test_a_standby_that_lags_takes_over_without_a_repeat(fleet):
    steps = examples("docs/guides/standbys.md")
    primary = fleet.blank(NO_WORKER_ID).init().start()
    primary.connect().execute("CREATE ROLE app")
    check_examples(primary, examples("docs/guides/new-application.md"))
    standby = fleet.standby(primary)

    await_catch_up(primary)
    stall_replication(primary)
    lost_order, lost_ticket = (
        max(primary.connect().column(f"INSERT INTO {table} ({column}) "
                                     "SELECT 'lost' FROM generate_series(1, 200) RETURNING id"))
        for table, column in [("orders", "item"), ("tickets", "subject")])
    primary.kill()

    follow(steps, {"the standby": [standby], "the new primary": [standby]})
    db = standby.connect()
    assert db.value("SELECT count(*) FROM orders WHERE item = 'lost'") == 0
    assert db.value("SELECT max(id) FROM orders") > lost_order
    assert db.value("SELECT max(id) FROM tickets") > lost_ticket


def test_a_citus_worker_gives_ids_after_the_first_steps_for_many_writers(citus):
    page = "docs/guides/many-writers.md"
    assert f"'{citus.coordinator.value('SHOW shared_preload_libraries')}'" in code_blocks(
        page, "ini")[0]
    citus.coordinator.execute("DROP EXTENSION pg_snowflake")
    for each, server in zip(examples(page), citus.servers[:2]):
        each.check(server, citus.name)


def test_many_writers_get_different_keys_in_all_three_ways(fleet):
    page = "docs/guides/many-writers.md"
    store = fleet.blank({**NO_WORKER_ID, "listen_addresses": HOST})
    store.init("--auth-host=scram-sha-256").start()
    a, b = (fleet.blank(NO_WORKER_ID).init().start() for _ in range(2))
    servers = {"A": [a], "B": [b], "A and B": [a, b], "the store": [store]}

    def here(text):
        return text.replace("store.example.com", f"{HOST}:{store.port}")

    steps = [each._replace(sql=here(each.sql)) for each in examples(page)[2:]]
    [lease] = [n for n, each in enumerate(steps) if "lease_state" in each.sql]
    follow(steps[:lease], servers)
    settings = code_blocks(page, "ini")[-1]
    for server in a, b:
        write_password(server, "change-me\n").rename(server.data / "store.password")
        add_settings(server, here(settings))
        await_status(server.restart(), lease_state="held")
    follow(steps[lease:], servers)

    for generator in "snowflake_nextval()", "segment_nextval('ticket_ids')":
        ids = a.connect().draw(generator, 3000) + b.connect().draw(generator, 3000)
        assert len(set(ids)) == len(ids)


def test_leaving_keeps_every_key_and_goes_on_above_all_that_were_drawn(fleet, etcd):
    stop_binding, *steps, take_turns = examples("docs/guides/leaving.md")
    server = fleet.server(PRELOADED)
    db = server.create_database("shop")
    db.execute(f"""
        CREATE ROLE app LOGIN;
        CREATE ROLE owner LOGIN;
        CREATE SERVER store FOREIGN DATA WRAPPER segment_store OPTIONS (url '{etcd.url}');
        GRANT USAGE ON FOREIGN SERVER store TO owner;
        GRANT CREATE ON SCHEMA public TO owner""")
    server.connect("shop", "owner").execute("""
        CREATE TABLE customers (id bigserial PRIMARY KEY);
        CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_sharded_id(
            255, 'time=41 worker=4 sequence=10 shard=8 unit=1ms epoch=2020-01-01'));
        CREATE TABLE invoices (id bigserial PRIMARY KEY);
        CREATE TABLE notes (id bigint PRIMARY KEY DEFAULT segment_nextval());
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), item text);
        CREATE SEQUENCE ticket_ids;
        CREATE TABLE tickets (id bigint PRIMARY KEY DEFAULT segment_nextval('ticket_ids'));
        SELECT snowflake_bind('customers_id_seq'), segment_bind('invoices_id_seq');
        SELECT segment_attach('invoices_id_seq', 'invoices', '{store}');
        GRANT SELECT, INSERT ON customers, events, invoices, notes, orders, tickets TO app;
        GRANT USAGE ON customers_id_seq, invoices_id_seq, ticket_ids TO app""")
    tables = ["customers", "events", "invoices", "notes", "orders", "tickets"]
    application = server.connect("shop", "app")
    drawn = {table: [] for table in tables}

    def draw_without_storing():
        for table in tables:
            with application.transaction(force_rollback=True):
                drawn[table].append(
                    application.value(f"INSERT INTO {table} DEFAULT VALUES RETURNING id"))

    kept = db.value("INSERT INTO orders (item) VALUES ('tea') RETURNING id")
    db.execute("ALTER DATABASE shop SET pg_snowflake.bind_new = snowflake")
    stop_binding.check(server, "shop")
    for step in steps:
        draw_without_storing()
        if "DROP EXTENSION" in step.sql:
            with pytest.raises(errors.DependentObjectsStillExist):
                db.execute(step.sql)
            db.execute("DROP SERVER store CASCADE")
        step.check(server, "shop", "postgres" if "DROP EXTENSION" in step.sql else "owner")

    server.settings.update({**NO_WORKER_ID, "shared_preload_libraries": ""})
    application = server.restart().connect("shop", "app")
    draw_without_storing()
    assert all(ids == sorted(set(ids)) for ids in drawn.values()), drawn
    assert application.value("SELECT min(id) FROM orders") == kept

    take_turns.check(server, "shop")
    assert application.draw("nextval('ticket_ids')", 2) == [5000001, 5000003]
