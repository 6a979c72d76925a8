-- Dated serials. generators.sql explains the twin and the support function.

CREATE FUNCTION snowflake_internal.dated_twin(regclass, text, integer, text, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_segment_dated' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.dated_twin(regclass, text, integer, text, oid, internal) IS
    'the next dated serial of a sequence, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.dated_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_dated_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.dated_support(internal) IS
    'lets COPY batch rows under a dated serial';

CREATE FUNCTION @extschema@.segment_dated(
    seq regclass, period text DEFAULT 'day', digits integer DEFAULT 6, zone text DEFAULT 'UTC'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_dated' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT snowflake_internal.dated_support;
COMMENT ON FUNCTION @extschema@.segment_dated(regclass, text, integer, text) IS
    'the date of the current period, followed by a count that starts at 1 in each period';
