-- Periods and time zones, as people type them.

CREATE OR REPLACE FUNCTION period_unit(period text) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_period_unit' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION period_unit IS 'the unit of date_trunc() that a period stands for, or null';

CREATE OR REPLACE FUNCTION time_zone(zone text) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_time_zone' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION time_zone IS
    'the text to put after AT TIME ZONE; raises an error for an unknown or ambiguous zone';
