-- Binding and unbinding sequences.

CREATE OR REPLACE FUNCTION binding(seq regclass, OUT generator text, OUT layout text)
    AS 'MODULE_PATHNAME', 'pg_snowflake_binding' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION binding IS 'the generator and the layout that a sequence is bound to';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_bind(
    seq regclass, layout @extschema@.snowflake_layout DEFAULT 'default', force boolean DEFAULT false
) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_bind' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.snowflake_bind(regclass, @extschema@.snowflake_layout, boolean) IS
    'makes nextval() give Snowflake IDs for a sequence';

CREATE OR REPLACE FUNCTION @extschema@.segment_bind(seq regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_segment_bind' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.segment_bind(regclass) IS
    'makes nextval() take a sequence''s values from the shared cache, or from its stores';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_unbind(seq regclass, back boolean DEFAULT false)
    RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_unbind' LANGUAGE C VOLATILE;
COMMENT ON FUNCTION @extschema@.snowflake_unbind(regclass, boolean) IS
    'makes a bound sequence native again, above its IDs or back where it was bound';
