CREATE FOREIGN DATA WRAPPER segment_store VALIDATOR @extschema@.segment_store_validator;
COMMENT ON FOREIGN DATA WRAPPER segment_store IS
    'a PostgreSQL, Redis, etcd or ZooKeeper service that gives out ranges';

CREATE TABLE snowflake_internal.segment_attachment (
    seq regclass PRIMARY KEY,
    key text NOT NULL,
    servers name[] NOT NULL,
    stripe bigint NOT NULL
);
GRANT SELECT ON snowflake_internal.segment_attachment TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump(
    'snowflake_internal.segment_attachment',
    'WHERE seq::pg_catalog.oid IN (SELECT seqrelid FROM pg_catalog.pg_sequence)');
COMMENT ON TABLE snowflake_internal.segment_attachment IS
    'the sequences that draw from remote stores';
