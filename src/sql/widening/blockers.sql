-- Widening, part 8: what stands in the way. PostgreSQL itself would stop at the first.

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

CREATE FUNCTION snowflake_internal.row_type_blockers(tbl regclass)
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
END
$$;
COMMENT ON FUNCTION snowflake_internal.row_type_blockers(regclass) IS
    'the stored values whose layout a rewrite of a table would change';

-- Only a superuser may give an object to a role that could not have created it.
CREATE FUNCTION snowflake_internal.privilege_problems(owner oid, schema oid, acl aclitem[])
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
            'Run as a role that has the rights of every owner.';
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
COMMENT ON FUNCTION snowflake_internal.privilege_problems(oid, oid, aclitem[]) IS
    'why the caller could not give a new object its owner and its grants; all three may be NULL';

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

-- An index on a key must name no operator class, and its access method must have one for bigint.
CREATE FUNCTION snowflake_internal.index_problems(index regclass, new_types jsonb)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('its operator class %I does not take bigint', used.opcname),
        'Drop it, and create it afterwards with a class for bigint.'
    FROM pg_index CROSS JOIN unnest(indkey::int2[], indclass::oid[]) keys (attnum, class)
    JOIN pg_opclass used ON used.oid = class
    WHERE indexrelid = index AND new_types ? snowflake_internal.column_key(indrelid, attnum)
        AND NOT (used.opcdefault AND EXISTS (SELECT FROM pg_opclass
            WHERE opcmethod = used.opcmethod AND opcintype = 'int8'::regtype AND opcdefault));
END
$$;
COMMENT ON FUNCTION snowflake_internal.index_problems(regclass, jsonb) IS
    'why an index cannot be built on bigint columns';

-- IS DISTINCT FROM, NULLIF, CASE and USING have no place for an operator's schema. With pg_catalog
-- alone on the path they would find another operator, such as text's for citext.
CREATE FUNCTION snowflake_internal.operator_problems(d snowflake_internal.dependent)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('it uses operator %s in a form that cannot name its schema',
            o.oid::regoperator),
        'Write the operator out in place of IS DISTINCT FROM, NULLIF, CASE or USING.'
    FROM (
        SELECT d.catalog::oid, d.object
        UNION ALL
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = d.catalog AND refobjid = d.object AND refobjsubid = d.part
            AND deptype = 'i'
    ) parts (catalog, object)
    JOIN pg_depend ON classid = catalog AND objid = object AND refclassid = 'pg_operator'::regclass
    JOIN pg_operator o ON o.oid = refobjid
    WHERE oprname = '=' AND oprnamespace <> 'pg_catalog'::regnamespace
        AND strpos(d.definition, format('OPERATOR(%s.=)', oprnamespace::regnamespace)) = 0;
END
$$;
COMMENT ON FUNCTION snowflake_internal.operator_problems(snowflake_internal.dependent) IS
    'why a definition would get another meaning';

CREATE FUNCTION snowflake_internal.remaking_problems(d snowflake_internal.dependent)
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
            'Make it independent of the keys'' views and domains, or drop it for now.'::text;
    ELSIF d.height IS NULL THEN
        RETURN QUERY SELECT 'it is on a cycle of dependencies, or under one'::text,
            'Drop an object of the cycle, and create it again afterwards.'::text;
    ELSIF extension IS NOT NULL THEN
        RETURN QUERY SELECT format('belongs to extension %I', extension),
            'Take it out with ALTER EXTENSION DROP, and add it again afterwards.'::text;
    ELSIF pg_is_other_temp_schema(d.schema) THEN
        RETURN QUERY SELECT 'is another connection''s temporary one'::text,
            'Drop it, or end its connection.'::text;
    ELSE
        RETURN QUERY SELECT * FROM snowflake_internal.privilege_problems(
                coalesce(d.owner, (SELECT relowner FROM pg_class WHERE oid = d.tbl)), d.schema, acl)
            UNION ALL
            SELECT 'is both inherited and its table''s own',
                'Drop it, and create it again afterwards.'
            FROM pg_constraint WHERE d.kind = 'table constraint' AND oid = d.object
                AND contype = 'c' AND coninhcount > 0
            UNION ALL
            SELECT 'only a superuser may create it', 'Run as a superuser.'
            FROM pg_proc p JOIN pg_language l ON l.oid = prolang
            WHERE d.catalog = 'pg_proc'::regclass AND p.oid = d.object
                AND (proleakproof OR prosupport <> 0 OR NOT lanpltrusted)
                AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.remaking_problems(snowflake_internal.dependent) IS
    'why the caller could not bring a dependent back whole';

-- A generated column comes back as its parent has it, and as its table's last column.
CREATE FUNCTION snowflake_internal.generated_column_problems(tbl regclass, number integer)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT 'is not simply a copy of its parent''s',
        'Drop it from both, and add it again afterwards.'
    FROM pg_attribute own
    JOIN pg_attrdef own_default ON own_default.adrelid = tbl AND own_default.adnum = number
    JOIN pg_inherits ON inhrelid = tbl
    JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attname = own.attname
    LEFT JOIN pg_attrdef ad ON ad.adrelid = inhparent AND ad.adnum = parent.attnum
    WHERE own.attrelid = tbl AND own.attnum = number AND (own.attislocal
        OR pg_get_expr(own_default.adbin, tbl) IS DISTINCT FROM pg_get_expr(ad.adbin, inhparent))
    UNION
    SELECT format('%s relies on the order of the table''s columns',
            pg_describe_object(classid, objid, 0)),
        'Drop that, and create it afterwards with the column at the end.'
    FROM pg_class c
    JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = c.reltype
    JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid AND prorettype = c.reltype
    WHERE c.oid = tbl AND prosqlbody IS NOT NULL AND snowflake_internal.moves_to_end(tbl, number);
