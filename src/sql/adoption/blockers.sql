-- Adoption, part 2: what stands in the way. Each row is a blocker and its remedy, in sentences.

CREATE FUNCTION snowflake_internal.adoption_owner_blockers(tables regclass[]) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Table %s belongs to role %s. Run as a role that has the rights of every owner.',
        oid::regclass, relowner::regrole)
    FROM pg_class WHERE oid = ANY (tables::oid[]) AND NOT pg_has_role(relowner, 'USAGE')
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_owner_blockers(regclass[]) IS
    'the tables that the caller may not alter';

CREATE FUNCTION snowflake_internal.adoption_schema_blockers(tbl regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Role %s may not have a new sequence in schema %s. Grant it CREATE there.',
        relowner::regrole, relnamespace::regnamespace)
    FROM pg_class
    WHERE oid = tbl AND NOT has_schema_privilege(relowner, relnamespace, 'CREATE')
        AND relpersistence <> 't'
        AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_schema_blockers(regclass) IS
    'what prevents the creation of a sequence for a table';

CREATE FUNCTION snowflake_internal.adoption_default_blockers(
    tbl regclass, col name, generator_function regproc, drop_always boolean
) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (SELECT * FROM snowflake_internal.adoption_columns(tbl, col)),
        identities AS (SELECT * FROM members WHERE identity IS NOT NULL)
    SELECT snowflake_internal.adoption_owner_blockers(ARRAY(SELECT rel FROM members))
    UNION
    SELECT format('Row-level security can hide keys of table %s. Turn FORCE ROW LEVEL SECURITY off '
        'for this transaction, or run as a role with BYPASSRLS.', rel)
    FROM members WHERE row_security_active(rel) AND (depth = 0
        OR drawn <> (SELECT coalesce(drawn, 0) FROM members WHERE depth = 0))
    UNION
    SELECT format('%s can insert, but may not execute %s(). Grant it EXECUTE.',
        CASE role WHEN 0 THEN spelling ELSE 'Role ' || spelling END, generator_function)
    FROM members, snowflake_internal.adoption_inserters(rel)
    WHERE NOT has_function_privilege('public', generator_function::oid, 'EXECUTE')
        AND NOT has_function_privilege(role, generator_function::oid, 'EXECUTE')
    UNION
    SELECT format('Column %s.%I is GENERATED ALWAYS, which a default cannot enforce. '
        'Pass drop_always => true.', rel, col)
    FROM identities WHERE identity = 'a' AND NOT drop_always
    UNION
    SELECT format('Sequence %s is bound to give Snowflake IDs. Call snowflake_unbind().', seq)
    FROM members, unnest(ARRAY[drawn, owned]) seq
    WHERE (snowflake_internal.binding(seq)).generator = 'snowflake'
    UNION
    SELECT snowflake_internal.adoption_schema_blockers(rel) FROM identities
    UNION
    SELECT format('Identity sequence %s is attached to remote stores, and will be replaced. '
        'In one transaction, call segment_detach(), adopt, and call segment_attach() again.', owned)
    FROM identities WHERE snowflake_internal.adoption_is_parked(owned)
    UNION
    SELECT format('Identity sequence %s will be replaced, but %s depends on it. '
        'Drop that, and create it again afterwards.', owned, pg_describe_object(classid, objid, 0))
    FROM identities
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = owned AND deptype = 'n'
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_default_blockers(regclass, name, regproc, boolean)
    IS 'what prevents a new default for a column, whichever the generator';

