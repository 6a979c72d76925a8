-- What PostgreSQL 15 has added: column lists, row filters and security_invoker.
CREATE TABLE orders (id KEY_SERIAL PRIMARY KEY, secret text, "the item" text);
CREATE TABLE old_orders () INHERITS (orders);
CREATE TABLE others (n integer);
CREATE PUBLICATION "it's listed" FOR TABLE ONLY orders (id, "the item"), others;
CREATE PUBLICATION filtered FOR TABLE orders WHERE (id % 2 = 0 AND secret <> 'a''b')
    WITH (publish = 'insert');
CREATE PUBLICATION whole FOR TABLE orders;
CREATE VIEW mine WITH (security_invoker) AS SELECT id FROM orders;
