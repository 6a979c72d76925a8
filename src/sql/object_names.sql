-- The names that go into generated statements: finding a free one, spelling a role's, and keeping a
-- schema's from changing before the statements run.

CREATE FUNCTION snowflake_internal.free_name(schema oid, stem text, suffix text) RETURNS name
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attempt integer := 0;
    candidate text;
BEGIN
    LOOP
        candidate := concat(stem, suffix, nullif(attempt, 0));
        IF candidate <> candidate::name::text THEN
            stem := left(stem, -1);
        ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = schema AND relname = candidate)
            OR EXISTS (SELECT FROM pg_type WHERE typnamespace = schema AND typname = candidate)
        THEN
            attempt := attempt + 1;
        ELSE
            RETURN candidate;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.free_name(oid, text, text) IS
    'a name for a relation or a type that is free in a schema';

CREATE FUNCTION snowflake_internal.role_spelling(role oid) RETURNS text STABLE
    RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;
COMMENT ON FUNCTION snowflake_internal.role_spelling(oid) IS 'a role''s name; 0 stands for PUBLIC';

CREATE FUNCTION snowflake_internal.hold_schema_name(schema oid) RETURNS void
    AS 'MODULE_PATHNAME', 'pg_snowflake_hold_schema_name' LANGUAGE C VOLATILE STRICT;
COMMENT ON FUNCTION snowflake_internal.hold_schema_name(oid) IS
    'keeps a schema from being renamed until the transaction ends';

