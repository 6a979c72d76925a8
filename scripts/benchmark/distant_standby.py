"""What the margin and min_standbys cost asynchronous commits, alone and with a distant standby."""

import asyncio
import statistics
import threading
from collections.abc import Callable
from pathlib import Path

from cluster import Cluster, Fleet, wait_until
from measure import Figures, Pgbench, on_one_core, print_ratios, seconds_of
from workloads import SETTINGS

DELAY = 0.005  # seconds, in each direction
SECONDS = 2  # long enough to meet reservations
INSERT = "INSERT INTO items (n) VALUES (1)"

# Many short rounds give a narrower interval than a few long ones, since the machine's speed drifts.
BULK_ROWS = 20000
BULK_VALUES = 2000000  # more than the margin, and with no rows to slow them down
SINGLE_ROWS = 2000


async def forward(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    def deliver(data: bytes) -> None:
        if not target.is_closing():
            target.write(data)

    loop = asyncio.get_running_loop()
    while data := await source.read(1 << 20):
        loop.call_later(DELAY, deliver, data)
    loop.call_later(DELAY, target.close)


async def relay(path: Path, target: Path) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_unix_connection(target)
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer),
                             return_exceptions=True)

    listener = await asyncio.start_unix_server(serve, path)
    path.chmod(0o777)
    await listener.serve_forever()


def p99(times: list[float]) -> float:
    """The mean from p98.6 to p99.4, since pgbench's log has only whole microseconds."""
    return statistics.fmean(statistics.quantiles(times, n=1000)[985:994])


class DistantStandby:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.fleet = fleet
        self.rounds = rounds
        self.has_standby = False
        self.server: Cluster = fleet.server({**SETTINGS, "synchronous_commit": "off"})
        self.db = self.server.connect()
        self.db.execute("CREATE SEQUENCE ids; CREATE TABLE items "
                        "(id bigint PRIMARY KEY DEFAULT segment_id('ids'), n integer)")

    def add_standby(self) -> None:
        if self.has_standby:
            return
        standby = self.fleet.blank(self.server.settings).copy_from(self.server, standby=True)
        socket = f".s.PGSQL.{self.server.port}"
        threading.Thread(target=asyncio.run, daemon=True,
                         args=[relay(standby.folder / socket, self.server.folder / socket)]).start()
        (standby.data / "postgresql.auto.conf").write_text(
            f"primary_conninfo = 'host={standby.folder} port={self.server.port} user=postgres'\n")
        standby.start()
        self.has_standby = True

    def prepare(self, setting: str, value: int | None) -> None:
        """None stands for the default."""
        self.server.configure({f"pg_snowflake.{setting}": value})
        self.db.execute("BEGIN; SET LOCAL synchronous_commit = on; TRUNCATE items; COMMIT")
        wait_until(lambda: not self.has_standby or self.db.rows(
            "SELECT FROM pg_stat_replication WHERE state = 'streaming' "
            "AND replay_lsn >= pg_current_wal_flush_lsn() - 8192"), "the standby")

    def bulk_rows(self) -> float:
        insert = f"INSERT INTO items (n) SELECT generate_series(1, {BULK_ROWS})"
        return BULK_ROWS / seconds_of(self.db, insert) / 1000

    def bulk_values(self) -> float:
        draw = f"SELECT count(segment_id('ids')) FROM (SELECT generate_series(1, {BULK_VALUES})) g"
        return BULK_VALUES / seconds_of(self.db, draw) / 1e6

    def single_rows(self) -> float:
        with on_one_core(self.server):
            [times] = Pgbench(self.server).logged([INSERT], 1, "-t", SINGLE_ROWS)
        return p99(times) * 1000

    def compare_margins(self, where: str) -> None:
        def compare(name: str, measure: Callable[[], float], rounds: int) -> None:
            def run(margin: int | None) -> Figures:
                # The margin grows with the sequence, so a young one is the worst case.
                self.db.execute("ALTER SEQUENCE ids RESTART")
                self.prepare("segment_margin", margin)
                return (measure(),)

            print_ratios([f"{where}: {name}"], {"`segment_margin = 0`": lambda: run(0),
                                                "default": lambda: run(None)}, rounds)

        compare("thousand rows a second in bulk", self.bulk_rows, 8 * self.rounds)
        compare("million bare values a second", self.bulk_values, 3 * self.rounds)
        compare("p99 of single rows, µs", self.single_rows, 8 * self.rounds)
        self.server.configure({"pg_snowflake.segment_margin": None})

    def margin(self) -> None:
        self.compare_margins("A single server")
        self.add_standby()
        self.compare_margins("With the standby")

    def min_standbys(self) -> None:
        def run(min_standbys: int, clients: int) -> Figures:
            self.prepare("min_standbys", min_standbys)
            [times] = Pgbench(self.server).latencies([INSERT], clients, SECONDS)
            return len(times) / SECONDS / 1000, p99(times) * 1000

        self.add_standby()
        for clients in 1, 8:
            print_ratios([f"Thousand inserts a second from {clients}", "Their p99, µs"],
                         {"`min_standbys = 0`": lambda: run(0, clients),
                          "`min_standbys = 1`": lambda: run(1, clients)}, 2 * self.rounds)
