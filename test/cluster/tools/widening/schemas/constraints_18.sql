-- What PostgreSQL 18 has added: virtual columns, and NOT NULL as a constraint with a name.
CREATE TABLE items (id KEY_SERIAL CONSTRAINT has_key NOT NULL PRIMARY KEY, during daterange,
    boss KEY_TYPE REFERENCES items NOT ENFORCED,
    next bigint CONSTRAINT has_next NOT NULL GENERATED ALWAYS AS (id + 1) VIRTUAL,
    code text CONSTRAINT has_code NOT NULL GENERATED ALWAYS AS (id::text) STORED);
COMMENT ON CONSTRAINT has_key ON items IS 'kept by PostgreSQL';
COMMENT ON CONSTRAINT has_code ON items IS 'made again';
CREATE VIEW nexts AS SELECT next FROM items;
CREATE PUBLICATION coded FOR TABLE items (id, code);

INSERT INTO items DEFAULT VALUES;
