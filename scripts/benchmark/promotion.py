"""How long the first insert takes on a server that has just been promoted."""

import statistics

from cluster import PRELOADED, Fleet
from every_key import Keys
from measure import seconds_of, shown
from replication import await_catch_up, take_over

PROMOTION_HEADER = ("| First insert after a promotion | Median, ms | Slowest, ms | Promotions |\n"
                    "| --- | ---: | ---: | ---: |")
TABLES = {
    "`smallint`": "bound_smallint",
    "`integer`": "bound_integer",
    "`bigint`": "bound_bigint",
    "dated serial": "dated",
    "`integer` with 100,000 values left": "nearly_full",
    "Snowflake ID": "snowflake",
}


class Promotion:
    def __init__(self, _fleet: Fleet, rounds: int) -> None:
        self.rounds = (rounds + 2) // 3

    def first_insert_ms(self, table: str) -> float:
        """Each key gets a promotion of its own, since the first draw does work for all."""
        with Fleet() as fleet:
            primary = fleet.server(PRELOADED)
            Keys(primary.connect()).insert(primary.connect())
            standby = fleet.standby(primary)
            await_catch_up(primary)
            connection = take_over(primary, standby)
            seconds = seconds_of(connection, f"INSERT INTO {table} DEFAULT VALUES")
        return 1000 * seconds

    def promotion(self) -> None:
        for name, table in TABLES.items():
            times = [self.first_insert_ms(table) for _ in range(self.rounds)]
            print(f"| {name} | {shown(statistics.median(times))} | {shown(max(times))} "
                  f"| {len(times)} |", flush=True)
