"""DAViCal, a calendar server that keeps much of its logic in triggers, rules and functions."""

import base64
import contextlib
import http.client
import socket
import subprocess

import pytest
from psycopg import errors

from cluster import free_port, wait_until
from deployment import HOST, SHARE, assert_small, assert_snowflake_ids

DBA = SHARE / "davical/dba"
EVENT = """BEGIN:VCALENDAR
VERSION:2.0
PRODID:test
BEGIN:VEVENT
UID:{0}
DTSTAMP:20260101T000000Z
DTSTART:20260102T100000Z
DTEND:20260102T110000Z
SUMMARY:{0}
END:VEVENT
END:VCALENDAR
"""
SYNC = """<sync-collection xmlns="DAV:"><sync-token>{}</sync-token><sync-level>1</sync-level>
<prop><getetag/></prop></sync-collection>"""


class Davical:
    def __init__(self, site, port):
        self.site, self.port = site, port
        self.visitors = 0
        self.db = site.server.connect("shop", "owner")

    def request(self, method, path, body="", kind="application/xml"):
        login = base64.b64encode(b"admin:secret").decode()
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as web:
            web.request(method, f"/caldav.php{path}", body,
                        {"Authorization": f"Basic {login}", "Content-Type": kind})
            response = web.getresponse()
            text = response.read().decode()
        assert response.status < 300, text + (self.site.folder / "log").read_text()
        return text

    def use(self):
        """Makes a calendar, adds an event, and finds that as a change since the last look."""
        self.visitors += 1
        name = f"visit{self.visitors}"
        calendar = f"/admin/{name}/"
        self.request("MKCALENDAR", calendar)
        token = self.request("REPORT", calendar, SYNC.format("")).split("sync-token>")[1][:-2]
        self.request("PUT", f"{calendar}event.ics", EVENT.format(name), "text/calendar")
        assert f"SUMMARY:{name}" in self.request("GET", f"{calendar}event.ics")
        assert "event.ics" in self.request("REPORT", calendar, SYNC.format(token))
        [keys] = self.db.rows(
            "SELECT collection_id, dav_id FROM calendar_item WHERE summary = %s", [name])
        return keys

    def upgrade(self):
        return self.site.run(DBA / "update-davical-database", "--dbname=shop", "--dbuser=owner",
                             "--appuser=app")


@pytest.fixture
def davical(site):
    site.run(DBA / "create-database.sh", "shop", "secret", "owner", "app",
             PGUSER="postgres", PGDATABASE="postgres")
    # DAViCal looks for its settings beside its code, after it has looked in /etc/davical.
    site.run("cp", "--recursive", SHARE / "davical", SHARE / "awl", ".")
    (site.folder / "davical/config").mkdir()
    (site.folder / "davical/config/config.php").write_text(f"""<?php
        $c->metrics_style = 'counters';
        $c->pg_connect[] = 'dbname=shop host={HOST} port={site.server.port} user=app';""")

    port = free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with open(site.folder / "log", "w") as log:
        web = subprocess.Popen(["php", "-S", f"{HOST}:{port}"], cwd=site.folder / "davical/htdocs",
                               env=site.environment(PGUSER="app"), stdout=log, stderr=log)
    try:
        wait_until(listens, "the web server")
        yield Davical(site, port)
    finally:
        web.kill()
        web.wait()


def test_davical_gets_snowflake_ids_in_its_bigint_keys_and_keeps_its_counters(site, davical):
    assert_small(davical.use())
    site.create_extension()
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"usr_is_role\(bigint"):
        site.widen()
    # The guess is right, but DAViCal never calls this function.
    assert "collections_within" in site.refusal()
    assert_small(davical.use())

    site.bind_all("force => true")
    assert site.bound() == {"dav_id_seq"}
    assert site.doctor() == []
    assert_snowflake_ids(davical.use())
    assert "CalDAV functions updated" in davical.upgrade()
    assert_snowflake_ids(davical.use())
    assert site.db.value("SELECT last_value FROM metrics_count_put") == 4

    site.undo()
    assert_small(davical.use())
