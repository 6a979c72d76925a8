-- A sequence that is created after a takeover need not skip. That can be told only if the takeover
-- was noticed first.
CREATE OR REPLACE FUNCTION look_for_takeover() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_look_for_takeover' LANGUAGE C;
COMMENT ON FUNCTION look_for_takeover IS 'notices a failover, a restore or a copy of this server';

CREATE EVENT TRIGGER snowflake_look_for_takeover ON ddl_command_start
    WHEN TAG IN ('CREATE SEQUENCE', 'CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
    EXECUTE FUNCTION look_for_takeover();
ALTER EVENT TRIGGER snowflake_look_for_takeover ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER snowflake_look_for_takeover IS
    'tells new sequences from those that an old server may have used';
