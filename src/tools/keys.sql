-- snowflake_keys(), which lists the generated keys and how much of its limit each has used.

-- Calls that name a sequence are left out, because fed_columns() finds those. If a call's argument
-- is no constant, its sequence or layout is NULL.
CREATE OR REPLACE FUNCTION generator_calls()
    RETURNS TABLE (seq regclass, tbl regclass, col name, generator text, layout text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN name LIKE 'segment%' AND call[1] = ')'
            THEN snowflake_internal.shared_sequence() END,
        tbl, col, split_part(name, '_', 1),
        CASE WHEN name LIKE 'snowflake%'
            THEN CASE WHEN call[1] = ')' THEN 'default' ELSE call[2] END END
    FROM unnest('{segment_id, segment_nextval, snowflake_id, snowflake_nextval}'::text[]) name
    CROSS JOIN snowflake_internal.columns_using('pg_proc', snowflake_internal.own_function(name))
    CROSS JOIN regexp_match(snowflake_internal.column_default(tbl, col),
        name || $re$[(](?:([)])|(?:[a-z]+ => )?'((?:[^']|'')*)'::[^()]+[)])$re$) call
    WHERE (name LIKE 'snowflake%' OR call[2] IS NULL)
        AND tbl NOT IN (SELECT snowflake_internal.citus_shards())
    UNION ALL
    SELECT NULL, tbl, col, 'snowflake', call[1]
    FROM snowflake_internal.columns_using(
        'pg_proc', snowflake_internal.own_function('snowflake_sharded_id'))
    CROSS JOIN regexp_match(snowflake_internal.column_default(tbl, col),
        $re$'(time=[^']*)'::[^()'|]*snowflake_layout[,)]$re$) call
    WHERE tbl NOT IN (SELECT snowflake_internal.citus_shards())
$$;
COMMENT ON FUNCTION generator_calls IS
    'each column whose default calls a generator, and names no sequence';

-- The clock tells how much of a layout is used. For a sequence, the share is counted from 0. It is
-- counted from the sequence's own start instead if the limits exclude 0, or if the sequence started
-- on the other side of 0. The last two arguments are the result of narrowest_column().
CREATE OR REPLACE FUNCTION key_usage(
    seq regclass, layout text, narrowest text, highest numeric,
    OUT used_share double precision, OUT limited_by text
) LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp
AS $$
    WITH course (rises, origin, reached, bound) AS (
        SELECT true, 0, snowflake_internal.max_id(clock_timestamp(), layout)::numeric,
            snowflake_internal.max_id('infinity'::timestamptz, layout)::numeric
        WHERE layout IS NOT NULL
        UNION ALL
        SELECT seqincrement > 0,
            CASE WHEN seqincrement > 0
                THEN greatest(seqmin, least(1, seqstart, last_value))::numeric - 1
                ELSE least(seqmax, greatest(-1, seqstart, last_value))::numeric + 1 END,
            last_value - CASE WHEN is_called THEN 0 ELSE sign(seqincrement::numeric) END,
            CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END
        FROM pg_sequence, snowflake_internal.sequence_position(seq)
        WHERE seqrelid = seq AND layout IS NULL
    ), limits (label, rank, bound) AS (
        SELECT 'column ' || narrowest, 1, CASE WHEN rises THEN highest ELSE -highest - 1 END
        FROM course WHERE highest IS NOT NULL
        UNION ALL
        SELECT coalesce('layout ' || layout, 'sequence ' || seq), 2, bound FROM course
    )
    -- A sequence can begin beyond what its column holds.
    SELECT CASE WHEN (limits.bound > origin) = rises AND limits.bound <> origin
            THEN (reached - origin) / (limits.bound - origin) ELSE 1 END::double precision,
        label
    FROM course, limits
    ORDER BY CASE WHEN rises THEN limits.bound ELSE -limits.bound END, rank
    LIMIT 1
$$;
COMMENT ON FUNCTION key_usage IS
    'which limit a key will reach first, and how much of the way there it has gone';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_keys() RETURNS TABLE (
    seq regclass, tbl regclass, col name, type regtype, generator text, bound boolean,
    layout @extschema@.snowflake_layout, used_share double precision, limited_by text
) LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass
            AND deptype = 'e'
        UNION ALL
        SELECT snowflake_internal.citus_shards()
    ), keys (seq, tbl, col, generator, bound, layout) AS (
        SELECT seqrelid::regclass, fed.tbl, fed.col,
            CASE WHEN has_segment_default THEN 'segment' ELSE binding.generator END,
            binding.generator <> 'native', binding.layout
        FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid AND c.relpersistence <> 't'
        CROSS JOIN snowflake_internal.binding(seqrelid) binding
        LEFT JOIN snowflake_internal.fed_columns(seqrelid) fed ON true
        UNION
        SELECT seq, tbl, col, generator, false, layout FROM snowflake_internal.generator_calls()
    )
    SELECT seq, tbl, col,
        coalesce((SELECT atttypid FROM pg_attribute WHERE attrelid = tbl AND attname = col),
            (SELECT seqtypid FROM pg_sequence WHERE seqrelid = seq))::regtype,
        generator, bound, snowflake_internal.to_layout(layout), used_share, limited_by
    FROM keys
    LEFT JOIN snowflake_internal.narrowest_column(tbl, col) narrowest ON true
    CROSS JOIN snowflake_internal.key_usage(seq, layout, narrowest.label, narrowest.highest)
    WHERE coalesce(tbl, seq)::oid NOT IN (TABLE members)
        AND (seq IN (SELECT snowflake_internal.citus_idle_sequences())) IS NOT TRUE
    ORDER BY tbl::text COLLATE "C", col, seq::text COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.snowflake_keys() IS
    'every generated key of this database: what feeds it, and how near it is to its limit';
