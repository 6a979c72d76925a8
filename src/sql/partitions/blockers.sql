-- Partitions, part 3: what stands in the way. Each row is a blocker and its remedy, in sentences.

CREATE FUNCTION snowflake_internal.partition_bounds(ids int8range) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('FROM (%s) TO (%s)', coalesce(lower(ids)::text, 'MINVALUE'),
        coalesce(upper(ids)::text, 'MAXVALUE'))
$$;
COMMENT ON FUNCTION snowflake_internal.partition_bounds(int8range) IS
    'a range of IDs as FOR VALUES spells it';

CREATE FUNCTION snowflake_internal.partition_overlap_blockers(
    tbl regclass, periods snowflake_internal.partition_span[],
    gaps snowflake_internal.partition_span[]
) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Hand-made partition %s overlaps a part of period %s. Detach it, or add a '
        'partition FOR VALUES %s.', part, label, snowflake_internal.partition_bounds(gap.ids))
    FROM unnest(periods) period JOIN unnest(gaps) gap USING (label)
    JOIN snowflake_internal.range_partitions(tbl) existing ON existing.ids && period.ids
    WHERE NOT is_managed
$$;
COMMENT ON FUNCTION snowflake_internal.partition_overlap_blockers(
    regclass, snowflake_internal.partition_span[], snowflake_internal.partition_span[]
) IS 'the hand-made partitions that cover only a part of a period';

-- The query reads through the parent, because the default partition may have another owner. ATTACH
-- PARTITION still finds a row that arrives later, or that a policy hides.
CREATE FUNCTION snowflake_internal.partition_default_blockers(
    tbl regclass, col name, gaps snowflake_internal.partition_span[]
) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part regclass := (SELECT nullif(partdefid, 0) FROM pg_partitioned_table WHERE partrelid = tbl);
    gap snowflake_internal.partition_span;
    has_rows boolean;
BEGIN
    IF part IS NULL THEN
        RETURN;
    END IF;
    FOREACH gap IN ARRAY gaps LOOP
        EXECUTE format(
                'SELECT EXISTS (SELECT FROM %s WHERE %I >= $1 AND ($2 IS NULL OR %2$I < $2))',
                tbl, col)
            INTO has_rows USING lower(gap.ids), upper(gap.ids);
        IF has_rows THEN
            RETURN NEXT format('Default partition %s holds rows of period %s, with IDs %s. Detach '
                'it, and insert its rows again once the period has a partition.',
                part, gap.label, snowflake_internal.partition_bounds(gap.ids));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_default_blockers(
    regclass, name, snowflake_internal.partition_span[]
) IS 'the periods of which the default partition holds rows';

-- A hand-made partition that covers a period is no blocker, since every row has a place. But one
-- that reaches MAXVALUE keeps snowflake_partition() from ever making a partition, and without the
-- notice nobody would know.
CREATE FUNCTION snowflake_internal.partition_report_covered(
    tbl regclass, periods snowflake_internal.partition_span[]
) RETURNS void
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
                snowflake_internal.partition_bounds(covered.ids));
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_report_covered(
    regclass, snowflake_internal.partition_span[]
) IS 'gives a notice for each hand-made partition that overlaps a period and has other bounds';
