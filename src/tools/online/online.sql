-- Online widening: its plan, its blockers, and what users see of it. README.md has the rules.

-- The tables whose rows a plan would rewrite or check, and the materialized views that it would
-- fill.
CREATE OR REPLACE FUNCTION relations_read(plan widening) RETURNS SETOF regclass
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT rel FROM unnest(plan.narrow)
    UNION
    SELECT CASE kind WHEN 'materialized view' THEN object::regclass ELSE tbl END
    FROM unnest(plan.dependents)
    WHERE kind IN ('materialized view', 'index', 'table constraint', 'table column')
$$;
COMMENT ON FUNCTION relations_read IS 'the relations whose rows a plan reads, without children';

CREATE OR REPLACE FUNCTION with_descendants(tables regclass[])
    RETURNS TABLE (rel regclass, depth integer)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE tree (relid, depth) AS (
        SELECT relid, 0 FROM unnest(tables::oid[]) relid WHERE relid IS NOT NULL
        UNION
        SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = relid)), depth + 1
        FROM tree
    )
    SELECT relid::regclass, max(depth) FROM tree GROUP BY relid
$$;
COMMENT ON FUNCTION with_descendants IS 'some tables, and all that inherit from them';

-- A copy knows a row by its place in a heap of this server.
CREATE OR REPLACE FUNCTION online_blockers(relations regclass[]) RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('The rows of %s cannot be copied online, because %s. Call snowflake_widen().',
        rel, reason)
    FROM unnest(relations) rel JOIN pg_class c ON c.oid = rel LEFT JOIN pg_am am ON am.oid = relam,
        LATERAL (SELECT CASE
            WHEN rel IN (SELECT tbl FROM snowflake_internal.citus_tables()) THEN 'Citus keeps them'
            WHEN snowflake_internal.is_hypertable(rel) THEN 'it is a hypertable'
            WHEN relkind IN ('r', 'm') AND amhandler <> 'heap_tableam_handler'::regproc
                THEN format('it uses access method %I', amname) END) reasons (reason)
    WHERE reason IS NOT NULL AND NOT snowflake_internal.is_chunk(rel)
$$;
COMMENT ON FUNCTION online_blockers IS 'the relations that only an offline widening can rewrite';

-- The relations are locked in the order of widening_locks(), with parents before their children.
CREATE OR REPLACE FUNCTION online_plan(
    tables regclass[], has_locks boolean, OUT locked oid[], OUT emptied oid[], OUT statements text
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    plan snowflake_internal.widening := snowflake_internal.plan_for_tables(tables);
    read regclass[] := ARRAY(SELECT rel FROM snowflake_internal.with_descendants(
        ARRAY(SELECT snowflake_internal.relations_read(plan))));
BEGIN
    PERFORM snowflake_internal.refuse_if_blocked('cannot widen the keys online', ARRAY(
        SELECT problem || ' ' || remedy FROM snowflake_internal.all_blockers(plan, NOT has_locks)
        UNION ALL SELECT snowflake_internal.online_blockers(read)));
    PERFORM snowflake_internal.hold_names(plan) WHERE has_locks;

    locked := ARRAY(
            SELECT object FROM unnest(plan.dependents) WHERE kind IN ('view', 'materialized view')
            ORDER BY height, target COLLATE "C")
        || ARRAY(
            SELECT rel::oid FROM snowflake_internal.with_descendants(read
                || ARRAY(SELECT tbl FROM unnest(plan.dependents) WHERE handling = 'recreated')
                || ARRAY(SELECT snowflake_internal.foreign_key_ends(plan)))
            WHERE rel NOT IN (SELECT object FROM unnest(plan.dependents)
                WHERE kind IN ('view', 'materialized view'))
            ORDER BY depth, snowflake_internal.table_order(rel::oid) COLLATE "C")
        || ARRAY(
            SELECT seq::oid FROM unnest(plan.sequences) seq
            WHERE plan.narrow <> '{}'
                AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = seq), 'USAGE')
                OR snowflake_internal.widening_sequence_statement(seq) IS NOT NULL);
    emptied := ARRAY(SELECT oid FROM unnest(read) rel JOIN pg_class ON oid = rel
        WHERE relkind IN ('r', 'm') AND relispopulated AND NOT pg_is_other_temp_schema(relnamespace)
        ORDER BY oid);
    statements := ARRAY(SELECT statement FROM snowflake_internal.all_steps(plan));
END
$$;
COMMENT ON FUNCTION online_plan IS
    'what an online widening locks, empties and runs, or an error that lists its blockers';

CREATE OR REPLACE FUNCTION follow_change() RETURNS trigger
    AS 'MODULE_PATHNAME', 'pg_snowflake_follow_change' LANGUAGE C;
COMMENT ON FUNCTION follow_change IS 'passes the change of a row on to its table''s wide copy';

