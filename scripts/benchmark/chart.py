"""Draws docs/performance.svg from the table of calls in docs/performance.md."""

from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"


def read_calls() -> dict[str, list[float]]:
    rows = [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in (DOCS / "performance.md").read_text().splitlines() if line.startswith("| ")]
    calls = {}
    measure = ""
    for row in rows:
        measure = row[0] or measure
        if measure.startswith("Calls, million"):
            calls[row[1].replace("`", "")] = [float(cell.split()[0]) for cell in row[2:]]
    return dict(sorted(calls.items(), key=lambda item: item[1][0]))


def draw(calls: dict[str, list[float]]) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 9})
    figure, panels = pyplot.subplots(1, 3, sharex=True, sharey=True, figsize=(9, 3.6))
    colors = ["#1f6feb" if name.startswith(("snowflake_", "segment_")) else "#9aa4af"
              for name in calls]
    for index, title in enumerate(["1 client", "2 clients", "8 clients"]):
        panel = panels[index]
        bars = panel.barh(list(calls), [rates[index] for rates in calls.values()], color=colors)
        panel.bar_label(bars, fmt="%.1f", padding=2)
        panel.set_title(title)
        panel.margins(x=0.15)
        panel.spines[["top", "right"]].set_visible(False)
    panels[1].set_xlabel("million calls a second")
    figure.tight_layout()
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(read_calls())
