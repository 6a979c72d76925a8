"""Roundcube, whose integer keys have defaults such as nextval('users_seq'::text)."""

import json
import shutil

from deployment import HERE, HOST, INSTALLED, SHARE, assert_small, assert_snowflake_ids


class Roundcube:
    def __init__(self, site):
        self.site = site
        self.visitors = 0
        for name in "program", "SQL", "plugins":
            (site.folder / name).symlink_to(SHARE / "roundcube" / name)
        shutil.copytree(INSTALLED / "debian/etc/roundcube", site.folder / "config")
        (site.folder / "config/config.inc.php").write_text(f"""<?php
            $config['db_dsnw'] = 'pgsql://owner@{HOST}:{site.server.port}/shop';
            $config['log_driver'] = 'stdout';
            $config['plugins'] = [];""")
        site.create_database()
        self.run("install")

    def run(self, *arguments, check=True):
        folder = self.site.folder
        return self.site.run("php", HERE / "roundcube.php", folder, *arguments, check=check)

    def use(self):
        self.visitors += 1
        return json.loads(self.run("use", f"user{self.visitors}"))

    def go_back_to_1_5(self):
        """Debian has only the schema of 1.6, which is that of 1.5 and one more table."""
        self.site.db.execute("""
            DROP TABLE responses; DROP SEQUENCE responses_seq;
            UPDATE system SET value = '2020122900' WHERE name = 'roundcube-version'""")


def test_roundcube_is_widened_bound_and_taken_back(site):
    roundcube = Roundcube(site)
    assert_small(roundcube.use().values())
    site.create_extension()
    site.db.execute("CALL ids.snowflake_bind_all()")
    assert site.bound() == set(), "integer keys have no room"
    assert_small(roundcube.use().values())

    site.widen()
    site.bind_all()
    assert site.doctor() == []
    assert_snowflake_ids(roundcube.use().values())
    roundcube.run("upgrade")
    assert_snowflake_ids(roundcube.use().values())

    site.undo()
    assert_small(roundcube.use().values())


def test_an_upgrade_that_references_a_bound_key_as_integer_is_refused_and_can_be_done_unbound(site):
    roundcube = Roundcube(site)
    site.create_extension()
    roundcube.go_back_to_1_5()
    site.widen()
    site.bind_all()
    assert_snowflake_ids(roundcube.use().values())

    refused = roundcube.run("upgrade", check=False)
    assert "[FAILED]" in refused and "responses.user_id" in refused, refused
    assert_snowflake_ids(roundcube.use().values())

    site.undo()
    # The script has no transaction, and so has left its first statement's sequence.
    site.db.execute("DROP SEQUENCE responses_seq")
    assert "2022081200)... [OK]" in roundcube.run("upgrade")
    site.widen()
    site.bind_all()
    assert site.doctor() == []
    keys = roundcube.use()
    assert "response" in keys
    assert_snowflake_ids(keys.values())
