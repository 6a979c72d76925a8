-- What a partition has besides its columns and bounds.
--
-- A query that names a partition meets the partition's own privileges and policies, and none of the
-- parent's. Copies of those would be out of date as soon as the parent's changed. So a partition is
-- closed instead: it has no default privileges, and if the parent has row security, a policy that
-- asks the parent. It may keep a grant that opens nothing new, as a role that makes dumps needs.

-- Roles are compared as they are named, so the answer holds whatever memberships change. Under row
-- security, a role that is subject to it could only read the partition, and slowly.
CREATE OR REPLACE FUNCTION partition_grants(parent pg_class, part regclass) RETURNS TABLE (
    grantee oid, privilege text, is_grantable boolean, is_allowed boolean
)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY WITH lists (rel, col, acl) AS (
        SELECT oid, NULL::name, relacl FROM pg_class WHERE oid IN (parent.oid, part::oid)
        UNION ALL
        SELECT attrelid, attname, attacl FROM pg_attribute
        WHERE attrelid IN (parent.oid, part::oid) AND NOT attisdropped
    ), grants AS (
        SELECT rel, col, item.* FROM lists, aclexplode(nullif(acl, '{}')) item
    )
    SELECT own.grantee, own.privilege_type || coalesce(' (' || quote_ident(own.col) || ')', ''),
        own.is_grantable,
        EXISTS (
            SELECT FROM grants above
            WHERE above.rel = parent.oid AND above.grantee IN (own.grantee, 0)
                AND above.privilege_type = own.privilege_type
                AND (above.col IS NULL OR above.col = own.col)
                AND above.is_grantable >= own.is_grantable)
        AND (NOT parent.relrowsecurity
            OR EXISTS (SELECT FROM pg_roles WHERE oid = own.grantee AND rolbypassrls))
    FROM grants own JOIN pg_class c ON c.oid = own.rel
    WHERE own.rel = part::oid AND own.grantee NOT IN (c.relowner, parent.relowner);
END
$$;
COMMENT ON FUNCTION partition_grants IS
    'what other roles than the owner may do with a partition, and whether its parent allows that';

CREATE OR REPLACE FUNCTION partition_allowed_grants(parent pg_class, source regclass, target text)
    RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('GRANT %s ON TABLE %s TO %s%s',
        string_agg(DISTINCT privilege COLLATE "C", ', '), target,
        snowflake_internal.role_spelling(grantee),
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) COLLATE "C"
    FROM snowflake_internal.partition_grants(parent, source) WHERE is_allowed
    GROUP BY grantee, is_grantable ORDER BY 1
$$;
COMMENT ON FUNCTION partition_allowed_grants IS
    'the statements that give a table those grants of a partition that the parent allows';

-- This also takes the privileges on columns.
CREATE OR REPLACE FUNCTION partition_revocation(target text, roles oid[]) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('REVOKE ALL ON TABLE %s FROM %s CASCADE', target,
        string_agg(DISTINCT snowflake_internal.role_spelling(role) COLLATE "C", ', '))
    FROM unnest(roles) role HAVING count(*) > 0
$$;
COMMENT ON FUNCTION partition_revocation IS 'the statement that closes a table to some roles';

-- ATTACH PARTITION names the partition's indexes, so a plan cannot name the one for the identity.
CREATE OR REPLACE FUNCTION inherit_identity_index(part regclass) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE coalesce((
        SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', part, relname)
        FROM pg_index own JOIN pg_class ON oid = own.indexrelid
        JOIN pg_inherits ON inhrelid = own.indexrelid
        JOIN pg_index above ON above.indexrelid = inhparent
        WHERE own.indrelid = part AND above.indisreplident), '');
END
$$;
COMMENT ON FUNCTION inherit_identity_index IS
    'makes a partition''s share of its parent''s replica identity index its own replica identity';

