-- Widening, part 7: the statements.
--
-- They hold no OID and call nothing of ours, so they also run in a copy of the schema elsewhere.

-- The one order of tables: those that a foreign key points to come first, as they do for writers.
CREATE FUNCTION snowflake_internal.table_order(tbl oid) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE WHEN EXISTS (
        SELECT FROM pg_depend JOIN pg_constraint c ON c.oid = objid
        WHERE refclassid = 'pg_class'::regclass AND refobjid = tbl
            AND classid = 'pg_constraint'::regclass AND confrelid = tbl
    ) THEN '1' ELSE '2' END || tbl::regclass;
END
$$;
COMMENT ON FUNCTION snowflake_internal.table_order(oid) IS 'what tables are sorted by';

-- A query locks a view before what is under it, so the views come first, from the top. LOCK would
-- take a view's tables with it and refuses a materialized one, but setting the owner only locks.
-- A table that the caller may not lock is left out: it is a blocker, or is locked by ALTER TABLE.
CREATE FUNCTION snowflake_internal.widening_locks(
    plan snowflake_internal.widening, more_tables regclass[]
) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('ALTER %s OWNER TO %s', target, owner::regrole)
        FROM unnest(plan.dependents)
        WHERE kind IN ('view', 'materialized view') AND pg_has_role(owner, 'USAGE')
            AND NOT pg_is_other_temp_schema(schema)
        ORDER BY height, target COLLATE "C";

    RETURN QUERY SELECT format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE',
            string_agg(rel::text, ', ' ORDER BY snowflake_internal.table_order(rel::oid) COLLATE "C"))
        FROM (
            (SELECT tbl FROM unnest(plan.dependents) WHERE fate = 'remade'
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
COMMENT ON FUNCTION snowflake_internal.widening_locks(snowflake_internal.widening, regclass[]) IS
    'the statements that lock what a plan changes, with the descendants of its tables';

CREATE FUNCTION snowflake_internal.foreign_key_ends(plan snowflake_internal.widening)
    RETURNS SETOF regclass
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT unnest(ARRAY[conrelid, confrelid])::regclass
    FROM unnest(plan.dependents) JOIN pg_constraint ON oid = object
    WHERE kind = 'table constraint' AND contype = 'f' AND fate <> 'inherited'
$$;
COMMENT ON FUNCTION snowflake_internal.foreign_key_ends(snowflake_internal.widening) IS
    'the tables that are locked as a plan''s foreign keys are made again';

CREATE FUNCTION snowflake_internal.ancestors(tbl oid) RETURNS TABLE (ancestor oid, distance integer)
    STABLE
BEGIN ATOMIC
    WITH RECURSIVE line (relid, distance) AS (
        SELECT tbl, 0
        UNION
        SELECT inhparent, distance + 1 FROM line JOIN pg_inherits ON inhrelid = relid
    )
    SELECT * FROM line;
END;
COMMENT ON FUNCTION snowflake_internal.ancestors(oid) IS 'a table, and all that it inherits from';

-- A child's own column would need an ALTER TABLE of its own, and so a second rewrite. But a parent
-- can borrow the column for the time: adding and dropping it rewrites nothing, and leaves the child
-- its own. That needs a plain tree, in which every column of that name is being widened alike.
CREATE FUNCTION snowflake_internal.widening_host(c snowflake_internal.key_column, new_types jsonb)
    RETURNS regclass
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    host oid;
BEGIN
    SELECT ancestor INTO host
        FROM snowflake_internal.ancestors(c.rel::oid) JOIN pg_attribute ON attrelid = ancestor
        WHERE distance > 0 AND new_types ? snowflake_internal.column_key(attrelid, attnum)
        ORDER BY distance DESC LIMIT 1;
    IF host IS NULL OR c.type NOT IN ('int2', 'int4') THEN
        RETURN c.rel;
    END IF;

    RETURN (
        WITH RECURSIVE tree (relid) AS (
            SELECT host UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = relid
        )
        SELECT CASE WHEN bool_and(
            NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relid AND inhseqno > 1)
            AND (attnum IS NULL OR relid <> host AND atttypid = c.type AND attgenerated = ''
                AND new_types ? snowflake_internal.column_key(relid, attnum))
        ) THEN host ELSE c.rel END
        FROM tree LEFT JOIN pg_attribute ON attrelid = relid AND attname = c.attname);
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_host(snowflake_internal.key_column, jsonb) IS
    'the table in whose ALTER TABLE a column is widened';

-- One ALTER TABLE for each table, so that it is rewritten once, and parents before their children.
CREATE FUNCTION snowflake_internal.widening_rewrites(plan snowflake_internal.widening)
    RETURNS SETOF snowflake_internal.step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_types jsonb := plan.new_types;
    domains snowflake_internal.key_domain[] := plan.domains;
    rewrite record;
BEGIN
    FOR rewrite IN
        WITH generated AS (
            SELECT * FROM unnest(plan.dependents) WHERE kind = 'table column' AND fate = 'remade'
        ), clauses (host, place, clause, borrowed, type) AS (
            SELECT host, min(attnum + CASE host WHEN rel THEN 0 ELSE 2000 END),
                format('ALTER COLUMN %I TYPE %s', attname,
                    snowflake_internal.wide_type(type::oid, domains)),
                CASE WHEN bool_and(host <> rel) THEN quote_ident(attname) END, type
            FROM unnest(plan.narrow) c, snowflake_internal.widening_host(c, new_types) host
            WHERE NOT is_inherited AND (rel, attnum) NOT IN (SELECT tbl, part FROM generated)
            GROUP BY host, attname, type
            UNION ALL
            SELECT tbl, 4000 + part, substr(definition, length(format('ALTER TABLE %s ', tbl)) + 1),
                NULL, NULL
            FROM generated
        )
        SELECT host, row_number() OVER in_order AS number, count(*) OVER () AS total,
            string_agg(clause, ', ' ORDER BY place, clause COLLATE "C") AS changes,
            string_agg('ADD COLUMN ' || borrowed || ' ' || type, ', '
                ORDER BY borrowed COLLATE "C") AS borrow,
            string_agg('DROP COLUMN ' || borrowed, ', ' ORDER BY borrowed COLLATE "C") AS give_back
        FROM clauses GROUP BY host
        WINDOW in_order AS (ORDER BY (SELECT max(distance) FROM snowflake_internal.ancestors(host)),
            snowflake_internal.table_order(host::oid) COLLATE "C")
        ORDER BY number
    LOOP
        RETURN QUERY SELECT format('ALTER TABLE %s %s', rewrite.host, clauses), progress
        FROM (VALUES (rewrite.borrow, NULL),
            (rewrite.changes,
                format('widening table %s (%s of %s)', rewrite.host, rewrite.number, rewrite.total)),
            (rewrite.give_back, NULL)) steps (clauses, progress)
        WHERE clauses IS NOT NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_rewrites(snowflake_internal.widening) IS
    'the steps that change the types of the columns';

CREATE FUNCTION snowflake_internal.save_settings(names text[]) RETURNS text STABLE
    RETURN (SELECT 'SELECT ' || string_agg(format(
        'pg_catalog.set_config(%L, pg_catalog.current_setting(%L), true)',
        'snowflake_widen.' || name, name), ', ') FROM unnest(names) name);
COMMENT ON FUNCTION snowflake_internal.save_settings(text[]) IS
    'the statement that notes some settings, for the rest of the transaction';

CREATE FUNCTION snowflake_internal.restore_settings(names text[]) RETURNS text STABLE
    RETURN (SELECT 'SELECT ' || string_agg(format(
        'pg_catalog.set_config(%L, pg_catalog.current_setting(%L), true)',
        name, 'snowflake_widen.' || name), ', ') FROM unnest(names) name);
COMMENT ON FUNCTION snowflake_internal.restore_settings(text[]) IS
    'the statement that gives some settings their noted values back';

-- Definitions mean what they should only under the settings that they were written for. Whoever
-- runs the statements by hand has others, and gets them back at the end.
CREATE FUNCTION snowflake_internal.widening_steps(plan snowflake_internal.widening)
    RETURNS SETOF snowflake_internal.step
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET jit = off
    SET quote_all_identifiers = off SET standard_conforming_strings = on
    SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3
AS $$
DECLARE
    settings CONSTANT text[] := '{search_path, standard_conforming_strings, check_function_bodies,
        default_tablespace, role}';
    domains snowflake_internal.key_domain[] := plan.domains;
    has_definitions boolean := domains <> '{}'
        OR EXISTS (SELECT FROM unnest(plan.dependents) WHERE fate IN ('remade', 'replaced'));
    d snowflake_internal.dependent;
