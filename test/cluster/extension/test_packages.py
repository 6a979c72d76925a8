"""Each way to get the extension builds, installs and runs the README's examples."""

import json
import shutil

import pytest
from psycopg import errors

from cluster import PG_CONFIG, PRELOADED
from installation import ROOT, Installation, make, run
from manual import examples, run_blocks
from packages import build_deb, clone_checkout
from shards import LOAD_BOTH

pytestmark = pytest.mark.packages

VERSION = json.loads((ROOT / "META.json").read_text())["version"]


@pytest.fixture
def clone(tmp_path):
    return clone_checkout(tmp_path)


def check_readme(readme, fleet, pg_config):
    """The first example binds an existing table, and the others make a new one."""
    binding, *new_table = examples(readme)

    server = fleet.blank(PRELOADED, pg_config=pg_config).init().start()
    connection = server.connect()
    connection.execute("CREATE TABLE customers (id bigserial PRIMARY KEY, name text)")
    run_blocks(server, [binding.sql])
    assert connection.value("INSERT INTO customers DEFAULT VALUES RETURNING id") > 2**32

    no_settings = {"shared_preload_libraries": None, "pg_snowflake.worker_id": None}
    server = fleet.blank(no_settings, pg_config=pg_config).init().start()
    run_blocks(server, [each.sql for each in new_table])
    connection = server.connect()
    assert connection.column("SELECT DISTINCT snowflake_worker(id) FROM orders") == [1]
    with pytest.raises(errors.FdwInvalidAttributeValue):  # which is the adapters' verdict
        connection.execute(LOAD_BOTH.replace("postgresql:", "nothing:"))


def manual_in(folder):
    paths = [*folder.glob("*.md"), *(folder / "docs").rglob("*")]
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.slow
def test_the_dist_archive_equals_a_clone_and_builds_a_deb_whose_files_run(clone, tmp_path, fleet):
    make(clone, PG_CONFIG, "STORES=", "dist")
    run("unzip", clone / f"pg_snowflake-{VERSION}.zip", "-d", tmp_path)
    source = tmp_path / f"pg_snowflake-{VERSION}"
    assert run("git", "--git-dir", clone / ".git", "status", "--short", cwd=source) == ""
    provided = json.loads((source / "META.json").read_text())["provides"]["pg_snowflake"]
    assert provided["version"] == VERSION
    assert (source / provided["file"]).is_file() and provided["docfile"] == "README.md"
    manual = manual_in(clone)
    shutil.rmtree(clone)

    major = run("pg_buildext", "supported-versions", cwd=source).split()[-1]
    package = build_deb(source, major)
    assert run("dpkg-deb", "--field", package, "Version") == VERSION
    depends = run("dpkg-deb", "--field", package, "Depends")
    for needed in (f"postgresql-{major}", "libpq", "libcurl", "libzookeeper", "libhiredis"):
        assert needed in depends

    installation = Installation(fleet, f"/usr/lib/postgresql/{major}/bin/pg_config")
    run("dpkg-deb", "--extract", package, installation.prefix)
    documents = installation.prefix / f"usr/share/doc/postgresql-{major}-pg-snowflake"
    assert manual_in(documents) == manual
    check_readme(documents / "README.md", fleet, installation.pg_config)


def test_the_checkout_installs_runs_and_uninstalls_and_git_ignores_its_build(fleet, request):
    installation = Installation(fleet).install()
    check_readme(ROOT / "README.md", fleet, installation.pg_config)
    built = {".o", ".d", ".so", ".gch"}
    assert [path for path in request.getfixturevalue("clone").rglob("*")
            if path.suffix in built or path.name.startswith("pg_snowflake--")] == []

    assert installation.extension_files()
    make(ROOT, installation.pg_config, "uninstall")
    assert installation.extension_files() == []


def test_the_deb_is_built_for_the_supported_versions_only(clone):
    assert run("pg_buildext", "supported-versions", cwd=clone,
               PG_SUPPORTED_VERSIONS="13 14 19 20").split() == ["14", "19"]
