-- Privileges. This file comes last.

CREATE FUNCTION snowflake_internal.take_back_grants() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_take_back_grants' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.take_back_grants() IS
    'revokes from other roles any privilege to change the ceiling or the attachments';

CREATE EVENT TRIGGER snowflake_take_back_grants ON ddl_command_end
    WHEN TAG IN ('GRANT', 'CREATE SCHEMA') EXECUTE FUNCTION snowflake_internal.take_back_grants();
ALTER EVENT TRIGGER snowflake_take_back_grants ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_take_back_grants IS
    'keeps other roles from changing the ceiling and the attachments';

-- Default privileges may have closed these functions. Opening them is safe, since each runs with
-- its caller's rights. The GRANT also fires the trigger above, which takes back what default
-- privileges or the users of release 1.0 have granted on the ceiling and the attachments.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_internal TO PUBLIC;

-- COPY needs the use of snowflake_internal and of its functions, and on a server that preloads the
-- library so does every nextval(). The trigger needs no rights of its own: a role that could revoke
-- those privileges can also grant them.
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
    'gives PUBLIC back the privileges without which nextval() and COPY would fail';

CREATE EVENT TRIGGER snowflake_keep_stand_ins_open ON ddl_command_end
    WHEN TAG IN ('REVOKE') EXECUTE FUNCTION snowflake_internal.keep_stand_ins_open();
ALTER EVENT TRIGGER snowflake_keep_stand_ins_open ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_keep_stand_ins_open IS 'keeps sequences working for every role';
