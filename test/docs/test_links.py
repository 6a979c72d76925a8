"""What the manual points to exists."""

import re

from installation import ROOT
from manual import anchor_of

MANUAL = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
PAGES = [*MANUAL, *ROOT.glob("src/**/*.md"), *ROOT.glob("test/*.md")]


def anchors_of(page):
    return [anchor_of(heading) for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)]


def test_every_link_in_the_manual_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page}: {path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert set(MANUAL) - {ROOT / path for path in linked} == {ROOT / "README.md"}
