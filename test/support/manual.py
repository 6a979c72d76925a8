"""Running the manual's examples.

An example is an `sql` block. A `text` block that follows it, before the next block of any kind,
is what psql prints for it, without the tags of commands. Long lines may be wrapped.

A page is named as a link names it. With an anchor, that is one section and its subsections.
"""

import re
import subprocess
from typing import NamedTuple

from cluster import bindir
from installation import ROOT

# What differs from one run to the next, and the padding that depends on it.
_VARYING = [
    (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(\+00|Z)?", "<time>"),
    (r"\b\d{14,}\b", "<id>"),
    (r"-{2,}", "-"),
]

SET_UP = "docs/getting-started.md#set-up"


class Example(NamedTuple):
    sql: str
    output: str | None
    search_path: str

    def check(self, server, dbname="postgres", user="postgres"):
        """Runs it in a new connection. It must print what the page shows, and no other error."""
        printed = subprocess.run(
            [bindir(server.pg_config) / "psql", "-Xq", "-v", "SHOW_CONTEXT=never", dbname, user],
            input=f"SET search_path = {self.search_path};\n{self.sql}",
            env=server.wait_ready().environment(), text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True).stdout
        report = f"{self.sql}\nprinted:\n\n{printed}"
        if self.output is None:
            assert "ERROR:" not in printed, report
        else:
            assert _lasting_part(printed) == _lasting_part(self.output), report
        return printed


def _lasting_part(output):
    for pattern, replacement in _VARYING:
        output = re.sub(pattern, replacement, output)
    return output.split()


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def text_of(page):
    path, _, anchor = str(page).partition("#")
    text = (ROOT / path).read_text()
    if not anchor:
        return text
    [heading] = [each for each in re.finditer(r"^(#+) (.*)", text, re.M)
                 if anchor_of(each[2]) == anchor]
    return re.split(rf"^#{{1,{len(heading[1])}}} ", text[heading.end():], flags=re.M)[0]


def table_rows(page):
    """The cells of each row in the page's tables, without the headers."""
    lines = re.sub(r"^\|.*\n\| -.*\n", "", text_of(page), flags=re.M).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]
    assert rows
    return rows


def _blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.M | re.S)


def code_blocks(page, language="sql"):
    blocks = [text for kind, text in _blocks(page) if kind == language]
    assert blocks
    return blocks


def examples(page):
    """They find the schema `ids` only if their page tells the reader to put it on the path."""
    whole_page = text_of(str(page).partition("#")[0])
    is_told = re.search(r"on\s+the\s+`search_path`\.|^SET search_path", whole_page, re.M)
    blocks = _blocks(page)
    found = [Example(text, next_text if next_kind == "text" else None,
                     "public, ids" if is_told else "DEFAULT")
             for (kind, text), (next_kind, next_text) in zip(blocks, [*blocks[1:], ("", "")])
             if kind == "sql"]
    assert found
    return found


def example(page, words):
    """The page's one example that has these words."""
    [found] = [each for each in examples(page) if words in each.sql]
    return found


def check_examples(server, selection, **login):
    for each in selection:
        each.check(server, **login)


def add_settings(server, text):
    with open(server.data / "postgresql.auto.conf", "a") as file:
        file.write(text)


def create_extension(server, dbname="postgres"):
    """As the manual does, in the schema `ids`."""
    example(SET_UP, "CREATE EXTENSION").check(server, dbname)


def check_readme(server, readme="README.md"):
    """Follows it on a server that has a data folder and no settings, and is not running."""
    add_settings(server, *code_blocks(readme, "ini"))
    db = server.start().connect()
    db.execute("CREATE TABLE customers (id bigserial PRIMARY KEY)")
    new_table, binding = examples(readme)
    new_table.check(server)
    assert "(0 rows)" in binding.check(server)
    db.execute("INSERT INTO customers DEFAULT VALUES")
    for table in "orders", "customers":
        assert db.column(f"SELECT ids.snowflake_worker(id) FROM {table}") == [1]
    return db
