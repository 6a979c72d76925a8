-- The status of the Snowflake generator.

CREATE FUNCTION snowflake_internal.lead_status(
    OUT failover_covered boolean, OUT lead_cause text, OUT remedy text
) AS 'MODULE_PATHNAME', 'pg_snowflake_lead_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_internal.lead_status() IS
    'whether this server''s IDs are too far ahead for a failover, and why';

CREATE FUNCTION snowflake_internal.coordinator_status(
    OUT up boolean, OUT error text, OUT reached_at timestamptz, OUT warning text
) AS 'MODULE_PATHNAME', 'pg_snowflake_coordinator_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_internal.coordinator_status() IS
    'what this server knows about the coordinator, the store that holds its lease';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS
SELECT counter.*, whole.*,
    store.up AS store_up, store.reached_at AS store_reached_at, store.warning AS store_warning
FROM @extschema@.snowflake_status_rows() counter
CROSS JOIN snowflake_internal.lead_status() whole
CROSS JOIN snowflake_internal.coordinator_status() store;
COMMENT ON VIEW @extschema@.snowflake_status IS
    'this server''s worker id and lease, and each layout in use';
