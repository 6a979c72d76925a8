-- snowflake_adopt() and segment_adopt(): moving an existing column over.
--
-- Both functions go the same way: return if there is nothing to do, lock, look for blockers, and
-- only then run their statements. They read no row of the table before they have its exclusive
-- lock. Reading takes a weaker lock, and two callers that each held one would deadlock.

CREATE OR REPLACE FUNCTION column_meant(tbl regclass, typed name) RETURNS name STABLE
    RETURN (SELECT CASE count(*) WHEN 1 THEN min(attname::text)::name ELSE typed END
        FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
            AND (attname = typed OR lower(attname) = lower(btrim(typed, E'" \t\r\n'))));
COMMENT ON FUNCTION column_meant IS
    'the only column that has a name but for case, quotes and spaces, or else that name itself';

CREATE OR REPLACE FUNCTION adoption_check_target(tbl regclass, col name) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    target pg_attribute := (SELECT a FROM pg_attribute a
        WHERE attrelid = tbl AND attname = col AND attnum > 0 AND NOT attisdropped);
BEGIN
    PERFORM snowflake_internal.require_table(tbl);
    IF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', tbl);
    ELSIF relation.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is a partition', tbl),
            HINT = format('Adopt the column of table %s.', pg_partition_root(tbl));
    ELSIF target.attnum IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('column %s.%I does not exist', tbl, col),
            HINT = 'Give the column''s name alone, as it is stored.';
    ELSIF target.attgenerated <> '' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('column %s.%I is a generated column', tbl, col),
            HINT = 'Adopt the column that it is computed from.';
    ELSIF snowflake_internal.base_type(target.atttypid) NOT IN ('int2', 'int4', 'int8') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s.%I has type %s', tbl, col, target.atttypid::regtype),
            HINT = 'Change it to bigint first.';
    END IF;
END
$$;
COMMENT ON FUNCTION adoption_check_target IS
    'refuses anything but an integer column in a table of the caller';

-- The checks and the statements refer to their objects by name, and a table's lock does not keep
-- its schema from being renamed.
CREATE OR REPLACE FUNCTION adoption_hold_names(tbl regclass, col name, plan widening) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM snowflake_internal.hold_names(plan);
    PERFORM snowflake_internal.hold_schema_name(schema)
    FROM (
        SELECT relnamespace FROM pg_class WHERE oid = ANY (ARRAY(
            SELECT unnest(ARRAY[rel, drawn, owned])::oid
            FROM snowflake_internal.adoption_columns(tbl, col)
            UNION ALL
            SELECT rel FROM snowflake_internal.widening_columns(ARRAY[tbl], ARRAY[col], false)
            WHERE is_narrow))
        UNION
        SELECT typnamespace FROM pg_attribute JOIN pg_type ON oid = atttypid
        WHERE attrelid = tbl AND attname = col AND typtype = 'd'
        UNION
        SELECT extnamespace FROM pg_extension WHERE extname = 'pg_snowflake'
    ) schemas (schema);
END
$$;
COMMENT ON FUNCTION adoption_hold_names IS
    'keeps the schemas that an adoption names from being renamed';

-- While this function waits for a lock, a table can be renamed or gain a foreign key. So it plans
-- again after locking, until the new plan needs the locks that it has just taken. A dry run locks
-- nothing.
CREATE OR REPLACE FUNCTION adoption_lock(tbl regclass, col name, widens boolean, dry_run boolean)
    RETURNS widening
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan snowflake_internal.widening := snowflake_internal.adoption_plan(tbl, col, widens);
    needed text[];
    taken text[];
BEGIN
    IF NOT dry_run THEN
        PERFORM snowflake_internal.require_read_committed('adopt a column', 'keys');
    END IF;
    LOOP
        needed := ARRAY(SELECT snowflake_internal.widening_locks(plan, ARRAY[tbl]));
        EXIT WHEN needed = taken;
        taken := ARRAY(SELECT snowflake_internal.run_statements(needed, dry_run));
        PERFORM snowflake_internal.adoption_hold_names(tbl, col, plan);
        PERFORM snowflake_internal.adoption_check_target(tbl, col);
        plan := snowflake_internal.adoption_plan(tbl, col, widens);
    END LOOP;
    RETURN plan;
END
$$;
COMMENT ON FUNCTION adoption_lock IS
    'locks what an adoption will change, and returns the widening as planned under those locks';

