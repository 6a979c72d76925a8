CREATE SEQUENCE @extschema@.segment_shared;
GRANT USAGE, SELECT ON @extschema@.segment_shared TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('@extschema@.segment_shared', '');
