-- The doctor's checks of this server: its settings, its worker id and its clock.

CREATE OR REPLACE FUNCTION server_status(
    OUT worker_source text, OUT lease_state text, OUT lease_until timestamptz, OUT last_error text
) BEGIN ATOMIC
    SELECT worker_source, lease_state, lease_until, last_error
    FROM @extschema@.snowflake_status_rows() LIMIT 1;
END;
COMMENT ON FUNCTION server_status IS 'what all rows of snowflake_status have in common';

CREATE OR REPLACE FUNCTION layout_facts(
    layout text, OUT worker_bits integer, OUT datacenter_bits integer, OUT machine_bits integer,
    OUT epoch timestamptz, OUT runs_out timestamptz
) IMMUTABLE PARALLEL SAFE BEGIN ATOMIC
    SELECT worker_bits, datacenter_bits, machine_bits, epoch, runs_out
    FROM @extschema@.snowflake_layout_info(to_layout(layout));
END;
COMMENT ON FUNCTION layout_facts IS 'calls snowflake_layout_info()';

CREATE OR REPLACE FUNCTION worker_in(layout @extschema@.snowflake_layout) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_worker_in' LANGUAGE C STRICT;
COMMENT ON FUNCTION worker_in IS 'this server''s worker id, if it has one that fits the layout';

