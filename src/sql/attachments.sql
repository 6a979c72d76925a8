-- What keeps attachments and their sequences in step.
--
-- An attached sequence is "parked": its increment is the greatest bigint, so that native
-- nextval() fails on it instead of giving a value that another server may hold.

CREATE OR REPLACE FUNCTION @extschema@.segment_highest_key(seq regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_highest_key' LANGUAGE C VOLATILE STRICT
    SET search_path = pg_catalog, pg_temp SET row_security = off;
COMMENT ON FUNCTION @extschema@.segment_highest_key(regclass) IS
    'the highest value in the columns that own a sequence or have it in their default';

-- Dumps name this function, in the triggers of the application's tables.
CREATE OR REPLACE FUNCTION @extschema@.segment_repark_truncated() RETURNS trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_repark_truncated' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.segment_repark_truncated() IS
    'keeps a table''s attached sequences parked after TRUNCATE ... RESTART IDENTITY';

CREATE FUNCTION snowflake_internal.park() RETURNS trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_park' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.park() IS
    'parks a sequence whose attachment is restored or replicated, so that native nextval() fails';

CREATE TRIGGER park AFTER INSERT OR UPDATE ON snowflake_internal.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION snowflake_internal.park();
ALTER TABLE snowflake_internal.segment_attachment ENABLE ALWAYS TRIGGER park;
COMMENT ON TRIGGER park ON snowflake_internal.segment_attachment IS
    'parks the sequence of an attachment that is restored or replicated';

CREATE FUNCTION snowflake_internal.keep_parked() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_keep_parked' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.keep_parked() IS
    'refuses a change that would let native nextval() draw from an attached sequence';

CREATE EVENT TRIGGER segment_keep_parked ON ddl_command_end
    WHEN TAG IN ('ALTER SEQUENCE', 'ALTER TABLE') EXECUTE FUNCTION snowflake_internal.keep_parked();
ALTER EVENT TRIGGER segment_keep_parked ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_keep_parked IS
    'keeps native nextval() from attached sequences';

CREATE FUNCTION snowflake_internal.forget_dropped() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_forget_dropped' LANGUAGE C;
COMMENT ON FUNCTION snowflake_internal.forget_dropped() IS
    'removes the attachments of dropped sequences';

CREATE EVENT TRIGGER segment_forget_dropped ON sql_drop
    EXECUTE FUNCTION snowflake_internal.forget_dropped();
ALTER EVENT TRIGGER segment_forget_dropped ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_forget_dropped IS 'removes the attachments of dropped sequences';

