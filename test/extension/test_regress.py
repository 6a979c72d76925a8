"""Runs `make installcheck`, which is pg_regress and the isolation tester, on a new server."""

import subprocess
from pathlib import Path

from cluster import PG_CONFIG

ROOT = Path(__file__).resolve().parents[2]


def test_installcheck_passes_on_a_server_with_no_settings(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    result = subprocess.run(
        ["make", "-s", "installcheck", f"PG_CONFIG={PG_CONFIG}", "STORES="],
        cwd=ROOT, env=server.environment(), capture_output=True, text=True,
    )
    differences = [ROOT / "regression.diffs", ROOT / "output_iso" / "regression.diffs"]
    assert result.returncode == 0, result.stdout + result.stderr + "".join(
        path.read_text() for path in differences if path.exists()
    )
    assert "pg_snowflake" not in (server.data / "postgresql.auto.conf").read_text()
