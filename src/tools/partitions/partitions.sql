-- snowflake_partition(): the calendar, the partitions that a table lacks, what stands in the way of
-- those, and the statements that make them.

CREATE OR REPLACE FUNCTION partition_label_format(period text) RETURNS text
    IMMUTABLE PARALLEL SAFE
    RETURN CASE period
        WHEN 'hour' THEN 'YYYY_MM_DD_HH24'
        WHEN 'day' THEN 'YYYY_MM_DD'
        WHEN 'week' THEN 'IYYY"w"IW'
        WHEN 'month' THEN 'YYYY_MM'
        WHEN 'year' THEN 'YYYY'
    END;
COMMENT ON FUNCTION partition_label_format IS
    'how to_char() names a period, or NULL for an unknown kind of period';

-- A period begins when the zone's clocks first show it. PostgreSQL reads a local time that occurs
-- twice as the later moment, so the query also converts the second before, and adds a second. A
-- period that the clocks skip would begin together with the next one, and is left out. The query
-- makes `spare` more periods than it needs, to have enough without those. An hour that the clocks
-- repeat is one period, with both rounds.
--
-- The layout's last period gets no upper bound, since that bound may not fit a bigint.
CREATE OR REPLACE FUNCTION partition_periods(
    moment timestamptz, period text, ahead integer, zone text, layout text
) RETURNS SETOF partition_span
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
COMMENT ON FUNCTION partition_periods IS
    'the period of a moment and those ahead of it, except any in which a layout has no IDs';

CREATE OR REPLACE FUNCTION partition_column(tbl regclass) RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    key pg_attribute := (
        SELECT a FROM pg_partitioned_table
        JOIN pg_attribute a ON attrelid = partrelid AND attnum = partattrs[0]
        WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1);
BEGIN
    PERFORM snowflake_internal.require_table(tbl);
    IF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', tbl),
            HINT = format('Call the function as role %s.', relation.relowner::regrole);
    ELSIF relation.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is temporary', tbl);
    ELSIF relation.relkind = 'r' AND relation.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is a partition', tbl),
            HINT = format('Name its parent, table %s.',
                (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = tbl));
    ELSIF snowflake_internal.is_hypertable(tbl) THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is a hypertable', tbl),
            HINT = 'TimescaleDB makes its chunks. To drop old ones, call add_retention_policy().';
    ELSIF key.attnum IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is not partitioned by a range of one column', tbl),
            HINT = 'Create the table with PARTITION BY RANGE and the column of its Snowflake IDs.';
    ELSIF snowflake_internal.base_type(key.atttypid::regtype) <> 'int8'::regtype THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('partition key %s.%I has type %s', tbl, key.attname,
                key.atttypid::regtype),
            HINT = 'Partition the table by a bigint column that holds Snowflake IDs.';
    END IF;
    RETURN key.attname;
END
$$;
COMMENT ON FUNCTION partition_column IS
    'the partition key; refuses a table that is not the caller''s, or not in ranges of one bigint';

-- A table that is itself a partition also gets rows whose keys its ancestors generate.
CREATE OR REPLACE FUNCTION partition_layout(tbl regclass, col name) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    layouts text[] := ARRAY(
        WITH keys AS (
            SELECT fed.tbl, fed.col, (snowflake_internal.binding(seq)).layout
            FROM pg_partition_ancestors(partition_layout.tbl) ancestor,
                snowflake_internal.column_sequences(ancestor, partition_layout.col),
                snowflake_internal.fed_columns(seq) fed
            UNION ALL
            SELECT calls.tbl, calls.col, layout FROM snowflake_internal.generator_calls() calls
        )
        SELECT DISTINCT snowflake_internal.to_layout(layout)::text COLLATE "C" FROM keys
        WHERE keys.tbl IN (SELECT pg_partition_ancestors(partition_layout.tbl))
            AND keys.col = partition_layout.col AND layout IS NOT NULL
        ORDER BY 1);
BEGIN
    IF layouts = '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column %s.%I has no known Snowflake layout', tbl, col),
            DETAIL = 'The layout comes from a sequence that is bound to one, or from a default '
                'that calls a Snowflake generator with a constant layout.',
            HINT = 'Call snowflake_bind() on the column''s sequence. If the application or a '
                'trigger supplies the IDs, set the default to snowflake_id() with their layout.';
    ELSIF cardinality(layouts) > 1 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column %s.%I has more than one Snowflake layout', tbl, col),
            DETAIL = format('It gets IDs of layouts "%s".', array_to_string(layouts, '" and "')),
            HINT = 'Keep to one layout in the column, in the table''s ancestors too.';
    END IF;
    RETURN layouts[1];
