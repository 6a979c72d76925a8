-- The type snowflake_layout, and the database's ceiling.

CREATE TYPE @extschema@.snowflake_layout (
    INPUT = @extschema@.snowflake_layout_in,
    OUTPUT = @extschema@.snowflake_layout_out,
    RECEIVE = @extschema@.snowflake_layout_recv,
    SEND = @extschema@.snowflake_layout_send,
    INTERNALLENGTH = 16,
    ALIGNMENT = double
);
COMMENT ON TYPE @extschema@.snowflake_layout IS
    'where a Snowflake ID keeps its time, worker and sequence: the name of a preset, or a spec';

-- Drivers send a parameter as one of these.
CREATE CAST (text AS @extschema@.snowflake_layout) WITH INOUT AS IMPLICIT;
COMMENT ON CAST (text AS @extschema@.snowflake_layout) IS 'lets a text value stand for a layout';
CREATE CAST (varchar AS @extschema@.snowflake_layout) WITH INOUT AS IMPLICIT;
COMMENT ON CAST (varchar AS @extschema@.snowflake_layout) IS
    'lets a varchar value stand for a layout';

CREATE OPERATOR @extschema@.= (
    LEFTARG = @extschema@.snowflake_layout, RIGHTARG = @extschema@.snowflake_layout,
    FUNCTION = @extschema@.snowflake_layout_eq, RESTRICT = eqsel, JOIN = eqjoinsel, HASHES,
    COMMUTATOR = OPERATOR(@extschema@.=), NEGATOR = OPERATOR(@extschema@.<>)
);
COMMENT ON OPERATOR @extschema@.= (@extschema@.snowflake_layout, @extschema@.snowflake_layout) IS
    'same fields, unit and epoch';

CREATE OPERATOR @extschema@.<> (
    LEFTARG = @extschema@.snowflake_layout, RIGHTARG = @extschema@.snowflake_layout,
    FUNCTION = @extschema@.snowflake_layout_ne, RESTRICT = neqsel, JOIN = neqjoinsel,
    COMMUTATOR = OPERATOR(@extschema@.<>), NEGATOR = OPERATOR(@extschema@.=)
);
COMMENT ON OPERATOR @extschema@.<> (@extschema@.snowflake_layout, @extschema@.snowflake_layout) IS
    'other fields, unit or epoch';

CREATE OPERATOR CLASS @extschema@.snowflake_layout_ops
    DEFAULT FOR TYPE @extschema@.snowflake_layout USING hash AS OPERATOR 1 @extschema@.=,
    FUNCTION 1 @extschema@.snowflake_layout_hash(@extschema@.snowflake_layout);
COMMENT ON OPERATOR CLASS @extschema@.snowflake_layout_ops USING hash IS 'groups and joins layouts';

-- Without SELECT for everyone, pg_dump would fail for a database owner who is no superuser.
CREATE SEQUENCE @extschema@.snowflake_ceiling MINVALUE 0;
GRANT SELECT ON @extschema@.snowflake_ceiling TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('@extschema@.snowflake_ceiling', '');
