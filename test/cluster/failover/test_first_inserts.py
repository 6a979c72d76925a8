"""The first insert after a takeover or a long pause just works, under default settings."""

from cluster import PRELOADED
from drawing import lead_ms
from every_key import Keys
from replication import await_catch_up, stall_replication, take_over

JANUARY, FEBRUARY = "@2026-01-01 20:00:00", "@2026-02-01 20:00:00"


def assert_at_the_clock(connection):
    """A start's lead is some seconds."""
    assert abs(lead_ms(connection)) < 60000


def test_a_promoted_server_with_no_standby_serves_every_key_and_leaves_it_room(fleet):
    primary = fleet.server(PRELOADED, clock=JANUARY)
    connection = primary.connect()
    keys = Keys(connection)
    connection.execute(f"""
        CREATE TABLE last_few (id integer GENERATED ALWAYS AS IDENTITY (START {2**31 - 60}));
        SELECT segment_bind('last_few_id_seq')""")
    keys.given["last_few"] = []
    keys.insert(connection, 1)
    standby = fleet.standby(primary, clock=JANUARY)
    await_catch_up(primary)

    new = keys.insert(take_over(primary, standby), 1)
    assert new["bound_bigint"][0] > 1000000
    assert new["bound_smallint"][0] < 600
    assert new["nearly_full"][0] < 2**31 - 98000
    assert 20260101000001 < new["dated"][0] < 20260101016000


def test_a_frozen_standby_does_not_hold_up_the_first_insert_after_a_promotion(fleet):
    old = fleet.server(PRELOADED)
    keys = Keys(old.connect())
    keys.insert(old.connect())
    new = fleet.standby(old)
    take_over(old, new)
    fleet.standby(new)
    await_catch_up(new)
    stall_replication(new)
    keys.insert(new.connect(), 1)


def test_a_server_that_was_off_for_a_month_and_then_slept_goes_on_where_it_was(fleet):
    server = fleet.server(PRELOADED, clock=JANUARY)
    keys = Keys(server.connect())
    keys.insert(server.connect())

    server.stop()
    server.set_clock(FEBRUARY)
    connection = server.start().connect()
    assert keys.assert_no_skip(connection)["dated"][0] == 20260201000001
    assert_at_the_clock(connection)

    server.set_clock("@2026-02-02 04:00:00")
    assert keys.assert_no_skip(connection)["dated"][0] == 20260202000001
    assert_at_the_clock(connection)
    assert "WARNING" not in server.log()


def test_a_developer_restores_a_month_old_backup_whose_source_is_out_of_reach(fleet):
    production = fleet.server(PRELOADED, clock=JANUARY)
    connection = production.connect()
    keys = Keys(connection)
    keys.insert(connection)
    laptop = fleet.blank(PRELOADED, clock=FEBRUARY).copy_from(production, standby=True)
    keys.insert_rows_to_lose(connection)
    production.kill()  # its socket's file stays

    (laptop.data / "standby.signal").unlink()
    connection = laptop.start().connect()
    assert str(production.folder) in connection.value("SHOW primary_conninfo")
    new = keys.assert_survive_loss(connection)
    assert new["bound_bigint"][0] < 2**31
    assert max(new["bound_integer"] + new["unbound_integer"]) < 2**31 // 60
    assert 20260201000001 < new["dated"][0] < 20260201016000
    assert_at_the_clock(connection)
