-- The doctor's checks of the lease and of the stores.

-- For the lease store, `server` is NULL. A fault is 'down' or 'refused'. Empty texts mean "none".
CREATE OR REPLACE FUNCTION store_reports() RETURNS TABLE (
    server text, url text, has_password boolean, allows_unsafe boolean, fault text,
    since_failure interval, error text, hint text, warning text
) AS 'MODULE_PATHNAME', 'pg_snowflake_store_reports' LANGUAGE C ROWS 5;
COMMENT ON FUNCTION store_reports IS
    'what this server knows of its lease store, and of each store of each attached sequence';

CREATE OR REPLACE FUNCTION passwords_in_files() RETURNS TABLE (file text, line integer)
    AS 'MODULE_PATHNAME', 'pg_snowflake_passwords_in_files' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION passwords_in_files IS
    'the lines of the configuration that give pg_snowflake.coordinator a password';

-- Whether a PostgreSQL store gets its password in the clear is that store's choice.
CREATE OR REPLACE FUNCTION is_unencrypted(url text) RETURNS boolean IMMUTABLE PARALLEL SAFE
    RETURN url ~* '^ *(redis|etcd|zookeeper|zk)://' AND url !~*
        '://([^/]*@)?( *(localhost|127[.]0[.]0[.]1|[[]::1[]])(:[0-9]+)? *,?)+(/|$)';
COMMENT ON FUNCTION is_unencrypted IS
    'whether a password for the store would leave this machine in the clear';

-- A lease is renewed when half of its window is left.
CREATE OR REPLACE FUNCTION doctor_lease(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN is_ending THEN 'error' ELSE 'warning' END, 'server',
        CASE WHEN lease_state = 'acquiring' THEN 'has no worker id: it has yet to get a lease'
            WHEN is_ending THEN 'has a lease that is ending: it has not been renewed, and '
                'Snowflake IDs stop when it ends'
            ELSE 'has a lease that is not held: the last renewal has failed' END ||
        coalesce(' (' || last_error || ')', ''),
        snowflake_internal.advice(CASE
            WHEN last_error IS NULL THEN 'If this lasts, look in the server log. The lease worker '
                'needs a place within max_worker_processes.'
            WHEN fault IS NULL THEN 'Add ids to pg_snowflake.worker_pool, and reload the '
                'configuration.'
            ELSE 'Mend the lease store that pg_snowflake.coordinator names. The lease comes back '
                'by itself. A longer pg_snowflake.lease_window leaves more time to act.' END)
    FROM snowflake_internal.server_status()
    JOIN snowflake_internal.store_reports() ON server IS NULL,
    LATERAL (SELECT (lease_until > clock_timestamp()
        + current_setting('pg_snowflake.lease_window')::interval / 4) IS NOT TRUE) l (is_ending)
    WHERE lease_state IN ('acquiring', 'renewing', 'expired')
    UNION ALL
    SELECT 'error', 'setting pg_snowflake.coordinator',
        format('has a password: line %s of %s is refused, and other roles may have read it',
            line, file),
        snowflake_internal.advice('Take the password out of that line, and change it in the store. '
            'Put the new one into the file that pg_snowflake.coordinator_password_file names.')
    FROM snowflake_internal.passwords_in_files()
$$;
COMMENT ON FUNCTION doctor_lease IS 'the doctor''s check of the lease and its settings';

-- A server does not try the stores of an idle sequence, so an old failure says little.
CREATE OR REPLACE FUNCTION doctor_stores(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT severity, coalesce('store ' || quote_ident(server), 'coordinator'), problem,
        remedy
    FROM snowflake_internal.store_reports(), LATERAL (
        SELECT 'error', CASE fault WHEN 'down' THEN 'is down: ' ELSE 'is refused: ' END || error,
            snowflake_internal.advice(concat_ws(' ',
                coalesce(nullif(hint, ''), 'Mend the store, or its URL.'),
                CASE fault WHEN 'down' THEN 'This row stays until a request to the store succeeds, '
                    'or for 15 minutes after the last one failed.' END))
        WHERE fault = 'refused' OR fault = 'down' AND since_failure < interval '15 minutes'
        UNION ALL
        SELECT 'warning', 'is filling up: it takes no writes once it is full',
            snowflake_internal.advice(warning)
        WHERE warning <> ''
        UNION ALL
        SELECT 'warning', 'may be unsafe: allow_unsafe has turned off the checks that it cannot '
                'lose a write, which would repeat values',
            CASE WHEN server IS NULL THEN snowflake_internal.setting_remedy(
                    'pg_snowflake.coordinator_allow_unsafe', '{off}', caution)
                ELSE format('ALTER SERVER %I OPTIONS (DROP allow_unsafe); %s', server,
                    snowflake_internal.advice(caution)) END
        FROM text('Make the store safe first, or it will be refused.') caution WHERE allows_unsafe
        UNION ALL
        SELECT 'warning', 'gets its password in the clear: its URL asks for no TLS',
            CASE WHEN server IS NULL THEN snowflake_internal.setting_remedy(
                    'pg_snowflake.coordinator', ARRAY[tls_url], caution)
                ELSE format('ALTER SERVER %I OPTIONS (SET url %L); %s', server, tls_url,
                    snowflake_internal.advice(caution)) END
        FROM text('Turn on TLS in the store first, and give the port that has it.') caution,
            regexp_replace(regexp_replace(url, '^ *zk:', 'zookeeper:', 'i'), '://', 's://') tls_url
        WHERE has_password AND snowflake_internal.is_unencrypted(url)
    ) findings (severity, problem, remedy)
    UNION ALL
    SELECT 'error', 'sequence ' || seq,
        format('has a store that has lost its record: %I no longer knows key "%s"',
            servers[place + 1], key),
        snowflake_internal.advice('Stop the writers on all servers. On each, call setval() with '
            'the highest last_value that the sequence has on any, and only then segment_attach() '
            'again. See "A store that has lost data" in the manual.')
    FROM snowflake_internal.segment_stores()
    JOIN snowflake_internal.segment_attachment ON seq = relid
    WHERE NOT up AND servers[place + 1] NOT IN (
        SELECT server FROM snowflake_internal.store_reports() WHERE server || fault IS NOT NULL)
    UNION ALL
    SELECT 'error', 'sequence ' || seqrelid::regclass,
        'has lost its attachment: nothing says which stores give its values, as after the restore '
            'of a partial dump, so it gives none',
        snowflake_internal.advice(format('Call segment_attach() with the key, servers and stripe '
            'that it had. If it is to be local, run: SELECT %s;',
            snowflake_internal.own_call('segment_detach', seqrelid::regclass::text, 'false')))
    FROM pg_sequence
    WHERE seqincrement = 9223372036854775807 AND NOT seqcycle
        AND seqrelid NOT IN (SELECT seq FROM snowflake_internal.segment_attachment)
$$;
COMMENT ON FUNCTION doctor_stores IS 'the doctor''s check of the stores and the attachments';
