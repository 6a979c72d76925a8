\pset format unaligned

CREATE ROLE regress_snowflake_user;
CREATE SEQUENCE guarded;
SELECT segment_nextval('guarded');

SET ROLE regress_snowflake_user;
SELECT snowflake_nextval() > 0 AS snowflake, segment_nextval() > 0 AS shared;
CALL fails($$SELECT snowflake_advance(1)$$);
CALL fails($$SELECT snowflake_rewind()$$);
CALL fails($$SELECT setval('snowflake_ceiling', 1)$$);
CALL fails($$SELECT segment_nextval('snowflake_ceiling')$$);
CALL fails($$SELECT setval('segment_shared', 1)$$);
CALL fails($$SELECT * FROM snowflake_status$$);
CALL fails($$SELECT * FROM segment_status_rows()$$);

-- The cache has a range, and the privilege is still checked.
CALL fails($$SELECT segment_nextval('guarded')$$);
CALL fails($$SELECT segment_ids('guarded', 1)$$);
CALL fails($$SELECT segment_reserve('guarded', 1)$$);
RESET ROLE;

-- A function that may draw lends nothing to the statement around it.
CREATE FUNCTION draw_as_owner() RETURNS bigint LANGUAGE sql SECURITY DEFINER
    AS $$ SELECT segment_nextval('guarded') $$;
SET ROLE regress_snowflake_user;
BEGIN;
SELECT draw_as_owner();
CALL fails($$SELECT segment_currval('guarded')$$);
CALL fails($$SELECT CASE n WHEN 2 THEN draw_as_owner()
    ELSE segment_nextval(CASE n WHEN 1 THEN 'segment_shared' ELSE 'guarded' END::regclass) END
    FROM generate_series(1, 3) n$$);
COMMIT;
RESET ROLE;

-- A revoked privilege stops an open cursor, and a loop in a function.
GRANT USAGE ON guarded TO regress_snowflake_user;
BEGIN;
SET LOCAL ROLE regress_snowflake_user;
DECLARE drawing CURSOR FOR SELECT segment_ids('guarded', 5);
FETCH drawing;
RESET ROLE;
REVOKE USAGE ON guarded FROM regress_snowflake_user;
SET LOCAL ROLE regress_snowflake_user;
FETCH drawing;
ROLLBACK;
DO $$
BEGIN
    FOR round IN 1..2 LOOP
        SET LOCAL ROLE regress_snowflake_user;
        RAISE NOTICE '%', segment_nextval('guarded');
        RESET ROLE;
        REVOKE USAGE ON guarded FROM regress_snowflake_user;
    END LOOP;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE NOTICE '%', SQLERRM;
END
$$;

GRANT pg_monitor TO regress_snowflake_user;
SET ROLE regress_snowflake_user;
SELECT layout, worker_id IS NOT NULL AS has_worker FROM snowflake_status WHERE layout = 'default';
SELECT seq, source FROM segment_status WHERE seq = 'guarded'::regclass;
RESET ROLE;

DROP FUNCTION draw_as_owner;
DROP SEQUENCE guarded;
DROP ROLE regress_snowflake_user;
