"""Each way to get the extension builds, installs and runs the README's first example."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cluster import PG_CONFIG, server_folder

pytestmark = pytest.mark.packages

ROOT = Path(__file__).resolve().parents[2]
VERSION = json.loads((ROOT / "META.json").read_text())["version"]

# The builds take nothing from the caller's git or make.
ENVIRONMENT = {
    "PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull,
}


def run(*command, cwd=None, **environment):
    result = subprocess.run(
        command, cwd=cwd, env={**ENVIRONMENT, **environment}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture
def clone(tmp_path):
    """A clone of a repository that holds the checkout as it is now, committed or not."""
    origin = tmp_path / "origin.git"
    git = ["git", "--git-dir", origin, "--work-tree", ROOT]
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "-")
    run("git", "clone", origin.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


@pytest.fixture
def prefix():
    """Where a test puts its PostgreSQL. Name it before `fleet`, so that it outlasts the server."""
    folder = server_folder()
    yield folder
    shutil.rmtree(folder)


def copy_postgres(pg_config, prefix):
    """Copy an installation, without the extension, and return the copy's pg_config."""
    for option in ("bindir", "pkglibdir", "sharedir", "includedir", "includedir-server"):
        folder = run(pg_config, f"--{option}")
        shutil.copytree(folder, f"{prefix}{folder}", dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("pg_snowflake*", "bitcode"))
    return f"{prefix}{run(pg_config, '--bindir')}/pg_config"


def make(source, pg_config, *targets):
    run("make", "--jobs=2", "COPT=-O0 -g0", "STORES=", f"PG_CONFIG={pg_config}", *targets,
        cwd=source)


def extension_files(prefix):
    return sorted(path.name for path in prefix.rglob("pg_snowflake*") if path.is_file())


def check_first_example(readme, fleet, pg_config):
    set_up, example, *_ = re.findall(r"```sql\n(.*?)```", readme, re.DOTALL)
    server = fleet.blank(pg_config=pg_config).init().start()
    server.run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", input=set_up + example)
    connection = server.connect()
    assert connection.value(
        "SELECT bool_and(snowflake_timestamp(id) > now() - interval '1 hour') FROM orders")
    connection.execute("LOAD 'pg_snowflake_stores'")


def test_a_clone_installs_runs_and_uninstalls(clone, prefix, fleet):
    pg_config = copy_postgres(PG_CONFIG, prefix)
    make(clone, pg_config, "install")
    assert run("git", "status", "--short", cwd=clone) == ""
    check_first_example((clone / "README.md").read_text(), fleet, pg_config)

    assert extension_files(prefix)
    make(clone, pg_config, "uninstall")
    assert extension_files(prefix) == []


def test_the_dist_archive_installs_and_runs(clone, tmp_path, prefix, fleet):
    make(clone, PG_CONFIG, "dist")
    run("unzip", clone / f"pg_snowflake-{VERSION}.zip", "-d", tmp_path)
    shutil.rmtree(clone)
    source = tmp_path / f"pg_snowflake-{VERSION}"
    provided = json.loads((source / "META.json").read_text())["provides"]["pg_snowflake"]
    assert provided["version"] == VERSION
    assert (source / provided["file"]).is_file()

    pg_config = copy_postgres(PG_CONFIG, prefix)
    make(source, pg_config, "install")
    check_first_example((source / provided["docfile"]).read_text(), fleet, pg_config)


def test_the_deb_builds_and_its_files_run(clone, tmp_path, prefix, fleet):
    major = run("pg_buildext", "supported-versions", cwd=clone).split()[-1]
    run("dpkg-buildpackage", "--build=binary", "--no-sign", "--build-profiles=nocheck", cwd=clone,
        DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym parallel=2", DEB_CFLAGS_APPEND="-g0",
        PG_UPDATECONTROL="yes")
    name = f"postgresql-{major}-pg-snowflake"
    [package] = tmp_path.glob(f"{name}_{VERSION}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    for needed in (f"postgresql-{major}", "libpq", "libcurl", "libzookeeper", "libhiredis"):
        assert needed in depends

    pg_config = copy_postgres(f"/usr/lib/postgresql/{major}/bin/pg_config", prefix)
    run("dpkg-deb", "--extract", package, prefix)
    readme = prefix / "usr/share/doc" / name / "README.md"
    check_first_example(readme.read_text(), fleet, pg_config)
