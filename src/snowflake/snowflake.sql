-- Generating Snowflake IDs.
--
-- A generator can run in a parallel query, but only in its leader, which is the process that
-- remembers the last values. Hence PARALLEL RESTRICTED.
--
-- COPY inserts row by row under a volatile default. So for COPY a generator's support function
-- replaces the call by one to its *_for_copy(): the same generator, declared STABLE though it is
-- not. That is safe because COPY evaluates a default for every row, and because the last argument
-- keeps SQL from calling such a function.

CREATE OR REPLACE FUNCTION snowflake_for_copy(@extschema@.snowflake_layout, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C STABLE;
COMMENT ON FUNCTION snowflake_for_copy IS 'a new Snowflake ID, in a default that COPY evaluates';

CREATE OR REPLACE FUNCTION snowflake_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION snowflake_support IS 'lets COPY batch rows under a Snowflake default';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(
    layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT snowflake_support;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(@extschema@.snowflake_layout) IS
    'a new Snowflake ID';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_id(
    layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT snowflake_support;
COMMENT ON FUNCTION @extschema@.snowflake_id(@extschema@.snowflake_layout) IS
    'a new Snowflake ID, under a name that ORMs do not take for a serial column''s default';

CREATE OR REPLACE FUNCTION sharded_for_copy(bigint, @extschema@.snowflake_layout, oid, internal)
    RETURNS bigint AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_id' LANGUAGE C STABLE;
COMMENT ON FUNCTION sharded_for_copy IS
    'a new Snowflake ID with a shard, in a default that COPY evaluates';

CREATE OR REPLACE FUNCTION sharded_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_support' LANGUAGE C STRICT;
COMMENT ON FUNCTION sharded_support IS 'lets COPY batch rows under a default with a shard';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_sharded_id(
    shard bigint, layout @extschema@.snowflake_layout
) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_sharded_id' LANGUAGE C VOLATILE PARALLEL RESTRICTED
    SUPPORT sharded_support;
COMMENT ON FUNCTION @extschema@.snowflake_sharded_id(bigint, @extschema@.snowflake_layout) IS
    'a new Snowflake ID whose lowest field is the shard';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_ids(
    n bigint, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_ids' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_ids(bigint, @extschema@.snowflake_layout) IS
    'n new Snowflake IDs, in rising order';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_currval() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_currval' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION @extschema@.snowflake_currval() IS
    'the last Snowflake ID generated in this transaction';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_advance(
    past_id bigint, layout @extschema@.snowflake_layout DEFAULT 'default'
) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_advance' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.snowflake_advance(bigint, @extschema@.snowflake_layout) IS
    'makes every later ID of the layout greater than this one';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_rewind() RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_rewind' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.snowflake_rewind() IS
    'brings IDs that are far ahead back to the clock, if the server has skipped that time';

CREATE OR REPLACE FUNCTION time_of_ceiling(value bigint) RETURNS timestamptz
    IMMUTABLE STRICT PARALLEL SAFE
    RETURN to_timestamp(CASE WHEN value >> 60 > 0 THEN value >> 20 ELSE value END / 1000.0);
COMMENT ON FUNCTION time_of_ceiling IS 'the time in a value of snowflake_ceiling';
COMMENT ON SEQUENCE @extschema@.snowflake_ceiling IS
    'Unix milliseconds, then 20 check bits; no Snowflake ID of this database has a later time';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_status_rows(
    OUT layout text, OUT worker_id bigint, OUT worker_source text, OUT lease_state text,
    OUT lease_until timestamptz, OUT last_error text, OUT lead interval, OUT waits bigint,
    OUT clock_regressions bigint, OUT runs_out timestamptz
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'pg_snowflake_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION @extschema@.snowflake_status_rows() IS 'the rows of snowflake_status';

CREATE OR REPLACE FUNCTION lead_status(
    OUT failover_covered boolean, OUT lead_cause text, OUT remedy text
) AS 'MODULE_PATHNAME', 'pg_snowflake_lead_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION lead_status IS
    'whether this server''s IDs are too far ahead for a failover, and why';

CREATE OR REPLACE FUNCTION coordinator_status(
    OUT up boolean, OUT error text, OUT reached_at timestamptz, OUT warning text
) AS 'MODULE_PATHNAME', 'pg_snowflake_coordinator_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION coordinator_status IS
    'what this server knows about the coordinator, the store that holds its lease';

CREATE OR REPLACE VIEW @extschema@.snowflake_status AS
SELECT counter.*, whole.*,
    store.up AS store_up, store.reached_at AS store_reached_at, store.warning AS store_warning
FROM @extschema@.snowflake_status_rows() counter
CROSS JOIN lead_status() whole
CROSS JOIN coordinator_status() store;
COMMENT ON VIEW @extschema@.snowflake_status IS
    'this server''s worker id and lease, and each layout in use';
