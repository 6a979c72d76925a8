-- The status of the shared cache of sequences.

CREATE OR REPLACE FUNCTION @extschema@.segment_status_rows(
    OUT relid oid, OUT file oid, OUT last_value bigint, OUT range_size bigint,
    OUT values_left bigint, OUT refills bigint, OUT stalls bigint
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.segment_status_rows() IS 'the cache slots behind segment_status';

CREATE OR REPLACE FUNCTION segment_cache_usage(
    OUT entries bigint, OUT bytes bigint, OUT evictions bigint, OUT evicting boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_segment_cache_usage' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION segment_cache_usage IS 'the size of the whole server''s cache of sequences';

CREATE OR REPLACE FUNCTION segment_standbys() RETURNS integer
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_standbys' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION segment_standbys IS
    'how many standbys count towards pg_snowflake.min_standbys now';

CREATE OR REPLACE FUNCTION segment_waits(OUT relid oid, OUT pid integer) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_waits'
    LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION segment_waits IS
    'the backends of this database that wait for standbys';

CREATE OR REPLACE FUNCTION segment_stores(
    OUT relid oid, OUT place integer, OUT up boolean, OUT error text, OUT reached_at timestamptz,
    OUT warning text
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_stores'
    LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION segment_stores IS
    'what this server knows about each store of the attached sequences in the cache';

-- The joins leave out the slots of sequences that have been dropped or rewritten since. The planner
-- expects them to leave one row, and without OFFSET 0 would then read all stores for each slot.
CREATE OR REPLACE VIEW @extschema@.segment_status AS
SELECT slot.relid::regclass AS seq,
    CASE WHEN a.seq IS NULL THEN 'local' ELSE array_to_string(a.servers, ', ') END AS source,
    a.key, slot.range_size, slot.values_left, slot.refills, slot.stalls,
    ((CASE WHEN s.seqincrement > 0 THEN slot.last_value::numeric - s.seqmin
        ELSE s.seqmax::numeric - slot.last_value END + 1)
        / (s.seqmax::numeric - s.seqmin + 1))::double precision AS used_share,
    whole.entries AS cache_entries, whole.bytes AS cache_bytes, whole.evictions AS cache_evictions,
    whole.evicting AS cache_evicting, standbys, coalesce(slot.backends, 0) AS standby_waiters,
    slot.store_up, slot.store_error, slot.store_reached_at, slot.store_warning
FROM (
    SELECT * FROM @extschema@.segment_status_rows()
    LEFT JOIN (
        SELECT relid, count(pid) AS backends FROM segment_waits() GROUP BY relid
    ) waits USING (relid)
    LEFT JOIN (
        SELECT relid, array_agg(up ORDER BY place) AS store_up,
            array_agg(error ORDER BY place) AS store_error,
            array_agg(reached_at ORDER BY place) AS store_reached_at,
            array_agg(warning ORDER BY place) AS store_warning
        FROM segment_stores() GROUP BY relid
    ) stores USING (relid)
    OFFSET 0
) slot
CROSS JOIN segment_cache_usage() whole
CROSS JOIN segment_standbys() standbys
JOIN pg_class c ON c.oid = slot.relid AND c.relfilenode = slot.file
JOIN pg_sequence s ON s.seqrelid = slot.relid
LEFT JOIN snowflake_internal.segment_attachment a ON a.seq::oid = slot.relid;
COMMENT ON VIEW @extschema@.segment_status IS
    'each sequence of this database that is in the shared cache';
