-- The sequences that a logical subscription synchronizes, from PostgreSQL 19 on.

CREATE OR REPLACE FUNCTION synchronize_sequences() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_synchronize_sequences' LANGUAGE C;
COMMENT ON FUNCTION synchronize_sequences IS 'moves the generators past those of a publisher';

CREATE EVENT TRIGGER snowflake_synchronize_sequences ON ddl_command_end
    WHEN TAG IN ('CREATE SUBSCRIPTION', 'ALTER SUBSCRIPTION')
    EXECUTE FUNCTION synchronize_sequences();
ALTER EVENT TRIGGER snowflake_synchronize_sequences ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_synchronize_sequences IS
    'keeps a subscription from taking a generator back';
