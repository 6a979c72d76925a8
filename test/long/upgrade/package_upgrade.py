"""apt installs the package over the previous one under a busy server, by the guide's steps.

This takes minutes and needs root, so only scripts/test-package-upgrade runs it.
"""

import os
import platform
import shutil
from pathlib import Path

import pytest
from psycopg import errors

from cluster import Connection, free_port
from installation import ROOT, run
from manual import example
from packages import build_deb, clone_checkout
from releases import COMMITS, PREVIOUS, REPOSITORY
from traffic import TABLES, Traffic, create_tables
from upgrade_guide import GUIDE, block, commands


class System:
    """A minimal Debian with PostgreSQL, in the folder `root`."""

    def __init__(self, root, old_package, new_package):
        self.root = root
        root.chmod(0o755)
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        run("debootstrap", "--variant=minbase", release, root)
        # A package can need as recent a PostgreSQL as the one that it was built with.
        mirror = (root / "etc/apt/sources.list").read_text().split()[1]
        (root / "etc/apt/sources.list.d/security.list").write_text(
            f"deb {mirror}-security {release}-security main\n")
        run("mount", "--types", "proc", "proc", root / "proc")
        run("mount", "--types", "tmpfs", "tmpfs", root / "dev/shm")
        shutil.copy(old_package, root / "old.deb")
        shutil.copy(new_package, root)
        shutil.copy(ROOT / "scripts/install-packages", root)
        self.shell("/install-packages ./old.deb")

    def shell(self, script, under=()):
        return run(*under, "chroot", self.root, "sh", "-ec", script, PATH="/usr/sbin:/usr/bin")


class Server:
    """The system's cluster "main", with as much of Cluster as Traffic and the examples use."""

    pg_config = "pg_config"

    def __init__(self, system, settings):
        self.system, self.folder, self.port = system, system.root / "tmp", free_port()
        settings = {"listen_addresses": "", "pg_snowflake.segment_max_range": 200, **settings}
        system.shell(f"pg_createcluster 15 main --port {self.port} --socketdir /tmp -- -A trust")
        (system.root / "etc/postgresql/15/main/conf.d/test.conf").write_text(
            "".join(f"{name} = '{value}'\n" for name, value in settings.items()))
        system.shell("pg_ctlcluster 15 main start")

    def connect(self):
        return Connection.connect(host=str(self.folder), port=self.port, dbname="postgres",
                                  user="postgres", autocommit=True)

    def environment(self):
        return {"PGHOST": str(self.folder), "PGPORT": str(self.port)}

    def wait_ready(self):
        """pg_ctlcluster has waited."""
        return self


def package_for(variable, folder, make_source):
    if given := os.environ.get(variable):
        return Path(given)
    return build_deb(make_source(folder), "15")


def export_previous(folder):
    """SUDO_UID lets root read the repository of the user who ran sudo."""
    run("git", "-C", REPOSITORY, "archive", "--prefix=source/", "--output", folder / "source.tar",
        COMMITS[PREVIOUS], SUDO_UID=os.environ.get("SUDO_UID", "0"))
    run("tar", "--extract", "--file", "source.tar", cwd=folder)
    return folder / "source"


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    if os.getppid() != 1:
        pytest.fail("Run scripts/test-package-upgrade, which cleans up the mounts afterwards.")
    folder = tmp_path_factory.mktemp
    return System(folder("system"),
                  package_for("PG_SNOWFLAKE_OLD_DEB", folder("old"), export_previous),
                  package_for("PG_SNOWFLAKE_NEW_DEB", folder("new"), clone_checkout))


@pytest.fixture
def old_server(system, fleet, tickets):
    """Installs the old package, and returns a function that starts a server with settings."""
    def start(settings):
        server = Server(system, settings)
        fleet.callback(system.shell, "pg_dropcluster --stop 15 main")
        with server.connect() as connection:
            connection.execute("CREATE EXTENSION pg_snowflake")
            create_tables(connection, tickets.url, "orders")
        return server

    system.shell("dpkg --install old.deb")
    return start


def install_new_package(server):
    printed = server.system.shell(commands("apt-get install"))
    assert set(block("text", "Unpacking").splitlines()) <= set(printed.splitlines())


def report(scenario, traffic):
    statements = sum(client.rounds for client in traffic.clients) * (len(TABLES) + 1)
    repeats = sum(repeats for _, _, repeats in traffic.ledger.audit())
    print(f"\n{scenario}: {statements} statements, {traffic.ledger.total} IDs, "
          f"{repeats} repeated, {len(traffic.failures)} errors")


@pytest.mark.parametrize("worker_id", ["static", "leased"])
def test_a_preloading_server_fails_statements_only_in_its_restart(old_server, tickets, worker_id):
    source = {"static": {"pg_snowflake.worker_id": 1},
              "leased": {"pg_snowflake.coordinator": tickets.url}}[worker_id]
    server = old_server({"shared_preload_libraries": "pg_snowflake", **source})
    with Traffic(server) as traffic:
        traffic.go_on()
        # The package takes 1.1's adapters away, which new connections need until the restart.
        with traffic.restart(excusing=errors.UndefinedFile):
            install_new_package(server)
            example(GUIDE, "pg_available_extensions").check(server)
            server.system.shell(commands("restart"))
        example(GUIDE, "ALTER EXTENSION").check(server)
        traffic.go_on()
    report(f"Preloaded, with a {worker_id} worker id, outside the restart", traffic)


def test_removing_the_upgraded_package_leaves_no_file(system):
    system.shell("dpkg --install old.deb\n" + commands("apt-get install"))
    system.shell("apt-get --yes remove postgresql-15-pg-snowflake")
    assert list((system.root / "usr").rglob("*snowflake*")) == []
