-- The functions that only compute with layouts and IDs.

CREATE OR REPLACE FUNCTION @extschema@.snowflake_layout_info(
    layout @extschema@.snowflake_layout DEFAULT 'default',
    OUT spec text, OUT time_bits integer, OUT worker_bits integer, OUT sequence_bits integer,
    OUT datacenter_bits integer, OUT machine_bits integer, OUT unit interval,
    OUT epoch timestamptz, OUT ids_per_second double precision, OUT runs_out timestamptz
) AS 'MODULE_PATHNAME', 'pg_snowflake_layout_info' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_layout_info(@extschema@.snowflake_layout) IS
    'the widths, unit and epoch of a layout, its rate for one server, and when it runs out';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(
    id bigint, layout @extschema@.snowflake_layout DEFAULT 'default',
    OUT generated_at timestamptz, OUT worker_id bigint, OUT sequence bigint,
    OUT datacenter_id bigint, OUT machine_id bigint
) AS 'MODULE_PATHNAME', 'pg_snowflake_decode' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint, @extschema@.snowflake_layout) IS
    'the fields of an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_timestamp(
    id bigint, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'pg_snowflake_timestamp' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_timestamp(bigint, @extschema@.snowflake_layout) IS
    'the time of an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(
    id bigint, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_worker' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint, @extschema@.snowflake_layout) IS
    'the worker id of an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_shard(
    id bigint, layout @extschema@.snowflake_layout
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_shard' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_shard(bigint, @extschema@.snowflake_layout) IS
    'the shard of an ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_encode(
    at timestamptz, worker_id bigint, sequence bigint,
    layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_encode' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_encode(
    timestamptz, bigint, bigint, @extschema@.snowflake_layout
) IS 'the ID with these fields; touches no counter';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_min_id(
    at timestamptz, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_min_id' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_min_id(timestamptz, @extschema@.snowflake_layout) IS
    'the lowest ID of the tick that holds this time';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_max_id(
    at timestamptz, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_max_id' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_max_id(timestamptz, @extschema@.snowflake_layout) IS
    'the highest ID of the tick that holds this time';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_to_base62(id bigint) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_to_base62' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_to_base62(bigint) IS
    'an ID as 11 characters that sort like the number under COLLATE "C"';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_from_base62(text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_from_base62' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_from_base62(text) IS
    'the ID that snowflake_to_base62() wrote';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_to_base32(id bigint) RETURNS text
    AS 'MODULE_PATHNAME', 'pg_snowflake_to_base32' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_to_base32(bigint) IS
    'an ID as 13 characters of Crockford''s base32, as a TSID is written';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_from_base32(text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_from_base32' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_from_base32(text) IS
    'the ID that a text in Crockford''s base32 stands for';

CREATE OR REPLACE FUNCTION refuse_shard_field(@extschema@.snowflake_layout) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_refuse_shard_field' LANGUAGE C STRICT;
COMMENT ON FUNCTION refuse_shard_field IS 'raises an error for a layout with a shard field';
