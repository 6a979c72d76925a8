-- What remote ranges check before they turn to a store. Nothing here needs a store's client
-- library, so no server has a valid URL; test/cluster/remote has the tests that do.
CREATE SCHEMA remote;
CREATE ROLE regress_remote_owner;
CREATE ROLE regress_remote_other;
GRANT ALL ON SCHEMA remote TO regress_remote_owner, regress_remote_other;
SET search_path = remote, public;

-- Options.
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store$$);
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (host 'h')$$);
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (password 'p')$$);
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (url 'mysql://h')$$);
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (allow_unsafe 'maybe')$$);
CALL fails(format('CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (url %L)',
    repeat('x', 1025)));
CALL fails($$ALTER FOREIGN DATA WRAPPER segment_store OPTIONS (url 'redis://h')$$);

CREATE PROCEDURE check_mapping(VARIADIC options text[]) LANGUAGE sql
    AS $$SELECT segment_store_validator(options, 'pg_user_mapping'::regclass)$$;
CALL fails($$CALL check_mapping('user=u', 'password=p', 'password_required=false')$$);
CALL fails($$CALL check_mapping('url=redis://h')$$);
CALL fails($$CALL check_mapping('password=' || repeat('x', 1025))$$);
SET ROLE regress_remote_owner;
CALL fails($$CALL check_mapping('user=u', 'password=p', 'password_required=true')$$);
CALL fails($$CALL check_mapping('password_required=false')$$);
CALL fails($$CREATE SERVER s FOREIGN DATA WRAPPER segment_store OPTIONS (url 'redis://h')$$);

-- Arguments.
CREATE TABLE orders (id serial);
CALL fails($$SELECT segment_attach(NULL, 'k', '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', NULL, '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', NULL)$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}', NULL)$$);
CALL fails($$SELECT segment_attach('orders', 'k', '{s}')$$);
CALL fails($$SELECT segment_attach(0, 'k', '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', '', '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'a/b', '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', '..', '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', repeat('k', 129), '{s}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}', 0)$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}', 1000000001)$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{a,b,c,d,e,f,g,h,i}')$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', ARRAY['s', NULL])$$);
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}')$$);
CALL fails($$SELECT segment_detach(NULL)$$);
CALL fails($$SELECT segment_detach('orders_id_seq')$$);

RESET ROLE;
CREATE FOREIGN DATA WRAPPER regress_remote_wrapper;
CREATE SERVER regress_remote_server FOREIGN DATA WRAPPER regress_remote_wrapper;
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{regress_remote_server}')$$);
DROP SERVER regress_remote_server;
DROP FOREIGN DATA WRAPPER regress_remote_wrapper;

BEGIN READ ONLY;
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}')$$);
CALL fails($$SELECT segment_detach('orders_id_seq')$$);
COMMIT;

-- Sequences that cannot be attached.
CREATE TEMPORARY SEQUENCE fleeting;
CREATE SEQUENCE cycling CYCLE;
CREATE SEQUENCE sparse INCREMENT 50;
CREATE SEQUENCE negative MINVALUE -9 MAXVALUE 0;
CALL fails($$SELECT segment_attach('fleeting', 'k', '{s}')$$);
CALL fails($$SELECT segment_attach('cycling', 'k', '{s}')$$);
CALL fails($$SELECT segment_attach('sparse', 'k', '{s}')$$);
CALL fails($$SELECT segment_attach('negative', 'k', '{s}')$$);

-- Only the owner attaches and detaches, and only through the functions.
GRANT ALL ON orders_id_seq TO regress_remote_other;
SET ROLE regress_remote_other;
CALL fails($$SELECT segment_attach('orders_id_seq', 'k', '{s}')$$);
CALL fails($$SELECT segment_detach('orders_id_seq')$$);
CALL fails($$INSERT INTO segment_attachment VALUES ('orders_id_seq', 'k', '{s}', 1)$$);
CALL fails($$SELECT segment_repark('orders_id_seq')$$);

-- The highest key comes from the integer columns of the owner's tables, and from no other's.
CREATE TABLE intruder (id bigint DEFAULT nextval('orders_id_seq'));
INSERT INTO intruder VALUES (9000);
SET ROLE regress_remote_owner;
CREATE DOMAIN key AS bigint;
CREATE TABLE refunds (id key DEFAULT segment_id('orders_id_seq'),
    label text DEFAULT segment_id('orders_id_seq'));
INSERT INTO orders VALUES (70);
SELECT segment_highest_key('orders_id_seq');
INSERT INTO refunds VALUES (80, '9000');
SELECT segment_highest_key('orders_id_seq');
RESET ROLE;

-- A row such as a restore adds parks its sequence, and the sequence stays parked.
INSERT INTO segment_attachment VALUES ('orders_id_seq', 'k', '{s}', 1000);
CALL fails($$SELECT nextval('orders_id_seq')$$);
CALL fails($$SELECT segment_nextval('orders_id_seq')$$);
CALL fails($$ALTER SEQUENCE orders_id_seq INCREMENT 1$$);
CALL fails($$ALTER SEQUENCE orders_id_seq CYCLE$$);
ALTER SEQUENCE orders_id_seq RESTART 500;
CALL fails($$SELECT nextval('orders_id_seq')$$);
ALTER SEQUENCE orders_id_seq AS bigint MINVALUE -5 RESTART -5;
CALL fails($$SELECT nextval('orders_id_seq')$$);
SELECT setval('orders_id_seq', 600);
CALL fails($$SELECT segment_detach('orders_id_seq')$$);
CALL fails($$SELECT segment_detach('orders_id_seq', NULL)$$);
SELECT segment_detach('orders_id_seq', force => true);
SELECT nextval('orders_id_seq'), (SELECT count(*) AS attachments FROM segment_attachment);

-- A parked sequence without a row, as a dump of the schema leaves it.
CREATE SEQUENCE parked INCREMENT 9223372036854775807;
CALL fails($$SELECT segment_nextval('parked')$$);
SELECT segment_detach('parked');
SELECT segment_nextval('parked');

-- Rows go with their sequences.
INSERT INTO segment_attachment VALUES ('orders_id_seq', 'k', '{s}', 1), ('parked', 'k', '{s}', 1);
DROP SEQUENCE parked;
SELECT seq FROM segment_attachment;
SET client_min_messages = warning;
DROP SCHEMA remote CASCADE;
SELECT seq FROM segment_attachment;
DROP ROLE regress_remote_owner, regress_remote_other;
