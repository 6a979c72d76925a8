"""Compares the generators with native sequences and others, and prints the figures."""

import argparse
import statistics
import subprocess
from collections.abc import Collection
from pathlib import Path

from bindings import Bindings
from catalogs import CATALOGS_HEADER, Catalogs
from cluster import PG_CONFIG, Cluster, Fleet, wait_until
from distant_standby import DistantStandby
from everyday import Everyday
from measure import HEADER, RATIO_HEADER, SPREAD_HEADER, Case, Figures, Pgbench, compare, in_turn
from on_citus import OnCitus
from online_widening import ONLINE_HEADER, OnlineWidening
from planning import PLANNING_HEADER, Planning
from promotion import PROMOTION_HEADER, Promotion
from services import PostgresStore
from variants import Variants
from workloads import ROWS, SETTINGS, WIDE, add_pgedge, calls

HERE = Path(__file__).parent
SNOWFLAKE = f"snowflake_nextval({WIDE})"
SEGMENT = "segment_nextval('segment')"
KEYS = {
    "`bigserial`": "bigserial",
    "`snowflake_id()`": "bigint DEFAULT snowflake_id()",
    "`segment_id()`": "bigint DEFAULT segment_id('segment')",
}


class Benchmark:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.fleet = fleet
        self.rounds = rounds
        self.long_rounds = (rounds + 2) // 3  # for cases that take seconds each
        self.store = fleet.enter_context(PostgresStore())
        self.server: Cluster = fleet.server(SETTINGS)
        self.pgbench = Pgbench(self.server)
        self.db = self.server.connect()
        self.db.execute((HERE / "schema.sql").read_text())
        self.db.execute(f"CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store OPTIONS "
                        f"(url '{self.store.url}'); SELECT segment_attach('remote', 'k', "
                        f"'{{tickets}}')")
        self.uuids = ["gen_random_uuid()"] + ["uuidv7()"] * (self.db.info.server_version >= 180000)

    def rate(self, script: str, rows: int = ROWS, seconds: float = 0.25) -> Case:
        return lambda clients: (self.pgbench.rate(script, clients, seconds) * rows / 1e6,)

    def compare(self, measure: str, cases: dict[str, Case]) -> None:
        compare([f"{measure}, million a second"], in_turn(cases), self.rounds)

    def add_probes(self) -> None:
        include = subprocess.check_output([PG_CONFIG, "--includedir-server"], text=True).strip()
        library = self.server.folder / "probes.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-I{include}", "-o", library,
                        HERE / "probes.c"], check=True)
        for name in ("bare_add", "bare_clock_and_swap"):
            self.db.execute(f"CREATE FUNCTION {name}() RETURNS bigint LANGUAGE C AS '{library}'")

    def functions(self) -> None:
        self.add_probes()
        self.db.execute(f"SELECT snowflake_bind('bound_snowflake', {WIDE}), "
                        f"segment_bind('bound_segment')")
        expressions = {
            "an empty function": "pg_backend_pid()",
            "`snowflake_nextval`, 20 sequence bits": SNOWFLAKE,
            "`segment_nextval`": SEGMENT,
            "bound Snowflake, 20 sequence bits": "nextval('bound_snowflake')",
            "bound segment": "nextval('bound_segment')",
            "`snowflake_nextval`, default layout": "snowflake_nextval()",
            "a bare shared atomic add": "bare_add()",
            "a bare clock read and compare-and-swap": "bare_clock_and_swap()",
            "`nextval`, `CACHE 1000`": "nextval('cached')",
            "`nextval`": "nextval('native')",
            "Instagram-style PL/pgSQL": "plpgsql_id()",
            **{f"`{uuid}`": uuid for uuid in self.uuids},
        }
        if add_pgedge(self.db):
            expressions["pgEdge `snowflake.nextval`"] = "snowflake.nextval('pgedge')"
        self.compare("Calls", {name: self.rate(calls(call)) for name, call in expressions.items()})
        self.db.execute("DROP SEQUENCE bound_snowflake, bound_segment")

    def streams(self) -> None:
        streams = {"`generate_series`": f"generate_series(1, {ROWS}::bigint)",
                   "`snowflake_ids`": f"snowflake_ids({ROWS}, {WIDE})",
                   "`segment_ids`": f"segment_ids('segment', {ROWS})"}
        self.compare("Streams", {name: self.rate(f"SELECT count(id) FROM (SELECT {call}) ids (id)")
                                 for name, call in streams.items()})

    def stores(self) -> None:
        def with_worker_id(static: bool) -> Case:
            def case(clients: int) -> Figures:
                self.use_worker_id(static)
                return self.rate(calls(SNOWFLAKE))(clients)
            return case

        self.compare("Worker id", {"static": with_worker_id(True), "leased": with_worker_id(False)})
        self.use_worker_id(True)
        self.compare("Ranges", {
            "local": self.rate(calls(SEGMENT)),
            "from a ticket server": self.rate(calls("segment_nextval('remote')")),
        })

    def use_worker_id(self, static: bool) -> None:
        self.server.configure({"pg_snowflake.worker_id": 1 if static else None,
                               "pg_snowflake.coordinator": None if static else self.store.url,
                               "pg_snowflake.worker_pool": "0-3",
                               "pg_snowflake.lease_window": "500ms"})
        wait_until(lambda: self.db.value("SELECT max(worker_id) FROM snowflake_status") is not None,
                   "a worker id")

    def memory(self) -> None:
        def peak_memory(count: int) -> Case:
            def case(_clients: int) -> Figures:
                with self.server.connect() as connection:
                    connection.execute(calls(f"{SNOWFLAKE} - {SEGMENT}", count))
                    return (connection.memory_kb("VmHWM") / 1024,)
            return case

        cases = {f"{count:,} IDs of each kind": peak_memory(count) for count in (10, 10**8)}
        compare(["Backend's peak memory, MB"], in_turn(cases), 1, [1])

    def new_table(self, name: str, key: str) -> None:
        self.db.execute(f"DROP TABLE IF EXISTS {name}")
        self.db.execute(f"CREATE TABLE {name} (id {key} PRIMARY KEY, n integer)")

    def inserts(self, note: str = "") -> None:
        def latencies(source: str, clients: int, seconds: int) -> dict[str, list[float]]:
            for number, key in enumerate(KEYS.values()):
                self.new_table(f"items{number}", key)
            scripts = [f"INSERT INTO items{number} (n) {source}" for number in range(len(KEYS))]
            return dict(zip(KEYS, self.pgbench.latencies(scripts, clients, seconds)))

        def single(clients: int) -> dict[str, Figures]:
            return {name: (statistics.median(times) * 1000,
                           statistics.quantiles(times, n=1000)[-1] * 1000)
                    for name, times in latencies("VALUES (1)", clients, 4).items()}

        def bulk(clients: int) -> dict[str, Figures]:
            source = "SELECT generate_series(1, 10000)"
            return {name: (statistics.fmean(times),)
                    for name, times in latencies(source, clients, 1).items()}

        compare([f"Single-row INSERT{note}, median µs", "Its p99.9, µs"], single, self.long_rounds)
        compare([f"`INSERT ... SELECT` of 10,000 rows{note}, ms"], bulk, self.long_rounds)

    def standby(self) -> None:
        standby = self.fleet.standby(self.server, synchronous=True)
        self.inserts(" with a synchronous standby")
        self.server.configure({"synchronous_standby_names": None})
        standby.stop()


