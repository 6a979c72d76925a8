"""Unbinding a Snowflake sequence to where it was bound."""

import re

import pytest
from psycopg import errors

from binding import MAXIMUM, label_of
from cluster import FROZEN, PRELOADED
from drawing import assert_distinct, assert_rising, is_snowflake_id

Refused = errors.ObjectNotInPrerequisiteState
BIND = "SELECT snowflake_bind('s')"
UNBIND = "SELECT snowflake_unbind('s')"
BACK = "SELECT snowflake_unbind('s', back => true)"
INSERT = "INSERT INTO t DEFAULT VALUES RETURNING id"


def create_bound(db, options=""):
    """The sequence has given 100 values, of which no table holds any."""
    db.execute(f"""
        CREATE SEQUENCE s {options}; CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('s'));
        ALTER SEQUENCE s OWNED BY t.id""")
    values = db.draw("nextval('s')", 100)
    db.execute(BIND)
    return values


def test_every_way_to_unbind_resumes_the_count_unless_an_id_was_given(preloaded):
    db = preloaded
    values = create_bound(db)
    for unbind in [UNBIND, "SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS NULL",
                   "DROP EXTENSION pg_snowflake CASCADE; CREATE EXTENSION pg_snowflake"]:
        db.execute(unbind)
        values.append(db.value(INSERT))
        db.execute(BIND)
    assert values == list(range(1, 104))

    with db.transaction(force_rollback=True):
        values.append(db.value(INSERT))
    db.execute(UNBIND)
    assert_rising(values + [db.value(INSERT)])
    db.execute(BACK)
    assert db.value(INSERT) == 104
    db.execute(BACK)
    assert db.value(INSERT) == 105


def test_an_unused_sequence_is_unused_again(preloaded):
    preloaded.execute(f"CREATE SEQUENCE s START 7; {BIND}; {UNBIND}")
    assert preloaded.draw("nextval('s')", 2) == [7, 8]


def test_ids_from_elsewhere_keep_the_sequence_above_them(preloaded):
    create_bound(preloaded)
    arrived = preloaded.value("INSERT INTO t VALUES (snowflake_nextval()) RETURNING id")
    preloaded.execute(UNBIND)
    assert preloaded.value(INSERT) > arrived


def test_a_sequence_that_was_bound_without_a_bookmark_keeps_to_large_keys(preloading_server,
                                                                          preloaded):
    preloaded.execute(f"""
        CREATE SEQUENCE s; SELECT setval('s', {MAXIMUM});
        INSERT INTO pg_seclabel
        VALUES ('s'::regclass, 'pg_class'::regclass, 0, 'pg_snowflake', 'snowflake default')""")
    db = preloading_server.connect(preloaded.info.dbname)
    drawn = db.value("SELECT nextval('s')")
    assert drawn < db.value("SELECT last_value FROM s") < MAXIMUM
    with pytest.raises(Refused, match="release 1.1"):
        db.execute(BACK)
    db.execute(UNBIND)
    assert db.value("SELECT nextval('s')") > drawn


def test_the_place_outlasts_ddl_and_other_bindings(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE TABLE t (id bigint DEFAULT nextval('s')); "
               "ALTER SEQUENCE s OWNED BY t.id; SELECT setval('s', 100); "
               "SELECT snowflake_bind('s', 'js53')")
    for change in ["ALTER SEQUENCE s CACHE 5", "ALTER SEQUENCE s RESTART", "SELECT setval('s', 1)",
                   "TRUNCATE t RESTART IDENTITY", BIND, "SELECT setval('s', max(id)) FROM t",
                   UNBIND, "SELECT segment_bind('s')", BIND]:
        db.execute(INSERT)
        db.execute(change)
    db.execute(BACK)
    assert db.value(INSERT) == 101


