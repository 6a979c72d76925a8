-- Generating Snowflake IDs.

-- Without SELECT for everyone, pg_dump would fail for a database owner who is no superuser.
CREATE SEQUENCE snowflake_ceiling MINVALUE 0;
GRANT SELECT ON snowflake_ceiling TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('snowflake_ceiling', '');
COMMENT ON SEQUENCE snowflake_ceiling IS
    'Unix milliseconds; no Snowflake ID of this database has a later time';

CREATE FUNCTION snowflake_nextval(layout snowflake_layout DEFAULT 'default') RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_nextval(snowflake_layout) IS 'a new Snowflake ID';

CREATE FUNCTION snowflake_id(layout snowflake_layout DEFAULT 'default') RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_nextval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_id(snowflake_layout) IS
    'a new Snowflake ID, under a name that ORMs do not take for a serial column''s default';

CREATE FUNCTION snowflake_ids(n bigint, layout snowflake_layout DEFAULT 'default')
    RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_ids' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_ids(bigint, snowflake_layout) IS
    'n new Snowflake IDs, in rising order';

CREATE FUNCTION snowflake_currval() RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_currval' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION snowflake_currval() IS 'the last Snowflake ID generated in this transaction';

CREATE FUNCTION snowflake_advance(past_id bigint, layout snowflake_layout DEFAULT 'default')
    RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_advance' LANGUAGE C VOLATILE;
REVOKE ALL ON FUNCTION snowflake_advance(bigint, snowflake_layout) FROM PUBLIC;
COMMENT ON FUNCTION snowflake_advance(bigint, snowflake_layout) IS
    'makes every later ID of the layout greater than this one';

CREATE FUNCTION snowflake_rewind() RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_rewind' LANGUAGE C VOLATILE;
REVOKE ALL ON FUNCTION snowflake_rewind() FROM PUBLIC;
COMMENT ON FUNCTION snowflake_rewind() IS
    'brings IDs that are far ahead back to the clock; the IDs that were ahead can recur later';

