"""Everything that clients have received, and the checks on it."""

import array
import collections
import threading

import numpy


class Runs:
    """IDs, kept as runs of consecutive ones at 16 bytes a run."""

    def __init__(self):
        self.firsts = array.array("q")
        self.lasts = array.array("q")
        self.count = 0

    def add(self, ids, steps):
        """`steps` are the differences between neighbouring `ids`."""
        breaks = numpy.flatnonzero(steps != 1)
        self.firsts.frombytes(ids[numpy.append(0, breaks + 1)].tobytes())
        self.lasts.frombytes(ids[numpy.append(breaks, -1)].tobytes())
        self.count += len(ids)

    def add_range(self, first, last):
        self.firsts.append(first)
        self.lasts.append(last)
        self.count += last - first + 1

    def repeats(self):
        """The runs of repeated IDs, as an array of first IDs and an array of last IDs.

        An ID that came n times is in n - 1 of these runs. How often an ID came depends only on how
        many runs begin and end below it, and not on which end belongs to which beginning. So the
        beginnings and the ends can be sorted separately, and in place.
        """
        firsts, lasts = (numpy.frombuffer(ends, numpy.int64) for ends in (self.firsts, self.lasts))
        firsts.sort(kind="stable")
        lasts.sort(kind="stable")
        overlaps = firsts[1:] <= lasts[:-1]
        return firsts[1:][overlaps], lasts[:-1][overlaps]


class Ledger:
    """A `space` is a set of IDs that must be distinct. Within it, each `site`'s IDs must rise."""

    def __init__(self):
        self.lock = threading.Lock()
        self.spaces = collections.defaultdict(Runs)
        self.highest = {}
        self.total = 0
        self.out_of_order = []

    def floor(self, space, site):
        """The highest ID recorded so far, which a statement that starts now must exceed."""
        return self.highest.get((space, site), -1)

    def record(self, space, site, floor, packed):
        """Records the IDs of one statement, packed as big-endian bigints. Returns an array."""
        ids = numpy.frombuffer(packed, ">i8").astype(numpy.int64)
        steps = numpy.diff(ids)
        with self.lock:
            if ids[0] <= floor or (steps <= 0).any():
                self.out_of_order.append(f"{space} on {site}: {ids[0]}... after {floor}")
            self.highest[space, site] = max(self.floor(space, site), int(ids[-1]))
            self.spaces[space].add(ids, steps)
            self.total += len(ids)
        return ids

    def record_range(self, space, site, first, last):
        """For a site with one client. A range takes no work to give, so `total` leaves it out."""
        with self.lock:
            if first <= (floor := self.floor(space, site)):
                self.out_of_order.append(f"{space} on {site}: {first}... after {floor}")
            self.highest[space, site] = max(floor, last)
            self.spaces[space].add_range(first, last)

    def audit(self):
        """Each space with its number of IDs and of repeats. Clients may go on recording."""
        results = []
        with self.lock:
            for space, runs in sorted(self.spaces.items()):
                firsts, lasts = runs.repeats()
                results.append((space, runs.count, int((lasts - firsts + 1).sum())))
        return results

    def lowest_repeat(self, space):
        with self.lock:
            return int(self.spaces[space].repeats()[0][0])

    def size(self):
        """The bytes that the IDs take."""
        return sum(16 * len(runs.firsts) for runs in self.spaces.values())
