-- Monitoring.

CREATE FUNCTION snowflake_status_rows(
    OUT layout text, OUT worker_id bigint, OUT worker_source text, OUT lease_state text,
    OUT lease_until timestamptz, OUT last_error text, OUT lead interval, OUT waits bigint,
    OUT clock_regressions bigint, OUT runs_out timestamptz
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION snowflake_status_rows() IS 'the rows of snowflake_status';

CREATE FUNCTION segment_status_rows(
    OUT relid oid, OUT file oid, OUT last_value bigint, OUT range_size bigint,
    OUT values_left bigint, OUT refills bigint, OUT stalls bigint
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION segment_status_rows() IS 'the cache slots behind segment_status';

REVOKE ALL ON FUNCTION snowflake_status_rows(), segment_status_rows() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION snowflake_status_rows(), segment_status_rows() TO pg_monitor;

