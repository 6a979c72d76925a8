"""docs/guides/widening-online.md, run from the page by the tables' owner while clients write."""

import itertools
import re
import threading

import pytest
from psycopg import errors

from cluster import PRELOADED, Fleet, wait_until
from manual import check_examples, code_blocks, examples

PAGE = "docs/guides/widening-online.md"
(SCHEMA, DEPENDENTS, ADD, FILL, INDEX, CONSTRAIN, VALIDATE, SWAP, _, IDENTITY, BIND, _,
 RECEIVERS) = code_blocks(PAGE)
STEPS = [ADD, FILL, INDEX, CONSTRAIN, VALIDATE, SWAP]
OLD_ROWS = 30_000  # more than one batch of pages
SETTINGS = {**PRELOADED, "fsync": "off", "wal_level": "logical"}

_database_numbers = itertools.count()


def start_server(fleet):
    server = fleet.server(SETTINGS)
    server.connect().execute("CREATE ROLE owner LOGIN")
    return server


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield start_server(fleet)


class Shop:
    """A database with the page's tables."""

    def __init__(self, server, schema=SCHEMA, rows=OLD_ROWS):
        self.server, self.name = server, f"shop{next(_database_numbers)}"
        self.db = server.create_database(self.name)
        self.db.execute("GRANT CREATE ON SCHEMA public TO owner")
        self.run(schema)
        self.db.execute(f"""
            INSERT INTO orders (total) SELECT 0 FROM generate_series(1, {rows});
            INSERT INTO items (order_id, name) SELECT id, id FROM orders""")

    def attempt(self, block):
        return self.server.run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", self.name, "owner",
                               input=block, check=False, timeout=120)

    def run(self, block):
        """Again after a lock timeout, as the page says."""
        def without_timeout():
            result = self.attempt(block)
            return "lock timeout" not in result.stderr and result

        result = wait_until(without_timeout, "the locks")
        assert result.returncode == 0, result.stderr
        return result

    def contents(self):
        return (dict(self.db.rows("SELECT id, total FROM orders")),
                self.db.rows("SELECT order_id, name FROM items ORDER BY 1"))

    def files(self):
        return self.db.rows("SELECT pg_relation_filenode('orders'), pg_relation_filenode('items')")

    def definitions(self):
        """What a migration tool sees, but for the columns' order."""
        return set(self.db.rows("""
            SELECT attrelid::regclass::text || '.' || attname, concat_ws(' ',
                format_type(atttypid, NULL), attnotnull, attidentity, pg_get_expr(adbin, adrelid))
            FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = ANY ('{orders, items, large_orders}'::regclass[])
                AND attnum > 0 AND NOT attisdropped
            UNION SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = ANY ('{orders, items}'::regclass[]) AND contype <> 'n'
            UNION SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'
            UNION SELECT proname, '' FROM pg_proc WHERE proowner = 'owner'::regrole
            UNION SELECT pg_get_serial_sequence('orders', 'id'), format_type(seqtypid, NULL)
            FROM pg_sequence WHERE seqrelid = 'orders_id_seq'::regclass"""))


class Writer(threading.Thread):
    """Inserts orders, and updates and deletes its share of the old ones. It notes each commit."""

    def __init__(self, shop, old_ids, role):
        super().__init__()
        self.db = shop.server.connect(shop.name, prepare_threshold=None)
        self.db.execute(f"SET session_replication_role = {role}")
        self.cascades = role == "origin"
        self.old_ids = list(old_ids)
        self.totals = dict.fromkeys(old_ids, 0)
        self.rounds, self.failure, self.is_over = 0, None, False

    def write(self):
        changed = self.old_ids[self.rounds * 37 % len(self.old_ids)]
        with self.db.transaction():
            new = self.db.value("INSERT INTO orders (total) VALUES (7) RETURNING id")
            self.db.execute("INSERT INTO items (order_id, name) VALUES (%s, %s)", [new, str(new)])
            self.db.execute("UPDATE orders SET total = total + 1 WHERE id = %s", [changed])
        self.totals[new] = 7
        self.totals[changed] += 1
        if self.cascades and self.rounds % 10 == 0:
            deleted = self.old_ids.pop()
            self.db.execute("DELETE FROM orders WHERE id = %s", [deleted])
            del self.totals[deleted]
        self.db.execute("SELECT FROM large_orders LIMIT 0; SELECT pg_sleep(0.002)")
        self.rounds += 1

    def run(self):
        try:
            while not self.is_over:
                self.write()
        except Exception as failure:
            self.failure = failure


class Writers(list):
    def __init__(self, shop):
        roles = ["origin", "origin", "replica"]
        super().__init__(Writer(shop, range(1 + n, OLD_ROWS + 1, len(roles)), role)
                         for n, role in enumerate(roles))

    def __enter__(self):
        for writer in self:
            writer.start()
        return self

    def __exit__(self, *_):
        for writer in self:
            writer.is_over = True
            writer.join()
        assert [writer.failure for writer in self if writer.failure] == []

    def go_on(self):
        for writer, goal in [(writer, writer.rounds + 5) for writer in self]:
            wait_until(lambda: writer.failure or writer.rounds >= goal, "a client to write")

    def during(self, shop, blocks):
        for block in blocks:
            self.go_on()
            shop.run(block)
        self.go_on()

    def committed(self):
        totals = {id: total for writer in self for id, total in writer.totals.items()}
        return totals, [(id, str(id)) for id in sorted(totals)]


