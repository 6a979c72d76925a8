"""The faults that put another server in the primary's place.

No operator helps the successor. The faults only keep clear of what no server can know, which
docs/guarantees.md lists, so that a repeat is always the extension's fault.
"""

import signal
import time
from typing import Callable, NamedTuple, Optional

from cluster import wait_until
from gaps import MARGIN, Gap, Probe
from loads import DATED_SPACE, SHARED_SPACES
from replication import stall_replication
from servers import Server
from worker_ids import LAYOUTS

MAX_CLOCK_SKEW = 1.0
UNBOUNDED = 2**63

COPY = "start from a copy of the data directory"
CALLED_OFF = "kill server, and call off a takeover beyond the margin"


class Plan(NamedTuple):
    """A takeover that is prepared, and that carry_out() completes by killing the primary."""
    name: str
    gap: Gap
    probe: Optional[Probe]
    successor: Server
    start: Callable  # makes the successor a primary
    unordered_spaces: tuple = tuple(LAYOUTS)  # whose IDs need not rise across it, under a lease


def draw_in_gap(site, probe, is_streaming=False):
    time.sleep(site.random.uniform(0, 0.3))
    if probe:
        (probe.outrun_margin if is_streaming else probe.use_up_margin)()
    site.borrow()


def await_catch_up(site):
    """The standby must also stream and have reported its position, or it does not yet count."""
    with site.primary.connect() as connection:
        end = connection.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: connection.value(
            "SELECT bool_and(state = 'streaming' AND replay_lsn IS NOT NULL AND flush_lsn >= %s) "
            "FROM pg_stat_replication", [end]), "the standby to catch up")


def cut_off(site):
    with site.standby.connect() as connection:
        connection.execute("ALTER SYSTEM SET primary_conninfo = ''")
    site.standby.configure(site.primary.settings)
    wait_until(lambda: not site.value("SELECT count(*) FROM pg_stat_replication"),
               "the standby to disconnect")


def plan_failover(site, earlier=None):
    """After an `earlier` takeover, the clients come only when the standby can learn no more."""
    standby = site.standby
    # The skip of a takeover that began no timeline waits for a standby that streams.
    may_stream = not earlier or earlier.name != COPY
    how = site.random.choice(["dead", "cut off", *["frozen", "stalled"] * may_stream])
    is_streaming = how in ("frozen", "stalled")
    probe = None if site.runs_old_release else earlier and earlier.probe or Probe(site)
    gap = Gap(site, UNBOUNDED if is_streaming else MARGIN, is_after_takeover=bool(earlier))
    await_catch_up(site)
    {"dead": standby.kill, "cut off": lambda: cut_off(site),
     "frozen": lambda: standby.signal_all(signal.SIGSTOP),
     "stalled": lambda: stall_replication(site.primary)}[how]()
    if earlier:
        site.open()
    draw_in_gap(site, probe, is_streaming)

    def start():
        if how in ("dead", "frozen"):
            standby.kill()  # and with it the WAL in its socket
            standby.start()
        standby.promote()

    if site.is_synchronous:
        return Plan(f"failover to a synchronous standby, {how}", gap, probe, standby, start,
                    SHARED_SPACES)
    return Plan(f"failover to an asynchronous standby, {how}", gap, probe, standby, start)


def plan_backup(site):
    probe, gap = Probe(site), Gap(site)
    backup = site.new_server({}).copy_from(site.primary)
    probe.use_up_margin()
    return Plan("start from a base backup", gap, probe, backup, backup.start)


def plan_recovery(site):
    """The failed primary's own WAL is the archive."""
    backup = site.new_server({}).copy_from(site.primary)
    probe, gap = Probe(site), Gap(site)
    with site.primary.connect() as connection:
        point = connection.value("SELECT pg_create_restore_point('target')::text")
        connection.execute("SELECT pg_switch_wal()")
    site.watch.note(f"the restore point is {point}")
    draw_in_gap(site, probe)
    settings = {"restore_command": f"cp {site.primary.data}/pg_wal/%f %p",
                "recovery_target_name": "target", "recovery_target_timeline": "current",
                "recovery_target_action": "promote"}

    def start():
        (backup.data / "recovery.signal").touch()
        backup.settings |= settings
        backup.start()
        wait_until(lambda: not site.value("SELECT pg_is_in_recovery()"), "the recovery to end")
        for name in settings:
            del backup.settings[name]

    return Plan("point-in-time recovery", gap, probe, backup, start)


def copy_of_primary(site):
    """Nothing runs meanwhile, so the copy is what a crash would have left."""
    with site.primary.paused():
        copy = site.new_server({}).copy_data(site.primary.data)
    (copy.data / "postmaster.pid").unlink()
    return copy


def plan_copy(site):
    probe, gap = Probe(site), Gap(site)
    if site.random.random() < 0.3:
        site.primary.stop()
        copy = site.new_server({}).copy_data(site.primary.data)
        site.primary.start()
    else:
        copy = copy_of_primary(site)
    draw_in_gap(site, probe)
    return Plan(COPY, gap, probe, copy, copy.start)


