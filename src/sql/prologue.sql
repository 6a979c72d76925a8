\echo Use "CREATE EXTENSION pg_snowflake" or "ALTER EXTENSION" to load this file. \quit

-- The Makefile joins the files of src/sql into the install script and the update script. Those in
-- install/ and update/ go into one of them, and all others into both.
--
-- Ordinary roles may own the install schema and create objects in it. So a script names every
-- function with its argument types, and no function body names that schema, which can be renamed.

-- This script refers to the install schema by name. The lock on the schema's row keeps that name
-- from passing to another schema while the script runs.
DO $$
BEGIN
    PERFORM FROM pg_catalog.pg_namespace n, pg_catalog.pg_extension e
    WHERE e.extname OPERATOR(pg_catalog.=) 'pg_snowflake'
        AND n.oid OPERATOR(pg_catalog.=) e.extnamespace
        AND pg_catalog.quote_ident(n.nspname) OPERATOR(pg_catalog.=) '@extschema@'
    FOR SHARE OF n;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'schema @extschema@ was renamed concurrently',
            HINT = 'Try again.';
    END IF;
END
$$;