END
$$;
COMMENT ON FUNCTION partition_layout IS
    'the layout of a partition key; refuses a column that has none, or several';

-- A gap is only a part of its period if the table had another period or zone before, or if the
-- zone's rules have changed. A gap that lies wholly in the past is not returned, since it may be
-- that of a partition which `keep` has detached.
CREATE OR REPLACE FUNCTION partition_gaps(tbl regclass, periods partition_span[], current_id bigint)
    RETURNS SETOF partition_span
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT label, gap
    FROM unnest(periods) period, unnest(multirange(period.ids) - (
        SELECT coalesce(range_agg(ids), '{}') FROM snowflake_internal.range_partitions(tbl))) gap
    WHERE gap && int8range(current_id, NULL)
    ORDER BY gap
$$;
COMMENT ON FUNCTION partition_gaps IS 'the parts of some periods that have no partition';

CREATE OR REPLACE FUNCTION partition_bounds(ids int8range) RETURNS text STABLE
    RETURN format('FROM (%s) TO (%s)', coalesce(lower(ids)::text, 'MINVALUE'),
        coalesce(upper(ids)::text, 'MAXVALUE'));
COMMENT ON FUNCTION partition_bounds IS 'a range of IDs as FOR VALUES spells it';

-- The query reads through the parent, because a partition may have another owner.
CREATE OR REPLACE FUNCTION holds_ids(tbl regclass, col name, ids int8range) RETURNS boolean
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    has_rows boolean;
BEGIN
    EXECUTE format('SELECT true FROM %s WHERE %I BETWEEN $1 AND $2 LIMIT 1', tbl, col)
        INTO has_rows USING coalesce(lower(ids), -9223372036854775807 - 1),
            coalesce(upper(ids) - 1, 9223372036854775807);
    RETURN has_rows IS TRUE;
END
$$;
COMMENT ON FUNCTION holds_ids IS 'whether a table has a row in a range of IDs';

-- Each row is a blocker and its remedy, in sentences.
CREATE OR REPLACE FUNCTION partition_blockers(
    tbl regclass, col name, periods partition_span[], gaps partition_span[]
) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    default_part regclass := (SELECT partdefid FROM pg_partitioned_table WHERE partrelid = tbl);
    gap snowflake_internal.partition_span;
BEGIN
    RETURN QUERY SELECT format('Hand-made partition %s overlaps a part of period %s. Detach it, or '
        'add a partition FOR VALUES %s.', part, label, snowflake_internal.partition_bounds(g.ids))
    FROM unnest(periods) period JOIN unnest(gaps) g USING (label)
    JOIN snowflake_internal.range_partitions(tbl) existing ON existing.ids && period.ids
    WHERE NOT is_managed;

    -- ATTACH PARTITION still finds a row that arrives later, and all rows under row security.
    FOREACH gap IN ARRAY gaps LOOP
        EXIT WHEN default_part = 0 OR row_security_active(tbl);
        IF snowflake_internal.holds_ids(tbl, col, gap.ids) THEN
            RETURN NEXT format('Default partition %s holds rows of period %s, with IDs %s. Detach '
                'it, and insert its rows again once the period has a partition.',
                default_part, gap.label, snowflake_internal.partition_bounds(gap.ids));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_blockers IS 'what keeps the gaps from getting their partitions';

-- A hand-made partition that covers a period is no blocker, since every row has a place. But one
-- that reaches MAXVALUE keeps snowflake_partition() from ever making a partition, and without the
-- notice nobody would know.
CREATE OR REPLACE FUNCTION partition_report_covered(tbl regclass, periods partition_span[])
    RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    covered record;
BEGIN
    FOR covered IN
        SELECT part, existing.ids, min(label COLLATE "C") AS label
        FROM snowflake_internal.range_partitions(tbl) existing
        JOIN unnest(periods) period ON existing.ids && period.ids AND existing.ids <> period.ids
        WHERE NOT is_managed GROUP BY part, existing.ids ORDER BY existing.ids
    LOOP
        RAISE NOTICE 'hand-made partition % overlaps period %', covered.part, covered.label USING
            DETAIL = format('It is left alone, and takes the IDs %s.',
                snowflake_internal.partition_bounds(covered.ids)),
            HINT = 'To give each period a partition of its own, attach it with other bounds.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_report_covered IS
    'gives a notice for each hand-made partition that overlaps a period and has other bounds';

-- free_name() shortens the stem to fit. For a name that is taken, it would put a number right after
-- the label, which would read as a part of the date. So this function tries _v2, _v3 and so on.
CREATE OR REPLACE FUNCTION partition_name(schema oid, stem text, label text, planned name[])
    RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version integer := 1;
    suffix text;
    candidate name;
