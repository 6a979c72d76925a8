-- Adoption, part 1: what the catalogs say about a column.
--
-- The adoption_* functions serve snowflake_adopt() and segment_adopt(), and run with their caller's
-- rights. Every call among them passes the exact argument types, so that no overload is ever the
-- better match.

-- One row for the table (depth 0), and one for each partition or child below it.
--
--   identity   attidentity, but only where the identity's sequence belongs to this very table. From
--              PostgreSQL 17 on, partitions have the flag too, and lose it with their parent.
--   generator  what the default calls: nextval, segment_id, segment_nextval, snowflake_id,
--              snowflake_nextval, "other", or NULL with no default
--   drawn      the sequence that the identity or the default takes values from
--   owned      the sequence that would be dropped with the column
--
-- The two settings fix the way in which pg_get_expr() spells a default.
CREATE FUNCTION snowflake_internal.adoption_columns(tbl regclass, col name)
    RETURNS TABLE (rel regclass, depth integer, identity "char", expression text, generator text,
        layout text, drawn regclass, owned regclass)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET quote_all_identifiers = off SET standard_conforming_strings = on
AS $$
    WITH RECURSIVE tree (relid, depth) AS (
        SELECT tbl::oid, 0
        UNION
        SELECT inhrelid, depth + 1
        FROM tree JOIN pg_inherits ON inhparent = relid JOIN pg_class c ON c.oid = inhrelid
        WHERE NOT pg_is_other_temp_schema(c.relnamespace)
    ), generators (name, function) AS (
        SELECT 'nextval', 'nextval(regclass)'::regprocedure::regproc
        UNION ALL
        SELECT name, snowflake_internal.own_function(name::name)
        FROM unnest('{segment_id, segment_nextval, snowflake_id, snowflake_nextval}'::text[]) name
    )
    SELECT relid::regclass, member.depth,
        CASE WHEN own.is_identity THEN a.attidentity END,
        expression,
        CASE WHEN expression IS NOT NULL THEN coalesce(g.name, 'other') END,
        CASE WHEN g.name LIKE 'snowflake%' THEN coalesce(call[2], 'default') END,
        CASE WHEN own.is_identity THEN own.seq
            WHEN g.name LIKE 'segment%'
                THEN coalesce(used.seq, snowflake_internal.shared_sequence())
            ELSE used.seq END,
        own.seq
    FROM (SELECT relid, min(depth) AS depth FROM tree GROUP BY relid) member
    JOIN pg_attribute a ON a.attrelid = relid AND a.attname = col
    JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef ad ON ad.adrelid = relid AND ad.adnum = a.attnum
    CROSS JOIN coalesce(pg_get_expr(ad.adbin, relid), pg_get_expr(t.typdefaultbin, 0)) expression
    CROSS JOIN LATERAL (
        SELECT CASE WHEN ad.oid IS NULL THEN 'pg_type' ELSE 'pg_attrdef' END::regclass,
            coalesce(ad.oid, t.oid)
    ) holder (catalog, oid)
    -- A lone call, with no argument or one constant.
    CROSS JOIN regexp_match(expression, '^(.+)[(](?:''((?:[^'']|'''')*)''::[^'']+)?[)]$') call
    -- Another role's overload is printed like our function, so pg_depend must confirm the match. It
    -- has no entries for a built-in function such as nextval().
    LEFT JOIN generators g ON g.function::text = call[1] AND (g.name = 'nextval' OR EXISTS (
        SELECT FROM pg_depend
        WHERE classid = holder.catalog AND objid = holder.oid
            AND refclassid = 'pg_proc'::regclass AND refobjid = g.function))
    LEFT JOIN LATERAL (
        SELECT min(seqrelid)::regclass AS seq
        FROM pg_depend JOIN pg_sequence ON refclassid = 'pg_class'::regclass AND seqrelid = refobjid
        WHERE classid = holder.catalog AND objid = holder.oid
    ) used ON true
    LEFT JOIN LATERAL (
        SELECT seqrelid::regclass AS seq, deptype = 'i' AND a.attidentity <> '' AS is_identity
        FROM pg_depend JOIN pg_sequence ON classid = 'pg_class'::regclass AND seqrelid = objid
        WHERE refclassid = 'pg_class'::regclass AND refobjid = relid AND refobjsubid = a.attnum
        ORDER BY is_identity DESC, seqrelid = used.seq DESC, seqrelid LIMIT 1
    ) own ON true
    ORDER BY member.depth, relid::regclass::text COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_columns(regclass, name) IS
    'where a column gets its values, in a table and in all its descendants';

CREATE FUNCTION snowflake_internal.adoption_plan(tbl regclass, col name, widens boolean)
    RETURNS snowflake_internal.widening
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_internal.widening_plan(
        ARRAY(SELECT tbl WHERE widens), ARRAY(SELECT col WHERE widens), false)
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_plan(regclass, name, boolean) IS
    'the widening that lets a column hold Snowflake IDs, or an empty one';

-- A default is evaluated with the rights of the current user, even where a view or a rule reaches
-- the table with those of its owner. A grant on any one column is enough to insert a row.
CREATE FUNCTION snowflake_internal.adoption_inserters(tbl regclass)
    RETURNS TABLE (role oid, spelling text)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE entrances (relid, privilege) AS (
        SELECT tbl::oid, 'INSERT'
        UNION
        SELECT ev_class, CASE ev_type WHEN '1' THEN privilege WHEN '2' THEN 'UPDATE'
            WHEN '3' THEN 'INSERT' ELSE 'DELETE' END
        FROM entrances
        JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = relid
        JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND objid = r.oid
        WHERE CASE WHEN ev_type = '1' THEN pg_relation_is_updatable(ev_class, false) <> 0
            ELSE strpos(pg_get_ruledef(r.oid), format('INSERT INTO %s ', relid::regclass)) > 0 END
    )
    SELECT DISTINCT grantee, snowflake_internal.role_spelling(grantee)
    FROM entrances
    CROSS JOIN LATERAL (
        SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE oid = relid
        UNION ALL
        SELECT attacl FROM pg_attribute WHERE attrelid = relid AND NOT attisdropped
    ) lists (acl)
    CROSS JOIN aclexplode(acl)
    WHERE privilege_type = privilege
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_inserters(regclass) IS
    'the roles that can make a table evaluate its defaults; 0 stands for PUBLIC';

-- The result is numeric because the step before a first value can lie outside bigint.
CREATE FUNCTION snowflake_internal.adoption_position(seq regclass) RETURNS numeric
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    reached numeric;
BEGIN
    IF (snowflake_internal.binding(seq)).generator = 'snowflake' THEN
        RETURN NULL; -- it stands at its MAXVALUE, which it has not reached
    ELSIF has_sequence_privilege(seq, 'SELECT') THEN
        EXECUTE format(
                'SELECT last_value::numeric - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', seq)
            INTO reached USING (SELECT seqincrement FROM pg_sequence WHERE seqrelid = seq);
    ELSIF has_sequence_privilege(seq, 'USAGE') THEN
        reached := pg_sequence_last_value(seq);
    END IF;
    RETURN reached;
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_position(regclass) IS
    'the value before a sequence''s next, or NULL if the caller may not know';

CREATE FUNCTION snowflake_internal.adoption_is_parked(seq regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT seqincrement = 9223372036854775807 FROM pg_sequence WHERE seqrelid = seq
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_is_parked(regclass) IS
    'whether a sequence is parked, which means that it is attached to a store';

-- `must_catch_up` says that the sequence has to be raised to the highest key first. That is so for
-- a new sequence, and for one that the column owns but does not draw from. A descending or an
-- attached sequence cannot be raised.
CREATE FUNCTION snowflake_internal.adoption_source(
    tbl regclass, col name, OUT seq regclass, OUT must_catch_up boolean
) LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(drawn, owned), drawn IS NULL AND (owned IS NULL
        OR seqincrement > 0 AND NOT snowflake_internal.adoption_is_parked(owned))
    FROM snowflake_internal.adoption_columns(tbl, col) LEFT JOIN pg_sequence ON seqrelid = owned
    WHERE depth = 0
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_source(regclass, name) IS
    'the sequence that segment_adopt() gives a column, or NULL if it must create one';

