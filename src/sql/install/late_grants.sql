-- Only the install script has this GRANT. In the update, it would record the grants that users have
-- made on these views as the extension's own, and dumps would then leave them out.
GRANT SELECT ON @extschema@.snowflake_status, @extschema@.segment_status TO pg_monitor;

