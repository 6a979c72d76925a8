"""Running the manual's examples."""

import re

from installation import ROOT


def code_blocks(page, language="sql"):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert blocks
    return blocks


def run_blocks(server, blocks, dbname="postgres"):
    """Each block gets a new connection, as the last one may have changed a setting."""
    return "".join(
        server.wait_ready().run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", dbname, input=block).stdout
        for block in blocks
    )
