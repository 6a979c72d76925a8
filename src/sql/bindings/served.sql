-- Bound sequences, part 1: the functions that stand in for PostgreSQL's in a plan.
--
-- No stored expression names a stand-in. Those with an argument of type internal cannot be called
-- from SQL.

CREATE FUNCTION snowflake_internal.currval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_currval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.currval(regclass) IS
    'the stand-in for currval(), which also knows bound sequences';

CREATE FUNCTION snowflake_internal.lastval() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_lastval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.lastval() IS
    'the stand-in for lastval(), which also knows bound sequences';

CREATE FUNCTION snowflake_internal.setval(regclass, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint) IS
    'the stand-in for setval(), which also knows bound sequences';

CREATE FUNCTION snowflake_internal.setval(regclass, bigint, boolean) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint, boolean) IS
    'the stand-in for setval(), which also knows bound sequences';

CREATE FUNCTION snowflake_internal.identity_nextval(regclass, internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_identity_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_internal.identity_nextval(regclass, internal) IS
    'the stand-in that gives an identity column its next value, with no check of privileges';

-- This function is declared STABLE, though it is not, so that COPY batches its rows. That is safe
-- because COPY evaluates a stable default for every row all the same.
CREATE FUNCTION snowflake_internal.copy_nextval(regclass, is_identity boolean, internal)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_copy_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.copy_nextval(regclass, boolean, internal) IS
    'the next value of a sequence, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.last_copy_default_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.last_copy_default_support(internal) IS
    'tells the library that COPY has compiled its defaults, and needs the served ones no longer';

CREATE FUNCTION snowflake_internal.last_copy_default(anyelement, internal) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default' LANGUAGE C VOLATILE
    SUPPORT snowflake_internal.last_copy_default_support;
COMMENT ON FUNCTION snowflake_internal.last_copy_default(anyelement, internal) IS
    'returns its argument; it wraps the last served default that COPY compiles';

-- This stand-in comes last, because the library takes it as the sign that all the others exist.
CREATE FUNCTION snowflake_internal.nextval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_nextval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.nextval(regclass) IS
    'the stand-in for nextval(), which also knows bound sequences';

-- This repeats a grant, because any change to a schema makes the connection plan again. A user's
-- event trigger may have been planned earlier in this script, without the functions above.
GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;

