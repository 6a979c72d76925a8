-- Attaching sequences to remote stores.

CREATE OR REPLACE FUNCTION @extschema@.segment_store_validator(text[], oid) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_store_validator' LANGUAGE C STRICT;
COMMENT ON FUNCTION @extschema@.segment_store_validator(text[], oid) IS
    'checks the options of segment_store';

CREATE OR REPLACE FUNCTION @extschema@.segment_attach(
    seq regclass, key text, servers name[], stripe bigint DEFAULT 1000
) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_attach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION @extschema@.segment_attach(regclass, text, name[], bigint) IS
    'makes a sequence take its ranges from remote stores';

CREATE OR REPLACE FUNCTION @extschema@.segment_detach(seq regclass, force boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_detach' LANGUAGE C VOLATILE
    SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION @extschema@.segment_detach(regclass, boolean) IS
    'makes an attached sequence local again, above every value that it has received';

CREATE OR REPLACE FUNCTION @extschema@.segment_repark(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_repark' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.segment_repark(regclass) IS
    'keeps native nextval() failing on an attached sequence after RESTART';

CREATE OR REPLACE FUNCTION @extschema@.segment_highest_key(seq regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_highest_key' LANGUAGE C VOLATILE STRICT
    SET search_path = pg_catalog, pg_temp SET row_security = off;
COMMENT ON FUNCTION @extschema@.segment_highest_key(regclass) IS
    'the highest value in the columns that own a sequence or have it in their default';