CREATE OR REPLACE FUNCTION partition_replica_identity(parent pg_class, target text)
    RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', target,
        CASE parent.relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END)
    WHERE parent.relreplident IN ('f', 'n')
    UNION ALL
    SELECT format('SELECT snowflake_internal.inherit_identity_index(%L)', target)
    FROM pg_index WHERE indrelid = parent.oid AND indisreplident AND indisvalid
$$;
COMMENT ON FUNCTION partition_replica_identity IS
    'the statement that gives an attached partition its parent''s replica identity';

-- A partitioned table has no storage parameters, and its grants are not meant for its partitions.
-- So both come from `model`, the partition before, which may be NULL.
--
-- The role that will run the statements is not known, so they revoke what any role's default
-- privileges could grant.
CREATE OR REPLACE FUNCTION new_partition_properties(parent pg_class, model regclass, target text)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF pg_get_userbyid(parent.relowner) <> current_user THEN
        RETURN NEXT format('ALTER TABLE %s OWNER TO %s', target, parent.relowner::regrole);
    END IF;
    RETURN QUERY SELECT snowflake_internal.partition_revocation(target, ARRAY(
        SELECT grantee
        FROM unnest(snowflake_internal.default_grantees(parent.relnamespace, 'r'::"char")) grantee
        WHERE grantee <> parent.relowner));
    RETURN QUERY SELECT snowflake_internal.partition_allowed_grants(parent, model, target);

    RETURN QUERY SELECT format('ALTER TABLE %s %s', target, action) FROM (
        SELECT 'ENABLE ROW LEVEL SECURITY' WHERE parent.relrowsecurity
        UNION ALL
        SELECT 'FORCE ROW LEVEL SECURITY' WHERE parent.relforcerowsecurity
        UNION ALL
        SELECT 'SET (' || snowflake_internal.option_list(reloptions, '') || ')'
        FROM pg_class WHERE oid = model
        UNION ALL
        SELECT 'SET (' || snowflake_internal.option_list(toast.reloptions, 'toast.') || ')'
        FROM pg_class c JOIN pg_class toast ON toast.oid = c.reltoastrelid WHERE c.oid = model
        UNION ALL
        SELECT format('ALTER COLUMN %I SET STATISTICS %s', attname, attstattarget) FROM pg_attribute
        WHERE attrelid = parent.oid AND attnum > 0 AND NOT attisdropped AND attstattarget >= 0
    ) actions (action) WHERE action IS NOT NULL;
END
$$;
COMMENT ON FUNCTION new_partition_properties IS
    'the statements for the properties of a table that is about to become a partition';

-- With no policy, a subscription's first copy and the check of a new foreign key would take the
-- partition for empty.
CREATE OR REPLACE FUNCTION partition_policy(parent pg_class, target text) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('CREATE POLICY snowflake_partition ON %1$s FOR SELECT USING (EXISTS ('
        'SELECT FROM %2$s whole WHERE whole.%3$I = %1$s.%3$I '
        'AND whole.tableoid = %1$s.tableoid AND whole.ctid = %1$s.ctid))',
        target, parent.oid::regclass, attname)
    FROM pg_partitioned_table JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0]
    WHERE partrelid = parent.oid AND parent.relrowsecurity
$$;
COMMENT ON FUNCTION partition_policy IS
    'the statement that makes a partition show the rows that its parent shows';

-- Row security is left on where the partition has other policies, since somebody put those there.
--
-- A partition that is about to be detached loses FORCE. Its owner would otherwise archive it as an
-- empty table, and DETACH PARTITION would not see the rows that a foreign key still references.
CREATE OR REPLACE FUNCTION partition_alterations(parent pg_class, part pg_class, is_expired boolean)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target text := part.oid::regclass;
    policies name[] := ARRAY(SELECT polname FROM pg_policy WHERE polrelid = part.oid);
    has_policies boolean := 'snowflake_partition' <> ANY (policies);
    is_secured boolean := parent.relrowsecurity OR has_policies AND part.relrowsecurity;
    is_forced boolean := NOT is_expired
        AND (parent.relforcerowsecurity OR has_policies AND part.relforcerowsecurity);
