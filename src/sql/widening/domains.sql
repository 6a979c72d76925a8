-- Widening, part 4: domains. No DDL changes the type under one, so each gets a copy over bigint.

-- A view's columns do not count, since they get their types from the view's tables.
CREATE FUNCTION snowflake_internal.domain_stays(type oid, narrow_columns jsonb, domains oid[])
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
            WHEN 'pg_type'::regclass THEN objid <> ALL (domains)
                OR snowflake_internal.domain_stays(objid, narrow_columns, domains)
            END);
END
$$;
COMMENT ON FUNCTION snowflake_internal.domain_stays(oid, jsonb, oid[]) IS
    'whether a domain is still needed by a column or a type that is not being widened';

CREATE FUNCTION snowflake_internal.widening_domains(narrow snowflake_internal.key_column[])
    RETURNS SETOF snowflake_internal.key_domain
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
COMMENT ON FUNCTION snowflake_internal.widening_domains(snowflake_internal.key_column[]) IS
    'the domains of some narrow columns and those under them, the lowest first';

CREATE FUNCTION snowflake_internal.wide_type(old oid, new_names jsonb) RETURNS text STABLE
    RETURN coalesce(new_names ->> old::text, 'bigint');
COMMENT ON FUNCTION snowflake_internal.wide_type(oid, jsonb) IS
    'the name of the type that takes the place of a narrow one';

-- In nextval('s')::integer, the cast only repeats the type that is being widened.
CREATE FUNCTION snowflake_internal.wide_default(expression text) RETURNS text IMMUTABLE
    RETURN regexp_replace(expression, '^([(].*[)])::(integer|smallint)$', '\1::bigint');
COMMENT ON FUNCTION snowflake_internal.wide_default(text) IS
    'the default of a narrow column or domain, without a final cast that would keep it narrow';

-- PostgreSQL prints a cast wherever it has taken a domain or a smallint for an integer.
CREATE FUNCTION snowflake_internal.wide_condition(condition text, operand text) RETURNS text
    IMMUTABLE RETURN replace(replace(condition, '(' || operand || ')::integer', operand),
        '(' || operand || ')::smallint', operand);
COMMENT ON FUNCTION snowflake_internal.wide_condition(text, text) IS
    'a condition on one narrow operand, without the casts that would keep the operand narrow';

CREATE FUNCTION snowflake_internal.domain_statements(
    d snowflake_internal.key_domain, new_names jsonb
) RETURNS SETOF text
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
    RETURN NEXT format('CREATE %s AS %s%s%s', target,
        snowflake_internal.wide_type(old.typbasetype, new_names),
        ' DEFAULT ' || snowflake_internal.wide_default(pg_get_expr(old.typdefaultbin, 0)),
        CASE WHEN old.typnotnull AND NOT EXISTS (SELECT FROM pg_constraint
            WHERE contypid = d.type AND contype = 'n') THEN ' NOT NULL' END);
    RETURN NEXT format('ALTER %s OWNER TO %s', target, old.typowner::regrole);
    RETURN QUERY SELECT snowflake_internal.privileges_of(
        old.typacl, old.typowner, old.typnamespace, 'T'::"char", target);
    RETURN QUERY SELECT snowflake_internal.remarks_of('pg_type'::regclass, old.oid, 0, target);
    RETURN QUERY SELECT snowflake_internal.domain_constraints(d, true);
END
$$;
COMMENT ON FUNCTION snowflake_internal.domain_statements(
    snowflake_internal.key_domain, jsonb
) IS 'the statements that make the copy of a domain';

-- A constraint that is NOT VALID is added only after the columns have changed to the copy of the
-- domain. Otherwise that change would check it against the old rows.
CREATE FUNCTION snowflake_internal.domain_constraints(
    d snowflake_internal.key_domain, validated boolean
) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT statement FROM pg_constraint c CROSS JOIN LATERAL (
        SELECT format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', d.new_name, conname,
            snowflake_internal.wide_condition(pg_get_constraintdef(c.oid), 'VALUE'))
        UNION ALL
        SELECT snowflake_internal.remarks_of('pg_constraint'::regclass, c.oid, 0,
            format('CONSTRAINT %I ON DOMAIN %s', conname, d.new_name))
    ) statements (statement)
    WHERE contypid = d.type AND convalidated = validated
$$;
COMMENT ON FUNCTION snowflake_internal.domain_constraints(snowflake_internal.key_domain, boolean)
    IS 'the statements that give the copy of a domain its constraints';
