-- Functions whose text is sure to fail, after a widening or during it.
--
-- PostgreSQL's parser is asked twice about each statement. One that it accepts as things are, and
-- refuses as they will be, is a blocker. What it cannot tell is left to lookalikes.sql.

-- A function that does not compile gives one row, with that error.
CREATE OR REPLACE FUNCTION parse_body(
    function oid, path text, new_types jsonb, trigger_table oid, transition_tables name[]
) RETURNS TABLE (error_code text, error text, calls oid[])
    AS 'MODULE_PATHNAME', 'pg_snowflake_parse_body' LANGUAGE C STABLE STRICT ROWS 10;
COMMENT ON FUNCTION parse_body IS
    'for each statement of a function, the error that it would meet, or what it calls';

CREATE OR REPLACE FUNCTION own_path(p pg_proc) RETURNS text STABLE
    RETURN (SELECT option_value FROM pg_options_to_table((p).proconfig)
        WHERE option_name = 'search_path');
COMMENT ON FUNCTION own_path IS 'the search_path that a function sets, or NULL';

-- The application's path is not known. One that lacks a schema only hides a blocker, because the
-- statement then fails both times.
CREATE OR REPLACE FUNCTION likely_path(p pg_proc, tbl oid, default_path text) RETURNS text STABLE
    RETURN concat_ws(', ', (p).pronamespace::regnamespace,
        (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = tbl),
        nullif(btrim(default_path), ''), 'pg_temp');
COMMENT ON FUNCTION likely_path IS 'a search_path on which a function finds what it names';

-- The parser takes a retired domain for bigint. So a statement is not judged if it calls a function
-- that will take the copy of the domain, which is among those `made_again`.
CREATE OR REPLACE FUNCTION error_once_wide(
    p pg_proc, fired_by pg_trigger, new_types jsonb, made_again jsonb, default_path text
) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tbl oid := coalesce(fired_by.tgrelid, 0);
    transitions name[] := ARRAY[fired_by.tgoldtable, fired_by.tgnewtable];
    path text := coalesce(snowflake_internal.own_path(p),
        snowflake_internal.likely_path(p, tbl, default_path));
    errors text[] := ARRAY(
        SELECT CASE WHEN error_code IN ('42883', '42P13') THEN error END  -- no function; a result
        FROM snowflake_internal.parse_body(p.oid, path, new_types, tbl, transitions));
BEGIN
    RETURN (SELECT errors[number]
        FROM snowflake_internal.parse_body(p.oid, path, '{}', tbl, transitions)
            WITH ORDINALITY today (error_code, error, calls, number)
        WHERE array_remove(errors, NULL) <> '{}'
            AND errors[number] IS NOT NULL AND error IS NULL AND NOT made_again ?| calls::text[]
        ORDER BY number LIMIT 1);
END
$$;
COMMENT ON FUNCTION error_once_wide IS
    'the first error that a function will meet only after a widening, or NULL';

-- A function is parsed if a trigger on a changed relation runs it, or if it has the name of one in
-- its text or its arguments.
CREATE OR REPLACE FUNCTION body_blockers(plan widening, new_types jsonb, default_path text)
    RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    changed oid[] := ARRAY(SELECT rel::oid FROM unnest(plan.narrow)
        UNION SELECT object FROM unnest(plan.dependents) WHERE kind LIKE '%view');
    words jsonb := (SELECT jsonb_object_agg(word, true)
        FROM unnest(changed) oid JOIN pg_class USING (oid)
        CROSS JOIN unnest(ARRAY[substring(lower(relname) FROM '\w+'), reltype::text]) word
        WHERE word IS NOT NULL);
    made_again jsonb := (SELECT coalesce(jsonb_object_agg(object, true), '{}')
        FROM unnest(plan.dependents)
        WHERE catalog = 'pg_proc'::regclass AND handling = 'recreated');
