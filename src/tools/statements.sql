-- What widening, adoption and partitioning share: refusing a call before it changes anything,
-- choosing the names that go into statements, and running those.

CREATE OR REPLACE FUNCTION refuse_nulls(arguments text[], are_null boolean[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF true = ANY (are_null) THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('%s must not be null', arguments[array_position(are_null, true)]);
    END IF;
END
$$;
COMMENT ON FUNCTION refuse_nulls IS 'raises an error that names the first null argument';

CREATE OR REPLACE FUNCTION require_table(tbl regclass) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    kind "char" := (SELECT relkind FROM pg_class WHERE oid = tbl);
BEGIN
    IF tbl IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'a table must not be null';
    ELSIF kind IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('relation with OID %s does not exist', tbl);
    ELSIF kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl);
    END IF;
END
$$;
COMMENT ON FUNCTION require_table IS 'raises an error unless a relation is a table';

CREATE OR REPLACE FUNCTION require_read_committed(action text, hidden text) RETURNS void
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('cannot %s at isolation level %s', action,
                upper(current_setting('transaction_isolation'))),
            DETAIL = format(
                'The snapshot can hide %s that were committed before the table is locked.', hidden),
            HINT = 'Use BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
END
$$;
COMMENT ON FUNCTION require_read_committed IS
    'raises an error at REPEATABLE READ or SERIALIZABLE, whose snapshot can hide commits';

CREATE OR REPLACE FUNCTION refuse_if_blocked(message text, blockers text[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF blockers <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = message,
            DETAIL = (SELECT string_agg(DISTINCT b COLLATE "C", E'\n' ORDER BY b COLLATE "C")
                FROM unnest(blockers) b),
            HINT = 'Nothing has changed. Clear each of these, and call the function again.';
    END IF;
END
$$;
COMMENT ON FUNCTION refuse_if_blocked IS
    'raises one error that lists all the blockers, if there are any';

CREATE OR REPLACE FUNCTION free_name(schema oid, stem text, suffix text) RETURNS name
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
COMMENT ON FUNCTION free_name IS 'a name for a relation or a type that is free in a schema';

CREATE OR REPLACE FUNCTION role_spelling(role oid) RETURNS text STABLE
    RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;
COMMENT ON FUNCTION role_spelling IS 'a role''s name; 0 stands for PUBLIC';

CREATE OR REPLACE FUNCTION run_statements(statements text[], dry_run boolean) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        IF NOT dry_run THEN
            EXECUTE statement;
        END IF;
        RETURN NEXT statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION run_statements IS 'runs statements, unless it is a dry run, and returns them';
