-- What stands in the way of an adoption. Each row is a blocker and its remedy, in sentences.

CREATE OR REPLACE FUNCTION adoption_schema_blockers(tbl regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Role %s may not have a new sequence in schema %s. Grant it CREATE there.',
        relowner::regrole, relnamespace::regnamespace)
    FROM pg_class
    WHERE oid = tbl AND NOT has_schema_privilege(relowner, relnamespace, 'CREATE')
        AND relpersistence <> 't'
        AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
$$;
COMMENT ON FUNCTION adoption_schema_blockers IS
    'what prevents the creation of a sequence for a table';

CREATE OR REPLACE FUNCTION adoption_default_blockers(
    tbl regclass, col name, generator_function regproc, drop_always boolean
) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (SELECT * FROM snowflake_internal.adoption_columns(tbl, col)),
        identities AS (SELECT * FROM members WHERE identity IS NOT NULL)
    SELECT problem || ' ' || remedy
    FROM snowflake_internal.owner_blockers(ARRAY(SELECT rel FROM members))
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
    SELECT format('Sequence %s is bound to give Snowflake IDs. If you want a default in place of '
        'the binding, call snowflake_unbind().', seq)
    FROM members, unnest(ARRAY[drawn, owned]) seq
    WHERE (snowflake_internal.binding(seq)).generator = 'snowflake'
    UNION
    SELECT snowflake_internal.adoption_schema_blockers(rel) FROM identities
    UNION
    SELECT format('Identity sequence %s is attached to remote stores, and will be replaced. '
        'In one transaction, call segment_detach() with force => true, adopt, and call '
        'segment_attach() again.', owned)
    FROM identities WHERE snowflake_internal.adoption_is_parked(owned)
    UNION
    SELECT format('Identity sequence %s will be replaced, but %s depends on it. '
        'Drop that, and create it again afterwards.', owned, pg_describe_object(classid, objid, 0))
    FROM identities
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = owned AND deptype = 'n'
$$;
COMMENT ON FUNCTION adoption_default_blockers IS
    'what prevents a new default for a column, whichever the generator';

-- Such a default may put a shard or a date into the key, or set this server's keys apart from
-- others'. A default that `harmless` matches does no such thing, and may be replaced.
CREATE OR REPLACE FUNCTION adoption_expression_blockers(tbl regclass, col name, harmless text)
    RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (SELECT * FROM snowflake_internal.adoption_columns(tbl, col))
    SELECT format('Column %s.%I has the default %s, which is no plain sequence. '
        'If a plain key can take its place, run %s in the same transaction.', rel, col, expression,
        CASE WHEN attgenerated <> ''
                THEN format('ALTER TABLE %s ALTER %I DROP EXPRESSION', rel, col)
            WHEN atthasdef THEN format('ALTER TABLE %s ALTER %I DROP DEFAULT', rel, col)
            ELSE format('ALTER DOMAIN %s DROP DEFAULT', atttypid::regtype) END)
    FROM members JOIN pg_attribute ON attrelid = rel AND attname = col
    WHERE generator = 'other' AND (expression ~ harmless) IS NOT TRUE AND (depth = 0
        OR expression IS DISTINCT FROM (SELECT expression FROM members WHERE depth = 0))
$$;
COMMENT ON FUNCTION adoption_expression_blockers IS
    'the defaults of a column that do more than give a plain key';

-- Only conditions on the column alone can be decided without the rest of a row.
CREATE OR REPLACE FUNCTION adoption_value_blockers(tbl regclass, col name, id bigint)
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
        SELECT CASE WHEN snowflake_internal.is_narrow(target.atttypid)
            THEN snowflake_internal.wide_condition(pg_get_expr(conbin, tbl), quote_ident(col))
            ELSE pg_get_expr(conbin, tbl) END, format(
            'Constraint %I of table %s rejects Snowflake IDs. Change or drop it.', conname, tbl)
        FROM pg_constraint WHERE conrelid = tbl AND contype = 'c' AND conkey = ARRAY[target.attnum]
        UNION ALL
        SELECT format('$1::%s IS NOT NULL', target.atttypid::regtype), format(
            'Domain %s rejects Snowflake IDs. Change its constraints.', target.atttypid::regtype)
        WHERE snowflake_internal.base_type(target.atttypid::regtype) = 'int8'::regtype
        UNION ALL
        SELECT format('(SELECT %s FROM (SELECT $1) domain (value))',
                snowflake_internal.wide_condition(pg_get_expr(conbin, 0), 'VALUE'::text)),
            format('Domain %s rejects Snowflake IDs. Change its constraints.', type)
        FROM snowflake_internal.widening_domains(ARRAY(SELECT c
            FROM snowflake_internal.widening_columns(ARRAY[tbl], ARRAY[col], false) c
            WHERE is_narrow))
        JOIN pg_constraint ON contypid = type AND contype = 'c'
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
        EXCEPTION
            WHEN check_violation OR numeric_value_out_of_range THEN
                holds := false;
            WHEN undefined_function THEN
                CONTINUE;  -- it takes no bigint, which is a blocker of the widening
        END;
        IF NOT holds THEN
            RETURN NEXT blocker;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION adoption_value_blockers IS
    'the constraints and partition bounds that would reject an ID';

