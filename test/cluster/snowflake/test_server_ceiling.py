"""The ceiling of the whole server, and changes to that of a database. The clock is frozen."""

import subprocess

import psycopg
import pytest

from cluster import AS_SERVER, FROZEN
from drawing import NARROW_ID, SNOWFLAKE, assert_rising, lead_ms, span, status
from leasing import configure, frozen

# As a dump of release 1.1 does, which has plain milliseconds.
RAISE_CEILING = """
    SELECT setval('snowflake_ceiling', extract(epoch FROM now())::bigint * 1000 + 1003000)"""
BLAME = 'sequence snowflake_ceiling of database "postgres" is 1003.'


@pytest.fixture
def server(frozen_server):
    made = frozen_server()
    made.create_database("other")
    return made


@pytest.mark.parametrize("stop", ["stop", "kill"])
@pytest.mark.parametrize("clock", [FROZEN, "2025-12-31 23:00:00"], ids=["same", "behind"])
def test_two_databases_do_not_collide_across_a_restart(server, stop, clock):
    generator = "snowflake_nextval('js53')"
    ids = span(server.connect(), generator, 800000)
    getattr(server, stop)()
    server.set_clock(clock)
    assert_rising(ids + server.start().connect("other").draw(generator, 1000))


def test_a_new_database_goes_on_above_one_that_was_dropped(server):
    with server.connect("other") as connection:
        ids = connection.draw(NARROW_ID, 30000)
    server.connect().execute("DROP DATABASE other WITH (FORCE)")
    assert_rising(ids + server.restart().create_database("new").draw(NARROW_ID, 100))


def test_an_advance_in_one_database_holds_for_the_others_after_a_crash(server):
    connection = server.connect()
    past = connection.value("SELECT snowflake_max_id(now() + '1 day')")
    connection.execute("SELECT snowflake_advance(%s)", [past])
    server.kill()
    assert server.start().connect("other").draw(SNOWFLAKE)[0] > past


def test_lowering_the_database_s_ceiling_repeats_nothing(server):
    connection = server.connect()
    ids = connection.draw(NARROW_ID, 28000)
    connection.execute("SELECT setval('snowflake_ceiling', 1)")
    assert_rising(ids + server.restart().connect().draw(NARROW_ID, 1000))


def test_no_id_is_issued_that_the_file_cannot_record(server):
    connection = server.connect()
    ids = connection.draw(NARROW_ID)
    file = server.data / "pg_snowflake.state"
    file.chmod(0o400)
    server.set_clock(frozen(60))
    for _ in range(2):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="pg_snowflake.state"):
            connection.draw(NARROW_ID)
    file.chmod(0o600)
    ids += connection.draw(NARROW_ID, 100)
    assert_rising(ids + server.restart().connect("other").draw(NARROW_ID, 100))


def test_a_raised_ceiling_is_named_instead_of_the_clock(server):
    connection = server.connect()
    connection.draw(SNOWFLAKE)
    connection.execute(RAISE_CEILING)
    for database in "postgres", "other":
        connection = server.connect(database)
        notices = []
        connection.add_notice_handler(lambda n: notices.append((n.message_primary, n.message_hint)))
        assert lead_ms(connection) > 1000000
        [(message, hint)] = notices
        assert BLAME in message and "restored dump" in hint
        assert status(connection, "clock_regressions, failover_covered, lead_cause, remedy") == (
            0, False, "snowflake_ceiling", hint)
        server.restart()
    assert "clock has gone back" not in server.log()


def test_a_raised_ceiling_cannot_be_rewound_and_passes_with_time(server):
    connection = server.connect()
    connection.draw(NARROW_ID)
    connection.execute(RAISE_CEILING)
    connection.draw(NARROW_ID)
    assert status(connection, "lead_cause") == "snowflake_ceiling"
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cannot rewind"):
        connection.execute("SELECT snowflake_rewind()")
    server.set_clock(frozen(1010))
    assert status(connection, "lead_cause") is None
    connection.draw(NARROW_ID)
    server.set_clock(FROZEN)
    connection = server.restart().connect()
    connection.draw(SNOWFLAKE)
    assert status(connection, "clock_regressions, lead_cause") == (1, "clock")


def test_error_mode_refuses_a_raised_ceiling_by_its_name(server):
    configure(server, on_clock_regression="error")
    connection = server.connect()
    connection.draw(SNOWFLAKE)
    connection.execute(RAISE_CEILING)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=BLAME):
        connection.draw(SNOWFLAKE)

    server.set_clock(frozen(5))
    assert lead_ms(server.connect("other")) == 0
    assert status(connection, "lead_cause") == "snowflake_ceiling"


def test_adding_to_the_ceiling_moves_no_id_but_a_dump_s_value_does(fleet, server):
    read = "SELECT last_value FROM snowflake_ceiling"
    write = "SELECT setval('snowflake_ceiling', %s)"
    old, new = server.connect(), fleet.server(clock=FROZEN).connect()
    old.draw(SNOWFLAKE)
    value = old.value(read)
    for margin in 1000, 10**6, 10**12:
        for connection in old, new:
            connection.execute(write, [value + margin])
            assert lead_ms(connection) == 0

    old.execute("SELECT snowflake_advance(snowflake_max_id(now() + '1 day'))")
    ids = old.draw(SNOWFLAKE)
    new.execute(write, [old.value(read)])
    assert_rising(ids + new.draw(SNOWFLAKE))


def test_a_full_disk_at_the_first_id_leaves_no_damaged_file(frozen_server):
    server = frozen_server()
    connection = server.connect()
    connection.execute("SET log_min_messages = panic; SELECT FROM snowflake_status")
    # Under this limit the backend can create a file, but write only a part of it.
    subprocess.run(["prlimit", f"--pid={connection.info.backend_pid}", "--fsize=100"], check=True,
                   **AS_SERVER)
    with pytest.raises(psycopg.errors.DiskFull, match="pg_snowflake.state"):
        connection.draw(SNOWFLAKE)
    server.kill()
    assert lead_ms(server.start().connect()) == 0
    assert "damaged" not in server.log()
