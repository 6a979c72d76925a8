-- Widening, adoption and the doctor in TimescaleDB's hypertables. Its catalogs are read only where
-- it is installed, since elsewhere any role could take their names.

-- A hypertable refuses ONLY, and passes each change on to its chunks.
CREATE OR REPLACE FUNCTION only_table(tbl regclass) RETURNS text STABLE
    RETURN CASE WHEN is_hypertable(tbl) THEN '' ELSE 'ONLY ' END || tbl::text;
COMMENT ON FUNCTION only_table IS 'how ALTER TABLE names a table without its children';

-- If ALTER TABLE rebuilds such a key, the chunks lose their part of it, and rows that are
-- referenced can then be deleted.
CREATE OR REPLACE FUNCTION references_hypertable(foreign_key oid) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT snowflake_internal.is_hypertable(confrelid) FROM pg_constraint
        WHERE oid = foreign_key);
END
$$;
COMMENT ON FUNCTION references_hypertable IS 'whether a constraint points into a hypertable';

CREATE OR REPLACE FUNCTION has_columnstore(tbl regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT snowflake_internal.is_hypertable(tbl) THEN
        RETURN false;
    END IF;
    RETURN (SELECT compression_enabled FROM timescaledb_information.hypertables
        WHERE format('%I.%I', hypertable_schema, hypertable_name) = tbl::text);
END
$$;
COMMENT ON FUNCTION has_columnstore IS 'whether a table is a hypertable that may compress its rows';

CREATE OR REPLACE FUNCTION columnstore_remedy(tbl regclass) RETURNS text STABLE
    RETURN format('Decompress its chunks, remove its compression policy, and run ALTER TABLE %s '
        'SET (timescaledb.compress = false).', tbl);
COMMENT ON FUNCTION columnstore_remedy IS 'how to turn a hypertable''s compression off';

CREATE OR REPLACE FUNCTION hypertable_blockers(c key_column) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT snowflake_internal.is_hypertable(c.rel) THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT format('column %s.%I', c.rel, c.attname),
        format('Column %s.%I must be widened, but %s.', c.rel, c.attname, problem), remedy
    FROM (
        SELECT 'its hypertable has compression', snowflake_internal.columnstore_remedy(c.rel)
        WHERE snowflake_internal.has_columnstore(c.rel)
        UNION ALL
        SELECT problem, remedy FROM _timescaledb_catalog.hypertable h
        JOIN _timescaledb_catalog.dimension ON hypertable_id = h.id AND column_name = c.attname
        LEFT JOIN pg_proc clock ON proname = integer_now_func AND pronargs = 0
            AND pronamespace = to_regnamespace(quote_ident(integer_now_func_schema))
        CROSS JOIN LATERAL (VALUES
            (partitioning_func IS NOT NULL, 'its hypertable is divided by a function of it',
                'Copy the rows to a new hypertable that has a bigint there.'),
            (prorettype <> 'int8'::regtype,
                format('its hypertable takes the time from %s', clock.oid::regprocedure),
                'In the same transaction, create that function again so that it returns bigint.')
        ) cases (applies, problem, remedy)
        WHERE format('%I.%I', schema_name, table_name) = c.rel::text AND applies
        UNION ALL
        SELECT format('continuous aggregate %I.%I reads its hypertable', view_schema, view_name),
            'Drop that, and create it again afterwards.'
        FROM timescaledb_information.continuous_aggregates
        WHERE format('%I.%I', hypertable_schema, hypertable_name) = c.rel::text
    ) reasons (problem, remedy);
END
$$;
COMMENT ON FUNCTION hypertable_blockers IS 'what prevents a change of type in a hypertable';

-- Without `last_id`, the column is to draw from a segment sequence.
CREATE OR REPLACE FUNCTION hypertable_adoption_blockers(tbl regclass, col name, last_id bigint)
    RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Column %s.%I is an identity, which a hypertable with compression cannot drop. '
        '%s', tbl, col, snowflake_internal.columnstore_remedy(tbl))
    FROM pg_attribute WHERE attrelid = tbl AND attname = col AND attidentity <> ''
        AND snowflake_internal.has_columnstore(tbl)
    UNION ALL
    SELECT format('Hypertable %s would need a new chunk for every few IDs. %s', rel, remedy)
    FROM snowflake_internal.widening_columns(ARRAY[tbl], ARRAY[col], false),
        snowflake_internal.remedy_for_short_chunks(rel, attname, last_id) remedy
    WHERE remedy IS NOT NULL
$$;
COMMENT ON FUNCTION hypertable_adoption_blockers IS 'what prevents an adoption in a hypertable';

-- TimescaleDB takes a partitioning function to give each key another value, but the IDs of a tick
-- share their time.
CREATE OR REPLACE FUNCTION doctor_hypertables(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb') THEN
        RETURN;
    END IF;
    FOR key IN SELECT * FROM snowflake_internal.snowflake_columns() LOOP
        RETURN QUERY SELECT 'warning', 'table ' || key.tbl,
            'has short chunks: it needs a new one for every few IDs',
            snowflake_internal.advice(words)
        FROM snowflake_internal.remedy_for_short_chunks(key.tbl, key.col,
            snowflake_internal.max_id('infinity'::timestamptz, key.layout)) words
        WHERE words IS NOT NULL
        UNION ALL
        SELECT 'error', 'table ' || key.tbl,
            format('can give wrong rows: a condition on %I goes by its partitioning function',
                key.col),
            snowflake_internal.advice(
                'Copy the rows to a hypertable that is divided by ranges of the key itself.')
        FROM _timescaledb_catalog.hypertable h
        JOIN _timescaledb_catalog.dimension ON hypertable_id = h.id AND column_name = key.col
        WHERE format('%I.%I', schema_name, table_name) = key.tbl::text
            AND partitioning_func IS NOT NULL AND interval_length IS NOT NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION doctor_hypertables IS
    'the doctor''s check of how hypertables are divided by Snowflake keys';
