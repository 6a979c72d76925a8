-- How the tools call what is in the install schema, whose name can change.
--
-- A body in the SQL standard's form is parsed now and stored with OIDs, so it still works after the
-- install schema is renamed.

CREATE OR REPLACE FUNCTION shared_sequence() RETURNS regclass STABLE
    RETURN '@extschema@.segment_shared'::regclass;
COMMENT ON FUNCTION shared_sequence IS 'the sequence segment_shared';

CREATE OR REPLACE FUNCTION ceiling_time() RETURNS timestamptz
    RETURN (SELECT time_of_ceiling(last_value) FROM @extschema@.snowflake_ceiling);
COMMENT ON FUNCTION ceiling_time IS 'the time in snowflake_ceiling';

CREATE OR REPLACE FUNCTION to_layout(layout text) RETURNS @extschema@.snowflake_layout
    IMMUTABLE PARALLEL SAFE RETURN layout::@extschema@.snowflake_layout;
COMMENT ON FUNCTION to_layout IS 'casts text to snowflake_layout';

CREATE OR REPLACE FUNCTION new_id(layout text) RETURNS bigint
    RETURN @extschema@.snowflake_id(layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION new_id IS 'calls snowflake_id()';

CREATE OR REPLACE FUNCTION first_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_encode(
        at, 0::bigint, 0::bigint, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION first_id IS
    'calls snowflake_encode(), which fails for a time outside the layout';

CREATE OR REPLACE FUNCTION min_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_min_id(at, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION min_id IS 'calls snowflake_min_id()';

CREATE OR REPLACE FUNCTION max_id(at timestamptz, layout text) RETURNS bigint STABLE
    RETURN @extschema@.snowflake_max_id(at, layout::@extschema@.snowflake_layout);
COMMENT ON FUNCTION max_id IS 'calls snowflake_max_id()';
