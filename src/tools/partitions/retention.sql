-- Which partitions are old enough to be detached.
--
-- Bounds say so only if the clock is right, and if they were computed in the key's present layout.
-- So a partition's name and the partitions after it must agree.

-- The name tells the period whatever the layout. Labels of one kind sort as their periods do.
CREATE OR REPLACE FUNCTION partition_name_is_before(part regclass, local timestamp) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    label text := (
        SELECT substring(relname FROM '_([0-9]{4}(?:w[0-9]{2}|(?:_[0-9]{2}){0,3}))(?:_v[0-9]+)?$')
        FROM pg_class WHERE oid = part);
    finest text := CASE WHEN label LIKE '%w%' THEN 'week' ELSE 'hour' END;
BEGIN
    RETURN label IS NULL OR label COLLATE "C"
        < left(to_char(local, snowflake_internal.partition_label_format(finest)), length(label));
END
$$;
COMMENT ON FUNCTION partition_name_is_before IS
    'false if a partition is named after a period that had not ended at a local time';

-- While upkeep runs, the partitions form an unbroken run up to the current period. A break means
-- that upkeep paused, or that the clock or the layout jumped, and nothing tells which. So the age
-- of a partition before the break is only the time that the table has seen pass: the later
-- partitions that got rows, and the present run. The periods on both sides of the break may have
-- been seen for just a moment, and are subtracted. All of this is counted in IDs. After a pause,
-- old partitions therefore stay for up to `keep` and two more periods.
--
-- A hand-made partition that reaches beyond the present could hide any break. A partition's size
-- tells whether it got rows, and needs neither a privilege nor a policy. Under Citus, the rows
-- are elsewhere.
CREATE OR REPLACE FUNCTION first_doubtful_partition(
    tbl regclass, current_period int8range, current_id bigint, cutoff_id bigint,
    OUT doubtful regclass, OUT begins bigint
)
    LANGUAGE sql VOLATILE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH past AS (
        SELECT * FROM snowflake_internal.range_partitions(tbl)
        WHERE lower(ids) <= current_id AND (is_managed OR upper(ids) <= current_id)
    ), run (start) AS (
        SELECT lower(span)
        FROM unnest(multirange(current_period) + (SELECT range_agg(ids) FROM past)) span
        WHERE span @> current_id
    ), used AS (
        SELECT *, sum(upper(ids) - lower(ids)::numeric)
            OVER (ORDER BY ids DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS used_after
        FROM past, run WHERE CASE WHEN upper(ids) < start THEN pg_relation_size(part) > 0
            OR CASE WHEN tbl IN (SELECT snowflake_internal.citus_relations()) THEN
                snowflake_internal.holds_ids(tbl, snowflake_internal.partition_column(tbl), ids) END
            END
    )
    SELECT part, lower(ids) FROM used
    WHERE is_managed AND upper(ids) <= cutoff_id
        AND coalesce(used_after, 0) + (current_id - start)
            - 2 * (coalesce(upper(current_period), current_id)::numeric - lower(current_period))
            < current_id - cutoff_id
    ORDER BY ids LIMIT 1
$$;
COMMENT ON FUNCTION first_doubtful_partition IS
    'the first partition with rows that only the clock and the layout call old, and its lowest ID';

-- Partitions go in order, so those after a doubtful one stay too. An interval of mixed signs can
-- count as positive, and still lead into the future. `keep` is subtracted in UTC, whatever `zone`.
CREATE OR REPLACE FUNCTION expired_partitions(
    tbl regclass, layout text, current_period int8range, moment timestamptz, keep interval,
    zone text, OUT expired regclass[], OUT doubtful regclass
)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cutoff timestamptz := least(moment - keep, moment);
    cutoff_id bigint := snowflake_internal.min_id(cutoff, layout);
    doubt_begins bigint;
BEGIN
    IF keep IS NULL THEN
        expired := '{}';
        RETURN;
    END IF;
    SELECT * INTO doubtful, doubt_begins FROM snowflake_internal.first_doubtful_partition(
        tbl, current_period, snowflake_internal.min_id(moment, layout), cutoff_id);
    expired := ARRAY(
        SELECT part FROM snowflake_internal.range_partitions(tbl)
        WHERE is_managed AND NOT is_detaching AND upper(ids) <= least(cutoff_id, doubt_begins)
            AND snowflake_internal.partition_name_is_before(part, cutoff AT TIME ZONE zone)
        ORDER BY ids);
END
$$;
COMMENT ON FUNCTION expired_partitions IS
    'the partitions to detach, and the first that stays although the clock calls it old';

-- DETACH PARTITION checks foreign keys with the caller's policies, and overlooks what they hide.
CREATE OR REPLACE FUNCTION detach_blockers(tbl regclass, expired regclass[]) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Row security hides rows of table %s, which may reference an old partition. Call '
        'the function as a role with BYPASSRLS, or without keep.', conrelid::regclass)
    FROM pg_constraint
    WHERE expired <> '{}' AND confrelid = tbl AND conparentid = 0 AND row_security_active(conrelid)
$$;
COMMENT ON FUNCTION detach_blockers IS 'what keeps old partitions from being detached safely';
