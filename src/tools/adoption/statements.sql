-- Where a column gets its values, and the statements that make it take them from a generator.
--
-- The statements refer to sequences by name, not by OID, since an identity's sequence is replaced
-- on the way. They contain no key and no position of a sequence, but read those when they run. So
-- the output of a dry run is still right later.

-- One row for the table (depth 0), and one for each partition or child below it.
--
--   identity   attidentity, but only where the identity's sequence belongs to this very table. From
--              PostgreSQL 17 on, partitions have the flag too, and lose it with their parent.
--   generator  what the default calls: nextval, segment_id, segment_nextval, snowflake_id,
--              snowflake_nextval, "other", or NULL with no default
--   drawn      the sequence that the identity or the default takes values from
--   owned      the sequence that would be dropped with the column
CREATE OR REPLACE FUNCTION adoption_columns(tbl regclass, col name)
    RETURNS TABLE (rel regclass, depth integer, identity "char", expression text, generator text,
        layout text, drawn regclass, owned regclass)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE tree (relid, depth) AS (
        SELECT tbl::oid, 0
        UNION
        SELECT inhrelid, depth + 1
        FROM tree JOIN pg_inherits ON inhparent = relid JOIN pg_class c ON c.oid = inhrelid
        WHERE NOT pg_is_other_temp_schema(c.relnamespace) AND NOT snowflake_internal.is_chunk(c.oid)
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
    CROSS JOIN LATERAL (
        SELECT * FROM pg_attribute WHERE attrelid = relid AND attname = col OFFSET 0) a
    LEFT JOIN LATERAL (
        SELECT * FROM pg_attrdef WHERE adrelid = relid AND adnum = a.attnum OFFSET 0) ad ON true
    CROSS JOIN coalesce(pg_get_expr(ad.adbin, relid),  -- a generated column's counts too
        snowflake_internal.column_default(relid, col)) expression
    CROSS JOIN LATERAL (
        SELECT CASE WHEN ad.oid IS NULL THEN 'pg_type' ELSE 'pg_attrdef' END::regclass,
            coalesce(ad.oid, a.atttypid)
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
        SELECT min(seq)::regclass AS seq
        FROM snowflake_internal.column_sequences(relid, col) WHERE link = 'n'
    ) used ON true
    LEFT JOIN LATERAL (
        SELECT s.seq, link = 'i' AND a.attidentity <> '' AS is_identity
        FROM snowflake_internal.column_sequences(relid, col) s WHERE link <> 'n'
        ORDER BY is_identity DESC, s.seq = used.seq DESC, s.seq LIMIT 1
    ) own ON true
    ORDER BY member.depth, relid::regclass::text COLLATE "C"
$$;
COMMENT ON FUNCTION adoption_columns IS
    'where a column gets its values, in a table and in all its descendants';

CREATE OR REPLACE FUNCTION adoption_plan(tbl regclass, col name, widens boolean) RETURNS widening
    RETURN widening_plan(ARRAY(SELECT tbl WHERE widens), ARRAY(SELECT col WHERE widens), false);
COMMENT ON FUNCTION adoption_plan IS
    'the widening that lets a column hold Snowflake IDs, or an empty one';

-- A default is evaluated with the rights of the current user, even where a view or a rule reaches
-- the table with those of its owner. A grant on any one column is enough to insert a row.
CREATE OR REPLACE FUNCTION adoption_inserters(tbl regclass) RETURNS TABLE (role oid, spelling text)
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
COMMENT ON FUNCTION adoption_inserters IS
    'the roles that can make a table evaluate its defaults; 0 stands for PUBLIC';

-- The result is numeric because the step before a first value can lie outside bigint.
CREATE OR REPLACE FUNCTION adoption_position(seq regclass) RETURNS numeric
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
COMMENT ON FUNCTION adoption_position IS
    'the value before a sequence''s next, or NULL if the caller may not know';

CREATE OR REPLACE FUNCTION adoption_is_parked(seq regclass) RETURNS boolean STABLE
    RETURN (SELECT seqincrement = 9223372036854775807 FROM pg_sequence WHERE seqrelid = seq);
COMMENT ON FUNCTION adoption_is_parked IS 'whether a sequence is parked, as an attached one is';

-- `must_catch_up` says that the sequence has to be raised to the highest key first. That is so for
-- a new sequence, and for one that the column owns but does not draw from. A descending or an
-- attached sequence cannot be raised.
CREATE OR REPLACE FUNCTION adoption_source(
    tbl regclass, col name, OUT seq regclass, OUT must_catch_up boolean
) LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(drawn, owned), drawn IS NULL AND (owned IS NULL
        OR seqincrement > 0 AND NOT snowflake_internal.adoption_is_parked(owned))
    FROM snowflake_internal.adoption_columns(tbl, col) LEFT JOIN pg_sequence ON seqrelid = owned
    WHERE depth = 0
$$;
COMMENT ON FUNCTION adoption_source IS
    'the sequence that segment_adopt() gives a column, or NULL if it must create one';

-- OWNED BY demands that the sequence and the table have the same owner.
CREATE OR REPLACE FUNCTION adoption_give(tbl regclass, seq text) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER SEQUENCE %s OWNER TO %s', seq, relowner::regrole)
    FROM pg_class WHERE oid = tbl AND pg_get_userbyid(relowner) <> current_user
$$;
COMMENT ON FUNCTION adoption_give IS 'the statement that gives a new sequence to a table''s owner';

-- This comes after the new default. Until then the sequence would pass for a new key's, and
-- bind_new would bind it.
CREATE OR REPLACE FUNCTION adoption_own(tbl regclass, col name, seq text) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, col)
$$;
COMMENT ON FUNCTION adoption_own IS 'the statement that ties a new sequence to a column';

