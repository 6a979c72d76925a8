\echo Use "CREATE EXTENSION pg_snowflake" or "ALTER EXTENSION" to load this file. \quit

-- The start of the install script and of every update script. src/extension/README.md has the
-- rules for what follows.

-- A function or an operator that another role has put in the install schema is never a candidate.
SET LOCAL search_path = pg_catalog, pg_temp;

-- This comes before any change and any lock, so that a script which is run too early disturbs
-- nobody. The error SF000 takes the function away again: a DROP would fire 1.0's event trigger.
DO $$
DECLARE
    release CONSTANT text := (SELECT extversion FROM pg_extension WHERE extname = 'pg_snowflake');
BEGIN
    IF current_setting('server_version_num')::integer < 140005 THEN
        RAISE feature_not_supported USING MESSAGE = 'pg_snowflake needs PostgreSQL 14.5 or later',
            DETAIL = 'Before that, an extension''s script takes over objects of other roles.',
            HINT = 'Install the latest minor release of PostgreSQL.';
    END IF;
    CREATE FUNCTION pg_catalog.pg_snowflake_require_release(text) RETURNS void
        AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
    PERFORM pg_snowflake_require_release(release);
    RAISE SQLSTATE 'SF000';
EXCEPTION
    WHEN SQLSTATE 'SF000' THEN
        NULL;
    WHEN undefined_function THEN  -- the libraries of 1.0 and 1.1 lack the symbol
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the server still runs an earlier release of pg_snowflake',
            DETAIL = format('This command needs the library of release %s.', release),
            HINT = 'Restart the server, and run this command again.';
END
$$;

DO $$
DECLARE
    ours CONSTANT pg_extension := (SELECT e FROM pg_extension e WHERE extname = 'pg_snowflake');
    members CONSTANT pg_depend[] := ARRAY(SELECT d FROM pg_depend d
        WHERE refclassid = 'pg_extension'::regclass AND refobjid = ours.oid AND deptype = 'e');
    old_trigger name;
BEGIN
    -- The script refers to the install schema by name. The lock on the schema's row keeps that name
    -- from passing to another schema meanwhile.
    PERFORM FROM pg_namespace
    WHERE oid = ours.extnamespace AND nspname = (parse_ident('@extschema@'))[1] FOR SHARE;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'schema @extschema@ was renamed concurrently',
            HINT = 'Try again.';
    END IF;

    -- The old event triggers would run inside this script's commands. Those of 1.0 refer to the
    -- install schema by the name that it had when they were created, which may now be another
    -- schema's. Dropping an event trigger fires none.
    FOR old_trigger IN
        SELECT evtname FROM unnest(members)
        JOIN pg_event_trigger t ON classid = t.tableoid AND objid = t.oid
    LOOP
        EXECUTE format('DROP EVENT TRIGGER %I', old_trigger);
    END LOOP;

    -- Only a superuser can change our own schema, so its name is safe. A program that copies a
    -- database's list of schemas can leave an empty one of this name. If that holds anything, the
    -- DROP fails and stops the script.
    IF NOT EXISTS (SELECT FROM unnest(members) WHERE classid = 'pg_namespace'::regclass
        AND objid = to_regnamespace('snowflake_internal'))
    THEN
        DROP SCHEMA IF EXISTS snowflake_internal;
        CREATE SCHEMA snowflake_internal;
        GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
    END IF;

    PERFORM set_config('snowflake_script.old_functions',  -- for grants.sql
        ARRAY(SELECT objid FROM unnest(members) WHERE classid = 'pg_proc'::regclass)::text, true);
END
$$;
COMMENT ON SCHEMA snowflake_internal IS 'the inner workings of pg_snowflake';

-- From here on, what is created without a schema is internal. pg_catalog is still searched first.
SET LOCAL search_path = snowflake_internal, pg_temp;
