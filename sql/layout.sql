SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\pset format unaligned

-- The presets. These never change.
SELECT name, spec, ids_per_second, runs_out
FROM unnest('{default, js53, twitter, leaf, agrona, pgedge, discord, snowid, tsid, instagram,
    sonyflake, mastodon, baidu, baidu29}'::text[]) name, snowflake_layout_info(name);
SELECT * FROM snowflake_layout_info();
SELECT * FROM snowflake_layout_info('time=62 sequence=1 unit=1s epoch=0');

-- A layout prints as its preset if it is one.
SELECT text::snowflake_layout
FROM (VALUES (' Twitter '), ('TIME=41, Worker=10,  sequence = 12 unit=1ms epoch=1288834974657'),
    ('time=40 sequence=13 worker=0 unit=1000ms epoch=2024-02-29T12:30:00.5+01:00')) AS t (text);
SELECT 'leaf'::snowflake_layout = 'twitter' AS same, 'leaf'::snowflake_layout <> 'LEAF' AS differs;
SELECT count(*) FROM (SELECT DISTINCT unnest('{leaf, LEAF, js53}'::snowflake_layout[])) layouts;
SELECT snowflake_layout_send('js53');

-- The epoch follows neither TimeZone nor DateStyle.
SET TimeZone = 'Pacific/Kiritimati';
SET DateStyle = 'SQL, DMY';
SELECT extract(epoch FROM epoch) AS unix, spec
FROM snowflake_layout_info('time=41 sequence=12 unit=1ms epoch=2020-01-02');

-- A number that was probably not meant as milliseconds is refused.
CALL fails($$SELECT 'time=41 sequence=12 unit=1ms epoch=1420070400'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 sequence=12 unit=1ms epoch=20150601'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 sequence=12 unit=1ms epoch=2015'::snowflake_layout$$);

-- Both spellings that the hint gives are accepted, and so is 0.
SELECT ('time=41 sequence=12 unit=1ms epoch=' || epoch)::snowflake_layout AS layout
FROM unnest('{2015-01-01, 1970-01-17T10:27:50.400Z, 0}'::text[]) epoch;

CALL fails($$SELECT 'twiter'::snowflake_layout$$);
CALL fails($$SELECT ''::snowflake_layout$$);
CALL fails($$SELECT 'time=41 wroker=10 sequence=12'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 worker=12 sequence=12 unit=1ms epoch=0'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 sequence=12 unit=2s epoch=0'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 sequence=12 unit=1ms epoch=today'::snowflake_layout$$);
CALL fails($$SELECT 'time=41 sequence=12 unit=1ms'::snowflake_layout$$);
CALL fails($$SELECT ('time=41 ' || repeat('x', 1000000))::snowflake_layout$$);
