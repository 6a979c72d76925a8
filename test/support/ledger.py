"""Everything that clients have received, and the checks on it."""

import collections
import threading

import numpy


class Ledger:
    """A `space` is a set of IDs that must be distinct. Each `site` draws from it in order."""

    def __init__(self):
        self.lock = threading.Lock()
        self.batches = collections.defaultdict(list)
        self.highest = {}
        self.total = 0
        self.out_of_order = []

    def floor(self, space, site):
        """What a statement that starts now must exceed."""
        return self.highest.get((space, site), -1)

    def record(self, space, site, floor, packed):
        ids = numpy.frombuffer(packed, ">i8").astype(numpy.int64)
        with self.lock:
            if ids[0] <= floor or (numpy.diff(ids) <= 0).any():
                self.out_of_order.append(f"{space} on {site}: {ids[0]}... after {floor}")
            self.highest[space, site] = max(self.floor(space, site), int(ids[-1]))
            self.batches[space].append(ids)
            self.total += len(ids)

    def audit(self):
        """Yields each space with its number of IDs and of repeats."""
        for space in sorted(self.batches):
            ids = numpy.concatenate(self.batches.pop(space))
            ids.sort()
            yield space, len(ids), int((ids[1:] == ids[:-1]).sum())
