-- Whose rights the application's code has while a widening runs it, and which rows it sees.
--
-- PostgreSQL builds an index as its table's owner. But it evaluates checks, generated columns and
-- literals as whoever runs the statement. So where those hold code of a role that lacks the
-- caller's rights, the statement runs as that role. It is the `creator` of a dependent.

CREATE OR REPLACE FUNCTION run_as(role regrole, statement text) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_run_as' LANGUAGE C STRICT;
COMMENT ON FUNCTION run_as IS
    'runs a statement as a role that the caller may become, with no way back';

-- The statements may run in another database. Without the extension, any role could have made a
-- schema with the name of ours.
CREATE OR REPLACE FUNCTION demand_extension(purpose text) RETURNS text STABLE
    RETURN format('IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = %L '
        'AND extversion NOT IN (%L, %L)) THEN '
        'RAISE object_not_in_prerequisite_state USING MESSAGE = %L, HINT = %L; END IF;',
        'pg_snowflake', '1.0', '1.1', 'this script needs extension pg_snowflake to ' || purpose,
        'Create or update the extension.');
COMMENT ON FUNCTION demand_extension IS 'PL/pgSQL that fails where our functions are missing';

CREATE OR REPLACE FUNCTION statement_as(role oid, statement text) RETURNS text STABLE
    RETURN CASE WHEN role IS NULL THEN statement ELSE format('DO %L',
        format('BEGIN %s PERFORM snowflake_internal.run_as(%L, %L); END',
            demand_extension('run a statement as role ' || role_spelling(role)),
            role_spelling(role), statement)) END;
COMMENT ON FUNCTION statement_as IS 'a statement that runs as a role, or with NULL as the caller';

CREATE OR REPLACE FUNCTION stored_trees(d dependent) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE d.kind
    WHEN 'view', 'materialized view' THEN
        RETURN (SELECT ev_action FROM pg_rewrite WHERE ev_class = d.object AND ev_type = '1');
    WHEN 'rule' THEN
        RETURN (SELECT concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid = d.object);
    WHEN 'function', 'procedure' THEN
        RETURN (SELECT concat(proargdefaults, prosqlbody) FROM pg_proc WHERE oid = d.object);
    WHEN 'policy' THEN
        RETURN (SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE oid = d.object);
    WHEN 'trigger' THEN
        RETURN (SELECT tgqual FROM pg_trigger WHERE oid = d.object);
    WHEN 'index', 'table constraint' THEN
        IF d.index IS NULL THEN
            RETURN (SELECT conbin FROM pg_constraint WHERE oid = d.object);
        END IF;
        RETURN (SELECT nullif(concat(indexprs, indpred), '') FROM pg_index
            WHERE indexrelid = d.index);
    WHEN 'table column' THEN
        RETURN (SELECT adbin FROM pg_attrdef WHERE adrelid = d.tbl AND adnum = d.part);
    WHEN 'default value' THEN
        RETURN (SELECT adbin FROM pg_attrdef WHERE oid = d.object);
    WHEN 'statistics object' THEN
        RETURN (SELECT stxexprs FROM pg_statistic_ext WHERE oid = d.object);
    ELSE
        RETURN NULL;
    END CASE;
END
$$;
COMMENT ON FUNCTION stored_trees IS
    'the parsed expressions of a dependent, as the catalogs hold them';

-- Reading a literal runs the checks of any domain within its type. Evaluating an expression also
-- runs its functions, and of those only an immutable one in C is known to run nothing else. Objects
-- below OID 16384 are PostgreSQL's own.
CREATE OR REPLACE FUNCTION runs_code(trees text, is_evaluated boolean) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (
        SELECT FROM regexp_matches(trees, ':consttype (\d+) [^{}]*:constisnull false', 'g') used
        WHERE used[1]::oid >= 16384 AND (
            SELECT coalesce(element.typtype, t.typtype) NOT IN ('b', 'e')
            FROM pg_type t LEFT JOIN pg_type element ON element.oid = t.typelem
            WHERE t.oid = used[1]::oid))
    THEN
        RETURN true;
    ELSIF NOT is_evaluated THEN
        RETURN false;
    END IF;
    RETURN trees ~ '[{]COERCETODOMAIN ' OR EXISTS (
        SELECT FROM regexp_matches(trees, ':resulttype (\d+)', 'g') used
        WHERE used[1]::oid >= 16384 AND (
            SELECT typtype NOT IN ('b', 'e') OR typelem <> 0 FROM pg_type WHERE oid = used[1]::oid)
        UNION ALL
        SELECT FROM regexp_matches(trees, ':(?:op)?funcid (\d+)', 'g') used
        WHERE (SELECT provolatile <> 'i' OR oid >= 16384 AND probin IS NULL
            FROM pg_proc WHERE oid = used[1]::oid));
