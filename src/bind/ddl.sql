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
    'keeps sequences logged, and keeps a bound one from giving native values';

CREATE OR REPLACE FUNCTION check_rewrite() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_check_rewrite' LANGUAGE C;
COMMENT ON FUNCTION check_rewrite IS 'refuses a statement that would break a bound key';

CREATE EVENT TRIGGER snowflake_check_rewrite ON table_rewrite EXECUTE FUNCTION check_rewrite();
ALTER EVENT TRIGGER snowflake_check_rewrite ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_check_rewrite IS
    'refuses to narrow a bound key before its table is rewritten';

CREATE OR REPLACE FUNCTION expect_drop() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_expect_drop' LANGUAGE C;
COMMENT ON FUNCTION expect_drop IS 'gets the library ready for a command that may drop it';

CREATE EVENT TRIGGER snowflake_expect_drop ON ddl_command_start
    WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP LANGUAGE', 'DROP OWNED')
    EXECUTE FUNCTION expect_drop();
ALTER EVENT TRIGGER snowflake_expect_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_expect_drop IS
    'keeps the extension from being dropped under bound sequences';
