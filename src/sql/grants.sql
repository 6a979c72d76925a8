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
