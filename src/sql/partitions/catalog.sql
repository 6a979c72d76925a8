-- Partitions, part 2: a table's key, the partitions that it has, and those that it lacks.
--
-- Nothing here locks the table, so a call that finds no work waits for nobody.

CREATE FUNCTION snowflake_internal.partition_column(tbl regclass) RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    key pg_attribute := (
        SELECT a FROM pg_partitioned_table
        JOIN pg_attribute a ON attrelid = partrelid AND attnum = partattrs[0]
        WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1);
BEGIN
    PERFORM snowflake_internal.require_table(tbl);
    IF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', tbl),
            HINT = format('Call the function as role %s.', relation.relowner::regrole);
    ELSIF relation.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is temporary', tbl);
    ELSIF relation.relkind = 'r' AND relation.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is a partition', tbl),
            HINT = format('Name its parent, table %s.',
                (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = tbl));
    ELSIF key.attnum IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is not partitioned by a range of one column', tbl),
            HINT = 'Create the table with PARTITION BY RANGE and the column of its Snowflake IDs.';
    ELSIF snowflake_internal.base_type(key.atttypid::regtype) <> 'int8'::regtype THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('partition key %s.%I has type %s', tbl, key.attname,
                key.atttypid::regtype),
            HINT = 'Partition the table by a bigint column that holds Snowflake IDs.';
    END IF;
    RETURN key.attname;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_column(regclass) IS
    'the partition key; refuses a table that is not the caller''s, or not in ranges of one bigint';

-- A table that is itself a partition also gets rows whose keys its ancestors generate.
CREATE FUNCTION snowflake_internal.partition_layout(tbl regclass, col name) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layouts text[] := ARRAY(
        WITH keys AS (
            SELECT fed.tbl, fed.col, (snowflake_internal.binding(seq)).layout
            FROM pg_partition_ancestors(partition_layout.tbl) ancestor,
                snowflake_internal.column_sequences(ancestor::oid, partition_layout.col) seq,
                snowflake_internal.fed_columns(seq) fed
            UNION ALL
            SELECT calls.tbl, calls.col, layout FROM snowflake_internal.generator_calls() calls
        )
        SELECT DISTINCT snowflake_internal.to_layout(layout)::text COLLATE "C" FROM keys
        WHERE keys.tbl IN (SELECT pg_partition_ancestors(partition_layout.tbl))
            AND keys.col = partition_layout.col AND layout IS NOT NULL
        ORDER BY 1);
BEGIN
    IF layouts = '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column %s.%I has no known Snowflake layout', tbl, col),
            DETAIL = 'The layout comes from a sequence that is bound to one, or from a default '
                'that calls a Snowflake generator with a constant layout.',
            HINT = 'Call snowflake_bind() on the column''s sequence. If the application or a '
                'trigger supplies the IDs, set the default to snowflake_id() with their layout.';
    ELSIF cardinality(layouts) > 1 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column %s.%I has more than one Snowflake layout', tbl, col),
            DETAIL = format('It gets IDs of layouts "%s".', array_to_string(layouts, '" and "')),
            HINT = 'Keep to one layout in the column, in the table''s ancestors too.';
    END IF;
    RETURN layouts[1];
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_layout(regclass, name) IS
    'the layout of a partition key; refuses a column that has none, or several';

-- Dumps hold this text, so it must never change.
CREATE FUNCTION snowflake_internal.partition_mark() RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN 'managed by snowflake_partition()';
COMMENT ON FUNCTION snowflake_internal.partition_mark() IS
    'the comment that tells a partition of snowflake_partition() from a hand-made one';

-- MINVALUE and MAXVALUE match no digits, and so leave their end of the range open. Without a
-- relation, pg_get_expr() takes no lock.
CREATE FUNCTION snowflake_internal.range_partitions(tbl regclass)
    RETURNS TABLE (part regclass, ids int8range, is_managed boolean, is_detaching boolean)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid::regclass, int8range(bounds[1]::bigint, bounds[2]::bigint),
        obj_description(oid, 'pg_class') IS NOT DISTINCT FROM snowflake_internal.partition_mark(),
        inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    CROSS JOIN regexp_match(pg_get_expr(relpartbound, 0),
        $re$FROM [(](?:MINVALUE|'?(-?[0-9]+)'?)[)] TO [(](?:MAXVALUE|'?(-?[0-9]+)'?)[)]$re$) bounds
    WHERE inhparent = tbl AND bounds IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_internal.range_partitions(regclass) IS
    'the partitions of a table, except the default one, and the IDs that each takes';

-- A gap is only a part of its period if the table had another period or zone before, or if the
-- zone's rules have changed. A gap that lies wholly in the past is not returned, since it may be
-- that of a partition which `keep` has detached.
CREATE FUNCTION snowflake_internal.partition_gaps(
    tbl regclass, periods snowflake_internal.partition_span[], current_id bigint
) RETURNS SETOF snowflake_internal.partition_span
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT label, gap
    FROM unnest(periods) period, unnest(multirange(period.ids) - (
        SELECT coalesce(range_agg(ids), '{}') FROM snowflake_internal.range_partitions(tbl))) gap
    WHERE gap && int8range(current_id, NULL)
    ORDER BY gap
$$;
COMMENT ON FUNCTION snowflake_internal.partition_gaps(
    regclass, snowflake_internal.partition_span[], bigint
) IS 'the parts of some periods that have no partition';
