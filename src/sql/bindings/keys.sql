-- Bound sequences, part 2: snowflake_keys(), which lists the generated keys and how much of its
-- limit each has used.

CREATE FUNCTION snowflake_internal.binding(seq regclass, OUT generator text, OUT layout text)
    AS 'MODULE_PATHNAME', 'pg_snowflake_binding' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION snowflake_internal.binding(regclass) IS
    'the generator and the layout that a sequence is bound to';

CREATE FUNCTION snowflake_internal.sequence_position(
    seq regclass, OUT last_value bigint, OUT is_called boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_sequence_position' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.sequence_position(regclass) IS
    'where a sequence stands, or NULL if the caller may not know';

-- These are the rows of snowflake_keys(), to which key_usage() adds the last two columns.
CREATE FUNCTION snowflake_internal.generated_keys()
    RETURNS TABLE (seq regclass, tbl regclass, col name, generator text, bound boolean, layout text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass
            AND deptype = 'e'
    ), keys AS (
        SELECT seqrelid::regclass AS seq, fed.tbl, fed.col,
            CASE WHEN has_segment_default THEN 'segment' ELSE binding.generator END,
            binding.generator <> 'native', binding.layout
        FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid AND c.relpersistence <> 't'
        CROSS JOIN snowflake_internal.binding(seqrelid::regclass) binding
        LEFT JOIN snowflake_internal.fed_columns(seqrelid::regclass) fed ON true
        UNION ALL
        SELECT seq, tbl, col, generator, false, layout FROM snowflake_internal.generator_calls()
    )
    SELECT DISTINCT * FROM keys WHERE coalesce(tbl, seq)::oid NOT IN (SELECT objid FROM members)
$$;
COMMENT ON FUNCTION snowflake_internal.generated_keys() IS
    'each column that a sequence or a generator feeds, and each other sequence';

-- The clock tells how much of a layout is used. For a sequence, the share is counted from 0. It is
-- counted from the sequence's own start instead if the limits exclude 0, or if the sequence started
-- on the other side of 0.
CREATE FUNCTION snowflake_internal.key_usage(
    seq regclass, tbl regclass, col name, layout text,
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
        SELECT 'column ' || label, is_reference::integer,
            CASE WHEN rises THEN highest ELSE -highest - 1 END
        FROM course, snowflake_internal.column_limits(tbl, col) WHERE highest IS NOT NULL
        UNION ALL
        SELECT coalesce('layout ' || layout, 'sequence ' || seq), 2, bound FROM course
    )
    -- A sequence can begin beyond what its column holds.
    SELECT CASE WHEN (limits.bound > origin) = rises AND limits.bound <> origin
            THEN (reached - origin) / (limits.bound - origin) ELSE 1 END::double precision,
        label
    FROM course, limits
    ORDER BY CASE WHEN rises THEN limits.bound ELSE -limits.bound END, rank, label COLLATE "C"
    LIMIT 1
$$;
COMMENT ON FUNCTION snowflake_internal.key_usage(regclass, regclass, name, text) IS
    'which limit a key will reach first, and how much of the way there it has gone';

CREATE FUNCTION @extschema@.snowflake_keys() RETURNS TABLE (
    seq regclass, tbl regclass, col name, type regtype, generator text, bound boolean,
    layout @extschema@.snowflake_layout, used_share double precision, limited_by text
) LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
    SELECT seq, tbl, col, coalesce(atttypid, seqtypid)::regtype, generator, bound,
        snowflake_internal.to_layout(layout), used_share, limited_by
    FROM snowflake_internal.generated_keys()
    CROSS JOIN snowflake_internal.key_usage(seq, tbl, col, layout)
    LEFT JOIN pg_attribute ON attrelid = tbl AND attname = col
    LEFT JOIN pg_sequence ON seqrelid = seq
    ORDER BY tbl::text COLLATE "C", col, seq::text COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.snowflake_keys() IS
    'every generated key of this database: what feeds it, and how near it is to its limit';

