"""The faults of a run: which, when, on whom, and how each is brought about."""

import contextlib
import itertools
from dataclasses import dataclass

from tally import GRACE

ROUND_SECONDS = 150
OPENING_SECONDS = 2
DELAYS_MS = 125, 25, 75, 125


@dataclass
class Fault:
    """`rank` picks from Deployment.ranked(), and None means every member."""

    manner: str
    rank: int
    delay_ms: int = 0
    seconds: float = 0
    calm: float = 0

    @property
    def is_total(self):
        return self.rank is None and self.manner != "delay"

    @property
    def label(self):
        return f"a delay of {self.delay_ms} ms" if self.manner == "delay" else self.manner


def plan(deployment, seconds, random):
    """Rounds that each have every kind of fault once, and move on to other victims."""
    def in_turn(choices):
        return itertools.cycle(random.sample(choices, len(choices)))

    ranks = range(deployment.size)
    delayed, silenced, stopped = (in_turn(ranks) for _ in range(3))
    killed = in_turn(ranks[1:] if deployment.has_leader else ranks)
    outages = in_turn(["silence", "SIGSTOP", "kill -9"])
    delays_of_one, delays_of_all = in_turn(DELAYS_MS), itertools.cycle(DELAYS_MS)

    rounds = max(1, int(seconds // ROUND_SECONDS))
    for _ in range(rounds):
        faults = [
            Fault("delay", next(delayed), next(delays_of_one)),
            Fault("delay", None, next(delays_of_all)),
            Fault("silence", next(silenced)),
            Fault("SIGSTOP", next(stopped)),
            Fault("kill -9", next(killed)),
            Fault(next(outages), None),
        ]
        if deployment.has_leader:
            faults.append(Fault("kill -9", 0))
        random.shuffle(faults)
        slot = ((seconds - OPENING_SECONDS) / rounds - GRACE) / len(faults)
        for fault in faults:
            fault.seconds = slot * random.uniform(0.5, 0.7)
            fault.calm = slot - fault.seconds
            yield fault


@contextlib.contextmanager
def in_force(fault, deployment, members):
    """On leaving, every member answers again."""
    with contextlib.ExitStack() as undo:
        undo.callback(deployment.revive)
        for member in members:
            proxy = deployment.proxies[member]
            if fault.manner == "delay":
                undo.callback(setattr, proxy, "delay", 0.0)
                proxy.delay = fault.delay_ms / 1000
            elif fault.manner == "silence":
                undo.callback(proxy.restore)
                proxy.silence()
            elif fault.manner == "SIGSTOP":
                undo.callback(deployment.resume, member)
                deployment.pause(member)
            else:
                deployment.kill(member)
        yield
