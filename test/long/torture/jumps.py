"""The fault in which a clock jumps far ahead and comes back, and the IDs follow it.

Only a static worker id can go back, and a takeover or another worker id would leave the IDs ahead
for good. So nothing else strikes the site between a jump and its rewind.
"""

import contextlib
import time

import psycopg

import takeovers
from cluster import wait_until
from loads import DATABASES
from worker_ids import FAR_AHEAD, LAYOUTS
from zones import DAY


class Destinations:
    """Each time is used by one fault, since another site or a backup cannot know of its IDs."""

    def __init__(self):
        self.hours = 0.0
        self.days = time.time() + 3 * DAY
        self.years = time.time() + 20 * 365 * DAY

    def within_a_day(self):
        self.hours = max(self.hours + 60, time.time() + 2 * FAR_AHEAD)
        return self.hours if self.hours < time.time() + 0.9 * DAY else None

    def in_days(self):
        self.days += 600
        return self.days

    def in_years(self):
        self.years += DAY
        return self.years


def draw_in_each_layout(site, is_far):
    with site.entrance.visit(site.random.choice(DATABASES)) as visit:
        for space, layout in LAYOUTS.items():
            id = int(visit.draw(space, f"snowflake_ids(500, '{layout.name}')")[-1])
            if (id >= layout.first_far_id()) != is_far:
                site.primary.report(f"{space} ID {id} has not followed the clock")


def rewind(site):
    def has_rewound():
        with site.primary.connect(database) as connection, contextlib.suppress(
                psycopg.errors.DeadlockDetected):
            return connection.execute("SELECT snowflake_rewind()")

    database = site.random.choice(DATABASES)
    wait_until(has_rewound, "the rewind")


def go_and_return(site, destination, crashes):
    """IDs go back by themselves only if one run of the server has seen a jump of over a day."""
    by_themselves = destination > site.clock() + DAY and not crashes
    draw_in_each_layout(site, is_far=False)
    with site.without_calendar():
        site.primary.set_clock(f"{destination - time.time():+.6f}")
        draw_in_each_layout(site, is_far=True)
        time.sleep(site.random.uniform(0, 0.1))
        if crashes:
            site.primary.kill()
            site.primary.start()
        if by_themselves:
            site.phase += 1
            site.move_clock(0)
        else:
            site.move_clock(0)
            draw_in_each_layout(site, is_far=True)
            site.phase += 1
            rewind(site)
        draw_in_each_layout(site, is_far=False)
        site.phase += 1
    site.events["rewinds by themselves" if by_themselves else "calls of snowflake_rewind()"] += 1


def jump_clock(site):
    """The clock may then really get to the times that the IDs have used."""
    # A backup would not know which times the jump has used.
    if site.is_leased() or site.runs_old_release or site.backup:
        return None
    if site.random.random() < 0.4 and (destination := site.destinations.within_a_day()):
        name = "jump the clock by hours"
    elif site.value("SHOW debug_assertions") == "on":
        # PostgreSQL's own timeouts fail an assertion if the clock goes back by 2^31 ms.
        name, destination = "jump the clock by days", site.destinations.in_days()
    else:
        name, destination = "jump the clock by years", site.destinations.in_years()
    go_and_return(site, destination, crashes=site.random.random() < 0.2)
    site.events["jumps to a new time"] += 1
    if site.random.random() < 0.5:
        return name

    between = site.random.choice([None, None, "restart", "failover"])
    if between == "restart":
        site.primary.restart()
    elif between == "failover":
        takeovers.carry_out(site, takeovers.plan_failover(site))
    go_and_return(site, destination, crashes=False)
    site.events["jumps to a time that IDs had used"] += 1
    return f"{name}, twice"
