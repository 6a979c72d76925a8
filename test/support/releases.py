"""Release 1.0, built from the repository's history, and servers that run it."""

import fcntl
import os
import subprocess

import pytest

from cluster import PG_CONFIG
from installation import QUICK_BUILD, ROOT, Installation, make, run

COMMIT_OF_1_0 = "367792a"
REPOSITORY = os.environ.get("PG_SNOWFLAKE_REPOSITORY", ROOT)
UPDATE = "ALTER EXTENSION pg_snowflake UPDATE"


class Release:
    def __init__(self, folder):
        self.folder = folder

    def source(self, pg_config=PG_CONFIG):
        """The built source tree of 1.0. The first test process that asks builds it for all."""
        major = run(pg_config, "--version").split()[1].split(".")[0]
        tree = self.folder / f"release-1.0-for-{major}"
        with open(f"{tree}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not tree.exists():
                tree.mkdir()
                archive = subprocess.check_output(
                    ["git", "-C", REPOSITORY, "archive", COMMIT_OF_1_0])
                subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
            make(tree, pg_config, QUICK_BUILD)
        return tree

    def installation(self, fleet, pg_config=PG_CONFIG):
        return Installation(fleet, pg_config).install(self.source(pg_config))

    def server(self, fleet, settings=None, **options):
        """A running 1.0 server. Its `installation.install()` puts the new files in place."""
        installation = self.installation(fleet)
        server = fleet.server(settings, pg_config=installation.pg_config, **options)
        server.installation = installation
        return server


@pytest.fixture(scope="session")
def release_1_0(tmp_path_factory):
    found = subprocess.run(["git", "-C", REPOSITORY, "cat-file", "-e", COMMIT_OF_1_0],
                           capture_output=True)
    if found.returncode != 0:
        pytest.skip(f"release 1.0 is built from commit {COMMIT_OF_1_0}, and this copy of the "
                    "source has no git history that holds it")
    folder = tmp_path_factory.getbasetemp()
    return Release(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


def load_new_library(server):
    """Installs the new files and restarts, which are the first two steps of an upgrade."""
    server.installation.install()
    return server.restart()


def upgrade(server):
    """Loads the new library and updates the extension. Returns a connection."""
    connection = load_new_library(server).connect()
    connection.execute(UPDATE)
    return connection


def version_of(connection):
    return connection.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_snowflake'")
