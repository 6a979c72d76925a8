-- What Citus's catalogs say about this database. Without Citus, every set here is empty.
--
-- PL/pgSQL parses a query only when it gets there, so these functions may name Citus's objects.

CREATE OR REPLACE FUNCTION citus_group() RETURNS integer
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT groupid FROM pg_catalog.pg_dist_local_group);
END
$$;
COMMENT ON FUNCTION citus_group IS 'this node''s group: 0 on the coordinator, NULL without Citus';

CREATE OR REPLACE FUNCTION citus_tables() RETURNS TABLE (tbl regclass, distribution_column name)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_internal.citus_group() IS NOT NULL THEN
        RETURN QUERY SELECT logicalrelid, (SELECT attname FROM pg_attribute
                WHERE attrelid = logicalrelid
                    AND attnum = substring(partkey FROM ':varattno ([0-9]+)')::smallint)
            FROM pg_catalog.pg_dist_partition;
    END IF;
END
$$;
COMMENT ON FUNCTION citus_tables IS 'the distributed, reference and local tables of Citus';

-- An identity's sequence has no row in pg_dist_object.
CREATE OR REPLACE FUNCTION citus_relations() RETURNS SETOF regclass
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_internal.citus_group() IS NOT NULL THEN
        RETURN QUERY SELECT logicalrelid FROM pg_catalog.pg_dist_partition
            UNION
            SELECT objid FROM pg_catalog.pg_dist_object WHERE classid = 'pg_class'::regclass
            UNION
            SELECT objid FROM pg_catalog.pg_dist_partition
            JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = logicalrelid
            WHERE classid = refclassid AND deptype = 'i';
    END IF;
END
$$;
COMMENT ON FUNCTION citus_relations IS 'the tables, views and sequences that every node has';

CREATE OR REPLACE FUNCTION citus_sequences() RETURNS SETOF regclass STABLE
BEGIN ATOMIC
    SELECT rel FROM citus_relations() rel JOIN pg_sequence ON seqrelid = rel;
END;
COMMENT ON FUNCTION citus_sequences IS 'the sequences that every node has';

CREATE OR REPLACE FUNCTION citus_copies() RETURNS SETOF regclass STABLE
BEGIN ATOMIC
    SELECT citus_relations() WHERE citus_group() > 0;
END;
COMMENT ON FUNCTION citus_copies IS 'on a worker, the relations that are the coordinator''s';

-- Citus hides shards from most connections, but only in pg_class.
CREATE OR REPLACE FUNCTION citus_shards() RETURNS SETOF regclass
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_internal.citus_group() IS NOT NULL THEN
        RETURN QUERY SELECT typrelid::regclass FROM pg_type
            WHERE pg_catalog.relation_is_a_known_shard(typrelid);
    END IF;
END
$$;
COMMENT ON FUNCTION citus_shards IS 'the shards on this node';

-- A worker's copy of a narrow sequence stands at its maximum, so that it gives no value. Citus
-- leaves such a copy behind when a table is no longer distributed.
CREATE OR REPLACE FUNCTION citus_idle_sequences() RETURNS SETOF regclass
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT seqrelid::regclass FROM pg_sequence
    WHERE snowflake_internal.citus_group() > 0 AND seqtypid <> 'int8'::regtype
        AND (seqrelid IN (SELECT snowflake_internal.citus_copies())
            OR NOT EXISTS (SELECT FROM snowflake_internal.fed_columns(seqrelid)))
$$;
COMMENT ON FUNCTION citus_idle_sequences IS 'the copies from which this worker never draws';

-- The result is NULL for a table that is not Citus's, or if a worker does not answer.
CREATE OR REPLACE FUNCTION citus_size(tbl regclass) RETURNS bigint
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF snowflake_internal.citus_group() IS NOT NULL THEN
        RETURN (SELECT pg_catalog.citus_total_relation_size(tbl, false)
            FROM pg_catalog.pg_dist_partition WHERE logicalrelid = tbl);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION citus_size IS 'the bytes in all shards of a table';
