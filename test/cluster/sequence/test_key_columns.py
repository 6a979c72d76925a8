"""Which columns use a sequence is the same from either end, and which keys they hold."""

import psycopg
import pytest

from shards import unique
from waiting import start_waiting


def test_a_column_uses_the_sequences_that_it_owns_or_that_its_default_names(db):
    db.execute("""
        CREATE SEQUENCE s; CREATE SEQUENCE typed;
        CREATE DOMAIN d AS bigint DEFAULT nextval('typed');
        CREATE TABLE t (serial bigserial, identity int GENERATED ALWAYS AS IDENTITY,
            named text DEFAULT nextval('s') || '-' || nextval('typed'), by_domain d,
            overridden d DEFAULT 0, owner bigint DEFAULT nextval('s'),
            dropped int DEFAULT nextval('s'),
            generated oid GENERATED ALWAYS AS ('s'::regclass::oid) STORED, plain int UNIQUE);
        ALTER TABLE t DROP dropped;
        CREATE SEQUENCE owned OWNED BY t.owner;
        CREATE VIEW v AS SELECT by_domain FROM t""")
    expected = [
        ("owned", "owner"), ("s", "named"), ("s", "owner"), ("t_identity_seq", "identity"),
        ("t_serial_seq", "serial"), ("typed", "by_domain"), ("typed", "named")]
    assert sorted(db.rows("""
        SELECT seqrelid::regclass::text, col
        FROM pg_sequence, snowflake_internal.columns_using('pg_class', seqrelid)""")) == expected
    assert sorted(db.rows("""
        SELECT seq::text, attname, string_agg(link::text, '' ORDER BY link)
        FROM pg_attribute, snowflake_internal.column_sequences(attrelid, attname)
        WHERE attrelid = 't'::regclass GROUP BY 1, 2""")) == [
        (*pair, links) for pair, links in zip(expected, ["a", "n", "n", "i", "an", "n", "n"])]


@pytest.mark.parametrize("key_type", ["smallint", "integer", "bigint", "numeric"])
@pytest.mark.parametrize("indexes", [
    "CREATE INDEX ON t (id)",
    "CREATE INDEX ON t (id DESC, part)",
    "CREATE INDEX ON t (id NULLS FIRST)",
    "CREATE INDEX ON t (id) WHERE id < 5",
    "CREATE INDEX ON low (id)",
])
def test_the_highest_key_may_lie_in_any_partition(db, key_type, indexes):
    db.execute(f"""
        CREATE SEQUENCE s;
        CREATE TABLE t (part int, id {key_type} DEFAULT nextval('s')) PARTITION BY LIST (part);
        CREATE TABLE low PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE middle PARTITION OF t DEFAULT PARTITION BY LIST (part);
        CREATE TABLE high (id {key_type}, part int);
        ALTER TABLE middle ATTACH PARTITION high DEFAULT;
        {indexes}""")
    assert db.value("SELECT segment_highest_key('s')") is None
    db.execute("""
        INSERT INTO t VALUES (1, 3), (2, -1), (2, NULL);
        INSERT INTO t SELECT 2, generate_series(7, 2000);
        DELETE FROM t WHERE id > 7""")
    assert db.value("SELECT segment_highest_key('s')") == 7


def test_the_highest_key_is_read_with_the_callers_rights(db):
    role = unique("reader")
    db.execute(f"""
        CREATE ROLE {role};
        CREATE TABLE t (id bigserial PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE open PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE closed PARTITION OF t DEFAULT;
        ALTER TABLE closed ALTER id DROP DEFAULT;
        INSERT INTO t VALUES (5), (50);
        GRANT SELECT ON open, t_id_seq TO {role}""")

    def highest_key():
        with db.transaction():
            db.execute(f"SET LOCAL ROLE {role}")
            return db.value("SELECT segment_highest_key('t_id_seq')")

    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="denied for table t"):
        highest_key()
    db.execute(f"GRANT SELECT ON t TO {role}")
    assert highest_key() == 50
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="row-level security"):
        highest_key()


def test_the_highest_key_may_lie_in_a_partition_that_leaves_meanwhile(shared_server, db, pool):
    db.execute("""
        CREATE SEQUENCE s;
        CREATE TABLE leaf (id bigint DEFAULT nextval('s'));
        CREATE TABLE t (id bigint) PARTITION BY RANGE (id);
        CREATE TABLE middle PARTITION OF t DEFAULT PARTITION BY RANGE (id);
        ALTER TABLE middle ALTER id SET DEFAULT nextval('s');
        ALTER TABLE middle ATTACH PARTITION leaf DEFAULT;
        INSERT INTO t VALUES (77)""")
    detacher, searcher = (shared_server.connect(db.info.dbname) for _ in range(2))
    with detacher.transaction():
        detacher.execute("ALTER TABLE middle DETACH PARTITION leaf")
        search = start_waiting(pool, db, searcher, "SELECT segment_highest_key('s')")
    assert search.result() == [77]
