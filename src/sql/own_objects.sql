-- How function bodies reach the objects in the install schema without its name.

CREATE FUNCTION snowflake_internal.own_function(name name) RETURNS regproc
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT p.oid::regproc
    FROM pg_proc p
    JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    JOIN pg_extension e ON e.oid = refobjid AND e.extnamespace = p.pronamespace
    WHERE proname = name AND extname = 'pg_snowflake'
$$;
COMMENT ON FUNCTION snowflake_internal.own_function(name) IS
    'the extension''s function of that name, and never another role''s overload';

-- A body in the SQL standard's form is parsed now and stored with OIDs, so it still works after the
-- install schema is renamed.

CREATE FUNCTION snowflake_internal.shared_sequence() RETURNS regclass STABLE
    RETURN '@extschema@.segment_shared'::regclass;
COMMENT ON FUNCTION snowflake_internal.shared_sequence() IS 'the sequence segment_shared';

CREATE FUNCTION snowflake_internal.ceiling_time() RETURNS timestamptz
    RETURN (SELECT to_timestamp(last_value / 1000.0) FROM @extschema@.snowflake_ceiling);
COMMENT ON FUNCTION snowflake_internal.ceiling_time() IS 'the time in snowflake_ceiling';

CREATE FUNCTION snowflake_internal.to_layout(layout text) RETURNS @extschema@.snowflake_layout
    IMMUTABLE PARALLEL SAFE RETURN layout::@extschema@.snowflake_layout;
COMMENT ON FUNCTION snowflake_internal.to_layout(text) IS 'casts text to snowflake_layout';

CREATE FUNCTION snowflake_internal.new_id(layout text) RETURNS bigint
    RETURN @extschema@.snowflake_id(layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION snowflake_internal.new_id(text) IS 'calls snowflake_id()';

CREATE FUNCTION snowflake_internal.first_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_encode(
        at, 0::bigint, 0::bigint, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION snowflake_internal.first_id(timestamptz, text) IS
    'calls snowflake_encode(), which fails for a time outside the layout';

CREATE FUNCTION snowflake_internal.min_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_min_id(at, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION snowflake_internal.min_id(timestamptz, text) IS 'calls snowflake_min_id()';

CREATE FUNCTION snowflake_internal.max_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_max_id(at, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION snowflake_internal.max_id(timestamptz, text) IS 'calls snowflake_max_id()';

