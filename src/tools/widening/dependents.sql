-- What depends on the columns, in which order, and what becomes of each dependent.

-- `dropped` is false for a function that only reads the object in its body. Replacing the body is
-- enough there, and spares whatever depends on the function.
CREATE OR REPLACE FUNCTION direct_dependents(of_catalog regclass, of_object oid, of_part integer)
    RETURNS TABLE (catalog regclass, object oid, part integer, dropped boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_direct_dependents' LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION direct_dependents IS
    'the whole objects that depend on an object, or on a part of it';

-- Recent minor releases refuse to rewrite a table while a stored expression uses its row type. A
-- function's signature may use the type freely. A column of that type is for table_blockers().
CREATE OR REPLACE FUNCTION row_type_dependents(tables regclass[])
    RETURNS TABLE (catalog regclass, object oid, part integer, dropped boolean)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH row_types (type) AS MATERIALIZED (
        SELECT (SELECT reltype FROM pg_class WHERE oid = tbl) FROM unnest(tables) tbl
    )
    SELECT d.catalog, d.object, d.part, in_default IS NOT FALSE
    FROM row_types CROSS JOIN snowflake_internal.direct_dependents('pg_type'::regclass, type, 0) d
    LEFT JOIN LATERAL (
        SELECT prosqlbody IS NOT NULL,
            coalesce(proargdefaults::text ~ format(' (%s|%s) ', t.oid, typarray), false)
        FROM pg_proc p, pg_type t
        WHERE d.catalog = 'pg_proc'::regclass AND p.oid = d.object AND t.oid = type OFFSET 0
    ) function (has_body, in_default) ON true
    WHERE d.part = 0 AND (has_body OR in_default OR d.catalog IN
        ('pg_class', 'pg_rewrite', 'pg_policy', 'pg_trigger', 'pg_constraint', 'pg_attrdef'))
    UNION ALL
    -- PostgreSQL 14 does not record which columns a query reads from a function in its FROM clause.
    SELECT d.catalog, d.object, d.part, d.catalog <> 'pg_proc'::regclass
    FROM row_types CROSS JOIN LATERAL (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_type'::regclass AND refobjid = type OFFSET 0) users
    CROSS JOIN snowflake_internal.direct_dependents('pg_proc'::regclass, objid, 0) d
    WHERE current_setting('server_version_num')::integer < 150000 AND classid = 'pg_proc'::regclass
        AND (SELECT prorettype = row_types.type FROM pg_proc WHERE oid = objid)
        AND (pg_identify_object(d.catalog, d.object, d.part)).type IN
            ('view', 'materialized view', 'rule', 'policy', 'function', 'procedure')
$$;
COMMENT ON FUNCTION row_type_dependents IS
    'the objects whose expressions use the row types of some tables';

-- A generated column comes back at the end of its table. The generated columns that end the table
-- now are therefore made again after it, which keeps their order.
CREATE OR REPLACE FUNCTION columns_in_tow(tbl oid, number integer)
    RETURNS TABLE (object oid, part integer)
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT attrelid, attnum::integer FROM pg_attribute
        WHERE attrelid = tbl AND attnum > number AND NOT attisdropped AND attinhcount = 0
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attnum >= number
                AND NOT attisdropped AND attgenerated = '')
        UNION ALL
        SELECT copy.attrelid, copy.attnum::integer FROM pg_attribute own
        JOIN pg_inherits ON inhparent = tbl
        JOIN pg_attribute copy ON copy.attrelid = inhrelid AND copy.attname = own.attname
        WHERE own.attrelid = tbl AND own.attnum = number AND own.attgenerated <> '';
END
$$;
COMMENT ON FUNCTION columns_in_tow IS
    'the columns that are made again with a generated one: those after it, and its copies';

-- The handling is a first guess, which widening_dependents() corrects. A column's sequence is left
-- out, and so are the columns, constraints and domains that are built on a retired domain, because
-- other steps write their statements. The order of the OIDs makes later lookups quicker.
CREATE OR REPLACE FUNCTION reach_dependents(plan widening)
    RETURNS TABLE (catalog regclass, object oid, part integer, handling text, needed_by text[])
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE first (catalog, object, part, dropped, via) AS (
        SELECT direct.*, 'column' FROM unnest(plan.narrow) c
        CROSS JOIN snowflake_internal.direct_dependents(
            'pg_class'::regclass, c.rel::oid, c.attnum::integer) direct
        WHERE catalog <> 'pg_class'::regclass
            OR (SELECT relkind <> 'S' FROM pg_class WHERE oid = object)
        UNION ALL
        SELECT *, 'type' FROM snowflake_internal.row_type_dependents(
            ARRAY(SELECT DISTINCT rel FROM unnest(plan.narrow) ORDER BY 1))
        UNION ALL
        -- A generated column whose own cast would keep it narrow.
        SELECT 'pg_class'::regclass, rel, c.attnum::integer, true, 'column'
        FROM unnest(plan.narrow) c
        WHERE (SELECT snowflake_internal.wide_default(expression) <> expression
            FROM pg_attribute, pg_get_expr((SELECT adbin FROM pg_attrdef
                WHERE adrelid = rel AND adnum = attnum), rel) expression
            WHERE attrelid = rel AND attnum = c.attnum AND attgenerated <> '')
        UNION ALL
        SELECT direct.*, 'type' FROM unnest(plan.domains)
        CROSS JOIN snowflake_internal.direct_dependents('pg_type'::regclass, type::oid, 0) direct
        WHERE retired_name IS NOT NULL AND CASE catalog
            WHEN 'pg_type'::regclass THEN false
            WHEN 'pg_class'::regclass
                THEN NOT plan.new_types ? snowflake_internal.column_key(object, part)
                    AND NOT snowflake_internal.is_chunk(object)
            WHEN 'pg_constraint'::regclass
                THEN (SELECT contypid <> type FROM pg_constraint WHERE oid = object)
            ELSE true END
    ), found (catalog, object, part, dropped, needed_by) AS (
        -- An object that is dropped comes a second time, with its own dependents.
        SELECT catalog, object, part, dropped, NULL::text[] FROM first
        UNION
        SELECT next.* FROM found f CROSS JOIN LATERAL (
            WITH direct AS (
                SELECT * FROM snowflake_internal.direct_dependents(f.catalog, f.object, f.part))
            SELECT f.catalog, f.object, f.part, true,
                ARRAY(SELECT snowflake_internal.object_key(catalog::oid, object, part) FROM direct)
            UNION ALL
            SELECT *, NULL FROM direct
            UNION ALL
            SELECT f.catalog, *, true, NULL FROM snowflake_internal.columns_in_tow(f.object, f.part)
            WHERE f.part > 0
        ) next
        WHERE f.dropped AND f.needed_by IS NULL
    )
    SELECT catalog, object, part, CASE WHEN NOT bool_or(dropped) THEN 'replaced'
        WHEN bool_or(via = 'column') AND NOT bool_or(via = 'type') THEN 'rebuilt'
        ELSE 'recreated' END, coalesce(max(needed_by), '{}')
    FROM (SELECT *, 'dependent' FROM found
        UNION ALL SELECT catalog, object, part, dropped, NULL, via FROM first
    ) ways (catalog, object, part, dropped, needed_by, via)
    GROUP BY catalog, object, part ORDER BY object
$$;
COMMENT ON FUNCTION reach_dependents IS
    'everything that depends on the narrow columns or the retired domains, directly or not';

CREATE OR REPLACE FUNCTION find_dependents(plan widening) RETURNS SETOF dependent
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    d snowflake_internal.dependent;
    code_owner oid;
BEGIN
    FOR d.catalog, d.object, d.part, d.kind, d.target, d.tbl, d.index, d.owner, d.schema,
        d.handling, d.needed_by, code_owner
    IN
        SELECT catalog, object, part, kind,
            CASE kind WHEN 'table constraint' THEN 'CONSTRAINT'
                WHEN 'statistics object' THEN 'STATISTICS' ELSE upper(kind) END || ' ' || identity,
            tbl::regclass, index::regclass, owner,
            coalesce(schema, (SELECT relnamespace FROM pg_class WHERE oid = index)),
            CASE WHEN is_inherited OR snowflake_internal.is_chunk(tbl) THEN 'inherited'
                WHEN handling = 'rebuilt' AND kind NOT IN
                    ('index', 'table constraint', 'statistics object', 'default value')
                THEN 'recreated' ELSE handling END,
            needed_by, coalesce(owner, (SELECT relowner FROM pg_class WHERE oid = tbl))
        FROM snowflake_internal.reach_dependents(plan)
        CROSS JOIN pg_identify_object(catalog, object, part) i (kind, schema_name, name, identity)
        LEFT JOIN LATERAL (
            SELECT NULL::oid, NULL::oid, relowner, relnamespace, false FROM pg_class
                WHERE kind IN ('view', 'materialized view') AND oid = object
            UNION ALL SELECT NULL, NULL, proowner, pronamespace, false FROM pg_proc
                WHERE kind IN ('function', 'procedure') AND oid = object
            UNION ALL SELECT stxrelid, NULL, stxowner, stxnamespace, false FROM pg_statistic_ext
                WHERE kind = 'statistics object' AND oid = object
            UNION ALL SELECT prrelid, NULL,
                    (SELECT pubowner FROM pg_publication WHERE oid = prpubid), NULL, false
                FROM pg_publication_rel WHERE kind = 'publication relation' AND oid = object
            UNION ALL SELECT indrelid, indexrelid, NULL, NULL, false FROM pg_index
                WHERE kind = 'index' AND indexrelid = object
            UNION ALL SELECT conrelid, CASE WHEN contype IN ('p', 'u', 'x') THEN conindid END,
                    NULL, NULL, contype IN ('c', 'f', 'n') AND NOT conislocal
                FROM pg_constraint WHERE kind = 'table constraint' AND oid = object
            UNION ALL SELECT attrelid, NULL, NULL, NULL, attinhcount > 0 AND attgenerated <> ''
                FROM pg_attribute
                WHERE kind = 'table column' AND attrelid = object AND attnum = part
            UNION ALL SELECT tgrelid, NULL, NULL, NULL, tgparentid <> 0 FROM pg_trigger
                WHERE kind = 'trigger' AND oid = object
            UNION ALL SELECT ev_class, NULL, NULL, NULL, false FROM pg_rewrite
                WHERE kind = 'rule' AND oid = object
            UNION ALL SELECT polrelid, NULL, NULL, NULL, false FROM pg_policy
                WHERE kind = 'policy' AND oid = object
            UNION ALL SELECT adrelid, NULL, NULL, NULL, false FROM pg_attrdef
                WHERE kind = 'default value' AND oid = object
        ) facts (tbl, index, owner, schema, is_inherited) ON true
    LOOP
        d.creator := snowflake_internal.lesser_role(code_owner);
        IF d.creator IS NOT NULL AND NOT snowflake_internal.creation_runs_code(d) THEN
            d.creator := NULL;
        END IF;
        RETURN NEXT d;
    END LOOP;
END
$$;
COMMENT ON FUNCTION find_dependents IS
    'the dependents of a plan, with their kinds, their tables and their owners filled in';

-- An object's height counts the levels of dependents above it, not its distance from the columns.
-- So it is the same in every plan, and two widenings lock views in the same order.
CREATE OR REPLACE FUNCTION rank_dependents(waiting dependent[]) RETURNS SETOF dependent
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ranked jsonb := '{}';
    level snowflake_internal.dependent[];
    d snowflake_internal.dependent;
BEGIN
    FOR height IN 0 .. cardinality(waiting) LOOP
        SELECT array_agg(w) FILTER (WHERE ranked ?& needed_by),
                array_agg(w) FILTER (WHERE NOT ranked ?& needed_by)
            INTO level, waiting FROM unnest(waiting) w;
        EXIT WHEN level IS NULL;
        FOREACH d IN ARRAY level LOOP
            d.height := height;
            RETURN NEXT d;
        END LOOP;
        ranked := ranked || (SELECT jsonb_object_agg(
            snowflake_internal.object_key(catalog::oid, object, part), true) FROM unnest(level));
    END LOOP;
    RETURN QUERY SELECT * FROM unnest(waiting);
END
$$;
COMMENT ON FUNCTION rank_dependents IS 'gives each dependent its height';

-- ALTER TABLE builds a partition's index anew from its parent's, under the default name. Whatever
-- the partition's index had of its own is then lost.
CREATE OR REPLACE FUNCTION index_has_extras(index regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    own oid;
BEGIN
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0)
        OR EXISTS (SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = index AND deptype = 'x')
    THEN
        RETURN true;
    END IF;
    FOREACH own IN ARRAY ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = index) LOOP
        IF snowflake_internal.index_has_extras(own::regclass) OR EXISTS (
            SELECT FROM pg_class parent, pg_class child, pg_index
            JOIN pg_class partition ON partition.oid = indrelid
            LEFT JOIN pg_constraint c ON conrelid = indrelid AND conindid = own AND contype <> 'f'
            WHERE parent.oid = index AND child.oid = own AND indexrelid = own
                AND (indisclustered OR indisreplident
                    OR (child.reloptions, child.reltablespace)
                        IS DISTINCT FROM (parent.reloptions, parent.reltablespace)
                    OR child.relname <> partition.relname || '_' || CASE contype
                        WHEN 'p' THEN 'pkey'
                        ELSE (SELECT string_agg(attname, '_' ORDER BY attnum) FROM pg_attribute
                                WHERE attrelid = own)
                            || CASE contype WHEN 'u' THEN '_key' ELSE '_idx' END
                        END
                    OR EXISTS (SELECT FROM pg_description WHERE objoid = own
                        AND classoid = 'pg_class'::regclass OFFSET 0)
                    OR EXISTS (SELECT FROM pg_description WHERE objoid = c.oid
                        AND classoid = 'pg_constraint'::regclass OFFSET 0)))
        THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;
