-- What the columns that get a sequence's values have against Snowflake IDs.

CREATE OR REPLACE FUNCTION snowflake_bind_blockers(seq regclass, highest_id bigint)
    RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Column %s has type %s, which is too narrow for the layout. Change it to bigint.',
        label, type) COLLATE "C"
    FROM snowflake_internal.fed_columns(seq), snowflake_internal.column_limits(tbl, col)
    WHERE highest < highest_id
    UNION
    SELECT format('Column %s.%I has a segment_ function in its default. Put nextval() there.',
        tbl, col)
    FROM snowflake_internal.fed_columns(seq) WHERE has_segment_default
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_bind_blockers IS
    'the columns that keep a sequence from giving Snowflake IDs, with the remedies';

-- A table with no partitions is still being set up. A default partition takes any ID, but rows in
-- it would keep snowflake_partition() from adding partitions.
CREATE OR REPLACE FUNCTION tables_without_room(tbl regclass, col name, id bigint)
    RETURNS SETOF regclass
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    default_part oid;
    taker regclass;
BEGIN
    SELECT partdefid INTO default_part FROM pg_partitioned_table
    JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0]
    WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1 AND attname = col
        AND snowflake_internal.base_type(atttypid::regtype) = 'int8'::regtype;
    IF NOT FOUND THEN
        RETURN QUERY SELECT snowflake_internal.tables_without_room(inhrelid::regclass, col, id)
            FROM pg_inherits JOIN pg_partitioned_table ON partrelid = inhrelid
            WHERE inhparent = tbl;
        RETURN;
    END IF;

    SELECT coalesce(min(part::oid) FILTER (WHERE ids @> id AND NOT is_detaching),
            CASE WHEN bool_or(is_managed) THEN NULL ELSE nullif(default_part, 0) END)
        INTO taker FROM snowflake_internal.range_partitions(tbl);
    IF taker IS NOT NULL THEN
        RETURN QUERY SELECT snowflake_internal.tables_without_room(taker, col, id);
    ELSIF EXISTS (SELECT FROM pg_inherits WHERE inhparent = tbl) THEN
        RETURN NEXT tbl;
    END IF;
END
$$;
COMMENT ON FUNCTION tables_without_room IS
    'the tables, at or below a partitioned one, that an ID can reach and that have no range for it';

-- Partitions have their parent's default, but get only the IDs that the parent sends them.
CREATE OR REPLACE FUNCTION bind_partition_blockers(seq regclass, next_id bigint) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH fed AS (
        SELECT tbl, col FROM snowflake_internal.fed_columns(seq)
        JOIN pg_partitioned_table ON partrelid = tbl
    ), topmost AS (
        TABLE fed
        EXCEPT
        SELECT inhrelid::regclass, col FROM fed JOIN pg_inherits ON inhparent = tbl
    )
    SELECT DISTINCT format('Table %s has no partition for the layout''s next ID, %s. Add one, or '
        'use the layout that its partitions were made for.', full_table, next_id) COLLATE "C"
    FROM topmost, snowflake_internal.tables_without_room(tbl, col, next_id) full_table
    ORDER BY 1
$$;
COMMENT ON FUNCTION bind_partition_blockers IS
    'the partitioned tables that a sequence feeds and that have no place for an ID, with remedies';

CREATE OR REPLACE FUNCTION computed_defaults(seq regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s.%I', tbl, col) COLLATE "C"
    FROM snowflake_internal.columns_using('pg_class', seq)
    WHERE holder IS NOT NULL AND snowflake_internal.column_default(tbl, col)
        !~ '^[(]*nextval[(]''([^'']|'''')*''::regclass[)]([)]::[^()]+)*$'
    ORDER BY 1
$$;
COMMENT ON FUNCTION computed_defaults IS
    'the columns whose default does more with a sequence''s value than cast it';
