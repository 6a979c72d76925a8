"""Runs `make installcheck`, which is pg_regress and the isolation tester, on a new server."""

from cluster import SILENT_SETTINGS
from installation import ROOT


def test_installcheck_passes_on_a_server_with_no_settings_and_under_odd_ones(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    server.installcheck(ROOT)
    assert "pg_snowflake" not in (server.data / "postgresql.auto.conf").read_text()
    server.installcheck(ROOT, SILENT_SETTINGS)
