-- No setting of a caller may change what our SQL does. So every public function with a quoted body
-- gets these, and the internal functions run under them. So do two that a procedure in C calls.
--
-- TimeZone, DateStyle and the like are not among them, because a table's checks and generated
-- columns must see the caller's. The functions that write a value into a statement pin those.
DO $$
DECLARE
    alteration text;
BEGIN
    FOR alteration IN
        SELECT format('ALTER ROUTINE %s %s', p.oid::regprocedure,
            string_agg(format('SET %s = %L', name, value), ' ' ORDER BY name COLLATE "C"))
        FROM pg_extension e
        JOIN pg_depend ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
        JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
            AND (pronamespace = extnamespace OR proname IN ('online_plan', 'run_statements'))
        JOIN pg_language l ON l.oid = prolang AND lanname <> 'c'
        CROSS JOIN (VALUES
            ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),
            ('transform_null_equals', 'off'), ('plpgsql.extra_errors', 'none'),
            ('plpgsql.extra_warnings', 'none'), ('xmloption', 'content'),
            ('quote_all_identifiers', 'off'),
            -- Compiling a query on the catalogs can take minutes.
            ('jit', 'off')
        ) pinned (name, value)
        WHERE extname = 'pg_snowflake'
        GROUP BY p.oid
    LOOP
        EXECUTE alteration;
    END LOOP;
END
$$;
