"""COPY FROM fills a bound key, and is PostgreSQL's own command in every other way."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from psycopg import errors

from binding import copy_in, keys_of, snowflake_kind
from cluster import bindir, wait_until
from drawing import Blocked, wait_for_lock, worker_id_of
from shards import acting_as, create_role

TARGETS = {
    "identity": """CREATE TABLE c (id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME own),
        x int)""",
    "partitioned": """CREATE TABLE c (id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME own),
        x int) PARTITION BY LIST (x); CREATE TABLE c1 PARTITION OF c DEFAULT""",
    "domain": """CREATE SEQUENCE own; CREATE DOMAIN d AS bigint DEFAULT nextval('own') CHECK
        (VALUE > 0); CREATE TABLE c (gone int, id d, x int); ALTER TABLE c DROP gone""",
    "computed": """CREATE SEQUENCE own; CREATE TABLE c (id bigint DEFAULT nextval('own'::text),
        never bigint DEFAULT CASE WHEN false THEN nextval('own') END, x int)""",
    "view": """CREATE SEQUENCE own; CREATE TABLE base (id bigint, x int);
        CREATE VIEW c AS TABLE base; ALTER VIEW c ALTER id SET DEFAULT nextval('own');
        CREATE FUNCTION put() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO base VALUES (NEW.*); RETURN NEW; END';
        CREATE TRIGGER put INSTEAD OF INSERT ON c FOR EACH ROW EXECUTE FUNCTION put()""",
}


def test_copy_fills_each_kind_of_key(bound):
    db = bound.db
    copy_in(db, "t (x)", range(5))
    bound.assert_next(keys_of(db))
    assert db.rows("SELECT lastval(), currval('s')") == [(bound.last["s"],) * 2]

    for name, definition in TARGETS.items():
        db.execute(f"CREATE SCHEMA {name}_; SET search_path = {name}_, public; {definition}")
        bound.bind(f"{name}_.own")
        copy_in(db, "c (x)", range(5))
        bound.assert_next(keys_of(db, "c"), f"{name}_.own")


def test_copy_batches_its_rows(bound):
    """Only a batch is written with a multi-insert record, which is smaller."""
    def wal_of_copy(table):
        start = bound.db.value("SELECT pg_current_wal_insert_lsn()")
        copy_in(bound.db, f"{table} (x)", range(20000))
        return bound.db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])

    bound.db.execute("""
        CREATE TABLE served (id bigint DEFAULT nextval('s'), x integer);
        CREATE TABLE row_by_row (id bigint DEFAULT random(), x integer)""")
    assert wal_of_copy("served") * 2 < wal_of_copy("row_by_row")


@snowflake_kind
def test_the_default_option_is_served(bound):
    if bound.db.info.server_version < 160000:
        pytest.skip("COPY has the option DEFAULT from version 16")
    copy_in(bound.db, "t", ["D\t1", "D\t2"], "(DEFAULT 'D')")
    bound.assert_next(keys_of(bound.db))


@snowflake_kind
def test_copy_keeps_its_checks(bound):
    db = bound.db
    role = create_role(db, "loader")

    def refused(error, message, statement="t (x) FROM STDIN"):
        with acting_as(db, role), pytest.raises(error, match=message):
            with db.cursor().copy(f"COPY {statement}") as copy:
                copy.write("1\n")

    refused(errors.InsufficientPrivilege, "table t")
    db.execute(f"GRANT INSERT (x) ON t TO {role}")
    refused(errors.InsufficientPrivilege, "sequence s")
    db.execute(f"GRANT USAGE ON s TO {role}")
    refused(errors.InsufficientPrivilege, "table t", "t (id) FROM STDIN")
    refused(errors.InsufficientPrivilege, "file", "t (x) FROM '/dev/null'")
    refused(errors.InsufficientPrivilege, "program", "t (x) FROM PROGRAM 'true'")
    db.execute("SET default_transaction_read_only = on")
    refused(errors.ReadOnlySqlTransaction, "COPY FROM")
    db.execute("RESET default_transaction_read_only")
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    refused(errors.FeatureNotSupported, "row-level security")

    db.execute(f"ALTER TABLE t DISABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO {role}")
    with acting_as(db, role):
        copy_in(db, "t (x)", [1, 2, 3], "WHERE x <> 2")
    assert db.column("SELECT x FROM t ORDER BY id") == [1, 3]


@snowflake_kind
def test_an_identity_is_itself_again_in_triggers_and_after_a_failed_copy(bound):
    db = bound.db
    db.execute("""
        CREATE TABLE c (id bigint GENERATED ALWAYS AS IDENTITY, x integer);
        CREATE FUNCTION overrule() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE c SET id = 1; RETURN NULL; END'""")
    bound.bind("c_id_seq")
    with pytest.raises(errors.SyntaxError):
        copy_in(db, "c (x)", [1], "(NONSENSE)")
    with pytest.raises(errors.GeneratedAlways):
        db.execute("INSERT INTO c VALUES (1)")

    db.execute("CREATE TRIGGER overrule BEFORE INSERT ON c EXECUTE FUNCTION overrule()")
    with pytest.raises(errors.GeneratedAlways):
        copy_in(db, "c (x)", [1])


