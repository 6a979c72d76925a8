"""A primary with its standby, and what an operator can do there and find out."""

import collections
import contextlib
import itertools
import time

import psycopg

from cluster import PG_CONFIG, wait_until
from entrance import Entrance, StandbyEntrance
from loads import CALENDAR_DRAWS, DATABASES, EXPECTED_ERRORS, LOCAL_DRAWS, OBJECTS
from worker_ids import LAYOUTS, LEASED_IDS
from zones import zone_with_midnight

LEASE_WINDOW = 1.0
GREATEST_OFFSET = 6.0
JS53_RATE = 102400  # the IDs that the layout js53 holds in a second


class Site:
    def __init__(self, name, run, random, is_synchronous):
        self.name = name
        self.store, self.ledger, self.watch = run.store, run.ledger, run.watch
        self.worker_ids = run.worker_ids
        self.random = random
        self.is_synchronous = is_synchronous
        self.pg_config = PG_CONFIG
        self.peer = self.primary = self.standby = self.backup = self.entrance = None
        self.standby_entrance = None
        self.ids_from_standbys = 0
        self.runs_old_release = False
        self.spare_servers = []
        self.gaps = []  # replaced and never changed, since clients read it
        self.probe_numbers = itertools.count(1)
        self.events, self.destinations = run.events, run.destinations
        self.phase = 0  # rises when a rewind may begin, and again when it is over
        self.has_calendar = True  # whether clients may run the CALENDAR_DRAWS
        self.running_draws = []
        self.settings = run.options.set
        self.visits = set()
        self.eras = collections.Counter()
        self.offset = 0.0  # the seconds by which the primary's clock is ahead of the true time
        self.earliest_clock = 0.0  # no fault may set the clock back before this Unix time
        self.may_have_stray_lead = False
        self.zone = zone_with_midnight(self.clock())
        self.static_id = self.take_static_id()

    def new_server(self, settings):
        return self.watch.new_server(self.name, settings, self.pg_config)

    def start(self):
        self.primary = self.new_server({
            "shared_preload_libraries": "pg_snowflake",
            "wal_keep_size": "32MB",
            "min_wal_size": "4MB",
            "wal_retrieve_retry_interval": "50ms",
            "pg_snowflake.worker_pool": LEASED_IDS,
            "pg_snowflake.lease_window": f"{LEASE_WINDOW}s",
            "pg_snowflake.max_drift": "5s",
            "pg_snowflake.standby_ids": "on",
            **self.worker_source(is_leased=self.is_synchronous),
            **dict(self.settings),
        }).initdb("--wal-segsize=2").start()
        for database in DATABASES[1:]:
            self.primary.create_database(database).close()
        with self.primary.connect() as connection:
            # Every failover copies the whole server.
            for template in "template0", "template1":
                connection.execute(f"ALTER DATABASE {template} IS_TEMPLATE false")
                connection.execute(f"DROP DATABASE {template}")
            self.create_objects(connection)
        if self.is_synchronous:
            self.primary.configure({"synchronous_standby_names": "standby"})
        self.add_standby()
        self.open()

    def create_objects(self, connection):
        """Zones whose hours end seconds apart make partitions that fill in the run.

        Those cannot expire within it, so this adds some that ended about two hours ago.
        """
        connection.execute(OBJECTS.format(url=self.store.url))
        earlier = int(self.clock()) - 2 * 3600
        for seconds in range(2, 20, 4):
            connection.execute(f"""
                CREATE TABLE old_{seconds} PARTITION OF events FOR VALUES
                    FROM (snowflake_min_id(to_timestamp({earlier + seconds - 4})))
                    TO (snowflake_min_id(to_timestamp({earlier + seconds})));
                COMMENT ON TABLE old_{seconds} IS 'managed by snowflake_partition()'""")
            connection.execute("SELECT snowflake_partition('events', 'hour', 0, zone => %s)",
                               [zone_with_midnight(self.clock() + seconds).name])
        connection.execute("SELECT snowflake_partition('events', 'hour', 1)")

    def add_standby(self):
        self.standby = self.new_server(self.primary.settings)
        self.standby.copy_from(self.primary, standby=True).start()
        self.standby_entrance = StandbyEntrance(self, self.standby)

    def open(self, is_open=True):
        """Sends the clients to the present primary, or keeps them away."""
        self.entrance = Entrance(self, self.primary, is_open)

    def admits(self, draw):
        if draw in CALENDAR_DRAWS and not self.has_calendar:
            return False
        return draw.space not in LOCAL_DRAWS or all(gap.has_room(draw.space) for gap in self.gaps)

    @contextlib.contextmanager
    def admission(self, draw):
        self.running_draws.append(draw)
        try:
            yield self.admits(draw)
        finally:
            self.running_draws.remove(draw)

    @contextlib.contextmanager
    def without_calendar(self):
        self.has_calendar = False
        wait_until(lambda: not any(draw in self.running_draws for draw in CALENDAR_DRAWS),
                   "the draws that depend on the date to end")
        yield
        self.has_calendar = True

    def draw_from_local_segments(self):
        for database in {draw.database for draw in LOCAL_DRAWS.values()}:
            with self.entrance.visit(database, synchronous_commit="local") as visit:
                visit.connection.execute("BEGIN")
                for draw in filter(self.admits, LOCAL_DRAWS.values()):
                    if draw.database == database:
                        draw.run(visit, 1)

    def configure(self, settings):
        self.may_have_stray_lead |= "pg_snowflake.max_drift" in settings
        for server in self.primary, self.standby:
            server.configure(settings)

    def execute(self, *statements):
        """Gives up after a lock timeout behind a client's transaction, or after a deadlock."""
        with self.primary.connect(options="-c lock_timeout=2s") as connection:
            with contextlib.suppress(psycopg.errors.LockNotAvailable,
                                     psycopg.errors.DeadlockDetected):
                for statement in statements:
                    connection.execute(statement)

    def value(self, query):
        with self.primary.connect() as connection:
            return connection.value(query)

    def describe(self):
        worker = "a lease" if self.is_leased() else f"worker id {self.static_id}"
        return (f"{self.primary.name} with {worker}, clock {self.offset:+.3f}, zone "
                f"{self.zone.name} and max_drift {self.primary.settings['pg_snowflake.max_drift']}")

    # The ledger.

    def ledger_keys(self, space, era):
        return space.format(site=self.name), f"{self.name} in era {era}"

    def highest(self, space):
        """Of the present era."""
        return self.ledger.floor(*self.ledger_keys(space, self.eras[space]))

    def time_of_last_id(self):
        return max(layout.seconds(self.ledger.floor(*self.ledger_keys(space, era)))
                   for space, layout in LAYOUTS.items() for era in range(self.eras[space] + 1))

    # The clock.

    def clock(self):
        return time.time() + self.offset

    def move_clock(self, seconds, is_skew=False):
        self.may_have_stray_lead |= seconds < 0 and not is_skew
        offset = max(-GREATEST_OFFSET, min(GREATEST_OFFSET, self.offset + seconds))
        self.offset = max(offset, self.earliest_clock - time.time())
        self.primary.set_clock(f"{self.offset:+.6f}")

    # The worker id.

    def is_leased(self):
        return self.primary.settings["pg_snowflake.worker_id"] is None

    def worker_source(self, is_leased):
        return {"pg_snowflake.worker_id": None if is_leased else self.static_id,
                "pg_snowflake.coordinator": self.store.url if is_leased else None}

    def take_static_id(self):
        """The clock must have passed the id's last use, and so must never go back before that."""
        id = wait_until(lambda: self.worker_ids.take(self.name, self.clock()), "a free worker id")
        self.earliest_clock = max(self.earliest_clock, self.worker_ids.used_until[id])
        return id

    # Snowflake IDs.

    def borrow(self, most_seconds=4.0):
        """Runs js53 ahead of the clock in some database, no further than max_drift allows."""
        database = self.random.choice(DATABASES)
        wanted = self.random.uniform(0.25, 1) * most_seconds
        room = self.value("""
            SELECT extract(epoch FROM current_setting('pg_snowflake.max_drift')::interval
                                      - max(lead))::float8 FROM snowflake_status""")
        count = int(JS53_RATE * max(0.05, min(wanted, room)))
        with (contextlib.suppress(*EXPECTED_ERRORS),
              self.entrance.visit(database, synchronous_commit="local") as visit):
            visit.draw("snowflake js53", f"snowflake_ids({count}, 'js53')")

    def has_stray_lead(self):
        """Whether a clock that went back, or a lower max_drift, has left IDs beyond max_drift."""
        if self.may_have_stray_lead and not self.is_leased():
            with self.entrance.visit("quiet") as visit:
                visit.draw("snowflake js53", "snowflake_ids(1, 'js53')")
            max_drift = float(self.primary.settings["pg_snowflake.max_drift"].removesuffix("s"))
            self.may_have_stray_lead = self.time_of_last_id() > self.clock() + max(max_drift, 3)
        return self.may_have_stray_lead and not self.is_leased()