BEGIN
    LOOP
        suffix := concat('_', label, '_v' || nullif(version, 1));
        candidate := snowflake_internal.free_name(schema, stem, suffix);
        IF right(candidate, length(suffix)) = suffix AND candidate <> ALL (planned) THEN
            RETURN candidate;
        END IF;
        version := version + 1;
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_name IS
    'a name for a period''s partition that is neither taken nor planned';

-- Detaching comes before attaching, because it waits for every query on the table. Attaching locks
-- the default partition and the referenced tables. If we held those locks during that wait, a
-- transaction that needs one of them would deadlock with us.
CREATE OR REPLACE FUNCTION partition_statements(
    tbl regclass, expired regclass[], gaps partition_span[]
) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    placement text := concat(
        (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = parent.relam),
        (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace
            WHERE oid = parent.reltablespace));
    model regclass := (
        SELECT existing.part FROM snowflake_internal.range_partitions(tbl) existing
        WHERE is_managed AND ids << (gaps[1]).ids ORDER BY ids DESC LIMIT 1);
    gap snowflake_internal.partition_span;
    planned name[] := '{}';
    part text;
    old regclass;
BEGIN
    -- The new comment replaces partition_mark(), so that a partition which someone attaches again
    -- is not detached again. A table's new owner may detach the partitions that the old owner still
    -- has, but may not change their comments.
    FOREACH old IN ARRAY expired LOOP
        RETURN NEXT format('ALTER TABLE %s DETACH PARTITION %s', tbl, old);
        RETURN QUERY SELECT format('COMMENT ON TABLE %s IS %L',
                old, 'detached by snowflake_partition()')
            FROM pg_class WHERE oid = old AND pg_has_role(relowner, 'USAGE');
    END LOOP;

    -- CREATE TABLE ... PARTITION OF would wait for every query on the parent, and hold up those
    -- behind it. ATTACH PARTITION does neither, and still adds indexes, foreign keys and triggers.
    FOREACH gap IN ARRAY gaps LOOP
        planned := planned || snowflake_internal.partition_name(
            parent.relnamespace, parent.relname::text, gap.label, planned);
        part := format('%s.%I', parent.relnamespace::regnamespace, planned[cardinality(planned)]);

        RETURN NEXT format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS '
            'INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)%s', part, tbl, placement);
        RETURN QUERY SELECT snowflake_internal.new_partition_properties(parent, model, part);
        RETURN NEXT format('COMMENT ON TABLE %s IS %L', part, snowflake_internal.partition_mark());
        RETURN NEXT format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES %s',
            tbl, part, snowflake_internal.partition_bounds(gap.ids));
        RETURN QUERY SELECT snowflake_internal.citus_partition_mark(tbl, part);
        RETURN QUERY SELECT snowflake_internal.partition_replica_identity(parent, part);
        RETURN QUERY SELECT snowflake_internal.partition_policy(parent, part);
    END LOOP;
END
$$;
COMMENT ON FUNCTION partition_statements IS 'the statements that detach partitions and fill gaps';

-- The transaction is checked even when there is nothing to do, so that a scheduled job that could
-- never work fails on its first run.
CREATE OR REPLACE FUNCTION partition_check_call(
    period text, ahead integer, keep interval, dry_run boolean
) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unit text := snowflake_internal.period_unit(period);
    shortest interval;
BEGIN
    IF snowflake_internal.partition_label_format(unit) IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown period "%s"', left(period, 64)),
            HINT = 'The periods are hour, day, week, month and year.';
    END IF;
    shortest := CASE unit WHEN 'month' THEN '28 days' ELSE '1 ' || unit END;

    IF ahead NOT BETWEEN 0 AND 1000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ahead must be between 0 and 1000',
            HINT = 'It counts the periods after the current one.';
    ELSIF keep NOT BETWEEN interval '0' AND interval '1000 years' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'keep must be between 0 and 1000 years',
            HINT = 'Leave it null to keep every partition.';
    ELSIF keep > interval '0' AND keep < shortest THEN
        RAISE invalid_parameter_value USING MESSAGE = format('keep is shorter than one %s', unit),
            DETAIL = format('It was read as %s. A bare number means seconds, and "m" minutes.',
                keep),
            HINT = format('Spell out the unit, as in ''12 %ss''. To detach every past %1$s, '
                'pass ''0''.', unit);
    END IF;

    IF dry_run THEN
        RETURN;
    ELSIF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot change partitions on a standby',
            HINT = 'Call the function on the primary, or with dry_run => true.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot change partitions in a read-only transaction',
            HINT = 'Use BEGIN READ WRITE, or call the function with dry_run => true.';
    END IF;
    PERFORM snowflake_internal.require_read_committed('change partitions', 'partitions');
