-- The functions behind the type snowflake_layout and its operators.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_in(cstring)
    RETURNS @extschema@.snowflake_layout
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_in(cstring) IS 'reads a layout from text';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_out(@extschema@.snowflake_layout)
    RETURNS cstring
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_out(@extschema@.snowflake_layout) IS
    'writes a layout as text';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_recv(internal)
    RETURNS @extschema@.snowflake_layout
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_recv' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_recv(internal) IS
    'reads a layout from the binary protocol';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_send(@extschema@.snowflake_layout)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_send' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_send(@extschema@.snowflake_layout) IS
    'writes a layout for the binary protocol';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_eq(
    @extschema@.snowflake_layout, @extschema@.snowflake_layout
) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_eq' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_eq(
    @extschema@.snowflake_layout, @extschema@.snowflake_layout
) IS 'implementation of the = operator';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_ne(
    @extschema@.snowflake_layout, @extschema@.snowflake_layout
) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_ne' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_ne(
    @extschema@.snowflake_layout, @extschema@.snowflake_layout
) IS 'implementation of the <> operator';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_hash(@extschema@.snowflake_layout)
    RETURNS integer
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_hash' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_hash(@extschema@.snowflake_layout) IS
    'hashes a layout';