-- A key that the sequence will never reach does no harm. Servers that share a table through
-- INCREMENT or MAXVALUE hold such keys, and so do all that draw from the same remote stores.
--
-- The usual remedy is to move the sequence past the keys. But a sequence that has run out and was
-- restarted below zero has most of its room before the keys. The remedy for such a sequence is a
-- limit that stops it short of the nearest key.
CREATE OR REPLACE FUNCTION adoption_sequence_blockers(tbl regclass, col name, seq regclass)
    RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
    rises boolean := rules.seqincrement > 0;
    upcoming numeric := snowflake_internal.adoption_position(seq) + rules.seqincrement;
    column_limit numeric := (SELECT snowflake_internal.type_limit(atttypid, atttypmod)
        FROM pg_attribute WHERE attrelid = tbl AND attname = col);
    last numeric := CASE WHEN rises THEN least(rules.seqmax, column_limit)
        ELSE greatest(rules.seqmin, -column_limit - 1) END;
    nearest numeric;
    furthest numeric;
    is_used_up boolean;
BEGIN
    IF rules.seqcycle OR snowflake_internal.adoption_is_parked(seq)
        OR upcoming IS NULL OR upcoming NOT BETWEEN rules.seqmin AND rules.seqmax THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT %s(%3$I), %2$s(%3$I) FROM %4$s WHERE %3$I BETWEEN SYMMETRIC $1 AND $2 '
            'AND (%3$I::numeric - $1) %% $3 = 0', CASE WHEN rises THEN 'min' ELSE 'max' END,
            CASE WHEN rises THEN 'max' ELSE 'min' END, col, tbl)
        INTO nearest, furthest
        USING upcoming::bigint,
            CASE WHEN rises THEN least(rules.seqmax, snowflake_internal.citus_sequence_end(seq))
                ELSE rules.seqmin END,
            rules.seqincrement;
    IF furthest IS NULL THEN
        RETURN;
    END IF;

    is_used_up := (last - furthest) / rules.seqincrement < 1;
    IF abs(nearest - upcoming) > greatest(abs(last - furthest), abs(rules.seqincrement::numeric))
        AND (is_used_up OR sign(upcoming) <> sign(furthest))
    THEN
        RETURN NEXT format('Table %s holds key %s, which sequence %s has yet to reach. '
            'Run ALTER SEQUENCE %3$s %s %s START %s.', tbl, nearest, seq,
            CASE WHEN rises THEN 'MAXVALUE' ELSE 'MINVALUE' END, nearest - rules.seqincrement,
            upcoming);
    ELSE
        RETURN NEXT format('Table %s holds key %s, which sequence %s has yet to reach. '
            '%s setval(%3$L, %2$s).', tbl, furthest, seq, CASE WHEN is_used_up
                THEN 'Make room above it, with snowflake_widen() or a wider limit, and call'
                ELSE 'Call' END);
    END IF;
END
$$;
COMMENT ON FUNCTION adoption_sequence_blockers IS 'existing keys that a sequence would give again';

CREATE OR REPLACE FUNCTION adoption_segment_blockers(tbl regclass, col name) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source record := snowflake_internal.adoption_source(tbl, col);
    root record;
BEGIN
    SELECT * INTO root FROM snowflake_internal.adoption_columns(tbl, col) WHERE depth = 0;

    RETURN QUERY SELECT snowflake_internal.adoption_expression_blockers(tbl, col, NULL);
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
COMMENT ON FUNCTION adoption_segment_blockers IS
    'what prevents a column from drawing on a sequence';
