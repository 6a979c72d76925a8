"""Running the manual's examples.

An example is an `sql` block. A `text` block that follows it, before the next block of any kind,
is what psql prints for it, without the tags of commands.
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
    (r" +", " "),
]


class Example(NamedTuple):
    sql: str
    output: str | None

    def check(self, server, dbname="postgres", user="postgres"):
        """Runs it in a new connection. It must print what the page shows, and no other error."""
        printed = subprocess.run(
            [bindir(server.pg_config) / "psql", "-Xq", "-v", "SHOW_CONTEXT=never", dbname, user],
            input=self.sql, env=server.wait_ready().environment(), text=True,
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
    return [line.strip() for line in output.splitlines() if line.strip()]


def _blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def code_blocks(page, language="sql"):
    blocks = [text for kind, text in _blocks(page) if kind == language]
    assert blocks
    return blocks


def examples(page):
    blocks = _blocks(page)
    found = [Example(text, next_text if next_kind == "text" else None)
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


def run_blocks(server, blocks, dbname="postgres"):
    """Each block gets a new connection, as the last one may have changed a setting."""
    return "".join(
        server.wait_ready().run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", dbname, input=block).stdout
        for block in blocks
    )
