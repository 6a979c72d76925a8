"""Each way to get the extension builds, installs and runs the README's examples for a new table."""

import json
import re
import shutil

import pytest

from cluster import PG_CONFIG
from installation import QUICK_BUILD, ROOT, Installation, make, run

pytestmark = pytest.mark.packages

VERSION = json.loads((ROOT / "META.json").read_text())["version"]
QUICKEST_BUILD = [QUICK_BUILD, "STORES="]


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


def check_examples(readme, fleet, pg_config):
    _, set_up, example = re.findall(r"```sql\n(.*?)```", readme, re.DOTALL)
    server = fleet.blank(pg_config=pg_config).init().start()
    server.run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", input=set_up + example)
    connection = server.connect()
    assert connection.value(
        "SELECT bool_and(snowflake_timestamp(id) > now() - interval '1 hour') FROM orders")
    connection.execute("LOAD 'pg_snowflake_stores'")


def test_a_clone_installs_runs_and_uninstalls(clone, fleet):
    installation = Installation(fleet)
    make(clone, installation.pg_config, *QUICKEST_BUILD, "install")
    assert run("git", "status", "--short", cwd=clone) == ""
    check_examples((clone / "README.md").read_text(), fleet, installation.pg_config)

    assert installation.extension_files()
    make(clone, installation.pg_config, *QUICKEST_BUILD, "uninstall")
    assert installation.extension_files() == []


def test_the_dist_archive_installs_and_runs(clone, tmp_path, fleet):
    make(clone, PG_CONFIG, *QUICKEST_BUILD, "dist")
    run("unzip", clone / f"pg_snowflake-{VERSION}.zip", "-d", tmp_path)
    shutil.rmtree(clone)
    source = tmp_path / f"pg_snowflake-{VERSION}"
    provided = json.loads((source / "META.json").read_text())["provides"]["pg_snowflake"]
    assert provided["version"] == VERSION
    assert (source / provided["file"]).is_file()

    installation = Installation(fleet)
    make(source, installation.pg_config, *QUICKEST_BUILD, "install")
    check_examples((source / provided["docfile"]).read_text(), fleet, installation.pg_config)


def test_the_deb_builds_and_its_files_run(clone, tmp_path, fleet):
    major = run("pg_buildext", "supported-versions", cwd=clone).split()[-1]
    run("dpkg-buildpackage", "--build=binary", "--no-sign", "--build-profiles=nocheck", cwd=clone,
        DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym parallel=2", DEB_CFLAGS_APPEND="-g0",
        PG_UPDATECONTROL="yes")
    name = f"postgresql-{major}-pg-snowflake"
    [package] = tmp_path.glob(f"{name}_{VERSION}_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    for needed in (f"postgresql-{major}", "libpq", "libcurl", "libzookeeper", "libhiredis"):
        assert needed in depends

    installation = Installation(fleet, f"/usr/lib/postgresql/{major}/bin/pg_config")
    run("dpkg-deb", "--extract", package, installation.prefix)
    readme = installation.prefix / "usr/share/doc" / name / "README.md"
    check_examples(readme.read_text(), fleet, installation.pg_config)


def test_the_deb_is_built_for_the_supported_versions_only(clone):
    assert run("pg_buildext", "supported-versions", cwd=clone,
               PG_SUPPORTED_VERSIONS="13 14 18 19").split() == ["14", "18"]
