-- What an object has besides its definition.
--
-- Each function returns the statements that give a new object what the old one has. `target` names
-- the new one, with its kind in front: VIEW public.recent.

-- pg_attver is the server's own note on a column, and older minor releases refuse it.
CREATE OR REPLACE FUNCTION option_list(options text[], prefix text) RETURNS text STABLE STRICT
    RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_options_to_table(options) WHERE option_name <> 'pg_attver');
COMMENT ON FUNCTION option_list IS 'options as WITH and SET take them, or NULL if there are none';

-- A setting's value is saved under the prefix "snowflake_widen.", until the transaction ends.
CREATE OR REPLACE FUNCTION copy_settings(names text[], source text, target text) RETURNS text STABLE
    RETURN (SELECT 'SELECT ' || string_agg(format(
        'pg_catalog.set_config(%L, pg_catalog.current_setting(%L), true)',
        target || name, source || name), ', ') FROM unnest(names) name);
COMMENT ON FUNCTION copy_settings IS 'the statement that copies settings from a prefix to another';

CREATE OR REPLACE FUNCTION comments_of(catalog regclass, object oid, part integer, target text)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('COMMENT ON %s IS %L', target, description)
        FROM pg_description WHERE (objoid, classoid, objsubid) = (object, catalog, part)
        UNION ALL
        SELECT format('SECURITY LABEL FOR %I ON %s IS %L', provider, target, label)
        FROM pg_seclabel WHERE (objoid, classoid, objsubid) = (object, catalog, part)
        UNION ALL
        SELECT format('ALTER %s DEPENDS ON EXTENSION %I', target, extname)
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE (classid, objid, objsubid) = (catalog, object, part) AND deptype = 'x';
END
$$;
COMMENT ON FUNCTION comments_of IS
    'the statements for an object''s comment, security labels and ties to extensions';

