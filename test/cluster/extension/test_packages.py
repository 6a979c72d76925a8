"""Each way to get the extension builds, installs and runs the README's examples."""

import json
import shutil

import pytest
from psycopg import errors

from cluster import NO_SETTINGS, PG_CONFIG
from installation import ROOT, Installation, make, run
from manual import check_readme
from packages import build_deb, clone_checkout
from shards import LOAD_BOTH

pytestmark = pytest.mark.packages

VERSION = json.loads((ROOT / "META.json").read_text())["version"]


@pytest.fixture
def clone(tmp_path):
    return clone_checkout(tmp_path)


def check_installation(readme, fleet, pg_config):
    db = check_readme(fleet.blank(NO_SETTINGS, pg_config=pg_config).init(), readme)
    with pytest.raises(errors.FdwInvalidAttributeValue):  # which is the adapters' verdict
        db.execute(f"SET search_path = ids; {LOAD_BOTH.replace('postgresql:', 'nothing:')}")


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
    assert run("zcat", documents / "NEWS.Debian.gz") == (source / "debian/NEWS").read_text().strip()
    check_installation(documents / "README.md", fleet, installation.pg_config)


def test_the_checkout_installs_runs_and_uninstalls_and_git_ignores_its_build(fleet, request):
    installation = Installation(fleet).install()
    check_installation(ROOT / "README.md", fleet, installation.pg_config)
    built = {".o", ".d", ".so", ".gch"}
    assert [path for path in request.getfixturevalue("clone").rglob("*")
            if path.suffix in built or path.name.startswith("pg_snowflake--")] == []

    assert installation.extension_files()
    make(ROOT, installation.pg_config, "uninstall")
    assert installation.extension_files() == []


def test_the_deb_is_built_for_the_supported_versions_only(clone):
    assert run("pg_buildext", "supported-versions", cwd=clone,
               PG_SUPPORTED_VERSIONS="13 14 19 20").split() == ["14", "19"]
