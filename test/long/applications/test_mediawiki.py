"""MediaWiki, which declares no foreign keys, through its maintenance scripts."""

import time

from deployment import HOST, SHARE, assert_small, assert_snowflake_ids
from manual import example


class MediaWiki:
    def __init__(self, site):
        self.site = site
        self.visitors = 0
        site.create_database()
        self.run("install", "--dbtype=postgres", f"--dbserver={HOST}",
                 f"--dbport={site.server.port}", "--dbname=shop", "--dbuser=owner",
                 "--dbpass=unused", f"--confpath={site.folder}", f"--server=http://{HOST}",
                 "--pass=a long password", "Wiki", "Admin")
        with open(site.folder / "LocalSettings.php", "a") as settings:
            settings.write("$wgEnableEmail = $wgPingback = false;\n")
        self.db = site.server.connect("shop", "owner", options="-c search_path=mediawiki")

    def run(self, script, *arguments, **options):
        return self.site.run(
            "php", SHARE / f"mediawiki/maintenance/{script}.php", *arguments,
            MW_CONFIG_FILE=str(self.site.folder / "LocalSettings.php"), **options)

    def use(self):
        """Signs up, writes and edits a page, moves it, and deletes and restores it."""
        self.visitors += 1
        user, draft, title = (f"{word}{self.visitors}" for word in ("User", "Draft", "Page"))
        self.run("createAndPromote", "--sysop", user, "a long password")
        text = f"See [[Main Page]] and {{{{Box{title}}}}}. [[Category:{title}]]"
        for each in "Hello", text:
            self.run("edit", f"--user={user}", f"--summary=On {title}", draft, input=each)
            time.sleep(1)  # a restored page's revisions are ordered only by their whole seconds
        self.run("moveBatch", f"--u={user}", input=f"{draft}|{title}\n")
        self.run("runJobs")
        assert self.run("getText", title).strip() == text
        assert self.run("getText", draft).strip() == f"#REDIRECT [[{title}]]"

        [keys] = self.db.rows("""
            SELECT DISTINCT page_id, rev_id, actor_id, actor_user, cat_id
            FROM page JOIN revision ON rev_id = page_latest AND rev_page = page_id
                JOIN actor ON actor_id = rev_actor
                JOIN pagelinks ON pl_from = page_id
                JOIN categorylinks ON cl_from = page_id JOIN category ON cat_title = cl_to
            WHERE page_title = %s AND actor_name = %s""", [title, user])
        self.run("deleteBatch", f"--u={user}", input=f"{title}\n")
        self.run("undelete", f"--user={user}", title)
        assert self.run("getText", title).strip() == text
        return keys


def test_mediawiki_is_refused_until_every_integer_is_wide(site):
    wiki = MediaWiki(site)
    assert_small(wiki.use())
    # Only the first update steps from the lowest key to the highest.
    wiki.run("update", "--quick")
    site.create_extension()
    site.widen()
    assert "force" in site.refusal()
    assert_small(wiki.use())

    site.widen("all_integers => true")
    site.bind_all()
    assert site.doctor() == []
    assert_snowflake_ids(wiki.use())

    # The update makes two keys integer again.
    refused = wiki.run("update", "--quick", check=False)
    assert "slot_roles.role_id has type integer" in refused, refused
    assert_snowflake_ids(wiki.use())
    example("docs/frameworks.md", "slot_roles").check(site.server, "shop", "owner")
    wiki.run("update", "--quick")
    assert site.doctor() == []
    assert_snowflake_ids(wiki.use())

    site.undo()
    wiki.run("update", "--quick")
    assert_small(wiki.use())
