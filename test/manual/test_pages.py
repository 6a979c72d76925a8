"""The manual's SQL runs, and what it points to exists."""

import re

import pytest

from binding import PRELOADED
from installation import ROOT
from manual import code_blocks, run_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_readme_works_on_a_server_with_no_settings(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    run_blocks(server, code_blocks("README.md")[1:])
    connection = server.connect()
    assert connection.rows("SELECT snowflake_worker(id), item FROM orders") == [(1, "tea")]
    assert connection.column("SELECT id FROM tickets ORDER BY id") == [1, 2]


def test_the_readme_binds_an_existing_table_and_leaves_its_schema_alone(fleet):
    [settings] = code_blocks("README.md", "ini")
    server = fleet.blank({"pg_snowflake.worker_id": None}).init()
    (server.data / "postgresql.auto.conf").write_text(settings)
    db = server.start().connect()
    db.execute("CREATE TABLE customers (id bigserial PRIMARY KEY, name text)")
    relations = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    before = set(db.column(relations))
    run_blocks(server, code_blocks("README.md")[:1])
    assert set(db.column(relations)) == before
    assert db.column("SELECT ids.snowflake_worker(id) FROM customers") == [1]


def test_the_examples_of_binding_run(fleet):
    server = fleet.server(PRELOADED)
    server.connect().execute("CREATE TABLE old (id bigserial)")
    run_blocks(server, code_blocks("docs/binding.md"))
    assert server.connect().column("SELECT seq::text FROM snowflake_keys() WHERE bound") == [
        "items_id_seq", "old_id_seq", "orders_id_seq"]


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
