-- What Citus asks of the tools, and which of their statements it would refuse.

-- After a statement on several connections to one worker, Citus refuses many others in the same
-- transaction: those on types and functions, on reference tables, and on tables with long names.
CREATE OR REPLACE FUNCTION citus_settings(tables regclass[]) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'SET LOCAL citus.multi_shard_modify_mode = sequential'
    FROM snowflake_internal.citus_tables() WHERE tbl IN (SELECT unnest(tables)) LIMIT 1
$$;
COMMENT ON FUNCTION citus_settings IS 'the statements that come before any other on some tables';

CREATE OR REPLACE FUNCTION citus_worker_blockers(tables regclass[]) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'table ' || tbl, format('Citus lets only the coordinator change table %s.', tbl),
        'Connect to the coordinator.'
    FROM snowflake_internal.citus_copies() tbl WHERE tbl IN (SELECT unnest(tables))
$$;
COMMENT ON FUNCTION citus_worker_blockers IS 'the tables that this node may not change';

CREATE OR REPLACE FUNCTION undistributing_remedy() RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN 'Call undistribute_table() first, and distribute the table again afterwards. If it has '
        'an identity, copy its rows to a new table instead.';
COMMENT ON FUNCTION undistributing_remedy IS 'the way round a statement that Citus refuses';

-- Citus passes a change of type on to the shards, where PostgreSQL rebuilds what it can. Of what a
-- plan must drop and create itself, Citus takes views, functions and domains.
CREATE OR REPLACE FUNCTION citus_widening_blockers(plan widening) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM snowflake_internal.citus_worker_blockers(
        ARRAY(SELECT rel FROM unnest(plan.narrow)))
    UNION ALL
    SELECT format('column %s.%I', rel, attname),
        format('Column %s.%I must be widened, but Citus cannot change the type of %s.', rel,
            attname, reason),
        snowflake_internal.undistributing_remedy()
    FROM snowflake_internal.citus_tables() JOIN unnest(plan.narrow) ON rel = tbl, LATERAL (
        SELECT CASE WHEN attname = distribution_column THEN 'a distribution column'
            WHEN EXISTS (SELECT FROM snowflake_internal.column_sequences(rel, attname))
                THEN 'a column with a sequence' END) reasons (reason)
    WHERE reason IS NOT NULL AND NOT is_inherited
    UNION ALL
    SELECT pg_describe_object(catalog, object, part),
        format('The widening must make %s again, and cannot do that under Citus.',
            pg_describe_object(catalog, object, part)),
        'Drop it, and create it again afterwards.'
    FROM snowflake_internal.citus_relations() tbl JOIN unnest(plan.dependents) USING (tbl)
    WHERE handling = 'recreated' AND kind <> 'view'
$$;
COMMENT ON FUNCTION citus_widening_blockers IS 'the steps of a plan that Citus would refuse';

-- An identity is a blocker as a column.
CREATE OR REPLACE FUNCTION citus_sequence_blockers(sequences regclass[]) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'sequence ' || seq,
        format('Sequence %s must be altered, but Citus has distributed it.', seq),
        format('Call undistribute_table() on its tables. If that is not enough, also run SELECT '
            'citus_unmark_object_distributed(''pg_class''::regclass, %L::regclass, 0, false).', seq)
    FROM snowflake_internal.citus_sequences() seq WHERE seq IN (SELECT unnest(sequences))
        AND NOT EXISTS (SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = seq AND deptype = 'i')
$$;
COMMENT ON FUNCTION citus_sequence_blockers IS 'the sequences that Citus lets nobody alter';

-- segment_adopt() would have to move a sequence past the keys, and those may lie in the ranges of
-- the workers.
CREATE OR REPLACE FUNCTION citus_adoption_blockers(tbl regclass, col name, is_segment boolean)
    RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT problem || ' ' || remedy FROM snowflake_internal.citus_worker_blockers(ARRAY[tbl])
    UNION ALL
    SELECT problem || ' ' || remedy FROM snowflake_internal.citus_sequence_blockers(ARRAY(
        SELECT owned FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE CASE WHEN is_segment THEN drawn IS NULL
            ELSE snowflake_internal.widening_sequence_statement(owned) IS NOT NULL END))
    UNION ALL
    SELECT format('Citus cannot give a new default to column %s.%I, which %s. %s', t.tbl, col,
        reason, CASE WHEN drawn IS NULL THEN snowflake_internal.undistributing_remedy()
            ELSE format('Bind sequence %s instead.', drawn) END)
    FROM snowflake_internal.citus_tables() t
    JOIN snowflake_internal.adoption_columns($1, col) ON rel = t.tbl AND depth = 0, LATERAL (
        SELECT CASE WHEN col = distribution_column THEN 'is the distribution column'
            WHEN identity IS NOT NULL THEN 'is an identity'
            WHEN is_segment AND drawn IS NULL THEN 'uses no sequence' END) reasons (reason)
    WHERE reason IS NOT NULL
$$;
COMMENT ON FUNCTION citus_adoption_blockers IS 'the steps of an adoption that Citus would refuse';

-- Worker g gives the values above g * 2^48.
CREATE OR REPLACE FUNCTION citus_sequence_end(seq regclass) RETURNS bigint STABLE
    RETURN CASE WHEN seq IN (SELECT citus_sequences()) THEN 1::bigint << 48 END;
COMMENT ON FUNCTION citus_sequence_end IS
    'the last value that the coordinator has to itself, if Citus has distributed the sequence';

-- The policy of partition_policy() has a subquery.
CREATE OR REPLACE FUNCTION citus_partition_blockers(tbl regclass) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT problem || ' ' || remedy FROM snowflake_internal.citus_worker_blockers(ARRAY[tbl])
    UNION ALL
    SELECT format('Table %s has row security, and Citus refuses the policy that its partitions '
        'would need. Make the partitions by hand.', t.tbl)
    FROM snowflake_internal.citus_tables() t JOIN pg_class ON oid = t.tbl
    WHERE t.tbl = $1 AND relrowsecurity
$$;
COMMENT ON FUNCTION citus_partition_blockers IS 'what Citus would refuse of any new partition';

-- Under a local table, Citus turns the table that is attached into a shard, comment and all, and
-- makes another in its place.
CREATE OR REPLACE FUNCTION citus_partition_mark(tbl regclass, part text) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON TABLE %s IS %L', part, snowflake_internal.partition_mark())
    FROM snowflake_internal.citus_tables() t WHERE t.tbl = $1 AND distribution_column IS NULL
$$;
COMMENT ON FUNCTION citus_partition_mark IS 'the statement that marks a new partition again';
