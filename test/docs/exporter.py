"""Scraping a server with Prometheus's PostgreSQL exporter, and running the alert rules on that."""

import contextlib
import http.client
import json
import subprocess
import tempfile

from cluster import wait_until
from installation import ROOT
from services import HOST, reserve_port

QUERIES = ROOT / "docs/monitoring/queries.yaml"
RULES = ROOT / "docs/monitoring/alerts.yaml"

# The exporter's own queries do not work on every version of PostgreSQL.
_ONLY_OUR_QUERIES = [
    f"--extend.query-path={QUERIES}", "--disable-default-metrics", "--disable-settings-metrics",
    "--no-collector.database", "--no-collector.bgwriter",
]

# Longer than any rule's "for".
_MINUTES = 20


def scrape(server, *flags, dbname="postgres"):
    """Each series and its value. Each call starts an exporter, so no result is a cached one."""
    source = f"user=prometheus host={server.folder} port={server.port} dbname={dbname}"
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        exporter = subprocess.Popen(
            ["prometheus-postgres-exporter", f"--web.listen-address={HOST}:{port}",
             *_ONLY_OUR_QUERIES, *flags], env={"DATA_SOURCE_NAME": source, "PATH": "/usr/bin"})
        try:
            page = wait_until(lambda: _read_metrics(exporter, port), "the exporter")
        finally:
            exporter.kill()
            exporter.wait()
    return dict(line.rsplit(" ", 1) for line in page.splitlines() if line.startswith("pg_"))


def _read_metrics(exporter, port):
    assert exporter.poll() is None, "the exporter has exited"
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
        try:
            connection.request("GET", "/metrics")
        except ConnectionRefusedError:
            return None
        response = connection.getresponse()
        page = response.read().decode()
    assert response.status == 200, page
    return page


def assert_firing(scrapes, alerts, **labels):
    """These alerts fire, with these labels, and no others, once each scrape has lasted a while."""
    minutes_each = _MINUTES // len(scrapes)
    series = [
        {"series": name,
         "values": " ".join(each.get(name, "_") for each in scrapes for _ in range(minutes_each))}
        for name in set().union(*scrapes)]
    matchers = "".join(f',{name}="{value}"' for name, value in labels.items())
    check = {
        "expr": f'group by ({",".join(["alertname", *labels])}) (ALERTS{{alertstate="firing"}})',
        "eval_time": f"{_MINUTES - 1}m",
        "exp_samples": [{"labels": f'{{alertname="Snowflake{alert}"{matchers}}}', "value": 1}
                        for alert in alerts],
    }
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"rule_files": [str(RULES)], "tests": [
            {"interval": "1m", "input_series": series, "promql_expr_test": [check]}]}, file)
        file.flush()
        result = subprocess.run(
            ["promtool", "test", "rules", file.name], capture_output=True, text=True)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}{scrapes}"
