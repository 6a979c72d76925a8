"""Runs the programs under applications/, which know nothing of the extension.

Each is the same shop. It finds its database in the PG* variables, reads a command from each line
of its input, and answers with a line of JSON:

    migrate 1           creates the tables orders and items
    migrate 2           goes on to create refunds
    order NOTE          inserts an order and its item
    order_all NOTE...   the same in bulk
    refund_all NOTE...  inserts refunds in bulk
    load_fixtures       inserts order 5000 and item 5000, and sets the sequences to the highest keys
    reset               empties orders and items, and restarts their sequences
    drift               lists what the program's schema tool would change to reach migration 2

The inserts answer with the keys that the program was given, as {table: {note: key}}.
"""

import itertools
import json
import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

from cluster import bindir

APPLICATIONS = Path(__file__).resolve().with_name("applications")
FIXTURE_KEY = 5000

# Each program's folder and command, with Debian's packages and with the current releases.
FROM_DEBIAN = {
    "django": [sys.executable, "main.py"],
    "sqlalchemy": [sys.executable, "main.py"],
    "rails": ["ruby", "main.rb"],
    "pdo": ["php", "main.php"],
}
FROM_REGISTRIES = {
    "django": ["python", "main.py"],
    "sqlalchemy": ["python", "main.py"],
    "prisma": ["node", "main.mjs"],
    "drizzle": ["node", "main.mjs"],
    "typeorm": ["node", "main.mjs"],
    "hibernate": ["java", "Shop"],
}

# The folder in which scripts/test-clients has installed the current clients.
INSTALLED = os.environ.get("PG_SNOWFLAKE_INSTALLED_CLIENTS")
PROGRAMS = FROM_REGISTRIES if INSTALLED else FROM_DEBIAN

_note_numbers = itertools.count()


def new_notes(count):
    return [f"note{next(_note_numbers)}" for _ in range(count)]


class Application:
    """A running program. It works in a copy under `folder`, as some write their migrations."""

    def __init__(self, program, database, folder, variables):
        shutil.copytree(APPLICATIONS, folder)
        server = database.server
        path = [bindir(server.pg_config), os.environ["PATH"]]
        environment = {**server.environment(), "PGUSER": database.name,
                       "PGDATABASE": database.name, "HOME": str(folder), **variables}
        if INSTALLED:
            path.insert(0, f"{INSTALLED}/conda/bin")
            environment["CLASSPATH"] = f"{INSTALLED}/java:{INSTALLED}/java/*"
            (folder / "node_modules").symlink_to(f"{INSTALLED}/node_modules")
        environment["PATH"] = ":".join(map(str, path))

        self.folder = folder
        with open(folder / "errors", "w") as errors:
            self.process = subprocess.Popen(
                PROGRAMS[program], cwd=folder / program, env=environment, text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        answered, _, _ = select.select([self.process.stdout], [], [], 120)
        answer = self.process.stdout.readline() if answered else ""
        try:
            return json.loads(answer)
        except ValueError:
            errors = (self.folder / "errors").read_text()
            raise RuntimeError(f"{words[0]} failed:\n{answer}{errors}") from None

    def insert(self, command, count=1):
        """The keys that the program was given for `count` new rows in each table."""
        notes = new_notes(count)
        answer = self.ask(command, *notes)
        return {table: {note: int(keys[note]) for note in notes} for table, keys in answer.items()}
