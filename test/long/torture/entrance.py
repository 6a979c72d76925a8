"""How clients reach a site's servers, and how what they receive gets into the ledger."""

import contextlib
from dataclasses import dataclass

import numpy

from cluster import Connection, wait_until
from loads import LOCAL_DRAWS
from worker_ids import LAYOUTS


class Entrance:
    """One server, and whether clients are sent there. A site makes a new one when either changes.

    The IDs of a space must rise within an era. A new era begins at each takeover after which they
    are not promised to be above the earlier ones.
    """

    def __init__(self, site, server, is_open=True):
        self.site = site
        self.server = server
        self.is_open = is_open
        self.eras = site.eras.copy()

    @contextlib.contextmanager
    def visit(self, database, synchronous_commit="on"):
        with Connection.connect(
                host=str(self.server.folder), port=self.server.port, dbname=database,
                user="postgres", application_name="client", autocommit=True,
                options=f"-c synchronous_commit={synchronous_commit}") as connection:
            visit = self.new_visit(database, connection)
            self.site.visits.add(visit)
            try:
                yield visit
            finally:
                self.site.visits.remove(visit)

    def new_visit(self, database, connection):
        return Visit(self, database, connection)

    def wait_until_left(self):
        """With the server dead, the ledger then holds everything that it gave."""
        wait_until(lambda: all(visit.entrance.server is not self.server
                               for visit in self.site.visits.copy()), "the clients to leave")


class StandbyEntrance(Entrance):
    def new_visit(self, database, connection):
        return StandbyVisit(self, database, connection)


@dataclass
class Floor:
    """What a statement's IDs must exceed, as of its start."""
    phase: int  # the site's
    near: int
    far: int  # for IDs that are far ahead; -1 if there has been none since the last rewind


class Visit:
    """A client's connection, which records in the ledger all that it draws."""

    def __init__(self, entrance, database, connection):
        self.entrance = entrance
        self.site = entrance.site
        self.database = database
        self.connection = connection

    def keys(self, space):
        return self.site.ledger_keys(space, self.entrance.eras[space])

    def floor(self, space):
        phase = self.site.phase
        return Floor(phase, self.site.ledger.floor(*self.keys(space)),
                     self.site.ledger.floor(*self.far_keys(space, phase)))

    def far_keys(self, space, phase):
        space, order = self.keys(space)
        return space, f"{order}, after jump {phase // 2}"

    def record(self, space, floor, packed):
        """Returns the IDs, and raises `floor` to them."""
        ids = numpy.frombuffer(packed, ">i8")
        if space in LAYOUTS:
            self.record_snowflakes(space, floor, ids)
        else:
            ids = self.site.ledger.record(*self.keys(space), floor.near, packed)
            for gap in self.site.gaps if space in LOCAL_DRAWS else ():
                gap.note(space, ids)
        return ids

    def record_snowflakes(self, space, floor, ids):
        """The IDs that a jump took far ahead rise, and so do the others, right through the jump.

        Only a statement that runs during a rewind may fall from the former to the latter.
        """
        site, layout = self.site, LAYOUTS[space]
        is_far = ids >= layout.first_far_id()
        near, far = (ids[~is_far], ids[is_far]) if is_far.any() else (ids, ids[:0])
        if floor.phase % 2 or floor.phase != site.phase:
            floor.far = -1
        elif len(near) and (floor.far >= 0 or is_far[:len(near)].any()):
            site.ledger.out_of_order.append(f"{space} on {site.name}: {near[-1]} without a rewind")

        if len(far):
            site.ledger.record(*self.far_keys(space, floor.phase), floor.far, far)
            floor.far = int(far[-1])
        if len(near):
            site.ledger.record(*self.keys(space), floor.near, near)
            floor.near = int(near[-1])
            for id in int(near[0]), floor.near:
                if site.worker_ids.is_misused(site.name, layout, id):
                    self.entrance.server.report(
                        f"{space} ID {id} has a worker id that the server had given up")

    def draw(self, space, select_list):
        floor = self.floor(space)
        return self.record(space, floor, self.connection.execute(
            f"SELECT string_agg(int8send(id), '') FROM (SELECT {select_list}) ids (id)",
            binary=True).fetchone()[0])


class StandbyVisit(Visit):
    """A standby's IDs rise only while it runs, through its promotion too."""

    def __init__(self, entrance, database, connection):
        super().__init__(entrance, database, connection)
        self.started = connection.value("SELECT pg_postmaster_start_time()")

    def keys(self, space):
        return space, f"standby {self.entrance.server.name} since {self.started}"
