-- Bound sequences, part 2: which sequence feeds which column, and how far its values can go.
--
-- A database can have tens of thousands of sequences, so every step goes through an index. The
-- functions that others call for each row are in PL/pgSQL, which keeps its plans.

CREATE FUNCTION snowflake_internal.binding(seq regclass, OUT generator text, OUT layout text)
    AS 'MODULE_PATHNAME', 'pg_snowflake_binding' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION snowflake_internal.binding(regclass) IS 'what a sequence is bound to';

CREATE FUNCTION snowflake_internal.sequence_position(
    seq regclass, OUT last_value bigint, OUT is_called boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_sequence_position' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.sequence_position(regclass) IS
    'where a sequence stands, or NULL if the caller may not know';

CREATE FUNCTION snowflake_internal.to_layout(layout text) RETURNS @extschema@.snowflake_layout
    IMMUTABLE PARALLEL SAFE RETURN layout::@extschema@.snowflake_layout;
COMMENT ON FUNCTION snowflake_internal.to_layout(text) IS 'reads a layout';

-- The columns whose default, or else whose domain's, names a sequence or a function. The default
-- is the object `holder` of the catalog `holder_catalog`.
CREATE FUNCTION snowflake_internal.columns_using(catalog regclass, object oid)
    RETURNS TABLE (tbl regclass, col name, holder_catalog regclass, holder oid, expression text)
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan
    SET quote_all_identifiers = off SET standard_conforming_strings = on
AS $$
BEGIN
    RETURN QUERY SELECT attrelid::regclass, attname, named.classid::regclass, named.objid,
        pg_get_expr(users.tree, 0)
    FROM pg_depend named
    CROSS JOIN LATERAL (
        SELECT adrelid, adnum, adbin FROM pg_attrdef
        WHERE named.classid = 'pg_attrdef'::regclass AND oid = named.objid
        UNION ALL
        SELECT objid, objsubid, typdefaultbin
        FROM pg_type JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = oid
        WHERE named.classid = 'pg_type'::regclass AND oid = named.objid
            AND classid = 'pg_class'::regclass
    ) users (relid, number, tree)
    JOIN pg_attribute ON attrelid = users.relid AND attnum = users.number
    JOIN pg_class c ON c.oid = attrelid
    WHERE named.refclassid = catalog AND named.refobjid = object
        AND attgenerated = '' AND attidentity = ''
        AND atthasdef = (named.classid = 'pg_attrdef'::regclass)
        AND (c.relkind IN ('r', 'p', 'f') OR c.relkind = 'v' AND atthasdef)
        AND c.relpersistence <> 't';
END
$$;
COMMENT ON FUNCTION snowflake_internal.columns_using(regclass, oid) IS
    'the columns whose default names an object';

-- A column that only owns a sequence is taken to get its values, from the application or a trigger,
-- unless its default draws from somewhere else.
CREATE FUNCTION snowflake_internal.fed_columns(seq regclass)
    RETURNS TABLE (tbl regclass, col name, has_segment_default boolean)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, EXISTS (
        SELECT FROM pg_depend
        JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
        WHERE classid = holder_catalog AND objid = holder
            AND proname IN ('segment_id', 'segment_nextval', 'segment_dated')
            AND p.oid = snowflake_internal.own_function(proname))
    FROM snowflake_internal.columns_using('pg_class'::regclass, seq::oid)
    UNION
    SELECT attrelid::regclass, attname, false
    FROM pg_depend owned
    JOIN pg_attribute ON attrelid = owned.refobjid AND attnum = owned.refobjsubid
    WHERE owned.classid = 'pg_class'::regclass AND owned.objid = seq
        AND owned.refclassid = 'pg_class'::regclass
        AND NOT EXISTS (
            SELECT FROM pg_attrdef ad
            JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = ad.oid
            LEFT JOIN pg_sequence ON refclassid = 'pg_class'::regclass AND seqrelid = refobjid
            LEFT JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
            WHERE adrelid = attrelid AND adnum = attnum
                AND (seqrelid IS NOT NULL OR p.oid = snowflake_internal.own_function(proname)))
$$;
COMMENT ON FUNCTION snowflake_internal.fed_columns(regclass) IS
    'the columns that get their values from a sequence';

-- It is NULL, or beyond bigint, for a type that sets no limit.
CREATE FUNCTION snowflake_internal.type_limit(type oid, modifier integer) RETURNS numeric
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE type::regtype
        WHEN 'int2'::regtype THEN 32767
        WHEN 'int4'::regtype THEN 2147483647
        WHEN 'int8'::regtype THEN 9223372036854775807
        WHEN 'oid'::regtype THEN 4294967295
        WHEN 'float4'::regtype THEN 16777216
        WHEN 'float8'::regtype THEN 9007199254740992
        WHEN 'numeric'::regtype THEN (
            SELECT 10::numeric ^ least(digits[1]::integer - digits[2]::integer, 20) - 1
            FROM regexp_match(format_type(type, modifier), '(\d+),(-?\d+)') digits)
        WHEN 'varchar'::regtype THEN 10::numeric ^ least(nullif(modifier, -1) - 4, 20) - 1
        WHEN 'bpchar'::regtype THEN 10::numeric ^ least(nullif(modifier, -1) - 4, 20) - 1
        ELSE (SELECT snowflake_internal.type_limit(typbasetype, typtypmod) FROM pg_type
            WHERE oid = type AND typtype = 'd')
    END;
END
$$;
COMMENT ON FUNCTION snowflake_internal.type_limit(oid, integer) IS
    'the integer up to which a type holds every one';

-- The standard's form of a body lets the planner inline it.
CREATE FUNCTION snowflake_internal.next_columns(tbl oid, col name)
    RETURNS TABLE (next_table oid, next_column name) STABLE
BEGIN ATOMIC
    SELECT conrelid, referencing.attname
    FROM pg_attribute a
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = tbl
        AND refobjsubid = a.attnum
    JOIN pg_constraint c ON classid = 'pg_constraint'::regclass AND c.oid = objid
    JOIN pg_attribute referencing ON referencing.attrelid = conrelid
        AND referencing.attnum = conkey[array_position(confkey, a.attnum)]
    WHERE a.attrelid = tbl AND a.attname = col AND contype = 'f' AND confrelid = tbl
    UNION ALL
    SELECT inhrelid, col FROM pg_inherits WHERE inhparent = tbl;
END;
COMMENT ON FUNCTION snowflake_internal.next_columns(oid, name) IS
    'the columns that reference a column or inherit it';

CREATE FUNCTION snowflake_internal.column_limits(tbl regclass, col name)
    RETURNS TABLE (label text, type text, is_reference boolean, highest numeric)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE reached (relid, name) AS (
        SELECT tbl::oid, col
        UNION
        SELECT next.* FROM reached, snowflake_internal.next_columns(relid, name) next
    )
    SELECT format('%s.%I', relid::regclass, name), format_type(atttypid, atttypmod),
        (relid, name) <> (tbl::oid, col), snowflake_internal.type_limit(atttypid, atttypmod)
    FROM reached JOIN pg_attribute ON attrelid = relid AND attname = name;
END
$$;
COMMENT ON FUNCTION snowflake_internal.column_limits(regclass, name) IS
    'how high a column can go, and each column that references it or inherits it';

-- It leaves out the calls that name a sequence, which fed_columns() finds. A computed argument is
-- unknown.
CREATE FUNCTION snowflake_internal.generator_calls()
    RETURNS TABLE (seq regclass, tbl regclass, col name, generator text, layout text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN name LIKE 'segment%' AND call[1] = ')'
            THEN snowflake_internal.shared_sequence() END,
        tbl, col, split_part(name, '_', 1),
        CASE WHEN name LIKE 'snowflake%'
            THEN CASE WHEN call[1] = ')' THEN 'default' ELSE call[2] END END
    FROM unnest('{segment_id, segment_nextval, snowflake_id, snowflake_nextval}'::text[]) name
    CROSS JOIN snowflake_internal.columns_using(
        'pg_proc'::regclass, snowflake_internal.own_function(name::name)::oid)
    CROSS JOIN regexp_match(expression,
        name || $re$[(](?:([)])|(?:[a-z]+ => )?'((?:[^']|'')*)'::[^()]+[)])$re$) call
    WHERE name LIKE 'snowflake%' OR call[2] IS NULL
    UNION ALL
    SELECT NULL, tbl, col, 'snowflake', call[1]
    FROM snowflake_internal.columns_using(
        'pg_proc'::regclass, snowflake_internal.own_function('snowflake_sharded_id'::name)::oid)
    CROSS JOIN regexp_match(expression, $re$'(time=[^']*)'::[^()'|]*snowflake_layout[,)]$re$) call
$$;
COMMENT ON FUNCTION snowflake_internal.generator_calls() IS
    'each column whose default calls a generator, and names no sequence';

-- The rows of snowflake_keys(), before the measuring.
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

-- Snowflake IDs go by the clock. A sequence is measured from 0, or from where it began if its limits
-- rule 0 out or it began on the other side.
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
    'how much of its narrowest limit a key has used, and which that is';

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
    'every generated key of this database: what feeds it, and how much of its range is used';

