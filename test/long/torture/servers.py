"""Servers that are watched for anything unplanned, and whose logs and cores outlast them."""

import contextlib
import functools
import itertools
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster, bindir, release_shared_memory, send_signal, server_folder, state_of

ALARMS = re.compile(r"PANIC:|TRAP:|Sanitizer|runtime error:|Assertion .* failed|terminate called")
PROCESS_END = re.compile(
    r"\(PID (\d+)\) (?:was terminated by|exited with) (signal|exit code) (\d+)")


@functools.cache
def sanitizer_libraries():
    """ASan must come first, and cannot follow C++ exceptions unless it finds libstdc++ at once."""
    runtimes = [subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
                for name in ("libasan.so", "libstdc++.so")]
    starter = server_folder() / "start_sanitizer.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-z,initfirst", "-o", starter,
                    Path(__file__).with_name("start_sanitizer.c")], check=True)
    return " ".join([*runtimes, str(starter)])


def sanitizer_environment(fake_clock):
    options = "abort_on_error=1:disable_coredump=0:print_stacktrace=1"
    # PostgreSQL frees little before it exits, so leaks are not looked for.
    return {"LD_PRELOAD": f"{sanitizer_libraries()} {fake_clock}", "UBSAN_OPTIONS": options,
            "ASAN_OPTIONS": f"{options}:detect_leaks=0"}


class Server(Cluster):
    def __init__(self, name, settings, pg_config, watch):
        # With mmap, a killed server's dynamic shared memory goes away with its folder.
        super().__init__({**settings, "dynamic_shared_memory_type": "mmap"}, "+0", pg_config)
        self.name = name
        self.watch = watch
        self.is_meant_to_run = False
        self.planned_ends = set()
        self.log_position = 0
        self.is_shutting_down = False  # as of log_position
        if watch.sanitize:
            self.clock.environment |= sanitizer_environment(self.clock.environment["LD_PRELOAD"])

    def launch(self):
        super().launch()
        self.is_meant_to_run = True
        return self

    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        self.check_postmaster()
        self.is_meant_to_run = False
        if self.is_running():
            super().kill()

    def stop(self, how=signal.SIGINT):
        self.is_meant_to_run = False
        super().stop(how)
        if self.process.returncode != 0:
            self.report(f"the postmaster stopped with status {self.process.returncode}")

    @contextlib.contextmanager
    def paused(self):
        children = self.signal_all(signal.SIGSTOP)
        yield
        for pid in [*children, self.process.pid]:
            send_signal(pid, signal.SIGCONT)

    def put_back(self, copy):
        """Overwrites the files of this dead server in place, as a block-level snapshot does."""
        subprocess.run(["rsync", "--archive", "--inplace", "--ignore-times", "--delete",
                        "--exclude=/postmaster.pid", "--exclude=/core*", f"{copy.data}/",
                        self.data], check=True)

    def destroy(self):
        """Python's own removal is slow while the clients' threads compete for the interpreter."""
        release_shared_memory(self.data, self.pg_config)
        subprocess.run(["rm", "-rf", self.data])
        super().destroy()

    def kill_backend(self, pid):
        """Skips a backend that has exited meanwhile, since no crash recovery would follow."""
        if pid in self.children():
            send_signal(pid, signal.SIGSTOP)
            if state_of(pid) == "T":
                self.planned_ends.add((str(pid), "signal", "9"))
                super().kill_backend(pid)

    def report(self, finding):
        self.watch.report(f"{self.name}: {finding}")

    def check_postmaster(self):
        if self.is_meant_to_run and not self.is_running():
            self.is_meant_to_run = False
            self.report(f"the postmaster ended with status {self.process.returncode}")

    def new_log_lines(self):
        with contextlib.suppress(FileNotFoundError), open(self.folder / "log", "rb") as log:
            log.seek(self.log_position)
            text = log.read()
            text = text[:text.rfind(b"\n") + 1]
            self.log_position += len(text)
            return text.decode(errors="replace").splitlines()
        return []

    def plan_termination(self, pid):
        """A background worker answers SIGTERM with exit code 1."""
        self.planned_ends.add((str(pid), "exit code", "1"))

    def is_planned(self, end):
        return end in self.planned_ends or self.is_shutting_down and end[1:] == ("exit code", "1")

    def cores(self):
        return [path for path in self.data.glob("core*") if path.is_file()]

    def check(self):
        self.check_postmaster()
        for line in self.new_log_lines():
            if "received fast shutdown request" in line:
                self.is_shutting_down = True
            elif "starting PostgreSQL" in line:
                self.is_shutting_down = False
            end = PROCESS_END.search(line)
            if ALARMS.search(line) or end and not self.is_planned(end.groups()):
                self.report(line)
        # The postmaster logs no crash while it is dealing with another.
        for core in self.cores():
            self.report(f"a process left the file {core.name}")


class Watch:
    """Makes the servers, and collects in `folder` what it takes to explain a failed run."""

    def __init__(self, folder, sanitize):
        self.folder = folder
        self.sanitize = sanitize
        self.servers = []
        self.numbers = itertools.count(1)
        self.findings = []
        self.remover = ThreadPoolExecutor(1)
        folder.mkdir()
        _, most = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))

    def new_server(self, site_name, settings, pg_config):
        self.servers.append(Server(f"{site_name}-{next(self.numbers)}", settings, pg_config, self))
        return self.servers[-1]

    def note(self, text):
        """The time is the true one, whereas the servers log their own."""
        with open(self.folder / "run.log", "a") as log:
            print(f"{time.time():.3f} {text}", file=log)

    def report(self, finding):
        if finding not in self.findings:
            self.findings.append(finding)
            self.note(finding)

    def check(self):
        for server in self.servers:
            server.check()

    def retire(self, server):
        server.kill()
        server.check()
        if cores := server.cores():
            self.keep_programs(server)
        for path in [*server.folder.glob("log"), *cores]:
            shutil.copy(path, self.folder / f"{server.name}.{path.name}")
        self.servers.remove(server)
        self.remover.submit(server.destroy)

    def retire_all(self):
        for server in list(self.servers):
            self.retire(server)
        self.remover.shutdown()

    def keep_programs(self, server):
        """A debugger needs them to read a core, and the installation is temporary."""
        programs = self.folder / f"{server.name}.programs"
        programs.mkdir(exist_ok=True)
        libraries = subprocess.check_output([server.pg_config, "--pkglibdir"], text=True).strip()
        for path in bindir(server.pg_config) / "postgres", *Path(libraries).glob("pg_snowflake*"):
            shutil.copy(path, programs)

    def keep(self, parent):
        """Moves what was collected to a new folder in `parent`, and returns that."""
        kept = tempfile.mkdtemp(prefix="pg_snowflake-torture-", dir=parent)
        for path in self.folder.iterdir():
            shutil.move(path, kept)
        return kept
