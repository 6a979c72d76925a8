-- The statements of a widening. They contain no OID, so they also run in a copy of the schema on
-- another server. They call a function of ours only where SQL has no way: see rights.sql and
-- materialized.sql.

-- Tables are always locked and rewritten in this order. Those that a foreign key points to come
-- first, because writers usually take them first.
CREATE OR REPLACE FUNCTION table_order(tbl oid) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE WHEN EXISTS (
        SELECT FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = tbl
            AND CASE WHEN classid = 'pg_constraint'::regclass AND deptype = 'n'
                THEN (SELECT confrelid = tbl FROM pg_constraint WHERE oid = objid) END
    ) THEN '1' ELSE '2' END || tbl::regclass;
END
$$;
COMMENT ON FUNCTION table_order IS 'what tables are sorted by';

-- A query locks a view before the tables under it, so the views come first here too, from the top
-- down. LOCK would also lock a view's tables, and refuses a materialized view. Setting a view's
-- owner to the owner that it has takes the lock and does nothing else.
--
-- A table that the caller may not lock is left out. Either it is a blocker, or ALTER TABLE locks
-- it.
CREATE OR REPLACE FUNCTION widening_locks(plan widening, more_tables regclass[]) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_internal.citus_settings(
        more_tables || ARRAY(SELECT rel FROM unnest(plan.narrow)));

    RETURN QUERY SELECT format('ALTER %s OWNER TO %s', target, owner::regrole)
        FROM unnest(plan.dependents)
        WHERE kind IN ('view', 'materialized view') AND pg_has_role(owner, 'USAGE')
            AND NOT pg_is_other_temp_schema(schema)
        ORDER BY height, target COLLATE "C";

    RETURN QUERY SELECT format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE',
            string_agg(rel::text, ', '
                ORDER BY snowflake_internal.table_order(rel::oid) COLLATE "C"))
        FROM (
            (SELECT tbl FROM unnest(plan.dependents) WHERE handling = 'recreated'
                UNION SELECT unnest(more_tables)
                EXCEPT SELECT rel FROM unnest(plan.narrow) WHERE is_inherited)
            UNION SELECT rel FROM unnest(plan.narrow) WHERE NOT is_inherited
        ) tables (rel)
        JOIN pg_class ON oid = rel
        WHERE relkind IN ('r', 'p') AND has_table_privilege(rel, 'UPDATE, DELETE, TRUNCATE')
            AND NOT pg_is_other_temp_schema(relnamespace)
        HAVING count(*) > 0;
END
$$;
COMMENT ON FUNCTION widening_locks IS
    'the statements that lock what a plan changes, with the descendants of its tables';

-- A column that only a child has would need its own ALTER TABLE, which would rewrite the child a
-- second time. So the parent gets a column of that name while it is altered, and the child's
-- changes with it. Adding and dropping the parent's column rewrites nothing, and the child keeps
-- its own. This works only if no child has two parents, and every column of that name in the tree
-- has the same type, is neither generated nor of a domain, and is being widened.
CREATE OR REPLACE FUNCTION can_alter_via_parent(
    parent regclass, col name, type regtype, new_types jsonb
) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN type IN ('int2', 'int4') AND (
        WITH RECURSIVE tree (relid) AS (
            SELECT parent::oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relid
        )
        SELECT bool_and(
            (relid = parent OR (SELECT count(*) = 1 FROM pg_inherits WHERE inhrelid = relid))
            AND (attnum IS NULL OR relid <> parent AND atttypid = type AND attgenerated = ''
                AND new_types ? snowflake_internal.column_key(relid, attnum)))
        FROM tree LEFT JOIN pg_attribute ON attrelid = relid AND attname = col);
END
$$;
COMMENT ON FUNCTION can_alter_via_parent IS
    'whether a column of some children can be widened in the ALTER TABLE of their parent';

