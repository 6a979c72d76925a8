-- Ranges from remote stores.

CREATE FUNCTION segment_store_validator(text[], oid) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_store_validator' LANGUAGE C STRICT;
COMMENT ON FUNCTION segment_store_validator(text[], oid) IS 'checks the options of segment_store';

CREATE FOREIGN DATA WRAPPER segment_store VALIDATOR segment_store_validator;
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

CREATE FUNCTION segment_attach(seq regclass, key text, servers name[], stripe bigint DEFAULT 1000)
    RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_attach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION segment_attach(regclass, text, name[], bigint) IS
    'makes a sequence draw its ranges from remote stores';

CREATE FUNCTION segment_detach(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_detach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION segment_detach(regclass) IS
    'makes an attached sequence local again, above every value that it has received';

CREATE FUNCTION segment_repark(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_repark' LANGUAGE C VOLATILE;
REVOKE ALL ON FUNCTION segment_repark(regclass) FROM PUBLIC;
COMMENT ON FUNCTION segment_repark(regclass) IS
    'parks an attached sequence again after RESTART, so that native nextval() fails on it';

