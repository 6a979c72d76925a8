-- The view segment_attachment, which stands where release 1.0 had the table. Users read it, and
-- 1.0's dumps copy their rows into it.

CREATE VIEW @extschema@.segment_attachment AS SELECT * FROM snowflake_internal.segment_attachment;
COMMENT ON VIEW @extschema@.segment_attachment IS 'the sequences that draw from remote stores';

-- The trigger runs with its caller's rights, so the table's privileges still decide who may insert.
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
COMMENT ON TRIGGER insert_attachment ON @extschema@.segment_attachment IS
    'lets the dumps of release 1.0 insert into the view';

-- A restore under session_replication_role = replica would skip that trigger, and silently lose the
-- rows. No command makes a view's trigger fire in that mode, and pg_upgrade would fail on one that
-- does. So a second trigger is set to that mode in the catalog, and is marked internal, which keeps
-- it out of dumps.
CREATE TRIGGER insert_attachment_as_replica INSTEAD OF INSERT ON @extschema@.segment_attachment
    FOR EACH ROW EXECUTE FUNCTION snowflake_internal.insert_attachment();
COMMENT ON TRIGGER insert_attachment_as_replica ON @extschema@.segment_attachment IS
    'does the work of insert_attachment under session_replication_role = replica';
UPDATE pg_trigger SET tgenabled = 'R', tgisinternal = true
WHERE tgrelid = '@extschema@.segment_attachment'::regclass
    AND tgname = 'insert_attachment_as_replica';

