-- What shows where a sequence stands.

-- Plans also call this function with a second argument; see last_value.cpp.
CREATE OR REPLACE FUNCTION sequence_position(
    seq regclass, OUT last_value bigint, OUT is_called boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_sequence_position' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION sequence_position IS
    'what a sequence''s page holds, or NULL if the caller may not know';

CREATE OR REPLACE FUNCTION sequence_data(
    seq regclass, OUT last_value bigint, OUT is_called boolean, OUT page_lsn pg_lsn
) AS 'MODULE_PATHNAME', 'pg_snowflake_sequence_position' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION sequence_data IS
    'sequence_position() with the columns of pg_get_sequence_data() in PostgreSQL 19';

CREATE OR REPLACE FUNCTION shown_id(layout text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_shown_id' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION shown_id IS 'a bound on the IDs of a layout that this database has given';
