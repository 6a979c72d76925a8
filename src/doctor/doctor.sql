-- snowflake_doctor(), which runs the checks of the other files. README.md has the rules.

-- An application that calls a generator itself shows only in the server's counters. Those are
-- shared by all databases, so they count only for one that draws.
CREATE OR REPLACE FUNCTION layouts_in_use() RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layouts text[] := ARRAY(
        SELECT layout FROM snowflake_internal.snowflake_sequences()
        UNION SELECT layout FROM snowflake_internal.generator_calls()
        UNION SELECT snowflake_internal.layout_for_new_keys());
BEGIN
    IF snowflake_internal.has_drawn_ids() AND has_function_privilege(
        snowflake_internal.own_function('snowflake_status_rows'), 'EXECUTE')
    THEN
        layouts := layouts
            || ARRAY(SELECT layout FROM snowflake_internal.counter_layouts() WHERE has_issued);
    END IF;
    RETURN ARRAY(SELECT DISTINCT snowflake_internal.to_layout(layout)::text COLLATE "C"
        FROM unnest(layouts) layout WHERE layout IS NOT NULL ORDER BY 1);
END
$$;
COMMENT ON FUNCTION layouts_in_use IS 'the layouts in which this database draws, or is to draw';

-- A check that fails becomes a row, so it neither hides the others nor passes for healthy.
CREATE OR REPLACE FUNCTION run_checks()
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layouts CONSTANT text[] := snowflake_internal.layouts_in_use();
    subject text;
    denied text[];
    refusal text;
BEGIN
    FOREACH subject IN ARRAY '{settings, preloading, worker_id, layouts, clock, standbys, sources,
        publications, lease, stores, privileges, partition_privileges, limits, bound_columns, keys,
        hypertables, partitions, widenings, nodes}'::text[]
    LOOP
        BEGIN
            RETURN QUERY EXECUTE format('SELECT * FROM snowflake_internal.doctor_%s($1)', subject)
                USING layouts;
        EXCEPTION
            WHEN insufficient_privilege THEN
                denied := denied || replace(subject, '_', ' ');
                refusal := SQLERRM;
            WHEN OTHERS THEN
                RETURN QUERY SELECT 'warning', replace(subject, '_', ' '),
                    'was not checked: ' || SQLERRM,
                    snowflake_internal.advice(CASE SQLSTATE
                        WHEN '55P03' THEN 'Something is locked, such as a sequence that is being '
                            'altered. Call the doctor again once that transaction has ended.'
                        ELSE 'Call the doctor again once that error has passed.' END);
        END;
    END LOOP;
    RETURN QUERY SELECT 'warning', array_to_string(denied, ', '), 'was not checked: ' || refusal,
        snowflake_internal.privilege_remedy()
    WHERE denied IS NOT NULL;
END
$$;
COMMENT ON FUNCTION run_checks IS 'the rows of all of the doctor''s checks';

-- Only a sequence that is being altered or dropped can make a check wait.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_doctor()
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms'
    SET DateStyle = 'ISO'
AS $$
    SELECT * FROM snowflake_internal.run_checks()
    ORDER BY severity COLLATE "C", object COLLATE "C", problem COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.snowflake_doctor() IS
    'what is unsafe or broken in this server and database, and how to mend it';
