"""Throwaway PostgreSQL servers: start, crash, clone, and set the clock."""

import atexit
import contextlib
import functools
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from fake_clock import FakeClock

PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")
OLD_PG_CONFIG = os.environ.get("PG_SNOWFLAKE_OLD_PG_CONFIG", PG_CONFIG)  # for pg_upgrade
MAJOR = int(re.findall(r"\d+", subprocess.check_output([PG_CONFIG, "--version"], text=True))[0])
PRELOAD = os.environ.get("PG_SNOWFLAKE_PRELOAD") == "1"

# Unusual settings that a caller may have, under which the extension must work as ever. The silent
# ones do not change how results print, so pg_regress can run under them.
SILENT_SETTINGS = {
    "array_nulls": "off", "transform_null_equals": "on", "row_security": "off", "jit": "on",
    "xmloption": "document"}
HOSTILE_SETTINGS = {
    **SILENT_SETTINGS, "search_path": "", "DateStyle": "German",
    "TimeZone": "Pacific/Kiritimati", "IntervalStyle": "sql_standard", "extra_float_digits": "-9",
    "quote_all_identifiers": "on", "bytea_output": "escape", "plpgsql.extra_errors": "all"}
if MAJOR < 19:  # which has only standard strings
    SILENT_SETTINGS.update(standard_conforming_strings="off", escape_string_warning="off")
    HOSTILE_SETTINGS.update(standard_conforming_strings="off", escape_string_warning="on")
ODD_STRINGS = f"SET standard_conforming_strings = {'off' if MAJOR < 19 else 'on'}"

FROZEN = "2026-01-01 00:00:00"  # for FakeClock: a clock that stands still

PRELOADED = {"shared_preload_libraries": "pg_snowflake"}
NOT_PRELOADED = {"shared_preload_libraries": ""}
NO_SETTINGS = {**NOT_PRELOADED, "pg_snowflake.worker_id": None}

# PostgreSQL refuses to run as root.
_ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
AS_SERVER = (
    {"user": _ACCOUNT.pw_uid, "group": _ACCOUNT.pw_gid, "extra_groups": []} if _ACCOUNT else {}
)