-- A new sequence gets the default privileges of whichever role runs the statements. Where no role
-- has any, and the owner keeps all of its own, granting the rest is enough.
CREATE OR REPLACE FUNCTION adoption_privileges(seq text, acl aclitem[], owner oid, schema oid)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    of_owner CONSTANT aclitem := (acldefault('s', owner))[1];
BEGIN
    IF of_owner = ANY (acl) AND snowflake_internal.default_grantees(schema, 'S'::"char") = '{}' THEN
        RETURN QUERY SELECT snowflake_internal.grants_of(
            array_remove(acl, of_owner), owner, NULL::name, 'SEQUENCE ' || seq);
    ELSE
        RETURN QUERY SELECT snowflake_internal.privileges_of(
            acl, owner, schema, 'S'::"char", 'SEQUENCE ' || seq);
    END IF;
END
$$;
COMMENT ON FUNCTION adoption_privileges IS
    'the statements that leave a new sequence with a list of privileges, and no others';

CREATE OR REPLACE FUNCTION adoption_default_privileges(owner oid, schema oid) RETURNS aclitem[]
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH defaults AS (SELECT * FROM pg_default_acl WHERE defaclrole = owner AND defaclobjtype = 'S')
    SELECT coalesce((SELECT defaclacl FROM defaults WHERE defaclnamespace = 0),
            acldefault('s', owner))
        || (SELECT defaclacl FROM defaults WHERE defaclnamespace = schema)
$$;
COMMENT ON FUNCTION adoption_default_privileges IS
    'the privileges that a sequence would have if a role created it in a schema';

-- DROP IDENTITY drops the sequence too, so the statements rename it and create an ordinary copy
-- under its name. The rename comes first: its lock waits for direct callers of nextval() to finish,
-- and keeps the sequence from moving while it is copied.
CREATE OR REPLACE FUNCTION adoption_drop_identity(tbl regclass, col name, seq regclass)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    original pg_class := (SELECT c FROM pg_class c WHERE oid = seq);
    retired name := snowflake_internal.free_name(original.relnamespace, 'retired_identity', '_seq');
    qualified text := format('%s.%I', original.relnamespace::regnamespace, original.relname);