COMMENT ON FUNCTION index_has_extras IS
    'whether ALTER TABLE would lose a property of an index, or of its partitions'' indexes';

-- A statistics object comes back as the property of whoever runs the rewrite, which may be the
-- caller or the table's owner.
CREATE OR REPLACE FUNCTION is_lost_in_rewrite(d dependent) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF d.index IS NOT NULL THEN
        RETURN snowflake_internal.index_has_extras(d.index);
    ELSIF d.kind = 'table constraint' THEN
        RETURN snowflake_internal.needs_caller(d.object)
            OR snowflake_internal.references_hypertable(d.object);
    ELSIF d.kind = 'statistics object' THEN
        RETURN EXISTS (SELECT FROM pg_statistic_ext s JOIN pg_class c ON c.oid = stxrelid
            WHERE s.oid = d.object AND (stxstattarget >= 0 OR stxowner <> relowner
                OR pg_get_userbyid(stxowner) <> current_user));
    END IF;
    RETURN EXISTS (SELECT FROM pg_attrdef, pg_get_expr(adbin, 0) expression
        WHERE d.kind = 'default value' AND oid = d.object
            AND snowflake_internal.wide_default(expression) <> expression);
END
$$;
COMMENT ON FUNCTION is_lost_in_rewrite IS
    'whether ALTER TABLE would not bring a dependent back whole';

