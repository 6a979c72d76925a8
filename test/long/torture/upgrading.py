"""A site that begins on release 1.0, and follows docs/guides/upgrading.md between faults."""

import contextlib
import os

import psycopg

from cluster import server_folder, wait_until
from failovers import take_backup
from installation import ROOT
from loads import DATABASES
from releases import UPDATE, Release

# The built tree that PG_CONFIG's extension came from.
NEW_SOURCE = os.environ.get("PG_SNOWFLAKE_BUILD", ROOT)


class Upgrade:
    def __init__(self, site, stack):
        print("Building release 1.0", flush=True)
        self.site = site
        self.installation = Release(server_folder()).installation(stack)
        site.pg_config = self.installation.pg_config
        site.is_at_1_0 = True
        # Each step, after the share of the run that comes before it.
        self.steps = [(0.2, self.install_files), (0.25, self.restart), (0.3, self.update)]

    def due_step(self, progress):
        """A fault, or None."""
        if self.steps and progress >= self.steps[0][0]:
            return self.steps.pop(0)[1]
        return None

    def install_files(self, _site):
        self.installation.install(NEW_SOURCE)
        return "install the new files"

    def restart(self, site):
        site.standby.restart()
        site.primary.restart()
        return "restart on the new files"

    def update(self, site):
        def has_updated(database):
            with site.primary.connect(database) as connection, contextlib.suppress(
                    psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return connection.execute(UPDATE)

        for database in DATABASES:
            wait_until(lambda: has_updated(database), f"the update of {database}")
        # The server-wide ceiling knows nothing of what 1.0 issued.
        site.line_databases_up()
        with site.primary.connect() as connection:
            # The standby's client needs the new functions too.
            connection.execute("SET synchronous_commit = remote_apply")
            site.create_later_objects(connection)
        site.configure({"pg_snowflake.standby_ids": "on"})
        site.is_at_1_0 = False
        site.open()
        take_backup(site)
        return "update the extension"