END
$$;
COMMENT ON FUNCTION snowflake_internal.generated_column_problems(regclass, integer) IS
    'why a generated column cannot be dropped and added again';

CREATE FUNCTION snowflake_internal.moves_to_end(tbl regclass, number integer) RETURNS boolean STABLE
    RETURN EXISTS (SELECT FROM pg_attribute
        WHERE attrelid = tbl AND attnum > number AND NOT attisdropped AND attgenerated = '');
COMMENT ON FUNCTION snowflake_internal.moves_to_end(regclass, integer) IS
    'whether a column that is dropped and added again gets behind an ordinary one';

-- PostgreSQL 18 gives a child its parent's NOT NULL first, and then refuses the child's own.
CREATE FUNCTION snowflake_internal.not_null_problems(not_null oid)
    RETURNS TABLE (problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('its name is not that of its parent''s, %I', parents.conname),
        'Give it that name, between NO INHERIT and INHERIT.'
    FROM pg_constraint own
    JOIN pg_attribute a ON a.attrelid = own.conrelid AND a.attnum = own.conkey[1]
    JOIN pg_inherits ON inhrelid = own.conrelid
    JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attname = a.attname
    JOIN pg_constraint parents ON parents.conrelid = inhparent AND parents.contype = 'n'
        AND parents.conkey[1] = parent.attnum
    WHERE own.oid = not_null AND own.contype = 'n' AND own.conislocal AND own.coninhcount > 0
        AND own.conname <> parents.conname;
END
$$;
COMMENT ON FUNCTION snowflake_internal.not_null_problems(oid) IS
    'why PostgreSQL cannot rebuild a NOT NULL constraint';

CREATE FUNCTION snowflake_internal.dependent_blockers(
    d snowflake_internal.dependent, new_types jsonb
) RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    reason record;
    description text;
BEGIN
    FOR reason IN
        SELECT 'would not work with bigint keys: ' || d.error AS problem,
            'Make what it calls take bigint, or drop it and adapt it afterwards.' AS remedy
        WHERE d.error IS NOT NULL
        UNION ALL
        SELECT * FROM snowflake_internal.index_problems(d.index, new_types)
        UNION ALL
        SELECT * FROM snowflake_internal.operator_problems(d)
        WHERE d.definition ~ ' IS DISTINCT FROM |NULLIF[(]|CASE \S| USING [(]'
        UNION ALL
        SELECT * FROM snowflake_internal.remaking_problems(d) WHERE d.fate IN ('remade', 'replaced')
        UNION ALL
        SELECT * FROM snowflake_internal.generated_column_problems(d.tbl, d.part)
        WHERE d.kind = 'table column'
        UNION ALL
        SELECT * FROM snowflake_internal.not_null_problems(d.object)
        WHERE d.kind = 'table constraint' AND d.index IS NULL
    LOOP
        description := pg_describe_object(d.catalog, d.object, d.part);
        RETURN NEXT (description, format('%s%s must be made again, but %s.',
            upper(left(description, 1)), substr(description, 2), reason.problem), reason.remedy);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.dependent_blockers(snowflake_internal.dependent, jsonb) IS
    'what keeps a dependent from coming back whole';

CREATE FUNCTION snowflake_internal.widening_blockers(plan snowflake_internal.widening)
    RETURNS SETOF snowflake_internal.finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
    SET quote_all_identifiers = off
AS $$
DECLARE
    tables regclass[] := ARRAY(SELECT DISTINCT rel FROM unnest(plan.narrow));
    new_types jsonb := plan.new_types;
BEGIN
    RETURN QUERY SELECT * FROM snowflake_internal.owner_blockers(tables)
        UNION SELECT b.* FROM unnest(tables) tbl, snowflake_internal.row_type_blockers(tbl) b
        UNION SELECT b.* FROM unnest(plan.narrow) c, snowflake_internal.column_blockers(c) b
        UNION SELECT b.* FROM unnest(plan.domains) d, snowflake_internal.domain_blockers(d) b
        UNION SELECT b.*
        FROM unnest(plan.dependents) d, snowflake_internal.dependent_blockers(d, new_types) b;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_blockers(snowflake_internal.widening) IS
    'everything that would stop a plan';

CREATE FUNCTION snowflake_internal.refuse_if_blocked(message text, blockers text[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF blockers <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = message,
            DETAIL = (SELECT string_agg(DISTINCT b COLLATE "C", E'\n' ORDER BY b COLLATE "C")
                FROM unnest(blockers) b),
            HINT = 'Nothing has changed. Clear each of these, and call the function again.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.refuse_if_blocked(text, text[]) IS
    'reports all blockers in one error';
