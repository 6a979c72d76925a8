-- The locks that every update takes before its first step.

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

-- Draws from attached sequences read the table segment_attachment, and monitors read the views.
-- While another transaction holds one of those, they would all queue behind our request for its
-- lock. So the request gives up after a moment, and is made again. The deadlock detector cannot see
-- such a wait, so the attempts are limited.
DO $$
DECLARE
    usual_timeout CONSTANT text := current_setting('lock_timeout');
    relations CONSTANT pg_class[] := ARRAY(
        SELECT c FROM pg_extension e
        JOIN pg_depend ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
        JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
        WHERE extname = 'pg_snowflake' AND relkind IN ('r', 'v')
        ORDER BY relkind DESC);  -- a reader locks a view before its table
    wanted pg_class;
    missed_before oid;
    held pg_class;  -- missed twice running, so not just in use for a moment
BEGIN
    FOR attempt IN 1..100 LOOP
        BEGIN
            SET LOCAL lock_timeout = '10ms';
            FOREACH wanted IN ARRAY relations LOOP
                EXECUTE format(CASE
                    -- This changes nothing. LOCK would also lock the catalogs under the view.
                    WHEN wanted.relkind = 'v' THEN 'ALTER VIEW %s RESET (check_option)'
                    -- This is enough to replace a trigger, and lets draws go on.
                    WHEN wanted.relnamespace = 'snowflake_internal'::regnamespace
                        THEN 'LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE'
                    ELSE 'LOCK TABLE %s' END, wanted.oid::regclass);  -- 1.0's, which will move
            END LOOP;
            PERFORM set_config('lock_timeout', usual_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            held := CASE WHEN attempt = 1 OR wanted.oid = missed_before THEN wanted ELSE held END;
            missed_before := wanted.oid;
            PERFORM pg_sleep(0.04);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = format('relation %I stayed in use for 5 seconds', held.relname),
        DETAIL = (
            SELECT concat('It is locked by these processes: ',
                string_agg(DISTINCT coalesce(pid::text, 'a prepared transaction'), ', '), '.')
            FROM pg_locks l JOIN pg_database d ON d.oid = l.database
            WHERE datname = current_database() AND l.relation = held.oid),
        HINT = 'Run the update again once their transactions have ended.';
END
$$;
