-- The columns that hold the keys, their sequences, and their domains.

CREATE OR REPLACE FUNCTION column_key(rel oid, attnum integer) RETURNS text STABLE
    RETURN rel::text || '.' || attnum::text;
COMMENT ON FUNCTION column_key IS 'the key of a column in a jsonb map';

CREATE OR REPLACE FUNCTION object_key(catalog oid, object oid, part integer) RETURNS text
    STABLE RETURN catalog::text || '.' || column_key(object, part);
COMMENT ON FUNCTION object_key IS 'the key of any object in a jsonb map';

CREATE OR REPLACE FUNCTION is_narrow(type oid) RETURNS boolean STABLE
    RETURN type IN ('int2'::regtype, 'int4'::regtype) OR type <> 'int8'::regtype
        AND base_type(type::regtype) IN ('int2'::regtype, 'int4'::regtype);
COMMENT ON FUNCTION is_narrow IS 'whether a type is smallint or integer, or a domain over one';

CREATE OR REPLACE FUNCTION holds_narrow(type oid) RETURNS boolean STABLE
    RETURN type IN ('int2[]'::regtype, 'int4[]'::regtype) OR is_narrow(type);
COMMENT ON FUNCTION holds_narrow IS 'whether a type is narrow, or an array of integers';

CREATE OR REPLACE FUNCTION extension_of(catalog regclass, object oid) RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE classid = catalog AND objid = object AND objsubid = 0 AND deptype = 'e');
END
$$;
COMMENT ON FUNCTION extension_of IS 'the extension that an object belongs to, or NULL';

CREATE OR REPLACE FUNCTION is_application_object(catalog regclass, object oid, schema oid)
    RETURNS boolean STABLE
    RETURN schema::regnamespace::text !~ '^(pg_|information_schema$)'
        AND extension_of(catalog, object) IS NULL;
COMMENT ON FUNCTION is_application_object IS
    'whether an object is permanent, and neither PostgreSQL''s nor an extension''s';

CREATE OR REPLACE FUNCTION generated_key_names(tbl regclass) RETURNS SETOF name
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT attname
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = tbl AND attnum > 0 AND attgenerated = '' AND CASE
        WHEN typcategory <> 'N' THEN false
        WHEN attidentity <> '' OR EXISTS (
            SELECT FROM snowflake_internal.column_sequences(tbl, attname) WHERE link <> 'n')
            THEN true
        WHEN atthasdef OR typtype = 'd' THEN snowflake_internal.column_default(tbl, attname)
            ~ '\m(((segment|snowflake)_)?nextval|(segment|snowflake)_id)[(]' END;
END
$$;
COMMENT ON FUNCTION generated_key_names IS
    'the numeric columns of a table that own a sequence, or draw from one or from a generator';

-- A key's values reach the columns that reference it or inherit it, and go on from those, even if
-- they are bigint already. A child must have its parent's type, so a narrow column also brings in
-- its parents. With `through_sequences`, a column brings in all that share its sequence, since
-- their values will grow too.
CREATE OR REPLACE FUNCTION widening_columns(
    tables regclass[], names name[], through_sequences boolean
) RETURNS SETOF key_column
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
            SELECT seq, NULL FROM snowflake_internal.column_sequences(relid, name)
            WHERE through_sequences
            UNION ALL
            SELECT tbl, col FROM snowflake_internal.columns_using('pg_class', relid)
            WHERE name IS NULL AND (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = tbl)
        ) next
    )
    SELECT relid::regclass, attnum, attname, atttypid::regtype,
        snowflake_internal.is_narrow(atttypid), attinhcount > 0
    FROM reached CROSS JOIN LATERAL (
        SELECT attnum, attname, atttypid, attinhcount FROM pg_attribute
        WHERE attrelid = relid AND attname = name OFFSET 0) a
    ORDER BY relid, attnum;
END
$$;
COMMENT ON FUNCTION widening_columns IS
    'the given columns, and all that must be able to hold their values';

