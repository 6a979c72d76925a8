-- Adoption, part 3: the statements.
--
-- The statements refer to sequences by name, not by OID, since an identity's sequence is replaced
-- on the way. They contain no key and no position of a sequence, but read those when they run. So
-- the output of a dry run is still right later.

-- OWNED BY demands that the sequence and the table have the same owner.
CREATE FUNCTION snowflake_internal.adoption_own(tbl regclass, col name, seq text) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT format('ALTER SEQUENCE %s OWNER TO %s', seq, relowner::regrole)
        FROM pg_class WHERE oid = tbl AND pg_get_userbyid(relowner) <> current_user;
    RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, tbl, col);
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_own(regclass, name, text) IS
    'the statements that tie a new sequence to a column';

-- DROP IDENTITY drops the sequence too, so the statements rename it and create an ordinary copy
-- under its name. The rename comes first: its lock waits for direct callers of nextval() to finish,
-- and keeps the sequence from moving while it is copied.
CREATE FUNCTION snowflake_internal.adoption_drop_identity(tbl regclass, col name, seq regclass)
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    original pg_class := (SELECT c FROM pg_class c WHERE oid = seq);
    retired name := snowflake_internal.free_name(
        original.relnamespace, 'retired_identity'::text, '_seq'::text);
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
    RETURN QUERY SELECT snowflake_internal.adoption_own(tbl, col, qualified);

    RETURN QUERY SELECT format('GRANT %s ON SEQUENCE %s TO %s%s',
            string_agg(DISTINCT privilege_type, ', ' ORDER BY privilege_type), qualified,
            snowflake_internal.role_spelling(grantee),
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) COLLATE "C"
        FROM aclexplode(original.relacl) WHERE grantee <> original.relowner
        GROUP BY grantee, is_grantable ORDER BY 1;
    RETURN QUERY SELECT format('COMMENT ON SEQUENCE %s IS %L', qualified, description)
        FROM obj_description(seq, 'pg_class') description WHERE description IS NOT NULL;
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_drop_identity(regclass, name, regclass) IS
    'the statements that turn an identity into an ordinary owned sequence';

-- If another role has overloaded the generator, an argument without a type could fit that overload
-- better, so the call then spells the type. A call with no argument is at worst ambiguous.
CREATE FUNCTION snowflake_internal.adoption_call(generator name, argument text, with_type boolean)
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
COMMENT ON FUNCTION snowflake_internal.adoption_call(name, text, boolean) IS
    'the expression that calls a generator';

CREATE FUNCTION snowflake_internal.adoption_snowflake_statements(
    tbl regclass, col name, new_layout text, plan snowflake_internal.widening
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
            tbl, col, snowflake_internal.adoption_call('snowflake_id'::name, new_layout, false))
        WHERE EXISTS (SELECT FROM snowflake_internal.adoption_columns(tbl, col)
            WHERE (generator, layout) IS DISTINCT FROM ('snowflake_id', new_layout));
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_snowflake_statements(
    regclass, name, text, snowflake_internal.widening
) IS 'the statements of snowflake_adopt()';

-- If the column took Snowflake IDs, the statement also draws one. That ID is above every key that
-- the column was given, including those of deleted rows.
CREATE FUNCTION snowflake_internal.adoption_catch_up(tbl regclass, col name, seq text) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT pg_catalog.setval(%L, highest) FROM (SELECT %s FROM %s) keys (highest) '
            'WHERE highest >= (SELECT last_value FROM %1$s)', seq,
        CASE WHEN layout IS NULL THEN format('pg_catalog.max(%I)', col)
            ELSE format('greatest(pg_catalog.max(%I), %s)', col,
                snowflake_internal.adoption_call('snowflake_id'::name, layout, layout <> 'default'))
        END, tbl)
    FROM snowflake_internal.adoption_columns(tbl, col) WHERE depth = 0
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_catch_up(regclass, name, text) IS
    'the statement that raises a sequence to the highest key of a column';

CREATE FUNCTION snowflake_internal.adoption_segment_statements(tbl regclass, col name)
    RETURNS SETOF text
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
                snowflake_internal.free_name(relnamespace, concat(relname, '_', col), '_seq'::text))
            INTO source_name FROM pg_class WHERE oid = tbl;
        RETURN QUERY SELECT format('CREATE SEQUENCE %s AS %s', source_name,
                snowflake_internal.base_type(atttypid::regtype))
            FROM pg_attribute WHERE attrelid = tbl AND attname = col;
        RETURN QUERY SELECT snowflake_internal.adoption_own(tbl, col, source_name);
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
    RETURN QUERY SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', rel, col,
            snowflake_internal.adoption_call(
                'segment_id'::name, coalesce(drawn::text, source_name), false))
        FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE generator IS DISTINCT FROM 'segment_id';
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_segment_statements(regclass, name) IS
    'the statements of segment_adopt()';
