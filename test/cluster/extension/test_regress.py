"""Runs `make installcheck`, which is pg_regress and the isolation tester, on a new server."""

from cluster import PRELOAD, SILENT_SETTINGS
from installation import ROOT


def test_installcheck_passes_on_a_server_with_no_settings(fleet):
    """Unless the library is preloaded, its connections also have a hostile caller's settings."""
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    server.installcheck(ROOT, None if PRELOAD else SILENT_SETTINGS)
    assert "pg_snowflake" not in (server.data / "postgresql.auto.conf").read_text()
