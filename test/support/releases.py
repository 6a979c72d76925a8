"""Earlier releases, from the repository's history, and servers that run them.

Usually only a release's SQL is taken, and runs on today's library, which must serve it anyway.
scripts/test-upgrade names a folder in PG_SNOWFLAKE_OLD_BUILDS, and then the real libraries are
built there.
"""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster import PG_CONFIG
from installation import QUICK_BUILD, ROOT, Installation, make, run

COMMITS = {"1.0": "367792a", "1.1": "ab21196"}
PREVIOUS = list(COMMITS)[-1]
CURRENT = re.search(r"^EXTVERSION = (.*)", (ROOT / "Makefile").read_text(), re.M)[1]
REPOSITORY = os.environ.get("PG_SNOWFLAKE_REPOSITORY", ROOT)
OLD_BUILDS = os.environ.get("PG_SNOWFLAKE_OLD_BUILDS")
UPDATE = "ALTER EXTENSION pg_snowflake UPDATE"


def folders_of(pg_config):
    """Where the libraries go, and where the scripts go."""
    libraries, shared = run(pg_config, "--pkglibdir", "--sharedir").splitlines()
    return Path(libraries), Path(shared, "extension")


def put_in_place(file, target):
    """By a rename, as a package manager does it."""
    Path(shutil.copy(file, f"{target}.new")).rename(target)


def install_current(pg_config, source=PG_CONFIG):
    """Gives a private installation the extension's files from the installation under test."""
    for origin, target in zip(folders_of(source), folders_of(pg_config)):
        for file in sorted(origin.glob("pg_snowflake*"), reverse=True):  # the library last
            put_in_place(file, target / file.name)


def current_installation(fleet, original=PG_CONFIG):
    installation = Installation(fleet, original)
    install_current(installation.pg_config, original)
    return installation


def shared_folder(tmp_path_factory):
    """A folder that all test processes see."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@contextlib.contextmanager
def locked(tree):
    """The first test process that asks for a tree builds it for all."""
    with open(f"{tree}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Release:
    """If `is_real`, its servers run its own library, and otherwise its SQL on today's library."""

    def __init__(self, version, folder, is_real):
        self.version, self.folder, self.is_real = version, Path(folder), is_real

    def source(self, pg_config):
        """The built source tree."""
        major = run(pg_config, "--version").split()[1].split(".")[0]
        tree = self.folder / f"release-{self.version}-for-{major}"
        script = f"pg_snowflake--{self.version}.sql"
        with locked(tree):
            if not tree.exists():
                tree.mkdir()
                archive = subprocess.check_output(
                    ["git", "-C", REPOSITORY, "archive", COMMITS[self.version]])
                subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
            if self.is_real:
                make(tree, pg_config, QUICK_BUILD)
            elif not (tree / script).exists():
                make(tree, pg_config, "STORES=", script)
        return tree

    def installation(self, fleet, pg_config=PG_CONFIG):
        source = self.source(pg_config)
        if self.is_real:
            return Installation(fleet, pg_config).install(source)
        installation = current_installation(fleet, pg_config)
        for name in "pg_snowflake.control", f"pg_snowflake--{self.version}.sql":
            shutil.copy(source / name, folders_of(installation.pg_config)[1])
        return installation

    def server(self, fleet, settings=None, **options):
        """A running server of this release, in an installation of its own."""
        return fleet.server(settings, pg_config=self.installation(fleet).pg_config, **options)

    def replace_files(self, *servers):
        """Installs today's files under servers of this release that have stopped."""
        for server in servers:
            install_current(server.pg_config)
            if self.version == "1.0" and not self.is_real:  # whose library wrote no such file
                (server.data / "pg_snowflake.state").unlink(missing_ok=True)

    def load_new_library(self, server):
        """The first two steps of an upgrade."""
        server.stop()
        self.replace_files(server)
        return server.start()

    def upgrade(self, server):
        """All three steps. Returns a connection."""
        connection = self.load_new_library(server).connect()
        connection.execute(UPDATE)
        return connection


def find_release(version, tmp_path_factory):
    commit = COMMITS[version]
    if subprocess.run(["git", "-C", REPOSITORY, "cat-file", "-e", commit],
                      capture_output=True).returncode != 0:
        pytest.skip(f"release {version} is taken from commit {commit}, and this copy of the "
                    "source has no git history that holds it")
    return Release(version, OLD_BUILDS or shared_folder(tmp_path_factory), bool(OLD_BUILDS))


@pytest.fixture(scope="session", params=COMMITS)
def release(request, tmp_path_factory):
    """Each earlier release in turn."""
    return find_release(request.param, tmp_path_factory)


@pytest.fixture(scope="session")
def release_1_0(tmp_path_factory):
    return find_release("1.0", tmp_path_factory)


@pytest.fixture(scope="session")
def previous_release(tmp_path_factory):
    return find_release(PREVIOUS, tmp_path_factory)


def version_of(connection):
    return connection.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_snowflake'")
