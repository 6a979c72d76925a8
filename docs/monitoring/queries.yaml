# Queries for Prometheus's PostgreSQL exporter. operations.md, one folder up, has the set-up.
#
# A metric is named after its query and its column, as in pg_snowflake_layout_lead_seconds. A null
# becomes NaN, which sets off no alert. A query with "master: true" describes the whole server, so
# the exporter runs it only in the database that its connection string names.

# This query needs no privilege and no search_path, so it works when the others fail.
pg_snowflake_extension:
  query: |
    SELECT current_database() AS datname, 1 AS installed
    FROM pg_extension WHERE extname = 'pg_snowflake'
  metrics:
    - datname: {usage: LABEL}
    - installed: {usage: GAUGE, description: Always 1 in a database that has the extension}

pg_snowflake_server:
  master: true
  query: |
    SELECT lead_cause IS NOT NULL AS too_far_ahead,
        extract(epoch FROM lease_until - clock_timestamp()) AS lease_left_seconds,
        extract(epoch FROM current_setting('pg_snowflake.lease_window')::interval)
            AS lease_window_seconds,
        CASE WHEN lease_state <> 'standby' THEN store_up END AS coordinator_up,
        CASE WHEN lease_state <> 'standby' THEN store_warning IS NOT NULL END AS coordinator_warns
    FROM snowflake_status LIMIT 1
  metrics:
    - too_far_ahead:
        usage: GAUGE
        description: Whether IDs are further ahead of the clock than max_drift explains
    - lease_left_seconds:
        usage: GAUGE
        description: The time until the lease ends, negative once it has ended
    - lease_window_seconds: {usage: GAUGE, description: The setting lease_window}
    - coordinator_up:
        usage: GAUGE
        description: Whether the last request to the coordinator worked
    - coordinator_warns:
        usage: GAUGE
        description: Whether the coordinator is running out of space

pg_snowflake_layout:
  master: true
  query: |
    SELECT layout, worker_source,
        worker_id IS NULL AND worker_bits > 0 AND (
            NOT pg_is_in_recovery() OR current_setting('pg_snowflake.standby_ids')::boolean
        ) AS lacks_worker_id,
        extract(epoch FROM lead) AS lead_seconds,
        extract(epoch FROM now() - info.epoch) AS age_seconds,
        extract(epoch FROM info.runs_out - now()) AS time_left_seconds,
        waits AS waits_total, clock_regressions AS clock_regressions_total
    FROM snowflake_status, snowflake_layout_info(layout) info
  metrics:
    - layout: {usage: LABEL}
    - worker_source: {usage: LABEL}
    - lacks_worker_id:
        usage: GAUGE
        description: Whether the server should generate IDs but has no worker id that fits
    - lead_seconds: {usage: GAUGE, description: How far the last ID is ahead of the clock}
    - age_seconds: {usage: GAUGE, description: The time since the epoch of the layout}
    - time_left_seconds: {usage: GAUGE, description: The time until the layout runs out}
    - waits_total: {usage: COUNTER, description: How often a caller had to wait for the clock}
    - clock_regressions_total: {usage: COUNTER, description: How often the clock has gone back}

pg_snowflake_segments:
  query: |
    SELECT current_database() AS datname, count(*) AS cached,
        coalesce(sum(standby_waiters), 0) AS standby_waiters,
        coalesce(bool_or(cache_evicting), false) AS cache_evicting
    FROM segment_status
  metrics:
    - datname: {usage: LABEL}
    - cached: {usage: GAUGE, description: Sequences of this database that are in the cache}
    - standby_waiters: {usage: GAUGE, description: Connections that wait for standbys}
    - cache_evicting:
        usage: GAUGE
        description: Whether the cache was full and evicted a sequence in the last minute

# One row for each foreign server, however many sequences are attached to it.
pg_snowflake_store:
  query: |
    SELECT current_database() AS datname, store, bool_and(up) AS up,
        bool_or(warning IS NOT NULL) AS warns,
        sum(values_left) AS values_left, sum(stalls) AS stalls
    FROM segment_status JOIN segment_attachment USING (seq),
        unnest(servers, store_up, store_warning) stores (store, up, warning)
    GROUP BY store
  metrics:
    - datname: {usage: LABEL}
    - store: {usage: LABEL}
    - up: {usage: GAUGE, description: Whether the last request to the store worked}
    - warns: {usage: GAUGE, description: Whether the store is running out of space}
    - values_left: {usage: GAUGE, description: Cached values of the sequences that use the store}
    - stalls: {usage: GAUGE, description: How often a caller found too few of those values}

# snowflake_keys() visits every sequence, so the results of the last two queries are kept.
pg_snowflake_keys:
  cache_seconds: 300
  query: |
    SELECT current_database() AS datname,
        count(*) FILTER (WHERE worker_bits > 0) AS needing_worker_id,
        count(*) FILTER (WHERE worker_bits > 0 AND (
            current_setting('pg_snowflake.worker_id')::bigint >= 2 ^ worker_bits
            OR current_setting('pg_snowflake.machine_id')::bigint >= 2 ^ machine_bits
            OR current_setting('pg_snowflake.datacenter_id')::bigint
                >= coalesce(2 ^ datacenter_bits, 0))) AS not_fitting_worker_id,
        count(*) FILTER (WHERE bound
            AND current_setting('shared_preload_libraries') !~ 'pg_snowflake') AS not_served,
        (SELECT count(*) FROM pg_sequence WHERE seqincrement = 9223372036854775807
            AND seqrelid NOT IN (SELECT seq FROM segment_attachment)) AS not_attached
    FROM snowflake_keys() LEFT JOIN snowflake_layout_info(layout) ON true
  metrics:
    - datname: {usage: LABEL}
    - needing_worker_id: {usage: GAUGE, description: Keys whose layout has a worker field}
    - not_fitting_worker_id:
        usage: GAUGE
        description: Keys whose layout cannot hold the static worker id
    - not_served: {usage: GAUGE, description: Bound keys on a server that lacks preloading}
    - not_attached: {usage: GAUGE, description: Sequences that are parked but not attached}

# Only the fullest keys, since a database can have tens of thousands. A column whose default calls
# two generators has two rows, and two samples with the same labels would fail the whole scrape.
pg_snowflake_key:
  cache_seconds: 300
  query: |
    SELECT current_database() AS datname, coalesce(tbl || '.' || col, seq::text) AS key,
        limited_by, max(used_share) AS used_ratio
    FROM snowflake_keys() LEFT JOIN pg_sequence ON seqrelid = seq
    WHERE used_share IS NOT NULL AND (seqcycle AND limited_by LIKE 'sequence %') IS NOT TRUE
    GROUP BY key, limited_by ORDER BY used_ratio DESC, key LIMIT 20
  metrics:
    - datname: {usage: LABEL}
    - key: {usage: LABEL}
    - limited_by: {usage: LABEL}
    - used_ratio: {usage: GAUGE, description: How much of its narrowest limit the key has used}
