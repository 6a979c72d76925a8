-- Ranges from remote stores.
--
-- An attached sequence is "parked": its increment is the greatest bigint, so that native
-- nextval() fails on it instead of giving a value that another server may hold.

CREATE FUNCTION segment_store_validator(text[], oid) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_store_validator' LANGUAGE C STRICT;
COMMENT ON FUNCTION segment_store_validator IS 'checks the options of segment_store';

CREATE FOREIGN DATA WRAPPER segment_store VALIDATOR segment_store_validator;
COMMENT ON FOREIGN DATA WRAPPER segment_store IS
    'a PostgreSQL, Redis, etcd or ZooKeeper service that gives out ranges';

CREATE TABLE segment_attachment (
    seq regclass PRIMARY KEY,
    key text NOT NULL,
    servers name[] NOT NULL,
    stripe bigint NOT NULL
);
GRANT SELECT ON segment_attachment TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump(
    'segment_attachment',
    'WHERE seq::pg_catalog.oid IN (SELECT seqrelid FROM pg_catalog.pg_sequence)');
COMMENT ON TABLE segment_attachment IS 'the sequences that draw from remote stores';

CREATE FUNCTION segment_attach(seq regclass, key text, servers name[], stripe bigint DEFAULT 1000)
    RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_attach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION segment_attach IS 'makes a sequence draw its ranges from remote stores';