@snowflake_kind
def test_copy_is_served_when_the_table_is_invalidated_as_it_starts(bound):
    """COPY looks its encoding up before it compiles the defaults, so the lock holds it there."""
    db, other, gatekeeper = bound.db, bound.connect(), bound.connect()
    gatekeeper.execute("BEGIN; LOCK pg_conversion")
    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(copy_in, db, "t (x)", [1, 2], "(ENCODING 'LATIN1')")
        wait_for_lock(other, db, copying)
        other.execute("GRANT SELECT ON t TO PUBLIC")
        gatekeeper.execute("COMMIT")
        copying.result()
    bound.assert_next(keys_of(db))


def test_the_first_binding_waits_for_a_copy_that_waits_for_its_first_row(preloading_server,
                                                                         preloaded):
    binder, observer = (preloading_server.connect(preloaded.info.dbname) for _ in range(2))
    preloaded.execute("CREATE TABLE t (id bigserial, x integer)")
    may_send = threading.Event()

    def load():
        with preloaded.cursor().copy("COPY t (x) FROM STDIN") as copy:
            may_send.wait(60)
            copy.write("1\n")

    with ThreadPoolExecutor(2) as pool:
        loading = pool.submit(load)
        wait_until(lambda: observer.rows(
            "SELECT FROM pg_stat_progress_copy WHERE pid = %s", [preloaded.info.backend_pid]),
            "the COPY to start")
        binding = Blocked(preloading_server, binder, "SELECT snowflake_bind('t_id_seq')")
        may_send.set()
        loading.result()
        binding.result()
    assert keys_of(preloaded) == [1]


@snowflake_kind
def test_a_native_default_changes_lastval(bound):
    bound.db.execute("CREATE TABLE c (id bigserial, x integer); SELECT nextval('s')")
    copy_in(bound.db, "c (x)", [1, 2])
    assert bound.db.value("SELECT lastval()") == 2


@pytest.mark.parametrize("libraries", ["pg_snowflake,{}", "{},pg_snowflake"])
def test_other_libraries_see_every_statement(fleet, libraries):
    others = ["pg_stat_statements", "auto_explain", "pgaudit"]
    server = fleet.blank()
    folder = Path(server.run(bindir(server.pg_config) / "pg_config", "--pkglibdir").stdout.strip())
    if not all((folder / f"{library}.so").exists() for library in others):
        pytest.skip(f"this PostgreSQL lacks one of {', '.join(others)}")
    server.settings.update({
        "shared_preload_libraries": libraries.format(",".join(others)), "pgaudit.log": "all",
        "auto_explain.log_min_duration": 0, "auto_explain.log_verbose": "on"})
    db = server.init().start().connect()
    db.execute("""
        CREATE EXTENSION pg_snowflake; CREATE EXTENSION pg_stat_statements;
        CREATE EXTENSION pgaudit;
        CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY, x integer);
        CREATE PROCEDURE echo(INOUT id bigint) LANGUAGE sql AS 'SELECT id';
        SELECT snowflake_bind('t_id_seq')""")
    db.execute("INSERT INTO t (x) VALUES (1)")
    copy_in(db, "t (x)", [2, 3])
    db.execute("ALTER TABLE t ALTER id RESTART")
    ids = [*keys_of(db), db.value("CALL echo(nextval('t_id_seq'))")]
    assert [worker_id_of(value) for value in ids] == [1] * 4 and ids == sorted(ids)

    counted = dict(db.rows("SELECT split_part(query, ' ', 1), rows FROM pg_stat_statements "
                           "WHERE query ~ '^(INSERT INTO t|COPY t|CALL|ALTER TABLE t)'"))
    assert counted == {"INSERT": 1, "COPY": 2, "CALL": 0, "ALTER": 0}
    for logged in ["AUDIT: .*WRITE.*INSERT INTO t", "AUDIT: .*WRITE.*COPY t", "Insert on public.t"]:
        assert re.search(logged, server.log())


@snowflake_kind
def test_a_default_that_uses_its_value_twice_draws_once(bound):
    bound.db.execute("""
        CREATE FUNCTION twice(bigint) RETURNS bigint[] IMMUTABLE RETURN ARRAY[$1, $1];
        CREATE SEQUENCE n; CREATE TABLE c (id bigint[] DEFAULT twice(nextval('n')), x integer)""")
    copy_in(bound.db, "c (x)", [1, 2])
    assert keys_of(bound.db, "c") == [[1, 1], [2, 2]]
