"""Private copies of PostgreSQL's files, into which a test installs what it likes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from cluster import PG_CONFIG, server_folder

ROOT = Path(__file__).resolve().parents[2]

# The builds take nothing from the caller's git or make.
ENVIRONMENT = {
    "PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull,
}
QUICK_BUILD = "COPT=-O0 -g0"


def run(*command, cwd=None, **environment):
    result = subprocess.run(
        command, cwd=cwd, env={**ENVIRONMENT, **environment}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def make(source, pg_config, *arguments):
    """Builds the same store adapters as the checkout has, unless the arguments say otherwise."""
    stores = {"STORES": os.environ["STORES"]} if "STORES" in os.environ else {}
    run("make", "--jobs=2", f"PG_CONFIG={pg_config}", *arguments, cwd=source, **stores)


def move_conda_program(program, old_root, new_root):
    """Rewrites the absolute paths that conda puts into a program, each padded with NULs."""
    def moved(match):
        text = match[0].rstrip(b"\0").replace(bytes(old_root), bytes(new_root))
        return text.ljust(len(match[0]), b"\0") if len(text) < len(match[0]) else match[0]

    pattern = re.escape(bytes(old_root)) + rb"[^\0]*\0+"
    program.write_bytes(re.sub(pattern, moved, program.read_bytes()))


class Installation:
    """A PostgreSQL without the extension. `fleet` removes it after the servers that use it.

    PostgreSQL finds its folders relative to its programs, so only the programs are real copies.
    """

    def __init__(self, fleet, original=PG_CONFIG):
        self.prefix = server_folder()
        fleet.callback(shutil.rmtree, self.prefix)
        folders = run(original, "--bindir", "--pkglibdir", "--sharedir", "--includedir",
                      "--includedir-server").splitlines()
        for folder in folders:
            copy = Path(f"{self.prefix}{folder}")
            if not copy.exists():
                shutil.copytree(folder, copy,
                                ignore=shutil.ignore_patterns("pg_snowflake*", "bitcode"),
                                copy_function=shutil.copy if folder == folders[0] else os.symlink)
        self.pg_config = f"{self.prefix}{folders[0]}/pg_config"

        root = Path(folders[0]).parent
        if (root / "conda-meta").exists():
            for name in "pg_config", "postgres":
                move_conda_program(
                    Path(self.pg_config).with_name(name), root, Path(f"{self.prefix}{root}"))
        # If the copy still named the original's folders, `make install` would write there.
        for folder in run(self.pg_config, "--pkglibdir", "--sharedir").splitlines():
            assert Path(folder).is_relative_to(self.prefix)

    def install(self, source=ROOT):
        make(source, self.pg_config, "install")
        return self

    def extension_files(self):
        return sorted(path.name for path in self.prefix.rglob("pg_snowflake*") if path.is_file())
