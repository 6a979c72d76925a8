-- Writing the doctor's remedies. Each is one line: statements, and then advice in a comment.

-- A line break in a name or in a store's words would end the comment.
CREATE OR REPLACE FUNCTION advice(words text) RETURNS text IMMUTABLE PARALLEL SAFE
    RETURN '-- ' || translate(words, E'\n\r', '  ');
COMMENT ON FUNCTION advice IS 'words as a comment in SQL';

-- A superuser pastes this, and an ordinary role may have put an overload into the install schema.
-- So the call has every argument, each of exactly its type.
CREATE OR REPLACE FUNCTION own_call(name name, VARIADIC arguments text[] DEFAULT '{}') RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    called CONSTANT regproc := snowflake_internal.own_function(name);
BEGIN
    RETURN format('%s(%s)', called, (
        SELECT string_agg(CASE WHEN type IN ('bool'::regtype, 'int4'::regtype) THEN argument
            ELSE format('%L::%s', argument, type::regtype) END, ', ' ORDER BY place)
        FROM pg_proc,
            unnest(proargtypes::oid[], arguments) WITH ORDINALITY a (type, argument, place)
        WHERE oid = called));
END
$$;
COMMENT ON FUNCTION own_call IS 'the text of a call of one of the extension''s functions';

CREATE OR REPLACE FUNCTION widening_remedy(tables regclass[]) RETURNS text STABLE
    RETURN format('CALL %s;',
        own_call('snowflake_widen_online', tables::text, '1s', 'NULL::integer'));
COMMENT ON FUNCTION widening_remedy IS 'the statement that widens the keys of some tables';

CREATE OR REPLACE FUNCTION is_preloaded() RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_is_preloaded' LANGUAGE C STABLE;
COMMENT ON FUNCTION is_preloaded IS 'whether this server has preloaded the library';

CREATE OR REPLACE FUNCTION allows_alter_system() RETURNS boolean
    AS 'MODULE_PATHNAME', 'pg_snowflake_allows_alter_system' LANGUAGE C;
COMMENT ON FUNCTION allows_alter_system IS 'whether a superuser can use ALTER SYSTEM here';

-- ALTER SYSTEM fails in a string with other statements.
-- Only a list of libraries has several values.
CREATE OR REPLACE FUNCTION setting_remedy(name text, settings text[], words text DEFAULT NULL)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN snowflake_internal.allows_alter_system() THEN
        format('ALTER SYSTEM SET %s = %s; %s', name,
            (SELECT string_agg(quote_literal(setting), ', ') FROM unnest(settings) setting),
            snowflake_internal.advice(concat_ws(' ',
                CASE WHEN name LIKE 'pg_snowflake.%' AND NOT snowflake_internal.is_preloaded()
                    THEN 'In a new connection, first run LOAD ''pg_snowflake''.' END,
                'Then run SELECT pg_reload_conf().', words)))
    ELSE concat_ws(' ',
        format('%s = ''%s''', name, replace(array_to_string(settings, ','), '''', '''''')),
        '# Put this line into the configuration, and reload it.', words) END
$$;
COMMENT ON FUNCTION setting_remedy IS
    'the statement that changes a setting, or its line if ALTER SYSTEM is off';

CREATE OR REPLACE FUNCTION privilege_remedy() RETURNS text STABLE
    RETURN format('GRANT pg_monitor TO %I; %s', current_user,
        advice('Or call the doctor as a superuser.'));
COMMENT ON FUNCTION privilege_remedy IS 'the statement that lets the caller run every check';
