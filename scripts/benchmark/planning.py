"""How the time to plan a widening grows with the schema."""

import statistics

from cluster import Fleet
from measure import seconds_of

PLANNING_HEADER = ("| Tables | Statistics | Dry run, s | `snowflake_check`, s |\n"
                   "| ---: | --- | ---: | ---: |")

TABLE = """
    CREATE TABLE t{0} (id serial PRIMARY KEY, previous int REFERENCES t{1}, hub int REFERENCES t0,
        amount int, note text);
    CREATE INDEX ON t{0} (previous);
    CREATE VIEW v{0} AS SELECT id, note FROM t{0};
    GRANT SELECT ON v{0} TO PUBLIC"""


class Planning:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.server = fleet.server(
            {"fsync": "off", "shared_buffers": "512MB", "jit": "on", "autovacuum": "off"})
        self.rounds = (rounds + 4) // 5

    def median_seconds(self, database: str, query: str) -> float:
        def once() -> float:
            with self.server.connect(database) as db:
                return seconds_of(db, query)

        return statistics.median(once() for _ in range(self.rounds))

    def widening(self) -> None:
        """Database "stale" keeps the statistics that its catalogs had when it was empty."""
        self.server.create_database("stale").close()
        admin = self.server.connect()
        made = 0
        for count in (100, 1000, 10000):
            with self.server.connect("stale") as db:
                for number in range(made, count):
                    db.execute(TABLE.format(number, max(number - 1, 0)))
            made = count
            admin.execute("CREATE DATABASE fresh TEMPLATE stale")
            with self.server.connect("fresh") as db:
                db.execute("ANALYZE")
            for name in ("fresh", "stale"):
                dry_run = self.median_seconds(
                    name, "SELECT count(*) FROM snowflake_widen(dry_run => true)")
                check = self.median_seconds(name, "SELECT count(*) FROM snowflake_check()")
                print(f"| {count:,} | {name} | {dry_run:.1f} | {check:.1f} |", flush=True)
            admin.execute("DROP DATABASE fresh WITH (FORCE)")