CREATE OR REPLACE FUNCTION widening_sequences(columns key_column[]) RETURNS SETOF regclass
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT seq FROM unnest(columns), snowflake_internal.column_sequences(rel, attname)
    GROUP BY seq ORDER BY seq::text COLLATE "C"
$$;
COMMENT ON FUNCTION widening_sequences IS 'the sequences of some columns';

-- AS bigint lifts a limit that came from the sequence's own type. A limit that was set to match a
-- narrow column's type needs NO MAXVALUE or NO MINVALUE as well.
CREATE OR REPLACE FUNCTION widening_sequence_statement(seq regclass) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
    last numeric := CASE WHEN rules.seqincrement > 0 THEN rules.seqmax ELSE -1 - rules.seqmin END;
    changes text := CASE WHEN rules.seqtypid <> 'int8'::regtype THEN ' AS bigint' END;
BEGIN
    IF last <> snowflake_internal.type_limit(rules.seqtypid, -1) AND last IN (
        SELECT snowflake_internal.type_limit(type, -1)
        FROM snowflake_internal.columns_using('pg_class', seq)
        WHERE snowflake_internal.is_narrow(type))
    THEN
        changes := concat(changes,
            CASE WHEN rules.seqincrement > 0 THEN ' NO MAXVALUE' ELSE ' NO MINVALUE' END);
    END IF;
    RETURN 'ALTER SEQUENCE ' || seq::text || changes;
END
$$;
COMMENT ON FUNCTION widening_sequence_statement IS
    'the statement that widens a sequence, or NULL if it needs none';

-- No DDL changes the type under a domain, so each narrow domain gets a copy over bigint.
--
-- A view's columns do not count, since they get their types from the view's tables.
CREATE OR REPLACE FUNCTION domain_stays(type oid, narrow_columns jsonb, domains oid[])
    RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_type t
        JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray)
        WHERE t.oid = type AND deptype = 'n' AND CASE classid::regclass
            WHEN 'pg_class'::regclass THEN objsubid <> 0
                AND NOT narrow_columns ? snowflake_internal.column_key(objid, objsubid)
                AND (SELECT relkind IN ('r', 'p', 'f', 'c') FROM pg_class WHERE oid = objid)
                AND NOT snowflake_internal.is_chunk(objid)
            WHEN 'pg_type'::regclass THEN objid <> ALL (domains)
                OR snowflake_internal.domain_stays(objid, narrow_columns, domains)
            END);
END
$$;
COMMENT ON FUNCTION domain_stays IS
    'whether a domain is still needed by a column or a type that is not being widened';

CREATE OR REPLACE FUNCTION widening_domains(narrow key_column[]) RETURNS SETOF key_domain
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE used (oid) AS (
        SELECT type::oid FROM unnest(narrow)
        UNION
        SELECT typbasetype FROM used JOIN pg_type USING (oid) WHERE typtype = 'd'
    ), layers (oid, depth) AS (
        SELECT oid, -1 FROM used JOIN pg_type USING (oid) WHERE typtype <> 'd'
        UNION ALL
        SELECT t.oid, depth + 1
        FROM layers JOIN pg_type t ON typbasetype = layers.oid AND t.oid IN (TABLE used)
    )
    SELECT oid::regtype, depth,
        format('%s.%I', typnamespace::regnamespace, CASE WHEN stays
            THEN snowflake_internal.free_name(typnamespace, typname::text, '_bigint')
            ELSE typname END),
        CASE WHEN NOT stays
            THEN snowflake_internal.free_name(typnamespace, typname::text, '_retired') END
    FROM layers JOIN pg_type USING (oid)
    CROSS JOIN snowflake_internal.domain_stays(oid,
        (SELECT jsonb_object_agg(snowflake_internal.column_key(rel::oid, attnum), true)
            FROM unnest(narrow)),
        ARRAY(TABLE used)) stays
    WHERE depth >= 0 ORDER BY depth, oid::regtype::text COLLATE "C"
