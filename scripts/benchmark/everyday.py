"""What applications do apart from bulk calls, with each kind of key beside a native sequence.

All keys share a server, so that its luck with memory and files cancels out. It preloads the
library, so other keys than ours are in a database that does not have the extension.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from cluster import Cluster, Connection, Fleet
from measure import Figures, Pgbench, on_one_core, print_ratios, seconds_of
from workloads import OTHER_WIDE, ROWS, SETTINGS, WIDE, add_pgedge, calls

LOOP = """
    CREATE FUNCTION {name}(count integer) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE x bigint; BEGIN FOR n IN 1..count LOOP {body}; END LOOP; END $$"""
MANY = 8000

COPY = "`COPY` of 200,000 rows, ms"
ASSIGNMENTS = "`x := f()` in a PL/pgSQL loop, ns"
INSERTS = "Single-row `INSERT` in a PL/pgSQL loop, µs"
PGBENCH = "Single-row `INSERT` from pgbench, µs"


@dataclass
class Key:
    """A way to make keys. In `call` and `binding`, {0} stands for a sequence."""

    name: str
    call: str
    binding: str | None = None
    layout: str = "'default'"
    column_type: str = "bigint"
    database: str = "postgres"

    def call_on(self, sequence: str) -> str:
        return self.call.format(sequence, layout=self.layout)

    def bind(self, db: Connection, sequences: str) -> None:
        """Binds the sequences that the query `sequences` lists, if this key needs that."""
        if self.binding is not None:
            call = self.binding.format("seq::regclass", layout=self.layout)
            db.execute(f"SELECT {call} FROM ({sequences}) listed (seq)")


NATIVE = Key("native", "nextval({0})", database="others")
SNOWFLAKE = Key("`snowflake_id()`", "snowflake_id({layout})")
SEGMENT = Key("`segment_id()`", "segment_id({0})")
BOUND_SNOWFLAKE = Key("bound Snowflake", "nextval({0})", "snowflake_bind({0}, {layout})")
BOUND_SEGMENT = Key("bound segment", "nextval({0})", "segment_bind({0})")
PGEDGE = Key("pgEdge", "snowflake.nextval({0})", database="others")
EMPTY = Key("an empty function", "pg_backend_pid()", database="others")

Timing = Callable[[], Figures]


class Everyday:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.fleet = fleet
        self.rounds = rounds
        # A wait for the disk would hide the differences.
        self.server: Cluster = fleet.server(
            {**SETTINGS, "synchronous_commit": "off", "max_locks_per_transaction": 256})
        self.server.connect().execute("CREATE DATABASE others")
        self.keys = [NATIVE, SNOWFLAKE, SEGMENT, BOUND_SNOWFLAKE, BOUND_SEGMENT]
        if add_pgedge(self.server.connect("others")):
            self.keys.append(PGEDGE)
        self.names = (f"object{number}" for number in range(1000))

    def new_call(self, db: Connection, key: Key) -> str:
        """The call that draws this key from a new sequence."""
        name = next(self.names)
        db.execute(f"CREATE SEQUENCE {name}")
        key.bind(db, f"SELECT '{name}'")
        return key.call_on(f"'{name}'")

    def new_table(self, db: Connection, key: Key) -> str:
        name, default = next(self.names), self.new_call(db, key)
        db.execute(f"CREATE TABLE {name} (id {key.column_type} PRIMARY KEY DEFAULT {default}, "
                   f"n integer)")
        return name

    def new_loop(self, db: Connection, body: str, count: int, unit: float) -> Timing:
        """Each round has a new backend, since a process too can be lucky with its memory."""
        name, database = next(self.names), db.info.dbname
        db.execute(LOOP.format(name=name, body=body))

        def run() -> Figures:
            with self.server.connect(database) as connection:
                connection.execute(f"SELECT {name}(100)")
                return (seconds_of(connection, f"SELECT {name}({count})") / count / unit,)
        return run

    def compare(self, measures: list[str], prepare: Callable[[Connection, Key], Timing],
                keys: list[Key], rounds: int) -> None:
        with on_one_core(self.server), ExitStack() as stack:
            cases = {key.name: prepare(stack.enter_context(self.server.connect(key.database)), key)
                     for key in keys}
            print_ratios(measures, cases, rounds)

    def time_copy(self, db: Connection, key: Key) -> Timing:
        source = self.server.folder / "rows"
        source.write_text("1\n" * 200000)
        table = self.new_table(db, key)

        def load() -> Figures:
            start = db.value("SELECT pg_current_wal_insert_lsn()")
            seconds = seconds_of(db, f"COPY {table} (n) FROM '{source}'")
            wal = db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])
            index = db.value(f"SELECT pg_relation_size('{table}_pkey')")
            db.execute(f"TRUNCATE {table}")
            return seconds * 1000, float(wal) / 2**20, index / 2**20
        return load

    def time_assignments(self, db: Connection, key: Key) -> Timing:
        return self.new_loop(db, f"x := {self.new_call(db, key)}", 100000, 1e-9)

    def time_inserts(self, db: Connection, key: Key) -> Timing:
        table = self.new_table(db, key)
        return self.new_loop(db, f"INSERT INTO {table} (n) VALUES (1)", 5000, 1e-6)

    def time_pgbench(self, db: Connection, key: Key) -> Timing:
        pgbench = Pgbench(self.server, key.database)
        script = f"INSERT INTO {self.new_table(db, key)} (n) VALUES (1)"
        return lambda: (pgbench.typical_latency(script, 1000) * 1000,)

    def copy(self) -> None:
        uuids = self.server.connect().column(
            "SELECT DISTINCT proname FROM pg_proc WHERE proname IN ('gen_random_uuid', 'uuidv7')")
        keys = self.keys + [Key(f"`{name}()`", f"{name}()", column_type="uuid") for name in uuids]
        self.compare([COPY, "Its WAL, MB", "Its primary key, MB"], self.time_copy, keys,
                     2 * self.rounds)

    def loops(self) -> None:
        wide_keys = [replace(key, layout=WIDE) for key in [*self.keys, EMPTY]]
        self.compare([ASSIGNMENTS], self.time_assignments, wide_keys, 4 * self.rounds)
        self.compare([INSERTS], self.time_inserts, self.keys, 16 * self.rounds)

    def pgbench(self) -> None:
        self.compare([PGBENCH], self.time_pgbench, self.keys, 16 * self.rounds)

    def first_call(self) -> None:
        def prepare(server: Cluster, key: Key) -> Timing:
            with server.connect(key.database) as db:
                statement = f"SELECT {self.new_call(db, key)}"

            def call() -> Figures:
                with server.connect(key.database) as db:
                    return (seconds_of(db, statement) * 1000,)
            return call

        def new_server(libraries: str) -> Cluster:
            server: Cluster = self.fleet.server(
                {**self.server.settings, "shared_preload_libraries": libraries})
            server.connect().execute("CREATE DATABASE others")
            add_pgedge(server.connect("others"))
            return server

        plain = new_server("")
        cases = {key.name: prepare(plain, key) for key in self.keys if key.binding is None}
        for key in SNOWFLAKE, SEGMENT, BOUND_SNOWFLAKE, BOUND_SEGMENT:
            cases[f"{key.name}, preloaded"] = prepare(self.server, key)
        if PGEDGE in self.keys:
            cases["pgEdge, preloaded"] = prepare(new_server("snowflake"), PGEDGE)
        print_ratios(["The first call in a new connection, ms"], cases, 20 * self.rounds)

    def many(self) -> None:
        def prepare(db: Connection, key: Key) -> Timing:
            key, table = replace(key, layout=WIDE), next(self.names)
            db.execute(f"CREATE TABLE {table} (seq regclass)")
            db.execute(";".join(f"CREATE SEQUENCE {table}_{n}; INSERT INTO {table} "
                                f"VALUES ('{table}_{n}')" for n in range(MANY)))
            key.bind(db, f"TABLE {table}")
            # Twenty turns, so that a round meets its share of reservations.
            turn = f"SELECT count({key.call_on('seq')}) FROM {table}"
            return lambda: (sum(seconds_of(db, turn) for _ in range(20)) * 1e9 / 20 / MANY,)

        self.compare([f"{MANY:,} sequences used in turn, ns"], prepare,
                     [key for key in self.keys if key is not SNOWFLAKE], self.rounds)

    def layouts(self) -> None:
        def prepare(key: Key, *layouts: str) -> Timing:
            db = self.server.connect()
            both = " - ".join(self.new_call(db, replace(key, layout=layout)) for layout in layouts)
            return lambda: (seconds_of(db, calls(both)) * 1000,)

        for key in SNOWFLAKE, BOUND_SNOWFLAKE:
            print_ratios([f"Two calls for each of {ROWS:,} rows, {key.name}, ms"],
                         {"one layout": prepare(key, WIDE, WIDE),
                          "two layouts": prepare(key, WIDE, OTHER_WIDE)}, 4 * self.rounds)
