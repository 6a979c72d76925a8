-- Expressions that use a table's row type, and materialized views that read through functions.
CREATE TABLE users (id KEY_SERIAL PRIMARY KEY, name text);
INSERT INTO users (name) VALUES ('first');
CREATE FUNCTION shout(users) RETURNS text RETURN upper($1.name);
CREATE FUNCTION or_nobody(who users DEFAULT NULL) RETURNS text LANGUAGE sql AS 'SELECT who.name';
CREATE FUNCTION everyone() RETURNS SETOF users LANGUAGE sql AS 'TABLE public.users';
CREATE VIEW shouts AS SELECT shout(users) FROM users;
CREATE VIEW parsed AS SELECT name FROM json_populate_record(NULL::users, '{}');
CREATE VIEW built AS SELECT (ROW(1, 'n')::users)::text;
CREATE VIEW listed AS SELECT id FROM everyone();
CREATE FUNCTION highest() RETURNS bigint BEGIN ATOMIC SELECT max(id) FROM everyone(); END;
CREATE VIEW through_a_body AS SELECT highest();

CREATE MATERIALIZED VIEW counted AS SELECT id FROM users;
CREATE FUNCTION how_many() RETURNS bigint STABLE BEGIN ATOMIC SELECT count(*) FROM counted; END;
CREATE MATERIALIZED VIEW beside AS SELECT id, how_many() FROM users;
CREATE VIEW above AS TABLE beside;
CREATE VIEW further_above AS TABLE above;

-- This one is older than what it reads.
CREATE VIEW source AS SELECT id FROM users;
CREATE MATERIALIZED VIEW older AS TABLE source;
CREATE MATERIALIZED VIEW newer AS SELECT id FROM users;
CREATE OR REPLACE VIEW source AS TABLE newer;