CREATE OR REPLACE FUNCTION adoption_run(
    tbl regclass, col name, plan widening, statements text[], dry_run boolean
) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    seq regclass;
BEGIN
    -- pgEdge's converter clears a column's identity flag, but leaves its sequence marked as an
    -- identity's. No DDL accepts that state, so the owner cannot mend it.
    FOR seq IN
        SELECT owned FROM snowflake_internal.adoption_columns(tbl, col)
        JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = owned AND deptype = 'i'
        WHERE identity IS NULL
    LOOP
        RAISE WARNING object_not_in_prerequisite_state USING
            MESSAGE = format('sequence %s belongs to an identity that no longer exists', seq),
            DETAIL = 'A dump of its table does not restore.',
            HINT = format('Have a superuser run: UPDATE pg_depend SET deptype = ''a'' WHERE '
                'classid = ''pg_class''::regclass AND objid = %L::regclass AND deptype = ''i''',
                seq);
    END LOOP;

    RETURN QUERY SELECT snowflake_internal.widening_locks(plan, ARRAY[tbl]);
    RETURN QUERY SELECT snowflake_internal.run_statements(statements, dry_run);
    PERFORM snowflake_internal.forget_plans() WHERE NOT dry_run AND plan.narrow <> '{}';

    -- The statements call the generator by name, and during a rewrite another role has time to add
    -- an overload that the new default would then call.
    IF NOT dry_run AND EXISTS (SELECT FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE generator = 'other')
    THEN
        RAISE serialization_failure USING
            MESSAGE = 'the name of the generator passed to another function during the adoption',
            DETAIL = 'Someone has created a function of that name in the extension''s schema.',
            HINT = 'Nothing has changed. Find out who created it, and try again.';
    END IF;
