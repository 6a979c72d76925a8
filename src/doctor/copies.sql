-- The doctor's checks of the servers around this one: standbys, sources and subscribers.

CREATE OR REPLACE FUNCTION cached_sequences()
    RETURNS TABLE (seq regclass, is_local boolean, standby_waiters bigint)
BEGIN ATOMIC
    SELECT seq, key IS NULL, standby_waiters FROM @extschema@.segment_status;
END;
COMMENT ON FUNCTION cached_sequences IS 'reads the view segment_status';

CREATE OR REPLACE FUNCTION has_given_up(sender integer) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_has_given_up' LANGUAGE C STRICT;
COMMENT ON FUNCTION has_given_up IS 'whether the standby of a WAL sender has been given up';

CREATE OR REPLACE FUNCTION doctor_standbys(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH cached AS (
        SELECT * FROM snowflake_internal.cached_sequences() WHERE is_local
    ), local_segments AS (
        SELECT FROM cached
        UNION ALL
        SELECT FROM pg_seclabel WHERE provider = 'pg_snowflake' AND label = 'segment'
            AND objoid NOT IN (SELECT seq FROM snowflake_internal.segment_attachment)
        UNION ALL
        SELECT FROM unnest('{segment_id, segment_nextval, segment_dated}'::name[]) name,
            snowflake_internal.columns_using('pg_proc', snowflake_internal.own_function(name))
        WHERE NOT EXISTS (SELECT FROM snowflake_internal.column_sequences(tbl, col)
            JOIN snowflake_internal.segment_attachment USING (seq))
    ), server AS (
        SELECT current_setting('pg_snowflake.min_standbys')::integer AS wanted,
            snowflake_internal.segment_standbys() AS streaming
        WHERE EXISTS (TABLE local_segments) AND NOT pg_is_in_recovery()
    )
    SELECT 'warning', 'setting pg_snowflake.segment_margin',
        'is 0: after a failover or a restore, local segment sequences can repeat values',
        snowflake_internal.setting_remedy('pg_snowflake.segment_margin', '{1000000}')
    WHERE current_setting('pg_snowflake.segment_margin') = '0' AND EXISTS (TABLE local_segments)
    UNION ALL
    SELECT 'error', 'setting pg_snowflake.min_standbys',
        format('cannot be met: local segment sequences wait for %s standbys, and this server has '
            '%s that stream from it', wanted, streaming),
        snowflake_internal.setting_remedy('pg_snowflake.min_standbys', ARRAY[streaming::text],
            'Or bring the standbys back.')
    FROM server WHERE wanted > streaming
    UNION ALL
    SELECT 'error', 'sequence ' || seq,
        'waits for standbys: one is a whole margin behind, so callers wait for up to a minute'
            || CASE WHEN wanted > 0 THEN ', or fewer than min_standbys have its range, so they '
                'wait until enough do' ELSE '' END,
        snowflake_internal.advice('Mend the standby that lags in pg_stat_replication. Or stop it'
            || CASE WHEN wanted > 0 THEN ', and lower pg_snowflake.min_standbys.' ELSE '.' END)
    FROM cached, server WHERE standby_waiters > 0 AND wanted <= streaming
    UNION ALL
    SELECT 'warning', 'standby ' || quote_ident(application_name),
        'was given up: it kept callers waiting for a minute, so segment sequences no longer wait '
            'for it, and until it has caught up a failover to it can repeat values',
        snowflake_internal.advice('Mend it, or keep your cluster manager from promoting it.')
    FROM server, pg_stat_replication WHERE snowflake_internal.has_given_up(pid)
    UNION ALL
    SELECT 'warning', 'replication slot ' || slot_name,
        'was given up: it is inactive, so segment sequences do not wait for its standby, and a '
            'failover to that can repeat values',
        snowflake_internal.advice(format('Start the standby. If it is gone for good, run: '
            'SELECT pg_drop_replication_slot(%L);', slot_name))
    FROM server, pg_replication_slots
    WHERE slot_type = 'physical' AND NOT active AND restart_lsn IS NOT NULL
$$;
COMMENT ON FUNCTION doctor_standbys IS
    'the doctor''s check of what protects local segment sequences in a failover';

-- The subscription is 0 for the server that primary_conninfo names. A standby asks nobody.
CREATE OR REPLACE FUNCTION ask_sources(subscriptions oid[], layouts text[])
    RETURNS TABLE (subscription oid, address text, layout text, is_twin boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_ask_sources' LANGUAGE C STRICT ROWS 2;
COMMENT ON FUNCTION ask_sources IS
    'for each source that answers and each layout, whether it would give this server''s IDs';

CREATE OR REPLACE FUNCTION subscribed_tables() RETURNS TABLE (subscription oid, tbl regclass)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE below (subscription, tbl) AS (
        SELECT srsubid, srrelid FROM pg_subscription_rel
        UNION
        SELECT subscription, inhrelid FROM below JOIN pg_inherits ON inhparent = tbl
    )
    SELECT subscription, tbl::regclass FROM below
    UNION
    SELECT srsubid, pg_partition_ancestors(srrelid) FROM pg_subscription_rel
$$;
COMMENT ON FUNCTION subscribed_tables IS
    'the tables that each subscription fills, with their partitions and their parents';

-- After a failover, primary_conninfo names a server that is gone. So only a publisher's silence is
-- worth a row.
CREATE OR REPLACE FUNCTION doctor_sources(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH subscriptions AS (
        SELECT oid AS subscription, 'subscription ' || quote_ident(subname) AS object
        FROM pg_subscription
        WHERE subenabled AND oid IN (SELECT subscription FROM snowflake_internal.subscribed_tables()
            JOIN snowflake_internal.snowflake_columns() USING (tbl))
    ), answers AS (
        SELECT * FROM snowflake_internal.ask_sources(
            ARRAY(SELECT subscription FROM subscriptions), layouts)
    )
    SELECT DISTINCT 'error', coalesce(object, 'setting primary_conninfo'),
        'names a primary that gives the same IDs: ' || CASE WHEN worker IS NULL
            THEN format('layout "%s" has no worker field to tell %s from this one', layout, address)
            ELSE format('%s has this server''s worker id', address) END,
        CASE WHEN worker IS NULL THEN snowflake_internal.advice(
                'Stop that server. If their IDs will never meet, clear primary_conninfo.')
            WHEN worker_source = 'coordinator' THEN snowflake_internal.advice(
                format('Leave id %s out of pg_snowflake.worker_pool, or stop that server.', worker))
            WHEN worker_source = 'Citus group' THEN snowflake_internal.advice(
                'Give that server an id that no node of Citus has, or stop it.')
            ELSE snowflake_internal.setting_remedy(
                name, ARRAY[(worker_setting # 1)::text],
                'Take an id that no other server has, or stop that server.') END
    FROM answers LEFT JOIN subscriptions USING (subscription), snowflake_internal.server_status(),
        snowflake_internal.worker_in(snowflake_internal.to_layout(layout)) worker,
        concat('pg_snowflake.',
            coalesce(substring(worker_source FROM 'machine_id'), 'worker_id')) name,
        coalesce(nullif(current_setting(name)::integer, -1), worker) worker_setting
    WHERE is_twin
    UNION ALL
    SELECT 'warning', object, 'was not checked: its publisher has not said which worker id it has',
        snowflake_internal.advice('Check that the publisher runs, and can be reached from here.')
    FROM subscriptions
    WHERE NOT pg_is_in_recovery() AND subscription NOT IN (SELECT subscription FROM answers)
$$;
COMMENT ON FUNCTION doctor_sources IS
    'the doctor''s check that no source of this server has its worker id';

-- Before 19, no command takes a table out of a publication FOR ALL TABLES. If that is replaced in
-- one transaction, its subscribers miss nothing. No version can leave out a sequence.
CREATE OR REPLACE FUNCTION doctor_publications(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH tables AS (
        SELECT oid::regclass::text COLLATE "C" AS tbl, relnamespace::regnamespace::text AS schema
        FROM pg_class
        WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND oid >= 16384
            AND relnamespace <> 'snowflake_internal'::regnamespace
    ), contents (clause) AS (
        SELECT CASE WHEN current_setting('server_version_num')::integer >= 150000
            THEN ' FOR TABLES IN SCHEMA ' || string_agg(DISTINCT schema, ', ')
            ELSE ' FOR TABLE ' || string_agg(tbl, ', ' ORDER BY tbl) END
        FROM tables
    ), publications AS (
        SELECT p.*, (to_jsonb(p) ->> 'puballsequences')::boolean AS has_sequences,
            to_jsonb(p) ->> 'pubgencols' AS generated_columns,
            ARRAY(SELECT prrelid::regclass FROM pg_publication_rel WHERE prpubid = p.oid
                ORDER BY 1) AS exceptions
        FROM pg_publication p
    )
    SELECT 'warning', 'publication ' || quote_ident(pubname),
        'has the extension''s own table: it is FOR ALL TABLES, so a subscriber that lacks the '
            'extension fails on ' || own_table,
        CASE WHEN current_setting('server_version_num')::integer >= 190000
        THEN format('ALTER PUBLICATION %I SET ALL TABLES EXCEPT (TABLE ONLY %s)%s; %s',
            pubname, array_to_string(exceptions || own_table, ', ONLY '),
            CASE WHEN has_sequences THEN ', ALL SEQUENCES' END, snowflake_internal.advice(unless))
        ELSE format('BEGIN; DROP PUBLICATION %1$I; CREATE PUBLICATION %1$I%2$s WITH (publish = '
            '%3$L, publish_via_partition_root = %4$s%5$s); ALTER PUBLICATION %1$I OWNER TO %6$s; '
            'COMMIT; %7$s',
            pubname, (TABLE contents),
            concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END,
                CASE WHEN pubupdate THEN 'update' END, CASE WHEN pubdelete THEN 'delete' END,
                CASE WHEN pubtruncate THEN 'truncate' END),
            pubviaroot::text,
            CASE WHEN generated_columns = 's' THEN ', publish_generated_columns = stored' END,
            pubowner::regrole,
            snowflake_internal.advice(
                unless || ' Add later tables to the new publication, unless it covers them.')) END
    FROM publications, CAST('snowflake_internal.segment_attachment' AS regclass) own_table,
        concat('Do not run this if a subscriber is to replace this server, and so needs to know '
            'which sequences are attached to stores.') unless
    WHERE puballtables AND own_table <> ALL (exceptions)
    UNION ALL
    SELECT 'warning', 'publication ' || quote_ident(pubname),
        'has the extension''s own sequences: it is FOR ALL SEQUENCES, so a subscriber that lacks '
            'the extension fails on them',
        snowflake_internal.advice('Give such a subscriber a publication without ALL SEQUENCES, and '
            'copy the sequences with setval(). Subscribers that have the extension need nothing.')
    FROM publications WHERE has_sequences
$$;
COMMENT ON FUNCTION doctor_publications IS
    'the doctor''s check for publications that include the extension''s objects';
