"""The manual's SQL runs, and what it points to exists."""

import re

import pytest

from installation import ROOT
from manual import code_blocks, run_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_works_on_a_server_with_no_settings(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    run_blocks(server, code_blocks("README.md")[:2])
    connection = server.connect()
    assert connection.rows("SELECT snowflake_worker(id), item FROM orders") == [(1, "tea")]
    assert connection.column("SELECT id FROM tickets ORDER BY id") == [1, 2]


@pytest.mark.parametrize("page, expected", [
    ("docs/segments.md", "\n3|502\n"),
    ("docs/recipes.md", "\nhello\n"),
])
def test_a_pages_examples_run(fleet, page, expected):
    assert expected in run_blocks(fleet.server(), code_blocks(page))


def test_every_test_that_the_manual_cites_exists():
    sources = {path: path.read_text() for path in ROOT.glob("test/*/test_*.py")}
    known = {path.stem for path in sources}
    known.update(re.findall(r"^def (test_\w+)", "".join(sources.values()), re.M))
    cited = {name for page in PAGES for name in re.findall(r"`(test_\w+)", page.read_text())}
    assert cited and cited - known == set()


def test_every_link_in_the_manual_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            headings = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                        for heading in re.findall(r"^#+ (.*)", text, re.M)]
            assert not anchor or anchor in headings, f"{page.name}: {path}#{anchor}"
