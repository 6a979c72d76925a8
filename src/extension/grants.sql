-- The end of every script.

CREATE OR REPLACE FUNCTION take_back_grants() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_take_back_grants' LANGUAGE C;
COMMENT ON FUNCTION take_back_grants IS
    'revokes from other roles any privilege to change the ceiling or the attachments';

CREATE EVENT TRIGGER snowflake_take_back_grants ON ddl_command_end
    WHEN TAG IN ('GRANT', 'CREATE SCHEMA') EXECUTE FUNCTION take_back_grants();
ALTER EVENT TRIGGER snowflake_take_back_grants ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_take_back_grants IS
    'keeps other roles from changing the ceiling and the attachments';

CREATE OR REPLACE FUNCTION guard_own_objects() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_guard_own_objects' LANGUAGE C;
COMMENT ON FUNCTION guard_own_objects IS
    'keeps the extension''s objects from ordinary owners, and notes privileges before a grant';

CREATE EVENT TRIGGER snowflake_guard_own_objects ON ddl_command_start
    WHEN TAG IN ('GRANT', 'CREATE SCHEMA', 'ALTER SEQUENCE', 'ALTER TABLE', 'ALTER VIEW',
        'ALTER FUNCTION', 'ALTER PROCEDURE', 'ALTER ROUTINE', 'ALTER SCHEMA', 'ALTER TYPE')
    EXECUTE FUNCTION guard_own_objects();
ALTER EVENT TRIGGER snowflake_guard_own_objects ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_guard_own_objects IS
    'keeps scripts for all of a schema''s objects from giving away the extension''s';

-- Default privileges may have closed the internal functions that this script has made. Opening them
-- is safe, since each runs with its caller's rights. The GRANT also fires the trigger above, which
-- takes back what default privileges or the users of release 1.0 have granted on the ceiling and
-- the attachments.
DO $$
BEGIN
    EXECUTE coalesce((
        SELECT 'GRANT EXECUTE ON FUNCTION ' || string_agg(oid::regprocedure::text, ', ')
            || ' TO PUBLIC'
        FROM pg_proc WHERE pronamespace = 'snowflake_internal'::regnamespace
            AND oid <> ALL (current_setting('snowflake_script.old_functions')::oid[])), '');
END
$$;