-- A grant records who made it, and REVOKE finds it by that role. So a grant that was not the
-- owner's is made again as the role that made it. The grants keep the order of `acl`, as they do in
-- a dump, except that each waits for the grant option that it rests on. Without that option, GRANT
-- would only warn.
CREATE OR REPLACE FUNCTION grants_of(acl aclitem[], owner oid, col name, target text)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        WITH RECURSIVE items AS (
            SELECT * FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY
                item (grantor, grantee, privilege, is_grantable, place)
        ), chains (place, ready_at, depth) AS (
            SELECT place, place, 0 FROM items WHERE grantor = owner
            UNION
            SELECT next.place, greatest(next.place, ready_at), depth + 1
            FROM chains JOIN items option USING (place)
            JOIN items next ON next.grantor = option.grantee AND next.privilege = option.privilege
            WHERE option.is_grantable AND next.grantor <> owner AND depth < cardinality(acl)
        )
        SELECT grantor, format('GRANT %s ON %s TO %s%s',
            string_agg(privilege || coalesce(' (' || quote_ident(col) || ')', ''), ', '
                ORDER BY place),
            target, snowflake_internal.role_spelling(grantee),
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
        FROM items LEFT JOIN (
            SELECT place, min(ARRAY[ready_at, depth]) FROM chains GROUP BY place
        ) earliest (place, turn) USING (place)
        GROUP BY grantor, grantee, is_grantable, CASE WHEN turn[1] > place THEN turn END
        ORDER BY min(coalesce(turn, ARRAY[place, 0]))
    LOOP
        IF granted.grantor = owner THEN
            RETURN NEXT granted.statement;
        ELSE
            RETURN NEXT snowflake_internal.copy_settings('{role}', '', 'snowflake_widen.');
            RETURN NEXT format('SET LOCAL ROLE %s', granted.grantor::regrole);
            RETURN NEXT granted.statement;
            RETURN NEXT snowflake_internal.copy_settings('{role}', 'snowflake_widen.', '');
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION grants_of IS
    'the statements that grant a list of privileges, on an object or on one of its columns';

-- A new object gets the default privileges of whichever role runs the statements. That role is not
-- known yet, so the statements revoke what any role's default privileges could grant. `class` is a
-- value of pg_default_acl.defaclobjtype.
CREATE OR REPLACE FUNCTION default_grantees(schema oid, class "char") RETURNS oid[]
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(SELECT grantee FROM pg_default_acl
        LEFT JOIN aclexplode(nullif(defaclacl, '{}')) ON true
        WHERE defaclobjtype = class AND defaclnamespace IN (0, schema));
END
$$;
COMMENT ON FUNCTION default_grantees IS
    'the roles that default privileges name for a new object, with NULL where they only revoke';

CREATE OR REPLACE FUNCTION revocation(target text, roles oid[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT format('REVOKE ALL ON %s FROM %s', target,
            string_agg(DISTINCT snowflake_internal.role_spelling(role) COLLATE "C", ', '))
        FROM unnest(roles || 0::oid) role);
END
$$;
COMMENT ON FUNCTION revocation IS
    'the statement that takes all privileges from some roles and PUBLIC';

CREATE OR REPLACE FUNCTION privileges_of(
    acl aclitem[], owner oid, schema oid, class "char", target text
) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_default oid[] := snowflake_internal.default_grantees(schema, class);
BEGIN
    IF acl IS NOT NULL OR by_default <> '{}' THEN
        RETURN NEXT snowflake_internal.revocation(target, by_default || owner);
        RETURN QUERY SELECT snowflake_internal.grants_of(
            coalesce(acl, acldefault(class, owner)), owner, NULL::name, target);
    END IF;
END
$$;
COMMENT ON FUNCTION privileges_of IS
    'the statements that leave an object with a list of privileges, and no others';

-- From PostgreSQL 18 on, NOT NULL is a constraint, and so a dependent of its own.
CREATE OR REPLACE FUNCTION column_properties(rel regclass, number integer) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    a record;
BEGIN
    SELECT attname, atttypid, attnotnull, attacl, attstattarget, attoptions, attstorage,
            attcompression, relkind, relowner
        INTO a FROM pg_attribute, pg_class WHERE attrelid = rel AND attnum = number AND oid = rel;
    IF a.relkind <> 'v' THEN
        RETURN QUERY SELECT format('ALTER TABLE %s ALTER COLUMN %I SET %s',
            snowflake_internal.only_table(rel), a.attname, setting)
        FROM pg_type, unnest(ARRAY[
            'STATISTICS ' || nullif(a.attstattarget, -1),
            '(' || snowflake_internal.option_list(a.attoptions, '') || ')',
            'STORAGE ' || CASE nullif(a.attstorage, typstorage) WHEN 'p' THEN 'PLAIN'
                WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
            'COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END
        ]) setting
        WHERE oid = a.atttypid AND setting IS NOT NULL;
    END IF;
    IF a.attnotnull AND current_setting('server_version_num')::integer < 180000 THEN
        RETURN NEXT format('ALTER TABLE %s ALTER COLUMN %I SET NOT NULL', rel, a.attname);
    END IF;
    RETURN QUERY SELECT snowflake_internal.comments_of(
        'pg_class'::regclass, rel::oid, number, format('COLUMN %s.%I', rel, a.attname));
    IF a.attacl IS NOT NULL THEN
        RETURN QUERY
            SELECT snowflake_internal.grants_of(a.attacl, a.relowner, a.attname, 'TABLE ' || rel);
    END IF;
END
$$;
COMMENT ON FUNCTION column_properties IS
    'the statements for the properties of a view''s column or a generated one';

CREATE OR REPLACE FUNCTION index_properties(index regclass) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, index)
        FROM pg_inherits WHERE inhrelid = index
        UNION ALL
        SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s',
            index, attnum, attstattarget)
        FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0
        UNION ALL
        SELECT format('ALTER TABLE %s %s %I', snowflake_internal.only_table(indrelid), use, relname)
        FROM pg_index JOIN pg_class ON oid = indexrelid
        CROSS JOIN LATERAL (VALUES ('CLUSTER ON', indisclustered),
            ('REPLICA IDENTITY USING INDEX', indisreplident)) uses (use, has_it)
        WHERE indexrelid = index AND has_it
        UNION ALL
        SELECT snowflake_internal.comments_of(
            'pg_class'::regclass, index::oid, 0, 'INDEX ' || index);
END
$$;
COMMENT ON FUNCTION index_properties IS 'the statements for the properties of an index';

CREATE OR REPLACE FUNCTION firing_of(enabled "char") RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN CASE enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
        WHEN 'A' THEN 'ENABLE ALWAYS' END;
COMMENT ON FUNCTION firing_of IS
    'the words of ALTER TABLE that set when a rule or a trigger fires, or NULL for the default';

