-- Restoring the dumps of release 1.0.

CREATE FUNCTION snowflake_internal.accept_old_dump() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_accept_old_dump' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.accept_old_dump() IS
    'lets a dump''s statements succeed though they name objects that only release 1.0 had';

CREATE EVENT TRIGGER snowflake_accept_old_dump ON ddl_command_start
    WHEN TAG IN ('ALTER TABLE', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION snowflake_internal.accept_old_dump();
ALTER EVENT TRIGGER snowflake_accept_old_dump ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_accept_old_dump IS 'lets the dumps of release 1.0 restore';

