-- The doctor's checks of this database's keys.

CREATE OR REPLACE FUNCTION snowflake_sequences() RETURNS TABLE (seq regclass, layout text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT objoid::regclass, layout FROM pg_seclabel, snowflake_internal.binding(objoid)
    WHERE provider = 'pg_snowflake' AND objsubid = 0 AND layout IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_sequences IS 'the sequences that are bound to give Snowflake IDs';

CREATE OR REPLACE FUNCTION snowflake_columns() RETURNS TABLE (tbl regclass, col name, layout text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, col, layout
    FROM snowflake_internal.snowflake_sequences(), snowflake_internal.columns_using('pg_class', seq)
    UNION
    SELECT tbl, col, layout FROM snowflake_internal.generator_calls() WHERE layout IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_columns IS 'the columns that get Snowflake IDs';

-- This is the database's own rule, whatever the caller's role or connection has set.
CREATE OR REPLACE FUNCTION layout_for_new_keys() RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_internal.to_layout(coalesce(nullif(trim(rule[1]), ''), 'default'))::text
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) entry,
        regexp_match(entry, '^pg_snowflake[.]bind_new= *snowflake(.*)', 'i') rule
    WHERE datname = current_database() AND setrole = 0 AND rule IS NOT NULL
$$;
COMMENT ON FUNCTION layout_for_new_keys IS 'the layout that this database gives new keys, if any';

-- Other checks report a layout that runs out, and what fails on the IDs of a bound sequence.
CREATE OR REPLACE FUNCTION keys_near_limit()
    RETURNS TABLE (seq regclass, tbl regclass, col name, used_share float8, limited_by text)
BEGIN ATOMIC
    SELECT seq, tbl, col, used_share, limited_by FROM @extschema@.snowflake_keys()
    WHERE CASE WHEN generator = 'snowflake' THEN NOT bound AND used_share > 1
            AND limited_by LIKE 'column %'
        ELSE seq IS NOT NULL AND (used_share <= 0.8) IS NOT TRUE END;
END;
COMMENT ON FUNCTION keys_near_limit IS
    'the keys that have used four fifths of their room, or may have';

CREATE OR REPLACE FUNCTION limit_ahead(seq regclass, OUT reached bigint, OUT last_key bigint)
    AS 'MODULE_PATHNAME', 'pg_snowflake_limit_ahead' LANGUAGE C STRICT;
COMMENT ON FUNCTION limit_ahead IS
    'where a sequence stands, and the last value that its tables take, if they end before it does';

-- The limits that snowflake_keys() does not know: checks, defaults and partitions. Where a job adds
-- partitions, the end is never far off, so only the share of the last partition counts.
CREATE OR REPLACE FUNCTION sequences_near_limit()
    RETURNS TABLE (seq regclass, used_share numeric, last_key bigint, limited_by text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH near AS MATERIALIZED (
        SELECT seqrelid::regclass AS seq, reached, last_key, origin, seqincrement > 0 AS rises
        FROM pg_sequence, snowflake_internal.limit_ahead(seqrelid), LATERAL (
            SELECT CASE WHEN seqincrement > 0
                THEN greatest(seqmin, least(1, seqstart, reached))::numeric - 1
                ELSE least(seqmax, greatest(-1, seqstart, reached))::numeric + 1 END) o (origin)
        WHERE (reached - origin) / nullif(last_key - origin, 0) > 0.8
    )
    SELECT seq, share, last_key, coalesce((
        SELECT min(object COLLATE "C") FROM snowflake_internal.key_failures(
            seq, CASE WHEN rises THEN last_key + 1 END, CASE WHEN rises THEN last_key + 1 END)
        WHERE rises AND is_certain), 'a column that it feeds')
    FROM near, LATERAL (
        SELECT greatest(origin, max(lower(ids)::numeric - 1))
        FROM snowflake_internal.fed_columns(seq)
        JOIN pg_partitioned_table ON partrelid = tbl AND partstrat = 'r' AND partnatts = 1
        JOIN pg_attribute ON attrelid = tbl AND attname = col AND attnum = partattrs[0],
            snowflake_internal.range_partitions(CASE WHEN attnum = partattrs[0] THEN tbl END)
        WHERE rises AND upper(ids)::numeric - 1 = last_key
    ) s (start), LATERAL (SELECT (reached - start) / (last_key - start)) used (share)
    WHERE share > 0.8
$$;
COMMENT ON FUNCTION sequences_near_limit IS
    'the sequences that have given four fifths of the values that their tables take';

-- A share is also unknown for an unlogged sequence on a standby, which has nothing to read.
CREATE OR REPLACE FUNCTION doctor_limits(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH near AS (
        SELECT * FROM snowflake_internal.keys_near_limit() LEFT JOIN pg_sequence ON seqrelid = seq
    )
    SELECT CASE WHEN used_share >= 1 THEN 'error' ELSE 'warning' END,
        coalesce('column ' || tbl || '.' || quote_ident(col), 'sequence ' || seq),
        format('nears its limit: it has used %s%% of what %s holds',
            least(floor(used_share * 100), 100), limited_by),
        CASE WHEN limited_by LIKE 'sequence %' AND CASE WHEN seqincrement > 0
                THEN seqmax < 9223372036854775807 ELSE seqmin > -9223372036854775807 END
            THEN format('ALTER SEQUENCE %s AS bigint NO %s;', seq,
                CASE WHEN seqincrement > 0 THEN 'MAXVALUE' ELSE 'MINVALUE' END)
        WHEN limited_by LIKE 'column %' AND highest IN (32767, 2147483647)
            THEN snowflake_internal.widening_remedy(ARRAY[tbl])
        WHEN limited_by LIKE 'column %' AND highest < 9223372036854775807
            THEN snowflake_internal.advice(format('Give %s a type with more room.', limited_by))
        ELSE snowflake_internal.advice('No integer type is wider. Move to another kind of key.') END
    FROM near LEFT JOIN snowflake_internal.narrowest_column(tbl, col) ON true
    WHERE used_share IS NOT NULL AND (seqcycle AND limited_by LIKE 'sequence %') IS NOT TRUE
    UNION ALL
    SELECT CASE WHEN used_share >= 1 THEN 'error' ELSE 'warning' END, 'sequence ' || seq,
        format('nears its limit: it has used %s%% of what %s allows',
            floor(used_share * 100), limited_by),
        snowflake_internal.advice(format('Make room for keys beyond %s: change that check or '
            'default, or add a partition.', last_key))
    FROM snowflake_internal.sequences_near_limit()
    WHERE (seq IN (SELECT seq FROM near WHERE NOT seqcycle OR limited_by LIKE 'column %'))
        IS NOT TRUE
    UNION ALL
    SELECT 'warning', 'limits', 'was not checked: this role may not read every sequence',
        snowflake_internal.privilege_remedy()
    WHERE EXISTS (SELECT FROM near
        WHERE used_share IS NULL AND NOT pg_has_role('pg_monitor', 'USAGE'))
$$;
COMMENT ON FUNCTION doctor_limits IS 'the doctor''s check for keys that are running out';

-- Binding and later DDL refuse all this, but release 1.1 did not. doctor_partitions() has the
-- partitions.
CREATE OR REPLACE FUNCTION doctor_bound_columns(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'error', object,
        format('cannot take the IDs of its sequence: %s feeds it. %s', seq, problem),
        CASE WHEN kind = 'narrow_column' AND object NOT IN (
                SELECT object FROM snowflake_internal.key_failures(seq, next_id, last_id, true))
            THEN snowflake_internal.widening_remedy(
                ARRAY(SELECT tbl FROM snowflake_internal.fed_columns(seq)))
            ELSE snowflake_internal.advice(remedy) END
    FROM snowflake_internal.snowflake_sequences(),
        snowflake_internal.max_id(now(), layout) next_id,
        snowflake_internal.max_id('infinity'::timestamptz, layout) last_id,
        snowflake_internal.key_failures(seq, next_id, last_id)
    WHERE is_certain AND kind <> 'no_partition'
        AND seq NOT IN (SELECT snowflake_internal.citus_copies())
$$;
COMMENT ON FUNCTION doctor_bound_columns IS
    'the doctor''s check for what refuses or cuts short the IDs of a bound sequence';

-- The verdict is NULL if all is well, or else:
--   hidden     the caller may not read the sequence or one of its tables;
--   unsealed   it is bound to give Snowflake IDs, and native nextval() would not fail on it;
--   ahead      it gives Snowflake IDs, and a key's time is later than `reach`;
--   far ahead  the same, by more than a day;
--   behind     it is a segment sequence, and has yet to give a key that is taken;
--   ids        it is native, and its highest key is an ID of `layout`.
CREATE OR REPLACE FUNCTION compare_with_keys(
    seq regclass, likely_layouts text[], reach timestamptz,
    OUT verdict text, OUT tbl regclass, OUT col text, OUT layout text
) AS 'MODULE_PATHNAME', 'pg_snowflake_compare_with_keys' LANGUAGE C STRICT;
COMMENT ON FUNCTION compare_with_keys IS 'how a sequence stands to the highest key of its tables';

CREATE OR REPLACE FUNCTION definition_blockers(seq regclass, layout text) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_definition_blockers' LANGUAGE C STRICT;
COMMENT ON FUNCTION definition_blockers IS
    'what in a sequence''s definition keeps it from giving a layout''s IDs, if anything';

-- A native sequence is suspect for one of three reasons, and the first is the best guide to its
-- layout. The comment that excuses it is that of mark_as_unbound().
--
-- The planner cannot tell how many rows these sets have. IS TRUE makes it hash one, where a join
-- could scan it for each row of another.
CREATE OR REPLACE FUNCTION doctor_keys(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH bound AS (
        SELECT * FROM snowflake_internal.snowflake_sequences()
    ), native AS (
        SELECT seqrelid::regclass AS seq FROM pg_sequence
        WHERE seqtypid = 'int8'::regtype AND seqincrement BETWEEN 1 AND 9223372036854775806
        EXCEPT
        SELECT objoid FROM pg_seclabel WHERE provider = 'pg_snowflake'
        EXCEPT
        SELECT objoid FROM pg_description WHERE classoid = 'pg_class'::regclass AND objsubid = 1
        EXCEPT
        SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'
        EXCEPT
        SELECT snowflake_internal.citus_copies()
    ), subscribed AS (
        SELECT seq FROM snowflake_internal.subscribed_tables()
        JOIN pg_attribute ON attrelid = tbl AND attnum > 0,
            snowflake_internal.column_sequences(tbl, attname)
        EXCEPT
        SELECT seq FROM snowflake_internal.segment_attachment
    ), compared AS (
        SELECT * FROM (
            SELECT seq FROM bound
            UNION SELECT seq FROM subscribed
            UNION SELECT seq FROM native
                WHERE (SELECT layouts <> '{}' OR snowflake_internal.has_drawn_ids())
        ) sequences, snowflake_internal.compare_with_keys(seq, layouts, (
            SELECT greatest(snowflake_internal.database_ceiling(), clock_timestamp())
                + current_setting('pg_snowflake.max_drift')::interval + interval '1 minute'))
        WHERE verdict IS NOT NULL
    ), lost (seq, rank, layout, reason) AS (
        SELECT other.seq, 1, layout,
            format('it feeds %s.%I in place of bound sequence %s', tbl, col, bound.seq)
        FROM bound, snowflake_internal.columns_using('pg_class', bound.seq) owner,
            snowflake_internal.column_sequences(tbl, CASE WHEN holder IS NULL THEN col END) other
        WHERE other.link = 'n'
        UNION ALL
        SELECT seq, 2, layout, format('%s.%I holds Snowflake IDs', tbl, col)
        FROM compared WHERE verdict = 'ids'
        UNION ALL
        SELECT seq, 3, layout, 'it feeds a primary key, which pg_snowflake.bind_new would bind'
        FROM snowflake_internal.layout_for_new_keys() layout, native
        WHERE CASE WHEN layout IS NOT NULL THEN snowflake_internal.feeds_primary_key(seq)
            AND (SELECT relpersistence <> 't' FROM pg_class WHERE oid = seq) END
    ), unbound AS (
        SELECT DISTINCT ON (seq) * FROM lost WHERE (seq IN (TABLE native)) IS TRUE
        ORDER BY seq, rank
    ), blocked (reasons) AS MATERIALIZED (
        -- This maps a sequence to its first blocker, and 0 to a guess that concerns every key.
        SELECT jsonb_object_agg(coalesce(seq::oid, 0), concat_ws(' ', problem, remedy,
                CASE WHEN NOT is_certain THEN 'If that is a wrong guess, pass true as force.' END)
            ORDER BY is_certain, problem COLLATE "C" DESC)
        FROM (SELECT array_agg(seq) AS seqs, layout FROM unbound GROUP BY layout) layouts,
            snowflake_internal.key_findings(seqs, layout)
    ), findings (severity, seq, problem, remedy) AS (
        SELECT 'warning', seq, 'is not bound: ' || reason,
            CASE WHEN blocker IS NULL THEN binding || ' ' || snowflake_internal.advice(otherwise)
                ELSE snowflake_internal.advice(
                    concat_ws(' ', blocker, 'Then run:', binding, otherwise)) END
        FROM unbound,
            coalesce(snowflake_internal.definition_blockers(seq, layout), (
                SELECT coalesce(reasons ->> seq::oid::text, reasons ->> '0') FROM blocked)) blocker,
            format('SELECT %s;',
                snowflake_internal.own_call('snowflake_bind', seq::text, layout, 'false')) binding,
            format('To mark it as native on purpose, which a dump and pg_upgrade forget, run '
                'instead: SELECT %s;',
                snowflake_internal.own_call('snowflake_unbind', seq::text, 'false')) otherwise
        UNION ALL
        SELECT 'error', seq,
            'can give native values: it is bound to Snowflake IDs, but was set or restarted on a '
                'server that had not preloaded pg_snowflake, so a nextval() that is not '
                'intercepted no longer fails',
            format('SELECT nextval(%L::regclass); %s', seq, snowflake_internal.advice(
                'Taking one ID mends it. Run this on a primary that preloads the library.'))
        FROM compared WHERE verdict = 'unsealed'
        UNION ALL
        SELECT 'warning', seq,
            format('is behind its keys: %s.%I holds an ID whose time is still to come, so new IDs '
                'are lower and may meet it', tbl, col),
            CASE verdict WHEN 'ahead' THEN statement ELSE snowflake_internal.advice(
                'Change that key. Or, to take IDs more than a day ahead, run: ' || statement) END
        FROM compared, snowflake_internal.binding(seq) bound,
            format('SELECT %s(max(%I)::bigint, %L::%s) FROM %s;',
                snowflake_internal.own_function('snowflake_advance'), col, bound.layout,
                pg_typeof(snowflake_internal.to_layout(NULL)), tbl) statement
        WHERE verdict LIKE '%ahead'
        UNION ALL
        SELECT 'warning', seq,
            format('is behind its keys: a subscription has brought keys to %s that this sequence '
                'has yet to give', tbl),
            format('SELECT setval(%L::regclass, max(%I)::bigint) FROM %s; %s', seq, col, tbl,
                snowflake_internal.advice('Stop the publisher''s clients first. If its sequence '
                    'stands higher, use that value.'))
        FROM compared WHERE verdict = 'behind' AND (seq IN (TABLE subscribed)) IS TRUE
        UNION ALL
        SELECT 'error', objoid::regclass,
            'is unlogged: it is bound, but a crash restarts it, so values can repeat',
            format('ALTER SEQUENCE %s SET LOGGED;', objoid::regclass)
        FROM pg_seclabel JOIN pg_class c ON c.oid = objoid
        WHERE provider = 'pg_snowflake' AND objsubid = 0 AND relpersistence = 'u'
    )
    SELECT severity, 'sequence ' || seq, problem, remedy FROM findings
    UNION ALL
    SELECT 'warning', 'keys', 'was not checked: this role may not read every table and sequence',
        snowflake_internal.privilege_remedy()
    WHERE EXISTS (SELECT FROM compared WHERE verdict = 'hidden')
$$;
COMMENT ON FUNCTION doctor_keys IS
    'the doctor''s check for lost bindings, and for sequences that their keys have left behind';

-- A table is in time while it has half of its last partition's length left, or a week. So a job
-- that keeps one period ahead gives no row. Without snowflake_partition(), rows in a default
-- partition may be just what the owner wants.
CREATE OR REPLACE FUNCTION doctor_partitions(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH tables AS MATERIALIZED (
        SELECT tbl, partdefid <> 0 AS has_default, current_id,
            nullif(snowflake_internal.min_id(now() + interval '24 hours', layout) - current_id, 0)
                ::float8 AS ids_per_day
        FROM pg_partitioned_table
        JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0]
        JOIN snowflake_internal.snowflake_columns() ON tbl = attrelid AND col = attname,
            snowflake_internal.min_id(now(), layout) current_id
        WHERE partstrat = 'r' AND partnatts = 1
            AND NOT (SELECT relispartition FROM pg_class WHERE oid = tbl)
            AND tbl NOT IN (SELECT snowflake_internal.citus_copies())
    ), coverage AS (
        SELECT tbl, has_default, days_each,
            (lower(multirange(int8range(current_id, NULL)) - covered) - current_id) / ids_per_day
                AS days_left
        FROM tables, LATERAL (
            SELECT coalesce(range_agg(ids), '{}') AS covered, bool_or(is_managed) AS is_managed,
                coalesce((array_agg(upper(ids)::float8 - lower(ids) ORDER BY ids DESC))[1]
                    / ids_per_day, 30) AS days_each
            FROM snowflake_internal.range_partitions(tbl)) partitions
        WHERE is_managed OR NOT has_default
    )
    SELECT CASE WHEN days_left > 0 OR has_default THEN 'warning' ELSE 'error' END, 'table ' || tbl,
        'runs out of partitions: ' || CASE WHEN days_left > 0
            THEN format('they end at %s',
                date_trunc('minute', now() + days_left * interval '24 hours'))
            ELSE 'none takes the next ID' END,
        format('SELECT %s; %s',
            snowflake_internal.own_call('snowflake_partition', tbl::text,
                CASE WHEN days_each < 0.5 THEN 'hour' WHEN days_each < 4 THEN 'day'
                    WHEN days_each < 15 THEN 'week' WHEN days_each < 180 THEN 'month'
                    ELSE 'year' END,
                '3', NULL, 'UTC', 'false'),
            snowflake_internal.advice(
                'Pass your own time zone in place of UTC, and have a job repeat the call.'))
    FROM coverage WHERE days_left < least(days_each / 2, 7)
$$;
COMMENT ON FUNCTION doctor_partitions IS
    'the doctor''s check that tables partitioned by Snowflake IDs have partitions to come';