END
$$;
COMMENT ON FUNCTION adoption_run IS
    'runs the statements of an adoption, unless it is a dry run, and returns them';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_adopt(
    tbl regclass, col name, layout @extschema@.snowflake_layout DEFAULT 'default',
    dry_run boolean DEFAULT false, allow_rewrite boolean DEFAULT false,
    drop_always boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Another generator's last keys can be in the current tick with a higher worker id, or a little
    -- ahead. Our IDs pass them as the clock moves on. This is the longest that the table may stay
    -- locked for that wait.
    patience CONSTANT interval := '1s';
    -- pgEdge's generator, and a nextval() that has a cast or names its sequence as text.
    plain_key CONSTANT text := '^[(]?(snowflake[.])?nextval[(]([(]?''([^'']|'''')*''::'
        '(text[)]::)?regclass)?[)]([)]::(smallint|integer|bigint))?$';
    plan snowflake_internal.widening;
    statements text[];
    blockers text[];
    next_id bigint;
    highest numeric;
BEGIN
    PERFORM snowflake_internal.refuse_nulls(
        '{tbl, col, layout, dry_run, allow_rewrite, drop_always}',
        ARRAY[tbl IS NULL, col IS NULL, layout IS NULL, dry_run IS NULL, allow_rewrite IS NULL,
            drop_always IS NULL]);
    PERFORM snowflake_internal.refuse_shard_field(layout);
    col := snowflake_internal.column_meant(tbl, col);
    PERFORM snowflake_internal.adoption_check_target(tbl, col);
    IF NOT EXISTS (SELECT FROM snowflake_internal.adoption_snowflake_statements(
        tbl, col, layout::text, snowflake_internal.adoption_plan(tbl, col, true)))
    THEN
        RETURN;
    ELSIF NOT dry_run THEN
        -- A server that cannot generate says so here, before anyone has to wait for the table.
        PERFORM snowflake_internal.new_id(layout::text);
    END IF;
    plan := snowflake_internal.adoption_lock(tbl, col, true, dry_run);
    statements := ARRAY(
        SELECT snowflake_internal.adoption_snowflake_statements(tbl, col, layout::text, plan));
    IF statements = '{}' THEN
        RETURN;
    END IF;

    -- A dry run draws no ID. The ceiling bounds the next one, after snowflake_advance() too.
    IF dry_run THEN
        -- Like a draw, this fails for a layout whose time has not come, or has run out.
        PERFORM snowflake_internal.first_id(clock_timestamp(), layout::text);
        next_id := snowflake_internal.max_id(
            greatest(clock_timestamp(), snowflake_internal.ceiling_time()), layout::text);
    ELSE
        next_id := snowflake_internal.new_id(layout::text);
    END IF;
    blockers := ARRAY(
        SELECT snowflake_internal.adoption_default_blockers(
            tbl, col, snowflake_internal.own_function('snowflake_id'), drop_always)
        UNION ALL
        SELECT snowflake_internal.adoption_expression_blockers(tbl, col, plain_key)
        UNION ALL
        SELECT format('Column %s.%I is %s, and widening it rewrites the table. '
            'Pass allow_rewrite => true.', rel, attname, type)
        FROM unnest(plan.narrow) WHERE NOT allow_rewrite AND NOT is_inherited
        UNION ALL
        SELECT problem || ' ' || remedy FROM snowflake_internal.widening_blockers(plan)
        UNION ALL
        SELECT snowflake_internal.citus_adoption_blockers(tbl, col, false)
        UNION ALL
        SELECT snowflake_internal.hypertable_adoption_blockers(
            tbl, col, snowflake_internal.max_id('infinity'::timestamptz, layout::text))
        UNION ALL
        SELECT snowflake_internal.adoption_value_blockers(tbl, col, next_id));
    IF NOT row_security_active(tbl) THEN
        EXECUTE format('SELECT max(%I) FROM %s', col, tbl) INTO highest;
        -- The old sequence has also given the keys of rows that were deleted or rolled back.
        highest := greatest(highest, (SELECT max(snowflake_internal.adoption_position(drawn))
            FROM snowflake_internal.adoption_columns(tbl, col)));
    END IF;
    IF highest > next_id
        AND highest > snowflake_internal.max_id(clock_timestamp() + patience, layout::text)
    THEN
        blockers := blockers || format('Key %s is above the next ID of layout "%s". If '
            'snowflake_decode() gives it a time far ahead, use the layout that made the keys, or '
            'change a stray key. Otherwise wait until that time, or have a superuser call '
            'snowflake_advance().', highest, layout);
    END IF;
    PERFORM snowflake_internal.refuse_if_blocked(
        format('cannot adopt column %s.%I', tbl, col), blockers);

    WHILE NOT dry_run AND next_id <= highest LOOP
        PERFORM pg_sleep(0.001);
        next_id := snowflake_internal.new_id(layout::text);
    END LOOP;
    RETURN QUERY SELECT snowflake_internal.adoption_run(tbl, col, plan, statements, dry_run);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_adopt(
    regclass, name, @extschema@.snowflake_layout, boolean, boolean, boolean
) IS 'makes an existing column take Snowflake IDs, and returns the statements that do it';

CREATE OR REPLACE FUNCTION @extschema@.segment_adopt(
    tbl regclass, col name, dry_run boolean DEFAULT false, drop_always boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan snowflake_internal.widening;
    statements text[];
BEGIN
    PERFORM snowflake_internal.refuse_nulls('{tbl, col, dry_run, drop_always}',
        ARRAY[tbl IS NULL, col IS NULL, dry_run IS NULL, drop_always IS NULL]);
    col := snowflake_internal.column_meant(tbl, col);
    PERFORM snowflake_internal.adoption_check_target(tbl, col);
    IF NOT EXISTS (SELECT FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE generator IS DISTINCT FROM 'segment_id')
    THEN
        RETURN;
    END IF;
    plan := snowflake_internal.adoption_lock(tbl, col, false, dry_run);
    statements := ARRAY(SELECT snowflake_internal.adoption_segment_statements(tbl, col));
    IF statements = '{}' THEN
        RETURN;
    END IF;

    PERFORM snowflake_internal.refuse_if_blocked(format('cannot adopt column %s.%I', tbl, col),
        ARRAY(
            SELECT snowflake_internal.adoption_default_blockers(
                tbl, col, snowflake_internal.own_function('segment_id'), drop_always)
            UNION ALL
            SELECT snowflake_internal.citus_adoption_blockers(tbl, col, true)
            UNION ALL
            SELECT snowflake_internal.hypertable_adoption_blockers(tbl, col, NULL)
            UNION ALL
            SELECT snowflake_internal.adoption_segment_blockers(tbl, col)));
    RETURN QUERY SELECT snowflake_internal.adoption_run(tbl, col, plan, statements, dry_run);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_adopt(regclass, name, boolean, boolean) IS
    'makes an existing column use a segment sequence, and returns the statements that do it';
