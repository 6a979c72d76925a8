"""However a fault run or a soak run ends, it leaves no process and no temporary folder."""

import contextlib
import os
import shutil
import signal
import tempfile

from cluster import await_death, children_of, send_signal, server_folder

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
TIME_LIMIT_SECONDS = 180


class Stopped(BaseException):
    def __init__(self, number):
        self.signal = signal.Signals(number)


def kill_descendants():
    """Stops each process first, so that it starts no other and its children can still be found."""
    def stop_below(parent):
        for pid in children_of(parent):
            send_signal(pid, signal.SIGSTOP)
            yield from stop_below(pid)
            yield pid

    pids = list(stop_below(os.getpid()))
    for pid in pids:
        send_signal(pid, signal.SIGKILL)
    await_death(pids)


def ignore_signals():
    """For the cleanup, which must not be cut short."""
    signal.alarm(0)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def stop(number, _frame):
    ignore_signals()
    kill_descendants()
    raise Stopped(number)


@contextlib.contextmanager
def contained():
    """Turns the stop signals into Stopped.

    Stopped can be raised before a new process or folder has an owner to clean it up. So all
    temporary folders are made within one, and all descendants of this process are killed.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder := server_folder())
    try:
        for number in STOP_SIGNALS:
            is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                signal.signal(number, stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        yield folder
    finally:
        ignore_signals()
        kill_descendants()
        shutil.rmtree(folder)


@contextlib.contextmanager
def time_limit(what):
    """Raises TimeoutError in the main thread, even while that waits for a server's answer."""
    def expire(_number, _frame):
        raise TimeoutError(f"{what} took over {TIME_LIMIT_SECONDS} seconds")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(TIME_LIMIT_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