END
$$;
COMMENT ON FUNCTION runs_code IS
    'whether reading or evaluating some stored expressions can run code of the application';

CREATE OR REPLACE FUNCTION lesser_role(role oid) RETURNS oid STABLE
    RETURN CASE WHEN NOT pg_has_role(role, current_user, 'USAGE') THEN role END;
COMMENT ON FUNCTION lesser_role IS 'a role if it lacks the rights of the caller, or else NULL';

CREATE OR REPLACE FUNCTION reading_role(owner oid, trees text) RETURNS oid STABLE
    RETURN CASE WHEN runs_code(trees, false) THEN lesser_role(owner) END;
COMMENT ON FUNCTION reading_role IS
    'the role that is to store an expression without evaluating it, or NULL for the caller';

CREATE OR REPLACE FUNCTION creation_runs_code(d dependent) RETURNS boolean STABLE
    RETURN coalesce(runs_code(stored_trees(d),
        (d).kind = 'table column' OR (d).kind = 'table constraint' AND (d).index IS NULL), false);
COMMENT ON FUNCTION creation_runs_code IS
    'whether creating a dependent can run code of the application';

CREATE OR REPLACE FUNCTION ancestors(tbl oid) RETURNS TABLE (ancestor oid, distance integer)
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE line (relid, steps) AS (
        SELECT tbl, 0
        UNION
        SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = relid)), steps + 1
        FROM line
    )
    SELECT * FROM line;
END
$$;
COMMENT ON FUNCTION ancestors IS 'a table, and all that it inherits from';

-- The result maps the OID of a table to that of a role. A parent's statement rewrites its children
-- too. A column that gets the copy of a domain is checked against it.
CREATE OR REPLACE FUNCTION rewriting_roles(plan widening) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    domains_run_code boolean := EXISTS (
        SELECT FROM unnest(plan.domains) JOIN pg_constraint ON contypid = type
        WHERE snowflake_internal.runs_code(conbin::text, true));
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(ancestor, role ORDER BY role), '{}')
        FROM (
            SELECT tbl, creator FROM unnest(plan.dependents)
            WHERE handling = 'rebuilt' OR kind = 'table column'
            UNION
            SELECT rel, snowflake_internal.lesser_role(relowner)
            FROM unnest(plan.narrow) JOIN pg_class ON oid = rel
            WHERE domains_run_code AND type NOT IN ('int2', 'int4')
        ) tables (tbl, role), snowflake_internal.ancestors(tbl::oid)
        WHERE role IS NOT NULL);
END
$$;
COMMENT ON FUNCTION rewriting_roles IS
    'the tables that are rewritten as another role than the caller';

-- Such a foreign key is not left to a rewrite, which may run as one of the owners.
CREATE OR REPLACE FUNCTION needs_caller(foreign_key oid) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_constraint k
        JOIN pg_class source ON source.oid = conrelid JOIN pg_class target ON target.oid = confrelid
        CROSS JOIN unnest(ARRAY[source.relowner, target.relowner]) owner
        WHERE k.oid = foreign_key AND snowflake_internal.lesser_role(owner) IS NOT NULL
            AND pg_has_role(source.relowner, 'USAGE') AND pg_has_role(target.relowner, 'USAGE')
            AND (source.relforcerowsecurity OR target.relforcerowsecurity
                OR NOT has_table_privilege(owner, target.oid, 'REFERENCES')
                OR NOT has_schema_privilege(owner, target.relnamespace, 'USAGE')
                OR NOT pg_has_role(owner, source.relowner, 'USAGE')
                    AND obj_description(k.oid, 'pg_constraint') IS NOT NULL));
END
$$;
COMMENT ON FUNCTION needs_caller IS
    'whether a constraint is a foreign key that an owner of its tables could not make';

-- PostgreSQL validates a foreign key with a query, from which forced row security would hide the
-- rows that are referenced.
CREATE OR REPLACE FUNCTION tables_hiding_rows(plan widening) RETURNS SETOF regclass
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT c.oid::regclass
    FROM unnest(plan.dependents)
    JOIN pg_constraint k ON kind = 'table constraint' AND k.oid = object AND contype = 'f'
    CROSS JOIN unnest(ARRAY[conrelid, confrelid]) ends (relid)
    JOIN pg_class c ON c.oid = relid
    WHERE relforcerowsecurity AND row_security_active(c.oid) AND pg_has_role(relowner, 'USAGE')
    GROUP BY c.oid ORDER BY c.oid::regclass::text COLLATE "C";
END
$$;
COMMENT ON FUNCTION tables_hiding_rows IS
    'the caller''s tables at the ends of a plan''s foreign keys that hide rows from their owner';
