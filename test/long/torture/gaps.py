"""The history that a takeover loses, and the bound on what local segments may give in it."""

import contextlib
from typing import NamedTuple

import numpy
import psycopg

from loads import DATED_SPACE, DIGITS, LOCAL_DRAWS, SIZES

MARGIN = 1000000  # the default of segment_margin, and the least that the clients' sequences skip
BLOCK = 1000000  # the default of segment_max_range, and so the most for one segment_reserve()

# What may be on its way to the clients when they are told to stop.
HEADROOM = 6 * max(SIZES)


class Gap:
    """Begins before the last moment that the successor will know of, and ends with the primary.

    Clients leave a sequence alone when it gets near the margin. They cannot foresee the values
    that it leaves out, so what counts is `is_exceeded`, once the primary is dead.
    """

    def __init__(self, site, margin=MARGIN, is_after_takeover=False):
        self.site = site
        self.primary = site.primary
        self.margin = margin
        self.used = dict.fromkeys(LOCAL_DRAWS, 0)
        self.has_entered_day = False
        self.floors = {}
        # A successor makes up for the skip of a takeover that it knows of, so the margin is then
        # counted from the first value. Otherwise the skip is got over with now.
        if not is_after_takeover:
            site.draw_from_local_segments()
            self.floors = {space: site.highest(space) for space in LOCAL_DRAWS}
        site.gaps = [*site.gaps, self]
        for space in list(self.floors):  # a client may have come in between
            self.note(space, numpy.array([site.highest(space)]))

    def end(self):
        self.site.gaps = [gap for gap in self.site.gaps if gap is not self]

    def has_room(self, space):
        """Another primary would skip, which alone uses the margin up."""
        return self.site.primary is self.primary and self.used[space] + HEADROOM <= self.margin

    def note(self, space, ids):
        is_first = space not in self.floors
        floor = self.floors.setdefault(space, int(ids[0]))
        if space == DATED_SPACE:
            day_starts = ids - ids % 10**DIGITS
            self.has_entered_day |= is_first or bool(day_starts[-1] > floor)
            floor = numpy.maximum(floor, day_starts)
        self.used[space] = max(self.used[space], int((ids - floor).max()))

    def is_exceeded(self):
        return max(self.used.values()) > self.margin


class Kind(NamedTuple):
    """The sequence of a Probe."""
    type: str
    limit: int
    used: int  # before the gap


# Each term of the margin decides for one of these.
KINDS = [Kind("bigint", 2**63 - 1, 0), Kind("bigint", 2**63 - 1, 48 * MARGIN),
         Kind("integer", 2**31 - 1, 0), Kind("integer", 2**31 - 1, 2**31 - MARGIN),
         Kind("smallint", 2**15 - 1, 0)]


class Probe:
    """A new sequence that only the fault draws from, so that it can go to the end of the margin.

    The clients' sequences reserve far ahead, and may lose no reservation in a short gap.
    """

    def __init__(self, site):
        self.site = site
        self.kind = site.random.choice(KINDS)
        self.number = next(site.probe_numbers)
        self.highest = 0
        if site.primary.settings.get("pg_snowflake.segment_max_range", BLOCK) != BLOCK:
            site.configure({"pg_snowflake.segment_max_range": BLOCK})
        with self.connect() as connection:
            connection.execute("DROP SEQUENCE IF EXISTS probe; "
                               f"CREATE SEQUENCE probe AS {self.kind.type}")
            if self.kind.used:
                connection.execute("SELECT setval('probe', %s)", [self.kind.used])
            if site.random.random() < 0.5:
                self.reserve(connection, 1)
            self.floor = self.page(connection)

    def connect(self):
        """Its draws wait for no synchronous standby, so only the margin covers them."""
        return self.site.primary.connect(
            options="-c synchronous_commit=local -c statement_timeout=30s")

    def page(self, connection):
        return connection.value("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM probe")

    def reserve(self, connection, count):
        """All probes share a space, in which each has its own 2^32 values."""
        first, last = connection.rows("SELECT first, last FROM segment_reserve('probe', %s)",
                                      [count])[0]
        base = self.number << 32
        self.site.ledger.record_range(f"probes {self.site.name}", f"probe {self.number}",
                                      base + first, base + last)
        self.highest = last

    def margin(self, connection):
        """Rounded down. After a takeover that is not yet checked, it counts from the next value."""
        if self.floor is None:
            self.reserve(connection, 1)
            self.floor = self.highest
        return min(max(MARGIN, self.kind.used // 16), (self.kind.limit - self.floor) // 64) - 2

    def use_up_margin(self):
        with self.connect() as connection:
            margin = self.margin(connection)
            while (room := self.floor + margin - self.page(connection)) > 0:
                self.reserve(connection, min(room, BLOCK))

    def outrun_margin(self):
        """The first block must come at once. Then the server must hold the caller back in time."""
        with self.connect() as connection:
            margin = self.margin(connection)
            block = min(margin // 2, BLOCK)
            self.reserve(connection, block)
            connection.execute("SET statement_timeout = '100ms'")
            with contextlib.suppress(psycopg.errors.QueryCanceled):
                while self.highest < self.floor + 4 * margin:
                    self.reserve(connection, block)

    def check_loss(self):
        """On the successor. If it knew of every value, a missing skip would go unnoticed."""
        self.floor = None
        with self.connect() as connection:
            if self.page(connection) >= self.highest:
                self.site.primary.report(f"the takeover lost no reservation of {self.kind}")

    def draw(self):
        with self.connect() as connection:
            self.reserve(connection, 100)