CREATE OR REPLACE FUNCTION backlog_of(source oid) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_backlog_of' LANGUAGE C STRICT;
COMMENT ON FUNCTION backlog_of IS 'how many changes wait in the log of a table''s wide copy';

-- copy.cpp writes the comments, and locks.cpp takes the lock. `call` has the named tables.
CREATE OR REPLACE FUNCTION wide_copies()
    RETURNS TABLE (tbl regclass, state jsonb, call oid[], is_own boolean, pid integer)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.relrewrite::regclass, obj_description(c.oid, 'pg_class')::jsonb,
        obj_description(log.oid, 'pg_class')::oid[],
        pg_has_role(coalesce(source.relowner, c.relowner), 'USAGE'), pid
    FROM pg_class c
    LEFT JOIN pg_class source ON source.oid = c.relrewrite
    JOIN pg_class log ON log.relname = ('snowflake_log_' || c.relrewrite)::name
        AND log.relnamespace = c.relnamespace
    LEFT JOIN (
        SELECT objid, pid FROM pg_locks
        WHERE locktype = 'object' AND classid = 'pg_class'::regclass AND objsubid = 32767
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ) claims ON objid = c.relrewrite
    WHERE c.relname LIKE 'snowflake\_copy\_%' AND c.relnamespace = 'pg_toast'::regnamespace
$$;
COMMENT ON FUNCTION wide_copies IS 'the relations that have a wide copy, and who is working on it';

CREATE OR REPLACE FUNCTION copies_of_call(tables regclass[]) RETURNS oid[]
    RETURN ARRAY(SELECT tbl::oid FROM wide_copies() WHERE call = tables::oid[] AND is_own);
COMMENT ON FUNCTION copies_of_call IS
    'the caller''s relations that have a copy from a call with exactly some tables';

-- A user may name whatever snowflake_widenings() shows: a materialized view too, or the OID of a
-- partition that is gone.
CREATE OR REPLACE FUNCTION copies_about(relations regclass[]) RETURNS oid[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    relations := relations || ARRAY(SELECT snowflake_internal.chosen_tables(ARRAY(
        SELECT rel FROM unnest(relations) rel LEFT JOIN pg_class ON oid = rel
        WHERE relkind <> 'm'
            OR oid IS NULL AND rel NOT IN (SELECT tbl FROM snowflake_internal.wide_copies()))));
    RETURN ARRAY(
        WITH copies AS (SELECT * FROM snowflake_internal.wide_copies())
        SELECT tbl::oid FROM copies WHERE call IN (
            SELECT call FROM copies
            WHERE call && relations::oid[] OR tbl IN (SELECT unnest(relations)))
        ORDER BY 1);
END
$$;
COMMENT ON FUNCTION copies_about IS
    'the relations that have a copy from a call which named or copied any of some relations';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_widen_online(
    tables regclass[], lock_timeout interval DEFAULT '1s', rows_per_second integer DEFAULT NULL
) AS 'MODULE_PATHNAME', 'pg_snowflake_widen_online' LANGUAGE C;
COMMENT ON PROCEDURE @extschema@.snowflake_widen_online(regclass[], interval, integer) IS
    'does what snowflake_widen() does, while the application reads and writes';

CREATE OR REPLACE PROCEDURE @extschema@.snowflake_widen_cancel(tables regclass[])
    AS 'MODULE_PATHNAME', 'pg_snowflake_widen_cancel' LANGUAGE C;
COMMENT ON PROCEDURE @extschema@.snowflake_widen_cancel(regclass[]) IS
    'removes all that an unfinished snowflake_widen_online() has left';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_widenings()
    RETURNS TABLE (tbl regclass, phase text, rows_done bigint, rows_total bigint, backlog bigint,
        pid integer)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT tbl, state ->> 'phase', (state -> 'rows_done')::bigint, (state -> 'rows_total')::bigint,
        snowflake_internal.backlog_of(tbl), pid
    FROM snowflake_internal.wide_copies() ORDER BY tbl::text COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.snowflake_widenings() IS
    'how far each table is in an unfinished online widening';

-- A standby cannot see whether the call still runs on its primary.
CREATE OR REPLACE FUNCTION doctor_widenings(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'warning', 'table ' || tbl,
        format('has an abandoned widening: it stopped in phase "%s", and its copy takes disk and '
            'slows writes', state ->> 'phase'),
        snowflake_internal.widening_remedy(
            ARRAY(SELECT oid::regclass FROM pg_class WHERE oid = ANY (call) ORDER BY 1))
        || ' ' || snowflake_internal.advice(format('Or give it up with CALL %s;',
            snowflake_internal.own_call('snowflake_widen_cancel', ARRAY[tbl]::text)))
    FROM snowflake_internal.wide_copies() WHERE pid IS NULL AND NOT pg_is_in_recovery()
$$;
COMMENT ON FUNCTION doctor_widenings IS 'the doctor''s check for online widenings that nobody runs';
