"""What the clients draw, and the objects that they draw from."""

import contextlib
import time
from datetime import timedelta
from operator import attrgetter
from typing import Callable, NamedTuple

import numpy
import psycopg

from zones import FIRST_DAY, LAST_DAY

# No client stays in "quiet", so its own ceiling falls behind the others'.
DATABASES = "postgres", "other", "quiet"

# A space is a set of IDs that must be distinct. One with {site} in its name belongs to one site.
# Every database draws from these two.
SHARED_SPACES = "snowflake", "snowflake js53"

DATED_SPACE = "dated serial {site}"

# The tables whose identities are bound. The first shares its IDs with the functions.
BOUND_SPACES = {"snowflake": "snowflake_rows", "bound segment {site}": "local_rows",
                "bound remote segment": "remote_rows"}

# Faults may bring only these errors: a lost connection, a cancel, no lease, no store, or a standby
# that is not yet promoted.
EXPECTED_ERRORS = psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction

SIZES = 1, 1, 10, 400, 5000, 30000

# The digits of a dated serial's count.
DIGITS = 11

# This layout counts in the bits of js53, and so shares that layout's counter and space.
SHARDED_LAYOUT = "time=38 worker=5 sequence=7 shard=3 unit=10ms epoch=2020-01-01"


class Draw(NamedTuple):
    database: str
    space: str
    select_list: str  # yields about {n} IDs
    check: Callable = lambda ids, n, zone: True

    def run(self, visit, n):
        zone = visit.site.zone
        select_list = self.select_list.format(n=n, zone=zone.name)
        ids = visit.draw(self.space, select_list)
        if not self.check(ids, n, zone):
            visit.entrance.server.report(f"{select_list} gave the wrong IDs {ids}")
        return ids


class DatedDraw(NamedTuple):
    """It is refused once the zone has changed, or if the clock went back over an unmarked page.

    One that is attached is also refused while the other site's zone is days ahead.
    """
    database: str
    space: str
    sequence: str

    def run(self, visit, n):
        call = f"segment_dated('{self.sequence}', 'day', {DIGITS}, '{{zone}}')"
        draw = Draw(self.database, self.space, call + " FROM generate_series(1, {n})", are_dated)
        try:
            draw.run(visit, n)
        except psycopg.errors.ObjectNotInPrerequisiteState as error:
            visit.connection.execute("ROLLBACK")
            if "another time zone" in str(error):
                visit.connection.execute(f"ALTER SEQUENCE {self.sequence} NO CYCLE")
            elif not ("above the numbers of this day" in str(error)
                      or "more than a day ahead" in str(error) and self.space != DATED_SPACE):
                raise
            visit.connection.execute("BEGIN")


def are_dated(ids, _n, zone):
    """A date may be later than the zone's, since an earlier zone or the other site can be ahead."""
    days = [int(f"{zone.eve + timedelta(n):%Y%m%d}") for n in range(LAST_DAY - FIRST_DAY + 2)]
    dates, counts = numpy.divmod(ids, 10**DIGITS)
    return numpy.isin(dates, days).all() and counts.all()


def carry_their_shards(ids, n, _zone):
    return (ids % 8 == (n + 3 * numpy.arange(len(ids))) % 8).all()


SHARDED_DRAW = Draw(
    "postgres", "snowflake js53", f"snowflake_sharded_id(({{n}} + 3 * i) % 8, '{SHARDED_LAYOUT}') "
    "FROM generate_series(0, {n} / 1000 + 1) i", carry_their_shards)


PLAIN_DRAWS = [
    Draw("postgres", "snowflake", "snowflake_nextval() FROM generate_series(1, {n})"),
    Draw("postgres", "snowflake", "snowflake_ids({n})"),
    Draw("postgres", "snowflake js53", "snowflake_ids({n} / 100 + 1, 'js53')"),
    Draw("postgres", "segment {site}", "segment_nextval('local') FROM generate_series(1, {n})"),
    Draw("postgres", "segment {site}",
         "generate_series(first, last) FROM segment_reserve('local', least({n}, 1000))"),
    Draw("postgres", "remote segment", "segment_ids('remote', {n})"),
    Draw("other", "snowflake twitter", "snowflake_ids({n}, 'twitter')"),
    Draw("other", "shared segment {site}", "segment_ids('segment_shared', {n})"),
]

# A clock that is far ahead would leave these without a partition, or at a wrong date for good.
CALENDAR_DRAWS = [Draw("postgres", "snowflake", "insert_events({n} / 100 + 1)"),
                  DatedDraw("postgres", DATED_SPACE, "dated"),
                  DatedDraw("postgres", "remote dated serial", "remote_dated")]

DRAWS = [
    *PLAIN_DRAWS,
    *[Draw("postgres", space, select_list)
      for space, table in BOUND_SPACES.items()
      for select_list in (f"nextval('{table}_id_seq') FROM generate_series(1, {{n}})",
                          f"insert_{table}({{n}} / 10 + 1)")],
    Draw("other", "snowflake", "snowflake_ids({n})"),
    Draw("other", "snowflake js53", "snowflake_ids({n} / 100 + 1, 'js53')"),
    SHARDED_DRAW,
    *CALENDAR_DRAWS,
]

