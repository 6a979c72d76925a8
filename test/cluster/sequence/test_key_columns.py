"""Which columns use a sequence is the same from either end."""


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
