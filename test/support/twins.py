"""Seeded writes that go alike to the tables of schema "app" and to their twins in schema "twin".

One thread takes turns on several connections, so nothing commits between a statement on the twins
and the same on the tables. The twins go first, and give up where they would wait for another of
the connections. What the twins have accepted, the tables must accept too, with the same count.
No statement's effect depends on the order in which it meets the rows.
"""

import itertools
import random

from psycopg import errors

from cluster import MAJOR
from online import connect_like

KEYS = 400
SHELVES = 7
TABLES = ["users", "orders", "lines"]
LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]

# Triggers fire in the order of their names, so these come before and after any other.
SCHEMA = f"""
    CREATE SCHEMA @;
    CREATE TABLE @.users (id serial PRIMARY KEY, n integer DEFAULT 1, seen integer DEFAULT 0,
        boss integer REFERENCES @.users ON UPDATE CASCADE ON DELETE SET NULL, story text)
        WITH (fillfactor = 30);
    ALTER TABLE @.users ALTER story SET STORAGE EXTERNAL;
    CREATE INDEX ON @.users (boss);
    CREATE TABLE @.orders (id serial PRIMARY KEY, n integer DEFAULT 1,
        who integer REFERENCES @.users ON UPDATE CASCADE ON DELETE CASCADE INITIALLY DEFERRED,
        place integer UNIQUE INITIALLY DEFERRED,
        code text GENERATED ALWAYS AS (id::text || '/' || n::text) STORED UNIQUE)
        WITH (fillfactor = 30);
    CREATE INDEX ON @.orders (who) WHERE n % 2 = 0;
    CREATE TABLE @.lines (shelf integer, n integer DEFAULT 1,
        id integer REFERENCES @.orders ON UPDATE CASCADE ON DELETE CASCADE)
        PARTITION BY LIST (shelf);
    CREATE INDEX ON @.lines (id);
    {"".join(f"CREATE TABLE @.lines_{n} PARTITION OF @.lines FOR VALUES IN ({n});"
             for n in range(SHELVES))}

    INSERT INTO @.users (id, boss, story)
        SELECT k, nullif(k / 20 * 2, 0), repeat(k::text, (k % 40 = 0)::integer * 2000)
        FROM generate_series(2, {KEYS}, 2) k;
    INSERT INTO @.orders (id, who, place) SELECT id, id, id FROM @.users;
    INSERT INTO @.lines (id, shelf) SELECT id, id % {SHELVES} FROM @.orders, generate_series(1, 2);

    CREATE FUNCTION @.again() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE @.users SET seen = seen + 1 WHERE id BETWEEN new.id AND new.id + 2;
        BEGIN
            UPDATE @.users SET seen = seen + 100 WHERE id = new.id;
            ASSERT new.id % 4 < 2;
        EXCEPTION WHEN assert_failure THEN
        END;
        RETURN NULL;
    END $$;
    CREATE TRIGGER "A" AFTER INSERT OR UPDATE OF n ON @.users
        FOR EACH ROW WHEN (new.n % 3 = 0) EXECUTE FUNCTION @.again();
    CREATE TRIGGER z AFTER INSERT OR UPDATE OF n ON @.users
        FOR EACH ROW WHEN (new.n % 4 = 0) EXECUTE FUNCTION @.again();

    CREATE FUNCTION @.take_back() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM @.orders WHERE id = new.id;
        RETURN NULL;
    END $$;
    CREATE TRIGGER "A" AFTER INSERT OR UPDATE OF n ON @.orders
        FOR EACH ROW WHEN (new.n % 7 = 0) EXECUTE FUNCTION @.take_back();

    CREATE FUNCTION @.amend() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE @.users SET seen = seen + 1 WHERE id = new.who;
        new.n := new.n + 1;
        RETURN CASE WHEN new.n % 11 <> 0 THEN new END;
    END $$;
    CREATE TRIGGER amend BEFORE INSERT OR UPDATE OF n ON @.orders
        FOR EACH ROW EXECUTE FUNCTION @.amend();
"""

