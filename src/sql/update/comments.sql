-- The comments in install/ that differ from those of release 1.0.

COMMENT ON FUNCTION @extschema@.snowflake_rewind() IS
    'brings IDs that are far ahead back to the clock; the IDs that were ahead can recur later';
COMMENT ON FUNCTION @extschema@.segment_repark(regclass) IS
    'parks an attached sequence again after RESTART, so that native nextval() fails on it';

