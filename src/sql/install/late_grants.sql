-- The update leaves this out, since it would make the users' own grants count as the extension's.
GRANT SELECT ON @extschema@.segment_status TO pg_monitor;

