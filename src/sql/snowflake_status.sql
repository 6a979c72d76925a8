-- The status of the Snowflake generator.

CREATE FUNCTION snowflake_internal.lead_status(
    OUT failover_covered boolean, OUT lead_cause text, OUT remedy text
) AS 'MODULE_PATHNAME', 'pg_snowflake_lead_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_internal.lead_status() IS
    'whether this server''s IDs are too far ahead for a failover, and why';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS
SELECT counter.*, whole.*
FROM @extschema@.snowflake_status_rows() counter
CROSS JOIN snowflake_internal.lead_status() whole;
COMMENT ON VIEW @extschema@.snowflake_status IS
    'this server''s worker id and lease, and each layout in use';