def wait_until(condition, what, timeout=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def send_signal(pid, number):
    """Signal a process that may be gone. After SIGSTOP, wait until the process has stopped."""
    def has_stopped():
        with contextlib.suppress(OSError):  # a thread has just ended
            return all(stat.read_text().rpartition(") ")[2][0] in "TZX"
                       for stat in Path(f"/proc/{pid}/task").glob("*/stat"))

    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
    if number == signal.SIGSTOP:
        wait_until(has_stopped, f"process {pid} to stop")


@contextlib.contextmanager
def stopped(pid):
    """Keeps a process from running for the length of the block."""
    send_signal(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        send_signal(pid, signal.SIGCONT)


def state_of(pid):
    """The kernel's letter for the state of a process: T is stopped, and Z and X are dead."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "X"


def children_of(pid):
    children = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                children += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    return [int(child) for child in children]


def await_death(pids):
    wait_until(lambda: all(state_of(pid) in "ZX" for pid in pids), f"processes {pids} to die")


def signal_server(postmaster, number):
    """Signal the children of a postmaster, and then the postmaster. Returns the children."""
    send_signal(postmaster, signal.SIGSTOP)  # so that it starts no more
    children = children_of(postmaster)
    for pid in [*children, postmaster]:
        send_signal(pid, number)
    return children


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_folder():
    """A new folder that the servers' account can write to."""
    folder = Path(tempfile.mkdtemp(prefix="pg_snowflake-"))
    if _ACCOUNT:
        os.chown(folder, _ACCOUNT.pw_uid, _ACCOUNT.pw_gid)
    return folder


@functools.cache
def bindir(pg_config):
    return Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())


def release_shared_memory(data, pg_config=PG_CONFIG):
    """Free the shared memory that a killed server has left, before its data folder is removed.

    PostgreSQL frees it at the next start in that folder. The mode that initdb uses to try out
    settings goes that far and then exits.
    """
    if (data / "postmaster.pid").exists():
        (data / "postmaster.pid").unlink()
        mode = "--boot" if (data / "PG_VERSION").read_text().strip() == "14" else "--check"
        subprocess.run([bindir(pg_config) / "postgres", mode, "-D", data], cwd=data,
                       stdin=subprocess.DEVNULL, capture_output=True, **AS_SERVER)


class Connection(psycopg.Connection):
    """A connection with short ways to get at results."""

    def rows(self, query, params=None):
        return self.execute(query, params).fetchall()

    def column(self, query, params=None):
        return [row[0] for row in self.rows(query, params)]

    def value(self, query, params=None):
        return self.rows(query, params)[0][0]

    def draw(self, expression, count=1):
        return self.column(f"SELECT {expression} FROM generate_series(1, {count})")

    def memory_kb(self, field):
        """A figure of the backend from /proc, such as "VmPeak"."""
        status = Path(f"/proc/{self.info.backend_pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0])


class Cluster:
    """One server, reached through a Unix socket in its own folder.

    `settings` go into postgresql.conf; None leaves one out. `clock` is a specification for
    FakeClock, such as "+0", "-3600" or FROZEN, and makes `set_clock` work.
    """

    def __init__(self, settings=None, clock=None, pg_config=PG_CONFIG):
        self.pg_config = pg_config
        self.folder = server_folder()
        self.data = self.folder / "data"
        self.port = free_port()
        self.process = None
        self.connections = []
        self.clock = None if clock is None else FakeClock(self.folder)
        self.settings = {
            "listen_addresses": "",
            "shared_buffers": "32MB",
            "timezone": "UTC",
            # Standbys have no slots, and each base backup would remove WAL that a slow one needs.
            "wal_keep_size": "128MB",
            "pg_snowflake.worker_id": 1,
            **(PRELOADED if PRELOAD else NOT_PRELOADED),
            **(settings or {}),
        }
        if self.clock:
            self.set_clock(clock)

    def run(self, program, *args, check=True, **kwargs):
        """Run one of PostgreSQL's programs against this server."""
        result = subprocess.run(
            [bindir(self.pg_config) / program, *map(str, args)],
            cwd=self.folder, env=self.environment(), capture_output=True, text=True,
            **AS_SERVER, **kwargs,
        )
        if check and result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")
        return result

    def dump_lines(self, *args):
        """What pg_dump prints, without the random key that keeps two dumps from being equal."""
        return [line for line in self.run("pg_dump", *args).stdout.splitlines()
                if not line.startswith(("\\restrict ", "\\unrestrict "))]

    def run_script(self, script, *options):
        """Run SQL in psql, which stops at the first error."""
        return self.run("psql", "-X", "-v", "ON_ERROR_STOP=1", *options, input=script)

    @property
    def conninfo(self):
        """How another server reaches this one's database "postgres"."""
        return f"host={self.folder} port={self.port} user=postgres dbname=postgres"

    def environment(self):
        """The variables that point a client at this server and at no other."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        return {
            **inherited, "PGHOST": str(self.folder), "PGPORT": str(self.port),
            "PGUSER": "postgres", "PGDATABASE": "postgres", "HOME": str(self.folder),
            "LC_ALL": "C", "TZ": "UTC",
        }

    def init(self, *options):
        """Take a copy of a new data folder, which is much quicker than initdb.

        The copies share their system identifier. A server that needs its own calls `initdb`.
        """
        return self.copy_data(new_data_folder(self.pg_config, options))

    def initdb(self, *options):
        self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8",
                 "--no-sync", *options)
        return self

    def copy_from(self, source, standby=False):
        """Take a base backup of `source`. A standby's application name is "standby"."""
        follow = ["-R", "-d", "application_name=standby"] if standby else []
        source.run("pg_basebackup", "-D", source.folder / "backup", "-c", "fast", "--no-sync",
                   *follow)
        (source.folder / "backup").rename(self.data)
        return self

    def copy_data(self, folder):
        """Take a copy of a data folder that no server is running in."""
        subprocess.run(["cp", "--archive", "--sparse=always", folder, self.data], check=True)
        return self

    def write_settings(self):
        settings = {**self.settings, "port": self.port, "unix_socket_directories": self.folder}
        (self.data / "postgresql.conf").write_text("".join(
            f"{name} = '{value}'\n" for name, value in settings.items() if value is not None
        ))

    def launch(self):
        """Start the server without waiting for it."""
        self.write_settings()
        environment = {**self.environment(), **(self.clock.environment if self.clock else {})}
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                [bindir(self.pg_config) / "postgres", "-D", self.data], cwd=self.folder,
                env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True, **AS_SERVER,
            )
        return self

    def start(self):
        return self.launch().wait_ready()

    def wait_ready(self):
        def accepts():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server exited:\n{self.log()}")
            with contextlib.suppress(psycopg.OperationalError):
                self.connect().close()
                return True

        wait_until(accepts, "the server to accept connections")
        return self

    def children(self):
        return children_of(self.process.pid)

    def signal_all(self, number):
        return signal_server(self.process.pid, number)

    def kill(self):
        """kill -9 every process of the server."""
        children = self.signal_all(signal.SIGKILL)
        self.process.wait()
        await_death(children)

    def kill_backend(self, pid):
        """kill -9 one backend, and wait for the crash recovery that follows."""
        restarts = self.log().count("reinitializing")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.log().count("reinitializing") > restarts, "crash recovery")
        self.wait_ready()

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(60)

    def restart(self):
        self.stop()
        return self.start()

    def promote(self):
        with self.connect() as connection:
            connection.execute("SELECT pg_promote(false)")
            wait_until(lambda: not connection.value("SELECT pg_is_in_recovery()"), "promotion")

    def configure(self, settings):
        """Change settings by reload. Every connection has them at its next statement."""
        self.settings.update(settings)
        self.write_settings()
        reloads = self.log().count("received SIGHUP")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log().count("received SIGHUP") > reloads, "the reload")
        # The postmaster has signalled its children by the time it accepts again.
        self.wait_ready()

    def allow_output_plugins(self, names):
        """Only recent minor releases have this setting."""
        with self.connect() as connection:
            if connection.value("SELECT current_setting('output_plugin_libraries', true)"):
                self.configure({"output_plugin_libraries": names})

    def set_clock(self, specification):
        self.clock.set(specification)

    def connect(self, dbname="postgres", user="postgres", **options):
        """An autocommit connection, closed with the cluster at the latest."""
        connection = Connection.connect(
            host=str(self.folder), port=self.port, dbname=dbname, user=user, autocommit=True,
            **options,
        )
        self.connections = [c for c in self.connections if not c.closed] + [connection]
        return connection

    def create_database(self, name, options=""):
        """A connection to a new database that has the extension."""
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        connection = self.connect(name)
        connection.execute("CREATE EXTENSION IF NOT EXISTS pg_snowflake")
        return connection

    def copy_database(self, name):
        """As create_database(), but twice as fast, since it copies a template."""
        with self.connect() as connection:
            if not connection.rows("SELECT 1 FROM pg_database WHERE datname = 'with_extension'"):
                self.create_database("with_extension").close()
            strategy = "STRATEGY file_copy" if connection.info.server_version >= 150000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE with_extension {strategy}")
        return self.connect(name)

    def installcheck(self, source, settings=None):
        """Runs pg_regress and the isolation tester on this server, from the tree `source`."""
        options = " ".join(f"-c {name}={value}" for name, value in (settings or {}).items())
        result = subprocess.run(
            ["make", "-s", "installcheck", f"PG_CONFIG={self.pg_config}", "STORES="], cwd=source,
            env={**self.environment(), "PGOPTIONS": options}, capture_output=True, text=True,
        )
        differences = [source / "regression.diffs", source / "output_iso" / "regression.diffs"]
        assert result.returncode == 0, result.stdout + result.stderr + "".join(
            path.read_text() for path in differences if path.exists()
        )

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def destroy(self):
        if self.process and self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
            self.stop(signal.SIGQUIT)
        for connection in self.connections:
            connection.close()
        release_shared_memory(self.data, self.pg_config)
        shutil.rmtree(self.folder)


