-- Drawing from sequences through the shared cache.

CREATE SEQUENCE segment_shared;
GRANT USAGE, SELECT ON segment_shared TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('segment_shared', '');
COMMENT ON SEQUENCE segment_shared IS 'what segment_nextval() draws from when given no sequence';

CREATE FUNCTION segment_nextval(seq regclass DEFAULT 'segment_shared') RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION segment_nextval(regclass) IS
    'the next value of a sequence, from the shared cache';

CREATE FUNCTION segment_id(seq regclass DEFAULT 'segment_shared') RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION segment_id(regclass) IS
    'segment_nextval(), under a name that ORMs do not take for a serial column''s default';

CREATE FUNCTION segment_ids(seq regclass, n bigint) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_ids' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION segment_ids(regclass, bigint) IS 'the next n values of a sequence';

CREATE FUNCTION segment_reserve(seq regclass, n bigint, OUT first bigint, OUT last bigint)
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_reserve' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION segment_reserve(regclass, bigint) IS
    'one durable block of n consecutive values, for an application to hand out';

CREATE FUNCTION segment_currval(seq regclass DEFAULT 'segment_shared') RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_currval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION segment_currval(regclass) IS
    'the last value of a sequence drawn in this transaction';

