-- The view segment_attachment, which stands where release 1.0 had the table. Users read it, and
-- 1.0's dumps copy their rows into it.

CREATE VIEW @extschema@.segment_attachment AS SELECT * FROM snowflake_internal.segment_attachment;
COMMENT ON VIEW @extschema@.segment_attachment IS 'the sequences that draw from remote stores';

-- The trigger has its caller's rights, so it is the table's privileges that decide who may insert.
GRANT SELECT, INSERT ON @extschema@.segment_attachment TO PUBLIC;

CREATE FUNCTION snowflake_internal.insert_attachment() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO snowflake_internal.segment_attachment VALUES (NEW.*);
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION snowflake_internal.insert_attachment() IS
    'passes a row of the view segment_attachment on to its table';

CREATE TRIGGER insert_attachment INSTEAD OF INSERT ON @extschema@.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION snowflake_internal.insert_attachment();

-- A restore under session_replication_role = replica would skip that trigger, and drop the rows
-- without a word. No command sets the mode of a view's trigger, and pg_upgrade would fail on one
-- that is set. So a twin takes that case, and is marked internal to stay out of dumps.
CREATE TRIGGER insert_attachment_as_replica INSTEAD OF INSERT ON @extschema@.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION snowflake_internal.insert_attachment();
UPDATE pg_trigger SET tgenabled = 'R', tgisinternal = true
WHERE tgrelid = '@extschema@.segment_attachment'::regclass
    AND tgname = 'insert_attachment_as_replica';

