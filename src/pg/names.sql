-- Reaching objects whose schema another role can rename.

CREATE OR REPLACE FUNCTION own_function(name name) RETURNS regproc
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT p.oid::regproc
    FROM pg_proc p
    JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    JOIN pg_extension e ON e.oid = refobjid AND e.extnamespace = p.pronamespace
    WHERE proname = name AND extname = 'pg_snowflake'
$$;
COMMENT ON FUNCTION own_function IS
    'the extension''s function of that name, and never another role''s overload';

CREATE OR REPLACE FUNCTION hold_schema_name(schema oid) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_hold_schema_name' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION hold_schema_name IS
    'keeps a schema from being renamed until the transaction ends';