BEGIN
    RETURN NEXT format('ALTER SEQUENCE %s RENAME TO %I', qualified, retired);
    RETURN QUERY SELECT format(
            'CREATE %sSEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s',
            CASE original.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, qualified,
            seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache,
            CASE WHEN seqcycle THEN ' CYCLE' END)
        FROM pg_sequence WHERE seqrelid = seq;
    RETURN NEXT format('SELECT pg_catalog.setval(%L, last_value, is_called) FROM %s.%I',
        qualified, original.relnamespace::regnamespace, retired);
    RETURN NEXT format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col);
    RETURN QUERY SELECT snowflake_internal.adoption_give(tbl, qualified);

    RETURN QUERY SELECT snowflake_internal.adoption_privileges(qualified,
        coalesce(original.relacl, acldefault('s', original.relowner)), original.relowner,
        original.relnamespace);
    RETURN QUERY SELECT format('COMMENT ON SEQUENCE %s IS %L', qualified, description)
        FROM obj_description(seq, 'pg_class') description WHERE description IS NOT NULL;
END
$$;
COMMENT ON FUNCTION adoption_drop_identity IS
    'the statements that turn an identity into an ordinary sequence';

-- If another role has overloaded the generator, an argument without a type could fit that overload
-- better, so the call then spells the type. A call with no argument is at worst ambiguous.
CREATE OR REPLACE FUNCTION adoption_call(generator name, argument text, with_type boolean)
    RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s(%s)', own.oid::regproc, CASE
        WHEN with_type OR EXISTS (SELECT FROM pg_proc
            WHERE proname = own.proname AND pronamespace = own.pronamespace AND oid <> own.oid)
        THEN format('%L::%s', argument, own.proargtypes[0]::regtype)
        ELSE quote_literal(nullif(argument, 'default')) END)
    FROM pg_proc own WHERE own.oid = snowflake_internal.own_function(generator)
$$;
COMMENT ON FUNCTION adoption_call IS 'the expression that calls a generator';

CREATE OR REPLACE FUNCTION adoption_snowflake_statements(
    tbl regclass, col name, new_layout text, plan widening
) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT snowflake_internal.adoption_drop_identity(rel, col, owned)
        FROM snowflake_internal.adoption_columns(tbl, col) WHERE identity IS NOT NULL;

    RETURN QUERY SELECT statement FROM snowflake_internal.widening_steps(plan);

    -- After loading fixtures, ORMs set a column's own sequence to the highest key.
    RETURN QUERY SELECT statement FROM snowflake_internal.adoption_columns(tbl, col)
        CROSS JOIN snowflake_internal.widening_sequence_statement(owned) statement
        WHERE statement IS NOT NULL ORDER BY depth, owned::text COLLATE "C";

    RETURN QUERY SELECT format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s',
            tbl, col, snowflake_internal.adoption_call('snowflake_id', new_layout, false))
        WHERE EXISTS (SELECT FROM snowflake_internal.adoption_columns(tbl, col)
            WHERE (generator, layout) IS DISTINCT FROM ('snowflake_id', new_layout));
    RETURN QUERY SELECT snowflake_internal.adoption_own(rel, col, owned::text)
        FROM snowflake_internal.adoption_columns(tbl, col) WHERE identity IS NOT NULL;
END
$$;
COMMENT ON FUNCTION adoption_snowflake_statements IS 'the statements of snowflake_adopt()';

