-- Moves or drops what release 1.0 had in the install schema and this release does not.

-- The table keeps its OID, and with that its place in publications and subscriptions.
ALTER TABLE @extschema@.segment_attachment SET SCHEMA snowflake_internal;
DROP TRIGGER park ON snowflake_internal.segment_attachment;

-- A role that was granted all on the table could add a trigger, which a superuser's restore or
-- subscription would run.
DO $$
DECLARE
    added name;
BEGIN
    FOR added IN
        SELECT tgname FROM pg_trigger
        WHERE tgrelid = 'snowflake_internal.segment_attachment'::regclass AND NOT tgisinternal
    LOOP
        EXECUTE format('DROP TRIGGER %I ON snowflake_internal.segment_attachment', added);
        RAISE WARNING 'dropped trigger % from table segment_attachment', quote_ident(added);
    END LOOP;
END
$$;

DROP FUNCTION @extschema@.segment_park(), @extschema@.segment_keep_parked(),
    @extschema@.segment_forget_dropped();
DROP PROCEDURE @extschema@.segment_guard_truncate(regclass, boolean);

DO $$
BEGIN
    EXECUTE (
        SELECT 'DROP FUNCTION ' || string_agg(p.oid::regprocedure::text, ', ')
        FROM pg_extension e
        JOIN pg_depend ON refclassid = 'pg_extension'::regclass AND refobjid = e.oid
        JOIN pg_proc p ON classid = 'pg_proc'::regclass AND objid = p.oid
        WHERE extname = 'pg_snowflake' AND deptype = 'e'
            AND starts_with(proname, 'snowflake_adoption_'));
END
$$;