# The tables that are printed: each with its header, and the parts of each suite that fill it.
TABLES: list[tuple[str, dict[type, list[str]]]] = [
    (HEADER, {Benchmark: ["functions", "streams", "stores", "memory", "inserts", "standby"]}),
    (RATIO_HEADER, {Everyday: ["copy", "loops", "pgbench", "first_call", "layouts", "many"],
                    Bindings: ["identities"]}),
    (RATIO_HEADER, {Variants: ["variants", "standby_ids"]}),
    (SPREAD_HEADER, {Bindings: ["unbound"]}),
    (RATIO_HEADER, {DistantStandby: ["margin", "min_standbys"]}),
    (RATIO_HEADER, {OnCitus: ["citus"]}),
    (PROMOTION_HEADER, {Promotion: ["promotion"]}),
    (PLANNING_HEADER, {Planning: ["widening"]}),
    (CATALOGS_HEADER, {Catalogs: ["catalogs"]}),
    (ONLINE_HEADER, {OnlineWidening: ["online"]}),
]
PARTS = [part for _, suites in TABLES for parts in suites.values() for part in parts]


def run_suite(suite: type, parts: list[str], rounds: int) -> None:
    with Fleet() as fleet:
        benchmark = suite(fleet, rounds)
        for part in parts:
            getattr(benchmark, part)()


def run(chosen: Collection[str], rounds: int) -> None:
    for header, suites in TABLES:
        work = {suite: [part for part in parts if part in chosen]
                for suite, parts in suites.items() if set(parts) & set(chosen)}
        if work:
            print(f"\n{header}")
        for suite, parts in work.items():
            run_suite(suite, parts, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    run(options.only, options.rounds)
