-- Views, with all that they can have, and what hangs on them.
CREATE SCHEMA "Odd 'place'" AUTHORIZATION keeper;
GRANT USAGE ON SCHEMA "Odd 'place'" TO PUBLIC;
CREATE TABLE "the %I ""table""" ("the %s id" KEY_SERIAL PRIMARY KEY, name text, price numeric(8, 2));
CREATE TABLE orders (id KEY_SERIAL PRIMARY KEY, item KEY_TYPE REFERENCES "the %I ""table""", at date);
GRANT ALL ON "the %I ""table""", orders TO keeper;
INSERT INTO "the %I ""table""" (name, price) VALUES ('tea', 2.5);
INSERT INTO orders (item, at) VALUES (1, '2026-02-03');

CREATE VIEW "Odd 'place'"."$$ items" WITH (security_barrier) AS
    SELECT "the %s id" AS id, name, E'back\\slash;' AS "x'y", 0.1234567890123456::float8 AS share,
        date '2026-02-03' AS day, interval '-1 day 2 hours' AS span
    FROM "the %I ""table""" WHERE price > 0 WITH CASCADED CHECK OPTION;
ALTER VIEW "Odd 'place'"."$$ items" OWNER TO keeper;
ALTER VIEW "Odd 'place'"."$$ items" ALTER name SET DEFAULT 'none';
COMMENT ON VIEW "Odd 'place'"."$$ items" IS 'it''s \ all';
COMMENT ON COLUMN "Odd 'place'"."$$ items".id IS 'the key';
SECURITY LABEL FOR "any" ON VIEW "Odd 'place'"."$$ items" IS 'secret';
SECURITY LABEL FOR "any" ON COLUMN "Odd 'place'"."$$ items".name IS 'masked';
GRANT SELECT, UPDATE ON "Odd 'place'"."$$ items" TO writer WITH GRANT OPTION;
GRANT SELECT (name), INSERT (name, id) ON "Odd 'place'"."$$ items" TO PUBLIC;
REVOKE TRUNCATE ON "Odd 'place'"."$$ items" FROM keeper;
SET ROLE writer;
GRANT SELECT, UPDATE (name) ON "Odd 'place'"."$$ items" TO reader;
RESET ROLE;

CREATE VIEW names AS SELECT name FROM "Odd 'place'"."$$ items";
CREATE VIEW grouped AS SELECT o.id, o.at, sum(o.item) AS total FROM orders o GROUP BY o.id;
CREATE VIEW diamond AS SELECT * FROM grouped JOIN "Odd 'place'"."$$ items" USING (id);
CREATE RECURSIVE VIEW chain (id, path) AS
    SELECT id, ARRAY[id] FROM orders
    UNION ALL SELECT o.id, path || o.id FROM chain JOIN orders o ON o.item = chain.id + 1;
CREATE VIEW unaffected AS SELECT at FROM orders;

CREATE MATERIALIZED VIEW stored WITH (fillfactor = 50, toast.autovacuum_enabled = off)
    TABLESPACE spare AS SELECT id, name, total FROM diamond;
CREATE UNIQUE INDEX stored_key ON stored (id) TABLESPACE spare;
CREATE INDEX stored_name ON stored (lower(name)) WHERE id > 0;
ALTER INDEX stored_name ALTER 1 SET STATISTICS 7;
ALTER MATERIALIZED VIEW stored CLUSTER ON stored_key, ALTER name SET STATISTICS 9,
    ALTER name SET STORAGE EXTERNAL, ALTER id SET (n_distinct = -1), ALTER name SET COMPRESSION pglz;
ALTER MATERIALIZED VIEW stored DEPENDS ON EXTENSION plpgsql;
CREATE STATISTICS stored_pairs ON id, name FROM stored;
COMMENT ON INDEX stored_key IS 'for REFRESH CONCURRENTLY';
COMMENT ON MATERIALIZED VIEW stored IS 'nightly';
CREATE MATERIALIZED VIEW "a stored again" AS SELECT count(id) FROM stored;
CREATE MATERIALIZED VIEW empty AS SELECT id FROM orders WITH NO DATA;

CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER no_insert INSTEAD OF INSERT ON diamond FOR EACH ROW EXECUTE FUNCTION refuse();
CREATE RULE no_delete AS ON DELETE TO grouped DO INSTEAD DELETE FROM orders WHERE id = old.id;
CREATE FUNCTION all_names() RETURNS SETOF names LANGUAGE sql STABLE SECURITY DEFINER
    SET work_mem = '5MB' AS 'SELECT * FROM names';
ALTER FUNCTION all_names OWNER TO keeper;
GRANT SELECT ON names TO keeper;
REVOKE EXECUTE ON FUNCTION all_names FROM PUBLIC;
GRANT EXECUTE ON FUNCTION all_names TO reader;
COMMENT ON FUNCTION all_names IS 'every name';
CREATE VIEW over_function AS SELECT count(*) FROM all_names();

-- These would give the new objects more than the old ones have.
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO other;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT EXECUTE ON FUNCTIONS TO other;
