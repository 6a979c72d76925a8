"""What a bound identity gains in a load, and what the hooks cost those who bind nothing.

"Native" is always a server that has not preloaded the library. The other one has the same data.
"""

from collections.abc import Callable

from cluster import Cluster, Fleet
from measure import Figures, Pgbench, on_one_core, print_ratios, print_spread, seconds_of
from services import PostgresStore
from workloads import ROWS, SETTINGS, WIDE, calls

# Each kind with the statement that makes sequence {0} one of that kind.
BINDINGS = {
    "bound Snowflake": f"SELECT snowflake_bind('{{0}}', {WIDE})",
    "bound segment": "SELECT segment_bind('{0}')",
    "bound and attached":
        "SELECT segment_bind('{0}'); SELECT segment_attach('{0}', '{0}', ARRAY['tickets'])",
}
TABLE = "CREATE TABLE {0} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n integer)"
TABLES = {kind: f"bound{number}" for number, kind in enumerate(BINDINGS)}

# pgbench 15 reads past the end of a script whose last word is a variable.
SELECT_ONLY = ("\\set aid random(1, 100000)\n"
               "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;")
INSERT = "INSERT INTO unbound (n) VALUES (1)"
# Each with its database, protocol and script. The simple protocol plans every statement.
UNBOUND_WORKLOADS = {
    "No binding: select-only, simple protocol": ("postgres", "simple", SELECT_ONLY),
    "No binding: select-only, prepared": ("postgres", "prepared", SELECT_ONLY),
    "No binding: single-row INSERT, simple protocol": ("postgres", "simple", INSERT),
    "No binding: single-row INSERT, prepared": ("postgres", "prepared", INSERT),
    "Beside bindings: unbound `nextval`, in bulk":
        ("bound", "prepared", calls("nextval('unbound_id_seq')", ROWS // 10)),
}
ROUNDS_PER_START = 10
ROUND_SECONDS = 0.08


class Bindings:
    """Both servers have the extension in "postgres", and in "bound" with bindings."""

    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.rounds = rounds
        store = fleet.enter_context(PostgresStore())
        self.preloaded: Cluster = fleet.server(SETTINGS)
        self.preloaded.run("pgbench", "--initialize")
        self.preloaded.connect().execute(TABLE.format("unbound"))
        with self.preloaded.create_database("bound") as db:
            db.execute(TABLE.format("unbound"))
            db.execute(f"CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store "
                       f"OPTIONS (url '{store.url}')")
            for kind, table in TABLES.items():
                db.execute(TABLE.format(table))
                db.execute(BINDINGS[kind].format(f"{table}_id_seq"))
        self.native: Cluster = fleet.blank({**SETTINGS, "shared_preload_libraries": ""})
        self.native.copy_from(self.preloaded).start()

    def tables(self) -> dict[str, tuple[Cluster, str]]:
        return {"native": (self.native, "unbound"),
                **{kind: (self.preloaded, table) for kind, table in TABLES.items()}}

    def identities(self) -> None:
        source = self.native.folder / "rows"
        source.write_text("1\n" * ROWS)
        insert = f"INSERT INTO {{0}} (n) SELECT generate_series(1, {ROWS})"
        self.compare_loads("`INSERT ... SELECT` into an identity with its primary key", insert)
        for server, table in self.tables().values():
            server.connect("bound").execute(f"ALTER TABLE {table} DROP CONSTRAINT {table}_pkey")
        self.compare_loads("The same with no index", insert)
        self.compare_loads("`COPY` into that", f"COPY {{0}} (n) FROM '{source}'")

    def compare_loads(self, name: str, statement: str) -> None:
        def load(server: Cluster, table: str) -> Callable[[], Figures]:
            db = server.connect("bound")

            def case() -> Figures:
                db.execute(f"TRUNCATE {table}")
                return (seconds_of(db, statement.format(table)) * 1000,)
            return case

        cases = {kind: load(*place) for kind, place in self.tables().items()}
        print_ratios([f"{name}, ms"], cases, 3 * self.rounds)

    def unbound(self) -> None:
        """The differences are far below the noise, so this takes many short rounds."""
        ratios: dict[str, list[float]] = {name: [] for name in UNBOUND_WORKLOADS}
        # The servers restart within this block, and so move to that core too.
        with on_one_core():
            for _ in range(self.rounds + self.rounds % 2):
                self.trade_places()
                for name, workload in UNBOUND_WORKLOADS.items():
                    ratios[name] += self.rate_ratios(*workload)

        for name, values in ratios.items():
            print_spread(name, values)

    def trade_places(self) -> None:
        """Restarts each server as the other, so that its luck with files and memory cancels out."""
        self.native, self.preloaded = self.preloaded, self.native
        for server, libraries in (self.native, ""), (self.preloaded, "pg_snowflake"):
            server.connect().execute("TRUNCATE unbound")
            # A wait for the disk would hide the cost.
            server.settings.update(shared_preload_libraries=libraries, synchronous_commit="off")
            server.restart()

    def rate_ratios(self, database: str, protocol: str, script: str) -> list[float]:
        native, preloaded = (Pgbench(server, database, protocol)
                             for server in (self.native, self.preloaded))
        # Warm up, and find one count for both: a new backend's first transaction is slow.
        count = 2
        for pgbench in native, preloaded, native, preloaded:
            count = max(2, round(pgbench.rate_of(script, 1, count) * ROUND_SECONDS))

        ratios = []
        for number in range(ROUNDS_PER_START):
            order = (native, preloaded) if number % 2 else (preloaded, native)
            rates = {pgbench: pgbench.rate_of(script, 1, count) for pgbench in order}
            ratios.append(rates[preloaded] / rates[native])
        return ratios
