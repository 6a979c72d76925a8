"""What snowflake_check() says may break."""

import re

import pytest
from psycopg import errors

from widening import findings, widen

SHOP = """
    CREATE TABLE categories (id serial PRIMARY KEY);
    CREATE TABLE orders (id serial PRIMARY KEY, total integer, placed_by integer REFERENCES orders);
"""


def warned_of(db, kind):
    return {name.removeprefix(f"{kind} public.") for name in findings(db, "warning")
            if name.startswith(kind)}


def test_columns_that_look_like_a_key_are_named_before_and_after(schemas):
    db = schemas.load(SHOP + """
        CREATE TABLE log (order_id int, "lastOrderId" smallint, order_ids int[],
            placed_by int, owner_id int, owner_type text,
            id int, sort_order int, border_id int, total int, other_order_id bigint);
        CREATE TABLE kinds (code int PRIMARY KEY);
        CREATE TABLE linked (category_id int REFERENCES kinds);
        CREATE TABLE orders_history (LIKE orders);
        CREATE TABLE totals (orders int);
        CREATE SCHEMA bare;
        CREATE TABLE bare.log (category int);
        CREATE TYPE pair AS (category_id int)""")
    expected = {"log.order_id", 'log."lastOrderId"', "column bare.log.category", "log.order_ids",
                "log.placed_by", "log.owner_id", "pair.category_id",
                "orders_history.id", "orders_history.placed_by"}
    assert warned_of(db, "column") == expected
    widen(db)
    assert warned_of(db, "column") == expected

    db.execute("ALTER TABLE log ADD FOREIGN KEY (order_id) REFERENCES orders NOT VALID")
    widen(db)
    db.execute("INSERT INTO orders VALUES (2 ^ 40); INSERT INTO log (order_id) VALUES (2 ^ 40)")
    assert warned_of(db, "column") == expected - {"log.order_id"}


def test_functions_that_treat_a_key_as_an_integer_are_named(schemas):
    db = schemas.load(SHOP + """
        CREATE FUNCTION by_name(p_order_id int) RETURNS void LANGUAGE sql AS '';
        CREATE FUNCTION by_use(int) RETURNS bigint LANGUAGE sql
            AS 'SELECT total FROM orders WHERE id = $1';
        CREATE FUNCTION by_result() RETURNS int RETURN (SELECT max(id) FROM orders);
        CREATE FUNCTION by_table() RETURNS TABLE (id int) LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY SELECT o.id FROM orders o; END';
        CREATE PROCEDURE by_variable() LANGUAGE plpgsql AS
            'DECLARE n INT4; BEGIN INSERT INTO Orders DEFAULT VALUES RETURNING id INTO n; END';
        CREATE FUNCTION by_position() RETURNS TABLE (k int, t text) LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY SELECT id, total::text FROM orders; END';
        CREATE PROCEDURE by_sequence() LANGUAGE plpgsql
            AS 'DECLARE n int; BEGIN n := nextval(''orders_id_seq''); END';
        CREATE PROCEDURE by_late_into() LANGUAGE plpgsql
            AS 'DECLARE n int; BEGIN SELECT max(id) FROM orders WHERE total > 0 INTO n; END';

        CREATE FUNCTION how_many() RETURNS int LANGUAGE sql AS 'SELECT count(id) FROM orders';
        CREATE FUNCTION add(a int, b int) RETURNS int RETURN a + b;
        CREATE FUNCTION newest(n int) RETURNS SETOF bigint LANGUAGE sql
            AS 'SELECT id FROM orders WHERE total > n LIMIT n -- not id = n';
        CREATE FUNCTION follows() RETURNS void LANGUAGE plpgsql AS
            'DECLARE n orders.id%TYPE; BEGIN SELECT id INTO n FROM orders; END';
        CREATE FUNCTION mended(order_id bigint, amount int) RETURNS void LANGUAGE sql
            AS 'INSERT INTO orders (id, total) VALUES (order_id, amount)'""")
    assert warned_of(db, "function") == {
        "by_name(integer)", "by_use(integer)", "by_result()", "by_table()", "by_variable()",
        "by_position()", "by_sequence()", "by_late_into()"}


def test_a_trigger_that_keeps_the_key_in_an_integer_is_named(schemas):
    db = schemas.load(SHOP + """
        CREATE FUNCTION touch(n integer) RETURNS void LANGUAGE sql AS '';
        CREATE FUNCTION on_order() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM touch (NEW.id::integer); RETURN NEW; END';
        CREATE TRIGGER touched AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION on_order()""")
    assert "public.orders.id" in findings(db, "warning")["trigger touched on table public.orders"]
    assert warned_of(db, "function") == {"on_order()", "touch(integer)"}

    db.execute("CREATE TABLE audit (note text, rec int, wide bigint)")
    for statement, expected in [
        ("NEW.no := 'INV-' || lpad(NEW.id::text, 8, '0')", "pads public.orders.id"),
        ("INSERT INTO audit (note, rec) VALUES (concat(1, 2), NEW.id)", "in public.audit.rec"),
        ("INSERT INTO audit (wide, rec, note) VALUES (NEW.id, 1, lpad(NEW.id::text, 19))", None),
    ]:
        db.execute(f"""CREATE OR REPLACE FUNCTION on_order() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {statement}; RETURN NEW; END $$""")
        warning = findings(db, "warning").get("trigger touched on table public.orders")
        assert expected in warning if expected else warning is None