@pytest.mark.parametrize("draws", [False, True])
def test_the_count_passes_keys_and_setvals_in_whole_steps(preloaded, draws):
    db = preloaded
    create_bound(db, "INCREMENT 10 START 3")
    for change, expected in [("INSERT INTO t VALUES (5000)", 5013),
                             ("SELECT setval('s', 7003); SELECT setval('s', 3)", 7013),
                             ("ALTER SEQUENCE s RESTART WITH 9003", 9003)]:
        if draws:
            db.execute(INSERT)
        db.execute(change)
        db.execute(BACK if draws else UNBIND)
        assert db.value(INSERT) == expected
        db.execute(BIND)


def test_values_from_caches_and_rolled_back_unbindings_do_not_come_again(preloading_server,
                                                                         preloaded):
    db, cacher = preloaded, preloading_server.connect(preloaded.info.dbname)
    db.execute("CREATE SEQUENCE s CACHE 20")
    values = cacher.draw("nextval('s')")
    db.execute("SELECT segment_bind('s')")
    values += db.draw("nextval('s')", 50)
    db.execute(BIND)
    for before in ["SELECT", "SELECT nextval('s')", UNBIND]:
        db.execute(before)
        with db.transaction(force_rollback=True):
            db.execute(BACK)
            values += db.draw("nextval('s')", 70)
    db.execute(BACK)
    values += cacher.draw("nextval('s')", 30) + db.draw("nextval('s')", 30)
    assert_distinct(values)
    assert max(values) < 1000


def test_a_count_that_could_reach_the_ids_does_not_go_back(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; "
               "SELECT snowflake_bind('s', 'time=32 worker=2 sequence=6 unit=1s epoch=2020-01-01')")
    drawn = db.value("SELECT nextval('s')")
    with pytest.raises(Refused, match="could count up to IDs"):
        db.execute(BACK)
    db.execute(UNBIND)
    assert db.value("SELECT nextval('s')") > drawn


def test_after_a_restore_the_hint_leads_back(preloading_server, preloaded):
    db, name = preloaded, preloaded.info.dbname
    create_bound(db)
    db.execute("INSERT INTO t VALUES (90)")
    for has_drawn in [False, True]:
        if has_drawn:
            db.execute(INSERT)
        preloading_server.run_script(preloading_server.run("pg_dump", "-ct", "t", name).stdout,
                                     name)
        assert is_snowflake_id(db.value("SELECT last_value FROM s")) == has_drawn

    with pytest.raises(Refused, match="cannot go back") as refusal:
        db.execute(BACK)
    assert label_of(db) is not None
    db.execute(UNBIND)
    db.execute(re.search(r"SELECT setval\(.*?\)", refusal.value.diag.message_hint)[0])
    assert db.value(INSERT) == 91


@pytest.mark.parametrize("before, options", [("SELECT", "-sct"), (UNBIND, "-ct")],
                         ids=["schema alone", "unbound"])
def test_back_is_refused_after_a_restore_that_lacks_the_count(preloading_server, preloaded, before,
                                                              options):
    db, name = preloaded, preloaded.info.dbname
    create_bound(db)
    db.execute(f"{INSERT}; {before}")
    preloading_server.run_script(preloading_server.run("pg_dump", options, "t", name).stdout, name)
    db.execute(INSERT)
    with pytest.raises(Refused, match="not known"):
        db.execute(BACK)


def test_a_new_binding_passes_all_earlier_values_but_those_from_before_a_rewind(fleet):
    server = fleet.server(PRELOADED, clock=FROZEN)
    db = server.connect()
    create_bound(db)
    values = [db.value(INSERT)]
    db.execute(UNBIND)
    values += db.draw("nextval('s')", 3)
    db.execute(f"{BACK}; {BIND}")
    values.append(db.value(INSERT))

    server.set_clock("2046-01-01 00:00:00")
    future = db.value(INSERT)
    db.execute(UNBIND)
    server.set_clock("2026-01-01 01:00:00")
    db.execute("SELECT snowflake_rewind()")

    values.append(db.value("INSERT INTO t SELECT snowflake_max_id(now() + '5s') RETURNING id"))
    db.execute(BIND)
    assert_rising(values + [db.value(INSERT), future])
