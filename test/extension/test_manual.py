"""The manual's SQL runs, and what it points to exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def sql_blocks(page):
    blocks = re.findall(r"^```sql\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks
    return blocks


def run_blocks(server, blocks):
    """Each block gets a new connection, as the last one may have changed a setting."""
    return "".join(
        server.wait_ready().run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", input=block).stdout
        for block in blocks
    )


def test_the_readme_works_on_a_server_with_no_settings(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    run_blocks(server, sql_blocks("README.md"))
    connection = server.connect()
    assert connection.rows("SELECT snowflake_worker(id), item FROM orders") == [(1, "tea")]
    assert connection.column("SELECT id FROM tickets ORDER BY id") == [1, 2]
    assert connection.value(
        "INSERT INTO customers DEFAULT VALUES RETURNING snowflake_worker(id)") == 1


@pytest.mark.parametrize("page, expected", [
    ("docs/segments.md", "\n3|502\n"),
    ("docs/recipes.md", "\nhello\n"),
])
def test_a_pages_examples_run(fleet, page, expected):
    assert expected in run_blocks(fleet.server(), sql_blocks(page))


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
