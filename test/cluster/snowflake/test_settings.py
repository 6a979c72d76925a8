"""The worker id, and who can change the settings."""

import re

import psycopg
import pytest

from cluster import FROZEN, NOT_PRELOADED, PRELOADED, wait_until
from drawing import SEGMENT, SNOWFLAKE, assert_rising

Prerequisite = psycopg.errors.ObjectNotInPrerequisiteState
OutOfRange = psycopg.errors.NumericValueOutOfRange


def worker_settings(**given):
    return {f"pg_snowflake.{name}": given.get(name)
            for name in ("worker_id", "datacenter_id", "machine_id")}


@pytest.mark.parametrize("may_alter_system", [True, False])
def test_the_hint_for_an_unset_worker_id_fixes_it(fleet, may_alter_system):
    server = fleet.server(worker_settings())
    if not may_alter_system:
        (server.data / "postgresql.auto.conf").chmod(0o400)
    connection = server.connect()
    assert connection.draw(SEGMENT) == [1]
    assert connection.rows("SELECT worker_id, worker_source FROM snowflake_status") == [
        (None, "unset")]
    with pytest.raises(Prerequisite, match="worker_id is not set") as caught:
        connection.draw(SNOWFLAKE)

    hint = caught.value.diag.message_hint
    for statement in re.findall("run: (.*?;)", hint):
        connection.execute(statement)
    if not may_alter_system:
        server.configure(dict([hint.partition("reload it: ")[2].split(" = ")]))
    wait_until(lambda: connection.value("SHOW pg_snowflake.worker_id") == "1", "the reload")
    assert connection.draw(f"snowflake_worker({SNOWFLAKE})") == [1]


def test_every_setting_is_still_found_once_the_library_has_loaded(fleet):
    connection = fleet.server(NOT_PRELOADED).connect()
    neighbours = ["PG_SNOWFLAKD.a", "PG_SNOWFLAKF.a", "pg_snowflake2.a", "pg_snowflaké.a", "é.a",
                  "zz.a"]
    for name in neighbours:
        connection.rows("SELECT set_config(%s, 'on', false)", [name])
    connection.draw(SNOWFLAKE)

    names = connection.column("SELECT name FROM pg_settings")
    assert "pg_snowflake.max_drift" in names and all(name[0].isalpha() for name in names)
    assert connection.column("SELECT name FROM unnest(%s::text[]) name "
                             "WHERE current_setting(name, true) IS NULL",
                             [names + neighbours]) == []


@pytest.mark.parametrize("preload", [PRELOADED, NOT_PRELOADED], ids=["preloaded", "not"])
def test_an_id_that_could_be_octal_is_refused(fleet, preload):
    server = fleet.server({**preload, **worker_settings(worker_id="010")})
    connection = server.connect()
    with pytest.raises(Prerequisite, match="Write 10, or 8 to keep"):
        connection.draw(SNOWFLAKE)
    for name in worker_settings():
        for value, words in ("009", "Write 9"), ("db1", "is a number"), ("-2", "is a number"):
            with pytest.raises(psycopg.errors.InvalidParameterValue, match=words):
                connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")

    for value, worker in ("007", 7), (" 10 ", 10), ("0", 0):
        server.configure(worker_settings(worker_id=value))
        assert connection.draw(f"snowflake_worker({SNOWFLAKE})") == [worker]


def test_an_invalid_datacenter_id_does_not_count_as_unset(fleet, tickets):
    server = fleet.server({**PRELOADED, **worker_settings(datacenter_id="010"),
                           "pg_snowflake.coordinator": tickets.url})
    with pytest.raises(Prerequisite, match="datacenter_id has an invalid value"):
        server.connect().draw(SNOWFLAKE)


def test_a_worker_id_can_be_given_in_halves(fleet):
    connection = fleet.server(worker_settings(datacenter_id=3, machine_id=17)).connect()
    decode = ("SELECT worker_id, datacenter_id, machine_id "
              "FROM snowflake_decode(snowflake_nextval('{0}'), '{0}')")
    assert connection.rows(decode.format("default")) == [(113, 3, 17)]
    assert connection.rows(decode.format(
        "time=41 datacenter=2 machine=8 sequence=12 unit=1ms epoch=0")) == [(785, 3, 17)]


