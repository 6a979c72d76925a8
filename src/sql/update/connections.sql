-- A backend that has loaded release 1.0's library could find neither the C functions of the new
-- triggers nor the table of attachments. No view says what a backend has loaded. So the update
-- refuses while this database has any backend that is older than the library's file.
DO $$
DECLARE
    calls text;
    descriptions text;
BEGIN
    -- With a preloaded library, every backend has the same one as this backend.
    IF current_setting('shared_preload_libraries') ~ '[[:<:]]pg_snowflake[[:>:]]' THEN
        RETURN;
    END IF;

    PERFORM pg_stat_clear_snapshot();
    SELECT string_agg(format('pg_catalog.pg_terminate_backend(%s, 5000)', pid), ', ' ORDER BY pid),
        string_agg(format('Process %s: %s of role %s%s.',
            pid, backend_type, usename, ', application "' || nullif(application_name, '') || '"'),
            E'\n' ORDER BY pid)
        INTO calls, descriptions
    FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND backend_type NOT IN ('autovacuum worker', 'parallel worker')
        AND backend_start <= (SELECT snowflake_internal.library_installed_at());
    IF calls IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'connections to this database may still use the library of pg_snowflake 1.0',
            DETAIL = descriptions,
            HINT = 'They began before the new library was installed. Let them be replaced, '
                'or end them with: SELECT ' || calls;
    END IF;
END
$$;

