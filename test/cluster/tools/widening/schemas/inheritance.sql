-- Children that have references of their own, and a diamond.
CREATE TABLE users (id KEY_SERIAL PRIMARY KEY);
CREATE TABLE documents (id KEY_SERIAL PRIMARY KEY, title text, CHECK (id > 0));
CREATE TABLE letters (sender KEY_TYPE REFERENCES users, pages integer) INHERITS (documents);
CREATE TABLE faxes (sender KEY_TYPE REFERENCES users) INHERITS (documents);
CREATE TABLE replies (answers KEY_TYPE REFERENCES documents) INHERITS (letters);
CREATE TABLE drafts () INHERITS (documents);
CREATE INDEX ON letters (sender);

CREATE TABLE top (who KEY_TYPE);
CREATE TABLE east (FOREIGN KEY (who) REFERENCES users) INHERITS (top);
CREATE TABLE west () INHERITS (top);
CREATE TABLE bottom () INHERITS (east, west);

CREATE TABLE joined_later (id KEY_TYPE CONSTRAINT documents_id_not_null NOT NULL, title text,
    CONSTRAINT documents_id_check CHECK (id > 0));
ALTER TABLE joined_later INHERIT documents;

INSERT INTO users DEFAULT VALUES;
INSERT INTO documents (title) VALUES ('a');
INSERT INTO replies (title, sender, pages, answers) VALUES ('b', 1, 2, 1);
INSERT INTO bottom VALUES (1);