BEGIN
    IF part.relowner <> parent.relowner THEN
        RETURN NEXT format('ALTER TABLE %s OWNER TO %s', target, parent.relowner::regrole);
    END IF;
    IF part.relrowsecurity <> is_secured THEN
        RETURN NEXT format('ALTER TABLE %s %s ROW LEVEL SECURITY', target,
            CASE WHEN is_secured THEN 'ENABLE' ELSE 'DISABLE' END);
    END IF;
    IF part.relforcerowsecurity <> is_forced THEN
        RETURN NEXT format('ALTER TABLE %s %s ROW LEVEL SECURITY', target,
            CASE WHEN is_forced THEN 'FORCE' ELSE 'NO FORCE' END);
    END IF;
    IF 'snowflake_partition' = ANY (policies) AND (is_expired OR NOT parent.relrowsecurity) THEN
        RETURN NEXT format('DROP POLICY snowflake_partition ON %s', target);
    ELSIF policies = '{}' AND NOT is_expired AND parent.relrowsecurity THEN
        RETURN QUERY SELECT snowflake_internal.partition_policy(parent, target);
    END IF;
    IF part.relreplident = 'd' AND parent.relreplident <> 'd' THEN
        RETURN QUERY SELECT snowflake_internal.partition_replica_identity(parent, target);
    END IF;
END
$$;
COMMENT ON FUNCTION partition_alterations IS
    'the statements that give a partition its parent''s owner, row security and replica identity';

-- ALTER TABLE locks a partition exclusively. A query could hold one partition while it waits for
-- another, and so deadlock with us. Locking the parent first keeps it out. REVOKE takes no lock.
CREATE OR REPLACE FUNCTION partition_corrections(tbl regclass, expired regclass[])
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    child pg_class;
    alterations text[];
    grantees oid[];
    is_locked boolean := false;
BEGIN
    FOR child IN
        SELECT c.* FROM snowflake_internal.range_partitions(tbl) JOIN pg_class c ON c.oid = part
        WHERE is_managed AND NOT is_detaching AND pg_has_role(relowner, 'USAGE') ORDER BY ids
    LOOP
        alterations := ARRAY(SELECT snowflake_internal.partition_alterations(
            parent, child, child.oid = ANY (expired::oid[])));
        IF alterations <> '{}' AND NOT is_locked THEN
            RETURN NEXT format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', tbl);
            is_locked := true;
        END IF;
        RETURN QUERY SELECT unnest(alterations);

        -- REVOKE finds only the owner's own grants. Taking everything takes the others with them.
        SELECT array_agg(grantee) INTO grantees
        FROM snowflake_internal.partition_grants(parent, child.oid::regclass)
        HAVING NOT bool_and(is_allowed);
        IF FOUND THEN
            RETURN QUERY SELECT snowflake_internal.partition_revocation(
                child.oid::regclass::text, grantees);
            RETURN QUERY SELECT snowflake_internal.partition_allowed_grants(
                parent, child.oid::regclass, child.oid::regclass::text);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_corrections IS
    'the statements that bring existing partitions in line with their parent';

-- This is no error, because the table must go on getting partitions.
CREATE OR REPLACE FUNCTION partition_report_foreign_owners(tbl regclass) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    other regrole;
BEGIN
    FOR other IN
        SELECT DISTINCT relowner
        FROM snowflake_internal.range_partitions(tbl) JOIN pg_class ON oid = part
        WHERE is_managed AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 1
    LOOP
        RAISE WARNING 'role % still owns partitions of table %', other, tbl USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'You may not change those, so they can show more than the table does.',
            HINT = 'Call the function once as a superuser, or as a member of both owners.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_report_foreign_owners IS
    'warns of the partitions that the caller cannot bring in line with their parent';