def test_wrong_worker_ids_are_errors_and_never_masked(fleet):
    server = fleet.server()
    connection = server.connect()
    for given, layout, error, message in [
        ({"worker_id": 600}, "js53", OutOfRange, 'worker id 600 does not fit layout "js53"'),
        ({"worker_id": 1024}, "default", OutOfRange, "worker id 1024 does not fit"),
        ({"datacenter_id": 32, "machine_id": 0}, "default", OutOfRange, "datacenter id 32"),
        ({"datacenter_id": 0, "machine_id": 32}, "default", OutOfRange, "machine id 32"),
        ({"datacenter_id": 1, "machine_id": 1}, "leaf", Prerequisite, "no datacenter field"),
        ({"datacenter_id": 1}, "default", Prerequisite, "machine_id is not set"),
        ({"machine_id": 1}, "default", Prerequisite, "datacenter_id is not set"),
        ({"worker_id": 1, "machine_id": 1}, "default", Prerequisite, "are both set"),
        ({"worker_id": 1, "datacenter_id": 1}, "default", Prerequisite, "are both set"),
    ]:
        server.configure(worker_settings(**given))
        with pytest.raises(error, match=message):
            connection.draw(f"snowflake_nextval('{layout}')")


@pytest.mark.parametrize("layout", ["default", "sonyflake"])
def test_ids_keep_rising_when_the_worker_id_changes(fleet, layout):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    ids = []
    for worker in (5, 2, 9, 5):
        server.configure(worker_settings(worker_id=worker))
        ids += connection.draw(f"snowflake_nextval('{layout}')", 10)
        assert connection.value(f"SELECT snowflake_worker({ids[-1]}, '{layout}')") == worker
    assert_rising(ids)


def test_no_connection_can_set_its_own_values_before_the_library_is_loaded(fleet):
    server = fleet.server({"pg_snowflake.max_drift": "1s", "shared_preload_libraries": ""})
    by_statement = server.connect()
    by_statement.execute("SET pg_snowflake.worker_id = 7; SET pg_snowflake.max_drift = '1d'")
    assert by_statement.draw(f"snowflake_worker({SNOWFLAKE})") == [1]
    assert by_statement.value("SHOW pg_snowflake.max_drift") == "1s"

    by_option = server.connect(options="-c pg_snowflake.max_drift=1d")
    for generator in (SNOWFLAKE, SEGMENT):
        with pytest.raises(psycopg.errors.CantChangeRuntimeParam, match="max_drift"):
            by_option.draw(generator)
    server.configure({})
    by_option.draw(SNOWFLAKE)
    assert by_option.value("SHOW pg_snowflake.max_drift") == "1s"


def test_the_library_can_be_loaded_in_the_middle_of_a_parallel_query(fleet):
    server = fleet.server({"shared_preload_libraries": "", "max_parallel_workers": 0})
    server.connect().execute("""
        CREATE FUNCTION worker_of(id bigint) RETURNS bigint LANGUAGE plpgsql PARALLEL SAFE
            AS $$ BEGIN RETURN snowflake_worker(id); END $$""")
    connection = server.connect()
    connection.execute("SELECT set_config(name, 'on', false) FROM pg_settings "
                       "WHERE name IN ('force_parallel_mode', 'debug_parallel_query')")
    assert connection.value("SELECT worker_of(8192)") == 2
    assert connection.draw(f"snowflake_worker({SNOWFLAKE})") == [1]


def test_the_extension_works_from_any_schema_under_any_search_path(db):
    db.execute('DROP EXTENSION pg_snowflake; CREATE SCHEMA "My IDs"')
    db.execute('CREATE EXTENSION pg_snowflake SCHEMA "My IDs"')
    db.execute("CREATE SEQUENCE segment_shared START 500; CREATE SEQUENCE snowflake_ceiling")
    db.execute('SELECT "My IDs".snowflake_nextval()')
    assert db.value('SELECT "My IDs".segment_nextval()') == 1
    assert db.value("SELECT is_called FROM snowflake_ceiling") is False
    assert db.value('SELECT is_called FROM "My IDs".snowflake_ceiling') is True


def test_every_setting_but_bind_new_changes_on_reload(preloaded):
    assert preloaded.rows("""
        SELECT name, context FROM pg_settings
        WHERE starts_with(name, 'pg_snowflake.') AND context <> 'sighup'
    """) == [("pg_snowflake.bind_new", "superuser")]
