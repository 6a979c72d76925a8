"""Standbys that are away or behind, and receivers that only look like standbys."""

import signal

import pytest

from cluster import PRELOADED, wait_until
from drawing import span
from every_key import Keys
from leasing import configure
from replication import Receiver, await_catch_up, stall_replication, take_over

FLUSHED = "SELECT pg_current_wal_flush_lsn()"


def await_states(connection, *states):
    wait_until(lambda: connection.column(
        "SELECT state FROM pg_stat_replication WHERE replay_lsn IS NOT NULL") == list(states),
        f"the senders to be {states}")


@pytest.mark.parametrize("min_standbys", [0, 1])
def test_no_key_repeats_when_only_a_receiver_had_the_last_rows(fleet, min_standbys):
    primary = fleet.server(PRELOADED)
    standby = fleet.standby(primary)
    configure(primary, min_standbys=min_standbys)
    connection = primary.connect()
    keys = Keys(connection)
    keys.insert(connection)
    await_catch_up(primary)
    stall_replication(primary)

    with Receiver(primary, connection.value(FLUSHED)).keep_up():
        await_states(connection, "streaming", "streaming")
        keys.insert_rows_to_lose(connection)
        end = connection.value(FLUSHED)
        wait_until(lambda: connection.column(
            "SELECT application_name FROM pg_stat_replication WHERE replay_lsn >= %s", [end])
            == ["receiver"], "the receiver's claim")
    keys.assert_survive_loss(take_over(primary, standby))


def test_no_standby_stops_ordinary_inserts(fleet):
    primary = fleet.server(PRELOADED)
    connection = primary.connect()
    keys = Keys(connection)
    standby = fleet.standby(primary)

    def go_far_beyond_the_margin():
        keys.insert(connection, 1000)
        block = "(segment_reserve('unbound_bigint_id_seq', 1000)).last"
        first, last = span(connection, block, 3000)
        assert last - first > 2000000

    # Frozen, from before each sequence's first value.
    await_catch_up(primary)
    standby.signal_all(signal.SIGSTOP)
    for _ in range(20):
        keys.insert(connection, 10)
    await_states(connection, "streaming")
    standby.signal_all(signal.SIGCONT)

    # Stopped.
    standby.stop()
    go_far_beyond_the_margin()

    # Retired, with its slot left behind.
    connection.execute("SELECT pg_create_physical_replication_slot('retired')")
    standby.settings["primary_slot_name"] = "retired"
    standby.start()
    await_states(connection, "streaming")
    await_catch_up(primary)
    standby.stop()
    await_states(connection)
    go_far_beyond_the_margin()

    # Catching up, with more WAL to go than a socket holds.
    start = connection.value("SELECT restart_lsn FROM pg_replication_slots")
    connection.execute("SELECT pg_logical_emit_message(true, '', repeat('x', 8000000))")
    with Receiver(primary, start):
        await_states(connection, "catchup")
        go_far_beyond_the_margin()
        await_states(connection, "catchup")
