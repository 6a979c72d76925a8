\pset format unaligned

CREATE TEMP TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), item text);
INSERT INTO orders (item) VALUES ('tea') RETURNING id > 0 AS has_id,
    snowflake_worker(id) = (SELECT worker_id FROM snowflake_status WHERE layout = 'default') AS mine,
    snowflake_timestamp(id) >= date_trunc('milliseconds', statement_timestamp()) AS not_early;
COPY orders (item) FROM stdin;
coffee
cocoa
\.
SELECT string_agg(item, ', ' ORDER BY id) FROM orders;

-- IDs rise across calls, names, nested statements and spellings of a layout.
CREATE FUNCTION pg_temp.nested() RETURNS bigint LANGUAGE plpgsql
    AS $$ BEGIN RETURN snowflake_id('twitter'); END $$;
SELECT count(*), bool_and(a < b AND b < c AND c < d AND d < next_a) AS rising
FROM (
    SELECT *, lead(a) OVER () AS next_a FROM (
        SELECT snowflake_nextval('twitter') a, snowflake_id('twitter') b,
            CASE WHEN n % 1000 = 0 THEN pg_temp.nested() ELSE snowflake_id('twitter') END c,
            snowflake_id(CASE WHEN n % 700 = 0 THEN 'leaf' ELSE 'twitter' END) d
        FROM generate_series(1, 20000) n) drawn) pairs;

SELECT count(*), count(DISTINCT id) FROM snowflake_ids(10000) id;
SELECT count(*) FROM snowflake_ids(0);
SELECT count(*) FROM (SELECT snowflake_ids(1000000000000) LIMIT 5) streamed;
SELECT n, count(*) FROM generate_series(1, 3) n, snowflake_ids(n) GROUP BY n ORDER BY n;
CALL fails($$SELECT snowflake_ids(-1)$$);
CALL fails($$SELECT snowflake_ids(NULL)$$);
CALL fails($$SELECT snowflake_ids(9223372036854775807)$$);
CALL fails($$SELECT snowflake_ids(1, NULL)$$);
CALL fails($$SELECT snowflake_nextval(NULL)$$);
CALL fails($$SELECT snowflake_nextval('baidu')$$);
CALL fails($$SELECT snowflake_nextval('time=41 worker=10 sequence=12 unit=1ms epoch=9000-01-01')$$);

BEGIN;
SELECT snowflake_nextval() = snowflake_currval() AS is_current;
SAVEPOINT before_drawing;
SELECT max(id) AS last FROM snowflake_ids(1000, 'js53') id \gset
ROLLBACK TO before_drawing;
SELECT snowflake_currval() = :last AS outlasts_savepoint;
COMMIT;
CALL fails($$SELECT snowflake_currval()$$);

BEGIN;
SELECT snowflake_nextval() > 0 AS drawn;
SET TRANSACTION READ ONLY;
CALL fails($$SELECT snowflake_nextval()$$);
CALL fails($$SELECT snowflake_ids(1)$$);
CALL fails($$SELECT snowflake_rewind()$$);
COMMIT;

-- A function that is wrongly marked parallel safe is still refused.
CREATE FUNCTION mislabelled() RETURNS bigint LANGUAGE plpgsql PARALLEL SAFE
    AS $$ BEGIN RETURN snowflake_nextval(); END $$;
BEGIN;
SELECT count(set_config(name, 'on', true)) FROM pg_settings
WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
CALL fails($$SELECT mislabelled()$$);
COMMIT;
DROP FUNCTION mislabelled;

-- An ID of a higher worker, half a second ahead.
SELECT snowflake_max_id(clock_timestamp() + interval '0.5 s', 'snowid') AS past \gset
SELECT snowflake_advance(:past, 'snowid');
SELECT snowflake_nextval('snowid') > :past AS exceeds;
SELECT snowflake_advance(0, 'snowid');
SELECT snowflake_nextval('snowid') > :past AS still_exceeds;
CALL fails($$SELECT snowflake_advance(-1)$$);
CALL fails($$SELECT snowflake_advance(NULL)$$);
CALL fails($$SELECT snowflake_advance(9223372036854775807)$$);

CALL fails($$SET pg_snowflake.worker_id = 7$$);
CALL fails($$SET pg_snowflake.max_drift = '1d'$$);
