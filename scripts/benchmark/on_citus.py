"""Inserts through the workers of a Citus cluster, against bigserial there."""

import functools
import statistics
from concurrent.futures import ThreadPoolExecutor

from citus import Citus, start_nodes
from cluster import Fleet
from libraries import has_extension
from measure import Figures, Pgbench, print_ratios

# Each key's column, and the function that binds it.
KEYS = {
    "`bigserial`": ("bigserial", None),
    "`snowflake_id()`": ("bigint DEFAULT snowflake_id()", None),
    "bound Snowflake": ("bigserial", "snowflake_bind"),
    "bound segment": ("bigserial", "segment_bind"),
}
WORKLOADS = {
    "Single-row INSERT": "VALUES (:k)",
    "INSERT of 100 rows": "VALUES " + ", ".join(f"(:k + {n})" for n in range(100)),
    "`INSERT ... SELECT` of 10,000 rows": "SELECT k FROM source",
}


class OnCitus:
    """`bigserial` has a database with no binding, so that its nextval() is PostgreSQL's own.

    pgbench stays in one database, so the cases take turns of a second, on both workers at once.
    """

    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.fleet = fleet
        self.rounds = rounds

    def citus(self) -> None:
        if not has_extension("citus"):
            print("| Skipped, since this PostgreSQL does not have Citus | | | | |")
            return
        servers = start_nodes(self.fleet, settings={"shared_buffers": "512MB"})
        clusters = {name: Citus(*servers) for name in KEYS}
        for name, (column, bind) in KEYS.items():
            db = clusters[name].coordinator
            db.execute(f"CREATE TABLE t (id {column}, k int, PRIMARY KEY (id, k))")
            db.execute("CREATE TABLE source AS SELECT generate_series(1, 10000) AS k")
            for table in "t", "source":
                db.execute(f"SELECT create_distributed_table('{table}', 'k')")
            if bind:
                db.execute(f"SELECT {bind}('t_id_seq')")
        for workload, rows in WORKLOADS.items():
            script = f"\\set k random(1, 1000000)\nINSERT INTO t (k) {rows}"
            print_ratios([f"{workload} through two workers, ms"], {
                name: functools.partial(self.latency, cluster, script)
                for name, cluster in clusters.items()}, self.rounds)

    def latency(self, cluster: Citus, script: str) -> Figures:
        """The median, with one client on each worker."""
        cluster.coordinator.execute("TRUNCATE t")
        with ThreadPoolExecutor() as pool:
            times = pool.map(lambda worker: Pgbench(worker, cluster.name).latencies([script], 1, 1),
                             cluster.servers[1:])
        return (statistics.median(time for each in times for time in each[0]),)
