"""The manual's cut-over, run from the page between two servers."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from cluster import AS_SERVER, PRELOADED, bindir, wait_until
from manual import code_blocks, create_extension

PAGE = "docs/logical-replication.md#cutting-over-to-a-new-server"
COPY_SCHEMA, SHOW_GENERATORS = code_blocks(PAGE, "sh")
(PUBLISH, SUBSCRIBE, STILL_COPYING, STOP_CLIENTS, WRITE_GENERATORS, READ_GENERATORS, OPEN,
 WIDEN) = [block for block in code_blocks(PAGE) if "pglogical" not in block]

# Four IDs a second and no worker field, so that a few draws borrow minutes that any server can use.
SLOW = "time=40 sequence=2 unit=1s epoch=2020-01-01"

SEGMENT_KEYS = {
    "native": "bigserial",
    "bound_segments": "bigint GENERATED ALWAYS AS IDENTITY",
    "default_segments": """bigint DEFAULT segment_id('"Other schema"."it''s"')""",
    "shared_segments": "bigint DEFAULT segment_id()",
}
SNOWFLAKE_KEYS = {
    "bound_snowflakes": "bigserial",
    "default_snowflakes": "bigint DEFAULT snowflake_id('js53')",
}
ATTACHED_KEYS = {
    "bound_attached": "bigserial",
    "default_attached": "bigint DEFAULT segment_id('attached_ids')",
}
KEYS = {**SEGMENT_KEYS, **SNOWFLAKE_KEYS, **ATTACHED_KEYS}
TABLES = [*KEYS, "customers", "events"]


def create_schema(db, store_url, key):
    db.execute("""
        CREATE SCHEMA "Other schema"; CREATE SEQUENCE "Other schema"."it's";
        CREATE SEQUENCE attached_ids; CREATE SEQUENCE tickets; CREATE SEQUENCE restarted;
        CREATE TABLE customers (id serial PRIMARY KEY);
        CREATE TABLE events (id serial PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE early_events PARTITION OF events FOR VALUES FROM (1) TO (50);
        CREATE TABLE late_events PARTITION OF events FOR VALUES FROM (50) TO (MAXVALUE)""")
    for table, definition in KEYS.items():
        db.execute(f"CREATE TABLE {table} (id {definition} PRIMARY KEY)")
    db.execute(f"""
        CREATE SERVER store FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store_url}');
        SELECT segment_attach('attached_ids', '{key}', '{{store}}');
        SELECT segment_attach('bound_attached_id_seq', '{key}-bound', '{{store}}');
        SELECT segment_bind('bound_attached_id_seq'), segment_bind('bound_segments_id_seq');
        SELECT snowflake_bind('bound_snowflakes_id_seq');
        GRANT ALL ON ALL TABLES IN SCHEMA public TO app;
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public, "Other schema" TO app""")


def insert(db, table, count=20):
    return db.column(f"INSERT INTO {table} SELECT FROM generate_series(1, {count}) RETURNING id")


def draw_without_rows(db):
    first, last = db.rows("SELECT * FROM segment_reserve('tickets', 500)")[0]
    return {"tickets": list(range(first, last + 1)),
            "slow": db.draw(f"snowflake_id('{SLOW}')", 800),
            "restarted": db.draw("nextval('restarted')", 20)}


class CutOver:
    """Two servers. `returned` has all that the old one gave, and `stored` what it committed."""

    def __init__(self, fleet, store_url, key):
        settings = {**PRELOADED, "fsync": "off", "pg_snowflake.max_drift": "1h",
                    "max_sync_workers_per_subscription": 3, "wal_retrieve_retry_interval": "50ms"}
        self.old = fleet.blank({**settings, "wal_level": "logical", "pg_snowflake.worker_id": 2})
        self.new = fleet.blank(settings)
        for server in self.old, self.new:
            server.init().start().connect().execute("CREATE ROLE app LOGIN")
        self.new.connect().execute("CREATE DATABASE shop")
        self.old_db, self.new_db = self.old.create_database("shop"), self.new.connect("shop")
        create_schema(self.old_db, store_url, key)

        self.stored = {table: insert(self.old_db, table, 100) for table in TABLES}
        self.returned = draw_without_rows(self.old_db)
        self.returned.update({table: list(ids) for table, ids in self.stored.items()})
        # The view pg_sequences shows no last_value for such a sequence.
        self.old_db.execute("ALTER SEQUENCE restarted RESTART 1000")
        self.old_db.execute("SELECT snowflake_advance(snowflake_max_id(now() + interval '5 min'))")

    @staticmethod
    def address(server):
        return f"host={server.folder} port={server.port} user=postgres dbname=shop"

    def shell(self, *command, input=None):
        environment = {**self.old.environment(), "OLD": self.address(self.old),
                       "NEW": self.address(self.new), "PATH": str(bindir(self.old.pg_config))}
        result = subprocess.run(command, input=input, cwd=self.old.folder, env=environment,
                                capture_output=True, text=True, timeout=120, **AS_SERVER)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run(self, block):
        server = {"-- On the old server": self.old,
                  "-- On the new server": self.new}[block.partition("\n")[0]]
        return self.shell("psql", "-XAt", "-v", "ON_ERROR_STOP=1", self.address(server),
                          input=block.replace("host=old dbname=shop", self.address(self.old)))

    def copy_schema(self, edit=lambda schema: schema):
        dump, load = COPY_SCHEMA.splitlines()
        self.shell("/bin/sh", "-c", dump)
        file = self.old.folder / "schema.sql"
        file.write_text(edit(file.read_text()))
        self.shell("/bin/sh", "-c", load)

    def write_until_cut_off(self, app):
        try:
            while True:
                for table in TABLES:
                    ids = insert(app, table, 2)
                    self.returned[table].extend(ids)
                    self.stored[table].extend(ids)
                    with app.transaction(force_rollback=True):
                        self.returned[table].extend(insert(app, table, 2))
                app.execute("SELECT pg_sleep(0.01)")
        except psycopg.OperationalError:
            pass

    def replicate_and_stop_clients(self):
        client = threading.Thread(target=self.write_until_cut_off,
                                  args=[self.old.connect("shop", "app")], daemon=True)
        client.start()
        self.run(PUBLISH)
        self.run(SUBSCRIBE)
        wait_until(lambda: self.run(STILL_COPYING) == "", "the first copy")
        assert client.is_alive()
        self.stop_clients_while_new_server_lags()
        client.join()
        self.old_db = self.old.connect("shop")

    def stop_clients_while_new_server_lags(self):
        def is_waiting():
            assert not stopping.done(), stopping.result()
            return observer.value("SELECT count(*) FROM pg_stat_activity "
                                  "WHERE wait_event = 'PgSleep' AND usename = 'postgres'")

        observer = self.old.connect()
        with ThreadPoolExecutor(1) as pool, self.new_db.transaction():
            self.new_db.execute("LOCK TABLE native")
            late = insert(self.old_db, "native")
            self.stored["native"].extend(late)
            self.returned["native"].extend(late)
            stopping = pool.submit(self.run, STOP_CLIENTS)
            wait_until(is_waiting, "the step to wait for the new server")
        stopping.result()

    def draw_on_new_server(self):
        app = self.new.connect("shop", "app")
        return {**draw_without_rows(app), **{table: insert(app, table) for table in TABLES}}


@pytest.fixture
def move(fleet, redis, key):
    return CutOver(fleet, redis.url, key)


def widen_events(schema):
    schema = re.sub(r"(CREATE TABLE public.\w*events \(\s+id) integer", r"\1 bigint", schema)
    return re.sub(r"(CREATE SEQUENCE public.events_id_seq)\s+AS integer", r"\1", schema)


def test_no_value_of_the_old_server_comes_again_and_narrow_keys_arrive_wide(move):
    move.copy_schema(widen_events)
    move.run(WIDEN)
    move.replicate_and_stop_clients()
    with pytest.raises(psycopg.OperationalError, match="too many connections"):
        move.old.connect("shop", "app")
    for block in WRITE_GENERATORS, READ_GENERATORS, OPEN:
        move.run(block)

    for table in TABLES:
        keys = f"SELECT id FROM {table} ORDER BY id"
        assert move.new_db.column(keys) == move.old_db.column(keys)
        assert set(move.new_db.column(keys)) >= set(move.stored[table])
    assert move.new_db.column("SELECT object FROM snowflake_doctor()") == ["setting fsync"]

    drawn = move.draw_on_new_server()
    assert [name for name in drawn if min(drawn[name]) <= max(move.returned[name])] == []
    assert move.new_db.value("SELECT snowflake_worker(max(id)) FROM bound_snowflakes") == 1
    assert move.new_db.value("SELECT count(*) FROM segment_status WHERE source = 'store'") == 2
    generators = (move.old.folder / "generators.sql").read_text()
    assert "snowflake_ceiling" not in generators

    for table in "customers", "events":
        move.new_db.execute(f"SELECT snowflake_bind('{table}_id_seq')")
    assert min(insert(move.new_db, "customers") + insert(move.new_db, "events")) > 2**59


def test_without_the_step_for_the_generators_only_values_that_no_row_holds_come_again(move):
    move.copy_schema()
    move.replicate_and_stop_clients()
    move.run(OPEN)
    db = move.new_db

    for table in SEGMENT_KEYS:
        if table == "native":
            with pytest.raises(errors.UniqueViolation):
                insert(db, table)
        else:
            assert min(insert(db, table)) > max(move.stored[table])
    for name, values in draw_without_rows(db).items():
        assert set(values) & set(move.returned[name]), name

    # A worker id keeps Snowflake IDs apart but not in order, and a store needs no step.
    for table in SNOWFLAKE_KEYS.keys() | ATTACHED_KEYS.keys():
        assert not set(insert(db, table)) & set(move.returned[table])
    assert max(insert(db, "bound_snowflakes")) < max(move.returned["bound_snowflakes"])


def test_the_file_of_generators_is_as_the_page_shows(fleet):
    def statements(text):
        return sorted(re.sub(r"\d{18,}", "<id>", text).splitlines())

    server = fleet.blank().init().start()
    create_extension(server)
    server.connect().execute("""
        ALTER ROLE postgres SET search_path = public, ids;
        CREATE TABLE customers (id serial PRIMARY KEY);
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT ids.snowflake_id());
        INSERT INTO customers SELECT FROM generate_series(1, 100);
        INSERT INTO orders DEFAULT VALUES""")
    server.run("psql", "-X", "-v", "ON_ERROR_STOP=1", input=WRITE_GENERATORS)
    written = subprocess.check_output(SHOW_GENERATORS, shell=True, cwd=server.folder, text=True)
    [shown] = code_blocks(PAGE, "text")
    assert statements(written) == statements(shown), written
