"""How clients reach a site's servers, and how what they receive gets into the ledger."""

import contextlib

from cluster import Connection, wait_until
from loads import DRAWS
from worker_ids import LAYOUTS


class Entrance:
    """One server, and what may be drawn there. A site makes a new one when either changes.

    The IDs of a space must rise within an era. A new era begins at each failover after which they
    are not promised to be above the earlier ones.
    """

    def __init__(self, site, server):
        self.site = site
        self.server = server
        self.draws = DRAWS
        self.eras = site.eras.copy()

    @contextlib.contextmanager
    def visit(self, database):
        with Connection.connect(
                host=str(self.server.folder), port=self.server.port, dbname=database,
                user="postgres", application_name="client", autocommit=True) as connection:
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
        return self.site.ledger.floor(*self.keys(space))

    def record(self, space, floor, packed):
        """Returns the IDs."""
        ids = self.site.ledger.record(*self.keys(space), floor, packed)
        first, last = int(ids[0]), int(ids[-1])
        for id in (first, last) if space in LAYOUTS else ():
            if self.site.worker_ids.is_misused(self.site.name, LAYOUTS[space], id):
                self.entrance.server.report(
                    f"{space} ID {id} has a worker id that the server had given up")
        return ids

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
