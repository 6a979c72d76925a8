"""What the clients received and what they were refused, set against the faults in force.

A space is a set of values that must be distinct. Times are seconds since the clients began.
"""

import collections
import math
import threading
from dataclasses import dataclass

SEGMENTS, SNOWFLAKES = "segment values", "Snowflake IDs"

# A call that began just before a store came back can wait this long for it in vain.
GRACE = 5

# The errors for "no store answered" and "no lease". An outage excuses no other error.
OUTAGE_SQLSTATES = "HV00N", "55000"


@dataclass
class Episode:
    """A fault, until every member is back. It leaves the spaces in `starved` without a store."""

    name: str
    start: float
    end: float = math.inf
    starved: tuple = ()
    is_total: bool = False

    def excuses(self, draw):
        return (draw.space in self.starved and draw.end >= self.start
                and draw.start <= self.end + GRACE
                and (draw.error is None or draw.sqlstate in OUTAGE_SQLSTATES))


@dataclass
class Draw:
    space: str
    server: int
    start: float
    end: float
    error: str = None
    sqlstate: str = None

    @property
    def seconds(self):
        return self.end - self.start


class Tally:
    def __init__(self):
        self.lock = threading.Lock()
        self.episodes = []
        self.draws = []
        self.values = collections.defaultdict(collections.Counter)
        self.highest = {}
        self.not_risen = []

    def record(self, draw, values=()):
        with self.lock:
            self.draws.append(draw)
            self.values[draw.space].update(values)
            for value in values:
                highest = self.highest.get((draw.space, draw.server), -1)
                if value <= highest:
                    self.not_risen.append((draw, value, highest))
                self.highest[draw.space, draw.server] = max(highest, value)

    def repeats(self):
        """Each space and value, once for every time that it came again."""
        return [(space, value) for space, counts in self.values.items()
                for value, count in counts.items() for _ in range(count - 1)]

    def excuse(self, draw):
        """The episode in which the draw might fail or wait, if any. A total outage comes first."""
        episodes = [episode for episode in self.episodes if episode.excuses(draw)]
        return max(episodes, key=lambda episode: episode.is_total, default=None)

    def failures(self):
        """Three lists of failed draws: unexcused, in a total outage, and in a partial outage."""
        unexcused, total, partial = [], [], []
        for draw in sorted((d for d in self.draws if d.error), key=lambda draw: draw.start):
            episode = self.excuse(draw)
            (unexcused if not episode else total if episode.is_total else partial).append(draw)
        return unexcused, total, partial

    def longest_stall(self, space):
        """The slowest draw with no excuse, failed or not."""
        draws = [draw for draw in self.draws if draw.space == space and not self.excuse(draw)]
        return max(draws, key=lambda draw: draw.seconds, default=None)

    def circumstances(self, draw):
        begun = [episode for episode in self.episodes if episode.start <= draw.end]
        if not begun:
            return "before the first fault"
        episode = next((e for e in begun if draw.start <= e.end), begun[-1])
        if draw.start > episode.end:
            return f"{draw.start - episode.end:.1f} s after {episode.name}"
        return f"{max(draw.start - episode.start, 0):.1f} s into {episode.name}"