CREATE OR REPLACE FUNCTION counter_layouts() RETURNS TABLE (layout text, has_issued boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_counter_layouts' LANGUAGE C ROWS 2;
COMMENT ON FUNCTION counter_layouts IS
    'the layouts that anyone has tried to draw from since the server started';

CREATE OR REPLACE FUNCTION libraries_in_files() RETURNS TABLE (library text, is_ours boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_libraries_in_files' LANGUAGE C ROWS 2;
COMMENT ON FUNCTION libraries_in_files IS
    'shared_preload_libraries, as the configuration files have it now';

CREATE OR REPLACE FUNCTION ceiling_status(
    database_ceiling timestamptz, OUT is_damaged boolean, OUT ceiling timestamptz,
    OUT usual_lead interval, OUT can_rewind boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_ceiling_status' LANGUAGE C STRICT;
COMMENT ON FUNCTION ceiling_status IS 'the state file, and how far this database''s IDs have got';

-- Unlike ceiling_time(), this works for pg_monitor where PUBLIC may not read the sequence.
CREATE OR REPLACE FUNCTION database_ceiling() RETURNS timestamptz
    RETURN (SELECT time_of_ceiling(last_value)
        FROM sequence_position('@extschema@.snowflake_ceiling'::regclass));
COMMENT ON FUNCTION database_ceiling IS 'the time in snowflake_ceiling, if the caller may know it';

CREATE OR REPLACE FUNCTION has_drawn_ids() RETURNS boolean
    RETURN database_ceiling() > '2000-01-01 00:00+00';
COMMENT ON FUNCTION has_drawn_ids IS 'whether this database has ever given a Snowflake ID';

CREATE OR REPLACE FUNCTION doctor_settings(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'error', 'setting fsync', 'is off: after a crash, IDs can repeat',
        snowflake_internal.setting_remedy('fsync', '{on}')
    WHERE NOT current_setting('fsync')::boolean
    UNION ALL
    SELECT 'warning', 'extension pg_snowflake',
        format('is not updated: this database has release %s, and the files are those of %s',
            installed_version, default_version),
        'ALTER EXTENSION pg_snowflake UPDATE; ' || snowflake_internal.advice(
            'Restart the server first, unless you have done so since the files were installed.')
    FROM pg_available_extensions
    WHERE name = 'pg_snowflake' AND installed_version <> default_version
$$;
COMMENT ON FUNCTION doctor_settings IS 'the doctor''s check of fsync and of the release';

-- A list on the command line overrides the files, and is taken to come again.
CREATE OR REPLACE FUNCTION doctor_preloading(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH needs (reason) AS (
        SELECT 'this database has bound sequences' FROM pg_seclabel WHERE provider = 'pg_snowflake'
        UNION ALL
        SELECT 'this server leases its worker id' FROM snowflake_internal.server_status()
        WHERE lease_state IS NOT NULL
        UNION ALL
        SELECT 'pg_snowflake.bind_new is set'
        WHERE current_setting('pg_snowflake.bind_new') <> 'off'
        UNION ALL
        SELECT 'a default of a Citus table calls it'
        WHERE snowflake_internal.has_citus_generators()
        LIMIT 1
    ), restart AS (
        SELECT coalesce(array_agg(library), '{}') AS libraries,
            count(*) FILTER (WHERE is_ours) > 0 AS will_preload
        FROM snowflake_internal.libraries_in_files()
    )
    SELECT CASE WHEN is_preloaded THEN 'warning' ELSE 'error' END,
        'setting shared_preload_libraries',
        CASE WHEN is_preloaded THEN 'will lack pg_snowflake after a restart: '
            ELSE 'lacks pg_snowflake: ' END || 'it must be preloaded, because ' || reason,
        CASE WHEN will_preload THEN snowflake_internal.advice('Restart the server.')
            ELSE snowflake_internal.setting_remedy('shared_preload_libraries',
                libraries || 'pg_snowflake'::text,
                CASE WHEN NOT is_preloaded THEN 'Then restart the server.' END) END
    FROM needs, restart, snowflake_internal.is_preloaded()
    WHERE NOT is_preloaded OR NOT will_preload AND NOT EXISTS (
        SELECT FROM pg_settings WHERE name = 'shared_preload_libraries' AND source = 'command line')
$$;
COMMENT ON FUNCTION doctor_preloading IS
    'the doctor''s check that the library is preloaded where it must be, now and after a restart';

-- A failed draw in a layout that nothing else uses may be somebody's experiment, so it counts only
-- as a sign that the server needs an id. A standby needs one when it is promoted.
CREATE OR REPLACE FUNCTION doctor_worker_id(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH server AS (
        SELECT *, worker_source NOT IN ('unset', 'conflict', 'coordinator') AS is_static,
            current_setting('pg_snowflake.datacenter_id') <> '-1' AS has_datacenter,
            current_setting('pg_snowflake.machine_id') <> '-1' AS has_machine,
            CASE WHEN pg_is_in_recovery()
                AND NOT current_setting('pg_snowflake.standby_ids')::boolean
                THEN 'warning' ELSE 'error' END AS urgency,
            substring(current_setting('pg_snowflake.worker_pool') FROM '([0-9]+)[^0-9]*$')::bigint
                AS pool_end,
            'Take an id that no other server has.' AS caution,
            CASE WHEN pg_is_in_recovery() THEN ' (a standby needs an id once it is promoted)'
                ELSE '' END AS for_standby
        FROM snowflake_internal.server_status()
    ), used AS (
        SELECT *, snowflake_internal.worker_in(snowflake_internal.to_layout(layout)) AS worker
        FROM unnest(layouts) layout, snowflake_internal.layout_facts(layout) WHERE worker_bits > 0
    ), narrowest AS (
        SELECT (2 ^ min(worker_bits) - 1)::bigint AS last_id FROM used
    )
    SELECT urgency, 'server',
        'has no worker id: ' || CASE WHEN has_datacenter OR has_machine
            THEN 'only one of pg_snowflake.datacenter_id and pg_snowflake.machine_id is set'
            ELSE 'pg_snowflake.worker_id is not set' END || for_standby,
        snowflake_internal.setting_remedy('pg_snowflake.' || CASE WHEN has_datacenter
            THEN 'machine_id' WHEN has_machine THEN 'datacenter_id' ELSE 'worker_id' END,
            '{1}', caution)
    FROM server
    WHERE worker_source = 'unset' AND (EXISTS (TABLE used)
        OR snowflake_internal.has_drawn_ids() AND EXISTS (
            SELECT FROM snowflake_internal.counter_layouts(),
                snowflake_internal.layout_facts(layout)
            WHERE worker_bits > 0))
    UNION ALL
    SELECT urgency, 'server',
        'has no worker id: its settings give it in two ways, or one of them is invalid'
            || for_standby,
        snowflake_internal.advice('Keep one of pg_snowflake.worker_id, pg_snowflake.machine_id and '
            'pg_snowflake.coordinator, and reload the configuration. Write an id with no leading '
            'zero, and pg_snowflake.datacenter_id only beside one of the last two.')
    FROM server WHERE worker_source = 'conflict'
    UNION ALL
    SELECT 'error', 'server',
        'has no worker id: pg_snowflake.standby_ids is on, and a standby can make IDs only with a '
            'leased one',
        snowflake_internal.setting_remedy('pg_snowflake.standby_ids', '{off}',
            'Or set pg_snowflake.coordinator in place of the static id.')
    FROM server
    WHERE pg_is_in_recovery() AND urgency = 'error' AND is_static
    UNION ALL
    SELECT urgency, 'layout ' || layout,
        format('has no room for the worker id: it has %s worker bits%s', worker_bits,
            CASE WHEN has_datacenter
                THEN format(', %s of them for the datacenter', coalesce(datacenter_bits, 0))
                ELSE format(', which hold ids 0 to %s', (1::bigint << worker_bits) - 1) END),
        CASE WHEN has_datacenter THEN snowflake_internal.advice(format(
                'Reset pg_snowflake.datacenter_id and pg_snowflake.machine_id, and give this '
                'server a whole worker id from 0 to %s.', last_id))
            WHEN worker_source = 'coordinator' THEN snowflake_internal.setting_remedy(
                'pg_snowflake.worker_pool', ARRAY['0-' || last_id], 'Leave out all static ids.')
            ELSE snowflake_internal.setting_remedy('pg_snowflake.worker_id', '{1}', caution) END
    FROM server, used, narrowest
    WHERE worker IS NULL AND (is_static OR lease_state IN ('held', 'renewing'))
    UNION ALL
    SELECT 'warning', 'setting pg_snowflake.worker_pool',
        format('has ids that a layout has no room for: only 0 to %s fit, and a later lease may '
            'take another', last_id),
        snowflake_internal.setting_remedy('pg_snowflake.worker_pool', ARRAY['0-' || last_id],
            'Leave out all static ids.')
    FROM server, narrowest
    WHERE worker_source = 'coordinator' AND NOT has_datacenter AND pool_end > last_id
$$;
COMMENT ON FUNCTION doctor_worker_id IS
    'the doctor''s check that the server has a worker id for every layout in use';

CREATE OR REPLACE FUNCTION doctor_layouts(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN now() BETWEEN epoch AND runs_out THEN 'warning' ELSE 'error' END,
        'layout ' || layout,
        CASE WHEN epoch > now() THEN format('has not begun: its epoch is %s', epoch)
            ELSE format('runs out: its time ends at %s', runs_out) END,
        snowflake_internal.advice(
            'If the clock is right, move to another layout, whose IDs are above the existing keys.')
    FROM unnest(layouts) layout, snowflake_internal.layout_facts(layout)
    WHERE epoch > now() OR runs_out < now() + interval '2 years'
$$;
COMMENT ON FUNCTION doctor_layouts IS 'the doctor''s check that each layout in use has time left';

-- The minute covers the leads of a few takeovers, which pass by themselves.
CREATE OR REPLACE FUNCTION doctor_clock(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    WITH status AS (
        SELECT * FROM snowflake_internal.ceiling_status(snowflake_internal.database_ceiling())
    )
    SELECT CASE current_setting('pg_snowflake.on_clock_regression')
            WHEN 'continue' THEN 'warning' ELSE 'error' END,
        'server', format('is ahead of the clock: its IDs have reached %s, which is further than a '
            'restart or a failover explains', ceiling),
        CASE WHEN can_rewind THEN format('SELECT %s; %s',
                snowflake_internal.own_call('snowflake_rewind'), snowflake_internal.advice(
                    'Only if the clock is right, and nobody has advanced the IDs on purpose.'))
            ELSE snowflake_internal.advice('If the clock is wrong, correct it. Otherwise wait '
                'for it to catch up. The IDs stay unique.') END
    FROM status WHERE ceiling > clock_timestamp() + usual_lead + interval '1 minute'
    UNION ALL
    SELECT 'warning', 'file pg_snowflake.state',
        'is damaged: it cannot be read, so after a start only the clock and each database''s '
            'ceiling keep IDs from repeating',
        format('SELECT %s; %s',
            snowflake_internal.own_call('snowflake_id', coalesce(layouts[1], 'default')),
            snowflake_internal.advice('Check the clock and the disk first. Making an ID writes '
                'the file anew.'))
    FROM status WHERE is_damaged
$$;
COMMENT ON FUNCTION doctor_clock IS 'the doctor''s check of the server''s ceiling';
