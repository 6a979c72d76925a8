SELECT worker_id AS lend FROM lent \gset
\if :lend
SELECT 'default'::snowflake_layout AS loaded \gset
ALTER SYSTEM RESET pg_snowflake.worker_id;
SELECT pg_reload_conf() AS reloaded \gset
\endif

SET client_min_messages = warning;
DROP EXTENSION pg_snowflake CASCADE;
SELECT count(*) AS functions_left FROM pg_proc WHERE proname ~ '^(snowflake|segment)_';
