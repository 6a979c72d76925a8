"""Redis, administered through redis-cli."""

import json
import subprocess

from .base import HOST, USER, Service
from .certificate import create_certificate, tls_parameters


class Redis(Service):
    """A server that is durable unless `settings` say otherwise.

    With `tls`, it demands TLS and a client certificate, except on `plain_port`.
    """

    def __init__(self, settings=None, password=None, tls=False):
        super().__init__(password)
        self.tls = tls
        self.settings = {
            "appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction",
            "save": "", **(settings or {}),
        }

    def create(self):
        folder = self.new_folder()
        self.ports = [self.new_port()]
        self.plain_port = self.new_port() if self.tls else self.ports[0]
        command = ["redis-server", "--bind", HOST, "--port", self.plain_port, "--dir", folder]
        if self.tls:
            self.certificate, self.key = create_certificate(folder)
            command += [
                "--tls-port", self.ports[0], "--tls-cert-file", self.certificate,
                "--tls-key-file", self.key, "--tls-ca-cert-file", self.certificate,
            ]
        if "cluster-enabled" in self.settings:
            self.settings["cluster-port"] = self.new_port()
        for name, value in self.settings.items():
            command += [*f"--{name}".split(), value]
        if self.password:
            command += [
                "--requirepass", self.password, "--user", USER, "on", f">{self.password}",
                "~pg_snowflake:*", "+get", "+set", "+eval", "+role", "+select", "+config|get",
            ]
        self.add_process(command, folder / "log")

    def create_account(self):
        """The account is on the command line, because Redis forgets one that is made later."""

    def format_url(self, login, endpoints):
        if self.tls:
            return f"rediss://{login}{endpoints}/0{tls_parameters(self.certificate, self.key)}"
        return f"redis://{login}{endpoints}/0"

    def call(self, *command, database=0):
        """Run a command as the administrator."""
        login = ["--no-auth-warning", "-a", self.password] if self.password else []
        result = subprocess.run(
            ["redis-cli", "-h", HOST, "-p", str(self.plain_port), "-n", str(database), *login,
             "-2", "-e", "--json", *map(str, command)],
            capture_output=True, text=True, timeout=10,
        )
        if result.returncode != 0:
            raise OSError(f"Redis refused {command[0]}: {result.stdout}{result.stderr}")
        return json.loads(result.stdout)

    def info(self):
        return subprocess.check_output(
            ["redis-cli", "-h", HOST, "-p", str(self.plain_port), "INFO"], text=True, timeout=10)

    def probe(self):
        self.call("DBSIZE")

    def read(self, key):
        return self.call("GET", f"pg_snowflake:{key}")

    def write(self, key, value):
        self.call("SET", f"pg_snowflake:{key}", value)

    def delete(self, key):
        self.call("DEL", f"pg_snowflake:{key}")

    def is_swap(self, sent):
        return b"\r\nEVAL\r\n" in sent
