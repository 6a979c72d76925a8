-- Foreign keys: onwards, composite, to the table itself, in a ring, and through a bigint column.
CREATE TABLE orgs (id KEY_SERIAL PRIMARY KEY, size integer, founder KEY_TYPE);
CREATE TABLE users (id KEY_TYPE GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    org KEY_TYPE REFERENCES orgs ON DELETE CASCADE DEFERRABLE, boss KEY_TYPE REFERENCES users,
    shift integer, UNIQUE (shift, id), CHECK (boss <> id));
ALTER TABLE orgs ADD FOREIGN KEY (founder) REFERENCES users NOT VALID;
CREATE TABLE seats (shift integer, holder SMALL_KEY,
    CONSTRAINT taken FOREIGN KEY (holder, shift) REFERENCES users (id, shift));
CREATE TABLE profiles (id bigint PRIMARY KEY REFERENCES users);
CREATE TABLE photos (profile KEY_TYPE NOT NULL REFERENCES profiles, width integer);
CREATE UNIQUE INDEX one_each ON photos (profile) WITH (fillfactor = 70) TABLESPACE spare;
ALTER TABLE photos REPLICA IDENTITY USING INDEX one_each, CLUSTER ON one_each;
CREATE TABLE untouched (code integer PRIMARY KEY);
COMMENT ON CONSTRAINT taken ON seats IS 'one each';
COMMENT ON COLUMN users.id IS 'the key';
GRANT SELECT (id) ON users TO reader;

INSERT INTO orgs (size) VALUES (3);
INSERT INTO users (org, boss, shift) VALUES (1, NULL, 7), (1, 1, 7);
INSERT INTO seats VALUES (7, 2);
INSERT INTO profiles VALUES (2);
INSERT INTO photos VALUES (2, 640);
