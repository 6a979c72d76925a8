"""Private copies of PostgreSQL's files, into which a test installs what it likes."""

import os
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


class Installation:
    """A PostgreSQL without the extension. It lasts as long as `fleet`, and outlasts its servers.

    PostgreSQL finds its folders relative to its programs, so only those have to be real copies.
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

    def install(self, source=ROOT):
        make(source, self.pg_config, "install")
        return self

    def extension_files(self):
        return sorted(path.name for path in self.prefix.rglob("pg_snowflake*") if path.is_file())
