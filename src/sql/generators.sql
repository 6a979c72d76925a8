-- What the planner and COPY know about the generators.

-- These functions can run in a parallel query, but only in its leader, which is the process that
-- remembers the last values.
ALTER FUNCTION @extschema@.snowflake_ids(bigint, @extschema@.snowflake_layout) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.snowflake_currval() PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_ids(regclass, bigint) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_reserve(regclass, bigint) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_currval(regclass) PARALLEL RESTRICTED;

-- COPY inserts row by row under a volatile default. So for COPY a generator's support function
-- replaces the call by one to its "twin": the same generator, declared STABLE though it is not.
-- That is safe because COPY evaluates a default for every row, and because the last argument keeps
-- SQL from calling a twin. See src/server/copy_batching.h.

CREATE FUNCTION snowflake_internal.snowflake_twin(@extschema@.snowflake_layout, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.snowflake_twin(@extschema@.snowflake_layout, oid, internal)
    IS 'a new Snowflake ID, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.segment_twin(regclass, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_segment_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.segment_twin(regclass, oid, internal)
    IS 'the next value of a sequence from the shared cache, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.snowflake_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.snowflake_support(internal) IS
    'lets COPY batch rows under a Snowflake default';

CREATE FUNCTION snowflake_internal.segment_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.segment_support(internal) IS
    'lets COPY batch rows under a segment default';

ALTER FUNCTION @extschema@.snowflake_nextval(@extschema@.snowflake_layout)
    PARALLEL RESTRICTED SUPPORT snowflake_internal.snowflake_support;
ALTER FUNCTION @extschema@.snowflake_id(@extschema@.snowflake_layout)
    PARALLEL RESTRICTED SUPPORT snowflake_internal.snowflake_support;
ALTER FUNCTION @extschema@.segment_nextval(regclass)
    PARALLEL RESTRICTED SUPPORT snowflake_internal.segment_support;
ALTER FUNCTION @extschema@.segment_id(regclass)
    PARALLEL RESTRICTED SUPPORT snowflake_internal.segment_support;

