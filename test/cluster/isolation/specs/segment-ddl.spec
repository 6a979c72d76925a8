# The shared cache follows what another connection does to its sequence.

setup
{
    CREATE TABLE items (id bigserial);
    CREATE FUNCTION draw_around_lock() RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        drawn text := '';
    BEGIN
        FOR round IN 1..2 LOOP
            drawn := drawn || ' ' || segment_nextval('items_id_seq');
            PERFORM pg_advisory_xact_lock(1);
        END LOOP;
        RETURN drawn;
    END $$;
}
teardown { DROP TABLE IF EXISTS items; DROP FUNCTION draw_around_lock; }

session a
step a_begin    { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_draw     { SELECT segment_nextval('items_id_seq') AS a; }
step a_function { SELECT draw_around_lock() AS a; }
step a_rollback { ROLLBACK; }

session b
step b_begin    { BEGIN; }
step b_draw     { SELECT segment_nextval('items_id_seq') AS b; }
step b_native   { SELECT nextval('items_id_seq') AS b; }
step b_setval   { SELECT setval('items_id_seq', 500); }
step b_same     { SELECT setval('items_id_seq', last_value) FROM items_id_seq; }
step b_lock     { SELECT pg_advisory_xact_lock(1); }
step b_restart  { ALTER SEQUENCE items_id_seq RESTART 1000; }
step b_stride   { ALTER SEQUENCE items_id_seq INCREMENT 10; }
step b_truncate { TRUNCATE items RESTART IDENTITY; }
step b_drop     { DROP TABLE items; }
step b_create   { CREATE TABLE items (id bigserial); }
step b_commit   { COMMIT; }
step b_rollback { ROLLBACK; }

# Taking turns leaves no gap, and a rollback gives nothing back.
permutation a_draw b_draw a_begin a_draw a_rollback b_draw
permutation a_draw b_native a_draw b_native b_draw

# setval() is not transactional, and counts from the next statement, inside a function too.
permutation a_begin a_draw b_begin b_setval a_draw b_rollback a_draw a_rollback
permutation a_draw b_same a_draw
permutation b_begin b_lock a_function b_setval b_commit

# A rewrite waits for transactions that have drawn, and makes new draws wait.
permutation a_begin a_draw b_stride a_draw a_rollback a_draw a_draw
permutation a_draw b_begin b_restart b_draw a_draw b_commit b_draw
permutation a_draw b_begin b_restart b_draw a_draw b_rollback b_draw
permutation a_draw a_draw b_begin b_truncate a_draw b_commit
permutation a_draw a_draw b_begin b_truncate a_draw b_rollback
permutation a_draw b_begin b_drop a_draw b_rollback
permutation a_draw a_draw b_drop b_create a_draw