# A draw from each local segment sequence, by its space.
LOCAL_DRAWS = {draw.space: draw for draw in reversed(DRAWS) if "{site}" in draw.space}

STANDBY_DRAWS = [*[draw for draw in PLAIN_DRAWS
                   if draw.database == "postgres" and draw.space in SHARED_SPACES], SHARDED_DRAW]

OBJECTS = """
    CREATE EXTENSION pg_snowflake;
    CREATE SEQUENCE local; CREATE SEQUENCE remote;
    CREATE SERVER store FOREIGN DATA WRAPPER segment_store OPTIONS (url '{url}');
    SELECT segment_attach('remote', 'torture', ARRAY['store']);

    CREATE PROCEDURE keep_drawing(rounds integer, commits boolean) LANGUAGE plpgsql AS $$
    BEGIN
        FOR round IN 1..rounds LOOP
            RAISE NOTICE USING DETAIL = 'snowflake', MESSAGE = (
                SELECT encode(string_agg(int8send(snowflake_nextval()), ''), 'hex')
                FROM generate_series(1, 1000));
            RAISE NOTICE USING DETAIL = 'snowflake js53', MESSAGE = (
                SELECT encode(string_agg(int8send(id), ''), 'hex')
                FROM snowflake_ids(50, 'js53') id);
            IF commits THEN
                COMMIT;
            END IF;
        END LOOP;
    END $$;""" + "".join(f"""
    CREATE TABLE {table} (id bigint GENERATED ALWAYS AS IDENTITY);
    CREATE FUNCTION insert_{table}(n bigint) RETURNS SETOF bigint LANGUAGE sql
        AS 'INSERT INTO {table} SELECT FROM generate_series(1, n) RETURNING id';
    """ for table in BOUND_SPACES.values()) + """
    SELECT snowflake_bind('snowflake_rows_id_seq');
    SELECT segment_bind('local_rows_id_seq');
    SELECT segment_bind('remote_rows_id_seq');
    SELECT segment_attach('remote_rows_id_seq', 'bound', ARRAY['store']);

    CREATE SEQUENCE dated; CREATE SEQUENCE remote_dated;
    SELECT segment_attach('remote_dated', 'dated', ARRAY['store']);

    CREATE TABLE events (id bigint DEFAULT snowflake_id()) PARTITION BY RANGE (id);
    CREATE FUNCTION insert_events(n integer) RETURNS SETOF bigint LANGUAGE sql
        AS 'INSERT INTO events SELECT FROM generate_series(1, n) RETURNING id'"""


def draw_in_transaction(visit, random):
    draws = [draw for draw in DRAWS if draw.database == visit.database]
    visit.connection.execute("BEGIN")
    for _ in range(random.randint(1, 5)):
        with visit.site.admission(draw := random.choice(draws)) as is_admitted:
            if is_admitted:
                draw.run(visit, random.choice(SIZES))
    # A commit that waited for the disk or the standby would do the generators' job.
    visit.connection.execute("SET LOCAL synchronous_commit = off; "
                             + random.choice(["COMMIT", "ROLLBACK"]))


def draw_in_procedure(visit, random):
    """One long statement, which sends its IDs as notices and so never rereads its settings.

    The client sets the pace by reading slowly, since pg_sleep() stalls when the clock goes back.
    """
    floors = {space: visit.floor(space) for space in SHARED_SPACES}

    def receive(notice):
        if (space := notice.message_detail) in floors:
            visit.record(space, floors[space], bytes.fromhex(notice.message_primary))
            if visit.entrance.server.is_meant_to_run:
                time.sleep(0.01)

    visit.connection.add_notice_handler(receive)
    try:
        # Without commits it holds its locks, and DDL has to wait for it.
        visit.connection.execute(
            f"CALL keep_drawing({random.choice(['100, true', '40, false'])})")
    finally:
        visit.connection.remove_notice_handler(receive)


def draw_on_standby(visit, random):
    """Asks under a static worker id too, where the standby must refuse."""
    site, connection = visit.site, visit.connection
    time.sleep(0.02)
    connection.execute("BEGIN")
    is_standby = connection.value("SELECT pg_is_in_recovery()")
    with contextlib.suppress(psycopg.errors.ObjectNotInPrerequisiteState):
        ids = random.choice(STANDBY_DRAWS).run(visit, random.choice(SIZES))
        site.ids_from_standbys += len(ids) if is_standby else 0
    connection.execute("ROLLBACK")


PRIMARY, STANDBY = attrgetter("entrance"), attrgetter("standby_entrance")

# Each site's clients.
CLIENTS = [(PRIMARY, "postgres", draw_in_transaction), (PRIMARY, "postgres", draw_in_transaction),
           (PRIMARY, "other", draw_in_transaction), (PRIMARY, "postgres", draw_in_procedure),
           (STANDBY, "postgres", draw_on_standby)]


def run_client(site, entrance_of, database, step, random, done):
    while not done.is_set():
        if (entrance := entrance_of(site)).is_open:
            with contextlib.suppress(*EXPECTED_ERRORS), entrance.visit(database) as visit:
                while not done.is_set() and entrance is entrance_of(site):
                    step(visit, random)
        time.sleep(0.05)
