"""Runs PostgreSQL's regression tests on servers that preload the library.

  preloaded  without the extension. Every test must give its usual result.
  installed  with the extension in a schema of its own, and nothing bound.
  bound      the same, with pg_snowflake.bind_new = segment.

differences.toml must explain each difference from the usual results, and nothing else.
"""

import argparse
import re
import shutil
import sys
from pathlib import Path

from cluster import Cluster, Fleet, bindir
from differences import Difference, read_differences, read_reasons

RUNS = ["preloaded", "installed", "bound"]

# As in PostgreSQL's own `make check`, where the plans depend on the default settings.
SETTINGS = {
    "shared_preload_libraries": "pg_snowflake", "shared_buffers": "128MB", "fsync": "off",
    "max_prepared_transactions": 2,
}


def start_server(fleet: Fleet, run: str) -> Cluster:
    server = fleet.blank(SETTINGS).init().start()
    if run != "preloaded":
        # pg_regress makes its database from template0.
        with server.connect() as connection:
            connection.execute("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
            with server.connect("template0") as template:
                template.execute("CREATE SCHEMA ids; CREATE EXTENSION pg_snowflake SCHEMA ids")
            connection.execute("ALTER DATABASE template0 ALLOW_CONNECTIONS false")
    if run == "bound":
        server.configure({"pg_snowflake.bind_new": "segment"})
    return server


def run_tests(server: Cluster, tests: Path) -> str:
    """Returns the summary that pg_regress prints. The results are in the server's folder."""
    result = server.run(
        tests / "pg_regress", f"--bindir={bindir(server.pg_config)}", f"--inputdir={tests}",
        f"--dlpath={tests}", f"--schedule={tests}/parallel_schedule", check=False)
    summary = re.search(r"All \d+ tests passed|\d+ of \d+ tests failed", result.stdout)
    if not summary:
        sys.exit(f"pg_regress did not finish:\n{result.stdout}{result.stderr}")
    return summary[0]


def server_faults(server: Cluster, run: str) -> list[str]:
    if crashes := re.findall(r".*(?:TRAP:|PANIC:|terminated by signal).*", server.log()):
        return crashes
    if run == "preloaded":
        return []
    with server.connect("regression") as connection:
        bound = connection.value("SELECT count(DISTINCT seq) FROM ids.snowflake_keys() WHERE bound")
    print(f"{bound:>5} sequences are bound at the end")
    return [] if (bound > 0) == (run == "bound") else [f"{bound} bound sequences in this run"]


def difference_faults(differences: list[Difference], run: str) -> list[str]:
    reasons = read_reasons(run)
    faults = [f'unexplained: "{difference.key}"\n{difference.text}' for difference in differences
              if not any(reason.explains(difference) for reason in reasons)]
    for reason in reasons:
        print(f"{sum(map(reason.explains, differences)):>5} explained: {reason.title}")
        faults += [f'explained, but not seen: "{name}"' for name in reason.not_seen_in(differences)]
    return faults


def passes(run: str, tests: Path, keep: Path | None) -> bool:
    print(f"== {run}", flush=True)
    with Fleet() as fleet:
        server = start_server(fleet, run)
        summary = run_tests(server, tests)
        print(summary)
        if keep:
            shutil.copytree(server.folder / "results", keep / run, dirs_exist_ok=True)
            shutil.copy(server.folder / "log", keep / run)
        differences = ([] if summary.startswith("All")
                       else read_differences(server.folder / "regression.diffs"))
        faults = server_faults(server, run) + difference_faults(differences, run)
    for fault in faults:
        print(fault)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-postgresql", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the results and the logs")
    options = parser.parse_args()

    failed = [run for run in options.only if not passes(run, options.tests, options.keep)]
    print(f"failed: {', '.join(failed)}" if failed else "passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
