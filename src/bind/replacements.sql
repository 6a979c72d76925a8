-- The functions that replace PostgreSQL's in a plan.
--
-- No stored expression names a replacement. Those with an argument of type internal cannot be
-- called from SQL. Those that share a name with one of pg_catalog's are written with their schema.

CREATE OR REPLACE FUNCTION snowflake_internal.currval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_currval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.currval(regclass) IS
    'the replacement for currval(), which also knows bound sequences';

CREATE OR REPLACE FUNCTION snowflake_internal.lastval() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_lastval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.lastval() IS
    'the replacement for lastval(), which also knows bound sequences';

CREATE OR REPLACE FUNCTION snowflake_internal.setval(regclass, bigint) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint) IS
    'the replacement for setval(), which also knows bound sequences';

CREATE OR REPLACE FUNCTION snowflake_internal.setval(regclass, bigint, boolean) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_setval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.setval(regclass, bigint, boolean) IS
    'the replacement for setval(), which also knows bound sequences';

CREATE OR REPLACE FUNCTION identity_nextval(regclass, internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_identity_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION identity_nextval IS
    'the replacement that gives an identity column its next value, with no check of privileges';

-- This function is declared STABLE, though it is not, so that COPY batches its rows. That is safe
-- because COPY evaluates a stable default for every row all the same.
CREATE OR REPLACE FUNCTION copy_nextval(regclass, is_identity boolean, internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_copy_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION copy_nextval IS
    'the next value of a sequence, in a default that COPY evaluates';

CREATE OR REPLACE FUNCTION last_copy_default_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION last_copy_default_support IS
    'tells the library that COPY has compiled its defaults, and needs the served ones no longer';

CREATE OR REPLACE FUNCTION last_copy_default(anyelement, internal) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'pg_snowflake_last_copy_default' LANGUAGE C VOLATILE
    SUPPORT last_copy_default_support;
COMMENT ON FUNCTION last_copy_default IS
    'returns its argument; it wraps the last served default that COPY compiles';

-- This replacement comes last, because the library takes it as the sign that all the others exist.
CREATE OR REPLACE FUNCTION snowflake_internal.nextval(regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_served_nextval' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.nextval(regclass) IS
    'the replacement for nextval(), which also knows bound sequences';

-- A user's event trigger may have been planned earlier in this script, without the functions above.
DISCARD PLANS;

-- COPY needs the use of snowflake_internal and of its functions, and on a server that preloads the
-- library so does every nextval(). The trigger needs no rights of its own: a role that could revoke
-- those privileges can also grant them.
CREATE OR REPLACE FUNCTION keep_replacements_open() RETURNS event_trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT has_schema_privilege('public', 'snowflake_internal', 'USAGE') OR EXISTS (
        SELECT FROM pg_proc
        WHERE proname IN ('nextval', 'currval', 'lastval', 'setval', 'identity_nextval',
                'copy_nextval', 'snowflake_for_copy', 'segment_for_copy', 'sharded_for_copy',
                'dated_for_copy')
            AND pronamespace = 'snowflake_internal'::regnamespace
            AND NOT has_function_privilege('public', oid, 'EXECUTE'))
    THEN
        GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_internal TO PUBLIC;
        RAISE NOTICE 'PUBLIC keeps the use of schema snowflake_internal and its functions' USING
            DETAIL = 'Inserts need them, and none has more rights than its caller.';
    END IF;
END
$$;
COMMENT ON FUNCTION keep_replacements_open IS
    'gives PUBLIC back the privileges without which nextval() and COPY would fail';

CREATE EVENT TRIGGER snowflake_keep_stand_ins_open ON ddl_command_end
    WHEN TAG IN ('REVOKE') EXECUTE FUNCTION keep_replacements_open();
ALTER EVENT TRIGGER snowflake_keep_stand_ins_open ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_keep_stand_ins_open IS
    'keeps sequences working for every role';
