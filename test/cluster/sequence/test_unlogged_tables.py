"""A sequence whose values pg_snowflake gives stays logged when its table is not."""

import pytest
from psycopg import errors

from shards import unique


def is_logged(db, seq="s"):
    return db.value("SELECT relpersistence = 'p' FROM pg_class WHERE oid = %s::regclass", [seq])


def need_unlogged_sequences(db):
    if db.info.server_version < 150000:
        pytest.skip("unlogged sequences came with PostgreSQL 15")


def assert_stays_logged(db):
    db.execute("ALTER TABLE t SET UNLOGGED")
    assert is_logged(db) and not is_logged(db, "t")
    for kind in "SEQUENCE", "TABLE":
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="must stay logged"):
            db.execute(f"ALTER {kind} s SET UNLOGGED")


def test_a_bound_sequence_stays_logged(bound):
    db = bound.db
    need_unlogged_sequences(db)
    assert_stays_logged(db)
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > bound.last["s"]

    db.execute("CREATE UNLOGGED TABLE born (id bigint GENERATED ALWAYS AS IDENTITY)")
    bound.bind("born_id_seq")
    assert is_logged(db, "born_id_seq")


def test_an_attached_sequence_stays_logged_without_a_binding(db, stores):
    need_unlogged_sequences(db)
    db.execute(f"""
        CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store
            OPTIONS (url '{stores("postgresql").url}');
        CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s));
        SELECT segment_attach('s', '{unique("key")}', '{{tickets}}')""")
    assert_stays_logged(db)
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        db.execute("SELECT nextval('s')")


def test_a_segment_function_in_a_default_keeps_its_sequence_logged(db):
    need_unlogged_sequences(db)
    for function in "segment_nextval", "segment_id", "segment_dated":
        db.execute(f"""
            CREATE SEQUENCE s; CREATE TABLE t (id bigint DEFAULT {function}('s'), native serial);
            ALTER SEQUENCE s OWNED BY t.id""")
        before = db.value("INSERT INTO t DEFAULT VALUES RETURNING id")
        assert_stays_logged(db)
        assert not is_logged(db, "t_native_seq")
        assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > before
        db.execute("DROP TABLE t")

    db.execute("CREATE UNLOGGED TABLE t (id bigserial)")
    db.execute("ALTER TABLE t ALTER id SET DEFAULT segment_id('t_id_seq')")
    assert is_logged(db, "t_id_seq")


def test_a_strangers_default_does_not_keep_a_sequence_logged(db):
    need_unlogged_sequences(db)
    db.execute("""
        BEGIN; CREATE ROLE unlogging_stranger; CREATE SEQUENCE s;
        CREATE TABLE t (id bigint DEFAULT segment_id('s'));
        ALTER TABLE t OWNER TO unlogging_stranger; ALTER SEQUENCE s SET UNLOGGED""")
    assert not is_logged(db)


def test_bind_new_binds_the_serial_of_an_unlogged_table(preloaded):
    preloaded.execute("SET pg_snowflake.bind_new = snowflake")
    preloaded.execute("CREATE UNLOGGED TABLE t (id bigserial PRIMARY KEY)")
    assert is_logged(preloaded, "t_id_seq")
    assert preloaded.value("INSERT INTO t DEFAULT VALUES RETURNING id") > 2**53


def test_dumps_with_unlogged_tables_restore(preloading_server, preloaded):
    db, server = preloaded, preloading_server
    need_unlogged_sequences(db)
    # The event triggers are off while this makes what release 1.1 allowed.
    db.execute("""
        CREATE TABLE old (id bigserial, n bigint GENERATED ALWAYS AS IDENTITY);
        CREATE SEQUENCE loose;
        SELECT segment_bind('old_id_seq'), segment_bind('old_n_seq'), segment_bind('loose');
        ALTER EVENT TRIGGER snowflake_keep_bound DISABLE;
        ALTER TABLE old SET UNLOGGED; ALTER SEQUENCE loose SET UNLOGGED;
        ALTER EVENT TRIGGER snowflake_keep_bound ENABLE ALWAYS;
        CREATE UNLOGGED TABLE new (id bigint GENERATED ALWAYS AS IDENTITY);
        SELECT snowflake_bind('new_id_seq')""")
    dump = server.run("pg_dump", db.info.dbname).stdout
    db.execute("CREATE DATABASE unlogged_restored")
    server.run_script(dump, "unlogged_restored")
    with server.connect("unlogged_restored") as restored:
        assert all(is_logged(restored, seq) for seq in ["old_id_seq", "old_n_seq", "new_id_seq"])
        assert restored.value("SELECT count(*) FROM pg_seclabel") == 4
    db.execute("DROP DATABASE unlogged_restored")