-- One ALTER TABLE for each table, so that it is rewritten once, and parents before their children.
CREATE OR REPLACE FUNCTION widening_rewrites(plan widening) RETURNS SETOF step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_types jsonb := plan.new_types;
    new_names jsonb := plan.new_names;
    tables jsonb := (SELECT jsonb_object_agg(rel::oid, true) FROM unnest(plan.narrow));
    roles jsonb := snowflake_internal.rewriting_roles(plan);
    rewrite record;
BEGIN
    FOR rewrite IN
        WITH generated AS (
            SELECT * FROM unnest(plan.dependents)
            WHERE kind = 'table column' AND handling = 'recreated'
        ), alike AS (
            SELECT top, attname, type, array_agg(c) AS columns, CASE WHEN bool_and(rel <> top)
                THEN snowflake_internal.can_alter_via_parent(top, attname, type, new_types)
                END AS is_via_parent
            FROM unnest(plan.narrow) c CROSS JOIN LATERAL (
                SELECT ancestor::regclass FROM snowflake_internal.ancestors(rel)
                WHERE tables ? ancestor::text ORDER BY distance DESC, ancestor LIMIT 1
            ) topmost_widened (top)
            WHERE NOT is_inherited AND (rel, attnum) NOT IN (SELECT tbl, part FROM generated)
            GROUP BY top, attname, type
        ), clauses (host, place, clause, added, type) AS (
            SELECT DISTINCT CASE WHEN is_via_parent THEN top ELSE rel END,
                CASE WHEN is_via_parent THEN NULL ELSE attnum END,
                format('ALTER COLUMN %I TYPE %s', c.attname,
                    snowflake_internal.wide_type(c.type::oid, new_names)),
                CASE WHEN is_via_parent THEN quote_ident(c.attname) END, c.type
            FROM alike, unnest(columns) c
            UNION ALL
            SELECT tbl, part, substr(definition, length(format('ALTER TABLE %s ', tbl)) + 1),
                NULL, NULL
            FROM generated
        )
        SELECT host, row_number() OVER in_order AS number, count(*) OVER () AS total,
            string_agg(clause, ', ' ORDER BY place, clause COLLATE "C") AS changes,
            string_agg('ADD COLUMN ' || added || ' ' || type, ', '
                ORDER BY added COLLATE "C") AS additions,
            string_agg('DROP COLUMN ' || added, ', ' ORDER BY added COLLATE "C") AS removals
        FROM clauses GROUP BY host
        WINDOW in_order AS (ORDER BY (SELECT max(distance) FROM snowflake_internal.ancestors(host)),
            snowflake_internal.table_order(host::oid) COLLATE "C")
        ORDER BY number
    LOOP
        RETURN QUERY SELECT snowflake_internal.statement_as(role::oid,
                format('ALTER TABLE %s %s', rewrite.host, clauses)), progress
        FROM (VALUES (rewrite.additions, NULL, NULL),
            (rewrite.changes, roles ->> rewrite.host::oid::text,
                format('widening table %s (%s of %s)',
                    rewrite.host, rewrite.number, rewrite.total)),
            (rewrite.removals, NULL, NULL)) steps (clauses, role, progress)
        WHERE clauses IS NOT NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widening_rewrites IS 'the steps that change the types of the columns';

-- A printed definition keeps its meaning only under the settings with which it was printed. Whoever
-- runs the statements by hand may have others, so the statements set them, and restore them at the
-- end.
CREATE OR REPLACE FUNCTION widening_steps(plan widening) RETURNS SETOF step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET work_mem = '256MB'
    SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3
    SET TimeZone = 'UTC' SET bytea_output = 'hex'
AS $$
DECLARE
    settings text[] :=
        '{search_path, standard_conforming_strings, check_function_bodies, default_tablespace}';
    assignments text[] := ARRAY['pg_catalog, pg_temp', 'on', 'off', ''''''];
    domains snowflake_internal.key_domain[] := plan.domains;
    new_types jsonb := plan.new_types;
    new_names jsonb := plan.new_names;
    hiding regclass[] := ARRAY(SELECT snowflake_internal.tables_hiding_rows(plan));
    has_definitions boolean := domains <> '{}' OR snowflake_internal.rewriting_roles(plan) <> '{}'
        OR EXISTS (SELECT FROM unnest(plan.dependents) WHERE handling IN ('recreated', 'replaced'));
    d snowflake_internal.dependent;
    number bigint := 0;
