-- What a widening costs, and what it leaves narrow. findings.sql has the other warnings.

-- Until it ends, a transaction keeps a lock on each relation that it rewrites, on the new copy of
-- that relation, and on each object that it drops. The numbers of locks for each kind are measured.
CREATE OR REPLACE FUNCTION cost_warnings(plan widening) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH rewritten AS (
        SELECT c.oid::regclass AS rel,
            coalesce(snowflake_internal.citus_size(c.oid), pg_total_relation_size(c.oid)) AS bytes,
            CASE reltoastrelid WHEN 0 THEN 6 ELSE 10 END
                + (SELECT count(*) FROM pg_index WHERE indrelid = c.oid) AS locks
        FROM (
            SELECT rel::oid FROM unnest(plan.narrow)
            UNION
            SELECT inhrelid FROM unnest(plan.narrow) JOIN pg_inherits ON inhparent = rel  -- chunks
            UNION
            SELECT object FROM unnest(plan.dependents)
            WHERE kind IN ('materialized view', 'table column')
        ) relations (oid) JOIN pg_class c USING (oid)
        WHERE relkind <> 'p'
    ), lock_table (needed, transactions) AS (
        SELECT (SELECT sum(locks) FROM rewritten) + (
                SELECT sum(CASE WHEN contype = 'f' THEN 11 WHEN kind LIKE '%view' THEN 5
                    WHEN index IS NOT NULL THEN 2 ELSE 1 END)
                FROM unnest(plan.dependents)
                LEFT JOIN pg_constraint ON kind = 'table constraint' AND oid = object),
            (SELECT sum(current_setting(name)::integer) FROM unnest('{max_connections,
                max_prepared_transactions, max_worker_processes, max_wal_senders,
                autovacuum_max_workers}'::text[]) name)
    )
    SELECT 'database ' || quote_ident(current_database()),
        format('The widening rewrites %s in %s, indexes included, under an exclusive lock. '
            'The largest is %s, with %s.', pg_size_pretty(sum(bytes)),
            count(*) || CASE count(*) WHEN 1 THEN ' table' ELSE ' tables' END,
            (array_agg(rel ORDER BY bytes DESC, rel::text COLLATE "C"))[1],
            pg_size_pretty(max(bytes))),
        'Plan for the pause and for as much free disk again, or call snowflake_widen_online().'
    FROM rewritten HAVING count(*) > 0
    UNION ALL
    SELECT 'setting max_locks_per_transaction',
        format('The widening takes about %s locks, and the server has room for %s.', needed, room),
        format('Set max_locks_per_transaction to %s and restart, or widen fewer tables at a time.',
            ceil(1.25 * needed / transactions))
    FROM lock_table CROSS JOIN LATERAL (
        SELECT transactions * current_setting('max_locks_per_transaction')::integer
    ) capacity (room)
    WHERE needed > room
$$;
COMMENT ON FUNCTION cost_warnings IS 'how much a plan rewrites, and whether its locks fit';

-- A bigint column can read an integer that is sent as text, but not one that is sent in binary.
CREATE OR REPLACE FUNCTION replication_warnings(plan widening) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH widened (tables) AS (SELECT jsonb_object_agg(rel::oid, true) FROM unnest(plan.narrow))
    SELECT 'table ' || relid::regclass,
        format('Table %s is in publication %I. A subscriber with narrow columns stops at the first '
            'large key, or at once if it has binary = true.', relid::regclass, pubname),
        'First run the statements of snowflake_widen(dry_run => true) on each subscriber, and keep '
            'binary = false there until both sides are wide.'
    FROM pg_publication, pg_get_publication_tables(pubname::text) published
    WHERE (TABLE widened) ? relid::text
    UNION ALL
    SELECT 'table ' || srrelid::regclass,
        format('Table %s is fed by subscription %I with binary = true, which stops while the '
            'publisher has other types.', srrelid::regclass, subname),
        format('Run ALTER SUBSCRIPTION %I SET (binary = false) first, and keep that until both '
            'sides are wide.', subname)
    FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid
    WHERE subbinary AND (TABLE widened) ? srrelid::text
$$;
COMMENT ON FUNCTION replication_warnings IS
    'the tables of a plan that logical replication sends or receives';

CREATE OR REPLACE FUNCTION sequence_warnings(seq regclass) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT 'sequence ' || seq,
            format('Sequence %s keeps its MAXVALUE of %s.', seq, seqmax),
            format('If that is not wanted, run ALTER SEQUENCE %s NO MAXVALUE.', seq)
        FROM pg_sequence
        WHERE seqrelid = seq AND seqincrement > 0 AND seqmax <= 2147483647
            AND seqmax <> snowflake_internal.type_limit(seqtypid, -1)
            AND coalesce(snowflake_internal.widening_sequence_statement(seq), '') !~ 'NO MAXVALUE$'
        UNION ALL
        SELECT 'sequence ' || seq,
            format('Sequence %s is below zero, and may rise into keys that it has given.', seq),
            'After the widening, move it above the highest key with setval().'
        FROM pg_sequence
        WHERE seqrelid = seq AND CASE WHEN seqincrement > 0 AND seqmin < 0
            THEN (snowflake_internal.sequence_position(seq)).last_value < 0 END;
END
$$;
COMMENT ON FUNCTION sequence_warnings IS
    'why a sequence will run out or repeat keys, though it is bigint';

-- The columns that a sequence reaches are left to key_findings(), which knows its layout.
CREATE OR REPLACE FUNCTION column_warnings(plan widening) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('column %s.%I', rel, c.attname),
        format('Column %s.%I has type %s, which holds keys up to %s.', rel, c.attname,
            format_type(atttypid, atttypmod), trim_scale(highest)),
        'Make it bigint yourself.'
    FROM unnest(plan.columns) c JOIN pg_attribute a ON attrelid = rel AND a.attnum = c.attnum
    CROSS JOIN snowflake_internal.type_limit(atttypid, atttypmod) highest
    WHERE NOT is_narrow AND NOT is_inherited AND highest < 9223372036854775807
        AND EXISTS (SELECT FROM pg_attrdef WHERE adrelid = rel AND adnum = c.attnum)
        AND NOT EXISTS (SELECT FROM snowflake_internal.column_sequences(rel, c.attname))
    UNION ALL
    SELECT format('column %s.%I', tbl, attname),
        format('Generated column %s.%I stays %s, and is computed from a key.',
            tbl, attname, atttypid::regtype),
        'If its values grow with the key, make it bigint yourself.'
    FROM unnest(plan.dependents) JOIN pg_attribute ON attrelid = tbl AND attnum = part
    WHERE kind = 'table column' AND handling = 'recreated'
        AND snowflake_internal.is_narrow(atttypid) AND result_types[1] = 'int8'::regtype
        AND NOT plan.new_types ? snowflake_internal.column_key(attrelid, attnum)
    UNION ALL
    SELECT format('column %s.%I', rel, attname),
        format('The default of column %s.%I casts the value of a sequence to a narrow type.',
            rel, attname),
        'Give it a default that computes in bigint.'
    FROM unnest(plan.narrow) JOIN pg_attrdef ON adrelid = rel AND adnum = attnum
    WHERE NOT is_inherited AND snowflake_internal.wide_default(pg_get_expr(adbin, rel))
        ~ '::regclass[)]+::(integer|smallint)'
    UNION ALL
    SELECT 'domain ' || type,
        format('Domain %s stays narrow for its other columns, and the keys get its copy %s.',
            type, new_name),
        'If those columns hold keys too, give them the copy afterwards.'
    FROM unnest(plan.domains) WHERE retired_name IS NULL
$$;
COMMENT ON FUNCTION column_warnings IS
    'the columns and domains that a plan leaves narrow';

CREATE OR REPLACE FUNCTION dependent_warnings(plan widening) RETURNS SETOF finding
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT description,
        format('In %s, a key or a value that is compared with one is made narrow.', description),
        'Make that cast, or the column or argument that takes the value, bigint.'
    FROM unnest(plan.dependents), pg_describe_object(catalog, object, part) description
    WHERE overflows
    UNION ALL
    SELECT pg_describe_object(catalog, object, 0),
        format('Column %s.%I changes from %s to %s.',
            object::regclass, attname, atttypid::regtype, new_type),
        'If its readers or its arithmetic need an integer, cast it to bigint in the view.'
    FROM unnest(plan.dependents) JOIN pg_attribute ON attrelid = object
    CROSS JOIN LATERAL (SELECT result_types[attnum]::regtype) future (new_type)
    WHERE kind IN ('view', 'materialized view') AND new_type NOT IN (atttypid, 'int8', 'int8[]')
$$;
COMMENT ON FUNCTION dependent_warnings IS
    'the dependents that will come back, but may not work as they did';

CREATE OR REPLACE FUNCTION widening_warnings(plan widening) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET work_mem = '256MB'
AS $$
BEGIN
    IF plan.columns = '{}' THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT * FROM snowflake_internal.cost_warnings(plan)
        UNION SELECT * FROM snowflake_internal.replication_warnings(plan)
        UNION SELECT * FROM snowflake_internal.column_warnings(plan)
        UNION SELECT * FROM snowflake_internal.dependent_warnings(plan)
        UNION SELECT w.*
        FROM unnest(plan.sequences) seq, snowflake_internal.sequence_warnings(seq) w
        -- cost_warnings() can wait for a transaction that drops a sequence.
        WHERE pg_describe_object('pg_class'::regclass, seq, 0) IS NOT NULL;
END
$$;
COMMENT ON FUNCTION widening_warnings IS 'the warnings about a plan itself';
