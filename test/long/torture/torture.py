"""Draws IDs from two sites while faults strike at random, and checks all that clients received.

The seed fixes the choice of faults and each client's choices, though not how they interleave. A
run that fails keeps its logs and core files, in a folder that it names.
"""

import argparse
import collections
import contextlib
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from random import Random, SystemRandom

from cluster import wait_until
from faults import choose_fault
from jumps import Destinations
from ledger import Ledger
from loads import CLIENTS, DRAWS, EXPECTED_ERRORS, STANDBY_DRAWS, run_client
from servers import Watch
from services import Etcd
from sites import Site
from stopping import Stopped, contained, ignore_signals, time_limit
from worker_ids import WorkerIds
from zones import zone_with_midnight

FAULTS_BETWEEN_AUDITS = 5


class Run:
    def __init__(self, options, folder):
        self.options = options
        self.random = Random(options.seed)
        self.watch = Watch(folder / "evidence", options.sanitize)
        self.ledger = Ledger()
        self.worker_ids = WorkerIds()
        self.store = Etcd()
        self.sites = []
        self.upgrade = None
        self.faults = collections.Counter()
        self.events = collections.Counter()
        self.destinations = Destinations()
        self.fault_seconds = collections.Counter()
        self.seconds = 0.0

    def set_up(self, stack):
        stack.enter_context(self.store)
        stack.callback(shutil.copy, self.store.processes[0].log, self.watch.folder / "store.log")
        east, west = self.sites = [
            Site(name, self, Random(self.random.random()), is_synchronous)
            for name, is_synchronous in [("east", True), ("west", False)]]
        east.peer, west.peer = west, east
        if self.options.upgrade:
            from upgrading import Upgrade  # which needs pytest and git
            self.upgrade = Upgrade(east, stack)
        stack.callback(self.watch.retire_all)
        for site in self.sites:
            with time_limit(f"starting {site.name}"):
                site.start()

    def progress(self):
        goals = [(self.seconds, self.options.seconds), (self.faults.total(), self.options.faults),
                 (self.ledger.total, self.options.ids)]
        return min((done / goal for done, goal in goals if goal), default=1)

    def is_over(self):
        return self.progress() >= 1 and not (self.upgrade and self.upgrade.steps)

    def strike(self):
        """Returns the fault's name, or None if its conditions did not hold."""
        site = self.random.choice(self.sites)
        fault = choose_fault(site)
        if self.upgrade and (step := self.upgrade.due_step(self.progress())):
            site, fault = self.upgrade.site, step
        # Now and then the date changes around the fault.
        if (zone := zone_with_midnight(site.clock(), self.progress())).eve > site.zone.eve:
            site.zone = zone
        self.watch.note(f"striking {site.describe()}")
        with time_limit("a fault"):
            name = fault(site)
        self.watch.note(f"  {name or 'nothing'}, after {self.ledger.total} IDs")
        return name

    def has_failed(self):
        self.watch.check()
        if not self.store.processes[0].running:
            self.watch.report("the store ended by itself")
        if self.watch.findings or self.ledger.out_of_order:
            return True
        return self.faults.total() % FAULTS_BETWEEN_AUDITS == 0 and any(
            repeats for _, _, repeats in self.ledger.audit())

    def strike_until_over(self, clients):
        """Stops at the first failure, so that its cause is near the end of the logs."""
        print("The clients are drawing", flush=True)
        start = time.monotonic()
        while not (self.is_over() or self.has_failed() or any(c.done() for c in clients)):
            time.sleep(self.random.uniform(0, 0.15))
            struck_at = time.monotonic()
            while not (name := self.strike()):
                pass
            self.faults[name] += 1
            self.fault_seconds[name] += time.monotonic() - struck_at
            self.seconds = time.monotonic() - start

    def torture(self):
        done = threading.Event()
        with ThreadPoolExecutor(len(CLIENTS) * len(self.sites)) as pool:
            try:
                clients = [
                    pool.submit(run_client, site, *client, Random(self.random.random()), done)
                    for site in self.sites for client in CLIENTS]
                self.strike_until_over(clients)
                done.set()
                with time_limit("the clients' last statements"):
                    for client in clients:
                        client.result()
            except BaseException:
                ignore_signals()
                done.set()
                for server in self.watch.servers:
                    server.kill()  # or its clients might wait for ever
                raise

    def check_recovery(self):
        """With the faults over, every generator must work again by itself."""
        def works(entrance, draw):
            with contextlib.suppress(*EXPECTED_ERRORS), entrance.visit(draw.database) as visit:
                draw.run(visit, 100)
                return True

        for site in self.sites:
            site.standby.configure(site.worker_source(is_leased=True))
            for entrance, draws in [(site.entrance, DRAWS),
                                    (site.standby_entrance, STANDBY_DRAWS)]:
                for draw in draws:
                    with time_limit("a draw after the faults"):
                        wait_until(lambda: works(entrance, draw),
                                   f"{draw.space} to recover on {entrance.server.name}")

    def execute(self):
        with contextlib.ExitStack() as stack:
            try:
                self.set_up(stack)
                self.torture()
                if not self.has_failed():
                    self.check_recovery()
            except Exception:
                self.watch.report(traceback.format_exc())
            finally:
                ignore_signals()

    def report(self):
        """Returns whether the run has passed."""
        rate = 60 * self.faults.total() / max(self.seconds, 1)
        lines = [f"{self.faults.total()} faults in {self.seconds:.0f} s, {rate:.0f} a minute"]
        lines += [f"{count:>15,} {name}, {self.fault_seconds[name] / count:.2f} s each"
                  for name, count in sorted(self.faults.items())]
        lines.append("Within those faults")
        lines += [f"{count:>15,} {name}" for name, count in sorted(self.events.items())]
        lines.append(f"{self.ledger.total:,} IDs besides the probes' ranges, "
                     f"kept in {self.ledger.size() / 1e6:.1f} MB")
        repeats = 0
        for space, count, repeated in self.ledger.audit():
            lowest = f", from {self.ledger.lowest_repeat(space)}" if repeated else ""
            lines.append(f"{count:>15,} {space}: {repeated} repeated{lowest}")
            repeats += repeated
        from_standbys = sum(site.ids_from_standbys for site in self.sites)
        lines.append(f"{from_standbys:,} of the IDs came from standbys" if from_standbys else
                     "WARNING: NO STANDBY GAVE AN ID during the faults, so that is untested")
        disorder, findings = self.ledger.out_of_order, self.watch.findings
        lines.append(f"{repeats} repeated, {len(disorder)} statements out of order, "
                     f"{len(findings)} unplanned events")
        text = "\n".join([*lines, *disorder[:10], *findings[:10]])
        self.watch.note(f"seed {self.options.seed}\n{text}")
        print(text)
        return not (repeats or disorder or findings)


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/torture", description=__doc__,
                                     allow_abbrev=False)
    parser.add_argument("--seed", type=int, default=SystemRandom().randrange(10**9))
    parser.add_argument("--seconds", type=float, default=30, help="run at least this long")
    parser.add_argument("--faults", type=int, default=0, help="and for this many faults")
    parser.add_argument("--ids", type=int, default=0, help="and for this many IDs")
    parser.add_argument("--upgrade", action="store_true",
                        help="begin one site on the previous release, and upgrade it")
    parser.add_argument("--sanitize", action="store_true",
                        help="run under the address and undefined-behaviour sanitizers")
    parser.add_argument("--set", metavar="NAME=VALUE", action="append", default=[],
                        type=lambda text: text.partition("=")[::2],
                        help="start the servers with this setting, say to see the run fail")
    parser.add_argument("--keep", metavar="FOLDER", default=tempfile.gettempdir(),
                        help="where a failed run makes its folder (default: %(default)s)")
    return parser.parse_args()


def main():
    options = parse_options()
    os.makedirs(options.keep, exist_ok=True)
    print(f"seed {options.seed}", flush=True)
    try:
        with contained() as folder:
            run = Run(options, folder)
            run.execute()
            if run.report():
                return 0
            print(f"The logs and any core files are in {run.watch.keep(options.keep)}")
            return 1
    except Stopped as stopped:
        print(f"Stopped by {stopped.signal.name}", file=sys.stderr)
        return 128 + stopped.signal


if __name__ == "__main__":
    sys.exit(main())
