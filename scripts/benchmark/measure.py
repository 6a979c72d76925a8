"""Running cases in interleaved rounds, and printing them as rows of a table."""

import contextlib
import math
import os
import random
import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator

from psycopg.pq import ExecStatus

from cluster import Cluster, Connection

CLIENTS = (1, 2, 8)
HEADER = "| Measure | Case | 1 client | 2 clients | 8 clients |\n| --- | --- | ---: | ---: | ---: |"
RATIO_HEADER = ("| Workload | Case | Median | Against the first case | Its 95% interval |\n"
                "| --- | --- | ---: | ---: | ---: |")
SPREAD_HEADER = ("| Rate when preloaded, against native | Median | Its 95% interval "
                 "| Middle half of the rounds | Rounds |\n| --- | ---: | ---: | ---: | ---: |")

Figures = tuple[float, ...]  # one for each measure
Case = Callable[[int], Figures]  # takes the number of clients
Round = Callable[[int], dict[str, Figures]]  # runs every case once


class Pgbench:
    def __init__(self, server: Cluster, database: str = "postgres",
                 protocol: str = "prepared") -> None:
        self.server = server
        self.database = database
        self.protocol = protocol
        self.rates: dict[tuple[str, int], float] = {}

    def run(self, scripts: Iterable[str], clients: int, *options: object) -> str:
        files = []
        for number, script in enumerate(scripts):
            path = self.server.folder / f"script{number}"
            path.write_text(script)
            files.append(f"--file={path}")
        return str(self.server.run("pgbench", "-n", "-M", self.protocol, "-c", clients,
                                   "-j", min(clients, 2), *files, *options, self.database).stdout)

    def rate(self, script: str, clients: int, seconds: float) -> float:
        """Transactions a second, over about `seconds`.

        pgbench takes only whole seconds, so this sets a number of transactions from the last rate.
        """
        each = max(2, round(self.rates.get((script, clients), 0) * seconds / clients))
        self.rates[script, clients] = self.rate_of(script, clients, each)
        return self.rates[script, clients]

    def rate_of(self, script: str, clients: int, transactions_each: int) -> float:
        output = self.run([script], clients, "-t", transactions_each)
        return float(re.findall(r"tps = ([\d.]+)", output)[0])

    def latencies(self, scripts: list[str], clients: int, seconds: int) -> list[list[float]]:
        """Mixes the scripts at random, so that all meet the same disk. Gives each one's times."""
        return self.logged(scripts, clients, "-T", seconds)

    def typical_latency(self, script: str, transactions: int) -> float:
        """The mean of all but the slowest hundredth, since the log has only whole microseconds."""
        times = sorted(self.logged([script], 1, "-t", transactions)[0])
        return statistics.fmean(times[:transactions * 99 // 100])

    def logged(self, scripts: list[str], clients: int, *options: object) -> list[list[float]]:
        self.run(scripts, clients, *options, "--log")
        milliseconds: list[list[float]] = [[] for _ in scripts]
        for path in self.server.folder.glob("pgbench_log.*"):
            for line in path.read_text().splitlines():
                _client, _number, microseconds, script, *_ = line.split()
                milliseconds[int(script)].append(int(microseconds) / 1000)
            path.unlink()
        return milliseconds


def seconds_of(connection: Connection, statement: str) -> float:
    """Times a statement in libpq, since psycopg's overhead would hide a short one."""
    encoded = statement.encode()
    began = time.perf_counter()
    result = connection.pgconn.exec_(encoded)
    seconds = time.perf_counter() - began
    if result.status == ExecStatus.FATAL_ERROR:
        raise RuntimeError(result.error_message.decode())
    return seconds


@contextlib.contextmanager
def on_one_core(*servers: Cluster) -> Iterator[None]:
    """New clients and backends share a core, so it does not matter where they are scheduled."""
    cores = os.sched_getaffinity(0)
    processes = [0, *(server.process.pid for server in servers if server.process)]
    for process in processes:
        os.sched_setaffinity(process, {max(cores)})
    yield
    for process in processes:
        os.sched_setaffinity(process, cores)


def shown(figure: float) -> str:
    return f"{figure:.{2 if figure < 10 else 1 if figure < 100 else 0}f}"


def in_turn(cases: dict[str, Case]) -> Round:
    """A round that runs the cases one after another, each time in another order."""
    shuffler = random.Random(0)

    def run(clients: int) -> dict[str, Figures]:
        results = {name: cases[name](clients) for name in shuffler.sample(list(cases), len(cases))}
        return {name: results[name] for name in cases}
    return run


def compare(measures: list[str], run: Round, rounds: int, clients: Iterable[int] = CLIENTS) -> None:
    """Prints each case's median, and the median of its ratios to the first case, round by round."""
    # The first round only warms up.
    results = {count: [run(count) for _ in range(rounds + 1)][1:] for count in clients}
    names = list(results[1][0])

    def cell(name: str, count: int, index: int) -> str:
        if count not in results:
            return ""
        median = statistics.median(result[name][index] for result in results[count])
        ratio = statistics.median(result[name][index] / result[names[0]][index]
                                  for result in results[count])
        return f"{shown(median)} ({ratio:.0%})"

    for index, measure in enumerate(measures):
        for name in names:
            cells = " | ".join(cell(name, count, index) for count in CLIENTS)
            print(f"| {measure if name == names[0] else ''} | {name} | {cells} |", flush=True)


def median_interval(values: list[float]) -> tuple[float, float]:
    """The sign test's 95% interval, which assumes only that the rounds are independent."""
    ordered = sorted(values)
    outside = max(0, math.floor((len(ordered) - 1.96 * math.sqrt(len(ordered)) - 1) / 2))
    return ordered[outside], ordered[-1 - outside]


def print_ratios(measures: list[str], cases: dict[str, Callable[[], Figures]], rounds: int) -> None:
    """As compare() does for one client, with the precision of each ratio."""
    def for_one_client(case: Callable[[], Figures]) -> Case:
        return lambda _clients: case()

    run = in_turn({name: for_one_client(case) for name, case in cases.items()})
    results = [run(1) for _ in range(rounds + 1)][1:]
    first = next(iter(cases))
    for index, measure in enumerate(measures):
        for name in cases:
            median = statistics.median(result[name][index] for result in results)
            ratios = [result[name][index] / result[first][index] for result in results]
            low, high = median_interval(ratios)
            print(f"| {measure} | {name} | {shown(median)} | | |" if name == first else
                  f"| | {name} | {shown(median)} | {statistics.median(ratios):.2f} "
                  f"| {low:.2f} to {high:.2f} |", flush=True)


def print_spread(name: str, ratios: list[float]) -> None:
    least, most = median_interval(ratios)
    low, median, high = statistics.quantiles(ratios, n=4)
    print(f"| {name} | {median:.1%} | {least:.1%} to {most:.1%} | {low:.1%} to {high:.1%} "
          f"| {len(ratios)} |", flush=True)
