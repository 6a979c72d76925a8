-- From release 1.0 to 1.1. This file is frozen.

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

CREATE VIEW @extschema@.segment_attachment AS SELECT * FROM snowflake_internal.segment_attachment;
GRANT SELECT, INSERT ON @extschema@.segment_attachment TO PUBLIC;

CREATE TYPE key_column AS (rel regclass, attnum smallint, attname name, type regtype,
    is_narrow boolean, is_inherited boolean);
CREATE TYPE key_domain AS (type regtype, depth integer, new_name text, retired_name name);
CREATE TYPE dependent AS (catalog regclass, object oid, part integer, needed_by text[],
    height integer, kind text, target text, tbl regclass, index regclass, schema oid, owner oid,
    fate text, definition text, result_types oid[], overflows boolean, error text);
CREATE TYPE widening AS (columns key_column[], narrow key_column[], domains key_domain[],
    new_names jsonb, new_types jsonb, dependents dependent[]);
CREATE TYPE finding AS (object text, problem text, remedy text);
CREATE TYPE step AS (statement text, progress text);
CREATE TYPE partition_span AS (label text, ids int8range);
COMMENT ON TYPE key_column IS 'a column that holds a key';
COMMENT ON TYPE key_domain IS 'a domain that gets a copy over bigint';
COMMENT ON TYPE dependent IS 'an object that a widening drops and creates again';
COMMENT ON TYPE widening IS 'the plan of a widening';
COMMENT ON TYPE finding IS 'a blocker or a warning, in full sentences';
COMMENT ON TYPE step IS 'a statement, and the notice that goes before it';
COMMENT ON TYPE partition_span IS 'a period''s name, and some or all of its IDs';
