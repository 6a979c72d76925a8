"""The includes of the source point one way."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

from cluster import PG_CONFIG
from installation import ROOT, run

SOURCE = ROOT / "src"
SERVER = "PostgreSQL's server headers"

# What each folder may include besides itself. A subfolder that has no entry is part of its parent.
# A user can do without leases and remote ranges, so the generators know nothing of stores.
BASE = {"core", "pg", SERVER}
STORES = {"stores", "stores/adapters"}
MAY_INCLUDE = {
    "core": set(),
    "pg": {"core", SERVER},
    "sequence": BASE,
    "stores/adapters": {"core"},
    "stores": BASE | STORES,
    "snowflake": BASE | {"sequence"},
    "snowflake/lease": BASE | STORES | {"sequence", "snowflake"},
    "segment": BASE | {"sequence"},
    "segment/remote": BASE | STORES | {"sequence", "segment"},
    "bind": BASE | {"sequence", "snowflake", "segment"},
    "citus": BASE | {"sequence", "snowflake", "segment", "bind"},
    "tools": BASE,
}
# These two may include all of the above, and nothing includes them.
MAY_INCLUDE["doctor"] = MAY_INCLUDE["extension"] = {*MAY_INCLUDE, SERVER}


def includes():
    """Pairs of a source file and a header that it includes, both as they are spelt in includes."""
    found = [(path.relative_to(SOURCE), Path(header))
             for path in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cpp")])
             for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M)]
    assert found
    return found


def folder_of(path):
    known = [folder for folder in map(str, path.parents) if folder in MAY_INCLUDE]
    assert known, f"MAY_INCLUDE has no entry for the folder of {path}"
    return known[0]


def test_a_folder_includes_only_what_lies_below_it():
    server_headers = Path(run(PG_CONFIG, "--includedir-server"))
    forbidden = []
    for path, header in includes():
        folder = folder_of(path)
        if (SOURCE / header).is_file():
            included = folder_of(header)
        elif (server_headers / header).is_file():
            included = SERVER
        else:
            assert not (SOURCE / path.parent / header).is_file(), (
                f"{path} must name {header} by its path from src")
            continue
        if included != folder and included not in MAY_INCLUDE[folder]:
            forbidden.append(f"{path} includes {header}")
    assert forbidden == []


def test_no_modules_include_each_other_in_a_cycle():
    """A module is a header and the .cpp file of the same name."""
    needs = defaultdict(set)
    for path, header in includes():
        if (SOURCE / header).is_file() and header != path.with_suffix(".h"):
            needs[str(path.with_suffix(""))].add(str(header.with_suffix("")))
    # The sorter raises CycleError, which names the modules.
    assert list(graphlib.TopologicalSorter(needs).static_order())
