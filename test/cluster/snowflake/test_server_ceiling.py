"""The ceiling of the whole server, and changes to that of a database. The clock is frozen."""

import psycopg
import pytest

from cluster import FROZEN
from drawing import (NARROW, NARROW_ID, SNOWFLAKE, assert_distinct, assert_rising, lead_ms, span,
                     status)
from leasing import configure, frozen

RAISE_CEILING = "SELECT setval('snowflake_ceiling', last_value + 1000000) FROM snowflake_ceiling"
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
        assert BLAME in message and "snowflake_rewind()" in hint
        assert status(connection, "clock_regressions, failover_covered, lead_cause, remedy") == (
            0, False, "snowflake_ceiling", hint)
        server.restart()
    assert "clock has gone back" not in server.log()


def test_either_remedy_for_a_raised_ceiling_works(server):
    connection = server.connect()
    ids = connection.draw(NARROW_ID)
    connection.execute(RAISE_CEILING)
    ids += connection.draw(NARROW_ID, 100)

    configure(server, worker_id=2)
    for database in "postgres", "other":
        server.connect(database).execute("SELECT snowflake_rewind()")
    server.set_clock(frozen(1))
    assert lead_ms(connection, NARROW) == 9001
    server.set_clock(frozen(1003))
    assert_distinct(ids, connection.draw(NARROW_ID, 1000))
    assert status(connection, "lead_cause") is None

    connection.execute(RAISE_CEILING)
    connection.draw(NARROW_ID)
    assert status(connection, "lead_cause") == "snowflake_ceiling"
    server.set_clock(frozen(2010))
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
    connection.execute("SELECT snowflake_rewind()")
    server.set_clock(frozen(6))
    assert lead_ms(connection) == 9001