BEGIN
    RETURN QUERY WITH candidates AS MATERIALIZED (
        SELECT p, t FROM unnest(changed) relid
        JOIN pg_trigger t ON tgrelid = relid AND NOT tgisinternal AND tgparentid = 0
            AND tgenabled <> 'D'
        JOIN pg_proc p ON p.oid = tgfoid
        UNION ALL
        SELECT p, NULL FROM pg_proc p
        WHERE CASE WHEN changed <> '{}' AND pronamespace <> 'pg_catalog'::regnamespace
            AND snowflake_internal.is_application_object('pg_proc', oid, pronamespace)
            THEN words ?| regexp_split_to_array(concat(lower(prosrc), ' ', proargtypes), '\W+') END
    )
    SELECT pg_describe_object('pg_proc'::regclass, (p).oid, 0),
        format('Function %s would fail with bigint keys: %s.', (p).oid::regprocedure, error),
        'Add a function of the same name for bigint beside the one that it calls, or make its '
            'result bigint. To go ahead as it is, until keys are large, cast the key to integer '
            'there.'::text
    FROM candidates
    CROSS JOIN snowflake_internal.error_once_wide(p, t, new_types, made_again, default_path) error
    WHERE error IS NOT NULL;
END
$$;
COMMENT ON FUNCTION body_blockers IS 'the functions that work today, and would fail with wide keys';

CREATE OR REPLACE FUNCTION functions_run_by(user_catalog regclass, user_object oid)
    RETURNS SETOF oid STABLE
BEGIN ATOMIC
    SELECT coalesce(oprcode::oid, refobjid)
    FROM pg_depend
    LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
    WHERE classid = user_catalog AND objid = user_object
        AND refclassid::regclass IN ('pg_proc', 'pg_operator') OFFSET 0;
END;
COMMENT ON FUNCTION functions_run_by IS 'the functions on which an object is recorded to depend';

-- The statements of a widening have only pg_catalog on the path, as a restore has, and from
-- PostgreSQL 17 on every build of an index. A function that sets a path passes it on to those that
-- it calls. A rewrite builds every index of its table, not only those on a key.
CREATE OR REPLACE FUNCTION path_blockers(plan widening, default_path text) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE run (function, tbl, error) AS (
        SELECT called, tbl::oid, NULL::text FROM (
            SELECT 'pg_class'::regclass, indexrelid, rel
            FROM (SELECT DISTINCT rel FROM unnest(plan.narrow)) t JOIN pg_index ON indrelid = rel
            UNION
            SELECT 'pg_attrdef'::regclass, oid, tbl
            FROM unnest(plan.dependents) JOIN pg_attrdef ON adrelid = tbl AND adnum = part
            UNION
            SELECT 'pg_constraint'::regclass, oid, 0
            FROM unnest(plan.domains) JOIN pg_constraint ON contypid = type AND convalidated
            UNION
            -- In PostgreSQL 14, a generated column depends on its functions by itself.
            SELECT catalog, object, tbl FROM unnest(plan.dependents)
            WHERE kind IN ('table column', 'index') OR kind = 'table constraint'
                AND (SELECT convalidated FROM pg_constraint WHERE oid = object)
        ) users (catalog, object, tbl), snowflake_internal.functions_run_by(catalog, object) called
        UNION
        SELECT next.* FROM run JOIN pg_proc p ON p.oid = run.function CROSS JOIN LATERAL (
            SELECT *, run.tbl, NULL FROM snowflake_internal.functions_run_by('pg_proc', p.oid)
            UNION ALL
            SELECT unnest(CASE WHEN bare_error IS NULL THEN calls ELSE ARRAY[p.oid] END), run.tbl,
                bare_error
            FROM ROWS FROM (
                snowflake_internal.parse_body(p.oid,
                    snowflake_internal.likely_path(p, run.tbl, default_path), '{}', 0, '{}'),
                snowflake_internal.parse_body(p.oid, 'pg_catalog, pg_temp', '{}', 0, '{}')
            ) both_ways (usual_code, usual_error, usual_calls, bare_code, bare_error, calls)
            WHERE usual_error IS NULL
        ) next
        WHERE run.error IS NULL AND snowflake_internal.own_path(p) IS NULL
    )
    SELECT pg_describe_object('pg_proc'::regclass, function, 0),
        format('The widening runs function %s with pg_catalog alone on the path, where %s.',
            function::regprocedure, min(error COLLATE "C")),
        format('Run ALTER FUNCTION %s SET search_path FROM CURRENT.', function::regprocedure)
    FROM run WHERE error IS NOT NULL GROUP BY function;
END
$$;
COMMENT ON FUNCTION path_blockers IS
    'the functions that a plan runs, and that rely on their caller''s search_path';