CREATE OR REPLACE FUNCTION dependent_properties(d dependent) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- This comes first, as an index on a materialized view runs code with its owner's rights.
    IF d.owner IS NOT NULL AND d.kind <> 'publication relation' THEN
        RETURN NEXT format('ALTER %s OWNER TO %s', d.target, d.owner::regrole);
    END IF;

    CASE d.kind
    WHEN 'view', 'materialized view' THEN
        RETURN QUERY SELECT snowflake_internal.privileges_of(
                relacl, d.owner, d.schema, 'r'::"char", 'TABLE ' || d.object::regclass)
            FROM pg_class WHERE oid = d.object;
        RETURN QUERY
            SELECT snowflake_internal.column_properties(d.object::regclass, attnum::integer)
            FROM pg_attribute WHERE attrelid = d.object AND attnum > 0 ORDER BY attnum;
        RETURN QUERY SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', oid::regclass,
                CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END)
            FROM pg_class WHERE oid = d.object AND relkind = 'm' AND relreplident IN ('f', 'n');
        -- A row type has properties of its own, but gets no default privileges.
        RETURN QUERY SELECT statement FROM pg_class c JOIN pg_type t ON t.oid = reltype
            CROSS JOIN concat('TYPE ', d.object::regclass) row_type CROSS JOIN LATERAL (
                SELECT snowflake_internal.privileges_of(
                    typacl, d.owner, d.schema, 'T'::"char", row_type) WHERE typacl IS NOT NULL
                UNION ALL
                SELECT snowflake_internal.comments_of('pg_type'::regclass, t.oid, 0, row_type)
            ) statements (statement)
            WHERE c.oid = d.object;
    WHEN 'function', 'procedure' THEN
        RETURN QUERY SELECT snowflake_internal.privileges_of(
                proacl, d.owner, d.schema, 'f'::"char", d.target)
            FROM pg_proc WHERE oid = d.object;
    WHEN 'table column' THEN
        RETURN QUERY SELECT snowflake_internal.column_properties(d.tbl, d.part);
    WHEN 'rule' THEN
        RETURN QUERY SELECT format('ALTER TABLE ONLY %s %s RULE %I', d.tbl, firing, rulename)
            FROM pg_rewrite, snowflake_internal.firing_of(ev_enabled) firing
            WHERE oid = d.object AND firing IS NOT NULL;
    WHEN 'trigger' THEN
        RETURN QUERY SELECT format('ALTER TABLE %s %s TRIGGER %I',
                snowflake_internal.only_table(d.tbl), firing, tgname)
            FROM pg_trigger, snowflake_internal.firing_of(tgenabled) firing
            WHERE oid = d.object AND firing IS NOT NULL
            UNION ALL
            SELECT snowflake_internal.comments_of('pg_constraint'::regclass, tgconstraint, 0,
                format('CONSTRAINT %I ON %s', tgname, d.tbl))
            FROM pg_trigger WHERE oid = d.object;
    WHEN 'statistics object' THEN
        RETURN QUERY SELECT format('ALTER %s SET STATISTICS %s', d.target, stxstattarget)
            FROM pg_statistic_ext WHERE oid = d.object AND stxstattarget >= 0;
    WHEN 'table constraint' THEN
        -- A partition's foreign key comes back under the name of the topmost one.
        RETURN QUERY WITH RECURSIVE line AS (
                SELECT conname AS own, conname AS topmost, conparentid FROM pg_constraint
                WHERE oid = d.object AND contype = 'f'
                UNION ALL
                SELECT own, parent.* FROM line CROSS JOIN LATERAL (
                    SELECT conname, conparentid FROM pg_constraint
                    WHERE oid = line.conparentid OFFSET 0) parent
            )
            SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', d.tbl, topmost, own)
            FROM line WHERE conparentid = 0 AND topmost <> own AND NOT EXISTS (
                SELECT FROM pg_constraint WHERE conrelid = d.tbl AND conname = topmost OFFSET 0);
    ELSE
        NULL;
    END CASE;

    IF d.index IS NOT NULL THEN
        RETURN QUERY SELECT snowflake_internal.index_properties(d.index);
    END IF;
    IF d.kind NOT IN ('index', 'table column') THEN
        RETURN QUERY SELECT snowflake_internal.comments_of(d.catalog, d.object, 0, d.target);
    END IF;
END
$$;
COMMENT ON FUNCTION dependent_properties IS 'the statements for all the properties of a dependent';
