-- The planner of a widening, and the two functions that users call.

-- The settings fix the way in which definitions are spelt, as they do for pg_dump.
CREATE OR REPLACE FUNCTION plan_from_snapshot(
    tables regclass[], names name[], through_sequences boolean
) RETURNS widening
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET work_mem = '256MB'
    SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3
    SET TimeZone = 'UTC' SET bytea_output = 'hex'
AS $$
DECLARE
    plan snowflake_internal.widening;
    retired jsonb;
BEGIN
    plan.columns := ARRAY(
        SELECT snowflake_internal.widening_columns(tables, names, through_sequences));
    plan.narrow := ARRAY(SELECT c FROM unnest(plan.columns) c WHERE is_narrow);
    plan.domains := ARRAY(SELECT snowflake_internal.widening_domains(plan.narrow));

    SELECT coalesce(jsonb_object_agg(type::oid, new_name), '{}'),
            coalesce(jsonb_object_agg(type::oid, type::oid::text)
                FILTER (WHERE retired_name IS NOT NULL), '{}')
        INTO plan.new_names, retired FROM unnest(plan.domains);
    SELECT retired || coalesce(jsonb_object_agg(snowflake_internal.column_key(rel::oid, attnum),
            coalesce(retired ->> type::oid::text, 'int8'::regtype::oid::text)), '{}')
        INTO plan.new_types FROM unnest(plan.narrow);

    plan.dependents := ARRAY(SELECT snowflake_internal.widening_dependents(plan));
    -- Reading the dependents can wait for a transaction that changes a column's sequence.
    plan.sequences := ARRAY(SELECT snowflake_internal.widening_sequences(plan.columns));
    RETURN plan;
END
$$;
COMMENT ON FUNCTION plan_from_snapshot IS
    'plans the widening of some columns, each given by its table and its name';

-- Reading a definition can wait for another transaction, which may then have dropped the object.
-- pg_describe_object() returns NULL for such an object, whatever the snapshot.
CREATE OR REPLACE FUNCTION widening_plan(tables regclass[], names name[], through_sequences boolean)
    RETURNS widening
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan snowflake_internal.widening;
BEGIN
    LOOP
        plan := snowflake_internal.plan_from_snapshot(tables, names, through_sequences);
        IF NOT EXISTS (SELECT FROM unnest(plan.dependents)
            WHERE pg_describe_object(catalog, object, part) IS NULL)
        THEN
            RETURN plan;
        ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
            RAISE serialization_failure USING
                MESSAGE = 'the schema has changed since this transaction began',
                HINT = 'Try again in a new transaction.';
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widening_plan IS
    'plans a widening, and does so again if the schema has changed meanwhile';

-- The default of `tables`. No query builds an array with these bounds, whereas one that matches
-- nothing easily gives NULL.
CREATE OR REPLACE FUNCTION every_table() RETURNS regclass[] IMMUTABLE PARALLEL SAFE
    RETURN '[-1:-1]={0}'::oid[]::regclass[];
COMMENT ON FUNCTION every_table IS 'what stands for all tables in a list of tables';

-- A table stands for its children too, and a partition for its whole tree, because any of those may
-- have the key's sequence.
CREATE OR REPLACE FUNCTION chosen_tables(tables regclass[]) RETURNS SETOF regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    is_all boolean := tables = snowflake_internal.every_table();
BEGIN
    IF tables IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'tables must not be null',
            HINT = 'Leave the argument out to mean every table. For a list that may be empty, use '
                'ARRAY(SELECT ...) in place of array_agg().';
    ELSIF is_all THEN
        tables := '{}';
    END IF;
    PERFORM snowflake_internal.require_table(tbl) FROM unnest(tables) tbl;
    RETURN QUERY WITH RECURSIVE chosen (relid) AS (
        SELECT coalesce(pg_partition_root(tbl), tbl)::oid FROM unnest(tables) tbl
        UNION
        SELECT oid FROM pg_class WHERE is_all AND relkind IN ('r', 'p')
            AND snowflake_internal.is_application_object('pg_class', oid, relnamespace)
        UNION
        SELECT inhrelid FROM chosen JOIN pg_inherits ON inhparent = relid WHERE NOT is_all
    )
    SELECT relid::regclass FROM chosen
    WHERE relid NOT IN (SELECT snowflake_internal.citus_shards())
        AND NOT snowflake_internal.is_chunk(relid);