-- Most dependents are of this kind. Where ALTER TABLE rebuilds one, it has no expression to check,
-- so the plan does not read its definition.
CREATE OR REPLACE FUNCTION is_plain_key(d dependent) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF d.index IS NOT NULL THEN
        RETURN EXISTS (SELECT FROM pg_index WHERE indexrelid = d.index
            AND indexprs IS NULL AND indpred IS NULL AND NOT indisexclusion);
    END IF;
    RETURN EXISTS (SELECT FROM pg_constraint
        WHERE d.kind = 'table constraint' AND oid = d.object AND contype = 'f');
END
$$;
COMMENT ON FUNCTION is_plain_key IS
    'whether a dependent is a foreign key or an index that names nothing but columns';

-- The symbol keeps the name that release 1.1's catalogs have for it.
CREATE OR REPLACE FUNCTION reparse(
    INOUT definition text, new_types jsonb, tbl oid, function oid,
    OUT result_types oid[], OUT overflows boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_rehearse' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION reparse IS
    'parses a definition as if the columns had their new types, and adapts its casts to them';

CREATE OR REPLACE FUNCTION reparse_dependent(d dependent, new_types jsonb)
    RETURNS TABLE (definition text, result_types oid[], overflows boolean) STABLE
BEGIN ATOMIC
    SELECT * FROM reparse((d).definition, new_types, coalesce((d).tbl::oid, 0),
        CASE (d).catalog WHEN 'pg_proc'::regclass THEN (d).object ELSE 0 END);
END;
COMMENT ON FUNCTION reparse_dependent IS 'calls reparse() for a dependent';

-- Reading a definition locks the relations that it names, and a large schema has more of them than
-- the lock table holds. So the body always ends in an error, SF000 if all went well. That rolls
-- back its subtransaction, which releases the locks and keeps the variables.
CREATE OR REPLACE FUNCTION define_dependent(d dependent, new_types jsonb, new_names jsonb)
    RETURNS dependent
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    as_it_is text;
BEGIN
    as_it_is := snowflake_internal.widening_definition(d, new_types, new_names);
    d.definition := as_it_is;
    SELECT * INTO d.definition, d.result_types, d.overflows
        FROM snowflake_internal.reparse_dependent(d, new_types);
    IF d.handling = 'rebuilt'
        AND (d.definition <> as_it_is OR snowflake_internal.is_lost_in_rewrite(d))
    THEN
        d.handling := 'recreated';
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION
    WHEN SQLSTATE 'SF000' THEN
        RETURN d;
    WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception
        OR internal_error  -- as for a relation that has just been dropped
    THEN
        d.error := SQLERRM;
        RETURN d;
END
$$;
COMMENT ON FUNCTION define_dependent IS
    'a dependent with its definition filled in, or the error that the definition will meet';

CREATE OR REPLACE FUNCTION changed_view_columns(dependents dependent[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(
            snowflake_internal.column_key(object, attnum), result_types[attnum]::text), '{}')
        FROM unnest(dependents) JOIN pg_attribute ON attrelid = object
        WHERE kind IN ('view', 'materialized view') AND atttypid <> result_types[attnum]);
END
$$;
COMMENT ON FUNCTION changed_view_columns IS
    'the columns of views that get other types, in the form of new_types';

-- The levels are taken from the columns upwards, since each one changes the next. A view's columns
-- get new types. And an object that depends on one which the plan drops (`on_dropped`) must
-- be dropped by the plan too, and cannot be left to ALTER TABLE.
CREATE OR REPLACE FUNCTION widening_dependents(plan widening) RETURNS SETOF dependent
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_types jsonb := plan.new_types;
    on_dropped jsonb := '{}';
    level snowflake_internal.dependent[];
    d snowflake_internal.dependent;
    defined snowflake_internal.dependent[];
BEGIN
    FOR level IN
        SELECT array_agg(ranked ORDER BY target COLLATE "C")
        FROM snowflake_internal.rank_dependents(
            ARRAY(SELECT snowflake_internal.find_dependents(plan))) ranked
        GROUP BY height ORDER BY height DESC
    LOOP
        defined := '{}';
        FOREACH d IN ARRAY level LOOP
            IF d.handling = 'rebuilt'
                AND on_dropped ? snowflake_internal.object_key(d.catalog::oid, d.object, d.part)
            THEN
                d.handling := 'recreated';
            END IF;
            IF d.handling IN ('recreated', 'replaced') OR d.handling = 'rebuilt' AND (
                NOT snowflake_internal.is_plain_key(d) OR snowflake_internal.is_lost_in_rewrite(d))
            THEN
                d := snowflake_internal.define_dependent(d, new_types, plan.new_names);
            END IF;
            defined := array_append(defined, d);
            RETURN NEXT d;
        END LOOP;

        SELECT on_dropped || coalesce(jsonb_object_agg(above, true), '{}') INTO on_dropped
            FROM unnest(defined), unnest(needed_by) above WHERE handling <> 'rebuilt';
        new_types := new_types || snowflake_internal.changed_view_columns(defined);
    END LOOP;
END
$$;
COMMENT ON FUNCTION widening_dependents IS
    'the dependents of a plan, each after all that it depends on';
