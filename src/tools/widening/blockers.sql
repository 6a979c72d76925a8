-- What stands in the way of a widening. PostgreSQL itself would stop at the first.
--
-- Each *_problems() gives the ends of sentences like "View public.recent must be made again, but".

-- Only a superuser may give an object to a role that could not have created it.
CREATE OR REPLACE FUNCTION privilege_problems(owner oid, schema oid, acl aclitem[])
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    caller pg_roles := (SELECT r FROM pg_roles r WHERE rolname = current_user);
    may_become text := CASE WHEN current_setting('server_version_num')::integer >= 160000
        THEN 'SET' ELSE 'MEMBER' END;
BEGIN
    IF NOT (pg_has_role(owner, 'USAGE') AND pg_has_role(owner, may_become)) THEN
        RETURN QUERY SELECT format('belongs to role %s', owner::regrole),
            'Run as a role that has the rights of every owner, or as a superuser.';
        RETURN;
    END IF;
    RETURN QUERY
        SELECT format('role %s may not create objects in schema %s',
                role::regrole, schema::regnamespace), 'Grant it CREATE there.'
        FROM unnest(ARRAY[owner, caller.oid]) role
        WHERE NOT caller.rolsuper AND NOT has_schema_privilege(role, schema, 'CREATE')
            AND schema <> pg_my_temp_schema()
        UNION
        SELECT format('role %s has granted a privilege on it', grantor::regrole),
            'Connect as a member of that role, or let the owner make the grant.'
        FROM aclexplode(nullif(acl, '{}'))
        WHERE grantor <> owner AND NOT pg_has_role(session_user, grantor, may_become);
END
$$;
COMMENT ON FUNCTION privilege_problems IS
    'why the caller could not give a new object its owner and its grants; all three may be NULL';

