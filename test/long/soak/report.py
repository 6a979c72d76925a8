"""The results as Markdown: one table with a column for each kind, then what went wrong."""

from dataclasses import dataclass

from tally import GRACE, SEGMENTS, SNOWFLAKES

EXAMPLES = 10


@dataclass
class Result:
    title: str
    cells: dict
    notes: list
    has_passed: bool


def summarize(run):
    tally = run.tally
    repeats = tally.repeats()
    unexcused, in_outages, without_leases = tally.failures()
    stalls = {space: tally.longest_stall(space) for space in run.spaces}

    def drawn(space):
        return tally.values[space].total() if space in run.spaces else None

    def stall(space):
        return f"{stalls[space].seconds:.2f} s" if stalls.get(space) else None

    def growth(divisor):
        return "; ".join(f"{size / divisor:,.0f} ({what})" for what, size in run.growth.items())

    def describe(draw):
        return (f"at {draw.start:.1f} s for {draw.seconds:.2f} s, server {draw.server}, "
                f"{draw.space}, {tally.circumstances(draw)}")

    has_leases = run.deployment.has_leases
    cells = {
        "Version": run.version,
        "Members": f"{run.deployment.size} {'nodes' if run.deployment.has_leader else 'stores'}",
        "Seconds": round(run.seconds),
        "Faults": len(tally.episodes),
        "Segment values drawn": drawn(SEGMENTS),
        "Snowflake IDs drawn": drawn(SNOWFLAKES),
        "Repeats": len(repeats),
        "Values that did not rise on a server": len(tally.not_risen),
        "Failed draws while a quorum or second store was up": len(unexcused),
        f"Failed draws while all was out, or up to {GRACE} s later": len(in_outages),
        f"Failed Snowflake draws while their one store was out, or up to {GRACE} s later":
            len(without_leases) if has_leases and not run.deployment.has_leader else None,
        "Longest stall while a quorum or second store was up, segments": stall(SEGMENTS),
        "Longest stall while their store was up, Snowflake IDs": stall(SNOWFLAKES),
        "Peak connections, all members together": run.peak,
        "Peak connections, one member": run.member_peak,
        "Connections opened": sum(proxy.accepted for proxy in run.deployment.proxies),
        "Lease renewals and claims": run.lease_writes if has_leases else None,
        "Ranges fetched": run.fetches,
        "Writes, by the store's count": run.writes,
        "Growth in bytes": growth(1),
        "Growth in bytes per write": growth(run.writes) if run.writes else None,
    }
    notes = [f"Longest stall: {describe(draw)}" for draw in stalls.values() if draw]
    notes += [f"Repeated: {value} among the {space}" for space, value in repeats[:EXAMPLES]]
    falls = {(draw.space, draw.server, highest): (draw, value, highest)
             for draw, value, highest in reversed(tally.not_risen)}  # the first value of each fall
    notes += [f"Did not rise: {value} after {highest}, {describe(draw)}" for draw, value, highest
              in sorted(falls.values(), key=lambda fall: fall[0].start)[:EXAMPLES]]
    notes += [f"Failed {describe(draw)}: `{draw.sqlstate} {draw.error}`" for draw in unexcused]
    return Result(run.deployment.title, cells, notes, not (repeats or tally.not_risen or unexcused))


def table(results):
    def cell(value):
        return "–" if value is None else f"{value:,}" if isinstance(value, int) else value

    rows = [["", *(result.title for result in results)], ["---", *["---:"] * len(results)]]
    rows += [[label, *(cell(result.cells[label]) for result in results)]
             for label in results[0].cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def render(heading, results):
    parts = [heading, table(results)]
    for result in results:
        parts.append(f"{result.title} {'passed' if result.has_passed else 'FAILED'}.")
        parts.append("\n".join(f"- {note}" for note in result.notes))
    return "\n\n".join(parts)
