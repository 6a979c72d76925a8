-- Partitions, part 4: the statements.

-- free_name() shortens the stem to fit. For a name that is taken, it would put a number right after
-- the label, which would read as a part of the date. So this function tries _v2, _v3 and so on.
CREATE FUNCTION snowflake_internal.partition_name(schema oid, stem text, label text, planned name[])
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
COMMENT ON FUNCTION snowflake_internal.partition_name(oid, text, text, name[]) IS
    'a name for a period''s partition that is neither taken nor planned';

-- CREATE TABLE ... PARTITION OF would wait for every query on the parent, and hold up those behind
-- it. ATTACH PARTITION does neither, and adds the indexes, foreign keys and triggers all the same.
CREATE FUNCTION snowflake_internal.partition_create_statements(
    tbl regclass, gaps snowflake_internal.partition_span[]
) RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent pg_class := (SELECT c FROM pg_class c WHERE oid = tbl);
    placement text := concat(
        (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = parent.relam),
        (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace
            WHERE oid = parent.reltablespace));
    gap snowflake_internal.partition_span;
    planned name[] := '{}';
    part text;
BEGIN
    FOREACH gap IN ARRAY gaps LOOP
        planned := planned || snowflake_internal.partition_name(
            parent.relnamespace, parent.relname::text, gap.label, planned);
        part := format('%s.%I', parent.relnamespace::regnamespace, planned[cardinality(planned)]);

        RETURN NEXT format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS '
            'INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)%s', part, tbl, placement);
        IF pg_get_userbyid(parent.relowner) <> current_user THEN
            RETURN NEXT format('ALTER TABLE %s OWNER TO %s', part, parent.relowner::regrole);
        END IF;
        RETURN NEXT format('COMMENT ON TABLE %s IS %L', part, snowflake_internal.partition_mark());
        RETURN NEXT format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES %s',
            tbl, part, snowflake_internal.partition_bounds(gap.ids));
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_create_statements(
    regclass, snowflake_internal.partition_span[]
) IS 'the statements that give each gap a partition';

-- The new comment replaces partition_mark(), so that a partition which someone attaches again is
-- not detached again. A table's new owner may detach the partitions that the old owner still has,
-- but may not change their comments.
CREATE FUNCTION snowflake_internal.partition_detach_statements(tbl regclass, parts regclass[])
    RETURNS SETOF text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part regclass;
BEGIN
    FOREACH part IN ARRAY parts LOOP
        RETURN NEXT format('ALTER TABLE %s DETACH PARTITION %s', tbl, part);
        RETURN QUERY SELECT format('COMMENT ON TABLE %s IS %L',
                part, 'detached by snowflake_partition()')
            FROM pg_class WHERE oid = part AND pg_has_role(relowner, 'USAGE');
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_detach_statements(regclass, regclass[]) IS
    'the statements that turn partitions into tables of their own';
