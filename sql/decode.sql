SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
\pset format unaligned

-- IDs that others have published, with the fields that they published.
CREATE TEMP TABLE published (layout snowflake_layout, id bigint, unix_ms bigint, worker bigint,
    sequence bigint, precision_ms integer, source text);
\copy published FROM 'test/support/published_ids.tsv' WITH (FORMAT csv, DELIMITER E'\t', HEADER)
SELECT layout, abs(extract(epoch FROM generated_at) * 1000 - unix_ms) < precision_ms AS time,
    d.worker_id = p.worker AS worker, d.sequence = p.sequence AS sequence,
    snowflake_encode(generated_at, worker_id, d.sequence, layout) = id AS encodes_back
FROM published p, snowflake_decode(id, layout) d;

SELECT * FROM snowflake_decode(856165981072306191, 'twitter');
SELECT * FROM snowflake_decode(856165981072306191, 'leaf');
SELECT * FROM snowflake_decode(0) UNION ALL SELECT * FROM snowflake_decode(9223372036854775807);
SELECT snowflake_timestamp(id => 4194304), snowflake_worker(8192), snowflake_decode(NULL) IS NULL;
CALL fails($$SELECT snowflake_decode(-1)$$);
CALL fails($$SELECT snowflake_timestamp(-1)$$);
CALL fails($$SELECT snowflake_worker(9007199254740992, 'js53')$$);
CALL fails($$SELECT snowflake_timestamp(9223372036854775807, 'time=62 sequence=1 unit=1s epoch=0')$$);

-- Encoding rounds the time down, and lets no field spill into another.
SELECT snowflake_encode('2020-01-01 00:00:00.0019+00', 1023, 4095);
CALL fails($$SELECT snowflake_encode('2021-01-01', 1024, 0)$$);
CALL fails($$SELECT snowflake_encode('2021-01-01', -1, 0)$$);
CALL fails($$SELECT snowflake_encode('2021-01-01', 0, 4096)$$);
CALL fails($$SELECT snowflake_encode('2019-12-31 23:59:59.9999', 0, 0)$$);
CALL fails($$SELECT snowflake_encode('2025-01-01', 0, 0, 'baidu')$$);
CALL fails($$SELECT snowflake_encode('infinity', 0, 0)$$);

SELECT at, snowflake_min_id(at), snowflake_max_id(at), snowflake_max_id(at, 'js53') AS js53
FROM unnest('{-infinity, 4713-01-01 BC, 2020-01-01, 2020-01-01 00:00:00.001, 294276-01-01,
    infinity}'::timestamptz[]) at;

-- js53 survives a double to its last day.
SELECT id, id::float8::bigint = id AS survives
FROM snowflake_layout_info('js53'), snowflake_encode(runs_out - interval '1 ms', 31, 1023, 'js53') id;

-- Time bounds prune partitions, when planning and when executing.
CREATE TEMP TABLE events (id bigint) PARTITION BY RANGE (id);
CREATE TEMP TABLE events_old PARTITION OF events
    FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2025-01-01'));
CREATE TEMP TABLE events_new PARTITION OF events
    FOR VALUES FROM (snowflake_min_id('2025-01-01')) TO (MAXVALUE);
EXPLAIN (COSTS OFF) SELECT * FROM events WHERE id >= snowflake_min_id('2025-06-01');
EXPLAIN (COSTS OFF) SELECT * FROM events WHERE id >= snowflake_min_id(now());
CREATE INDEX ON events (snowflake_timestamp(id), snowflake_worker(id));

SELECT id, snowflake_to_base62(id), snowflake_from_base62(snowflake_to_base62(id)) = id AS reads_back
FROM unnest('{0, 61, 62, 9223372036854775807}'::bigint[]) id;
SELECT snowflake_from_base62(' z ');
CALL fails($$SELECT snowflake_to_base62(-1)$$);
CALL fails($$SELECT snowflake_from_base62('')$$);
CALL fails($$SELECT snowflake_from_base62('abc-def')$$);
CALL fails($$SELECT snowflake_from_base62('zzzzzzzzzzz')$$);

SELECT snowflake_to_base32(38358284406638839), snowflake_to_base32(0);
SELECT snowflake_from_base32(tsid)
FROM unnest('{01226N0640J7Q, " 01226n0640j7q ", Ol22-6NO6-4oJ7Q, I226N0640J7Q}'::text[]) tsid;
CALL fails($$SELECT snowflake_from_base32('01226N0640J7U')$$);
CALL fails($$SELECT snowflake_from_base32('FZZZZZZZZZZZZ')$$);

SELECT proname, provolatile, proisstrict, proparallel FROM pg_proc
WHERE proname ~ '^snowflake_(decode|timestamp|worker|encode|m.._id|.*base.2|layout_info|nextval|ids?)$'
ORDER BY proname COLLATE "C";