CREATE FUNCTION segment_detach(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_detach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION segment_detach IS
    'makes an attached sequence local again, above every value that it has received';

-- Anyone can name a sequence in a default. To read another role's table would let that role fail
-- the call, choose its result, or run code in it, so only the tables of the sequence's owner count.
CREATE FUNCTION segment_highest_key(seq regclass) RETURNS bigint
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    key record;
    candidate bigint;
    highest bigint;
BEGIN
    FOR key IN
        SELECT a.attname, a.attrelid::regclass AS tbl,
            c.relowner = (SELECT relowner FROM pg_class WHERE oid = seq) AS has_same_owner
        FROM (
            SELECT refobjid, refobjsubid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = seq AND refclassid = classid
            UNION
            SELECT adrelid, adnum FROM pg_attrdef JOIN pg_depend ON objid = pg_attrdef.oid
            WHERE classid = 'pg_attrdef'::regclass
                AND refclassid = 'pg_class'::regclass AND refobjid = seq
        ) AS users (relid, attnum)
        JOIN pg_attribute a ON a.attrelid = users.relid AND a.attnum = users.attnum
        JOIN pg_class c ON c.oid = a.attrelid
        JOIN pg_type t ON t.oid = a.atttypid
        WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
            AND ARRAY[t.oid, t.typbasetype] && '{int2, int4, int8}'::regtype[]::oid[]
    LOOP
        IF key.has_same_owner THEN
            EXECUTE format('SELECT max(%I) FROM %s', key.attname, key.tbl) INTO candidate;
            highest := greatest(highest, candidate);
        ELSE
            RAISE WARNING USING
                MESSAGE = format('column %I of table %s was not read', key.attname, key.tbl),
                DETAIL = format('It uses sequence %s, but has another owner.', seq),
                HINT = 'If it holds values that the sequence did not give, call setval() with the '
                    'highest, and attach again.';
        END IF;
    END LOOP;
    RETURN highest;
END
$$;
COMMENT ON FUNCTION segment_highest_key IS
    'the highest value in the integer columns that own a sequence or have it in their default';

-- As a trigger, this also covers the restore of a dump that has data only. It alters a sequence
-- that is parked already too: that gives it a new file, so that a rollback also drops the ranges
-- that were cached under the new attachment.
CREATE FUNCTION segment_park() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER SEQUENCE %s INCREMENT BY 9223372036854775807', NEW.seq);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION segment_park IS 'stops native nextval() on a sequence that is being attached';

CREATE TRIGGER park AFTER INSERT OR UPDATE ON segment_attachment
    FOR EACH ROW EXECUTE FUNCTION segment_park();
ALTER TABLE segment_attachment ENABLE ALWAYS TRIGGER park;

CREATE FUNCTION segment_repark(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_repark' LANGUAGE C VOLATILE;
REVOKE ALL ON FUNCTION segment_repark FROM PUBLIC;
COMMENT ON FUNCTION segment_repark IS
    'keeps nextval() from the one value of a restarted sequence that needs no increment';

CREATE FUNCTION segment_repark_truncated() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM @extschema@.segment_repark(seq)
    FROM @extschema@.segment_attachment JOIN pg_depend ON objid = seq
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = TG_RELID;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION segment_repark_truncated IS
    'keeps a table''s attached sequences parked after TRUNCATE ... RESTART IDENTITY';

-- TRUNCATE fires no event trigger, so the table that owns the sequence needs a trigger of its own.
CREATE PROCEDURE segment_guard_truncate(seq regclass, wanted boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tbl regclass;
    is_guarded boolean;
BEGIN
    SELECT c.oid INTO tbl
    FROM pg_sequence JOIN pg_depend ON objid = seqrelid JOIN pg_class c ON c.oid = refobjid
    WHERE seqrelid = seq AND classid = 'pg_class'::regclass AND refclassid = classid
        AND c.relkind IN ('r', 'p');
    is_guarded := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'segment_repark');

    IF wanted AND tbl IS NOT NULL AND NOT is_guarded THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER segment_repark AFTER TRUNCATE ON %s '
            'EXECUTE FUNCTION %s()', tbl, '@extschema@.segment_repark_truncated'::regproc);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER segment_repark', tbl);
    ELSIF NOT wanted AND is_guarded AND NOT EXISTS (
        SELECT FROM @extschema@.segment_attachment other JOIN pg_depend ON objid = other.seq
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = tbl
            AND other.seq <> segment_guard_truncate.seq
    ) THEN
        EXECUTE format('DROP TRIGGER segment_repark ON %s', tbl);
    END IF;
END
$$;
COMMENT ON PROCEDURE segment_guard_truncate IS
    'adds or removes the TRUNCATE trigger of the table that owns an attached sequence';

CREATE FUNCTION segment_keep_parked() RETURNS event_trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    targets oid[] := ARRAY(
        SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass);
    altered record;
BEGIN
    -- A restore with --disable-triggers loads the table, and then enables its trigger again.
    IF '@extschema@.segment_attachment'::regclass = ANY (targets) THEN
        UPDATE @extschema@.segment_attachment SET seq = seq
        FROM pg_sequence WHERE seqrelid = seq AND seqincrement <> 9223372036854775807;
    END IF;

    FOR altered IN
        SELECT a.seq, s.seqincrement = 9223372036854775807 AND NOT s.seqcycle
            AND c.relpersistence = 'p' AS is_parked
        FROM @extschema@.segment_attachment a
        JOIN pg_sequence s ON s.seqrelid = a.seq
        JOIN pg_class c ON c.oid = a.seq
        -- ALTER TABLE ... SET UNLOGGED takes the table's sequences along.
        WHERE a.seq = ANY (targets) OR c.relpersistence <> 'p'
    LOOP
        IF NOT altered.is_parked THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('sequence %s is attached to remote stores', altered.seq),
                DETAIL = 'Its INCREMENT and CYCLE cannot change, and it must stay logged.',
                HINT = 'Call segment_detach() first.';
        END IF;
        PERFORM @extschema@.segment_repark(altered.seq);
    END LOOP;
END
$$;
COMMENT ON FUNCTION segment_keep_parked IS
    'refuses a change that would let native nextval() draw from an attached sequence';

CREATE FUNCTION segment_forget_dropped() RETURNS event_trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    dropped oid[] := ARRAY(
        SELECT objid FROM pg_event_trigger_dropped_objects()
        JOIN @extschema@.segment_attachment ON seq = objid
        WHERE object_type = 'sequence');
BEGIN
    IF dropped <> '{}' THEN
        DELETE FROM @extschema@.segment_attachment WHERE seq = ANY (dropped);
    END IF;
END
$$;
COMMENT ON FUNCTION segment_forget_dropped IS 'removes the attachments of dropped sequences';

CREATE EVENT TRIGGER segment_keep_parked ON ddl_command_end
    WHEN TAG IN ('ALTER SEQUENCE', 'ALTER TABLE') EXECUTE FUNCTION segment_keep_parked();
ALTER EVENT TRIGGER segment_keep_parked ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_keep_parked IS 'guards attached sequences';

CREATE EVENT TRIGGER segment_forget_dropped ON sql_drop EXECUTE FUNCTION segment_forget_dropped();
ALTER EVENT TRIGGER segment_forget_dropped ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER segment_forget_dropped IS 'cleans up after attached sequences';

