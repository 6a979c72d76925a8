"""Draws docs/performance.svg from the tables in docs/performance.md."""

from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import SubFigure

DOCS = Path(__file__).parents[2] / "docs"
WORKLOADS = ["COPY of", "x := f()", "Single-row INSERT in", "Single-row INSERT from", "8,000"]
KEYS = {"snowflake_id()": "#1f6feb", "bound Snowflake": "#79b0ff", "segment_id()": "#1a7f37",
        "bound segment": "#7ccf92", "pgEdge": "#9aa4af"}


def read_measure(beginning: str) -> tuple[str, dict[str, list[str]]]:
    """The name of the first measure that begins so, and the cells of each of its cases."""
    lines = (DOCS / "performance.md").read_text().replace("`", "").splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:2] == "| "]
    first = next(index for index, row in enumerate(rows) if row[0].startswith(beginning))
    end = next(index for index, row in enumerate(rows) if index > first and row[0])
    return rows[first][0], {row[1]: row[2:] for row in rows[first:end]}


def draw_calls(figure: SubFigure) -> None:
    rates = {name: [float(cell.split()[0]) for cell in cells]
             for name, cells in read_measure("Calls, million")[1].items()}
    names = sorted(rates, key=lambda name: rates[name][0])
    colors = ["#1f6feb" if name.startswith(("snowflake_", "segment_", "bound")) else "#9aa4af"
              for name in names]
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for index, title in enumerate(["1 client", "2 clients", "8 clients"]):
        panel = panels[index]
        bars = panel.barh(names, [rates[name][index] for name in names], color=colors)
        panel.bar_label(bars, fmt="%.1f", padding=2)
        panel.set_title(title)
        panel.margins(x=0.25)
    panels[1].set_xlabel("million calls a second")


def draw_workloads(figure: SubFigure) -> None:
    panel = figure.subplots()
    measures = [read_measure(beginning) for beginning in WORKLOADS]
    for offset, (key, color) in enumerate(KEYS.items(), -2):
        ratios = {place + offset / 6: float(cases[key][1])
                  for place, (_, cases) in enumerate(measures) if key in cases}
        bars = panel.bar(list(ratios), list(ratios.values()), 1 / 6, color=color, label=key)
        panel.bar_label(bars, fmt="%.2f", fontsize=7)
    panel.axhline(1, color="#57606a", linewidth=0.6, zorder=0)
    panel.set_xticks(range(len(measures)), [name.rpartition(",")[0].replace(" in ", "\nin ")
                                            .replace(" from ", "\nfrom ") for name, _ in measures])
    panel.set_ylabel("time, with native as 1")
    panel.margins(y=0.25)
    panel.legend(ncols=len(KEYS), frameon=False, loc="upper right")


if __name__ == "__main__":
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 9,
                            "axes.spines.top": False, "axes.spines.right": False})
    whole = pyplot.figure(figsize=(9, 6.6), layout="constrained")
    upper, lower = whole.subfigures(2, 1, height_ratios=[4, 2.8])
    draw_calls(upper)
    draw_workloads(lower)
    whole.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})
