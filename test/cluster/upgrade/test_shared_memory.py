"""A library that does not fit the running server's shared memory asks for a restart."""

import shutil

import pytest
from psycopg import errors

from drawing import SEGMENT, SNOWFLAKE, assert_rising
from installation import ROOT, Installation, make

NOT_PRELOADED = {"shared_preload_libraries": ""}
CHANGES = {
    "larger table": ("src/snowflake/counter_table.cpp", "+ 256 +", "+ 2560 +"),
    "smaller table": ("src/snowflake/counter_table.cpp", "+ 256 +", "+ 128 +"),
    "other version": ("src/extension/shared_layout.cpp", "version = ", "version = 100 + "),
}


def install_changed_library(installation, folder, change):
    """The copy has the checkout's objects, so only the changed file is compiled."""
    for name in "src", "scripts", "test":
        shutil.copytree(ROOT / name, folder / name)
    for name in ["Makefile", "pg_snowflake.control", "build/postgres.version", "build/stores.list",
                 "build/precompiled.h", "build/precompiled.h.gch"]:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    path, old, new = CHANGES[change]
    text = (folder / path).read_text()
    assert text.count(old) == 1
    (folder / path).write_text(text.replace(old, new))
    make(folder, installation.pg_config, "install")


def assert_refused_until_a_restart(server, installation, folder, change):
    running = server.connect()
    ids = running.draw(SNOWFLAKE)
    install_changed_library(installation, folder, change)

    newcomer = server.connect()
    for generator in SNOWFLAKE, SEGMENT:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="shared memory") as raised:
            newcomer.draw(generator)
        assert raised.value.diag.message_hint == "Restart the server."
    ids += running.draw(SNOWFLAKE)

    # The refused library has left nothing that is in the right one's way.
    installation.install()
    ids += server.connect().draw(SNOWFLAKE)
    installation.install(folder)
    assert_rising(ids + server.restart().connect().draw(SNOWFLAKE))


@pytest.mark.parametrize("change", CHANGES)
def test_a_library_with_another_layout_is_refused(fleet, tmp_path, change):
    installation = Installation(fleet).install()
    server = fleet.server(NOT_PRELOADED, pg_config=installation.pg_config)
    assert_refused_until_a_restart(server, installation, tmp_path, change)


def test_a_larger_library_is_refused_by_memory_that_1_0_made(release_1_0, fleet, tmp_path):
    server = release_1_0.server(fleet, NOT_PRELOADED)
    assert_refused_until_a_restart(server, server.installation, tmp_path, "larger table")
