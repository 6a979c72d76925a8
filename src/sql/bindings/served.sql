-- Bound sequences, part 1: the functions that stand in for PostgreSQL's in a plan.
--
-- No stored expression names them. An argument of type internal keeps one out of SQL's reach.

CREATE FUNCTION snowflake_internal.currval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_currval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.currval(regclass) IS 'currval(), for bound sequences too';

CREATE FUNCTION snowflake_internal.lastval() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_lastval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.lastval() IS 'lastval(), for bound sequences too';

CREATE FUNCTION snowflake_internal.setval(regclass, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint) IS
    'setval(), for bound sequences too';

CREATE FUNCTION snowflake_internal.setval(regclass, bigint, boolean) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint, boolean) IS
    'setval(), for bound sequences too';

CREATE FUNCTION snowflake_internal.identity_nextval(regclass, internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_identity_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_internal.identity_nextval(regclass, internal) IS
    'the next value of an identity column, which needs no privilege';

-- It is not stable. But COPY calls it for every row all the same, and then batches the rows.
CREATE FUNCTION snowflake_internal.copy_nextval(regclass, is_identity boolean, internal)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_copy_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.copy_nextval(regclass, boolean, internal) IS
    'the next value of a sequence, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.last_copy_default_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.last_copy_default_support(internal) IS
    'notes that COPY has compiled its defaults';

CREATE FUNCTION snowflake_internal.last_copy_default(anyelement, internal) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default' LANGUAGE C VOLATILE
    SUPPORT snowflake_internal.last_copy_default_support;
COMMENT ON FUNCTION snowflake_internal.last_copy_default(anyelement, internal) IS
    'marks the last default that COPY compiles';

-- This one comes last, because the library takes it as the sign that all are there.
CREATE FUNCTION snowflake_internal.nextval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_nextval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.nextval(regclass) IS 'nextval(), for bound sequences too';

-- This repeats a grant, because any change to a schema makes the connection plan again. A user's
-- event trigger may have been planned earlier in this script, without the functions above.
GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;