END
$$;
COMMENT ON FUNCTION partition_check_call IS 'refuses a bad argument, or an unfit transaction';

-- The function plans with no lock, and takes one only if there is work. That lock keeps out other
-- callers, but no reader or writer. During the wait for it, another caller can do the work or the
-- table can be renamed. So the function plans again, until the new plan needs the lock that it
-- holds.
--
-- ATTACH PARTITION checks the foreign keys of the empty table with a query, which would fail under
-- FORCE if row_security were off. No decision here rests on rows that a policy can hide.
CREATE OR REPLACE FUNCTION @extschema@.snowflake_partition(
    tbl regclass, period text DEFAULT 'month', ahead integer DEFAULT 3, keep interval DEFAULT NULL,
    zone text DEFAULT 'UTC', dry_run boolean DEFAULT false
) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
    SET row_security = on
AS $$
DECLARE
    col name;
    layout text;
    moment timestamptz;
    periods snowflake_internal.partition_span[];
    gaps snowflake_internal.partition_span[];
    expired regclass[];
    doubtful regclass;
    corrections text[];
    settings text[];
    needed text;
    taken text;
BEGIN
    PERFORM snowflake_internal.refuse_nulls('{tbl, period, ahead, zone, dry_run}',
        ARRAY[tbl IS NULL, period IS NULL, ahead IS NULL, zone IS NULL, dry_run IS NULL]);
    PERFORM snowflake_internal.partition_check_call(period, ahead, keep, dry_run);
    period := snowflake_internal.period_unit(period);
    zone := snowflake_internal.time_zone(zone);
    PERFORM snowflake_internal.refuse_if_blocked(format('cannot add partitions to table %s', tbl),
        ARRAY(SELECT snowflake_internal.citus_partition_blockers(tbl)));
    settings := ARRAY(SELECT snowflake_internal.run_statements(
        ARRAY(SELECT snowflake_internal.citus_settings(ARRAY[tbl])), dry_run));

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
                HINT = 'Check the server''s clock. snowflake_layout_info() shows the layout''s '
                    'epoch, and when it runs out.';
        END IF;
        gaps := ARRAY(SELECT snowflake_internal.partition_gaps(
            tbl, periods, snowflake_internal.min_id(moment, layout)));
        SELECT * INTO expired, doubtful FROM snowflake_internal.expired_partitions(
            tbl, layout, (periods[1]).ids, moment, keep, zone);
        corrections := ARRAY(SELECT snowflake_internal.partition_corrections(tbl, expired));

        needed := CASE WHEN gaps <> '{}' OR expired <> '{}' OR corrections <> '{}'
            THEN format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl) END;
        EXIT WHEN dry_run OR needed IS NULL;
        PERFORM snowflake_internal.hold_schema_name(relnamespace) FROM pg_class
            WHERE oid = ANY (tbl::oid || ARRAY(
                SELECT part::oid FROM snowflake_internal.range_partitions(tbl) WHERE is_managed))
            GROUP BY relnamespace;
        EXIT WHEN needed = taken;
        EXECUTE needed;
        taken := needed;
    END LOOP;

    PERFORM snowflake_internal.refuse_if_blocked(format('cannot add partitions to table %s', tbl),
        ARRAY(SELECT snowflake_internal.partition_blockers(tbl, col, periods, gaps)));
    PERFORM snowflake_internal.refuse_if_blocked(
        format('cannot detach partitions of table %s', tbl),
        ARRAY(SELECT snowflake_internal.detach_blockers(tbl, expired)));
    PERFORM snowflake_internal.partition_report_covered(tbl, periods);
    PERFORM snowflake_internal.partition_report_foreign_owners(tbl);
    IF doubtful IS NOT NULL THEN
        RAISE WARNING 'partition % and those after it stay attached', doubtful USING
            DETAIL = 'They are old only if a time without partitions has really passed. A wrong '
                'clock or a change of layout looks the same.',
            HINT = 'They are detached once the table has had partitions for longer than keep. If '
                'the clock is right, you can detach them by hand. Turn off any FORCE ROW LEVEL '
                'SECURITY on them before you archive them.';
    END IF;

    RETURN QUERY SELECT unnest(settings || needed) WHERE needed IS NOT NULL;
    RETURN QUERY SELECT snowflake_internal.run_statements(
        corrections || ARRAY(SELECT snowflake_internal.partition_statements(tbl, expired, gaps)),
        dry_run);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_partition(
    regclass, text, integer, interval, text, boolean
) IS 'makes the coming partitions of a table with a Snowflake key, and returns the statements';
