"""What is particular to the adapter for PostgreSQL."""

import re

from cluster import wait_until
from services import USER, PostgresStore, reserve_port
from store_client import PASSWORD, failure, ok, port_of


def create_table(connection):
    connection.execute("""CREATE TABLE public.pg_snowflake_record
        (key text COLLATE "C" PRIMARY KEY, value text NOT NULL, version bigint NOT NULL)""")


def waiting_backend(service, event):
    with service.cluster.connect() as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE wait_event = %s"
        return wait_until(lambda: connection.column(query, [event]), event, timeout=10)[0]


def test_postgresql_is_reached_through_a_socket_folder(client, key):
    with PostgresStore() as service:
        url = f"postgres://postgres@/postgres?host={service.cluster.folder}&port={service.ports[0]}"
        ok(client(url).swap(key, None, "one"))
        assert service.read(key) == "one"


def test_postgresql_require_password_refuses_a_server_that_trusts(client, key):
    with PostgresStore() as service:
        store = client(service.url, password=PASSWORD, require_password=True)
        assert "did not ask" in failure(store.swap(key, None, "one"))
        assert service.read(key) is None


def test_postgresql_require_password_borrows_no_password(client, key):
    with PostgresStore(password=PASSWORD) as service:
        borrower = client(service.url, {"PGPASSWORD": PASSWORD}, require_password=True)
        assert "none was given" in failure(borrower.read(key))
        ok(client(service.url, password=PASSWORD, require_password=True).read(key))


def test_postgresql_needs_no_right_to_create_a_table_that_exists(client, key):
    with PostgresStore(password=PASSWORD) as service:
        admin = service.cluster.connect()
        admin.execute(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC, {USER}")
        store = client(service.url, password=PASSWORD)
        assert "permission denied" in failure(store.read(key))
        create_table(admin)
        admin.execute(f"GRANT SELECT, INSERT, UPDATE ON public.pg_snowflake_record TO {USER}")
        ok(store.swap(key, ok(store.swap(key, None, "one")), "two"))


def test_postgresql_may_lose_the_race_to_create_the_table(client, key):
    with PostgresStore() as service:
        rival, store = service.cluster.connect(), client(service.url)
        with rival.transaction():
            create_table(rival)
            store.send("read", key=key)
            waiting_backend(service, "transactionid")
        assert ok(store.receive()) is None


def test_postgresql_reports_a_lost_race_as_a_conflict_at_any_isolation_level(client, key):
    with PostgresStore({"default_transaction_isolation": "serializable"}) as service:
        rival, store = service.cluster.connect(), client(service.url)
        record = ok(store.swap(key, None, "one"))
        with rival.transaction():
            rival.execute("UPDATE pg_snowflake_record SET value = 'rival', version = version + 1")
            store.send("swap", key=key, expected=record, value="two")
            waiting_backend(service, "transactionid")
        assert store.receive()["status"] == "conflict"


def test_postgresql_fails_a_swap_whose_wait_for_a_standby_is_cancelled(client, key):
    settings = {
        "synchronous_standby_names": "absent", "synchronous_commit": "off",
        "client_min_messages": "error",
    }
    with PostgresStore(settings) as service:
        admin, store = service.cluster.connect(), client(service.url)
        create_table(admin)
        store.send("swap", key=key, expected=None, value="one")
        admin.execute("SELECT pg_cancel_backend(%s)", [waiting_backend(service, "SyncRep")])
        assert "may not be durable" in failure(store.receive())
        assert service.read(key) == "one"


def test_postgresql_lets_no_late_request_cancel_a_newer_one(client, key):
    """A connection's first request, which cancels others, may run after its client has moved on."""
    with PostgresStore({"log_statement": "all"}) as service:
        rival, store = service.cluster.connect(), client(service.url)
        record = ok(store.swap(key, None, "one"))
        [first_request] = re.findall("statement: (.*pg_cancel_backend.*)", service.cluster.log())
        with rival.transaction():
            rival.execute("SELECT FROM pg_snowflake_record FOR UPDATE")
            store.send("swap", key=key, expected=record, value="two")
            waiting_backend(service, "transactionid")
            service.cluster.connect().execute(first_request)
        ok(store.receive())
        assert service.read(key) == "two"


def test_postgresql_never_reads_from_a_standby(fleet, client, key):
    with PostgresStore() as service, reserve_port() as holder:
        ok(client(service.url).swap(key, None, "one"))
        standby = fleet.blank(service.settings).copy_from(service.cluster, standby=True)
        standby.port = port_of(holder)
        standby.start()
        assert "read-only" in failure(client(service.url_at([standby.port])).read(key))
        store = client(service.url_at([standby.port, *service.ports]), allow_unsafe=True)
        ok(store.swap(key, ok(store.read(key)), "two"))
