"""The static worker ids, which pass between the sites as the manual allows."""

import time
from typing import NamedTuple

LEASED_IDS = "0-15"
STATIC_IDS = range(16, 32)
LONGEST_TICK = 0.01
FAR_AHEAD = 1800  # seconds beyond the true time, where only a jump of the clock takes an ID


class Layout(NamedTuple):
    name: str
    worker_bits: int
    sequence_bits: int
    unit_ms: int
    epoch_ms: int

    def seconds(self, id):
        tick = id >> self.worker_bits + self.sequence_bits
        return (self.epoch_ms + tick * self.unit_ms) / 1000

    def first_far_id(self):
        tick = int((time.time() + FAR_AHEAD) * 1000 - self.epoch_ms) // self.unit_ms
        return tick << self.worker_bits + self.sequence_bits

    def worker(self, id):
        return id >> self.sequence_bits & (1 << self.worker_bits) - 1


# The layout of each space in the ledger.
LAYOUTS = {
    "snowflake": Layout("default", 10, 12, 1, 1577836800000),
    "snowflake js53": Layout("js53", 5, 10, 10, 1577836800000),
    "snowflake twitter": Layout("twitter", 10, 12, 1, 1288834974657),
}


class WorkerIds:
    def __init__(self):
        self.holders = {}
        self.used_until = dict.fromkeys(STATIC_IDS, 0.0)

    def take(self, site_name, clock):
        """Takes the free id whose last use is latest before `clock`, as the likeliest to repeat."""
        free = [id for id in STATIC_IDS if id not in self.holders and self.used_until[id] < clock]
        if not free:
            return None
        id = max(free, key=self.used_until.get)
        self.holders[id] = site_name
        return id

    def release(self, id, last_time):
        self.used_until[id] = max(self.used_until[id], last_time + LONGEST_TICK)
        del self.holders[id]

    def is_misused(self, site_name, layout, id):
        """Whether the site issued `id` after it had given up the worker id in it."""
        worker = layout.worker(id)
        return (worker in STATIC_IDS and self.holders.get(worker) != site_name
                and layout.seconds(id) > self.used_until[worker])