-- These are the refusals of ALTER COLUMN TYPE, which itself stops at the first.
CREATE FUNCTION snowflake_internal.adoption_widening_blockers(
    tbl regclass, col name, allow_rewrite boolean
) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE narrow AS (
        SELECT *, format('%s.%I', rel, attname) AS label
        FROM snowflake_internal.adoption_narrow_columns(tbl, col)
    ), dependents (label, description) AS (
        SELECT label, CASE
            WHEN r.ev_type = '1' THEN pg_describe_object('pg_class'::regclass, r.ev_class, 0)
            WHEN ad.oid IS NOT NULL THEN pg_describe_object('pg_class'::regclass, rel, ad.adnum)
            ELSE pg_describe_object(classid, objid, objsubid) END
        FROM narrow
        JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = rel
            AND refobjsubid = attnum
        LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
        LEFT JOIN pg_attrdef ad ON classid = 'pg_attrdef'::regclass AND ad.oid = objid
        WHERE classid::regclass
                IN ('pg_rewrite', 'pg_trigger', 'pg_policy', 'pg_proc', 'pg_publication_rel')
            -- A generated column depends through its expression, or in PostgreSQL 14 directly.
            OR ad.adnum <> attnum OR classid = 'pg_class'::regclass AND objsubid <> 0
    ), containers (rel, type) AS (
        -- The row types of the tables, and every array, domain and composite type built on them.
        SELECT rel, reltype FROM narrow JOIN pg_class ON oid = rel
        UNION
        SELECT rel, coalesce(c.reltype, objid)
        FROM containers
        JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
        LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
        WHERE classid = 'pg_type'::regclass OR objsubid > 0 AND c.relkind IN ('c', 'v', 'f')
    ), origins (root, relid, name) AS (
        SELECT rel, rel::oid, attname FROM narrow WHERE NOT is_inherited
        UNION
        SELECT root, inhrelid, name FROM origins JOIN pg_inherits ON inhparent = relid
    )
    SELECT format('Column %s is %s, and widening it rewrites the table. '
        'Pass allow_rewrite => true.', label, type)
    FROM narrow WHERE NOT allow_rewrite AND NOT is_inherited AND type IN ('int2', 'int4')
    UNION
    SELECT format('Column %s has the narrow domain %s. Give it a type that is based on bigint.',
        label, type)
    FROM narrow WHERE NOT is_inherited AND type NOT IN ('int2', 'int4')
    UNION
    SELECT snowflake_internal.adoption_owner_blockers(ARRAY(SELECT rel FROM narrow))
    UNION
    SELECT format('Column %s must be widened, but %s depends on it. '
        'Drop that, and create it again afterwards.', label, description)
    FROM dependents
    UNION
    SELECT format('Column %s must be widened, but is in a partition key. '
        'Move the rows to a table with a bigint key.', label)
    FROM narrow JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = rel
        AND objsubid = attnum AND refclassid = classid AND refobjid = rel AND deptype = 'i'
    UNION
    SELECT format('Column %s must be widened, but is in a %s table. %s', label,
        CASE relkind WHEN 'f' THEN 'foreign' ELSE 'typed' END,
        CASE relkind WHEN 'f' THEN 'Take that out of its parent, and widen it on both servers.'
            ELSE 'Use ALTER TYPE with CASCADE.' END)
    FROM narrow JOIN pg_class ON oid = rel WHERE relkind = 'f' OR reloftype <> 0
    UNION
    SELECT format('Table %s must be rewritten, but column %s.%I stores its row type. '
        'Give that column another type.', rel, attrelid::regclass, attname)
    FROM containers
    JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
    JOIN pg_attribute ON classid = 'pg_class'::regclass AND attrelid = objid AND attnum = objsubid
    JOIN pg_class c ON c.oid = attrelid AND c.relkind IN ('r', 'p', 'm')
    UNION
    SELECT format('Column %s.%I must be widened, but is inherited from unrelated tables. '
        'Leave it one of them, with NO INHERIT.', relid::regclass, name)
    FROM origins GROUP BY relid, name HAVING count(*) > 1
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_widening_blockers(regclass, name, boolean) IS
    'what prevents the widening of a column and of those that reference it';

-- Only conditions on the column alone can be decided without the rest of a row.
CREATE FUNCTION snowflake_internal.adoption_value_blockers(tbl regclass, col name, id bigint)
    RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = tbl AND attname = col);
    condition text;
    blocker text;
    holds boolean;
BEGIN
    FOR condition, blocker IN
        SELECT pg_get_expr(conbin, conrelid), format(
            'Constraint %I of table %s rejects Snowflake IDs. Change or drop it.', conname, tbl)
        FROM pg_constraint WHERE conrelid = tbl AND contype = 'c' AND conkey = ARRAY[target.attnum]
        UNION ALL
        SELECT format('$1::%s IS NOT NULL', target.atttypid::regtype), format(
            'Domain %s rejects Snowflake IDs. Change its constraints.', target.atttypid::regtype)
        WHERE snowflake_internal.adoption_base_type(target.atttypid::regtype) = 'int8'::regtype
        UNION ALL
        SELECT string_agg(coalesce(pg_get_partition_constraintdef(inhrelid), 'true'), ' OR '),
            format('No partition of table %s takes the next Snowflake ID. Create one, with bounds '
                'from snowflake_min_id().', tbl)
        FROM pg_partitioned_table JOIN pg_inherits ON inhparent = partrelid
        WHERE partrelid = tbl AND partnatts = 1 AND partattrs[0] = target.attnum
            AND target.atttypid = 'int8'::regtype
        HAVING count(*) > 0
    LOOP
        BEGIN
            EXECUTE format('SELECT %s FROM (SELECT $1) candidate (%I)', condition, col)
                INTO holds USING id;
        EXCEPTION WHEN check_violation OR numeric_value_out_of_range THEN
            holds := false;
        END;
        IF NOT holds THEN
            RETURN NEXT blocker;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_value_blockers(regclass, name, bigint) IS
    'the constraints and partition bounds that would reject an ID';

