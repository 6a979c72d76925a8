"""The differences that pg_regress found, and the ones that differences.toml explains."""

import hashlib
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Difference(NamedTuple):
    """One hunk of a test's diff."""

    test: str
    text: str

    @property
    def key(self) -> str:
        """Names the hunk by its changed lines alone, so edits elsewhere in the test keep it."""
        changes = "\n".join(re.findall(r"^[-+].*", self.text, re.M))
        return f"{self.test} {hashlib.sha256(changes.encode()).hexdigest()[:8]}"

    def lines(self, sign: str) -> list[str]:
        """The expected ("-") or actual ("+") side, without what a table's new row would change."""
        lines = [" ".join(line[1:].split()) for line in self.text.splitlines()
                 if line.startswith((" ", sign))]
        return [line for line in lines if not re.fullmatch(r"[-+]+|\(\d+ rows?\)", line)]


@dataclass
class Reason:
    """A table of differences.toml, whose head describes the fields."""

    title: str
    why: str
    runs: list[str]
    differences: list[str] = field(default_factory=list)
    added_rows: dict[str, str] = field(default_factory=dict)

    def explains(self, difference: Difference) -> bool:
        if pattern := self.added_rows.get(difference.test):
            actual = difference.lines("+")
            others = [line for line in actual if not re.match(pattern, line)]
            if actual != others == difference.lines("-"):
                return True
        return difference.key in self.differences

    def not_seen_in(self, differences: list[Difference]) -> list[str]:
        seen = {name for difference in differences if self.explains(difference)
                for name in (difference.key, difference.test)}
        return [name for name in [*self.differences, *self.added_rows] if name not in seen]


def read_differences(path: Path) -> list[Difference]:
    _, *parts = re.split(r"^diff .*/results/(\S+)\.out\n", path.read_text(errors="replace"),
                         flags=re.M)
    differences = [Difference(test, hunk) for test, diff in zip(parts[::2], parts[1::2])
                   for hunk in re.split(r"^(?=@@ )", diff, flags=re.M)[1:] or [diff]]
    if not differences:
        raise ValueError(f"cannot read {path}")
    return differences


def read_reasons(run: str) -> list[Reason]:
    tables = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
    return [Reason(title, **table) for title, table in tables.items() if run in table["runs"]]