END
$$;
COMMENT ON FUNCTION chosen_tables IS 'the tables that the argument `tables` selects';

CREATE OR REPLACE FUNCTION plan_for_tables(tables regclass[], all_integers boolean DEFAULT false)
    RETURNS widening
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    chosen regclass[] := ARRAY(SELECT snowflake_internal.chosen_tables(tables));
    names name[];
BEGIN
    SELECT coalesce(array_agg(tbl), '{}'), coalesce(array_agg(col), '{}') INTO tables, names FROM (
        SELECT tbl, snowflake_internal.generated_key_names(tbl) FROM unnest(chosen) tbl
        UNION ALL
        SELECT * FROM snowflake_internal.possible_keys(chosen) WHERE all_integers
    ) columns (tbl, col);
    RETURN snowflake_internal.widening_plan(tables, names, true);
END
$$;
COMMENT ON FUNCTION plan_for_tables IS
    'plans the widening of the generated keys of some tables, or of all their integers';

CREATE OR REPLACE FUNCTION all_blockers(plan widening, reads_functions boolean DEFAULT true)
    RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET work_mem = '256MB'
AS $$
DECLARE
    altered regclass[] := ARRAY(SELECT seq FROM unnest(plan.sequences) seq
        WHERE snowflake_internal.widening_sequence_statement(seq) IS NOT NULL);
BEGIN
    RETURN QUERY SELECT * FROM snowflake_internal.widening_blockers(plan, reads_functions)
        UNION ALL SELECT * FROM snowflake_internal.owner_blockers(altered)
        UNION ALL SELECT * FROM snowflake_internal.citus_sequence_blockers(altered);
END
$$;
COMMENT ON FUNCTION all_blockers IS
    'everything that would stop a plan, or the widening of its sequences';

-- The statements refer to their objects by name, and a table's lock does not keep its schema from
-- being renamed.
CREATE OR REPLACE FUNCTION hold_names(plan widening) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_internal.hold_schema_name(schema) FROM (
        SELECT relnamespace FROM (
            SELECT rel FROM unnest(plan.narrow)
            UNION SELECT tbl FROM unnest(plan.dependents)
            UNION SELECT unnest(plan.sequences)
        ) relations JOIN pg_class ON oid = rel
        UNION SELECT schema FROM unnest(plan.dependents)
        UNION SELECT typnamespace FROM unnest(plan.domains) JOIN pg_type ON oid = type
        ORDER BY 1
    ) schemas (schema);
END
$$;
COMMENT ON FUNCTION hold_names IS 'keeps the schemas of what a plan changes from being renamed';

-- Making a foreign key again locks the tables at both of its ends.
CREATE OR REPLACE FUNCTION foreign_key_ends(plan widening) RETURNS SETOF regclass
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT unnest(ARRAY[conrelid, confrelid])::regclass
    FROM unnest(plan.dependents) JOIN pg_constraint ON oid = object
    WHERE kind = 'table constraint' AND contype = 'f' AND handling <> 'inherited'
$$;
COMMENT ON FUNCTION foreign_key_ends IS 'the tables at the ends of a plan''s foreign keys';

-- The sequences are altered before the tables are rewritten. Otherwise a writer that holds a
-- sequence's lock and waits for a table would deadlock with the widening after all the rewrites.
CREATE OR REPLACE FUNCTION all_steps(plan widening) RETURNS SETOF step
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement, NULL::text
    FROM unnest(plan.sequences) seq, snowflake_internal.widening_sequence_statement(seq) statement
    WHERE statement IS NOT NULL
    UNION ALL
    SELECT * FROM snowflake_internal.widening_steps(plan)
$$;
COMMENT ON FUNCTION all_steps IS 'the steps of a plan and of its sequences, apart from the locks';