# {k} and {j} are keys, {n} is a small number, and {shelf} is a partition.
NEAR = "id BETWEEN {k} AND {k} + 3"
RUN = "generate_series({k}, {k} + 3) AS k"
A_USER = "(SELECT max(id) FROM @.users WHERE id <= {j})"
STATEMENTS = {
    "insert of users": f"""
        INSERT INTO @.users (id, n, boss) SELECT k, {{n}} + k, {A_USER} FROM {RUN}
        WHERE k NOT IN (SELECT id FROM @.users)""",
    "insert of orders": f"""
        INSERT INTO @.orders (id, n, who) SELECT k, {{n}} + k, {A_USER} FROM {RUN}
        WHERE k NOT IN (SELECT id FROM @.orders)""",
    "insert of equal rows": f"""
        INSERT INTO @.lines (id, shelf) SELECT id, {{shelf}} FROM @.orders, generate_series(1, 2)
        WHERE {NEAR}""",
    "HOT update": f"UPDATE @.users SET n = n + {{n}} WHERE {NEAR}",
    "indexed update": f"UPDATE @.orders SET n = n + {{n}}, who = {A_USER} WHERE {NEAR}",
    "TOAST update": f"UPDATE @.users SET story = repeat('{{j}} ', {{n}} * 100) WHERE {NEAR}",
    "exchange of unique values": f"""
        UPDATE @.orders
        SET place = (SELECT min(place) + max(place) FROM @.orders WHERE {NEAR}) - place
        WHERE {NEAR}""",
    "change of a user's key": f"UPDATE @.users SET id = {{k}} WHERE id = {A_USER}",
    "change of an order's key": "UPDATE @.orders SET id = {k} WHERE id = {j}",
    "move to another partition": f"UPDATE @.lines SET shelf = {{shelf}}, n = n + 1 WHERE {NEAR}",
    "delete": "DELETE FROM @.lines WHERE id BETWEEN {k} AND {k} + 1",
    "cascade": "DELETE FROM @.users WHERE id BETWEEN {k} AND {k} + 1",
    "delete and insert of one key": """
        WITH gone AS (DELETE FROM @.orders WHERE id = {k} RETURNING *)
        INSERT INTO @.orders (id, n, who, place) SELECT id, {n}, who, place FROM gone""",
    "upsert": f"""
        INSERT INTO @.users AS u (id, n) SELECT k, {{n}} FROM {RUN}
        ON CONFLICT (id) DO UPDATE SET n = u.n + 1""",
    "row lock": f"SELECT FROM @.users WHERE {NEAR} FOR SHARE",
    "COPY": "COPY @.lines (shelf, n) FROM STDIN",
}
if MAJOR >= 15:
    STATEMENTS["MERGE"] = f"""
        MERGE INTO @.orders USING {RUN} ON id = k
        WHEN MATCHED AND k % 4 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET n = n + {{n}}
        WHEN NOT MATCHED THEN INSERT (id, n) VALUES (k, {{n}})"""

# What must have been part of a committed change before a Model has done everything.
MANNERS = [*LEVELS, "replica", "prepared", "savepoint", "rollback to a savepoint"]

CONFLICTS = (errors.IntegrityError, errors.LockNotAvailable, errors.SerializationFailure)


def create_twins(db):
    for schema in "app", "twin":
        db.execute(SCHEMA.replace("@", schema))


def assert_twins_are_equal(db):
    """In one snapshot, through the heaps and through an index of each table."""
    def rows(source):
        return f"ARRAY(SELECT t::text FROM {source} ORDER BY 1)"

    with db.transaction(force_rollback=True):
        for table, by_index in itertools.product(TABLES, [False, True]):
            db.execute(f"SET LOCAL enable_seqscan = {not by_index}")
            source = f"{table} t WHERE id > 0" if by_index else f"{table} t"
            [(ours, theirs)] = db.rows(f"SELECT {rows('app.' + source)}, {rows('twin.' + source)}")
            assert ours == theirs, (table, by_index, set(ours) ^ set(theirs))


