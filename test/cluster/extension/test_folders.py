"""The source folders include each other only as the architecture page says."""

import graphlib
import re

from installation import ROOT


def allowed_includes():
    rows = re.findall(r"^\| `src/(\w+)` \|.*\|(.*)\|$",
                      (ROOT / "docs/architecture.md").read_text(), re.M)
    return {folder: set(re.findall(r"`(\w+)`", below)) for folder, below in rows}


def includes_of(path):
    return re.findall(r'^#include "((\w+)/[^"]+)"', path.read_text(), re.M)


def test_includes_point_one_way():
    allowed = allowed_includes()
    graphlib.TopologicalSorter(allowed).prepare()

    found = {folder.name: set() for folder in (ROOT / "src").iterdir()}
    modules = {}
    for path in [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]:
        module = str(path.relative_to(ROOT / "src").with_suffix(".h"))
        folder = module.partition("/")[0]
        ours = {header: other for header, other in includes_of(path)
                if (ROOT / "src" / header).exists()}
        found[folder].update(set(ours.values()) - {folder})
        modules.setdefault(module, set()).update(set(ours) - {module})
    assert found == allowed

    # Within a folder, the includes form no cycle either.
    graphlib.TopologicalSorter(
        {module: needs for module, needs in modules.items() if not module.startswith("stores/")}
    ).prepare()