_new_data_folders = {}


def new_data_folder(pg_config, options):
    """What initdb makes with these options. It runs once for each build of PostgreSQL."""
    key = (subprocess.check_output([pg_config, "--version"]), options)
    if key not in _new_data_folders:
        cluster = Cluster(pg_config=pg_config)
        atexit.register(cluster.destroy)
        _new_data_folders[key] = cluster.initdb(*options).data
    return _new_data_folders[key]


class Fleet(contextlib.ExitStack):
    """Makes clusters, and destroys them all on exit."""

    def blank(self, settings=None, **options):
        """A cluster with no data folder yet."""
        cluster = Cluster(settings, **options)
        self.callback(cluster.destroy)
        return cluster

    def server(self, settings=None, **options):
        """A running server with the extension in its database "postgres"."""
        cluster = self.blank(settings, **options).init().start()
        with cluster.connect() as connection:
            connection.execute("CREATE EXTENSION pg_snowflake")
        return cluster

    def standby(self, primary, settings=None, synchronous=False, **options):
        """A running standby that streams from `primary`."""
        cluster = self.blank({**primary.settings, **(settings or {})}, **options)
        cluster.copy_from(primary, standby=True).start()
        if synchronous:
            primary.configure({"synchronous_standby_names": "standby"})
        expected = [("streaming", "sync" if synchronous else "async")]
        with primary.connect() as connection:
            wait_until(
                lambda: connection.rows("SELECT state, sync_state FROM pg_stat_replication")
                == expected, "the standby to stream",
            )
        return cluster
