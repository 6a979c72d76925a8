"""etcd as operators run it: with a quota or a configuration file, or adding authentication."""

import contextlib
import re
import subprocess

import pytest

from cluster import wait_until
from drawing import assert_rising
from leasing import PASSWORD, await_error, await_status, draw, refusal, status
from outages import commands_in, hint_of
from services import HOST, Etcd
from services.etcd import encode
from shards import Unreachable, attach, create_orders, insert, set_up

QUOTA = 16 << 20


@pytest.fixture
def small_etcd():
    with Etcd(flags=["--quota-backend-bytes", QUOTA]) as store:
        yield store


def rewrite_a_key(store, megabytes):
    """Fills etcd with old versions of one key, as a month of renewing leases would."""
    with contextlib.suppress(OSError):
        for _ in range(megabytes * 4):
            store.call("kv/put", {"key": encode("/filler"), "value": encode("x" * (1 << 18))})


def fill(store):
    def is_full():
        rewrite_a_key(store, 4)
        return store.call("maintenance/alarm", {"action": "GET"}).get("alarms")

    wait_until(is_full, "the alarm")


def follow(hint):
    assert "--auto-compaction-retention" in hint
    for command in commands_in(hint):
        subprocess.run(command, shell=True, check=True, capture_output=True)


def test_a_lease_warns_long_before_etcd_is_full_and_the_warning_helps(small_etcd, clones):
    server = clones.start(small_etcd.url, at=None, lease_window="100ms")
    draw(server)
    assert status(server, "store_warning") is None
    rewrite_a_key(small_etcd, 9)
    warning = wait_until(lambda: status(server, "store_warning"), "the warning")
    assert "will take no writes at 16 MB" in warning
    assert server.log().count("is running out of space") == 1
    draw(server)
    follow(warning)
    await_status(server, store_warning=None, store_up=True)


def test_the_hint_brings_back_ids_and_ranges_from_a_full_etcd(small_etcd, clones, workerless, key):
    server = clones.start(small_etcd.url, at=None, lease_window="500ms")
    ids = draw(server)
    set_up(workerless, key, small_etcd.url)
    fill(small_etcd)
    await_error(server, "database space exceeded")
    await_status(server, lease_state="expired")
    assert "by themselves" not in refusal(server).message_hint
    with pytest.raises(Unreachable, match="database space exceeded") as raised:
        insert(workerless)
    assert re.sub(r"\d+;", "", hint_of(raised.value)) == re.sub(
        r"\d+;", "", refusal(server).message_hint)

    follow(hint_of(raised.value))
    assert_rising(ids + draw(server))
    assert insert(workerless)


def test_attaching_warns_of_an_etcd_that_is_half_full(small_etcd, db, key):
    rewrite_a_key(small_etcd, 9)
    wait_until(lambda: int(small_etcd.call("maintenance/status", {})["dbSize"]) > QUOTA / 2, "size")
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    set_up(db, key, small_etcd.url)
    assert warnings == ['the store of server "t1" is running out of space']
    insert(db)
    assert "compact" in db.value("SELECT store_warning[1] FROM segment_status")


def test_a_login_works_before_authentication_is_enabled_and_after(clones):
    with Etcd() as store:
        server = clones.start(
            store.url_with_user(), password=PASSWORD, at=None, lease_window="200ms")
        ids = draw(server)
        store.password = PASSWORD
        store.create_account()
        now = status(server, "clock_timestamp()")
        wait_until(lambda: status(server, "store_reached_at") > now, "a renewal")
        assert_rising(ids + draw(server))


def test_the_hint_turns_on_the_gateway_of_an_etcd_with_a_configuration_file(db, key):
    def restart_with(lines):
        store.kill()
        file.write_text("\n".join(lines))
        store.processes[0].command = ["etcd", "--config-file", str(file)]
        store.processes[0].launch()
        wait_until(lambda: subprocess.run(
            ["etcdctl", f"--endpoints={client}", "get", "a"], capture_output=True).returncode == 0,
            "etcd")

    with Etcd() as store:
        file, client = store.folder / "etcd.yml", f"http://{HOST}:{store.ports[0]}"
        command = store.processes[0].command
        lines = [f"{name[2:]}: {value}" for name, value in zip(command[1::2], command[2::2])]
        restart_with([*lines, "enable-grpc-gateway: false"])  # the default of older releases
        create_orders(db, store.url)
        with pytest.raises(Unreachable, match="HTTP 404") as raised:
            attach(db, key)
        restart_with([*lines, re.search('"(.*)"', hint_of(raised.value))[1]])
        attach(db, key)
        assert insert(db) == [1]
