-- Restoring the dumps of earlier releases.

CREATE OR REPLACE FUNCTION accept_old_dump() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_accept_old_dump' LANGUAGE C;
COMMENT ON FUNCTION accept_old_dump IS
    'lets a dump''s statements succeed though they name objects that only an earlier release had';

CREATE EVENT TRIGGER snowflake_accept_old_dump ON ddl_command_start
    WHEN TAG IN ('ALTER TABLE', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION accept_old_dump();
ALTER EVENT TRIGGER snowflake_accept_old_dump ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_accept_old_dump IS 'lets old dumps restore';
