"""Many servers draw from each kind of store, while it is delayed, silenced and killed.

The seed fixes the faults' order, lengths and victims, though not who wins an election. Progress
goes to standard error, and the report, in Markdown, to standard output.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from random import SystemRandom

from cluster import PG_CONFIG, Fleet
from drawers import take_backup
from kinds import KINDS
from report import render, summarize
from run import Run
from stopping import STOP_SIGNALS, Stopped, contained, ignore_signals

FORK = multiprocessing.get_context("fork")
LEAST_SECONDS = 20


@contextlib.contextmanager
def contained_gently():
    """A signal lets the servers be shut down, since killed ones leave shared memory behind."""
    def stop(number, _frame):
        ignore_signals()
        raise Stopped(number)

    with contained():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, stop)
        yield


def run_kind(kind, options, backup, barrier, sender):
    def await_others():
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(600)

    # A signal to the script's process group must not reach the stores ahead of the cleanup.
    os.setpgid(0, 0)
    with contextlib.suppress(Stopped), contained_gently():
        run = Run(kind, options)
        try:
            run.execute(backup, await_others)
        except Exception:
            barrier.abort()
            raise
        sender.send(summarize(run))


def run_at_once(kinds, options, backup):
    """The results of the runs that came to their end. The others have printed why not."""
    barrier = FORK.Barrier(len(kinds))
    processes, receivers, results = [], [], []
    try:
        for kind in kinds:
            receiver, sender = FORK.Pipe(duplex=False)
            with sender:
                process = FORK.Process(target=run_kind, name=kind,
                                       args=[kind, options, backup, barrier, sender])
                process.start()
            processes.append(process)
            receivers.append(receiver)
        for receiver in receivers:
            with contextlib.suppress(EOFError):
                results.append(receiver.recv())
    except BaseException:
        for process in processes:
            process.terminate()
        raise
    finally:
        for process in processes:
            process.join(60)
    return results


def heading(options):
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    commit = output("git", "describe", "--always", "--dirty") or "an unknown commit"
    postgresql = " ".join(output(PG_CONFIG, "--version").split()[:2])
    order = "all kinds at once" if options.together else "one kind at a time"
    return (f"Seed {options.seed}, {options.servers} servers for each kind of store, {order}. "
            f"pg_snowflake at {commit}, on {postgresql}.")


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__, allow_abbrev=False)
    parser.add_argument("--stores", type=lambda text: list(dict.fromkeys(text.split(","))),
                        default=",".join(KINDS), help="default: %(default)s")
    parser.add_argument("--servers", type=int, default=16, help="for each kind (default: 16)")
    parser.add_argument("--seconds", type=float, default=600, help="for each kind (default: 600)")
    parser.add_argument("--seed", type=int, default=SystemRandom().randrange(10**9))
    parser.add_argument("--together", action="store_true", help="run the kinds at the same time")
    parser.add_argument("--logs", metavar="FOLDER", help="copy the servers' and stores' logs here")
    options = parser.parse_args()
    if not set(options.stores) <= set(KINDS):
        parser.error(f"--stores takes some of {','.join(KINDS)}")
    if options.servers < 1:
        parser.error("--servers must be at least 1")
    if options.seconds < LEAST_SECONDS:
        parser.error(f"--seconds must be at least {LEAST_SECONDS}, to fit every kind of fault")
    return options


def main():
    options = parse_options()
    title = heading(options)
    print(title, file=sys.stderr)
    batches = [options.stores] if options.together else [[kind] for kind in options.stores]
    results = []
    try:
        with contained_gently(), Fleet() as fleet:
            backup = take_backup(fleet)
            for kinds in batches:
                results += run_at_once(kinds, options, backup)
    except Stopped as stopped:
        print(f"Stopped by {stopped.signal.name}", file=sys.stderr)
        return 128 + stopped.signal
    if results:
        print(render(title, results))
    if broken := len(options.stores) - len(results):
        print(f"{broken} of the runs broke off", file=sys.stderr)
    return int(bool(broken) or not all(result.has_passed for result in results))


if __name__ == "__main__":
    sys.exit(main())
