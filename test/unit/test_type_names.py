"""The linker keeps one copy of each inline function, so two types of one name would mix theirs."""

import re
from collections import defaultdict

from installation import ROOT

DEFINITION = r"^(?:struct|class|enum|enum class) (?:alignas\(\w+\) )?(\w+)(?: [:{f]|$)"


def test_no_two_files_define_a_type_of_the_same_name():
    files = defaultdict(list)
    for path in sorted([*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]):
        text = re.sub(r"^namespace\n.*?^} // namespace$", "", path.read_text(), flags=re.M | re.S)
        namespace = re.search(r"^namespace (\S+)", text, re.M)
        for name in re.findall(DEFINITION, text, re.M):
            files[namespace and namespace[1], name].append(path.name)
    assert files["snowflake", "Layout"] == ["layout.h"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