BEGIN
    IF has_definitions THEN
        RETURN QUERY SELECT unnest(ARRAY[snowflake_internal.save_settings(settings),
            'SET LOCAL search_path = pg_catalog, pg_temp',
            'SET LOCAL standard_conforming_strings = on', 'SET LOCAL check_function_bodies = off',
            'SET LOCAL default_tablespace = ''''']), NULL::text;
    END IF;

    -- Clear the way, from the top down.
    RETURN QUERY SELECT removal, NULL::text
        FROM unnest(plan.dependents) dependent, snowflake_internal.widening_removal(dependent) removal
        WHERE fate IN ('remade', 'replaced') AND removal IS NOT NULL
        ORDER BY height, target COLLATE "C";

    -- Change the types.
    RETURN QUERY SELECT snowflake_internal.domain_statements(domain, domains), NULL::text
        FROM unnest(domains) domain;
    RETURN QUERY SELECT * FROM snowflake_internal.widening_rewrites(plan);
    RETURN QUERY SELECT snowflake_internal.domain_constraints(domain, false), NULL::text
        FROM unnest(domains) domain;
    RETURN QUERY SELECT format('DROP DOMAIN %s.%I', typnamespace::regnamespace, retired_name),
            NULL::text
        FROM unnest(domains) JOIN pg_type ON oid = type WHERE retired_name IS NOT NULL
        ORDER BY depth DESC, new_name COLLATE "C";

    -- Bring everything back, from the bottom up.
    FOREACH d IN ARRAY plan.dependents LOOP
        IF d.fate IN ('remade', 'replaced') THEN
            RETURN QUERY SELECT snowflake_internal.widening_creation(d), NULL::text;
        END IF;
        IF d.fate = 'remade' THEN
            RETURN QUERY SELECT snowflake_internal.dependent_properties(d), NULL::text;
        END IF;
    END LOOP;
    RETURN QUERY SELECT snowflake_internal.dependent_properties(dependent), NULL::text
        FROM unnest(plan.dependents) dependent WHERE fate = 'inherited';

    -- Only now are all the functions and policies back that a materialized view may meet.
    RETURN QUERY SELECT 'REFRESH ' || target, 'refreshing materialized view ' || object::regclass
        FROM unnest(plan.dependents) JOIN pg_class ON oid = object
        WHERE kind = 'materialized view' AND relispopulated
        ORDER BY height DESC, target COLLATE "C";

    IF has_definitions THEN
        RETURN NEXT (snowflake_internal.restore_settings(settings), NULL::text);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_steps(snowflake_internal.widening) IS
    'the steps of a plan, apart from its locks and its sequences';
