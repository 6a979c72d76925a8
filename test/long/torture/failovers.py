"""The faults that put another server in the primary's place.

Each keeps to the conditions in docs/guarantees.md, so that a repeat is always the extension's
fault. A fault that finds the conditions unmet does nothing and returns None. Otherwise it returns
its name.
"""

import signal
import time

from cluster import wait_until
from loads import LOCAL_SEGMENTS, SHARED_SPACES
from worker_ids import LAYOUTS

MAX_CLOCK_SKEW = 1.0


def is_covered(site):
    return site.value("SELECT bool_and(failover_covered) FROM snowflake_status")


def may_lose_history(site):
    return site.is_leased() or is_covered(site)


def with_worker(site, name):
    return f"{name} ({'leased' if site.is_leased() else 'static'})"


def replace_primary(site, successor, keeps_skew, unordered_spaces):
    """Kills the primary, and gives its settings and a clock to a successor that is not yet open.

    Under a lease, the IDs of `unordered_spaces` need not rise from here on.
    """
    failed = site.primary
    failed.kill()
    site.entrance.wait_until_left()
    successor.settings = dict(failed.settings)
    site.primary = successor
    if keeps_skew and not site.is_leased():
        site.move_clock(-MAX_CLOCK_SKEW * site.random.choice([1, site.random.uniform(-1, 1)]))
    else:
        site.move_clock(-site.random.uniform(0, 4))

    if site.is_leased() and unordered_spaces:
        site.eras.update(unordered_spaces)
        # Nothing keeps the successor above the IDs that had the site's static id.
        site.worker_ids.release(site.static_id, site.time_of_last_id())
        site.static_id = site.take_static_id()
    return failed


def draw_first_id(site):
    """Makes the successor take its lead, before a later fault changes its clock or settings."""
    if not site.is_leased():
        with site.entrance.visit("quiet") as visit:
            visit.draw("snowflake js53", "snowflake_ids(100, 'js53')")


def fail_over_to_synchronous_standby(site):
    """Each database's own IDs are always safe here. The conditions only keep databases apart."""
    tries_conditions = site.random.random() < 0.5
    needs_remedy = not (site.is_leased() or tries_conditions and is_covered(site))
    # Until its promotion, a standby with a lease gives IDs that may be below the old primary's.
    opens_early = not (needs_remedy or site.is_leased())

    # The standby may be the first to go, so that the primary gets ahead of it.
    site.standby.kill()
    time.sleep(site.random.uniform(0, 0.3))
    site.watch.retire(replace_primary(
        site, site.standby, keeps_skew=not needs_remedy, unordered_spaces=SHARED_SPACES))
    if opens_early:
        site.open()
    site.primary.start().promote()
    if not (opens_early or needs_remedy):
        site.open()
    site.add_standby()
    if needs_remedy:
        site.line_databases_up()
        site.open()
    else:
        draw_first_id(site)
    return with_worker(site, "fail over to a synchronous standby")


def fail_over_to_lagging_standby(site):
    if not may_lose_history(site):
        return None
    standby = site.standby
    how = site.random.choice(["dead", "frozen", "cut off"])
    if how == "dead":
        standby.kill()
    elif how == "frozen":
        standby.signal_all(signal.SIGSTOP)
    else:
        with standby.connect() as connection:
            connection.execute("ALTER SYSTEM SET primary_conninfo = ''")
        standby.configure(site.primary.settings)
    time.sleep(site.random.uniform(0, 0.6))
    site.borrow()

    site.watch.retire(replace_primary(site, standby, True, list(LAYOUTS)))
    site.open()
    if how != "cut off":
        standby.kill()
        standby.start()
    standby.promote()
    site.add_standby()
    draw_first_id(site)
    return with_worker(site, "fail over to a lagging standby")


def fail_over(site):
    return (fail_over_to_synchronous_standby if site.is_synchronous
            else fail_over_to_lagging_standby)(site)


def take_backup(site):
    if site.backup:
        site.watch.retire(site.backup)
    site.backup = site.new_server({}).copy_from(site.primary)


def raise_local_segments(site):
    """The operator's one task after a restore. The commits cannot wait for a standby yet."""
    for database, space, sequence in LOCAL_SEGMENTS:
        with site.primary.connect(database, options="-c synchronous_commit=local") as connection:
            connection.execute(f"SELECT setval('{sequence}', greatest(last_value, %s)) "
                               f"FROM {sequence}", [site.highest(space)])


def restore(site, recovery_settings):
    site.borrow()
    restored = site.new_server({}).copy_data(site.backup.data)
    if recovery_settings:
        (restored.data / "recovery.signal").touch()

    failed = replace_primary(site, restored, True, list(LAYOUTS))
    site.watch.retire(site.standby)
    restored.settings |= recovery_settings
    restored.start()
    wait_until(lambda: not site.value("SELECT pg_is_in_recovery()"), "the recovery to end")
    for name in recovery_settings:
        del restored.settings[name]
    site.watch.retire(failed)

    raise_local_segments(site)
    site.open()
    site.add_standby()
    draw_first_id(site)


def restore_old_backup(site):
    """The backup is of any earlier primary, and may have been restored before."""
    if not (site.backup and may_lose_history(site)):
        return None
    restore(site, {})
    return with_worker(site, "restore an old backup")


def recover_to_point_in_time(site):
    """The failed primary's own WAL is the archive."""
    if not may_lose_history(site):
        return None
    take_backup(site)
    time.sleep(site.random.uniform(0, 0.2))
    with site.primary.connect() as connection:
        point = connection.value("SELECT pg_create_restore_point('target')::text")
        connection.execute("SELECT pg_switch_wal()")
    site.watch.note(f"the restore point is {point}")
    restore(site, {
        "restore_command": f"cp {site.primary.data}/pg_wal/%f %p",
        "recovery_target_name": "target", "recovery_target_timeline": "current",
        "recovery_target_action": "promote",
    })
    return with_worker(site, "recover to a point in time")
