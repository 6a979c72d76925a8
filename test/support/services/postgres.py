"""PostgreSQL as a store."""

import shutil
import signal

from psycopg import sql

from cluster import Cluster, wait_until

from .base import HOST, USER, Service
from .certificate import create_certificate


class PostgresStore(Service):
    """A server without the extension. `cluster` is its Cluster. With `tls`, its URL demands TLS."""

    def __init__(self, settings=None, password=None, tls=False):
        super().__init__(password)
        self.tls = tls
        self.settings = {
            "listen_addresses": HOST, "shared_preload_libraries": None,
            "pg_snowflake.worker_id": None, **(settings or {}),
        }

    def create(self):
        self.cluster = Cluster(self.settings)
        self.cleanup.callback(self.cluster.destroy)
        self.cluster.port = self.new_port()
        self.ports = [self.cluster.port]
        if self.tls:
            self.certificate, self.key = create_certificate(self.cluster.folder)
            self.cluster.settings.update(
                ssl="on", ssl_cert_file=self.certificate, ssl_key_file=self.key)
        self.cluster.init(*(["--auth-host=scram-sha-256"] if self.password else []))

    def back_up(self):
        """The folder of a new base backup."""
        backup = self.new_folder() / "data"
        self.cluster.run("pg_basebackup", "-D", backup, "-c", "fast", "--no-sync")
        return backup

    def restore(self, backup, signal_file=None):
        """Starts the server from a base backup, and waits until it takes writes."""
        self.cluster.stop(signal.SIGQUIT)
        shutil.rmtree(self.cluster.data)
        self.cluster.copy_data(backup)
        if signal_file:
            (self.cluster.data / signal_file).touch()
        self.start()
        with self.cluster.connect() as connection:
            if signal_file == "standby.signal":
                self.cluster.promote()
            wait_until(lambda: not connection.value("SELECT pg_is_in_recovery()"), "the recovery")

    def add_standby(self, name="standby"):
        """Another PostgresStore, which streams from this one and is destroyed with it."""
        standby = PostgresStore(self.settings, self.password)
        standby.cluster = Cluster({
            **self.settings,
            "primary_conninfo": f"{self.cluster.conninfo} application_name={name}"})
        self.cleanup.callback(standby.cluster.destroy)
        standby.cluster.port = self.new_port()
        standby.ports = [standby.cluster.port]
        self.back_up().rename(standby.cluster.data)
        (standby.cluster.data / "standby.signal").touch()
        standby.start()
        with self.cluster.connect() as connection:
            wait_until(lambda: connection.rows(
                "SELECT FROM pg_stat_replication WHERE application_name = %s "
                "AND state = 'streaming' AND replay_lsn IS NOT NULL", [name]), "the standby")
        return standby

    def create_account(self):
        with self.cluster.connect() as connection:
            connection.execute(
                sql.SQL(f"CREATE ROLE {USER} LOGIN PASSWORD {{}}").format(self.password))
            connection.execute(f"GRANT CREATE ON SCHEMA public TO {USER}")

    def format_url(self, login, endpoints):
        default = f"{USER}@" if self.password else "postgres@"
        query = f"?sslmode=verify-full&sslrootcert={self.certificate}" if self.tls else ""
        return f"postgresql://{login or default}{endpoints}/postgres{query}"

    def start(self):
        if self.cluster.process is None or self.cluster.process.poll() is not None:
            self.cluster.start()
        return self

    def kill(self):
        self.cluster.kill()

    def pause(self):
        self.cluster.signal_all(signal.SIGSTOP)

    def resume(self):
        self.cluster.signal_all(signal.SIGCONT)

    def read(self, key):
        with self.cluster.connect() as connection:
            if connection.value("SELECT to_regclass('public.pg_snowflake_record')") is None:
                return None
            values = connection.column(
                "SELECT value FROM public.pg_snowflake_record WHERE key = %s", [key])
        return values[0] if values else None

    def is_swap(self, sent):
        return b"RETURNING version" in sent