-- If the column took Snowflake IDs, the statement also draws one. That ID is above every key that
-- the column was given, including those of deleted rows.
CREATE OR REPLACE FUNCTION adoption_catch_up(tbl regclass, col name, seq text) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT pg_catalog.setval(%L, highest) FROM (SELECT %s FROM %s) keys (highest) '
            'WHERE highest >= (SELECT last_value FROM %1$s)', seq,
        CASE WHEN layout IS NULL THEN format('pg_catalog.max(%I)', col)
            ELSE format('greatest(pg_catalog.max(%I), %s)', col,
                snowflake_internal.adoption_call('snowflake_id', layout, layout <> 'default'))
        END, tbl)
    FROM snowflake_internal.adoption_columns(tbl, col) WHERE depth = 0
$$;
COMMENT ON FUNCTION adoption_catch_up IS
    'the statement that raises a sequence to the highest key of a column';

CREATE OR REPLACE FUNCTION adoption_segment_statements(tbl regclass, col name) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source record := snowflake_internal.adoption_source(tbl, col);
    source_name text := source.seq;
BEGIN
    RETURN QUERY SELECT snowflake_internal.adoption_drop_identity(rel, col, owned)
        FROM snowflake_internal.adoption_columns(tbl, col) WHERE identity IS NOT NULL;

    IF source.seq IS NULL THEN
        SELECT format('%s.%I', relnamespace::regnamespace,
                snowflake_internal.free_name(relnamespace, concat(relname, '_', col), '_seq'))
            INTO source_name FROM pg_class WHERE oid = tbl;
        RETURN QUERY SELECT format('CREATE SEQUENCE %s AS %s',
                source_name, snowflake_internal.base_type(atttypid::regtype))
            FROM pg_attribute WHERE attrelid = tbl AND attname = col;
        RETURN QUERY SELECT snowflake_internal.adoption_give(tbl, source_name);
        RETURN QUERY SELECT snowflake_internal.adoption_privileges(source_name,
                snowflake_internal.adoption_default_privileges(relowner, relnamespace), relowner,
                relnamespace)
            FROM pg_class WHERE oid = tbl;
    ELSIF source.must_catch_up THEN
        -- This also locks out nextval(), and lets a rollback undo the setval() that follows.
        RETURN NEXT format('ALTER SEQUENCE %s AS bigint', source_name);
    END IF;
    IF source.must_catch_up THEN
        RETURN NEXT snowflake_internal.adoption_catch_up(tbl, col, source_name);
    END IF;

    -- Where the default drew from the sequence already, its grants are as the owner wants them.
    RETURN QUERY
        WITH missing AS (
            SELECT DISTINCT coalesce(drawn::text, source_name) COLLATE "C" AS seq,
                spelling COLLATE "C"
            FROM snowflake_internal.adoption_columns(tbl, col)
            JOIN pg_class holder ON holder.oid = coalesce(drawn, source.seq, tbl)
            CROSS JOIN snowflake_internal.adoption_inserters(rel)
            WHERE (drawn IS NULL OR identity IS NOT NULL) AND role <> holder.relowner
                AND pg_has_role(holder.relowner, 'USAGE')
                AND NOT EXISTS (SELECT FROM aclexplode(holder.relacl)
                    WHERE grantee = role AND privilege_type = 'USAGE')
        )
        SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', seq,
            string_agg(spelling, ', ' ORDER BY spelling))
        FROM missing GROUP BY seq ORDER BY seq;

    -- A partition or child that has a sequence of its own keeps it.
    RETURN QUERY SELECT format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s',
            snowflake_internal.only_table(rel), col,
            snowflake_internal.adoption_call(
                'segment_id', coalesce(drawn::text, source_name), false))
        FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE generator IS DISTINCT FROM 'segment_id';
    RETURN QUERY SELECT snowflake_internal.adoption_own(rel, col, owned::text)
        FROM snowflake_internal.adoption_columns(tbl, col) WHERE identity IS NOT NULL;
    RETURN QUERY SELECT snowflake_internal.adoption_own(tbl, col, source_name)
        WHERE source.seq IS NULL;
END
$$;
COMMENT ON FUNCTION adoption_segment_statements IS 'the statements of segment_adopt()';
