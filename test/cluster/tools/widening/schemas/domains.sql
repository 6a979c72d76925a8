-- Keys whose type is a domain, over another domain too. No cast to integer may be left behind.
CREATE SEQUENCE ids AS KEY_TYPE;
CREATE DOMAIN "any id" AS KEY_TYPE CONSTRAINT positive CHECK (VALUE > 0);
CREATE DOMAIN order_id AS "any id" DEFAULT nextval('ids') NOT NULL CHECK (VALUE <> 13);
ALTER DOMAIN order_id OWNER TO keeper;
COMMENT ON DOMAIN order_id IS 'of an order';
COMMENT ON CONSTRAINT positive ON DOMAIN "any id" IS 'never 0';
SECURITY LABEL FOR "any" ON DOMAIN order_id IS 'internal';
REVOKE USAGE ON DOMAIN order_id FROM PUBLIC;

CREATE TABLE orders (id order_id PRIMARY KEY, total integer CONSTRAINT paid CHECK (id < 5 OR total > 0));
CREATE TABLE lines (id "any id" DEFAULT nextval('ids'), "order" "any id" REFERENCES orders);
CREATE INDEX recent ON lines (id) WHERE "order" > 100;
CREATE VIEW joined AS
    SELECT o.id, o.id + 1 AS next, max(l.id) AS last_line, (count(*))::integer AS lines
    FROM orders o JOIN lines l ON l."order" = o.id GROUP BY o.id;
CREATE VIEW later AS SELECT id FROM joined WHERE id > 7 AND last_line > 7;
CREATE POLICY few ON orders USING (id < 1000);
CREATE FUNCTION total_of(wanted order_id) RETURNS integer
    RETURN (SELECT total FROM orders WHERE id = wanted);
CREATE VIEW totals AS SELECT total_of(id) FROM orders;

INSERT INTO orders (total) VALUES (3);
INSERT INTO lines ("order") VALUES (1);
ALTER DOMAIN "any id" ADD CONSTRAINT from_now_on CHECK (VALUE > 2) NOT VALID;