def plan_snapshot(site):
    """The files keep their inodes, so this looks like a restart, and segments have no margin."""
    # The first gap only turns the clients away, so that their draws end before the second begins.
    primary, closing = site.primary, Gap(site, margin=0)
    time.sleep(0.15)
    gap = Gap(site, margin=0)
    closing.end()
    snapshot = copy_of_primary(site)
    site.borrow()
    site.spare_servers.append(snapshot)

    def start():
        primary.put_back(snapshot)
        primary.start()

    return Plan("start from a block-level snapshot", gap, None, primary, start)


def set_successor_s_clock(site, gap):
    """A lease makes up for any clock, but a dated serial needs one that is within the skew.

    Serials fall back to the day before if the successor's clock is still in it.
    """
    midnight = site.zone.midnight
    if gap.has_entered_day:
        site.earliest_clock = max(site.earliest_clock, midnight - MAX_CLOCK_SKEW / 2)
    if site.is_leased():
        site.move_clock(-site.random.uniform(0, 4))
    else:
        site.move_clock(-MAX_CLOCK_SKEW * site.random.choice([1, site.random.uniform(-1, 1)]),
                        is_skew=True)
    if gap.has_entered_day and site.clock() < midnight:
        site.eras.update([DATED_SPACE])
    elif gap.has_entered_day:
        site.earliest_clock = max(site.earliest_clock, midnight)


def retire_all_but_primary(site, servers):
    for server in {*servers, *site.spare_servers} - {site.primary}:
        site.watch.retire(server)
    site.spare_servers.clear()


def call_off(site, plan):
    """The gap has outgrown the margin, so the operator goes back to the old primary."""
    retire_all_but_primary(site, [site.standby, plan.successor])
    site.primary.start()
    site.add_standby()


def carry_out(site, plan, opens=True):
    """Returns whether the successor has taken over."""
    failed, standby = site.primary, site.standby
    failed.kill()
    site.entrance.wait_until_left()
    plan.gap.end()
    if plan.gap.is_exceeded():
        call_off(site, plan)
        return False

    if plan.successor is not standby:
        standby.kill()
    plan.successor.settings = dict(failed.settings)
    site.primary = plan.successor
    if plan.successor is not failed:
        set_successor_s_clock(site, plan.gap)
    if site.is_leased():
        site.eras.update(plan.unordered_spaces)
        # Nothing keeps the successor above the IDs that had the site's static id.
        site.worker_ids.release(site.static_id, site.time_of_last_id())
        site.static_id = site.take_static_id()

    # Until its promotion, a standby with a lease gives IDs that may be below the old primary's.
    opens_early = opens and not (site.is_leased() and site.is_synchronous)
    site.open(opens_early)
    plan.start()
    if opens and not opens_early:
        site.open()
    retire_all_but_primary(site, [failed, standby])
    if plan.probe:
        plan.probe.check_loss()
    if opens and plan.probe:
        plan.probe.draw()
    site.add_standby()
    if opens:
        draw_first_id(site)
    site.events.update(["takeovers", f"takeovers by {plan.name.partition(',')[0]}"])
    site.events["takeovers under a lease"] += site.is_leased()
    return True


def draw_first_id(site):
    """In the database that has seen least of the old IDs, and before a later fault can help."""
    if not site.is_leased():
        with site.entrance.visit("quiet", synchronous_commit="local") as visit:
            visit.draw("snowflake js53", "snowflake_ids(100, 'js53')")


def takeover(make_plan):
    def strike(site):
        # This much needs no operator in the previous release either.
        if site.runs_old_release and not (make_plan is plan_failover and site.is_leased()):
            return None
        plan = make_plan(site)
        return plan.name if carry_out(site, plan) else CALLED_OFF
    return strike


def fail_over_at_once(site):
    """The second successor has seen neither a skip nor an ID of the first."""
    if site.runs_old_release:
        return None
    first = site.random.choice([plan_failover, plan_failover, plan_recovery, plan_copy])(site)
    site.watch.note(f"first: {first.name}")
    if carry_out(site, first, opens=False):
        second = plan_failover(site, first)
        site.watch.note(f"second: {second.name}")
        if carry_out(site, second):
            site.events["takeovers that were a second failover at once"] += 1
            return "takeover, and a second failover at once"
    return CALLED_OFF


def take_backup(site):
    """This is no fault. The backup waits through the site's next few, which may be takeovers."""
    if not (site.backup or site.runs_old_release):
        site.backup = plan_backup(site)


def restore_backup(site):
    """A backup knows of no lead that came after it, such as from a clock that was set back."""
    plan, site.backup = site.backup, None
    site.borrow()
    if plan.gap.is_exceeded() or site.has_stray_lead():
        plan.gap.end()
        site.watch.retire(plan.successor)
        return None
    return plan.name if carry_out(site, plan) else CALLED_OFF