CREATE OR REPLACE FUNCTION kind_problems(dependents dependent[], new_types jsonb)
    RETURNS TABLE (catalog regclass, object oid, part integer, problem text, remedy text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT d.catalog, d.object, d.part, reasons.* FROM unnest(dependents) d CROSS JOIN LATERAL (
        -- ALTER TABLE changes the operator class of a widened column only if that is the default
        -- class, and the index's access method has a default class for bigint.
        SELECT format('its operator class %I does not take bigint', used.opcname),
            'Drop it, and create it afterwards with a class for bigint.'
        FROM (
            SELECT class, CASE attnum WHEN 0
                THEN d.result_types[count(*) FILTER (WHERE attnum = 0) OVER (ORDER BY place)]
                ELSE (new_types ->> snowflake_internal.column_key(indrelid, attnum))::oid END
            FROM pg_index
            CROSS JOIN unnest(indkey::int2[], indclass::oid[])
                WITH ORDINALITY keys (attnum, class, place)
            WHERE indexrelid = d.index
        ) keys (class, new_type)
        JOIN pg_opclass used ON used.oid = class
        WHERE d.index IS NOT NULL
            AND snowflake_internal.holds_narrow(used.opcintype) AND new_type <> used.opcintype
            AND (NOT snowflake_internal.holds_narrow(new_type) OR new_types ? new_type::text)
            AND NOT (used.opcdefault AND used.opcmethod = ANY (ARRAY(SELECT opcmethod
                FROM pg_opclass WHERE opcintype = 'int8'::regtype AND opcdefault)))
        UNION ALL
        SELECT format('is attached to %s, which is no constraint', inhparent::regclass),
            'Drop that index with CASCADE, and make both again afterwards.'
        FROM pg_inherits WHERE inhrelid = d.index AND d.kind = 'table constraint'
            AND (SELECT conparentid = 0 FROM pg_constraint WHERE oid = d.object)
        UNION ALL
        -- PostgreSQL 18 gives a child its parent's NOT NULL first, and then refuses its own.
        SELECT format('its name is not that of its parent''s, %I', parents.conname),
            'Detach its table with NO INHERIT, give the constraint that name, and attach the table '
                'again with INHERIT.'
        FROM pg_constraint own
        JOIN pg_attribute a ON a.attrelid = d.tbl AND a.attnum = own.conkey[1]
        JOIN pg_inherits ON inhrelid = d.tbl
        JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attname = a.attname
        JOIN pg_constraint parents ON parents.conrelid = inhparent AND parents.contype = 'n'
            AND parents.conkey[1] = parent.attnum
        WHERE d.kind = 'table constraint' AND own.oid = d.object AND own.contype = 'n'
            AND own.conislocal AND own.coninhcount > 0 AND own.conname <> parents.conname
        UNION ALL
        SELECT format('its triggers on table %s are not simply enabled', tgrelid::regclass),
            'Use ENABLE TRIGGER ALL, or drop it and create it again afterwards.'
        FROM pg_trigger
        WHERE d.kind = 'table constraint' AND tgconstraint = d.object AND tgenabled <> 'O'
        UNION ALL
        -- A child's generated column comes back as a copy of its parent's, without any difference.
        SELECT 'is not simply a copy of its parent''s',
            'Drop it from both, and add it again afterwards.'
        FROM pg_attribute own
        JOIN pg_attrdef own_default ON own_default.adrelid = d.tbl AND own_default.adnum = d.part
        JOIN pg_inherits ON inhrelid = d.tbl
        JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attname = own.attname
        LEFT JOIN pg_attrdef ad ON ad.adrelid = inhparent AND ad.adnum = parent.attnum
        WHERE d.kind = 'table column' AND own.attrelid = d.tbl AND own.attnum = d.part
            AND (own.attislocal OR pg_get_expr(own_default.adbin, d.tbl)
                IS DISTINCT FROM pg_get_expr(ad.adbin, inhparent))
    ) reasons
$$;
COMMENT ON FUNCTION kind_problems IS
    'why some indexes, constraints or columns would not come back';

CREATE OR REPLACE FUNCTION definition_problems(d dependent)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- PostgreSQL prints these forms without the schema of their = operator. With pg_catalog alone
    -- on the path, they would find another operator, such as text's for citext, or none.
    IF d.definition ~ ' IS DISTINCT FROM |NULLIF[(]|CASE \S| USING [(]| IN [(] ?SELECT' THEN
        RETURN QUERY SELECT format('it uses operator %s in a form that cannot name its schema',
                min(o.oid::regoperator::text)),
            'Write an equivalent expression with an explicit = and IS NULL, in place of IS '
                'DISTINCT FROM, NULLIF, CASE, USING or IN.'
        FROM regexp_matches(snowflake_internal.stored_trees(d), ':opno (\d+)', 'g') used
        JOIN pg_operator o ON o.oid = used[1]::oid
        WHERE oprname = '=' AND oprnamespace <> 'pg_catalog'::regnamespace
        HAVING count(*) > (SELECT count(*) FROM regexp_matches(d.definition, '\.=[)]', 'g'));
    END IF;

    IF d.error IS NULL OR FOUND THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM snowflake_internal.reparse_dependent(d, '{}'::jsonb);
        RETURN QUERY SELECT 'would not work with bigint keys: ' || d.error,
            'If it passes a key to a function, add one of the same name for bigint. Or drop it, '
                'and adapt it afterwards.'::text;
    EXCEPTION
        WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception THEN
            RETURN QUERY SELECT 'its definition fails as it is: ' || SQLERRM,
                'Clear that error, or drop it and create it again afterwards.'::text;
    END;
END
$$;
COMMENT ON FUNCTION definition_problems IS
    'why a definition would be refused, or get another meaning';

CREATE OR REPLACE FUNCTION recreation_problems(d dependent)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    extension name := snowflake_internal.extension_of(d.catalog, d.object);
    acl aclitem[] := CASE d.catalog
        WHEN 'pg_proc'::regclass THEN (SELECT proacl FROM pg_proc WHERE oid = d.object)
        WHEN 'pg_class'::regclass THEN ARRAY(
            SELECT unnest(relacl) FROM pg_class WHERE oid = d.object AND d.part = 0
            UNION ALL
            SELECT unnest(attacl) FROM pg_attribute
            WHERE attrelid = d.object AND d.part IN (0, attnum)) END;
BEGIN
    IF d.definition IS NULL THEN
        RETURN QUERY SELECT 'is of a kind that a widening cannot make'::text,
            'Drop it and create it again afterwards, or make it independent of the keys'' views '
                'and domains.'::text;
    ELSIF d.height IS NULL THEN
        RETURN QUERY SELECT 'it is on a cycle of dependencies, or under one'::text,
            'Drop an object of the cycle, and create it again afterwards.'::text;
    ELSIF extension IS NOT NULL THEN
        RETURN QUERY SELECT format('belongs to extension %I', extension),
            'Take it out with ALTER EXTENSION DROP, and add it again afterwards.'::text;
    ELSIF pg_is_other_temp_schema(d.schema) THEN
        RETURN QUERY SELECT 'is another connection''s temporary one'::text,
            'Drop it, or end its connection.'::text;
    END IF;
    IF FOUND THEN
        RETURN;
    END IF;

    RETURN QUERY SELECT * FROM snowflake_internal.privilege_problems(
        coalesce(d.owner, (SELECT relowner FROM pg_class WHERE oid = d.tbl)), d.schema, acl);
    IF d.kind = 'materialized view' OR d.index IS NOT NULL THEN
        RETURN QUERY SELECT format('you may not create objects in tablespace %I', spcname),
            'Have CREATE on it granted to you.'
        FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace
        WHERE c.oid = coalesce(d.index::oid, d.object)
            AND NOT has_tablespace_privilege(t.oid, 'CREATE');
    END IF;
    CASE d.kind
    WHEN 'table constraint' THEN
        RETURN QUERY SELECT 'is both inherited and its table''s own',
            'Drop it, and create it again afterwards.'
        FROM pg_constraint WHERE oid = d.object AND contype = 'c' AND coninhcount > 0;
    WHEN 'materialized view' THEN
        RETURN QUERY SELECT 'you may not read its rows', 'Grant its owner SELECT on it.'
        FROM pg_class WHERE oid = d.object AND relispopulated
            AND pg_has_role(relowner, 'USAGE') AND NOT has_table_privilege(oid, 'SELECT');
    WHEN 'trigger' THEN
        RETURN QUERY SELECT format('you may not execute function %s', tgfoid::regprocedure),
            'Have EXECUTE on it granted to you.'
        FROM pg_trigger WHERE oid = d.object AND NOT has_function_privilege(tgfoid, 'EXECUTE');
    WHEN 'function', 'procedure' THEN
        RETURN QUERY SELECT 'a generated column needs it while its table is rewritten',
            'Drop that column, and add it again afterwards.'
        WHERE EXISTS (SELECT FROM unnest(d.needed_by) key WHERE key NOT LIKE '%.0')
        UNION ALL
        SELECT 'only a superuser may create it', 'Run as a superuser.'
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE p.oid = d.object AND (proleakproof OR prosupport <> 0 OR NOT lanpltrusted)
            AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user);
    ELSE
        NULL;
    END CASE;
