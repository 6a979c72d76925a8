-- The update leaves this out, since it would make the users' own grants count as the extension's.
GRANT SELECT ON @extschema@.snowflake_status, @extschema@.segment_status TO pg_monitor;

