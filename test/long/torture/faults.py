"""The faults that can strike a site."""

import contextlib
import time

import takeovers
from cluster import wait_until
from jumps import jump_clock
from loads import EXPECTED_ERRORS
from sites import GREATEST_OFFSET, JS53_RATE, LEASE_WINDOW
from takeovers import takeover
from zones import zone_with_midnight


def client_pid(site):
    """A client's backend or the lease worker, at random. None if there is neither."""
    with site.primary.connect() as connection:
        pids = connection.column(
            "SELECT pid FROM pg_stat_activity WHERE application_name = 'client' "
            "OR backend_type = 'pg_snowflake lease' ORDER BY pid")
    return pids[int(site.random.random() * len(pids))] if pids else None


def step_clock(site):
    """Other faults only set the clock back, so this one tends to move it towards the true time."""
    is_forward = site.random.uniform(-GREATEST_OFFSET, GREATEST_OFFSET) > site.offset
    site.move_clock((1 if is_forward else -1) * site.random.choice([0.005, 0.1, 1, 5]))


def kill_backend(site):
    site.primary.kill_backend(client_pid(site))


def kill_server(site):
    site.primary.kill()
    site.move_clock(-site.random.uniform(0, 4))
    site.primary.start()


def restart_server(site):
    site.primary.restart()


def restart_after_borrowing(site):
    """The database that draws first afterwards has seldom seen the borrowed IDs."""
    site.borrow()
    site.random.choice([site.primary.kill, site.primary.stop])()
    site.primary.start()
    site.borrow(most_seconds=0.1)


def kill_standby(site):
    """The standby first uses up a second of js53, into which its clock may then go back."""
    with contextlib.suppress(*EXPECTED_ERRORS), site.standby_entrance.visit("postgres") as visit:
        visit.draw("snowflake js53", f"snowflake_ids({JS53_RATE}, 'js53')")
    site.standby.kill()
    time.sleep(site.random.uniform(0, 0.3))
    site.standby.set_clock(f"{site.offset - site.random.uniform(0, 4):+.6f}")
    site.standby.start()


def pause_past_lease(site):
    with site.primary.paused():
        time.sleep(1.5 * LEASE_WINDOW)


def kill_store(site):
    site.store.kill()
    site.store.start()


def cancel(site):
    function = site.random.choice(["pg_cancel_backend", "pg_terminate_backend"])
    if pid := client_pid(site):
        if function == "pg_terminate_backend":
            site.primary.plan_termination(pid)
        site.execute(f"SELECT {function}({pid})")


def switch_worker_source(site):
    site.configure(site.worker_source(is_leased=not site.is_leased()))


def change_worker_id(site):
    """Returns the id that the site gave up."""
    old_id, site.static_id = site.static_id, site.take_static_id()
    site.configure(site.worker_source(is_leased=False))
    wait_until(lambda: site.value(f"SELECT bool_and(worker_id = {site.static_id}) "
                                  "FROM snowflake_status"), "the status to show the worker id")
    # The status covers IDs that no client has received yet. The ledger covers earlier servers'.
    last_time = site.value(
        "SELECT extract(epoch FROM max(clock_timestamp() + lead))::float8 FROM snowflake_status")
    site.worker_ids.release(old_id, max(last_time, site.time_of_last_id()))
    return old_id


def hand_worker_id_over(site):
    """The other site's clock jumps to just past the last ID, if it can get that far."""
    id, peer = change_worker_id(site), site.peer
    peer.move_clock(max(0, site.worker_ids.used_until[id] - peer.clock()))
    change_worker_id(peer)
    return "hand a worker id over" if peer.static_id == id else "change worker id"


def change_settings(site):
    site.configure({
        "pg_snowflake.segment_max_range": site.random.choice([1000, 1000000]),
        "pg_snowflake.max_drift": site.random.choice(["1s", "5s", "10s", "20s"]),
    })


def run_ddl(site):
    is_dated = site.random.random() < 0.3
    local, remote = ("dated", "remote_dated") if is_dated else ("local", "remote")
    rewrite = f"ALTER SEQUENCE {local} INCREMENT 1"
    site.execute(*site.random.choice([
        [rewrite],
        ["BEGIN", f"ALTER SEQUENCE {local} RESTART", "ROLLBACK"],
        # The rewrite's lock keeps others from drawing between the read and the setval().
        ["BEGIN", rewrite, f"SELECT setval('{local}', last_value + 1000) FROM {local}", "COMMIT"],
        [f"SELECT nextval('{local}')"],
        [f"ALTER SEQUENCE {remote} CACHE 1"],
        ["BEGIN", f"DROP SEQUENCE {local}, {remote}", "ROLLBACK"],
        ["BEGIN", "DROP EXTENSION pg_snowflake CASCADE", "ROLLBACK"],
        ["CHECKPOINT"],
    ]))


def run_ddl_on_bound_sequences(site):
    table, bind = site.random.choice([("snowflake_rows", "snowflake_bind"),
                                      ("local_rows", "segment_bind"),
                                      ("remote_rows", "segment_bind")])
    sequence = f"{table}_id_seq"
    unbind = f"SELECT snowflake_unbind('{sequence}')"
    site.execute(*site.random.choice([
        [f"ALTER SEQUENCE {sequence} CACHE 1"],
        ["BEGIN", unbind, "ROLLBACK"],
        ["BEGIN", unbind, f"SELECT {bind}('{sequence}')", "COMMIT"],
        ["BEGIN", f"TRUNCATE {table} RESTART IDENTITY", "ROLLBACK"],
        # Only a local segment would go back.
        [f"TRUNCATE {table} {'CONTINUE' if table == 'local_rows' else 'RESTART'} IDENTITY"],
    ]))


def keep_partitions(site):
    ahead = site.random.choice([0, 1, 3, 5])
    keep = site.random.choice(["NULL", "'2 hours'", "'2 hours'"])
    zone = zone_with_midnight(site.clock()).name
    site.execute(
        "BEGIN",
        f"SELECT snowflake_partition('events', 'hour', {ahead}, {keep}, '{zone}')",
        site.random.choice(["ROLLBACK", "COMMIT", "COMMIT; TRUNCATE events"]))


def plain(fault):
    """For a fault that always strikes, and is counted under its own name."""
    def strike(site):
        fault(site)
        return fault.__name__.replace("_", " ")
    return strike


# Each fault with its weight. It returns the name to count it under, or None if it did not strike.
FAULTS = {
    plain(step_clock): 4, plain(kill_backend): 3, plain(kill_server): 2, plain(restart_server): 1,
    plain(restart_after_borrowing): 1, plain(kill_standby): 1, plain(pause_past_lease): 1,
    plain(kill_store): 1, plain(cancel): 4, plain(switch_worker_source): 3,
    plain(change_settings): 2, plain(run_ddl): 5, plain(run_ddl_on_bound_sequences): 4,
    hand_worker_id_over: 1, plain(keep_partitions): 3,
    takeover(takeovers.plan_failover): 2.4, takeover(takeovers.plan_recovery): 0.4,
    takeover(takeovers.plan_copy): 0.5, takeover(takeovers.plan_snapshot): 0.3,
    takeovers.fail_over_at_once: 0.5, takeovers.take_backup: 0.8, jump_clock: 2.5,
}


def choose_fault(site):
    if site.backup and site.random.random() < 0.35:
        return takeovers.restore_backup
    return site.random.choices(list(FAULTS), list(FAULTS.values()))[0]
