"""Asking snowflake_doctor(), and pasting its remedies."""

import itertools
from typing import NamedTuple

import pytest

from cluster import PRELOADED, Fleet, wait_until

_database_numbers = itertools.count()


class Finding(NamedTuple):
    severity: str
    object: str
    problem: str
    remedy: str

    @property
    def summary(self):
        return self.severity, self.object, self.problem.partition(":")[0]


class Patient:
    """One database. The doctor is called by a role that has only pg_monitor, and may not write."""

    def __init__(self, server, dbname="postgres", schema="public"):
        self.server, self.dbname, self.schema = server, dbname, schema

    def connect(self, user="postgres", **options):
        return self.server.connect(self.dbname, user, **options)

    def run(self, script):
        """Runs it in psql, as a superuser."""
        return self.server.run_script(script, "-At", "-d", self.dbname).stdout

    def findings(self, user="prometheus"):
        with self.connect(user, options="-c default_transaction_read_only=on") as connection:
            return [Finding(*row)
                    for row in connection.rows(f"SELECT * FROM {self.schema}.snowflake_doctor()")]

    def assert_finds(self, *summaries):
        findings = self.findings()
        assert [finding.summary for finding in findings] == list(summaries), findings
        return findings

    def await_findings(self, *summaries):
        def look():
            findings = self.findings()
            return [finding.summary for finding in findings] == list(summaries) and [findings]

        return wait_until(look, f"the doctor to find {summaries}")[0]

    def assert_cures(self, *summaries, patiently=False):
        """The doctor finds exactly these, and nothing once its remedies have been pasted.

        On a busy machine a source may miss the doctor's deadline, so a test with one is patient.
        """
        find = self.await_findings if patiently else self.assert_finds
        findings = find(*summaries)
        remedies = [finding.remedy for finding in findings]
        settings = [remedy for remedy in remedies if remedy.startswith("ALTER SYSTEM")]
        self.run("\n".join(["SET search_path = '';", *(r for r in remedies if r not in settings)]))
        for remedy in settings:  # as one string, as a driver sends it
            with self.connect() as connection:
                if "LOAD 'pg_snowflake'" in remedy:
                    connection.execute("LOAD 'pg_snowflake'")
                connection.execute(remedy)
        if any("pg_reload_conf" in remedy for remedy in remedies):
            self.server.configure({})
        find()
        return findings


def monitored(server):
    with server.connect() as connection:
        connection.execute("CREATE ROLE prometheus LOGIN IN ROLE pg_monitor")
    return Patient(server)


@pytest.fixture(scope="session")
def healthy_server():
    """Unlike the other shared servers, it both preloads the library and has fsync on."""
    with Fleet() as fleet:
        yield monitored(fleet.server({**PRELOADED, "autovacuum": "off"})).server


@pytest.fixture
def patient(healthy_server):
    """A new database. Afterwards, the server's settings are as they were."""
    name = f"patient{next(_database_numbers)}"
    healthy_server.copy_database(name).close()
    settings = dict(healthy_server.settings)
    yield Patient(healthy_server, name)
    with healthy_server.connect() as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    altered = healthy_server.data / "postgresql.auto.conf"
    altered.chmod(0o600)
    altered.write_text("")
    healthy_server.settings = settings
    healthy_server.configure({})