CREATE OR REPLACE FUNCTION forget_plans() RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_forget_plans' LANGUAGE C;
COMMENT ON FUNCTION forget_plans IS 'makes every connection plan its statements again';

-- The function plans before it locks, so that a blocker makes nobody wait. During the wait for the
-- locks, a table can gain a view or a foreign key. So the function plans again, until the new plan
-- needs the locks that it has just taken.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_widen(
    tables regclass[] DEFAULT every_table(), dry_run boolean DEFAULT false,
    all_integers boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan snowflake_internal.widening;
    needed text[];
    taken text[];
    step snowflake_internal.step;
BEGIN
    PERFORM snowflake_internal.refuse_nulls('{dry_run, all_integers}',
        ARRAY[dry_run IS NULL, all_integers IS NULL]);
    IF NOT dry_run THEN
        PERFORM snowflake_internal.require_read_committed('widen keys', 'objects');
    END IF;

    LOOP
        plan := snowflake_internal.plan_for_tables(tables, all_integers);
        PERFORM snowflake_internal.refuse_if_blocked('cannot widen the keys',
            ARRAY(SELECT problem || ' ' || remedy FROM snowflake_internal.all_blockers(plan)));
        needed := ARRAY(SELECT snowflake_internal.widening_locks(plan,
            ARRAY(SELECT snowflake_internal.foreign_key_ends(plan))));
        EXIT WHEN dry_run OR needed = taken;
        PERFORM snowflake_internal.hold_names(plan);
        taken := ARRAY(SELECT snowflake_internal.run_statements(needed, false));
    END LOOP;
    RETURN QUERY SELECT unnest(needed);

    FOREACH step IN ARRAY ARRAY(SELECT snowflake_internal.all_steps(plan)) LOOP
        IF NOT dry_run THEN
            IF step.progress IS NOT NULL THEN
                RAISE NOTICE '%', step.progress;
            END IF;
            EXECUTE step.statement;
        END IF;
        RETURN NEXT step.statement;
    END LOOP;
    PERFORM snowflake_internal.forget_plans() WHERE NOT dry_run AND plan.narrow <> '{}';
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_widen(regclass[], boolean, boolean) IS
    'makes generated keys and their references bigint, and returns the statements that do it';

-- A sequence can be bound although it feeds only a text, or no column at all.
CREATE OR REPLACE FUNCTION checked_sequences(tables regclass[], plan widening)
    RETURNS SETOF regclass
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT unnest(plan.sequences)
    UNION
    SELECT oid FROM pg_class WHERE tables = snowflake_internal.every_table() AND CASE relkind
        WHEN 'S' THEN snowflake_internal.is_application_object('pg_class', oid, relnamespace) END
    UNION
    SELECT seq FROM snowflake_internal.chosen_tables(tables) tbl CROSS JOIN LATERAL (
        SELECT seq FROM pg_attribute, snowflake_internal.column_sequences(tbl, attname)
        WHERE attrelid = tbl AND attnum > 0 OFFSET 0) used
    WHERE tables <> snowflake_internal.every_table()
$$;
COMMENT ON FUNCTION checked_sequences IS 'the sequences that a check of some tables is about';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_check(tables regclass[] DEFAULT every_table())
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT findings.* FROM snowflake_internal.plan_for_tables(tables) plan CROSS JOIN LATERAL (
        SELECT 'blocker', * FROM snowflake_internal.all_blockers(plan)
        UNION ALL
        SELECT 'warning', * FROM snowflake_internal.widening_warnings(plan)
        UNION
        SELECT 'warning', object, problem, remedy FROM snowflake_internal.key_findings(
            ARRAY(SELECT snowflake_internal.checked_sequences(tables, plan)
                EXCEPT SELECT snowflake_internal.citus_idle_sequences()), NULL, plan)
    ) findings (severity, object, problem, remedy)
    ORDER BY severity, object COLLATE "C", problem COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.snowflake_check(regclass[]) IS
    'what would stop snowflake_widen(), and what may break once keys are large';
