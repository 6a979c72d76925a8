-- What the catalogs say about keys: which sequence or generator feeds which column, which other
-- columns get its values, and how high their types can go. Binding, widening, adoption and
-- partitioning all start from here.
--
-- A database can have tens of thousands of sequences, so every step goes through an index. The
-- functions that others call for each row are in PL/pgSQL, which keeps its plans.

CREATE FUNCTION snowflake_internal.base_type(type regtype) RETURNS regtype
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((SELECT snowflake_internal.base_type(typbasetype::regtype) FROM pg_type
        WHERE oid = type AND typtype = 'd'), type);
END
$$;
COMMENT ON FUNCTION snowflake_internal.base_type(regtype) IS 'the type under any domains';

-- For a type that sets no limit, the result is NULL or lies beyond bigint.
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
    'the highest integer that a type holds with no gap below it';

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

-- A column that owns a sequence counts even if no default names the sequence, since the application
-- or a trigger may fill it from there. It does not count if its default draws from somewhere else.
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

-- The default of a column is its own, or else its domain's.
CREATE FUNCTION snowflake_internal.column_sequences(rel oid, col name) RETURNS SETOF regclass
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT DISTINCT seqrelid::regclass
    FROM pg_attribute
    LEFT JOIN pg_attrdef ad ON adrelid = rel AND adnum = attnum
    CROSS JOIN LATERAL (
        SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = rel AND refobjsubid = attnum
            AND classid = 'pg_class'::regclass
        UNION ALL
        SELECT refobjid FROM pg_depend
        WHERE classid = CASE WHEN atthasdef THEN 'pg_attrdef' ELSE 'pg_type' END::regclass
            AND objid = coalesce(ad.oid, atttypid) AND refclassid = 'pg_class'::regclass
    ) related (relid)
    JOIN pg_sequence ON seqrelid = related.relid
    WHERE attrelid = rel AND attname = col;
END
$$;
COMMENT ON FUNCTION snowflake_internal.column_sequences(oid, name) IS
    'the sequences that a column owns or draws from';

CREATE FUNCTION snowflake_internal.sequence_columns(seq oid)
    RETURNS TABLE (rel oid, col name, type oid)
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT attrelid, attname, atttypid
    FROM snowflake_internal.columns_using('pg_class'::regclass, seq) drawing
    JOIN pg_attribute ON attrelid = drawing.tbl AND attname = drawing.col
    UNION
    SELECT attrelid, attname, atttypid
    FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE classid = 'pg_class'::regclass AND objid = seq AND refclassid = classid;
END
$$;
COMMENT ON FUNCTION snowflake_internal.sequence_columns(oid) IS
    'the columns that own a sequence or draw from it';

-- Calls that name a sequence are left out, because fed_columns() finds those. If a call's argument
-- is no constant, its sequence or layout is NULL.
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

-- A body in the SQL standard's form needs no SET search_path, which would keep the planner from
-- inlining it.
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
    'the highest key that fits in a column, and in each column that references or inherits it';

