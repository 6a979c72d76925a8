"""Dated serials, sharded IDs and a standby's IDs, each against the plain generator."""

from dataclasses import replace

from cluster import Cluster, Connection, wait_until
from everyday import ASSIGNMENTS, COPY, INSERTS, PGBENCH, SEGMENT, SNOWFLAKE, Everyday, Key, Timing
from measure import on_one_core, print_ratios, seconds_of
from services import PostgresStore
from workloads import ROWS, WIDE, calls

# Both allow 65 million IDs a second.
UNSHARDED = "'time=41 worker=1 sequence=16 unit=1ms epoch=2020-01-01'"
SHARDED = UNSHARDED.replace("unit", "shard=5 unit")
PAIRS = [
    [SEGMENT, Key("`segment_dated()`", "segment_dated({0}, 'day', 11, 'Europe/Berlin')")],
    [replace(SNOWFLAKE, layout=UNSHARDED),
     Key("`snowflake_sharded_id()`", "snowflake_sharded_id(7, {layout})", layout=SHARDED)],
]
BULK = f"A call for each of {ROWS:,} rows, ms"


def time_calls(db: Connection, call: str) -> Timing:
    return lambda: (seconds_of(db, calls(call)) * 1000,)


class Variants(Everyday):
    def variants(self) -> None:
        def time_bulk(db: Connection, key: Key) -> Timing:
            return time_calls(db, self.new_call(db, key))

        for keys in PAIRS:
            for measure, prepare, rounds in [
                    (BULK, time_bulk, 16), (COPY, self.time_copy, 2),
                    (ASSIGNMENTS, self.time_assignments, 4), (INSERTS, self.time_inserts, 8),
                    (PGBENCH, self.time_pgbench, 8)]:
                self.compare([measure], prepare, keys, rounds * self.rounds)

    def standby_ids(self) -> None:
        def leased_connection(server: Cluster) -> Connection:
            db = server.connect()
            wait_until(lambda: db.value("SELECT lease_state FROM snowflake_status") == "held",
                       "a lease")
            return db

        store = self.fleet.enter_context(PostgresStore())
        self.server.configure({"pg_snowflake.worker_id": None, "pg_snowflake.standby_ids": "on",
                               "pg_snowflake.coordinator": store.url})
        servers = {"primary": self.server, "standby": self.fleet.standby(self.server)}
        with on_one_core(*servers.values()):
            cases = {name: time_calls(leased_connection(server), f"snowflake_id({WIDE})")
                     for name, server in servers.items()}
            print_ratios([BULK], cases, 16 * self.rounds)
