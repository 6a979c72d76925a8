-- Widening, part 2: the columns that hold the keys, and their sequences.

CREATE FUNCTION snowflake_internal.is_narrow(type oid) RETURNS boolean STABLE
    RETURN type IN ('int2'::regtype, 'int4'::regtype) OR type <> 'int8'::regtype
        AND snowflake_internal.base_type(type::regtype) IN ('int2'::regtype, 'int4'::regtype);
COMMENT ON FUNCTION snowflake_internal.is_narrow(oid) IS
    'whether a type is smallint or integer, or a domain over one';

CREATE FUNCTION snowflake_internal.holds_narrow(type oid) RETURNS boolean STABLE
    RETURN type IN ('int2[]'::regtype, 'int4[]'::regtype) OR snowflake_internal.is_narrow(type);
COMMENT ON FUNCTION snowflake_internal.holds_narrow(oid) IS
    'whether a type is narrow, or an array of integers';

CREATE FUNCTION snowflake_internal.extension_of(catalog regclass, object oid) RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE classid = catalog AND objid = object AND objsubid = 0 AND deptype = 'e');
END
$$;
COMMENT ON FUNCTION snowflake_internal.extension_of(regclass, oid) IS
    'the extension that an object belongs to, or NULL';

CREATE FUNCTION snowflake_internal.is_application_object(catalog regclass, object oid, schema oid)
    RETURNS boolean STABLE
    RETURN schema::regnamespace::text !~ '^(pg_|information_schema$)'
        AND snowflake_internal.extension_of(catalog, object) IS NULL;
COMMENT ON FUNCTION snowflake_internal.is_application_object(regclass, oid, oid) IS
    'whether an object is permanent, and neither PostgreSQL''s nor an extension''s';

CREATE FUNCTION snowflake_internal.generated_key_names(tbl regclass) RETURNS SETOF name
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT attname
    FROM pg_attribute
    JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = tbl AND adnum = attnum
    WHERE attrelid = tbl AND attnum > 0 AND typcategory = 'N' AND attgenerated = ''
        AND (attidentity <> ''
            OR pg_get_expr(coalesce(adbin, typdefaultbin), 0)
                ~ '\m(((segment|snowflake)_)?nextval|(segment|snowflake)_id)[(]'
            OR EXISTS (SELECT FROM pg_depend JOIN pg_sequence ON seqrelid = objid
                WHERE refclassid = 'pg_class'::regclass AND refobjid = tbl
                    AND refobjsubid = attnum AND classid = refclassid));
END
$$;
COMMENT ON FUNCTION snowflake_internal.generated_key_names(regclass) IS
    'the numeric columns of a table that own a sequence, or draw from one or from a generator';

-- A key's values reach the columns that reference it or inherit it, and go on from those, even if
-- they are bigint already. A child must have its parent's type, so a narrow column also brings in
-- its parents. With `through_sequences`, a column brings in all that share its sequence, since
-- their values will grow too.
CREATE FUNCTION snowflake_internal.widening_columns(
    tables regclass[], names name[], through_sequences boolean
) RETURNS SETOF snowflake_internal.key_column
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- In `reached`, a row whose name is NULL stands for a sequence.
    RETURN QUERY WITH RECURSIVE reached (relid, name) AS (
        SELECT * FROM unnest(tables::oid[], names)
        UNION
        SELECT next.* FROM reached CROSS JOIN LATERAL (
            SELECT * FROM snowflake_internal.next_columns(relid, name)
            UNION ALL
            SELECT inhparent, name
            FROM pg_inherits JOIN pg_attribute ON attrelid = inhparent AND attname = name
            WHERE inhrelid = relid AND snowflake_internal.is_narrow(atttypid)
            UNION ALL
            SELECT seq, NULL FROM snowflake_internal.column_sequences(relid, name) seq
            WHERE through_sequences
            UNION ALL
            SELECT rel, col FROM snowflake_internal.sequence_columns(relid)
            WHERE name IS NULL AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = rel)
        ) next
    )
    SELECT relid::regclass, attnum, attname, atttypid::regtype,
        snowflake_internal.is_narrow(atttypid), attinhcount > 0
    FROM reached JOIN pg_attribute ON attrelid = relid AND attname = name;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_columns(regclass[], name[], boolean) IS
    'the given columns, and all that must be able to hold their values';

CREATE FUNCTION snowflake_internal.widening_sequences(columns snowflake_internal.key_column[])
    RETURNS SETOF regclass
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT seq FROM unnest(columns), snowflake_internal.column_sequences(rel::oid, attname) seq
    GROUP BY seq ORDER BY seq::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_internal.widening_sequences(snowflake_internal.key_column[]) IS
    'the sequences of some columns';

-- AS bigint lifts a limit that came from the sequence's own type. A limit that was set to match a
-- narrow column's type needs NO MAXVALUE or NO MINVALUE as well.
CREATE FUNCTION snowflake_internal.widening_sequence_statement(seq regclass) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
    last numeric := CASE WHEN rules.seqincrement > 0 THEN rules.seqmax ELSE -1 - rules.seqmin END;
    changes text := CASE WHEN rules.seqtypid <> 'int8'::regtype THEN ' AS bigint' END;
BEGIN
    IF last <> snowflake_internal.type_limit(rules.seqtypid, -1) THEN
        IF last IN (SELECT snowflake_internal.type_limit(type, -1)
            FROM snowflake_internal.sequence_columns(seq::oid)
            WHERE snowflake_internal.is_narrow(type))
        THEN
            changes := concat(changes,
                CASE WHEN rules.seqincrement > 0 THEN ' NO MAXVALUE' ELSE ' NO MINVALUE' END);
        END IF;
    END IF;
    RETURN 'ALTER SEQUENCE ' || seq::text || changes;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_sequence_statement(regclass) IS
    'the statement that widens a sequence, or NULL if it needs none';
