-- IDs with a shard field. generators.sql explains the twin and the support function.

CREATE FUNCTION snowflake_internal.sharded_twin(
    bigint, @extschema@.snowflake_layout, oid, internal
) RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_id' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_internal.sharded_twin(
    bigint, @extschema@.snowflake_layout, oid, internal
) IS 'a new Snowflake ID with a shard, in a default that COPY evaluates';

CREATE FUNCTION snowflake_internal.sharded_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.sharded_support(internal) IS
    'lets COPY batch rows under a default with a shard';

CREATE FUNCTION @extschema@.snowflake_sharded_id(shard bigint, layout @extschema@.snowflake_layout)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_id' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT snowflake_internal.sharded_support;
COMMENT ON FUNCTION @extschema@.snowflake_sharded_id(bigint, @extschema@.snowflake_layout) IS
    'a new Snowflake ID whose lowest field is the shard';

CREATE FUNCTION @extschema@.snowflake_shard(id bigint, layout @extschema@.snowflake_layout)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_shard' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.snowflake_shard(bigint, @extschema@.snowflake_layout) IS
    'the shard of an ID';

CREATE FUNCTION snowflake_internal.refuse_shard_field(@extschema@.snowflake_layout) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_refuse_shard_field' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_internal.refuse_shard_field(@extschema@.snowflake_layout) IS
    'raises an error for a layout with a shard field';
