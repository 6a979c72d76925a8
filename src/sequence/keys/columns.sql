-- What the catalogs say about keys: which sequence feeds which column, which other columns get its
-- values, and how high their types can go. Binding and the tools all start from here.
--
-- A database can have tens of thousands of sequences, so every step goes through an index. The
-- functions that others call for each row are in C, or in PL/pgSQL, which keeps its plans. OFFSET 0
-- keeps the planner from hashing a whole catalog in each call.

-- columns.h has the definition behind these two. The default is the object `holder` of the
-- catalog `holder_catalog`. Both are NULL for a column that only owns the sequence.
CREATE OR REPLACE FUNCTION columns_using(catalog regclass, object oid)
    RETURNS TABLE (tbl regclass, col name, type regtype, holder_catalog regclass, holder oid)
    AS 'MODULE_PATHNAME', 'pg_snowflake_columns_using' LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION columns_using IS 'the columns that own an object, or name it in their default';

-- A row for each link: 'a' if the column owns the sequence, 'i' for an identity, 'n' for a default.
CREATE OR REPLACE FUNCTION column_sequences(rel oid, col name)
    RETURNS TABLE (seq regclass, link "char")
    AS 'MODULE_PATHNAME', 'pg_snowflake_column_sequences' LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION column_sequences IS 'the sequences that a column owns or draws from';

-- A connection keeps the plan, which it may have made while pg_attrdef was small enough to scan.
CREATE OR REPLACE FUNCTION column_default(tbl regclass, col name) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
BEGIN
    RETURN (SELECT pg_get_expr(coalesce(adbin, typdefaultbin), 0)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON adrelid = tbl AND adnum = attnum
        WHERE attrelid = tbl AND attname = col AND attgenerated = '');
END
$$;
COMMENT ON FUNCTION column_default IS 'the default of a column, or else that of its domain';

CREATE OR REPLACE FUNCTION fed_columns(seq regclass)
    RETURNS TABLE (tbl regclass, col name, has_segment_default boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_fed_columns' LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION fed_columns IS 'the columns that get their values from a sequence';

CREATE OR REPLACE FUNCTION feeds_primary_key(seq regclass) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_feeds_primary_key' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION feeds_primary_key IS
    'whether a bigint column of a primary key gets a sequence''s values as they are';

CREATE OR REPLACE FUNCTION primary_key_sequences() RETURNS SETOF regclass
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid::regclass FROM pg_class
    WHERE CASE WHEN relkind = 'S' AND relpersistence <> 't'
        THEN snowflake_internal.feeds_primary_key(oid) END
    EXCEPT
    SELECT objid::regclass FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e'
    ORDER BY 1
$$;
COMMENT ON FUNCTION primary_key_sequences IS
    'the application''s sequences that feed a bigint primary key directly';

CREATE OR REPLACE FUNCTION base_type(type regtype) RETURNS regtype
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce((SELECT snowflake_internal.base_type(typbasetype::regtype) FROM pg_type
        WHERE oid = type AND typtype = 'd'), type);
END
$$;
COMMENT ON FUNCTION base_type IS 'the type under any domains';

-- For a type that sets no limit, the result is NULL or lies beyond bigint.
CREATE OR REPLACE FUNCTION type_limit(type oid, modifier integer) RETURNS numeric
    AS 'MODULE_PATHNAME', 'pg_snowflake_type_limit' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION type_limit IS 'the highest integer that a type holds with no gap below it';

CREATE OR REPLACE FUNCTION next_columns(tbl oid, col name)
    RETURNS TABLE (next_table oid, next_column name)
    AS 'MODULE_PATHNAME', 'pg_snowflake_next_columns' LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION next_columns IS 'the columns that reference a column or inherit it';

-- Among equals, the column itself comes first, and the others go by their labels. There is no row
-- if no type sets a limit.
CREATE OR REPLACE FUNCTION narrowest_column(tbl regclass, col name)
    RETURNS TABLE (label text, highest numeric)
    AS 'MODULE_PATHNAME', 'pg_snowflake_narrowest_column' LANGUAGE C STABLE STRICT ROWS 1;
COMMENT ON FUNCTION narrowest_column IS
    'of a column and those that reference or inherit it, the one whose type holds the fewest keys';

-- chunks.h explains these three.
CREATE OR REPLACE FUNCTION is_hypertable(tbl oid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_is_hypertable' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION is_hypertable IS 'whether a table is one of TimescaleDB''s hypertables';

CREATE OR REPLACE FUNCTION is_chunk(tbl oid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_is_chunk' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION is_chunk IS 'whether TimescaleDB keeps a hypertable''s rows in a table';

CREATE OR REPLACE FUNCTION remedy_for_short_chunks(tbl oid, col name, last_id bigint) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_remedy_for_short_chunks' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION remedy_for_short_chunks IS
    'what to do if a hypertable''s chunks are too short for Snowflake IDs, or else NULL';

-- failures.h explains it. With `once_widened`, integer columns count as bigint.
CREATE OR REPLACE FUNCTION key_failures(
    seq regclass, next_id bigint, last_id bigint, once_widened boolean DEFAULT false
) RETURNS TABLE (kind text, is_certain boolean, object text, problem text, remedy text)
    AS 'MODULE_PATHNAME', 'pg_snowflake_key_failures' LANGUAGE C STABLE STRICT ROWS 1;
COMMENT ON FUNCTION key_failures IS
    'what would refuse or cut short a sequence''s values, if they were Snowflake IDs';