BEGIN
    -- Some values of a materialized view are kept as text.
    IF EXISTS (SELECT FROM unnest(plan.dependents) WHERE kind = 'materialized view') THEN
        settings := settings || '{extra_float_digits, DateStyle}'::text[];
        assignments := assignments || '{3, ISO}'::text[];
    END IF;
    IF has_definitions THEN
        RETURN QUERY
            SELECT snowflake_internal.copy_settings(settings, '', 'snowflake_widen.'), NULL::text;
        RETURN QUERY SELECT format('SET LOCAL %s = %s', setting, assignment), NULL::text
            FROM unnest(settings, assignments) pairs (setting, assignment);
    END IF;

    -- Clear the way, from the top down.
    RETURN QUERY SELECT statement, progress
        FROM (SELECT one, row_number() OVER () FROM unnest(plan.dependents) one)
            numbered (dependent, place)
        CROSS JOIN LATERAL (
            SELECT 1, snowflake_internal.saving_rows(dependent,
                    snowflake_internal.waiting_table(dependent, place), new_types),
                (SELECT 'copying the rows of materialized view ' || oid::regclass FROM pg_class
                    WHERE oid = (dependent).object AND relispopulated)
            WHERE (dependent).kind = 'materialized view'
            UNION ALL
            SELECT 2, snowflake_internal.widening_removal(dependent), NULL
        ) steps (turn, statement, progress)
        WHERE (dependent).handling IN ('recreated', 'replaced') AND statement IS NOT NULL
        ORDER BY (dependent).height, (dependent).target COLLATE "C", turn;
    RETURN QUERY SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', unnest(hiding)),
        NULL::text;

    -- Change the types.
    RETURN QUERY SELECT snowflake_internal.domain_statements(domain, new_names), NULL::text
        FROM unnest(domains) domain;
    RETURN QUERY SELECT * FROM snowflake_internal.widening_rewrites(plan);
    RETURN QUERY SELECT format('DROP DOMAIN %s.%I', typnamespace::regnamespace, retired_name),
            NULL::text
        FROM unnest(domains) JOIN pg_type ON oid = type WHERE retired_name IS NOT NULL
        ORDER BY depth DESC, new_name COLLATE "C";

    -- Bring everything back, from the bottom up.
    FOREACH d IN ARRAY plan.dependents LOOP
        number := number + 1;
        IF d.handling IN ('recreated', 'replaced') THEN
            RETURN QUERY SELECT snowflake_internal.widening_creation(d), NULL::text;
        END IF;
        IF d.handling = 'recreated' THEN
            RETURN QUERY SELECT snowflake_internal.dependent_properties(d), NULL::text;
        END IF;
        IF d.kind = 'materialized view' THEN
            RETURN NEXT (snowflake_internal.restoring_rows(d,
                snowflake_internal.waiting_table(d, number)), NULL::text);
        END IF;
    END LOOP;
    RETURN QUERY SELECT snowflake_internal.dependent_properties(dependent), NULL::text
        FROM unnest(plan.dependents) dependent WHERE handling = 'inherited';
    RETURN QUERY SELECT snowflake_internal.domain_constraints(domain, false), NULL::text
        FROM unnest(domains) domain;
    RETURN QUERY SELECT format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', unnest(hiding)),
        NULL::text;

    IF has_definitions THEN
        RETURN QUERY
            SELECT snowflake_internal.copy_settings(settings, 'snowflake_widen.', ''), NULL::text;
    END IF;
END
$$;
COMMENT ON FUNCTION widening_steps IS 'the steps of a plan, apart from its locks and its sequences';
