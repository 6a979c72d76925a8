
-- Adoption, part 4: moving an existing column over.
--
-- Both functions go the same way: return if there is nothing to do, lock, look for blockers, and
-- only then run their statements. They read no row of the table before they have its lock, as two
-- callers that each held a weaker one would deadlock.

CREATE FUNCTION snowflake_adoption_require(arguments text[], are_null boolean[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF true = ANY (are_null) THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('%s must not be null', arguments[array_position(are_null, true)]);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_adoption_require IS 'internal: refuses the first null argument';

CREATE FUNCTION snowflake_adoption_check_target(tbl regclass, col name) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    target pg_attribute := (SELECT a FROM pg_attribute a
        WHERE attrelid = tbl AND attname = col AND attnum > 0 AND NOT attisdropped);
BEGIN
    IF relation.oid IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('relation with OID %s does not exist', tbl);
    ELSIF relation.relkind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl);
    ELSIF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', tbl);
    ELSIF relation.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is a partition', tbl),
            HINT = format('Adopt the column of table %s.', pg_partition_root(tbl));
    ELSIF target.attnum IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('column %s.%I does not exist', tbl, col),
            HINT = 'Give the name as it is stored, without double quotes.';
    ELSIF target.attgenerated <> '' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('column %s.%I is a generated column', tbl, col);
    ELSIF @extschema@.snowflake_adoption_base_type(target.atttypid::regtype)
        NOT IN ('int2', 'int4', 'int8')
    THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s.%I has type %s', tbl, col, target.atttypid::regtype),
            HINT = 'Change it to bigint first.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_adoption_check_target IS
    'internal: refuses anything but an integer column in a table of the caller';

-- While it waits, a table can be renamed or gain a foreign key, so it repeats until what it has
-- locked is what needs locking.
CREATE FUNCTION snowflake_adoption_lock(tbl regclass, col name, widens boolean) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    needed text;
    taken text;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('cannot adopt a column at isolation level %s',
                upper(current_setting('transaction_isolation'))),
            DETAIL = 'The snapshot can hide keys that were committed before the table is locked.',
            HINT = 'Use BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    LOOP
        needed := @extschema@.snowflake_adoption_lock_statement(tbl, col, widens);
        EXIT WHEN needed = taken;
        EXECUTE needed;
        taken := needed;
        PERFORM @extschema@.snowflake_adoption_check_target(tbl, col);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_adoption_lock IS 'internal: locks the tables that will change';

-- The old sequence knows of keys whose rows were deleted or rolled back.
CREATE FUNCTION snowflake_adoption_highest_key(tbl regclass, col name) RETURNS numeric
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    highest numeric;
BEGIN
    EXECUTE format('SELECT max(%I) FROM %s', col, tbl) INTO highest;
    RETURN greatest(highest, (SELECT max(@extschema@.snowflake_adoption_position(drawn))
        FROM @extschema@.snowflake_adoption_columns(tbl, col)));
END
$$;
COMMENT ON FUNCTION snowflake_adoption_highest_key IS
    'internal: the highest key that a column holds, or that its sequence has given';

-- pgEdge's converter clears a column's identity flag, but leaves its sequence marked as an
-- identity's. No DDL accepts that state, so the owner cannot mend it.
CREATE FUNCTION snowflake_adoption_warn_of_half_identity(tbl regclass, col name) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    seq regclass;
BEGIN
    FOR seq IN
        SELECT owned FROM @extschema@.snowflake_adoption_columns(tbl, col)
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
END
$$;
COMMENT ON FUNCTION snowflake_adoption_warn_of_half_identity IS
    'internal: reports an identity that was removed by editing the catalogs';

CREATE FUNCTION snowflake_adoption_run(
    tbl regclass, col name, widens boolean, statements text[], dry_run boolean
) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    PERFORM @extschema@.snowflake_adoption_warn_of_half_identity(tbl, col);
    RETURN NEXT @extschema@.snowflake_adoption_lock_statement(tbl, col, widens);
    FOREACH statement IN ARRAY statements LOOP
        IF NOT dry_run THEN
            EXECUTE statement;
        END IF;
        RETURN NEXT statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_adoption_run IS 'internal: runs statements, and returns them';

CREATE FUNCTION snowflake_adopt(
    tbl regclass, col name, layout snowflake_layout DEFAULT 'default',
    dry_run boolean DEFAULT false, allow_rewrite boolean DEFAULT false,
    drop_always boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Another generator's last keys can be in the current tick with a higher worker id, or a little
    -- ahead. The clock cures that, and this is how long the table may stay locked for it.
    patience CONSTANT interval := '1s';
    statements text[];
    blockers text[];
    next_id bigint;
    highest numeric;
BEGIN
    PERFORM @extschema@.snowflake_adoption_require(
        '{tbl, col, layout, dry_run, allow_rewrite, drop_always}'::text[],
        ARRAY[tbl IS NULL, col IS NULL, layout IS NULL, dry_run IS NULL, allow_rewrite IS NULL,
            drop_always IS NULL]);
    PERFORM @extschema@.snowflake_adoption_check_target(tbl, col);
    IF NOT dry_run AND EXISTS (
        SELECT FROM @extschema@.snowflake_adoption_snowflake_statements(tbl, col, layout::text))
    THEN
        -- A server that cannot generate says so here, before anyone has to wait for the table.
        PERFORM @extschema@.snowflake_id(layout);
        PERFORM @extschema@.snowflake_adoption_lock(tbl, col, true);
    END IF;
    statements := ARRAY(
        SELECT @extschema@.snowflake_adoption_snowflake_statements(tbl, col, layout::text));
    IF statements = '{}' THEN
        RETURN;
    END IF;

    -- A dry run draws no ID. The ceiling bounds the next one, after snowflake_advance() too.
    IF dry_run THEN
        -- Like a draw, this fails for a layout whose time has not come, or has run out.
        PERFORM @extschema@.snowflake_encode(clock_timestamp(), 0::bigint, 0::bigint, layout);
        SELECT @extschema@.snowflake_max_id(
                greatest(clock_timestamp(), to_timestamp(last_value / 1000.0)), layout)
            INTO next_id FROM @extschema@.snowflake_ceiling;
    ELSE
        next_id := @extschema@.snowflake_id(layout);
    END IF;
    blockers := ARRAY(
        SELECT @extschema@.snowflake_adoption_default_blockers(
            tbl, col, '@extschema@.snowflake_id'::regproc, drop_always)
        UNION ALL
        SELECT @extschema@.snowflake_adoption_widening_blockers(tbl, col, allow_rewrite)
        UNION ALL
        SELECT @extschema@.snowflake_adoption_value_blockers(tbl, col, next_id));
    IF NOT row_security_active(tbl) THEN
        highest := @extschema@.snowflake_adoption_highest_key(tbl, col);
    END IF;
    IF highest > next_id
        AND highest > @extschema@.snowflake_max_id(clock_timestamp() + patience, layout)
    THEN
        blockers := blockers || format('Key %s is above the next ID of layout "%s". Use the layout '
            'that made the keys, or have a superuser call snowflake_advance().', highest, layout);
    END IF;
    PERFORM @extschema@.snowflake_adoption_refuse(tbl, col, blockers);

    WHILE NOT dry_run AND next_id <= highest LOOP
        PERFORM pg_sleep(0.001);
        next_id := @extschema@.snowflake_id(layout);
    END LOOP;
    RETURN QUERY SELECT @extschema@.snowflake_adoption_run(tbl, col, true, statements, dry_run);
END
$$;
COMMENT ON FUNCTION snowflake_adopt IS
    'makes an existing column take Snowflake IDs, and returns the statements that do it';

CREATE FUNCTION segment_adopt(
    tbl regclass, col name, dry_run boolean DEFAULT false, drop_always boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statements text[];
BEGIN
    PERFORM @extschema@.snowflake_adoption_require('{tbl, col, dry_run, drop_always}'::text[],
        ARRAY[tbl IS NULL, col IS NULL, dry_run IS NULL, drop_always IS NULL]);
    PERFORM @extschema@.snowflake_adoption_check_target(tbl, col);
    IF NOT EXISTS (SELECT FROM @extschema@.snowflake_adoption_columns(tbl, col)
        WHERE generator IS DISTINCT FROM 'segment_id')
    THEN
        RETURN;
    ELSIF NOT dry_run THEN
        PERFORM @extschema@.snowflake_adoption_lock(tbl, col, false);
    END IF;
    statements := ARRAY(SELECT @extschema@.snowflake_adoption_segment_statements(tbl, col));
    IF statements = '{}' THEN
        RETURN;
    END IF;

    PERFORM @extschema@.snowflake_adoption_refuse(tbl, col, ARRAY(
        SELECT @extschema@.snowflake_adoption_default_blockers(
            tbl, col, '@extschema@.segment_id'::regproc, drop_always)
        UNION ALL
        SELECT @extschema@.snowflake_adoption_segment_blockers(tbl, col)));
    RETURN QUERY SELECT @extschema@.snowflake_adoption_run(tbl, col, false, statements, dry_run);
END
$$;
COMMENT ON FUNCTION segment_adopt IS
    'makes an existing column draw through the shared cache, and returns the statements that do it';
