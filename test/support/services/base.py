"""What the stores have in common: ports, processes, and starting and stopping."""

import contextlib
import shutil
import signal
import socket
import subprocess
from urllib.parse import quote

from cluster import AS_SERVER, send_signal, server_folder, wait_until

HOST = "127.0.0.1"
USER = "ids"
PREFIX = "/ids"


def reserve_port():
    """A socket that keeps its port from everyone but a server that is told to listen there.

    The kernel never picks a bound port for another socket, yet SO_REUSEADDR lets a server bind it
    by number. So parallel tests cannot take the port, even while its server is down.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder


class Process:
    """One server process, which logs to a file."""

    def __init__(self, command, log):
        self.command = [str(word) for word in command]
        self.log = log
        self.child = None

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def launch(self):
        if not self.running:
            with open(self.log, "a") as log:
                self.child = subprocess.Popen(
                    self.command, cwd=self.log.parent, stdin=subprocess.DEVNULL, stdout=log,
                    stderr=log, **AS_SERVER,
                )

    def signal(self, number):
        if self.running:
            send_signal(self.child.pid, number)

    def kill(self):
        if self.running:
            self.child.kill()
            self.child.wait()


class Service:
    """What every store offers. `ports` are those that clients connect to."""

    def __init__(self, password):
        self.password = password
        self.ports = []
        self.processes = []
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        with self.cleanup:
            self.create()
            self.start()
            if self.password:
                self.create_account()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self.cleanup.close()

    def new_port(self):
        return self.cleanup.enter_context(reserve_port()).getsockname()[1]

    def new_folder(self):
        folder = server_folder()
        self.cleanup.callback(shutil.rmtree, folder)
        return folder

    def add_process(self, command, log):
        self.processes.append(Process(command, log))
        self.cleanup.callback(self.processes[-1].kill)

    @property
    def url(self):
        """The service's URL, without a password."""
        return self.url_at(self.ports)

    def url_through(self, proxy):
        return self.url_at([proxy.port])

    def url_at(self, ports, password=None):
        """A URL for other ports. With `password`, it logs in as USER."""
        login = f"{USER}:{quote(password, safe='')}@" if password else ""
        return self.format_url(login, ",".join(f"{HOST}:{port}" for port in ports))

    def url_with_user(self, ports=None):
        """A URL that logs in as USER, with a password from elsewhere."""
        return self.format_url(f"{USER}@", ",".join(f"{HOST}:{p}" for p in ports or self.ports))

    def start(self):
        """Start whatever is not running, and wait until the service answers."""
        def answers():
            for process in self.processes:
                if not process.running:
                    raise RuntimeError(f"the server exited:\n{process.log.read_text()}")
            with contextlib.suppress(OSError):
                self.probe()
                return True

        for process in self.processes:
            process.launch()
        wait_until(answers, f"{type(self).__name__} to answer")
        return self

    def kill(self):
        """kill -9 the service, and keep its data."""
        for process in self.processes:
            process.kill()

    def pause(self):
        for process in self.processes:
            process.signal(signal.SIGSTOP)

    def resume(self):
        for process in self.processes:
            process.signal(signal.SIGCONT)

    def create(self):
        """Lay out the files and the processes."""
        raise NotImplementedError

    def create_account(self):
        raise NotImplementedError

    def probe(self):
        """Raise OSError unless the service is ready."""
        raise NotImplementedError

    def format_url(self, login, endpoints):
        raise NotImplementedError

    def read(self, key):
        """A record's value, or None if it is absent. No adapter takes part."""
        raise NotImplementedError

    def is_swap(self, sent):
        """Whether the bytes that a client has sent since the last reply begin a swap."""
        raise NotImplementedError


class Ensemble(Service):
    """A service whose `members` elect a leader. A member is an index in `ports` and `processes`."""

    def __init__(self, members, password):
        super().__init__(password)
        self.members = members

    def live_members(self):
        return [i for i, process in enumerate(self.processes) if process.running]

    def leader(self):
        """The member that leads, once there is one."""
        def leaders():
            return [member for member in self.live_members() if self.is_leader(member)]

        return wait_until(leaders, f"a leader of {type(self).__name__}")[0]

    def url_with_leader_first(self):
        """For a client that is to be connected to the member that kill_leader() takes away."""
        leader = self.leader()
        return self.url_at(self.ports[leader:] + self.ports[:leader])

    def kill_leader(self):
        """kill -9 the leader, and return its index. start() brings it back."""
        leader = self.leader()
        self.processes[leader].kill()
        return leader

    def is_leader(self, member):
        raise NotImplementedError
