-- The doctor's checks for what the extension's guards would prevent, but has been there since an
-- earlier release or has got past them.

-- Nobody would name segment_repark() or the input function of a type in a grant. So a role that has
-- both got them with all of the schema's functions.
CREATE OR REPLACE FUNCTION doctor_privileges(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (
        SELECT classid, objid, extowner FROM pg_extension e
        JOIN pg_depend ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
        WHERE extname = 'pg_snowflake'
    ), superusers AS (
        SELECT oid FROM pg_roles WHERE rolsuper
    ), function_grants AS (
        SELECT p.oid::regprocedure::text COLLATE "C" AS signature, proname, grantee,
            proname <> 'snowflake_layout_in' AS is_guarded
        FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE p.oid = ANY (ARRAY(SELECT snowflake_internal.own_function(name) FROM unnest(ARRAY[
                'snowflake_advance', 'snowflake_rewind', 'segment_repark', 'snowflake_layout_in'
            ]::name[]) name))
            AND grantee <> proowner AND grantee NOT IN (TABLE superusers)
    ), owned (classid, objid, owner) AS (
        SELECT tableoid, oid, proowner FROM pg_proc
        WHERE oid = ANY (ARRAY(SELECT objid FROM members WHERE classid = 'pg_proc'::regclass))
        UNION ALL
        SELECT tableoid, oid, relowner FROM pg_class
        WHERE oid = ANY (ARRAY(SELECT objid FROM members WHERE classid = 'pg_class'::regclass))
            AND oid <> snowflake_internal.shared_sequence()
        UNION ALL
        SELECT tableoid, oid, typowner FROM pg_type
        WHERE oid = pg_typeof(snowflake_internal.to_layout(NULL))
        UNION ALL
        SELECT tableoid, oid, nspowner FROM pg_namespace WHERE nspname = 'snowflake_internal'
    )
    SELECT 'error', 'role ' || snowflake_internal.role_spelling(grantee),
        'can move every role''s IDs: a blanket grant gives it functions such as '
            'snowflake_advance() and snowflake_rewind()',
        format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE; %s',
            string_agg(signature, ', ' ORDER BY signature) FILTER (WHERE is_guarded),
            snowflake_internal.role_spelling(grantee),
            snowflake_internal.advice('If a role needs one of these, grant that one by its name.'))
    FROM function_grants GROUP BY grantee
    HAVING array_agg(proname) @> '{segment_repark, snowflake_layout_in}'
        OR grantee = 0 AND bool_or(is_guarded)
    UNION ALL
    SELECT 'error', 'role ' || owner::regrole,
        'owns objects of the extension: it can move IDs, or run code in other roles'' commands',
        string_agg(format('ALTER %s %s OWNER TO %s;', upper(replace(type, 'composite ', '')),
            identity, (SELECT oid::regrole FROM superusers
                ORDER BY oid IN (SELECT extowner FROM members) DESC, oid LIMIT 1)),
            ' ' ORDER BY classid, objid)
    FROM (SELECT * FROM owned WHERE owner NOT IN (TABLE superusers) OFFSET 0) ordinary,
        pg_identify_object(classid, objid, 0)
    GROUP BY owner
    UNION ALL
    SELECT DISTINCT 'error', 'role ' || snowflake_internal.role_spelling(grantee),
        format('can move every role''s IDs: it may change %s', objid::regclass),
        format('REVOKE ALL ON %1$s FROM %2$s CASCADE; GRANT SELECT ON %1$s TO %2$s;',
            objid::regclass, snowflake_internal.role_spelling(grantee))
    FROM members JOIN pg_class c ON classid = c.tableoid AND objid = c.oid, aclexplode(relacl)
    WHERE relkind IN ('r', 'S') AND relname IN ('snowflake_ceiling', 'segment_attachment')
        AND privilege_type <> 'SELECT' AND grantee <> relowner
        AND grantee NOT IN (TABLE superusers)
    UNION ALL
    SELECT DISTINCT 'warning', 'role ' || member::regrole,
        'is in pg_write_all_data: it can move IDs an hour ahead, and change the attachments',
        format('REVOKE pg_write_all_data FROM %s; %s', member::regrole,
            snowflake_internal.advice('Grant it the tables and sequences that it needs instead.'))
    FROM pg_auth_members
    WHERE roleid = 'pg_write_all_data'::regrole AND member NOT IN (TABLE superusers)
        AND (layouts <> '{}' OR EXISTS (TABLE snowflake_internal.segment_attachment))
    UNION ALL
    SELECT 'warning', 'event trigger ' || evtname,
        'is disabled: pg_snowflake needs it to keep DDL and grants from harming its IDs',
        format('ALTER EVENT TRIGGER %I ENABLE ALWAYS;', evtname)
    FROM members JOIN pg_event_trigger t ON classid = t.tableoid AND objid = t.oid
    WHERE evtenabled = 'D'
$$;
COMMENT ON FUNCTION doctor_privileges IS
    'the doctor''s check for ordinary roles with power over the extension';

-- The statements are those that the next call of snowflake_partition() would run.
CREATE OR REPLACE FUNCTION doctor_partition_privileges(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan
AS $$
    WITH managed AS MATERIALIZED (
        SELECT parent, part, part.oid::regclass AS tbl
        FROM pg_description JOIN pg_inherits ON inhrelid = objoid
        JOIN pg_class parent ON parent.oid = inhparent JOIN pg_class part ON part.oid = inhrelid
        WHERE classoid = 'pg_class'::regclass AND objsubid = 0
            AND description = snowflake_internal.partition_mark()
    )
    SELECT 'error', 'table ' || tbl,
        format('shows more than its parent: it lacks the owner, the privileges or the row security '
            'of %s', (parent).oid::regclass),
        array_to_string(
            ARRAY(SELECT snowflake_internal.partition_revocation(tbl::text, grantees))
            || ARRAY(SELECT snowflake_internal.partition_allowed_grants(parent, tbl, tbl::text)
                WHERE grantees IS NOT NULL)
            || ARRAY(SELECT snowflake_internal.partition_alterations(parent, part, false)),
            '; ') || ';'
    FROM managed LEFT JOIN LATERAL (
        SELECT array_agg(grantee) FROM snowflake_internal.partition_grants(parent, tbl)
        HAVING NOT bool_and(is_allowed)) excess (grantees) ON true
    WHERE grantees IS NOT NULL OR (part).relowner <> (parent).relowner
        OR (parent).relrowsecurity > (part).relrowsecurity
        OR (parent).relforcerowsecurity > (part).relforcerowsecurity
$$;
COMMENT ON FUNCTION doctor_partition_privileges IS
    'the doctor''s check that no partition of snowflake_partition() shows more than its parent';
