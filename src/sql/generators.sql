-- What the planner and COPY know about the generators.

-- A parallel query's leader can draw, and keeps the last values.
ALTER FUNCTION @extschema@.snowflake_ids(bigint, @extschema@.snowflake_layout) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.snowflake_currval() PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_ids(regclass, bigint) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_reserve(regclass, bigint) PARALLEL RESTRICTED;
ALTER FUNCTION @extschema@.segment_currval(regclass) PARALLEL RESTRICTED;

-- These two are not stable. They stand in only where each row calls them all the same, and their
-- last argument keeps them out of SQL's reach. See src/server/copy_batching.h.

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

