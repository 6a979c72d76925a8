-- Partitions, part 5: the function that users call.

CREATE FUNCTION snowflake_internal.partition_check_arguments(
    period text, ahead integer, keep interval, zone text
) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_internal.partition_label_format(period) IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown period "%s"', period),
            HINT = 'The periods are hour, day, week, month and year.';
    ELSIF ahead NOT BETWEEN 0 AND 1000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ahead must be between 0 and 1000',
            HINT = 'It counts the periods after the current one.';
    ELSIF keep NOT BETWEEN interval '0' AND interval '1000 years' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'keep must be between 0 and 1000 years',
            HINT = 'Leave it null to keep every partition.';
    END IF;

    BEGIN
        PERFORM now() AT TIME ZONE zone;
    EXCEPTION WHEN invalid_parameter_value THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown time zone "%s"', zone),
            HINT = 'Use a name from pg_timezone_names, such as Europe/Paris.';
    END;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_check_arguments(text, integer, interval, text) IS
    'refuses an argument of snowflake_partition() that is out of bounds';

-- snowflake_partition() makes this check even when it has nothing to do, so that a scheduled job
-- that could never work fails on its first run.
CREATE FUNCTION snowflake_internal.partition_check_transaction() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot change partitions on a standby',
            HINT = 'Call the function on the primary, or with dry_run => true.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot change partitions in a read-only transaction',
            HINT = 'Use BEGIN READ WRITE, or call the function with dry_run => true.';
    END IF;
    PERFORM snowflake_internal.require_read_committed(
        'change partitions'::text, 'partitions'::text);
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_check_transaction() IS
    'refuses a transaction that cannot change partitions, or cannot see the latest ones';

-- The function plans with no lock, and takes one only if there is work. That lock keeps out other
-- callers, but no reader or writer. During the wait for it, another caller can do the work or the
-- table can be renamed. So the function plans again, until the new plan needs the lock that it
-- holds.
--
-- Detaching comes before attaching, because it waits for every query on the table. Attaching locks
-- the default partition and the referenced tables. If we held those locks during that wait, a
-- transaction that needs one of them would deadlock with us.
CREATE FUNCTION @extschema@.snowflake_partition(
    tbl regclass, period text DEFAULT 'month', ahead integer DEFAULT 3, keep interval DEFAULT NULL,
    zone text DEFAULT 'UTC', dry_run boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET jit = off
AS $$
DECLARE
    blanks CONSTANT text := E' \t\r\n';
    col name;
    layout text;
    moment timestamptz;
    periods snowflake_internal.partition_span[];
    gaps snowflake_internal.partition_span[];
    expired regclass[];
    needed text;
    taken text;
    statement text;
BEGIN
    PERFORM snowflake_internal.refuse_nulls('{tbl, period, ahead, zone, dry_run}'::text[],
        ARRAY[tbl IS NULL, period IS NULL, ahead IS NULL, zone IS NULL, dry_run IS NULL]);
    period := lower(btrim(period, blanks) COLLATE "C");
    zone := btrim(zone, blanks);
    PERFORM snowflake_internal.partition_check_arguments(period, ahead, keep, zone);
    IF NOT dry_run THEN
        PERFORM snowflake_internal.partition_check_transaction();
    END IF;

    LOOP
        col := snowflake_internal.partition_column(tbl);
        layout := snowflake_internal.partition_layout(tbl, col);
        moment := clock_timestamp();
        periods := ARRAY(
            SELECT snowflake_internal.partition_periods(moment, period, ahead, zone, layout));
        IF periods = '{}' THEN
            RAISE datetime_field_overflow USING
                MESSAGE = format('layout "%s" has no IDs in this %s or the next %s',
                    layout, period, ahead),
                HINT = 'snowflake_layout_info() shows its epoch, and when it runs out.';
        END IF;
        gaps := ARRAY(SELECT snowflake_internal.partition_gaps(
            tbl, periods, snowflake_internal.min_id(moment, layout)));
        -- An interval of mixed signs can count as positive, and still lead into the future.
        expired := ARRAY(
            SELECT part FROM snowflake_internal.range_partitions(tbl)
            WHERE is_managed AND NOT is_detaching AND keep IS NOT NULL
                AND upper(ids) <= snowflake_internal.min_id(least(moment - keep, moment), layout)
            ORDER BY ids);

        needed := CASE WHEN gaps <> '{}' OR expired <> '{}'
            THEN format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl) END;
        EXIT WHEN dry_run OR needed IS NULL;
        PERFORM snowflake_internal.hold_schema_name(relnamespace)
            FROM pg_class WHERE oid = ANY ((expired || tbl)::oid[]);
        EXIT WHEN needed = taken;
        EXECUTE needed;
        taken := needed;
    END LOOP;

    PERFORM snowflake_internal.refuse_if_blocked(format('cannot add partitions to table %s', tbl),
        ARRAY(
            SELECT snowflake_internal.partition_overlap_blockers(tbl, periods, gaps)
            UNION ALL
            SELECT snowflake_internal.partition_default_blockers(tbl, col, gaps)));
    PERFORM snowflake_internal.partition_report_covered(tbl, periods);

    RETURN QUERY SELECT needed WHERE needed IS NOT NULL;
    FOREACH statement IN ARRAY
        ARRAY(SELECT snowflake_internal.partition_detach_statements(tbl, expired))
        || ARRAY(SELECT snowflake_internal.partition_create_statements(tbl, gaps))
    LOOP
        IF NOT dry_run THEN
            EXECUTE statement;
        END IF;
        RETURN NEXT statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_partition(
    regclass, text, integer, interval, text, boolean
) IS 'makes the coming partitions of a table with a Snowflake key, and returns the statements';
