-- The schema for what users do not call. Only a superuser can change it, so its name is safe.

-- A tool that copies a database's list of schemas can leave an empty schema of this name. If the
-- schema holds anything, the DROP fails and stops the script.
DROP SCHEMA IF EXISTS snowflake_internal;
CREATE SCHEMA snowflake_internal;
GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
COMMENT ON SCHEMA snowflake_internal IS 'the inner workings of pg_snowflake';

-- This is the script's first C function that release 1.0's library lacks, so creating it shows
-- whether that library is loaded.
DO $$
BEGIN
    CREATE FUNCTION snowflake_internal.library_installed_at() RETURNS timestamptz
        AS 'MODULE_PATHNAME', 'pg_snowflake_library_installed_at' LANGUAGE C VOLATILE;
EXCEPTION WHEN undefined_function THEN
    IF pg_catalog.current_setting('shared_preload_libraries')
        OPERATOR(pg_catalog.~) '[[:<:]]pg_snowflake[[:>:]]'
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the server has preloaded the library of pg_snowflake 1.0',
            HINT = 'Restart the server, and run this command again.';
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this connection has loaded the library of pg_snowflake 1.0',
        HINT = 'Connect again, and run this command in the new connection.';
END
$$;
COMMENT ON FUNCTION snowflake_internal.library_installed_at() IS
    'when the extension''s shared library was installed on this server';

