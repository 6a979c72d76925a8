-- What the catalogs say about a table that is partitioned by ranges of its key.

-- Dumps hold this text, so it must never change.
CREATE OR REPLACE FUNCTION partition_mark() RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN 'managed by snowflake_partition()';
COMMENT ON FUNCTION partition_mark IS
    'the comment that tells a partition of snowflake_partition() from a hand-made one';

-- MINVALUE and MAXVALUE match no digits, and so leave their end of the range open. Without a
-- relation, pg_get_expr() takes no lock.
CREATE OR REPLACE FUNCTION range_partitions(tbl regclass)
    RETURNS TABLE (part regclass, ids int8range, is_managed boolean, is_detaching boolean)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid::regclass, int8range(bounds[1]::bigint, bounds[2]::bigint),
        obj_description(oid, 'pg_class') IS NOT DISTINCT FROM snowflake_internal.partition_mark(),
        inhdetachpending
    FROM pg_inherits JOIN pg_class ON oid = inhrelid
    CROSS JOIN regexp_match(pg_get_expr(relpartbound, 0),
        $re$FROM [(](?:MINVALUE|'?(-?[0-9]+)'?)[)] TO [(](?:MAXVALUE|'?(-?[0-9]+)'?)[)]$re$) bounds
    WHERE inhparent = tbl AND bounds IS NOT NULL
$$;
COMMENT ON FUNCTION range_partitions IS
    'the partitions of a table, except the default one, and the IDs that each takes';
