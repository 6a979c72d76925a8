"""How the time of the functions that read catalogs grows with the schema.

Each figure is from a new connection, with JIT on. It is the worse of two: with the statistics from
when the catalogs were small, and with fresh ones.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from cluster import PRELOADED, Connection, Fleet
from measure import seconds_of

CATALOGS_HEADER = ("| Schema | Call | 1,000 tables or 200 partitions, s | Ten times as many, s |\n"
                   "| --- | --- | ---: | ---: |")

TABLE = """
    CREATE TABLE t{0} (id bigserial PRIMARY KEY, previous bigint REFERENCES t{1}, amount int,
        created timestamptz)"""
PARTITION = """
    CREATE TABLE events_{0} (LIKE events INCLUDING DEFAULTS);
    COMMENT ON TABLE events_{0} IS 'managed by snowflake_partition()';
    ALTER TABLE events ATTACH PARTITION events_{0} FOR VALUES FROM ({1}) TO ({2})"""

Timings = dict[str, float]  # seconds, by the name of the call


def add_tables(db: Connection, count: int) -> None:
    for number in range(count):
        db.execute(TABLE.format(number, max(number - 1, 0)))


def add_partitions(db: Connection, count: int) -> None:
    """One for the native values, and the others for the hours up to three from now."""
    db.execute("CREATE TABLE events (id bigserial PRIMARY KEY, amount int) PARTITION BY RANGE (id)")
    bounds = [0] + db.column(f"""
        SELECT snowflake_min_id(date_trunc('hour', now()) + hours * interval '1 hour')
        FROM generate_series({5 - count}, 4) hours""")
    for number in range(count):
        db.execute(PARTITION.format(number, bounds[number], bounds[number + 1]))


class Catalogs:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.server = fleet.server({
            **PRELOADED, "fsync": "off", "shared_buffers": "512MB", "autovacuum": "off",
            "jit": "on", "max_locks_per_transaction": 256})
        self.database = ""  # the one that is being measured

    def connect(self) -> Connection:
        return self.server.connect(self.database)

    def seconds(self, statement: str) -> float:
        with self.connect() as db:
            return seconds_of(db, statement)

    def seconds_undone(self, statement: str) -> float:
        with self.connect() as db, db.transaction(force_rollback=True):
            return seconds_of(db, statement)

    def with_inserts(self, name: str, statement: str) -> Timings:
        """Also gives the longest insert of a connection that inserts all the while."""
        is_done = threading.Event()

        def longest_insert(db: Connection) -> float:
            longest = 0.0
            while not is_done.wait(0.002):
                longest = max(longest, seconds_of(db, "INSERT INTO events DEFAULT VALUES"))
            return longest

        with self.connect() as db, ThreadPoolExecutor() as pool:
            db.execute("INSERT INTO events DEFAULT VALUES")
            longest = pool.submit(longest_insert, db)
            try:
                seconds = self.seconds(statement)
                is_done.wait(0.05)
            finally:
                is_done.set()
            return {name: seconds, f"{name}: the longest insert": longest.result()}

    def reports(self) -> Timings:
        return {f"`{call}`": self.seconds(f"SELECT count(*) FROM {call}")
                for call in ("snowflake_keys()", "snowflake_doctor()")}

    def on_tables(self) -> Timings:
        figures = {
            "`snowflake_bind`": self.seconds_undone("SELECT snowflake_bind('t5_id_seq')"),
            "`snowflake_bind` with `force`":
                self.seconds_undone("SELECT snowflake_bind('t5_id_seq', force => true)"),
            "`snowflake_adopt`": self.seconds_undone("SELECT snowflake_adopt('t5', 'id')"),
            "`snowflake_bind_all`": self.seconds("CALL snowflake_bind_all()"),
            **self.reports(),
        }
        with self.connect() as db:
            figures["100 new tables under its rule"] = sum(
                seconds_of(db, f"CREATE TABLE new{number} (id bigserial PRIMARY KEY, amount int)")
                for number in range(100))
        return figures

    def on_partitions(self) -> Timings:
        figures = {
            "`snowflake_adopt`": self.seconds_undone("SELECT snowflake_adopt('events', 'id')"),
            **self.with_inserts("`segment_bind`", "SELECT segment_bind('events_id_seq')"),
        }
        self.seconds("SELECT snowflake_unbind('events_id_seq')")
        return {
            **figures,
            **self.with_inserts("`snowflake_bind`", "SELECT snowflake_bind('events_id_seq')"),
            **self.reports(),
            "`snowflake_partition`":
                self.seconds("SELECT snowflake_partition('events', 'hour', 4)"),
            **self.with_inserts("`snowflake_unbind`", "SELECT snowflake_unbind('events_id_seq')"),
        }

    def worst(self, fill: Callable[[Connection, int], None], count: int,
              measure: Callable[[], Timings]) -> Timings:
        with self.server.create_database("stale") as db:
            db.execute("ANALYZE")
            fill(db, count)
        with self.server.connect() as db:
            db.execute("CREATE DATABASE fresh TEMPLATE stale")
        with self.server.connect("fresh") as db:
            db.execute("ANALYZE")

        runs = []
        for self.database in ("stale", "fresh"):
            runs.append(measure())
            with self.server.connect() as db:
                db.execute(f"DROP DATABASE {self.database}")
        return {name: max(run[name] for run in runs) for name in runs[0]}

    def catalogs(self) -> None:
        for schema, fill, count, measure in [
            ("Tables", add_tables, 1000, self.on_tables),
            ("Partitions", add_partitions, 200, self.on_partitions),
        ]:
            small, large = (self.worst(fill, size, measure) for size in (count, 10 * count))
            for name in small:
                print(f"| {schema} | {name} | {small[name]:.3f} | {large[name]:.3f} |", flush=True)
                schema = ""
