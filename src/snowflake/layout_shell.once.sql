-- The functions of layout_type.sql need the type's name, and the type needs them.
CREATE TYPE @extschema@.snowflake_layout;
