"""A PostgreSQL store is refused while it has a standby that its commits do not wait for."""

import contextlib
import subprocess

from cluster import AS_SERVER, bindir, wait_until
from manual import example
from services import USER, PostgresStore
from store_client import PASSWORD, failure, ok


@contextlib.contextmanager
def receiver(service, program, *arguments, senders=1):
    """Runs one of PostgreSQL's programs until it is connected."""
    cluster = service.cluster
    with cluster.connect() as admin, subprocess.Popen(
            [bindir(cluster.pg_config) / program, *arguments], cwd=cluster.folder,
            env=cluster.environment(), stderr=subprocess.DEVNULL, start_new_session=True,
            **AS_SERVER) as process:
        def count():
            return admin.value("SELECT count(*) FROM pg_stat_replication WHERE state <> 'startup'")

        try:
            wait_until(lambda: count() == senders, program)
            yield
        finally:
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
            process.kill()
            wait_until(lambda: count() == 0, "the senders to end")


def test_every_standby_must_confirm_each_commit(client, key):
    with PostgresStore(password=PASSWORD) as service:
        store = client(service.url, password=PASSWORD)
        ok(store.read(key))
        service.add_standby("east")
        reply = store.read(key)
        assert 'asynchronous standby, "east"' in failure(reply) and reply["unsafe"]
        ok(client(service.url, password=PASSWORD, allow_unsafe=True).swap(key, None, "one"))

        admin = service.cluster.connect()
        check = example("docs/stores.md", "pg_stat_replication").sql

        def verdicts(*settings):
            for names in settings:
                service.cluster.configure({"synchronous_standby_names": names})
                reply = store.read(key)
                assert reply["status"] == "ok" or "asynchronous standby" in reply["error"]
                wait_until(lambda: bool(admin.rows(check)) == reply["unsafe"],
                           "the manual's query to agree", timeout=10)
                yield reply["status"]

        assert set(verdicts("east", "*", ' "EAST" , west', "any 1(west,east)")) == {"ok"}
        assert set(verdicts(None, "west", '"east,""x"', "FIRST 1 (eastern)")) == {"failed"}
        service.add_standby("2")
        assert set(verdicts("2 (*)", "ANY 2 (east, 2)", 'first 2 ("2", east, west)')) == {"ok"}
        assert set(verdicts("east", "*", "east, 2", "ANY 1 (*)", "2 (east, west)")) == {"failed"}


def test_a_receiver_that_cannot_be_promoted_is_no_standby(client, key):
    with PostgresStore({"wal_level": "logical"}, password=PASSWORD) as service:
        store, admin = client(service.url, password=PASSWORD), service.cluster.connect()
        admin.execute("SELECT pg_create_logical_replication_slot('changes', 'pgoutput')")
        with receiver(service, "pg_recvlogical", "-d", "postgres", "-S", "changes", "--start", "-n",
                      "-f", "/dev/null", "-o", "proto_version=1", "-o", "publication_names=none"):
            ok(store.read(key))
        with receiver(service, "pg_basebackup", "-D", service.new_folder(), "-c", "fast",
                      "-r", "32k", "-d", "application_name=nightly", senders=2):
            ok(store.read(key))
        with receiver(service, "pg_receivewal", "-n", "-D", service.new_folder()):
            ok(store.read(key))
        with receiver(service, "pg_receivewal", "-n", "-D", service.new_folder(),
                      "-d", "application_name=archive"):
            assert '"archive"' in failure(store.read(key))
            admin.execute(f"GRANT pg_read_all_stats TO {USER}")
            ok(store.read(key))


def test_a_store_that_cannot_be_checked_needs_allow_unsafe(client, key):
    function = "pg_stat_get_wal_senders"
    with PostgresStore(password=PASSWORD) as service:
        service.cluster.connect().execute(f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC")
        reply = client(service.url, password=PASSWORD).read(key)
        assert function in failure(reply) and reply["unsafe"]
        ok(client(service.url, password=PASSWORD, allow_unsafe=True).swap(key, None, "one"))