-- A key that the sequence will never reach does no harm. Servers that share a table through
-- INCREMENT or MAXVALUE hold such keys, and so do all that draw from the same remote stores.
CREATE FUNCTION snowflake_internal.adoption_sequence_blockers(tbl regclass, col name, seq regclass)
    RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
    rises boolean := rules.seqincrement > 0;
    upcoming numeric := snowflake_internal.adoption_position(seq) + rules.seqincrement;
    furthest bigint;
BEGIN
    IF rules.seqcycle OR snowflake_internal.adoption_is_parked(seq)
        OR upcoming IS NULL OR upcoming NOT BETWEEN rules.seqmin AND rules.seqmax THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT %s(%2$I) FROM %3$s WHERE %2$I BETWEEN SYMMETRIC $1 AND $2 '
            'AND (%2$I::numeric - $1) %% $3 = 0',
            CASE WHEN rises THEN 'max' ELSE 'min' END, col, tbl)
        INTO furthest
        USING upcoming::bigint, CASE WHEN rises THEN rules.seqmax ELSE rules.seqmin END,
            rules.seqincrement;
    IF furthest IS NOT NULL THEN
        RETURN NEXT format('Table %s holds key %s, which sequence %s has yet to reach. '
            'Call setval(%3$L, %2$s).', tbl, furthest, seq);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_sequence_blockers(regclass, name, regclass) IS
    'existing keys that a sequence would give again';

CREATE FUNCTION snowflake_internal.adoption_segment_blockers(tbl regclass, col name)
    RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source record := snowflake_internal.adoption_source(tbl, col);
    root record;
BEGIN
    SELECT * INTO root FROM snowflake_internal.adoption_columns(tbl, col) WHERE depth = 0;

    -- Such a default may set this server's keys apart from others', which a sequence would not.
    RETURN QUERY SELECT format('Column %s.%I has the default %s, which is no plain sequence. '
            'Drop the default, if a sequence can take its place.', rel, col, expression)
        FROM snowflake_internal.adoption_columns(tbl, col)
        WHERE generator = 'other' AND (depth = 0 OR expression IS DISTINCT FROM root.expression);

    IF source.seq IS NULL THEN
        RETURN QUERY SELECT snowflake_internal.adoption_schema_blockers(tbl);
    ELSIF source.must_catch_up THEN
        RETURN QUERY SELECT format('Sequence %s must continue above Snowflake IDs, but ends at %s. '
                'Give it NO MAXVALUE.', source.seq, seqmax)
            FROM pg_sequence
            WHERE seqrelid = source.seq AND seqtypid = 'int8'::regtype AND seqmax <
                snowflake_internal.max_id(now(), root.layout);
    ELSIF root.generator IS DISTINCT FROM 'other' AND NOT row_security_active(tbl) THEN
        RETURN QUERY SELECT snowflake_internal.adoption_sequence_blockers(tbl, col, source.seq);
    END IF;
    RETURN QUERY SELECT snowflake_internal.adoption_sequence_blockers(rel, col, drawn)
        FROM snowflake_internal.adoption_columns(tbl, col) JOIN pg_class c ON c.oid = rel
        WHERE drawn IS DISTINCT FROM source.seq AND generator IS DISTINCT FROM 'other'
            AND pg_has_role(c.relowner, 'USAGE') AND NOT row_security_active(rel);
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_segment_blockers(regclass, name) IS
    'what prevents a column from drawing on a sequence';

CREATE FUNCTION snowflake_internal.adoption_refuse(tbl regclass, col name, blockers text[])
    RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF blockers <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot adopt column %s.%I', tbl, col),
            DETAIL = (SELECT string_agg(DISTINCT b COLLATE "C", E'\n' ORDER BY b COLLATE "C")
                FROM unnest(blockers) b),
            HINT = 'Nothing has changed. Clear each of these, and call the function again.';
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.adoption_refuse(regclass, name, text[]) IS
    'reports all blockers in one error';