@pytest.mark.parametrize("kind", ["serial", "identity"])
def test_a_key_is_widened_and_bound_with_no_rewrite_and_no_lost_write(server, kind):
    schema, swap = SCHEMA, SWAP
    if kind == "identity":
        schema = SCHEMA.replace("serial", "integer GENERATED ALWAYS AS IDENTITY")
        swap = re.sub(r"-- Hand the sequence over.\n.*\n.*\n", IDENTITY, SWAP)
    shop, born_wide = Shop(server, schema), Shop(
        server, re.sub(r"id integer", "id bigint", schema.replace("serial", "bigserial")), rows=0)
    files = shop.files()
    assert "cannot bind" in shop.attempt(BIND).stderr

    with Writers(shop) as writers:
        writers.during(shop, [*STEPS[:-1], swap])
        assert shop.definitions() == born_wide.definitions()
        writers.during(shop, [BIND])
    assert shop.contents() == writers.committed()
    assert shop.files() == files
    assert shop.db.value("SELECT snowflake_worker(max(order_id)) FROM items") == 1
    assert shop.db.value("SELECT max(order_id) FROM items") > 2**59
    with pytest.raises(errors.ForeignKeyViolation):
        shop.db.execute("INSERT INTO items (order_id) VALUES (-1)")


def test_the_steps_print_what_the_page_shows(server):
    shop = Shop(server, rows=100)
    _, dependents, *steps = [each for each in examples(PAGE)
                             if each.sql not in (IDENTITY, RECEIVERS)]
    # PostgreSQL 18 also lists the NOT NULL constraints, as the page says.
    listed = [line for line in shop.run(DEPENDENTS).stdout.splitlines() if "_not_null" not in line]
    assert listed == [line.strip() for line in dependents.output.splitlines()[2:-1]]
    check_examples(server, steps, dbname=shop.name, user="owner")


def test_the_steps_that_lock_read_no_rows(server):
    shop = Shop(server, rows=100)
    scans = ("SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables "
             "WHERE schemaname = 'public';")
    for block in STEPS:
        if "LOCK TABLE" in block:
            output = shop.run(block.replace("COMMIT;", f"{scans} COMMIT;")).stdout
            assert output.endswith("\n0\nCOMMIT\n"), block
        else:
            shop.run(block)


def test_a_step_that_cannot_get_its_locks_gives_up_and_changes_nothing(server):
    shop = Shop(server, rows=100)
    reader = server.connect(shop.name)
    for block in STEPS:
        if "LOCK TABLE" in block:
            before = shop.definitions()
            with reader.transaction():
                reader.execute("SELECT FROM items")
                assert "lock timeout" in shop.attempt(block).stderr
            assert shop.definitions() == before
        shop.run(block)


def test_the_backfill_passes_over_a_locked_row_and_comes_back(server):
    def unfilled():
        return shop.db.column("SELECT id FROM orders WHERE new_id IS NULL")

    shop = Shop(server, rows=100)
    shop.run(ADD)
    backfill = threading.Thread(target=shop.run, args=[FILL])
    with server.connect(shop.name) as holder, holder.transaction():
        holder.execute("SELECT FROM orders WHERE id = 50 FOR UPDATE")
        backfill.start()
        wait_until(lambda: unfilled() == [50], "the other rows to be filled")
    backfill.join()
    assert unfilled() == []


def test_prepared_statements_and_the_columns_order_change_as_the_page_says(server):
    shop = Shop(server, rows=1)
    shop.db.execute("PREPARE keys AS SELECT id FROM orders; "
                    "PREPARE total AS SELECT total FROM orders WHERE id = $1")
    for block in STEPS:
        shop.run(block)
    assert shop.db.rows("SELECT * FROM orders") == [(0, 1)]
    with pytest.raises(errors.FeatureNotSupported, match="must not change result type"):
        shop.db.execute("EXECUTE keys")
    with pytest.raises(errors.NumericValueOutOfRange):
        shop.db.execute(f"EXECUTE total ({2**31})")


def test_a_subscriber_and_then_its_publisher_are_widened_while_rows_arrive(fleet, server):
    schema = SCHEMA.replace("name text", "name text PRIMARY KEY")  # as the replica identity
    publisher, subscriber = Shop(start_server(fleet), schema), Shop(server, schema, rows=0)
    publisher.db.execute("CREATE PUBLICATION shop FOR TABLE orders, items")
    subscriber.db.execute(
        f"CREATE SUBSCRIPTION shop CONNECTION 'host={publisher.server.folder} user=postgres "
        f"port={publisher.server.port} dbname={publisher.name}' PUBLICATION shop")
    wait_until(lambda: subscriber.db.value(
        "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"), "the first copy")

    with Writers(publisher) as writers:
        writers.during(subscriber, [*STEPS, RECEIVERS])
        writers.during(publisher, [*STEPS, BIND])
    assert publisher.contents() == writers.committed()
    wait_until(lambda: subscriber.contents() == writers.committed(), "the rows to arrive")
    assert subscriber.db.value("SELECT max(id) FROM orders") > 2**59
