"""A copy of a stopped server's data directory is a takeover, and the directory itself is none."""

import subprocess

import pytest

from cluster import AS_SERVER, NOT_PRELOADED, PRELOADED, Fleet
from every_key import Keys

# Without this option, rsync takes a file that has changed within a second for unchanged.
RSYNC = "rsync -a --delete --modify-window=-1"

# How to save the directory, and how to put the saved one in its place.
COPIES = {
    "cp_a": ("cp -a data saved", "rm -r data && mv saved data"),
    "cp_r": ("cp -r data saved", "rm -r data && mv saved data"),
    "tar": ("tar -cf saved data", "rm -r data && tar -xf saved"),
    "rm_and_cp": ("cp -a data saved", "rm -r data/* && cp -a saved/. data"),
    "cp_over_the_files": ("cp -a data saved", "cp -a saved/. data"),
    "rsync": ("cp -a data saved", f"{RSYNC} saved/ data"),
    "rsync_inplace": ("cp -a data saved", f"{RSYNC} --inplace saved/ data"),
}


def shell(server, command):
    subprocess.run(command, shell=True, cwd=server.folder, check=True, **AS_SERVER)


@pytest.fixture(scope="module")
def copied_server():
    with Fleet() as fleet:
        yield fleet.server(PRELOADED)


@pytest.mark.parametrize("method", COPIES)
def test_no_key_repeats_on_a_copy_that_takes_the_directory_s_place(copied_server, method):
    server, (save, put_back) = copied_server, COPIES[method]
    own_schema = {"options": f"-c search_path={method},public"}
    connection = server.connect(**own_schema)
    connection.execute(f"CREATE SCHEMA {method}")
    keys = Keys(connection)
    keys.insert(connection)

    server.stop()
    shell(server, f"rm -rf saved && {save}")
    keys.insert_rows_to_lose(server.start().connect(**own_schema))
    server.stop()
    shell(server, put_back)
    keys.assert_survive_loss(server.start().connect(**own_schema))


@pytest.mark.parametrize("settings", [PRELOADED, NOT_PRELOADED], ids=["preloaded", "not_preloaded"])
def test_no_key_repeats_on_a_copy_from_before_the_first_draw(fleet, settings):
    server = fleet.server(settings)
    keys = Keys(server.connect())
    server.stop()
    copy = fleet.blank(settings).copy_data(server.data)
    keys.insert_rows_to_lose(server.start().connect())
    server.kill()
    keys.assert_survive_loss(copy.start().connect())


def test_nothing_skips_while_the_directory_stays_the_same(fleet):
    server = fleet.server(PRELOADED)
    keys = Keys(server.connect())
    assert keys.insert(server.connect())["unbound_bigint"] == [1, 2, 3]

    keys.assert_no_skip(server.restart().connect())
    server.kill()
    keys.assert_no_skip(server.start().connect())

    server.stop()
    shell(server, 'chown -R "$(id -u):$(id -g)" data && chmod -R g+rX data')
    keys.assert_no_skip(server.start().connect())

    server.stop()
    server.data = server.data.rename(server.folder / "moved")
    keys.assert_no_skip(server.start().connect())
