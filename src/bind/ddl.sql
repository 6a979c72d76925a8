-- Following the commands that change what bindings depend on.

CREATE OR REPLACE FUNCTION keep_bound() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_keep_bound' LANGUAGE C;
COMMENT ON FUNCTION keep_bound IS
    'keeps sequences logged, and refuses a change that would unseal one';

CREATE EVENT TRIGGER snowflake_keep_bound ON ddl_command_end
    WHEN TAG IN ('ALTER SEQUENCE', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION keep_bound();
ALTER EVENT TRIGGER snowflake_keep_bound ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_keep_bound IS
    'keeps sequences logged, and native nextval() from sealed ones';
