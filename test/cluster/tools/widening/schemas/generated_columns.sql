-- Generated columns, with what hangs on them. These are last in their tables already.
CREATE TABLE items (id KEY_SERIAL PRIMARY KEY, data jsonb,
    parent KEY_TYPE GENERATED ALWAYS AS ((data ->> 'parent')::KEY_TYPE) STORED REFERENCES items,
    code text COLLATE "C" NOT NULL GENERATED ALWAYS AS ('I-' || id::text) STORED UNIQUE,
    same KEY_TYPE GENERATED ALWAYS AS (id) STORED REFERENCES items CHECK (same > 0));
CREATE TABLE labels (code text COLLATE "C" REFERENCES items (code));
CREATE VIEW codes AS SELECT code FROM items;
ALTER TABLE items ALTER code SET STATISTICS 5, ALTER code SET STORAGE MAIN;
COMMENT ON COLUMN items.code IS 'for people';
GRANT SELECT (code) ON items TO reader;

CREATE TABLE events (id KEY_SERIAL, day integer, twice bigint GENERATED ALWAYS AS (id * 2) STORED)
    PARTITION BY LIST (day);
CREATE TABLE events_1 PARTITION OF events DEFAULT;
CREATE INDEX only_here ON events_1 (twice);
COMMENT ON COLUMN events_1.twice IS 'of the partition';

INSERT INTO items (data) VALUES ('{}'), ('{"parent": 1}');
INSERT INTO labels VALUES ('I-2');
INSERT INTO events (day) VALUES (1);
