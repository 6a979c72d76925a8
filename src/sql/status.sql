-- Monitoring.

CREATE FUNCTION snowflake_status_rows(
    OUT layout text, OUT worker_id bigint, OUT worker_source text, OUT lease_state text,
    OUT lease_until timestamptz, OUT last_error text, OUT lead interval, OUT waits bigint,
    OUT clock_regressions bigint, OUT runs_out timestamptz
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION snowflake_status_rows IS 'the rows of snowflake_status';

CREATE VIEW snowflake_status AS SELECT * FROM snowflake_status_rows();
COMMENT ON VIEW snowflake_status IS 'this server''s worker id and lease, and each layout in use';

CREATE FUNCTION segment_status_rows(
    OUT relid oid, OUT file oid, OUT last_value bigint, OUT range_size bigint,
    OUT values_left bigint, OUT refills bigint, OUT stalls bigint
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION segment_status_rows IS 'the cache slots behind segment_status';

-- The joins leave out the slots of sequences that have been dropped or rewritten since.
CREATE VIEW segment_status AS
SELECT slot.relid::regclass AS seq,
    CASE WHEN a.seq IS NULL THEN 'local' ELSE array_to_string(a.servers, ', ') END AS source,
    a.key, slot.range_size, slot.values_left, slot.refills, slot.stalls,
    ((CASE WHEN s.seqincrement > 0 THEN slot.last_value::numeric - s.seqmin
        ELSE s.seqmax::numeric - slot.last_value END + 1)
        / (s.seqmax::numeric - s.seqmin + 1))::double precision AS used_share
FROM segment_status_rows() slot
JOIN pg_class c ON c.oid = slot.relid AND c.relfilenode = slot.file
JOIN pg_sequence s ON s.seqrelid = slot.relid
LEFT JOIN segment_attachment a ON a.seq::oid = slot.relid;
COMMENT ON VIEW segment_status IS 'each sequence of this database that is in the shared cache';

REVOKE ALL ON FUNCTION snowflake_status_rows, segment_status_rows FROM PUBLIC;
GRANT EXECUTE ON FUNCTION snowflake_status_rows, segment_status_rows TO pg_monitor;
GRANT SELECT ON snowflake_status, segment_status TO pg_monitor;

