-- An older snapshot would hide what others committed before the locks were granted.
DO $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('cannot update pg_snowflake at isolation level %s',
                upper(current_setting('transaction_isolation'))),
            HINT = 'Use BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
END
$$;

-- Draws from attached sequences read the table segment_attachment. While a dump holds that table,
-- they would all queue behind our request for its lock. So the request gives up after a moment, and
-- is made again. The deadlock detector cannot see such a wait, so the attempts are limited.
DO $$
DECLARE
    usual_timeout CONSTANT text := current_setting('lock_timeout');
BEGIN
    FOR attempt IN 1..100 LOOP
        BEGIN
            SET LOCAL lock_timeout = '10ms';
            -- This changes nothing, and locks the view before the table, as the view's readers do.
            -- LOCK would also lock the catalogs under the view.
            ALTER VIEW @extschema@.segment_status RESET (check_option);
            LOCK TABLE @extschema@.segment_attachment;
            PERFORM set_config('lock_timeout', usual_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.04);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'table segment_attachment stayed in use for 5 seconds',
        DETAIL = (
            SELECT concat('It is locked by these processes: ',
                string_agg(DISTINCT coalesce(pid::text, 'a prepared transaction'), ', '), '.')
            FROM pg_locks JOIN pg_database d ON d.oid = database
            WHERE datname = current_database()
                AND relation = '@extschema@.segment_attachment'::regclass),
        HINT = 'Run the update again once their transactions have ended.';
END
$$;

