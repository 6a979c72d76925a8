"""One release runs in a server at a time. Today's release meets the next, and the last."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import FROZEN, NOT_PRELOADED, PG_CONFIG, PRELOADED
from drawing import SEGMENT, SNOWFLAKE, assert_rising
from installation import QUICK_BUILD, ROOT, Installation, make, run
from releases import (
    CURRENT, UPDATE, current_installation, folders_of, install_current, locked, put_in_place,
    shared_folder, version_of,
)
from shards import LOAD_BOTH
from traffic import Traffic, busy_server, has_replaced_library
from upgrade_guide import assert_asks_for_restart

NEXT = "1.99"


def build_next_release(tree):
    """A new version and an empty step. Only the files that name the version are compiled."""
    make(ROOT, PG_CONFIG, "all")
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(
        ".git", "docs", "cluster", "*_tests", "fuzz_*", "pg_snowflake*.s[oq]*"))
    for name in "Makefile", "pg_snowflake.control", "build/postgres.version":
        text = (ROOT / name).read_text()
        (tree / name).write_text(re.sub(rf"\b{re.escape(CURRENT)}\b", NEXT, text))
        shutil.copystat(ROOT / name, tree / name)  # or make would compile everything
    step = tree / f"src/extension/updates/from-{CURRENT}.sql"
    step.touch()
    naming = [source for source in tree.glob("src/**/*.cpp") if "RELEASE" in source.read_text()]
    for source in naming:
        source.touch()
    make(tree, PG_CONFIG, QUICK_BUILD)
    edited = step.stat().st_mtime
    assert sum(each.stat().st_mtime >= edited for each in tree.glob("src/**/*.o")) == len(naming)


@pytest.fixture(scope="module")
def next_release(tmp_path_factory):
    tree = shared_folder(tmp_path_factory) / "next-release"
    with locked(tree):
        if not tree.exists():
            build_next_release(tree)
    return tree


def install_package(tree, server):
    """As a package manager does, this also removes the files that only the old release had."""
    libraries, scripts = folders_of(server.pg_config)
    [old_stores] = libraries.glob("pg_snowflake_stores*")
    for file in [*tree.glob("*.sql"), *tree.glob("*.control"), *sorted(tree.glob("*.so"))]:
        put_in_place(file, (libraries if file.suffix == ".so" else scripts) / file.name)
    old_stores.unlink()


def assert_cannot_draw(connection):
    for generator in SNOWFLAKE, SEGMENT:
        assert_asks_for_restart(connection, f"SELECT {generator}", "another release")


def test_a_preloading_server_runs_unharmed_until_its_restart(next_release, fleet, tickets):
    server = busy_server(fleet, current_installation(fleet), tickets, PRELOADED).restart()
    install_package(next_release, server)
    with Traffic(server) as traffic:  # the first use of the stores since the start
        traffic.go_on()
        connection = server.connect()
        assert_asks_for_restart(connection, UPDATE, "another release")
        assert version_of(connection) == CURRENT
        connection.execute("INSERT INTO attached_segments DEFAULT VALUES")
        traffic.go_on()

        with traffic.restart():
            server.restart()
        connection = server.connect()
        connection.execute(UPDATE)
        traffic.go_on()
    assert version_of(connection) == NEXT


def test_without_preloading_a_newer_release_that_comes_second_is_refused(next_release, fleet):
    installation = current_installation(fleet)
    server = fleet.server(NOT_PRELOADED, clock=FROZEN, pg_config=installation.pg_config)
    old = server.connect()
    ids = old.draw(SNOWFLAKE, 100)
    install_package(next_release, server)

    new = server.connect()
    assert_cannot_draw(new)
    assert_asks_for_restart(new, UPDATE, "another release")
    ids += old.draw(SNOWFLAKE, 100)
    assert_rising(ids + server.restart().connect().draw(SNOWFLAKE, 100))


def test_a_release_that_comes_second_can_drop_a_table_and_be_cancelled(next_release, fleet):
    server = fleet.server(NOT_PRELOADED, pg_config=current_installation(fleet).pg_config)
    server.connect().draw(SEGMENT)
    install_package(next_release, server)

    new = server.connect()
    new.execute("CREATE TABLE t (id serial); DROP TABLE t; SET statement_timeout = '10ms'")
    with pytest.raises(errors.QueryCanceled):
        new.execute("SELECT pg_sleep(5)")


def test_without_preloading_an_older_release_that_comes_second_is_refused(next_release, fleet):
    server = fleet.server(NOT_PRELOADED, pg_config=current_installation(fleet).pg_config).restart()
    old = server.connect()
    old.execute("LOAD 'pg_snowflake'")
    install_package(next_release, server)

    new = server.connect()
    ids = new.draw(SNOWFLAKE, 100)
    assert_cannot_draw(old)
    assert_rising(ids + new.draw(SNOWFLAKE, 100))


@pytest.mark.parametrize("settings", [PRELOADED, NOT_PRELOADED], ids=["preloaded", "not"])
def test_another_build_of_this_release_needs_no_restart_and_no_update(fleet, tickets, settings):
    server = busy_server(fleet, current_installation(fleet), tickets, settings)
    with Traffic(server) as traffic:
        traffic.go_on()
        install_current(server.pg_config)
        assert all(map(has_replaced_library, traffic.pooled_pids()))
        traffic.go_on()
    assert server.connect().value("""
        SELECT default_version = installed_version FROM pg_available_extensions
        WHERE name = 'pg_snowflake'""")


def test_a_library_that_is_being_installed_can_always_be_loaded(fleet):
    installation = Installation(fleet).install()
    server = fleet.server(NOT_PRELOADED, pg_config=installation.pg_config)
    script = server.folder / "load.sql"
    script.write_text(LOAD_BOTH)
    with ThreadPoolExecutor() as pool:
        clients = pool.submit(server.run, "pgbench", "-nC", "-c", 4, "-T", 3, "-f", script)
        while not clients.done():
            installation.install()
        assert "number of transactions actually processed: 0" not in clients.result().stdout


def build_old_library(server):
    library, include = server.folder / "old_library.so", run(PG_CONFIG, "--includedir-server")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include}", f"-I{include}/..", "-o", library,
                    ROOT / "test/support/old_library.c"], check=True)
    return library


def test_the_entry_of_1_0_and_1_1_and_ours_exclude_each_other(fleet):
    server = fleet.server(NOT_PRELOADED)
    server.connect().execute("CREATE FUNCTION claim_entry() RETURNS void "
                             f"AS '{build_old_library(server)}' LANGUAGE C")
    connection = server.restart().connect()
    connection.execute("SELECT claim_entry()")
    assert_cannot_draw(connection)

    connection = server.restart().connect()
    connection.draw(SNOWFLAKE)
    with pytest.raises(errors.InternalError_, match="entry size is wrong|with different size"):
        connection.execute("SELECT claim_entry()")


def test_the_scripts_refuse_a_library_like_that_of_1_0_or_1_1_before_any_lock(release, fleet):
    server = release.server(fleet, PRELOADED)
    put_in_place(build_old_library(server), folders_of(server.pg_config)[0] / "pg_snowflake.so")
    holder, connection = server.restart().connect(), server.connect(options="-c lock_timeout=3s")
    install_current(server.pg_config)

    holder.execute("BEGIN; LOCK segment_attachment; SELECT FROM pg_namespace FOR UPDATE")
    assert_asks_for_restart(connection, UPDATE, "an earlier release")
    assert version_of(connection) == release.version
    assert_asks_for_restart(
        server.connect("template1"), "CREATE EXTENSION pg_snowflake", "an earlier release")
