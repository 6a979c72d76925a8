-- Layouts, and the functions that only compute.

CREATE TYPE snowflake_layout;

CREATE FUNCTION snowflake_layout_in(cstring) RETURNS snowflake_layout
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION snowflake_layout_out(snowflake_layout) RETURNS cstring
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION snowflake_layout_recv(internal) RETURNS snowflake_layout
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_recv' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION snowflake_layout_send(snowflake_layout) RETURNS bytea
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_send' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE snowflake_layout (
    INPUT = snowflake_layout_in,
    OUTPUT = snowflake_layout_out,
    RECEIVE = snowflake_layout_recv,
    SEND = snowflake_layout_send,
    INTERNALLENGTH = 16,
    ALIGNMENT = double
);

-- Drivers send a parameter as one of these.
CREATE CAST (text AS snowflake_layout) WITH INOUT AS IMPLICIT;
CREATE CAST (varchar AS snowflake_layout) WITH INOUT AS IMPLICIT;

CREATE FUNCTION snowflake_layout_eq(snowflake_layout, snowflake_layout) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_eq' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION snowflake_layout_ne(snowflake_layout, snowflake_layout) RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_ne' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION snowflake_layout_hash(snowflake_layout) RETURNS integer
    AS 'MODULE_PATHNAME', 'pg_snowflake_layout_hash' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR = (
    LEFTARG = snowflake_layout, RIGHTARG = snowflake_layout, FUNCTION = snowflake_layout_eq,
    COMMUTATOR = =, NEGATOR = <>, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES
);
CREATE OPERATOR <> (
    LEFTARG = snowflake_layout, RIGHTARG = snowflake_layout, FUNCTION = snowflake_layout_ne,
    COMMUTATOR = <>, NEGATOR = =, RESTRICT = neqsel, JOIN = neqjoinsel
);
CREATE OPERATOR CLASS snowflake_layout_ops DEFAULT FOR TYPE snowflake_layout USING hash AS
    OPERATOR 1 =, FUNCTION 1 snowflake_layout_hash(snowflake_layout);

COMMENT ON TYPE snowflake_layout IS
    'where a Snowflake ID keeps its time, worker and sequence: the name of a preset, or a spec';
COMMENT ON FUNCTION snowflake_layout_in(cstring) IS 'reads a layout from text';
COMMENT ON FUNCTION snowflake_layout_out(snowflake_layout) IS 'writes a layout as text';
COMMENT ON FUNCTION snowflake_layout_recv(internal) IS 'reads a layout from the binary protocol';
COMMENT ON FUNCTION snowflake_layout_send(snowflake_layout) IS
    'writes a layout for the binary protocol';
COMMENT ON FUNCTION snowflake_layout_eq(snowflake_layout, snowflake_layout) IS
    'implementation of the = operator';
COMMENT ON FUNCTION snowflake_layout_ne(snowflake_layout, snowflake_layout) IS
    'implementation of the <> operator';
COMMENT ON FUNCTION snowflake_layout_hash(snowflake_layout) IS 'hashes a layout';
COMMENT ON CAST (text AS snowflake_layout) IS 'lets a text value stand for a layout';
COMMENT ON CAST (varchar AS snowflake_layout) IS 'lets a varchar value stand for a layout';
COMMENT ON OPERATOR = (snowflake_layout, snowflake_layout) IS 'same fields, unit and epoch';
COMMENT ON OPERATOR <> (snowflake_layout, snowflake_layout) IS 'other fields, unit or epoch';
COMMENT ON OPERATOR CLASS snowflake_layout_ops USING hash IS 'groups and joins layouts';

CREATE FUNCTION snowflake_layout_info(
    layout snowflake_layout DEFAULT 'default',
    OUT spec text, OUT time_bits integer, OUT worker_bits integer, OUT sequence_bits integer,
    OUT datacenter_bits integer, OUT machine_bits integer, OUT unit interval,
    OUT epoch timestamptz, OUT ids_per_second double precision, OUT runs_out timestamptz
) AS 'MODULE_PATHNAME', 'pg_snowflake_layout_info' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_layout_info(snowflake_layout) IS
    'the widths, unit and epoch of a layout, its rate for one server, and when it runs out';

CREATE FUNCTION snowflake_decode(
    id bigint, layout snowflake_layout DEFAULT 'default',
    OUT generated_at timestamptz, OUT worker_id bigint, OUT sequence bigint,
    OUT datacenter_id bigint, OUT machine_id bigint
) AS 'MODULE_PATHNAME', 'pg_snowflake_decode' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_decode(bigint, snowflake_layout) IS 'the fields of an ID';

CREATE FUNCTION snowflake_timestamp(id bigint, layout snowflake_layout DEFAULT 'default')
    RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'pg_snowflake_timestamp' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_timestamp(bigint, snowflake_layout) IS 'the time of an ID';

CREATE FUNCTION snowflake_worker(id bigint, layout snowflake_layout DEFAULT 'default')
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_worker' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_worker(bigint, snowflake_layout) IS 'the worker id of an ID';

CREATE FUNCTION snowflake_encode(
    at timestamptz, worker_id bigint, sequence bigint, layout snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_encode' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_encode(timestamptz, bigint, bigint, snowflake_layout) IS
    'the ID with these fields; touches no counter';

CREATE FUNCTION snowflake_min_id(at timestamptz, layout snowflake_layout DEFAULT 'default')
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_min_id' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_min_id(timestamptz, snowflake_layout) IS
    'the lowest ID of the tick that holds this time';

CREATE FUNCTION snowflake_max_id(at timestamptz, layout snowflake_layout DEFAULT 'default')
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_max_id' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_max_id(timestamptz, snowflake_layout) IS
    'the highest ID of the tick that holds this time';

CREATE FUNCTION snowflake_to_base62(id bigint) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_to_base62' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_to_base62(bigint) IS
    'an ID as 11 characters that sort like the number under COLLATE "C"';

CREATE FUNCTION snowflake_from_base62(text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_from_base62' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_from_base62(text) IS 'the ID that snowflake_to_base62() wrote';

