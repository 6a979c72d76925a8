-- Partitions, part 1: the calendar, and which IDs belong to each of its periods.

CREATE TYPE snowflake_internal.partition_span AS (label text, ids int8range);
COMMENT ON TYPE snowflake_internal.partition_span IS 'a period''s name, and some or all of its IDs';

CREATE FUNCTION snowflake_internal.partition_label_format(period text) RETURNS text
    IMMUTABLE PARALLEL SAFE
    RETURN CASE period
        WHEN 'hour' THEN 'YYYY_MM_DD_HH24'
        WHEN 'day' THEN 'YYYY_MM_DD'
        WHEN 'week' THEN 'IYYY"w"IW'
        WHEN 'month' THEN 'YYYY_MM'
        WHEN 'year' THEN 'YYYY'
    END;
COMMENT ON FUNCTION snowflake_internal.partition_label_format(text) IS
    'how to_char() names a period, or NULL for an unknown kind of period';

-- A period begins when the zone's clocks first show it. PostgreSQL reads a local time that occurs
-- twice as the later moment, so the query also converts the second before, and adds a second. A
-- period that the clocks skip would begin together with the next one, and is left out. The query
-- makes `spare` more periods than it needs, to have enough without those.
--
-- The layout's last period gets no upper bound, since that bound may not fit a bigint.
CREATE FUNCTION snowflake_internal.partition_periods(
    moment timestamptz, period text, ahead integer, zone text, layout text
) RETURNS SETOF snowflake_internal.partition_span
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH starts AS (
        SELECT max(local) AS local, least(local AT TIME ZONE zone,
            (local - interval '1s') AT TIME ZONE zone + interval '1s') AS begins
        FROM (VALUES (30)) margin (spare), generate_series(-spare, ahead + spare) n,
            LATERAL (SELECT date_trunc(period, moment AT TIME ZONE zone)
                + n * ('1 ' || period)::interval) calendar (local)
        GROUP BY begins
    ), periods AS (
        SELECT *, lead(begins) OVER (ORDER BY begins) AS ends FROM starts
    ), wanted AS (
        SELECT local, snowflake_internal.min_id(begins, layout) AS low,
            snowflake_internal.min_id(ends, layout) AS high
        FROM periods WHERE ends > moment ORDER BY begins LIMIT ahead + 1
    )
    SELECT to_char(local, snowflake_internal.partition_label_format(period)),
        int8range(low, nullif(high, snowflake_internal.max_id('infinity'::timestamptz, layout)))
    FROM wanted WHERE low < high ORDER BY low
$$;
COMMENT ON FUNCTION snowflake_internal.partition_periods(timestamptz, text, integer, text, text) IS
    'the period of a moment and those ahead of it, except any in which a layout has no IDs';
