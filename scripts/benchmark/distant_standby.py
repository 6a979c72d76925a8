"""What pg_snowflake.min_standbys costs asynchronous commits when the standby is far away."""

import asyncio
import statistics
import threading
from pathlib import Path

from cluster import Cluster, Fleet, wait_until
from measure import Figures, Pgbench, print_ratios
from workloads import SETTINGS

DELAY = 0.005  # seconds, in each direction
SECONDS = 2  # long enough to meet reservations


async def forward(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    while data := await source.read(1 << 20):
        loop.call_later(DELAY, target.write, data)
    loop.call_later(DELAY, target.close)


async def relay(path: Path, target: Path) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_unix_connection(target)
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer),
                             return_exceptions=True)

    listener = await asyncio.start_unix_server(serve, path)
    path.chmod(0o777)
    await listener.serve_forever()


class DistantStandby:
    def __init__(self, fleet: Fleet, rounds: int) -> None:
        self.rounds = rounds
        self.server: Cluster = fleet.server({**SETTINGS, "synchronous_commit": "off"})
        self.db = self.server.connect()
        self.db.execute("CREATE SEQUENCE ids; CREATE TABLE items "
                        "(id bigint PRIMARY KEY DEFAULT segment_id('ids'), n integer)")

        standby = fleet.blank(self.server.settings).copy_from(self.server, standby=True)
        socket = f".s.PGSQL.{self.server.port}"
        threading.Thread(target=asyncio.run, daemon=True,
                         args=[relay(standby.folder / socket, self.server.folder / socket)]).start()
        (standby.data / "postgresql.auto.conf").write_text(
            f"primary_conninfo = 'host={standby.folder} port={self.server.port} user=postgres'\n")
        standby.start()

    def run(self, min_standbys: int, clients: int) -> Figures:
        self.server.configure({"pg_snowflake.min_standbys": min_standbys})
        self.db.execute("TRUNCATE items")
        wait_until(lambda: self.db.rows("SELECT FROM pg_stat_replication WHERE replay_lsn >= "
                                        "pg_current_wal_flush_lsn() - 8192"), "the standby")
        [times] = Pgbench(self.server).latencies(["INSERT INTO items (n) VALUES (1)"], clients,
                                                 SECONDS)
        return len(times) / SECONDS / 1000, statistics.quantiles(times, n=100)[-1] * 1000

    def min_standbys(self) -> None:
        for clients in 1, 8:
            print_ratios([f"Thousand inserts a second from {clients}", "Their p99, µs"],
                         {"`min_standbys = 0`": lambda: self.run(0, clients),
                          "`min_standbys = 1`": lambda: self.run(1, clients)}, 2 * self.rounds)
