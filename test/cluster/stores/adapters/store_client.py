"""Drives a store adapter without a server, through the programs of `make build/store_tests`."""

import contextlib
import json
import os
import subprocess

from installation import ROOT

BUILD = ROOT / "build"

# Client.receive() checks that no error shows it. Its punctuation must be escaped in a URL.
PASSWORD = "hunter2@:/%"

# libpq must take no default from the caller's environment.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("PG")}


class Client:
    """One open Store in build/store_client. A reply fails the test if it reports any harm."""

    def __init__(self, url, environment=None, **options):
        self.process = subprocess.Popen(
            [BUILD / "store_client"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, text=True, env={**ENVIRONMENT, **(environment or {})},
        )
        print(json.dumps({"url": url, **options}), file=self.process.stdin)

    def send(self, call, seconds=20, **arguments):
        request = {"call": call, "milliseconds": int(seconds * 1000), **arguments}
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self):
        reply = json.loads(self.process.stdout.readline())
        assert not any(reply["harm"].values()), reply["harm"]
        assert "hunter2" not in reply["error"]
        return reply

    def call(self, call, **arguments):
        self.send(call, **arguments)
        return self.receive()

    def read(self, key, **arguments):
        return self.call("read", key=key, **arguments)

    def swap(self, key, expected, value, **arguments):
        return self.call("swap", key=key, expected=expected, value=value, **arguments)

    def close(self):
        assert self.process.communicate(timeout=60) == ("", "")
        assert self.process.returncode == 0


def ok(reply):
    assert reply["status"] == "ok", reply["error"]
    return reply["record"]


def failure(reply):
    assert reply["status"] == "failed"
    return reply["error"]


def port_of(listener):
    return listener.getsockname()[1]


def count_connections(listener):
    """How many have come since the last count."""
    count = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            listener.accept()[0].close()
            count += 1
    return count