END
$$;
COMMENT ON FUNCTION recreation_problems IS 'why the caller could not bring a dependent back whole';

-- No DDL puts a column anywhere but at the end of its table, and INSERT ... SELECT * and COPY go by
-- position. A column comes back in the statement of the table that it is inherited from, so `turn`
-- follows the order of widening_rewrites(). It is 0 for a column that stays.
CREATE OR REPLACE FUNCTION order_blockers(plan widening) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables regclass[];
    turns jsonb;
BEGIN
    SELECT array_agg(DISTINCT tbl), jsonb_object_agg(key, turn) INTO tables, turns FROM (
        SELECT tbl, snowflake_internal.column_key(object, part), rank() OVER (ORDER BY
            (SELECT max(distance) FROM snowflake_internal.ancestors(origin.attrelid)),
            snowflake_internal.table_order(origin.attrelid) COLLATE "C", origin.attnum)
        FROM unnest(plan.dependents)
        JOIN pg_attribute own ON own.attrelid = object AND own.attnum = part
        CROSS JOIN LATERAL (
            SELECT attrelid, attnum FROM snowflake_internal.ancestors(object)
            JOIN pg_attribute ON attrelid = ancestor AND attname = own.attname
            ORDER BY distance DESC LIMIT 1
        ) origin
        WHERE kind = 'table column' AND own.attgenerated <> ''
    ) made_again (tbl, key, turn);

    RETURN QUERY SELECT pg_describe_object('pg_class'::regclass, tbl, columns.attnum),
        format('Generated column %s.%I must be made again, which would move it behind column %I.',
            tbl, columns.attname, passed.attname),
        'If nothing relies on the order of the columns, as INSERT and COPY without a column list '
            'do, drop it, widen, and add it again, in one transaction. To keep its place, use DROP '
            'EXPRESSION and fill it by a trigger. From PostgreSQL 17 on, if it may be null, you '
            'can instead use SET EXPRESSION AS (NULL), widen, and set the expression again, in one '
            'transaction. That last way rewrites the table three times.'::text
    FROM (
        SELECT tbl, attnum, attname, turn, min(ARRAY[turn, attnum]) OVER (PARTITION BY tbl
            ORDER BY attnum DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS first_later
        FROM unnest(tables) tbl
        JOIN pg_attribute ON attrelid = tbl AND attnum > 0 AND NOT attisdropped
        CROSS JOIN coalesce((turns ->> snowflake_internal.column_key(attrelid, attnum))::integer, 0)
            turn
    ) columns
    JOIN pg_attribute passed ON passed.attrelid = tbl AND passed.attnum = first_later[2]
    WHERE first_later[1] < turn;
END
$$;
COMMENT ON FUNCTION order_blockers IS
    'the generated columns that would not come back in their place';

CREATE OR REPLACE FUNCTION owner_remedy(privilege text) RETURNS text STABLE
    RETURN format('Grant it %s, even if you are a superuser. You can revoke that afterwards.',
        privilege);
COMMENT ON FUNCTION owner_remedy IS
    'the remedy where a statement runs as an owner who lacks a right';

-- A dependent that is made as another role than the caller needs that role's privileges: see
-- rights.sql. A rewrite handles foreign keys and defaults without any, and does not look up the
-- table of what it rebuilds. A schema needs USAGE only where a definition names it.
CREATE OR REPLACE FUNCTION owner_problems(d dependent, rewriting_role oid)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    in_rewrite boolean := d.handling = 'rebuilt' OR d.kind = 'table column';
    role regrole := CASE WHEN in_rewrite THEN rewriting_role ELSE d.creator END;
    rule pg_constraint;
BEGIN
    IF role IS NULL THEN
        RETURN;
    END IF;
    SELECT * INTO rule FROM pg_constraint WHERE d.kind = 'table constraint' AND oid = d.object;
    IF in_rewrite AND (d.kind = 'default value' OR rule.contype = 'f') THEN
        RETURN;
    END IF;

    RETURN QUERY WITH used AS (
        SELECT refclassid, refobjid FROM (
            VALUES (d.catalog::oid, d.object, d.part), ('pg_class'::regclass, d.index::oid, 0)
            UNION ALL SELECT tableoid, oid, 0 FROM pg_rewrite
                WHERE d.kind LIKE '%view' AND ev_class = d.object AND ev_type = '1'
            UNION ALL SELECT tableoid, oid, 0 FROM pg_attrdef
                WHERE adrelid = d.tbl AND adnum = d.part
        ) parts (catalog, object, part)
        JOIN pg_depend ON classid = catalog AND objid = object AND objsubid = part
        WHERE refclassid::regclass IN ('pg_proc', 'pg_operator', 'pg_type')
            OR refclassid = 'pg_class'::regclass AND deptype <> 'i'
                AND NOT (in_rewrite AND refobjid = d.tbl)
    )
    SELECT format('role %s may not use schema %s', role, schema),
        snowflake_internal.owner_remedy('USAGE there')
    FROM used, pg_identify_object(refclassid, refobjid, 0)
    WHERE NOT has_schema_privilege(role, to_regnamespace(schema), 'USAGE')
        AND strpos(d.definition, CASE refclassid WHEN 'pg_operator'::regclass
            THEN 'OPERATOR(' || schema || '.' ELSE split_part(identity, '(', 1) END) > 0
        AND (refclassid, refobjid) <> (d.catalog, d.object)
    UNION
    SELECT format('role %s may not execute function %s', role, refobjid::regprocedure),
        snowflake_internal.owner_remedy('EXECUTE on that function')
    FROM used
    WHERE CASE WHEN refclassid = 'pg_proc'::regclass
            THEN NOT has_function_privilege(role, refobjid, 'EXECUTE') END
        AND (rule.contype = 'c' AND rule.convalidated
            OR d.kind = 'table column' AND d.definition LIKE '% STORED'
            OR d.kind = 'trigger'
                AND refobjid = (SELECT tgfoid FROM pg_trigger WHERE oid = d.object))
    UNION
    SELECT format('role %s may not create objects in schema %s', role, d.schema::regnamespace),
        snowflake_internal.owner_remedy('CREATE there')
    WHERE NOT in_rewrite AND NOT has_schema_privilege(role, d.schema, 'CREATE');
END
$$;
COMMENT ON FUNCTION owner_problems IS 'why the owner that is to make a dependent could not';

CREATE OR REPLACE FUNCTION dependent_blockers(dependents dependent[], new_types jsonb, roles jsonb)
    RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT description, format('%s%s must be made again, but %s.',
        upper(left(description, 1)), substr(description, 2), problem), remedy
    FROM (
        SELECT * FROM snowflake_internal.kind_problems(dependents, new_types)
        UNION ALL
        SELECT catalog, object, part, reasons.* FROM unnest(dependents) d CROSS JOIN LATERAL (
            SELECT * FROM snowflake_internal.definition_problems(d)
            WHERE definition IS NOT NULL OR error IS NOT NULL
            UNION ALL
            SELECT * FROM snowflake_internal.recreation_problems(d)
            WHERE handling IN ('recreated', 'replaced')
            UNION ALL
            SELECT * FROM snowflake_internal.owner_problems(d, (roles ->> tbl::oid::text)::oid)
            WHERE definition IS NOT NULL AND (creator IS NOT NULL OR roles ? tbl::oid::text)
        ) reasons
    ) problems, pg_describe_object(catalog, object, part) description
$$;
COMMENT ON FUNCTION dependent_blockers IS 'what keeps some dependents from coming back whole';

CREATE OR REPLACE FUNCTION owner_blockers(relations regclass[]) RETURNS SETOF finding
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s %s', kind, rel),
        format('%s %s belongs to role %s.', initcap(kind), rel, relowner::regrole),
        'Run as a role that has the rights of every owner, or as a superuser.'
    FROM unnest(relations) rel JOIN pg_class ON oid = rel
    CROSS JOIN LATERAL (SELECT CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END) kinds (kind)
    WHERE NOT pg_has_role(relowner, 'USAGE')
$$;
COMMENT ON FUNCTION owner_blockers IS 'the tables or sequences that the caller may not alter';

-- The refusals of ALTER COLUMN TYPE that no order of statements gets round.
CREATE OR REPLACE FUNCTION column_blockers(columns key_column[]) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('column %s.%I', c.rel, c.attname),
        format('Column %s.%I must be widened, but %s.', c.rel, c.attname, problem), remedy
    FROM unnest(columns) c CROSS JOIN LATERAL (
        SELECT 'is in a partition key',
            'In one transaction, detach the partitions, set the sequence to OWNED BY NONE, drop '
                'the old parent, widen the partitions, and attach them to a new parent with a '
                'bigint key. Give that the old one''s sequence, constraints, indexes, row security '
                'and policies, grants, triggers, views, publications and incoming foreign keys.'
        FROM pg_depend WHERE (classid, objid, objsubid) = ('pg_class'::regclass, c.rel, c.attnum)
            AND refobjid IS NOT DISTINCT FROM c.rel AND deptype = 'i'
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
        WHERE c.is_inherited AND (SELECT attinhcount = 0 FROM pg_attribute
            WHERE attrelid = ancestor AND attname = c.attname)
        HAVING count(DISTINCT ancestor) > 1
    ) reasons (problem, remedy)
$$;
COMMENT ON FUNCTION column_blockers IS 'what prevents a change of some columns'' types';

CREATE OR REPLACE FUNCTION role_blockers(c key_column, roles jsonb) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT 'table ' || c.rel,
        format('Table %s belongs to role %s, but must be rewritten as role %s, because the rewrite '
            'runs that role''s code.', c.rel, relowner::regrole, role::regrole),
        'Give a table and its children the same owner.'::text
    FROM snowflake_internal.ancestors(c.rel::oid)
    JOIN pg_attribute ON attrelid = ancestor AND attname = c.attname
    CROSS JOIN CAST(roles ->> ancestor::text AS oid) role
    JOIN pg_class t ON t.oid = c.rel
    WHERE NOT pg_has_role(role, relowner, 'USAGE');

    -- A child may be rewritten by its parent's statement, which does not name it.
    RETURN QUERY SELECT 'table ' || c.rel,
        format('Table %s is rewritten as the owner of its code, but role %s may not use schema %s.',
            c.rel, role::regrole, relnamespace::regnamespace),
        snowflake_internal.owner_remedy('USAGE there')
    FROM pg_class CROSS JOIN CAST(roles ->> oid::text AS oid) role
    WHERE oid = c.rel AND NOT has_schema_privilege(role, relnamespace, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.rel);
END
$$;
COMMENT ON FUNCTION role_blockers IS 'why the role that is to widen a column could not';

CREATE OR REPLACE FUNCTION table_blockers(tables regclass[]) RETURNS SETOF finding
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    -- The row type, and every array, domain and composite type that is built on it.
    WITH RECURSIVE containers (tbl, type, holder, number) AS (
        SELECT tbl, (SELECT reltype FROM pg_class WHERE oid = tbl), 0::oid, 0
        FROM unnest(tables) tbl
        UNION
        SELECT tbl, next.* FROM containers CROSS JOIN LATERAL (
            SELECT coalesce(c.reltype, objid),
                CASE WHEN c.relkind IN ('r', 'p', 'm') THEN objid END, objsubid
            FROM pg_depend LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
            WHERE refclassid = 'pg_type'::regclass AND refobjid = type
                AND (classid = 'pg_type'::regclass OR objsubid > 0) OFFSET 0
        ) next
        WHERE coalesce(holder, 0) = 0
    )
    SELECT format('column %s.%I', holder::regclass, attname),
        format('Table %s must be rewritten, but column %s.%I stores its row type.',
            tbl, holder::regclass, attname),
        'Give that column another type.'
    FROM containers CROSS JOIN LATERAL (
        SELECT attname FROM pg_attribute WHERE attrelid = holder AND attnum = number OFFSET 0) a
    WHERE holder <> 0
    UNION ALL
    -- The rewrite would fail on such an index, or finish it.
    SELECT 'index ' || index,
        format('Table %s must be rewritten, but its index %s is invalid.', tbl, index),
        'Finish that index, or drop it.'
    FROM unnest(tables) tbl CROSS JOIN LATERAL (
        SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = tbl AND NOT indisvalid AND (indisunique OR relkind = 'I') OFFSET 0
    ) invalid (index)
$$;
COMMENT ON FUNCTION table_blockers IS 'what prevents the rewrite of some tables';

CREATE OR REPLACE FUNCTION domain_blockers(d key_domain) RETURNS SETOF finding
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
            PERFORM snowflake_internal.reparse(
                format('SELECT %s FROM (SELECT 1::bigint) domain (value)',
                    snowflake_internal.wide_condition(pg_get_expr(rule.conbin, 0), 'VALUE')),
                '{}'::jsonb, 0::oid, 0::oid);
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            RETURN NEXT ('domain ' || d.type,
                format('Constraint %I of domain %s does not work for bigint: %s.',
                    rule.conname, d.type, SQLERRM),
                'If it passes the value to a function, add one of the same name for bigint. Or '
                    'drop it, and adapt it afterwards.'::text);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION domain_blockers IS 'what prevents the copy of a domain';

-- Reading the application's functions can take long, and no lock keeps them from changing.
CREATE OR REPLACE FUNCTION widening_blockers(plan widening, reads_functions boolean DEFAULT true)
    RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET work_mem = '256MB'
AS $$
DECLARE
    tables regclass[] := ARRAY(SELECT DISTINCT rel FROM unnest(plan.narrow) ORDER BY 1);
    new_types jsonb := plan.new_types || snowflake_internal.changed_view_columns(plan.dependents);
    roles jsonb := snowflake_internal.rewriting_roles(plan);
    default_path text := (SELECT reset_val FROM pg_settings WHERE name = 'search_path');
BEGIN
    RETURN QUERY SELECT * FROM snowflake_internal.owner_blockers(tables)
        UNION SELECT * FROM snowflake_internal.table_blockers(tables)
        UNION SELECT * FROM snowflake_internal.column_blockers(plan.narrow)
        UNION SELECT b.* FROM unnest(plan.narrow) c, snowflake_internal.hypertable_blockers(c) b
        WHERE snowflake_internal.is_hypertable(rel)
        UNION SELECT b.* FROM unnest(plan.domains) d, snowflake_internal.domain_blockers(d) b
        UNION SELECT * FROM snowflake_internal.dependent_blockers(plan.dependents, new_types, roles)
        UNION SELECT * FROM snowflake_internal.order_blockers(plan)
        UNION SELECT * FROM snowflake_internal.citus_widening_blockers(plan)
        UNION SELECT * FROM snowflake_internal.body_blockers(plan, new_types, default_path)
        WHERE reads_functions
        UNION SELECT * FROM snowflake_internal.path_blockers(plan, default_path)
        WHERE reads_functions
        UNION SELECT b.*
        FROM unnest(plan.narrow) c, snowflake_internal.role_blockers(c, roles) b
        WHERE roles <> '{}';
END
$$;
COMMENT ON FUNCTION widening_blockers IS 'everything that would stop a plan';
