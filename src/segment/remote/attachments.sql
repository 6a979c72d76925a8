-- What keeps attachments and their sequences in step.
--
-- An attached sequence is "parked": its increment is the greatest bigint, so that native
-- nextval() fails on it instead of giving a value that another server may hold.

-- Dumps name this function, in the triggers of the application's tables.
CREATE OR REPLACE FUNCTION @extschema@.segment_repark_truncated() RETURNS trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_repark_truncated' LANGUAGE C;
COMMENT ON FUNCTION @extschema@.segment_repark_truncated() IS
    'keeps native nextval() failing on attached sequences after TRUNCATE ... RESTART IDENTITY';

CREATE OR REPLACE FUNCTION park() RETURNS trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_park' LANGUAGE C;
COMMENT ON FUNCTION park IS
    'parks a sequence whose attachment is restored or replicated, so that native nextval() fails';

CREATE OR REPLACE TRIGGER park AFTER INSERT OR UPDATE ON snowflake_internal.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION park();
ALTER TABLE snowflake_internal.segment_attachment ENABLE ALWAYS TRIGGER park;
COMMENT ON TRIGGER park ON snowflake_internal.segment_attachment IS
    'parks the sequence of an attachment that is restored or replicated';

CREATE OR REPLACE FUNCTION keep_parked() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_keep_parked' LANGUAGE C;
COMMENT ON FUNCTION keep_parked IS
    'refuses a change that would let native nextval() draw from an attached sequence';

CREATE EVENT TRIGGER segment_keep_parked ON ddl_command_end
    WHEN TAG IN ('ALTER SEQUENCE', 'ALTER TABLE') EXECUTE FUNCTION keep_parked();
ALTER EVENT TRIGGER segment_keep_parked ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_keep_parked IS
    'keeps native nextval() from attached sequences';

CREATE OR REPLACE FUNCTION forget_dropped() RETURNS event_trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_forget_dropped' LANGUAGE C;
COMMENT ON FUNCTION forget_dropped IS 'removes the attachments of dropped sequences';

CREATE EVENT TRIGGER segment_forget_dropped ON sql_drop
    EXECUTE FUNCTION forget_dropped();
ALTER EVENT TRIGGER segment_forget_dropped ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_forget_dropped IS 'removes the attachments of dropped sequences';

-- This view stands where release 1.0 had the table. Users read it, and 1.0's dumps copy their rows
-- into it.
CREATE OR REPLACE VIEW @extschema@.segment_attachment AS
SELECT * FROM snowflake_internal.segment_attachment;
COMMENT ON VIEW @extschema@.segment_attachment IS
    'the sequences that take their ranges from remote stores';

CREATE OR REPLACE FUNCTION insert_attachment() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO snowflake_internal.segment_attachment VALUES (NEW.*);
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION insert_attachment IS
    'passes a row of the view segment_attachment on to its table';

CREATE OR REPLACE TRIGGER insert_attachment INSTEAD OF INSERT ON @extschema@.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION insert_attachment();
COMMENT ON TRIGGER insert_attachment ON @extschema@.segment_attachment IS
    'lets the dumps of release 1.0 insert into the view';

-- A restore under session_replication_role = replica would skip that trigger, and silently lose the
-- rows. No command makes a view's trigger fire in that mode, and pg_upgrade would fail on one that
-- does. So a second trigger is set to that mode in the catalog, and is marked internal, which keeps
-- it out of dumps. While it has that mark, it cannot be replaced.
UPDATE pg_trigger SET tgisinternal = false
WHERE tgrelid = '@extschema@.segment_attachment'::regclass
    AND tgname = 'insert_attachment_as_replica';
CREATE OR REPLACE TRIGGER insert_attachment_as_replica
    INSTEAD OF INSERT ON @extschema@.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION insert_attachment();
COMMENT ON TRIGGER insert_attachment_as_replica ON @extschema@.segment_attachment IS
    'does the work of insert_attachment under session_replication_role = replica';
UPDATE pg_trigger SET tgenabled = 'R', tgisinternal = true
WHERE tgrelid = '@extschema@.segment_attachment'::regclass
    AND tgname = 'insert_attachment_as_replica';
