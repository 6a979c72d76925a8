-- Widening, part 10: what stands in the way. PostgreSQL itself would stop at the first.

CREATE FUNCTION snowflake_internal.owner_blockers(relations regclass[])
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s %s', kind, rel),
        format('%s %s belongs to role %s.', initcap(kind), rel, relowner::regrole),
        'Run as a role that has the rights of every owner.'
    FROM unnest(relations) rel JOIN pg_class ON oid = rel
    CROSS JOIN LATERAL (SELECT CASE relkind WHEN 'S' THEN 'sequence' WHEN 'v' THEN 'view'
        WHEN 'm' THEN 'view' ELSE 'table' END) kinds (kind)
    WHERE NOT pg_has_role(relowner, 'USAGE')
$$;
COMMENT ON FUNCTION snowflake_internal.owner_blockers(regclass[]) IS
    'the relations that the caller may not alter';

-- The refusals of ALTER COLUMN TYPE that no order of statements gets round.
CREATE FUNCTION snowflake_internal.column_blockers(c snowflake_internal.key_column)
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('column %s.%I', c.rel, c.attname),
        format('Column %s.%I must be widened, but %s.', c.rel, c.attname, problem), remedy
    FROM (
        SELECT 'is in a partition key',
            'Detach the partitions, widen them, and attach them to a new parent with a bigint key.'
        FROM pg_depend WHERE (classid, objid, objsubid) = ('pg_class'::regclass, c.rel, c.attnum)
            AND refclassid = classid AND refobjid = c.rel AND deptype = 'i'
        UNION ALL
        SELECT problem, remedy FROM pg_class CROSS JOIN LATERAL (VALUES
            (relkind = 'f', 'is in a foreign table',
                'Take that out of its parent, and widen it on both servers.'),
            (reloftype <> 0, 'is in a typed table', 'Use ALTER TYPE with CASCADE.'),
            (pg_is_other_temp_schema(relnamespace), 'is in another connection''s temporary table',
                'Drop that table, or end its connection.')
        ) cases (applies, problem, remedy)
        WHERE oid = c.rel AND applies
        UNION ALL
        SELECT 'is inherited from unrelated tables', 'Leave it one of them, with NO INHERIT.'
        FROM snowflake_internal.ancestors(c.rel::oid)
        JOIN pg_attribute ON attrelid = ancestor AND attname = c.attname AND attinhcount = 0
        WHERE c.is_inherited HAVING count(DISTINCT ancestor) > 1
    ) reasons (problem, remedy);
END
$$;
COMMENT ON FUNCTION snowflake_internal.column_blockers(snowflake_internal.key_column) IS
    'what prevents a change of a column''s type';

CREATE FUNCTION snowflake_internal.table_blockers(tbl regclass)
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The row type, and every array, domain and composite type that is built on it.
    RETURN QUERY WITH RECURSIVE containers (type, holder, number) AS (
        SELECT reltype, 0::oid, 0 FROM pg_class WHERE oid = tbl
        UNION
        SELECT coalesce(c.reltype, objid), CASE WHEN c.relkind IN ('r', 'p', 'm') THEN objid END,
            objsubid
        FROM containers
        JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
        LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
        WHERE coalesce(holder, 0) = 0 AND (classid = 'pg_type'::regclass OR objsubid > 0)
    )
    SELECT format('column %s.%I', holder::regclass, attname),
        format('Table %s must be rewritten, but column %s.%I stores its row type.',
            tbl, holder::regclass, attname),
        'Give that column another type.'
    FROM containers JOIN pg_attribute ON attrelid = holder AND attnum = number;

    -- The rewrite would fail on such an index, or finish it.
    RETURN QUERY SELECT 'index ' || indexrelid::regclass,
        format('Table %s must be rewritten, but its index %s is invalid.',
            tbl, indexrelid::regclass),
        'Finish that index, or drop it.'
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = tbl AND NOT indisvalid AND (indisunique OR relkind = 'I');
END
$$;
COMMENT ON FUNCTION snowflake_internal.table_blockers(regclass) IS
    'what prevents the rewrite of a table';

CREATE FUNCTION snowflake_internal.domain_blockers(d snowflake_internal.key_domain)
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rule pg_constraint;
BEGIN
    RETURN QUERY SELECT 'domain ' || d.type,
        format('Domain %s must be made again over bigint, but %s.', d.type, problem), remedy
    FROM pg_type CROSS JOIN LATERAL (
        SELECT * FROM snowflake_internal.privilege_problems(typowner, typnamespace, typacl)
        UNION ALL
        SELECT 'is not the application''s own', 'Give its columns a type that is based on bigint.'
        WHERE typnamespace <> pg_my_temp_schema()
            AND NOT snowflake_internal.is_application_object('pg_type', d.type::oid, typnamespace)
    ) reasons
    WHERE oid = d.type;

    FOR rule IN SELECT * FROM pg_constraint WHERE contypid = d.type AND contype = 'c' LOOP
        BEGIN
            PERFORM snowflake_internal.rehearse(
                format('SELECT %s FROM (SELECT 1::bigint) domain (value)',
                    snowflake_internal.wide_condition(pg_get_expr(rule.conbin, 0), 'VALUE')),
                '{}'::jsonb, 0::oid, 0::oid);
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            RETURN NEXT ('domain ' || d.type,
                format('Constraint %I of domain %s does not work for bigint: %s.',
                    rule.conname, d.type, SQLERRM),
                'Make what it calls take bigint, or drop it.'::text);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.domain_blockers(snowflake_internal.key_domain) IS
    'what prevents the copy of a domain';

CREATE FUNCTION snowflake_internal.widening_blockers(plan snowflake_internal.widening)
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
    SET quote_all_identifiers = off
AS $$
DECLARE
    tables regclass[] := ARRAY(SELECT DISTINCT rel FROM unnest(plan.narrow));
    new_types jsonb := plan.new_types || snowflake_internal.changed_view_columns(plan.dependents);
    reordered regclass[] := ARRAY(SELECT DISTINCT tbl FROM unnest(plan.dependents)
        WHERE kind = 'table column' AND snowflake_internal.moves_to_end(tbl, part));
BEGIN
    RETURN QUERY SELECT * FROM snowflake_internal.owner_blockers(tables)
        UNION SELECT b.* FROM unnest(tables) tbl, snowflake_internal.table_blockers(tbl) b
        UNION SELECT b.* FROM unnest(plan.narrow) c, snowflake_internal.column_blockers(c) b
        UNION SELECT b.* FROM unnest(plan.domains) d, snowflake_internal.domain_blockers(d) b
        UNION SELECT b.*
        FROM unnest(plan.dependents) d
        CROSS JOIN snowflake_internal.dependent_blockers(d, new_types, reordered) b;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_blockers(snowflake_internal.widening) IS
    'everything that would stop a plan';
