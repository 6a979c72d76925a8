"""What an online widening costs the server and its clients, beside a locking one and pg_repack."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cluster import AS_SERVER, Connection, Fleet, bindir
from libraries import has_extension
from measure import shown
from workloads import SETTINGS

SIZES = (1_000_000, 10_000_000)
MB = 2**20

# Each column, and how its rounds are summed up. One bad round must show in a wait or a failure.
COLUMNS: dict[str, tuple[str, Callable[[list[float]], float]]] = {
    "seconds": ("Time, s", statistics.median),
    "wal": ("WAL, MB", statistics.median),
    "wait": ("Longest wait, ms", max),
    "failures": ("Failed", sum),
    "memory": ("Memory, MB", max),
    "disk": ("Disk, MB", max),
    "estimate": ("Its estimate, MB", max),
}
ONLINE_HEADER = (f"| Rows | Case | {' | '.join(title for title, _ in COLUMNS.values())} |\n"
                 f"| ---: | --- |{' ---: |' * len(COLUMNS)}")
Result = dict[str, float]  # some of the COLUMNS

TABLES = """
    CREATE TABLE orders (id serial, customer integer NOT NULL, placed timestamptz DEFAULT now(),
        total integer NOT NULL, note text DEFAULT md5(random()::text));
    CREATE TABLE items (id serial, order_id integer NOT NULL, product integer NOT NULL,
        quantity integer NOT NULL);
    INSERT INTO orders (customer, total) SELECT n % 100000, n % 1000 FROM {series};
    INSERT INTO items (order_id, product, quantity) SELECT n, n % 5000, 1 FROM {series};
    ALTER TABLE orders ADD PRIMARY KEY (id);
    ALTER TABLE items ADD PRIMARY KEY (id),
        ADD FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE;
    CREATE INDEX ON orders (customer);
    CREATE INDEX ON items (order_id)"""

# Only every tenth order is ever deleted, so no transaction fails by the traffic's own doing. None
# returns a key, since such a prepared statement fails after any change of the key's type.
RATE = 1000
CLIENTS = 8
PICK = "\\set doomed 10 * random(1, :rows / 10)\n\\set id :doomed - random(1, 9)\n"
MIX = [  # each script, with its percentage
    (20, """BEGIN;
        INSERT INTO orders (customer, total) VALUES (:id % 100000, 30);
        INSERT INTO items (order_id, product, quantity)
            SELECT currval('orders_id_seq'), n, 1 FROM generate_series(1, 3) n;
        COMMIT;"""),
    (10, "INSERT INTO items (order_id, product, quantity) VALUES (:id, 1, 1);"),
    (15, """BEGIN;
        UPDATE items SET quantity = quantity + 1 WHERE order_id = :id;
        UPDATE orders SET total = total + 10 WHERE id = :id;
        COMMIT;"""),
    (5, "DELETE FROM orders WHERE id = :doomed;"),
    (30, "SELECT placed, total, note FROM orders WHERE id = :id;"),
    (20, """SELECT total, product, quantity FROM orders JOIN items ON order_id = orders.id
        WHERE orders.id = :id;"""),
]


@contextlib.contextmanager
def peak_growth(read: Callable[[], float], result: Result, column: str) -> Iterator[None]:
    """Records the most by which `read()` exceeds its first value during the block."""
    is_over = threading.Event()
    first = read()

    def watch() -> float:
        peak = first
        while not is_over.wait(0.05):
            peak = max(peak, read())
        return peak

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            is_over.set()
    result[column] = watcher.result() - first


def print_rows(rows: int, rounds: list[dict[str, Result]]) -> None:
    """Time and WAL come with the median of their ratios to the first case, round by round."""
    first = next(iter(rounds[0]))

    def cell(case: str, column: str) -> str:
        if column not in rounds[0][case]:
            return ""
        _, sum_up = COLUMNS[column]
        figure = sum_up([each[case][column] for each in rounds])
        if column in ("seconds", "wal"):
            ratio = statistics.median(each[case][column] / each[first][column] for each in rounds)
            return f"{shown(figure)} ({ratio:.0%})"
        return str(figure) if column == "failures" else shown(figure)

    for case in rounds[0]:
        cells = " | ".join(cell(case, column) for column in COLUMNS)
        print(f"| {f'{rows:,}' if case == first else ''} | {case} | {cells} |", flush=True)


class OnlineWidening:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.rounds = (rounds + 4) // 5
        # No checkpoint falls into a case, since it would add full pages to that one's WAL.
        self.server = fleet.server({
            **SETTINGS, "autovacuum": "on", "checkpoint_timeout": "1h", "min_wal_size": "16GB",
            "max_wal_size": "16GB", "log_line_prefix": "%a "})
        self.admin = self.server.connect()

    def online(self) -> None:
        for rows in SIZES:
            with self.server.create_database("loaded") as db:
                db.execute(TABLES.format(series=f"generate_series(1, {rows}) n"))
                if has_extension("pg_repack"):
                    db.execute("CREATE EXTENSION pg_repack")
                db.execute("VACUUM (FREEZE, ANALYZE)")
            print_rows(rows, [self.round(rows) for _ in range(self.rounds)])
            self.admin.execute("DROP DATABASE loaded")

    def round(self, rows: int) -> dict[str, Result]:
        results = {
            "`snowflake_widen()`, idle": self.case(self.widen),
            "online, idle": self.case(self.widen_online),
            "online, under traffic": (busy := self.case(self.widen_online, rows)),
            "the traffic alone": self.case(lambda *_: time.sleep(busy["seconds"]), rows),
        }
        if has_extension("pg_repack"):
            results["pg_repack, under traffic"] = self.case(self.repack, rows)
        return results

    def case(self, work: Callable[[Connection, Result], None], traffic_rows: int = 0) -> Result:
        """Does the work on a new copy of the tables, just after a checkpoint."""
        strategy = "STRATEGY file_copy" if self.admin.info.server_version >= 150000 else ""
        self.admin.execute(f"CREATE DATABASE shop TEMPLATE loaded {strategy}")
        os.sync()  # so that the last case leaves the disk no work
        result: Result = {}
        with contextlib.ExitStack() as stack:
            db = stack.enter_context(self.server.connect("shop"))
            if traffic_rows:
                stack.enter_context(self.traffic(traffic_rows, result))
            stack.enter_context(peak_growth(self.disk_mb, result, "disk"))
            start = self.admin.value("SELECT pg_current_wal_insert_lsn()")
            began = time.perf_counter()
            work(db, result)
            result["seconds"] = time.perf_counter() - began
            wal = self.admin.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])
            result["wal"] = float(wal) / MB
        self.admin.execute("DROP DATABASE shop")
        return result

    def widen(self, db: Connection, result: Result,
              statement: str = "SELECT snowflake_widen('{orders, items}')") -> None:
        with peak_growth(lambda: db.memory_kb("RssAnon") / 1024, result, "memory"):
            db.execute(statement)

    def widen_online(self, db: Connection, result: Result) -> None:
        notices: list[str] = []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary or ""))
        self.widen(db, result, "CALL snowflake_widen_online('{orders, items}')")
        [size] = re.findall(r"need about (\d+ \w+)", "\n".join(notices))
        result["estimate"] = self.admin.value("SELECT pg_size_bytes(%s)", [size]) / MB

    def repack(self, _db: Connection, _result: Result) -> None:
        self.server.run("pg_repack", "--no-order", "--table=orders", "--table=items", "shop")

    def disk_mb(self) -> float:
        """Of all databases and of the sorts' temporary files, which SQL has no function for."""
        size = 0
        for folder, _, files in os.walk(self.server.data / "base"):
            for name in files:
                with contextlib.suppress(FileNotFoundError):
                    size += os.stat(f"{folder}/{name}").st_size
        return size / MB

    @contextlib.contextmanager
    def traffic(self, rows: int, result: Result) -> Iterator[None]:
        """Runs pgbench from two seconds before the block until two seconds after it."""
        folder = self.server.folder
        command = [str(bindir(self.server.pg_config) / "pgbench"), "-n", "-Mprepared", "--log",
                   f"-c{CLIENTS}", f"-R{RATE}", "-T86400", f"-Drows={rows}"]
        for number, (percentage, script) in enumerate(MIX):
            (folder / f"script{number}").write_text(PICK + script)
            command.append(f"--file=script{number}@{percentage}")

        errors = self.server.log().count("pgbench ERROR:")
        options: dict[str, Any] = {"cwd": folder, "env": self.server.environment(), **AS_SERVER}
        with subprocess.Popen([*command, "shop"], stdout=subprocess.DEVNULL, **options) as pgbench:
            try:
                time.sleep(2)
                yield
                time.sleep(2)
            finally:
                pgbench.send_signal(signal.SIGALRM)  # which is how -T ends a run
        result["failures"] = self.server.log().count("pgbench ERROR:") - errors

        # A transaction's time counts from when it was due, so it includes a wait for a free client.
        log = folder / f"pgbench_log.{pgbench.pid}"
        times = [line.split()[2] for line in log.read_text().splitlines()]
        result["wait"] = max(int(each) for each in times if each.isdigit()) / 1000
        log.unlink()
