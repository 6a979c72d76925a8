-- Drawing from sequences through the shared cache. snowflake/snowflake.sql explains PARALLEL
-- RESTRICTED, the support functions and *_for_copy().

CREATE OR REPLACE FUNCTION segment_for_copy(regclass, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION segment_for_copy IS
    'the next value of a sequence from the shared cache, in a default that COPY evaluates';

CREATE OR REPLACE FUNCTION segment_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION segment_support IS 'lets COPY batch rows under a segment default';

CREATE OR REPLACE FUNCTION @extschema@.segment_nextval(
    seq regclass DEFAULT '@extschema@.segment_shared'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT segment_support;
COMMENT ON FUNCTION @extschema@.segment_nextval(regclass) IS
    'the next value of a sequence, from the shared cache';
COMMENT ON SEQUENCE @extschema@.segment_shared IS
    'the sequence that segment_nextval() uses when given none';

CREATE OR REPLACE FUNCTION @extschema@.segment_id(seq regclass DEFAULT '@extschema@.segment_shared')
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT segment_support;
COMMENT ON FUNCTION @extschema@.segment_id(regclass) IS
    'segment_nextval(), under a name that ORMs do not take for a serial column''s default';

CREATE OR REPLACE FUNCTION @extschema@.segment_ids(seq regclass, n bigint) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_ids' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.segment_ids(regclass, bigint) IS 'the next n values of a sequence';

CREATE OR REPLACE FUNCTION @extschema@.segment_reserve(
    seq regclass, n bigint, OUT first bigint, OUT last bigint
) AS 'MODULE_PATHNAME', 'pg_snowflake_segment_reserve' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.segment_reserve(regclass, bigint) IS
    'one durable block of n consecutive values, for an application to hand out';

CREATE OR REPLACE FUNCTION @extschema@.segment_currval(
    seq regclass DEFAULT '@extschema@.segment_shared'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_currval' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.segment_currval(regclass) IS
    'the last value that this transaction has taken from a sequence';

CREATE OR REPLACE FUNCTION dated_for_copy(regclass, text, integer, text, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_segment_dated' LANGUAGE C STABLE;
COMMENT ON FUNCTION dated_for_copy IS
    'the next dated serial of a sequence, in a default that COPY evaluates';

CREATE OR REPLACE FUNCTION dated_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_dated_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION dated_support IS 'lets COPY batch rows under a dated serial';

CREATE OR REPLACE FUNCTION @extschema@.segment_dated(
    seq regclass, period text DEFAULT 'day', digits integer DEFAULT 6, zone text DEFAULT 'UTC'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_dated' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT dated_support;
COMMENT ON FUNCTION @extschema@.segment_dated(regclass, text, integer, text) IS
    'the date of the current period, followed by a count that starts at 1 in each period';

CREATE OR REPLACE FUNCTION free_dropped() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_free_dropped' LANGUAGE C;
COMMENT ON FUNCTION free_dropped IS 'frees the cache''s entries for dropped sequences';

CREATE EVENT TRIGGER segment_free_dropped ON sql_drop
    EXECUTE FUNCTION free_dropped();
ALTER EVENT TRIGGER segment_free_dropped ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_free_dropped IS 'removes dropped sequences from the shared cache';
