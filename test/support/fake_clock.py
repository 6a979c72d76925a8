"""A server's wall clock, which fake_clock.c lets a test set."""

import ctypes
import functools
import mmap
import subprocess
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", f"{folder}/library",
                        Path(__file__).with_suffix(".c")], check=True)
        return Path(folder, "library").read_bytes()


def unix_seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=timezone.utc).timestamp()


class FakeClock:
    """Processes that are started with `environment` read this clock."""

    def __init__(self, folder):
        (folder / "clock.so").write_bytes(library())
        self.environment = {"LD_PRELOAD": str(folder / "clock.so"),
                            "FAKE_CLOCK_FILE": str(folder / "clock")}
        with open(folder / "clock", "w+b") as file:
            file.truncate(16)
            self.words = (ctypes.c_int64 * 2).from_buffer(mmap.mmap(file.fileno(), 16))

    def skip_monotonic(self, seconds):
        self.words[1] += seconds

    def set(self, specification):
        """Takes one of three forms.

        "-3600" or "+0"          runs that many seconds from the true time
        "2026-01-01 00:00:00"    stands still at that time in UTC
        "@2026-01-01 00:00:00"   runs on from that time
        """
        if specification[0] in "+-":
            seconds, is_frozen = float(specification), False
        elif specification[0] == "@":
            seconds, is_frozen = unix_seconds(specification[1:]) - time.time(), False
        else:
            seconds, is_frozen = unix_seconds(specification), True
        self.words[0] = 2 * round(seconds * 1e6) + is_frozen
