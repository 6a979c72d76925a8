CREATE EXTENSION pg_snowflake;

-- The tests need a worker id, and work with any up to 31. If the server has none, they lend it
-- one until the test "teardown".
SELECT 'default'::snowflake_layout AS loaded;
CREATE TABLE lent AS SELECT current_setting('pg_snowflake.worker_id') = '-1'
    AND current_setting('pg_snowflake.machine_id') = '-1'
    AND current_setting('pg_snowflake.coordinator') = '' AS worker_id;
SELECT worker_id AS lend FROM lent \gset
\if :lend
ALTER SYSTEM SET pg_snowflake.worker_id = 1;
SELECT pg_reload_conf() AS reloaded \gset
\endif

-- The SQLSTATE, message, detail and hint of a statement's error.
CREATE PROCEDURE fails(statement text) LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    EXECUTE statement;
    RAISE NOTICE 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE NOTICE '%', concat_ws(E'\n    ', SQLSTATE || ': ' || SQLERRM, nullif(detail, ''),
        nullif(hint, ''));
END
$$;

-- Every function and relation says what it is for.
SELECT pg_describe_object(classid, objid, 0) AS lacks_a_comment
FROM pg_depend
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_snowflake') AND deptype = 'e'
    AND classid IN ('pg_proc'::regclass, 'pg_class'::regclass)
    AND obj_description(objid, classid::regclass::name) IS NULL;
