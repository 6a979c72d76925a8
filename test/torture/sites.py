"""The servers under test, and the faults that can strike them."""

import contextlib
import signal
import time

import psycopg

from cluster import Cluster, send_signal

LEASE_WINDOW = 1.0

BOUND_TABLE = """
    CREATE TABLE {table} (id bigint GENERATED ALWAYS AS IDENTITY);
    CREATE FUNCTION insert_{table}(n integer) RETURNS SETOF bigint LANGUAGE sql
        AS 'INSERT INTO {table} SELECT FROM generate_series(1, n) RETURNING id'"""


class Site:
    """A primary with its synchronous standby."""

    def __init__(self, name, static_id, store, random):
        self.name = name
        self.static_id = static_id
        self.store = store
        self.random = random
        self.offset = 0.0
        self.standby = None
        self.retired_logs = []
        self.primary = Cluster({
            "shared_preload_libraries": "pg_snowflake",
            "wal_keep_size": "256MB",
            "wal_retrieve_retry_interval": "50ms",
            "pg_snowflake.worker_id": None,
            "pg_snowflake.coordinator": store.url,
            "pg_snowflake.worker_pool": "0-3",
            "pg_snowflake.lease_window": f"{LEASE_WINDOW}s",
        }, clock="+0")

    def start(self):
        self.primary.init().start()
        self.primary.create_database("other")
        with self.primary.connect() as connection:
            connection.execute(f"""
                CREATE EXTENSION pg_snowflake;
                CREATE SEQUENCE local; CREATE SEQUENCE remote;
                CREATE SERVER store FOREIGN DATA WRAPPER segment_store
                    OPTIONS (url '{self.store.url}');
                SELECT segment_attach('remote', 'torture', '{{store}}')""")
            for table in "snowflake_rows", "local_rows", "remote_rows":
                connection.execute(BOUND_TABLE.format(table=table))
            connection.execute("""
                SELECT snowflake_bind('snowflake_rows_id_seq');
                SELECT segment_bind('local_rows_id_seq');
                SELECT segment_bind('remote_rows_id_seq');
                SELECT segment_attach('remote_rows_id_seq', 'bound', '{store}')""")
        self.primary.settings["synchronous_standby_names"] = "standby"
        self.primary.restart()
        self.add_standby()

    def add_standby(self):
        self.standby = Cluster(self.primary.settings, clock="+0")
        self.standby.copy_from(self.primary, standby=True).start()

    def logs(self):
        return [*self.retired_logs, self.primary.log(), self.standby.log()]

    def destroy(self):
        for server in filter(None, [self.primary, self.standby]):
            server.destroy()

    def client_pid(self):
        with self.primary.connect() as connection:
            pids = connection.column(
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'client' "
                "OR backend_type = 'pg_snowflake lease' ORDER BY pid")
        return pids[int(self.random.random() * len(pids))] if pids else None

    def execute(self, *statements):
        """It may time out behind a client's open transaction, or be a deadlock's victim."""
        with self.primary.connect(options="-c lock_timeout=2s") as connection:
            with contextlib.suppress(psycopg.errors.LockNotAvailable,
                                     psycopg.errors.DeadlockDetected):
                for statement in statements:
                    connection.execute(statement)

    def move_clock(self, seconds):
        self.offset = max(-6.0, min(6.0, self.offset + seconds))
        self.primary.set_clock(f"{self.offset:+.3f}")

    # The faults.

    def step_clock(self):
        self.move_clock(self.random.choice([-1, 1]) * self.random.choice([0.005, 0.1, 1, 5]))

    def kill_backend(self):
        with contextlib.suppress(ProcessLookupError):
            if pid := self.client_pid():
                self.primary.kill_backend(pid)

    def kill_server(self):
        self.primary.kill()
        self.move_clock(-self.random.uniform(0, 4))
        self.primary.start()

    def restart_server(self):
        self.primary.restart()

    def fail_over(self):
        # The standby may be the first to go, so that the primary gets ahead of it.
        self.standby.kill()
        time.sleep(self.random.uniform(0, 0.3))
        self.primary.kill()
        self.retired_logs.append(self.primary.log())
        self.standby.settings = self.primary.settings
        failed, self.primary, self.standby = self.primary, self.standby, None
        failed.destroy()
        self.move_clock(-self.random.uniform(0, 4))
        self.primary.start().promote()
        self.add_standby()

    def kill_standby(self):
        self.standby.kill()
        time.sleep(self.random.uniform(0, 0.3))
        self.standby.start()

    def pause_past_lease(self):
        children = self.primary.signal_all(signal.SIGSTOP)
        time.sleep(1.5 * LEASE_WINDOW)
        for pid in [*children, self.primary.process.pid]:
            send_signal(pid, signal.SIGCONT)

    def kill_store(self):
        self.store.kill()
        self.store.start()

    def cancel(self):
        function = self.random.choice(["pg_cancel_backend", "pg_terminate_backend"])
        self.execute(f"SELECT {function}({self.client_pid() or 'NULL'})")

    def switch_worker_source(self):
        leased = self.primary.settings["pg_snowflake.worker_id"] is None
        self.primary.configure({
            "pg_snowflake.worker_id": self.static_id if leased else None,
            "pg_snowflake.coordinator": None if leased else self.store.url,
        })

    def change_settings(self):
        self.primary.configure({
            "pg_snowflake.segment_max_range": self.random.choice([1000, 1000000]),
            "pg_snowflake.max_drift": self.random.choice(["1s", "10s", "1min"]),
        })

    def run_ddl(self):
        rewrite = "ALTER SEQUENCE local INCREMENT 1"
        self.execute(*self.random.choice([
            [rewrite],
            ["BEGIN", "ALTER SEQUENCE local RESTART", "ROLLBACK"],
            # The rewrite's lock keeps others from drawing between the read and the setval().
            ["BEGIN", rewrite, "SELECT setval('local', last_value + 1000) FROM local", "COMMIT"],
            ["SELECT nextval('local')"],
            ["ALTER SEQUENCE remote CACHE 1"],
            ["BEGIN", "DROP SEQUENCE local, remote", "ROLLBACK"],
            ["BEGIN", "DROP EXTENSION pg_snowflake CASCADE", "ROLLBACK"],
            ["CHECKPOINT"],
        ]))

    def run_ddl_on_bound_sequences(self):
        table, bind = self.random.choice([("snowflake_rows", "snowflake_bind"),
                                          ("local_rows", "segment_bind"),
                                          ("remote_rows", "segment_bind")])
        sequence = f"{table}_id_seq"
        unbind = f"SELECT snowflake_unbind('{sequence}')"
        self.execute(*self.random.choice([
            [f"ALTER SEQUENCE {sequence} CACHE 1"],
            ["BEGIN", unbind, "ROLLBACK"],
            ["BEGIN", unbind, f"SELECT {bind}('{sequence}')", "COMMIT"],
            ["BEGIN", f"TRUNCATE {table} RESTART IDENTITY", "ROLLBACK"],
            # Only a local segment would go back.
            [f"TRUNCATE {table} {'CONTINUE' if table == 'local_rows' else 'RESTART'} IDENTITY"],
        ]))


# Each fault with its weight.
FAULTS = {
    Site.step_clock: 4, Site.kill_backend: 3, Site.kill_server: 3, Site.restart_server: 1,
    Site.fail_over: 2, Site.kill_standby: 1, Site.pause_past_lease: 1, Site.kill_store: 1,
    Site.cancel: 4, Site.switch_worker_source: 2, Site.change_settings: 1, Site.run_ddl: 5,
    Site.run_ddl_on_bound_sequences: 4,
}
