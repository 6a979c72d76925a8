"""Every kind of key after a restore from a backup, under default settings."""

import shutil
import signal
import subprocess
import time

import pytest

from cluster import AS_SERVER, PG_CONFIG, PRELOADED, wait_until
from every_key import CRAMPED, Keys
from installation import run
from replication import recover


def test_no_key_repeats_after_point_in_time_recovery(fleet):
    server = fleet.server({**PRELOADED, "archive_mode": "on"})
    server.configure({"archive_command": f"cp %p {server.folder}/%f"})
    restored = fleet.blank({
        **PRELOADED, "restore_command": f"cp {server.folder}/%f %p",
        "recovery_target_name": "before", "recovery_target_action": "promote"}).copy_from(server)

    connection = server.connect()
    keys = Keys(connection)
    keys.insert(connection)
    connection.execute("SELECT pg_create_restore_point('before')")
    keys.insert_rows_to_lose(connection)
    last = connection.value("SELECT pg_walfile_name(pg_switch_wal() - 1)")
    wait_until((server.data / "pg_wal/archive_status" / f"{last}.done").exists, "the archiver")
    server.kill()
    keys.assert_survive_loss(recover(restored))


def test_no_key_repeats_after_a_start_from_an_old_base_backup(fleet):
    server = fleet.server()
    connection = server.connect()
    keys = Keys(connection)
    keys.insert(connection)
    restored = fleet.blank().copy_from(server)
    keys.insert_rows_to_lose(connection)
    server.kill()
    keys.assert_survive_loss(restored.start().connect())


class Pgbackrest:
    """Archives the WAL of a server that has archive_mode on, into that server's folder."""

    def __init__(self, server):
        self.server = server
        configuration = server.folder / "pgbackrest.conf"
        configuration.write_text(f"""[global]
            repo1-path={server.folder}/repository
            repo1-bundle=y
            lock-path={server.folder}
            spool-path={server.folder}
            log-level-file=off
            compress-type=lz4
            start-fast=y
            [main]
            pg1-path={server.data}
            pg1-socket-path={server.folder}
            pg1-port={server.port}
            pg1-user=postgres
            """.replace("    ", ""))
        self.command = ["pgbackrest", f"--config={configuration}", "--stanza=main"]
        self.run("stanza-create")
        server.configure({"archive_command": " ".join([*self.command, "archive-push", "%p"])})

    def run(self, *arguments):
        subprocess.run([*self.command, *arguments], cwd=self.server.folder, check=True,
                       env=self.server.environment(), **AS_SERVER)

    def restore(self, *options):
        """With archiving off, each restore chooses the same number for its timeline."""
        self.run("restore", "--archive-mode=off", *options)
        return recover(self.server)


@pytest.mark.skipif(
    not shutil.which("pgbackrest") or run(PG_CONFIG, "--version").split()[1] >= "16",
    reason="needs pgBackRest, and Debian's knows PostgreSQL up to 15")
def test_no_key_repeats_when_pgbackrest_restores_one_backup_again_and_again(fleet):
    server = fleet.server({**PRELOADED, "archive_mode": "on"})
    pgbackrest = Pgbackrest(server)
    connection = server.connect()
    keys = Keys(connection)
    keys.insert(connection)
    pgbackrest.run("backup", "--type=full")
    keys.insert_rows_to_lose(connection)
    server.stop(signal.SIGQUIT)  # so that the last WAL is not archived
    shutil.rmtree(server.data)
    keys.assert_survive_loss(pgbackrest.restore())

    # Only the time that has passed tells one restore from the next. A key that is short of room
    # has had its whole margin, so the backup has now missed more than that.
    for table in CRAMPED:
        del keys.given[table]
    for _ in range(2):
        server.stop(signal.SIGQUIT)
        time.sleep(1)
        keys.assert_survive_loss(pgbackrest.restore("--delta"))
    assert server.log().count("selected new timeline ID: 2") == 3
