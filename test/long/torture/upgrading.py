"""A site that begins on the previous release, and follows docs/upgrading.md."""

import contextlib

import psycopg

from cluster import server_folder, wait_until
from loads import DATABASES
from releases import OLD_BUILDS, PREVIOUS, UPDATE, Release, install_current


class Upgrade:
    def __init__(self, site, stack):
        print(f"Building release {PREVIOUS}", flush=True)
        self.site = site
        release = Release(PREVIOUS, OLD_BUILDS or server_folder(), is_real=True)
        site.pg_config = release.installation(stack).pg_config
        site.runs_old_release = True
        # Each step, after the share of the run that comes before it.
        self.steps = [(0.2, self.install_files), (0.25, self.restart), (0.3, self.update)]

    def due_step(self, progress):
        """A fault, or None."""
        if self.steps and progress >= self.steps[0][0]:
            return self.steps.pop(0)[1]
        return None

    def install_files(self, site):
        install_current(site.pg_config)
        return "install the new files"

    def restart(self, site):
        site.standby.restart()
        site.primary.restart()
        site.runs_old_release = False
        return "restart on the new files"

    def update(self, site):
        def has_updated(database):
            with site.primary.connect(database) as connection, contextlib.suppress(
                    psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return connection.execute(UPDATE)

        for database in DATABASES:
            wait_until(lambda: has_updated(database), f"the update of {database}")
        return "update the extension"
