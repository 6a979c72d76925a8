-- Binding every key of a database.

-- It is in C because a procedure with a SET clause cannot commit.
CREATE OR REPLACE PROCEDURE @extschema@.snowflake_bind_all(
    layout @extschema@.snowflake_layout DEFAULT 'default', force boolean DEFAULT false
) AS 'MODULE_PATHNAME', 'pg_snowflake_bind_all' LANGUAGE C;
COMMENT ON PROCEDURE @extschema@.snowflake_bind_all(@extschema@.snowflake_layout, boolean) IS
    'binds every bigint primary key to Snowflake IDs, and makes that the rule for new keys';

CREATE OR REPLACE FUNCTION keys_left(OUT tbl regclass, OUT is_adopted boolean) RETURNS SETOF record
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT conrelid::regclass, is_adopted
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid AND NOT relispartition
    CROSS JOIN unnest(conkey) key (number)
    CROSS JOIN LATERAL (
        SELECT * FROM pg_attribute WHERE attrelid = conrelid AND attnum = number OFFSET 0) a
    CROSS JOIN LATERAL (SELECT snowflake_internal.column_default(conrelid::regclass, attname)
        ~ '\m(segment|snowflake)_(nextval|id|sharded_id|dated)[(]' IS TRUE OFFSET 0) d (is_adopted)
    WHERE contype = 'p'
        AND snowflake_internal.is_application_object('pg_class', c.oid, relnamespace)
        AND (is_adopted OR snowflake_internal.base_type(atttypid::regtype) IN ('int2', 'int4')
            AND EXISTS (SELECT FROM snowflake_internal.column_sequences(conrelid, attname)))
    ORDER BY 1
$$;
COMMENT ON FUNCTION keys_left IS
    'the tables whose generated primary key is narrower than bigint, or calls the extension itself';
