-- The errors with which widening, adoption and partitioning refuse a call before they change
-- anything.

CREATE FUNCTION snowflake_internal.refuse_nulls(arguments text[], are_null boolean[])
    RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF true = ANY (are_null) THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('%s must not be null', arguments[array_position(are_null, true)]);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.refuse_nulls(text[], boolean[]) IS
    'raises an error that names the first null argument';

CREATE FUNCTION snowflake_internal.require_table(tbl regclass) RETURNS void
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
COMMENT ON FUNCTION snowflake_internal.require_table(regclass) IS
    'raises an error unless a relation is a table';

CREATE FUNCTION snowflake_internal.require_read_committed(action text, hidden text) RETURNS void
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
COMMENT ON FUNCTION snowflake_internal.require_read_committed(text, text) IS
    'raises an error at REPEATABLE READ or SERIALIZABLE, whose snapshot can hide commits';

CREATE FUNCTION snowflake_internal.refuse_if_blocked(message text, blockers text[]) RETURNS void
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
COMMENT ON FUNCTION snowflake_internal.refuse_if_blocked(text, text[]) IS
    'raises one error that lists all the blockers, if there are any';