def test_what_comes_back_but_stays_narrow_or_changes_its_type_is_named(schemas):
    db = schemas.load(SHOP + """
        CREATE POLICY narrow ON orders USING (id = current_setting('app.order')::integer);
        CREATE POLICY wide ON orders USING (id = current_setting('app.order')::bigint
            AND total = current_setting('app.total')::integer);
        CREATE TABLE log (n int);
        CREATE RULE narrow AS ON DELETE TO orders DO ALSO INSERT INTO log VALUES (old.id);
        CREATE RULE wide AS ON UPDATE TO categories DO ALSO UPDATE orders SET placed_by = old.id;
        CREATE VIEW mean AS SELECT sum(id) / count(*) AS id FROM orders;
        CREATE VIEW counted AS SELECT count(id)::integer FROM orders;
        CREATE SEQUENCE s AS integer;
        CREATE TABLE odd (shifted int DEFAULT nextval('s')::integer + 1000,
            late int DEFAULT nextval('s'::text))""")
    warnings = findings(db, "warning")
    assert set(warnings) == {
        "policy narrow on table public.orders", "rule narrow on table public.orders",
        "view public.mean", "column public.odd.shifted", f"database {db.info.dbname}"}
    assert "from bigint to numeric" in warnings["view public.mean"]


def test_a_check_runs_no_code_of_another_role(schemas):
    db = schemas.load(SHOP + """
        CREATE FUNCTION tell(int) RETURNS boolean LANGUAGE plpgsql
            AS 'BEGIN RAISE NOTICE ''run by %'', current_user; RETURN true; END';
        CREATE DOMAIN told AS int CHECK (tell(VALUE));
        CREATE VIEW v AS SELECT id, '{1}'::told[] FROM orders;
        CREATE FUNCTION all_of(told[]) RETURNS int RETURN 1;
        CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN RETURN (SELECT all_of('{1}') FROM orders); END $$""")
    assert findings(db, "blocker") == {} and widen(db, dry_run=True)
    assert db.notices == []


def test_the_amount_to_rewrite_is_that_of_the_narrow_tables(schemas):
    db = schemas.load(SHOP + """
        CREATE TABLE unrelated AS SELECT generate_series(1, 20000) n;
        INSERT INTO orders SELECT FROM generate_series(1, 5000)""")
    size = db.value("SELECT pg_size_pretty(pg_total_relation_size('orders') "
                    "+ pg_total_relation_size('categories'))")
    warning = findings(db, "warning")[f"database {db.info.dbname}"]
    assert f"rewrites {size} in 2 tables" in warning and "largest is public.orders" in warning


def test_too_few_locks_are_foreseen_and_the_advised_setting_is_enough(fleet):
    server = fleet.server({"max_connections": 5, "fsync": "off"})
    server.settings["max_locks_per_transaction"] = 10
    db = server.restart().connect()
    for number in range(150):
        db.execute(f"CREATE TABLE t{number} (id serial PRIMARY KEY, note text, "
                   f"boss int REFERENCES t{number}); CREATE VIEW v{number} AS TABLE t{number}")
    name = "setting max_locks_per_transaction"
    advised = re.search(r"transaction to (\d+)", findings(db, "warning")[name])[1]
    with pytest.raises(errors.OutOfMemory):
        widen(db)

    server.settings["max_locks_per_transaction"] = advised
    db = server.restart().connect()
    assert name not in findings(db, "warning")
    assert widen(db)


def test_published_and_subscribed_tables_are_named(fleet):
    source = fleet.server({"wal_level": "logical"})
    publisher, subscriber = source.connect(), fleet.server().connect()
    for db in (publisher, subscriber):
        db.execute(SHOP + "CREATE TABLE wide (id bigserial)")
    publisher.execute("CREATE PUBLICATION p FOR TABLE orders, wide")
    subscriber.execute(f"CREATE SUBSCRIPTION s CONNECTION 'host={source.folder} "
                       f"port={source.port}' PUBLICATION p WITH (binary, enabled = false)")
    assert warned_of(publisher, "table") == warned_of(subscriber, "table") == {"orders"}
    subscriber.execute("ALTER SUBSCRIPTION s SET (binary = false)")
    assert warned_of(subscriber, "table") == set()
    publisher.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    assert warned_of(publisher, "table") == {"orders", "categories"}


def test_a_table_that_pg_partman_partitions_by_its_key_is_named(schemas):
    db = schemas.load("""
        CREATE TABLE "Events" (id bigserial) PARTITION BY RANGE (id);
        CREATE TABLE by_time (id bigserial, at date NOT NULL) PARTITION BY RANGE (at)""")
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'pg_partman'"):
        pytest.skip("this PostgreSQL has no pg_partman")
    db.execute("""
        CREATE SCHEMA partman;
        CREATE EXTENSION pg_partman SCHEMA partman;
        SELECT partman.create_parent('public.Events', 'id', 'native', '1000'),
            partman.create_parent('public.by_time', 'at', 'native', 'daily')""")
    assert warned_of(db, "table") == {'"Events"'}
    assert "steps of 1000" in findings(db, "warning")['table public."Events"']
    assert "extension pg_partman" in findings(schemas.connect(db, "keeper"), "warning")


def test_a_key_that_will_not_get_far_is_named(schemas):
    db = schemas.load("""
        CREATE TABLE restarted (id serial);
        ALTER SEQUENCE restarted_id_seq MINVALUE -2147483648 RESTART -2147483648;
        CREATE SEQUENCE s;
        CREATE TABLE decimal_key (id numeric(9) DEFAULT nextval('s'))""")
    warnings = findings(db, "warning")
    assert "below zero" in warnings["sequence public.restarted_id_seq"]
    assert "up to 999999999." in warnings["column public.decimal_key.id"]
