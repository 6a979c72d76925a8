"""The manual's monitoring, with the real exporter and Prometheus's own test of rules."""

import contextlib
import http.client
import json
import re
import subprocess

import pytest
import yaml

from cluster import wait_until
from doctoring import healthy_server, patient  # noqa: F401
from installation import ROOT
from leasing import configure
from manual import code_blocks, create_extension, example
from services import HOST, reserve_port

PAGE = "docs/operations.md"
EXPORTER = ROOT / "docs/monitoring/exporter.yaml"
RULES = ROOT / "docs/monitoring/alerts.yaml"
DOCTOR = "sql_pg_snowflake_doctor"
FULL_KEY = "CREATE TABLE orders (id serial); SELECT setval('orders_id_seq', 2000000000);"


class Exporter:
    def __init__(self, port):
        self.port = port

    def scrape(self):
        """Each series and its value, as Prometheus would store them."""
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            try:
                connection.request("GET", "/metrics")
            except ConnectionRefusedError:
                return {}
            page = connection.getresponse().read().decode()
        return {'up{job="pg_snowflake"}': "1",
                **dict(line.rsplit(" ", 1) for line in page.splitlines() if line[:4] == "sql_")}

    def await_series(self, pattern):
        def look():
            samples = self.scrape()
            return any(re.search(pattern, " ".join(each)) for each in samples.items()) and samples

        return wait_until(look, pattern)


@pytest.fixture
def export(tmp_path):
    """Starts an exporter for a database, with the manual's file and a short interval."""
    with contextlib.ExitStack() as stack:
        def start(server, dbname):
            configuration = yaml.safe_load(EXPORTER.read_text())
            [job] = configuration["jobs"]
            [url] = job["connections"]
            job.update(interval="100ms", connections=[url.replace(
                "localhost:5432/shop?", f"/{dbname}?host={server.folder}&port={server.port}&")])
            (tmp_path / "exporter.yaml").write_text(yaml.dump(configuration))
            port = stack.enter_context(reserve_port()).getsockname()[1]
            process = stack.enter_context(subprocess.Popen(
                ["/usr/bin/prometheus-sql-exporter", "-config.file", tmp_path / "exporter.yaml",
                 "-web.listen-address", f"{HOST}:{port}"], env={}))
            stack.callback(process.kill)
            return Exporter(port)

        yield start


def working(scrape, minutes):
    """A scrape for each minute, from an exporter that goes on getting this result."""
    return [{name: str(float(value) + 60 * minute) if name.startswith(DOCTOR) else value
             for name, value in scrape.items()} for minute in range(minutes)]


def assert_firing(folder, *cases):
    """A case is a scrape for each minute, and the alerts that fire in the last five of those."""
    tests = [{
        "interval": "1m",
        "input_series": [
            {"series": name, "values": " ".join(each.get(name, "stale") for each in scrapes)}
            for name in set().union(*scrapes)],
        "promql_expr_test": [{
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="Snowflake{alert}"}}', "value": 1}
                            for alert in alerts],
        } for minute in range(len(scrapes) - 5, len(scrapes))],
    } for scrapes, alerts in cases]
    (folder / "tests.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", folder / "tests.json"], check=True)


def test_one_failed_call_changes_no_alert_and_lasting_failure_fires_one(
        patient, export, tmp_path):  # noqa: F811
    configure(patient.server, worker_id=None)
    patient.run("CREATE SEQUENCE s; SELECT segment_nextval('s')")
    exporter = export(patient.server, patient.dbname)
    healthy = exporter.await_series(DOCTOR)

    patient.run(FULL_KEY)
    near_limit = exporter.await_series("nears its limit")
    db = patient.connect()
    with db.transaction():
        db.execute("ALTER SEQUENCE s RESTART 5")
        unchecked = exporter.await_series("was not checked")
    exporter.await_series("nears its limit")
    with db.transaction():
        db.execute("LOCK pg_seclabel")
        failed = exporter.await_series("last_scrape_failed.* 1$")
    assert "nears its limit" in str(failed)

    assert_firing(
        tmp_path, (working(healthy, 20), []),
        (working(healthy, 17) + [unchecked] + working(healthy, 2), []),
        *[(working(near_limit, 17) + [once] + working(near_limit, 2), ["KeyNearLimit"])
          for once in (unchecked, failed)],
        ([failed] * 20, ["KeyNearLimit", "NotMonitored"]),
        (working(unchecked, 20), ["NotMonitored"]),
        ([healthy] * 20, ["NotMonitored"]),  # a call that hangs
        ([{'up{job="pg_snowflake"}': "0"}] * 20, ["NotMonitored"]))


def test_a_database_is_reported_until_the_role_finds_the_doctor(fleet, export, tmp_path):
    server = fleet.server()
    example(PAGE, "CREATE ROLE").check(server)
    server.connect().execute("CREATE DATABASE shop")
    server.connect("shop").execute(FULL_KEY)
    exporter = export(server, "shop")
    never_reached = exporter.await_series("last_scrape_failed.* 1$")

    create_extension(server, "shop")
    example(PAGE, "\\x").check(server, "shop", "prometheus")
    server.configure({"fsync": "off"})
    found = exporter.await_series("is off")
    assert_firing(tmp_path, ([never_reached] * 20, ["NotMonitored"]),
                  (working(found, 20), ["KeyNearLimit", "Problem"]))


def test_the_rules_have_the_doctors_words():
    texts = [path.read_text() for path in ROOT.glob("src/**/*.sql")]
    source = "".join(text for text in texts if "FUNCTION doctor_" in text)
    said = set(re.findall(r"'((?:has|is|was|can|cannot|[a-z]+s|will|may) [^':%\n]+): ",
                          source.replace("''", "\0")))
    said = {phrase.replace("\0", "'") for phrase in said}
    matched = set("|".join(re.findall(r'problem!?=~?"(.+?)"', RULES.read_text())).split("|"))
    assert matched < said


def test_prometheus_accepts_the_pages_configuration(tmp_path):
    [configuration] = code_blocks(PAGE, "yaml")
    (tmp_path / "prometheus.yml").write_text(configuration)
    (tmp_path / "pg_snowflake_alerts.yaml").symlink_to(RULES)
    subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], check=True)