class Writer:
    """A connection, and what its transaction has done: one set, and another for each savepoint."""

    def __init__(self, db):
        self.db = connect_like(db)
        self.db.prepare_threshold = None
        self.done = []

    def begin(self, level, as_replica):
        self.level = level
        self.manners = {level, "replica"} if as_replica else {level}
        self.done = [set()]
        self.db.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1; "
                        f"SET LOCAL session_replication_role = "
                        f"{'replica' if as_replica else 'origin'}")

    def execute(self, statement, schema, lock_timeout, values):
        self.db.execute(f"SET LOCAL lock_timeout = '{lock_timeout}'")
        statement = statement.replace("@", schema).format(**values)
        with self.db.cursor() as cursor:
            if statement.startswith("COPY"):
                with cursor.copy(statement) as copy:
                    for n in range(3):
                        copy.write_row([(values["shelf"] + n // 2) % SHELVES, values["n"]])
            else:
                cursor.execute(statement)
            return cursor.rowcount

    def write(self, kind, values):
        try:
            count = self.execute(STATEMENTS[kind], "twin", "1ms", values)
        except CONFLICTS:
            return self.roll_back()
        try:
            assert self.execute(STATEMENTS[kind], "app", "1min", values) == count, (kind, values)
        except errors.SerializationFailure:
            # Predicate locks cover pages, and the twins' rows lie on other pages.
            if self.level != "SERIALIZABLE":
                raise
            return self.roll_back()
        if count:
            self.done[-1] |= {kind, "savepoint"} if len(self.done) > 1 else {kind}

    def set_savepoint(self):
        self.db.execute("SAVEPOINT s")
        self.done.append(set())

    def roll_back(self):
        """To the last savepoint, if there is one."""
        undone = self.done.pop()
        self.db.execute("ROLLBACK TO s; RELEASE s" if self.done else "ROLLBACK")
        if self.done and undone:
            self.manners.add("rollback to a savepoint")

    def end(self, statement):
        """Commits or prepares. Returns what the transaction has done, or None if it has failed."""
        done, self.done = set().union(*self.done), []
        try:
            self.db.execute(f"SET LOCAL lock_timeout = '1ms'; {statement}")
        except CONFLICTS as error:
            assert error.diag.schema_name in ("twin", None), error
            return None
        return done and done | self.manners


class Model:
    def __init__(self, db, seed):
        self.db = db
        self.random = random.Random(seed)
        self.writers = [Writer(db) for _ in range(4)]
        self.prepared = {}
        self.names = itertools.count()
        self.missing = set()

    def write(self, writer):
        if not writer.done:
            writer.begin(self.random.choice(LEVELS), as_replica=self.random.random() < 0.15)
        wanted = sorted(self.missing & STATEMENTS.keys())
        kinds = wanted if wanted and self.random.random() < 0.5 else list(STATEMENTS)
        writer.write(self.random.choice(kinds), {
            "k": self.random.randint(1, KEYS), "j": self.random.randint(1, KEYS),
            "n": self.random.randint(1, 12), "shelf": self.random.randrange(SHELVES)})

    def commit(self, writer):
        self.missing -= writer.end("COMMIT") or set()

    def prepare(self, writer):
        name = f"model {next(self.names)}"
        if (done := writer.end(f"PREPARE TRANSACTION '{name}'")) is not None:
            self.prepared[name] = done and done | {"prepared"}

    def end_prepared(self):
        name = next(iter(self.prepared))
        done = self.prepared.pop(name)
        if self.random.random() < 0.8:
            self.db.execute(f"COMMIT PREPARED '{name}'")
            self.missing -= done
        else:
            self.db.execute(f"ROLLBACK PREPARED '{name}'")

    def step(self):
        """One statement of one of the transactions, which may all stay open."""
        writer = self.random.choice(self.writers)
        if self.random.random() < len(self.prepared) / 8:
            self.end_prepared()
        elif not writer.done:
            self.write(writer)
        else:
            actions = {self.write: 55, self.commit: 15, self.prepare: 7,
                       Writer.set_savepoint: 14, Writer.roll_back: 9}
            self.random.choices(list(actions), actions.values())[0](writer)

    def settle(self):
        """Ends every transaction."""
        for writer in self.writers:
            if writer.done:
                self.commit(writer)
        while self.prepared:
            self.end_prepared()

    def short_transaction(self):
        self.settle()
        self.write(self.writers[0])
        self.settle()

    def do_everything(self):
        """Goes on until each kind of statement, and each manner, has been in a committed change."""
        self.settle()
        self.missing = {*STATEMENTS, *MANNERS}
        for _ in range(20000):
            self.step()
            if not self.missing:
                return
        raise AssertionError(f"never committed: {self.missing}")

    def truncate(self, shelf, end):
        self.settle()
        self.db.execute(f"BEGIN; TRUNCATE app.lines_{shelf}, twin.lines_{shelf}; {end}")

    def vacuum(self):
        """To cut empty pages off, it would wait five seconds for an open transaction."""
        is_idle = not self.prepared and not any(writer.done for writer in self.writers)
        self.db.execute(f"VACUUM (SKIP_LOCKED, INDEX_CLEANUP, TRUNCATE {is_idle}) "
                        + ", ".join(f"app.{table}" for table in TABLES))
