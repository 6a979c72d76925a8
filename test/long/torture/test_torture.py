"""The fault run cleans up when it is stopped, and keeps its evidence when it fails."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import send_signal, server_folder, wait_until
from installation import ROOT


def processes_in(folder):
    """The title of each process that works in `folder`, as servers and the store do, by pid."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "cwd").startswith(f"{folder}/"):
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


@pytest.fixture
def folder():
    made = server_folder()
    yield made
    for pid in processes_in(made):
        send_signal(pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(made), "what the run left to die")
    shutil.rmtree(made)


@pytest.fixture
def run(folder):
    """A run whose clients are drawing."""
    with subprocess.Popen(
            ["env", "--default-signal", sys.executable, ROOT / "test/long/torture/torture.py",
             "--seconds", "60", "--seed", "1"],
            env={**os.environ, "TMPDIR": str(folder), "PYTHONPATH": str(ROOT / "test/support")},
            stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "The clients are drawing\n" in process.stdout
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
@pytest.mark.slow
def test_a_stopped_run_leaves_no_process_and_no_folder(run, folder, name):
    assert processes_in(folder)
    run.send_signal(signal.Signals[name])
    status = run.wait(30)
    assert processes_in(folder) == {}
    assert list(folder.iterdir()) == []
    assert status == 128 + signal.Signals[name]


def test_an_aborted_backend_fails_the_run_which_keeps_its_logs_and_core(run, folder):
    def has_noticed():
        # A fault may kill a server before it has logged the abort.
        for pid, title in processes_in(folder).items():
            if title.startswith("postgres: postgres other"):
                send_signal(pid, signal.SIGABRT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return run.wait(3) is not None

    wait_until(has_noticed, "the run to fail", timeout=45)
    assert run.returncode == 1
    kept = Path(re.search(r"core files are in (.*)", run.stdout.read())[1])
    assert list(folder.iterdir()) == [kept]
    assert processes_in(folder) == {}
    assert any("terminated by signal 6" in log.read_text() for log in kept.glob("*st-*.log"))

    if (Path("/proc/sys/kernel/core_pattern").read_text().startswith("core")
            and resource.getrlimit(resource.RLIMIT_CORE)[1] != 0):
        assert list(kept.glob("*.core*")) and list(kept.glob("*.programs/pg_snowflake.so"))
