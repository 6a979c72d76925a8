-- Privileges. This file comes last.

CREATE FUNCTION snowflake_internal.take_back_grants() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_take_back_grants' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.take_back_grants() IS
    'leaves other roles no privilege to change the ceiling or the attachments';

CREATE EVENT TRIGGER snowflake_take_back_grants ON ddl_command_end
    WHEN TAG IN ('GRANT', 'CREATE SCHEMA') EXECUTE FUNCTION snowflake_internal.take_back_grants();
ALTER EVENT TRIGGER snowflake_take_back_grants ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_take_back_grants IS 'guards the ceiling and the attachments';

-- None of these has more rights than its caller, and default privileges may have closed them.
-- This also fires the trigger, for what default privileges or release 1.0's users have granted.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_internal TO PUBLIC;

-- COPY needs these two grants, and on a server that preloads the library so does every nextval().
-- They are on a schema that is ours, so the role that has revoked them can grant them.
CREATE FUNCTION snowflake_internal.keep_stand_ins_open() RETURNS event_trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT has_schema_privilege('public', 'snowflake_internal', 'USAGE') OR EXISTS (
        SELECT FROM pg_proc
        WHERE proname IN ('nextval', 'currval', 'lastval', 'setval', 'identity_nextval',
                'copy_nextval', 'snowflake_twin', 'segment_twin', 'sharded_twin', 'dated_twin')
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
COMMENT ON FUNCTION snowflake_internal.keep_stand_ins_open() IS
    'gives back the privileges without which nextval() would fail';

CREATE EVENT TRIGGER snowflake_keep_stand_ins_open ON ddl_command_end
    WHEN TAG IN ('REVOKE') EXECUTE FUNCTION snowflake_internal.keep_stand_ins_open();
ALTER EVENT TRIGGER snowflake_keep_stand_ins_open ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_keep_stand_ins_open IS 'keeps sequences working for every role';