$$;
COMMENT ON FUNCTION widening_domains IS
    'the domains of some narrow columns and those under them, the lowest first';

CREATE OR REPLACE FUNCTION wide_type(old oid, new_names jsonb) RETURNS text STABLE
    RETURN coalesce(new_names ->> old::text, 'bigint');
COMMENT ON FUNCTION wide_type IS 'the name of the type that takes the place of a narrow one';

-- In nextval('s')::integer, the cast only repeats the type that is being widened.
CREATE OR REPLACE FUNCTION wide_default(expression text) RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN regexp_replace(expression, '^([(].*[)])::(integer|smallint)$', E'\\1::bigint');
COMMENT ON FUNCTION wide_default IS
    'the default of a narrow column or domain, without a final cast that would keep it narrow';

-- PostgreSQL prints a cast wherever it has taken a domain or a smallint for an integer.
CREATE OR REPLACE FUNCTION wide_condition(condition text, operand text) RETURNS text
    IMMUTABLE PARALLEL SAFE
    RETURN replace(replace(condition, '(' || operand || ')::integer', operand),
        '(' || operand || ')::smallint', operand);
COMMENT ON FUNCTION wide_condition IS
    'a condition on one narrow operand, without the casts that would keep the operand narrow';

CREATE OR REPLACE FUNCTION domain_statements(d key_domain, new_names jsonb) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old pg_type := (SELECT t FROM pg_type t WHERE oid = d.type);
    target text := 'DOMAIN ' || d.new_name;
BEGIN
    IF d.retired_name IS NOT NULL THEN
        RETURN NEXT format('ALTER DOMAIN %s RENAME TO %I', d.type, d.retired_name);
    END IF;
    -- From PostgreSQL 17 on, NOT NULL is among the constraints.
    RETURN NEXT snowflake_internal.statement_as(
        snowflake_internal.reading_role(old.typowner, old.typdefaultbin::text),
        format('CREATE %s AS %s%s%s', target,
            snowflake_internal.wide_type(old.typbasetype, new_names),
            ' DEFAULT ' || snowflake_internal.wide_default(pg_get_expr(old.typdefaultbin, 0)),
            CASE WHEN old.typnotnull AND NOT EXISTS (SELECT FROM pg_constraint
                WHERE contypid = d.type AND contype = 'n') THEN ' NOT NULL' END));
    RETURN NEXT format('ALTER %s OWNER TO %s', target, old.typowner::regrole);
    RETURN QUERY SELECT snowflake_internal.privileges_of(
        old.typacl, old.typowner, old.typnamespace, 'T'::"char", target);
    RETURN QUERY SELECT snowflake_internal.comments_of('pg_type'::regclass, old.oid, 0, target);
    RETURN QUERY SELECT snowflake_internal.domain_constraints(d, true);
END
$$;
COMMENT ON FUNCTION domain_statements IS 'the statements that make the copy of a domain';

-- A constraint that is NOT VALID is added only after all rows have changed to the copy of the
-- domain. Otherwise that change would check it against them.
CREATE OR REPLACE FUNCTION domain_constraints(d key_domain, validated boolean) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM pg_constraint c JOIN pg_type t ON t.oid = contypid CROSS JOIN LATERAL (
        SELECT snowflake_internal.statement_as(
            snowflake_internal.reading_role(typowner, conbin::text),
            format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', d.new_name, conname,
                snowflake_internal.wide_condition(pg_get_constraintdef(c.oid), 'VALUE')))
        UNION ALL
        SELECT snowflake_internal.comments_of('pg_constraint'::regclass, c.oid, 0,
            format('CONSTRAINT %I ON DOMAIN %s', conname, d.new_name))
    ) statements (statement)
    WHERE contypid = d.type AND convalidated = validated
$$;
COMMENT ON FUNCTION domain_constraints IS
    'the statements that give the copy of a domain its constraints';
