"""An application's server and database, and the steps of the guide for an existing application."""

import os
import subprocess
from pathlib import Path

import pytest
from psycopg import errors

from cluster import bindir
from drawing import is_snowflake_id, worker_id_of
from manual import create_extension, example

GUIDE = "docs/existing-tables.md"
HOST = "127.0.0.1"
HERE = Path(__file__).resolve().parent

# Where scripts/test-applications has put the applications.
INSTALLED = Path(os.environ["PG_SNOWFLAKE_APPLICATIONS"])
SHARE = INSTALLED / "debian/usr/share"


class Deployment:
    """The database "shop" belongs to the ordinary role "owner", who takes the steps that it may."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.url = f"postgres://owner@{HOST}:{server.port}/shop"
        server.connect().execute("CREATE ROLE owner LOGIN")

    def create_database(self):
        self.server.connect().execute("CREATE DATABASE shop OWNER owner")

    def environment(self, **variables):
        return {**self.server.environment(), "PGUSER": "owner", "PGDATABASE": "shop",
                "PATH": f"{bindir(self.server.pg_config)}:{os.environ['PATH']}",
                "HOME": str(self.folder), "TMPDIR": str(self.folder), **variables}

    def run(self, *command, input="", check=True, **variables):
        """Runs a program of the application, and returns all that it printed."""
        result = subprocess.run(
            list(map(str, command)), input=input, cwd=self.folder, text=True, timeout=300,
            env=self.environment(**variables), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert not check or result.returncode == 0, result.stdout
        return result.stdout

    def create_extension(self):
        """Also opens `db`, the owner's connection."""
        create_extension(self.server, "shop")
        self.db = self.server.connect("shop", "owner")

    def widen(self, arguments=""):
        assert self.db.column(f"SELECT ids.snowflake_widen({arguments})")

    def bind_all(self, arguments=""):
        self.db.execute(f"CALL ids.snowflake_bind_all({arguments})")
        assert self.bound()

    def refusal(self, arguments=""):
        """Why snowflake_bind_all() binds nothing."""
        before = self.bound()
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as refused:
            self.bind_all(arguments)
        assert self.bound() == before
        return str(refused.value)

    def bound(self):
        return set(self.db.column("SELECT seq::text FROM ids.snowflake_keys() "
                                  "WHERE bound AND generator = 'snowflake'"))

    def doctor(self):
        with self.server.connect("shop") as admin:
            return admin.rows("SELECT severity, object, problem FROM ids.snowflake_doctor()")

    def undo(self):
        example(GUIDE, "back => true").check(self.server, "shop", "owner")
        assert self.bound() == set()


def assert_snowflake_ids(keys):
    assert keys and all(is_snowflake_id(key) and worker_id_of(key) == 1 for key in keys), keys


def assert_small(keys):
    assert keys and all(0 < key < 10_000 for key in keys), keys
