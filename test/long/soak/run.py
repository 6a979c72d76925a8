"""The run against one kind of store."""

import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from cluster import Fleet
from drawers import ranges_fetched, run_client, start_server
from kinds import KINDS
from schedule import OPENING_SECONDS, in_force, plan
from stopping import ignore_signals
from tally import GRACE, SEGMENTS, SNOWFLAKES, Episode, Tally

SAMPLES_A_SECOND = 10


class Run:
    def __init__(self, kind, options):
        self.kind = kind
        self.options = options
        self.deployment = KINDS[kind]()
        self.spaces = (SEGMENTS, SNOWFLAKES) if self.deployment.has_leases else (SEGMENTS,)
        self.tally = Tally()
        self.done = threading.Event()
        self.servers = []
        self.connections = [0] * self.deployment.size
        self.peak = self.member_peak = 0

    def now(self):
        return time.monotonic() - self.began

    def sleep_until(self, moment):
        time.sleep(max(moment - self.now(), 0))

    def note(self, text):
        sys.stderr.write(f"{self.kind:<10} {self.now():5.1f} s  {text}\n")

    def execute(self, backup, await_others):
        with contextlib.ExitStack() as stack:
            try:
                self.set_up(stack, backup)
                await_others()
                self.measure()
            finally:
                ignore_signals()

    def set_up(self, stack, backup):
        self.deployment.start(stack)
        self.version = self.deployment.version()
        fleet = stack.enter_context(Fleet())
        if self.options.logs:
            stack.callback(self.copy_logs)
        for number in range(self.options.servers):
            self.servers.append(start_server(
                fleet, backup, self.deployment.urls(number), self.deployment.has_leases))
        # Otherwise the stores' first syncs would queue behind the copies of the backup.
        subprocess.run(["sync", "--file-system", tempfile.gettempdir()], check=True)

    def copy_logs(self):
        folder = Path(self.options.logs) / self.kind
        folder.mkdir(parents=True, exist_ok=True)
        for number, server in enumerate(self.servers):
            shutil.copy(server.folder / "log", folder / f"server{number}.log")
        for member, log in enumerate(self.deployment.logs()):
            shutil.copy(log, folder / f"store{member}.log")

    def measure(self):
        # Reading ZooKeeper's records writes to its log, so they are read outside the measured span.
        lease_writes = self.deployment.lease_writes()
        writes, sizes = self.deployment.usage()
        self.soak()
        self.fetches = sum(map(ranges_fetched, self.servers))
        for server in self.servers:
            server.stop(signal.SIGQUIT)  # which releases no lease, and so writes nothing
        final_writes, final_sizes = self.deployment.usage()
        self.writes = final_writes - writes
        self.growth = {what: final_sizes[what] - size for what, size in sizes.items()}
        self.lease_writes = self.deployment.lease_writes() - lease_writes

    def soak(self):
        random = Random(f"{self.options.seed} {self.kind}")
        faults = list(plan(self.deployment, self.options.seconds, random))
        self.began = time.monotonic()
        self.note(f"the clients begin at {time.strftime('%T', time.gmtime())} UTC")
        threads = len(self.servers) * len(self.spaces) + self.deployment.size
        with ThreadPoolExecutor(threads) as pool:
            try:
                jobs = [pool.submit(self.sample, member) for member in range(self.deployment.size)]
                jobs += [pool.submit(run_client, self, number, space, Random(random.random()))
                         for number in range(len(self.servers)) for space in self.spaces]
                self.strike_all(faults)
            finally:
                self.done.set()
        for job in jobs:
            job.result()
        self.seconds = self.now()

    def sample(self, member):
        """Each member has its own thread, because a stopped one keeps its observer waiting."""
        while not self.done.wait(1 / SAMPLES_A_SECOND):
            self.connections[member] = self.deployment.connections(member)
            with self.tally.lock:
                self.peak = max(self.peak, sum(self.connections))
                self.member_peak = max(self.member_peak, *self.connections)

    def strike_all(self, faults):
        """A slow recovery may use up half of the calm after it. Beyond that, the run is longer."""
        due = OPENING_SECONDS
        self.sleep_until(due)
        for fault in faults:
            self.strike(fault)
            grace = GRACE if fault.is_total else 0
            due += fault.seconds + grace + fault.calm
            self.sleep_until(max(due, self.now() + grace + fault.calm / 2))

    def strike(self, fault):
        deployment = self.deployment
        members, victim = deployment.ranked(), "all"
        if fault.rank is not None:
            members = [members[fault.rank]]
            victim = deployment.name(members[0])
        takes_first = fault.rank == 0 and fault.manner != "delay"
        starved = (self.spaces if fault.is_total
                   else (SNOWFLAKES,) if takes_first and not deployment.has_leader else ())
        episode = Episode(f"{fault.label} on {victim}", self.now(), starved=starved,
                          is_total=fault.is_total)
        self.tally.episodes.append(episode)
        self.note(f"{episode.name} for {fault.seconds:.1f} s, with "
                  f"{sum(self.connections[member] for member in members)} connections")
        with in_force(fault, deployment, members):
            if takes_first and deployment.has_leader and fault.manner != "silence":
                self.time_election(members[0], episode, episode.start + fault.seconds)
            self.sleep_until(episode.start + fault.seconds)
        episode.end = self.now()

    def time_election(self, old, episode, deadline):
        """Notes how long the election took, to tell the ensemble's stall from the extension's."""
        others = [member for member in range(self.deployment.size) if member != old]
        while self.now() < deadline:
            if any(map(self.deployment.service.is_leader, others)):
                episode.name += f", replaced in {self.now() - episode.start:.1f} s"
                self.note(episode.name)
                return
            time.sleep(0.1)
