"""An online widening that runs in the background, can be held in each phase, and leaves nothing."""

import threading

import psycopg

from cluster import Connection, wait_until

# Where a call can be held, in order. snowflake_widenings() names the PHASES. The others are under
# the exclusive locks: "swap" is before the copies' files are swapped in, and "commit" is after.
PHASES = ["copying", "indexing", "catching up", "waiting", "swapping"]
STOPS = ["rehearsal", *PHASES, "swap", "commit"]

# A gate is shut for one backend, by an advisory lock on that backend's id and the gate's name.
# The backend polls, since the call does not wait long for a lock while it has the tables.
GATES = """
    CREATE SCHEMA gates;
    GRANT USAGE ON SCHEMA gates TO PUBLIC;

    CREATE FUNCTION gates.is_open(gate text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        RETURN CASE WHEN pg_try_advisory_lock_shared(pg_backend_pid(), hashtext(gate))
            THEN pg_advisory_unlock_shared(pg_backend_pid(), hashtext(gate)) ELSE false END; END $$;

    CREATE FUNCTION gates.pass(gate text) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE
        has_told boolean := false;
    BEGIN
        WHILE NOT gates.is_open(gate) LOOP
            IF NOT has_told THEN
                RAISE INFO 'at the gate: %', gate;
                has_told := true;
            END IF;
            PERFORM pg_sleep(0.02);
        END LOOP;
        RETURN true;
    END $$;

    CREATE FUNCTION gates.in_check(key bigint) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN RETURN gates.pass('copying'); END $$;
    CREATE FUNCTION gates.in_index(key bigint) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN RETURN gates.pass(CASE key WHEN 0 THEN 'catching up' ELSE 'indexing' END); END $$;

    CREATE TABLE gates.commits ();
    GRANT INSERT, DELETE ON gates.commits TO PUBLIC;
    CREATE FUNCTION gates.at_commit() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM gates.pass('commit'); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER gate AFTER DELETE ON gates.commits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION gates.at_commit();

    CREATE FUNCTION gates.in_plan() RETURNS event_trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM gates.pass('rehearsal'), gates.pass('swap');
        IF tg_tag = 'ALTER SEQUENCE' AND NOT gates.is_open('commit') THEN
            INSERT INTO gates.commits DEFAULT VALUES;
            DELETE FROM gates.commits;
        END IF;
    END $$;
    CREATE EVENT TRIGGER gate ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'ALTER SEQUENCE')
        EXECUTE FUNCTION gates.in_plan();
"""


def gates_on(table, first_key=1):
    """SQL, to follow GATES, that lets a HeldCall be held at this table.

    The table's key is a serial "id", and its other columns have defaults. The copying stops at the
    first row whose key is `first_key` or more.
    """
    return f"""
        ALTER TABLE {table} ADD CONSTRAINT gate CHECK (id < {first_key} OR gates.in_check(id));
        CREATE INDEX {table}_gate ON {table} (gates.in_index(id));
    """


def connect_like(db, user=None):
    """Another connection to the same database, which the caller closes."""
    return Connection.connect(db.info.dsn, user=user or db.info.user, autocommit=True)


def widen_online(db, tables, lock_timeout="1s", rows_per_second=None):
    db.execute("CALL snowflake_widen_online(%s::regclass[], %s::interval, %s::integer)",
               [tables, lock_timeout, rows_per_second])


def cancel_widening(db, tables):
    db.execute("CALL snowflake_widen_cancel(%s::regclass[])", [tables])


def widenings(db):
    """The phase and the backend of each table that is being copied."""
    return {table: (phase, pid) for table, phase, pid in db.rows(
        "SELECT tbl::text, phase, pid FROM snowflake_widenings()")}


class Call:
    """Runs widen_online() on a connection of its own, after the SQL `before`."""

    def __init__(self, db, tables, user=None, before="", **arguments):
        self.db = db
        self.connection = connect_like(db, user)
        self.connection.execute(before)
        self.pid = self.connection.info.backend_pid
        self.notices = []
        self.connection.add_notice_handler(lambda n: self.notices.append(n.message_primary))
        self.error = None
        self.thread = threading.Thread(target=self.run, args=(tables, arguments), daemon=True)
        self.start()

    def start(self):
        self.thread.start()

    def run(self, tables, arguments):
        try:
            widen_online(self.connection, tables, **arguments)
        except psycopg.Error as error:
            self.error = error

    def is_running(self):
        return self.thread.is_alive()

    def blockers(self):
        return self.db.value("SELECT pg_blocking_pids(%s)", [self.pid])

    def wait_for(self, condition, what):
        """As wait_until(), but fails at once if the call ends first."""
        wait_until(lambda: condition() or not self.is_running(), what)
        assert self.is_running(), f"the call ended before {what}: {self.error or self.notices}"

    def await_phase(self, phase):
        self.wait_for(lambda: (phase, self.pid) in widenings(self.db).values(), phase)

    def outcome(self):
        """Waits for the call to end, and returns its error or None. Its connection stays open."""
        self.thread.join(120)
        assert not self.is_running(), f"the call does not end: {self.notices[-5:]}"
        return self.error

    def finish(self):
        """Waits for the call to succeed."""
        if error := self.outcome():
            raise error
        self.connection.close()


class HeldCall(Call):
    """A call that goes only as far as advance() lets it. It begins by going to the stop `until`.

    It is held at the first of `tables`, which needs gates_on(). On the way to "catching up", that
    table gets a row with the key 0, which is deleted again at once.
    """

    def __init__(self, db, tables, until, **options):
        self.table = tables[0]
        self.keepers = [connect_like(db), connect_like(db)]
        self.stop = STOPS[0]
        super().__init__(db, tables, **options)
        self.await_stop()
        self.advance(until)

    def start(self):
        self.shut(self.stop)
        super().start()

    def keeper(self, stop):
        """Two connections take turns, so that one stop is shut before the other is opened."""
        return self.keepers[STOPS.index(stop) % 2]

    def shut(self, stop):
        keeper = self.keeper(stop)
        if stop == "waiting":
            keeper.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        elif stop == "swapping":
            keeper.execute(f"BEGIN; LOCK {self.table} IN ACCESS SHARE MODE")
        else:
            keeper.execute(f"SELECT pg_advisory_lock({self.pid}, hashtext('{stop}'))")

    def open(self, stop):
        self.keeper(stop).execute(
            "ROLLBACK" if stop in ("waiting", "swapping") else "SELECT pg_advisory_unlock_all()")

    def await_stop(self):
        if self.stop in ("waiting", "swapping"):
            self.await_phase(self.stop)
            self.wait_for(self.blockers, "a wait for a transaction")
        else:
            self.wait_for(lambda: f"at the gate: {self.stop}" in self.notices, self.stop)

    def advance(self, until):
        for stop in STOPS[STOPS.index(self.stop) + 1:STOPS.index(until) + 1]:
            self.shut(stop)
            if stop == "catching up":
                self.db.execute(f"INSERT INTO {self.table} (id) VALUES (0)")
            self.open(self.stop)
            self.stop = stop
            self.await_stop()
            if stop == "catching up":
                self.db.execute(f"DELETE FROM {self.table} WHERE id = 0")
        return self

    def release(self):
        """Nothing holds the call any longer."""
        for keeper in self.keepers:
            keeper.close()

    def outcome(self):
        self.release()
        return super().outcome()


def leftovers(db):
    """What a widening has in the catalogs, and rows there that belong to no relation."""
    orphans = " ".join(
        f"UNION ALL SELECT '{catalog} of ' || {column} FROM {catalog} "
        f"WHERE {condition} AND {column} NOT IN (SELECT oid FROM pg_class)"
        for catalog, column, condition in [
            ("pg_attribute", "attrelid", "true"), ("pg_index", "indexrelid", "true"),
            ("pg_statistic", "starelid", "true"), ("pg_type", "typrelid", "typrelid <> 0"),
            ("pg_constraint", "conrelid", "conrelid <> 0"),
            ("pg_depend", "objid", "classid = 'pg_class'::regclass"),
            ("pg_depend", "refobjid", "refclassid = 'pg_class'::regclass"),
            ("pg_shdepend", "objid", "classid = 'pg_class'::regclass AND dbid = "
             "(SELECT oid FROM pg_database WHERE datname = current_database())")])
    return db.column(f"""
        SELECT relname::text FROM pg_class
        WHERE relnamespace = 'pg_toast'::regnamespace AND relname !~ '^pg_toast_'
        UNION ALL SELECT relname FROM pg_class
        WHERE relkind = 't' AND oid NOT IN (SELECT reltoastrelid FROM pg_class)
        UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'snowflake_widen%'
        UNION ALL SELECT 'the widening of ' || tbl FROM snowflake_widenings()
        {orphans}""")


def stray_files(db):
    """The sizes of the database's files that belong to no relation, by path.

    A dropped relation's first file stays until the next checkpoint, but is empty and is left out.
    """
    return dict(db.rows(r"""
        WITH paths AS (SELECT pg_relation_filepath(oid) AS path FROM pg_class WHERE NOT relisshared)
        SELECT folder || name, size
        FROM (SELECT DISTINCT substring(path FROM '.*/') FROM paths) AS folders (folder),
             pg_ls_dir(folder) AS name, pg_stat_file(folder || name, true)
        WHERE name ~ '^\d' AND size > 0
          AND folder || substring(name FROM '\d+') NOT IN
              (SELECT path FROM paths WHERE path IS NOT NULL)"""))


def assert_nothing_is_left(db):
    """`db` is a superuser's connection."""
    assert leftovers(db) == []
    # A backend removes files just after its commit or abort.
    wait_until(lambda: not stray_files(db), "the widening's files to be removed")


def assert_sound(db):
    """Runs amcheck on the application's tables, their TOAST tables, and the B-trees of both.

    `db` is a superuser's connection. A standby needs the extension to have been made for it.
    """
    is_standby = db.value("SELECT pg_is_in_recovery()")
    heaps = f"""
        SELECT unnest(ARRAY[oid, nullif(reltoastrelid, 0)]) AS heap FROM pg_class
        WHERE relkind IN ('r', 'm') AND oid >= 16384
          AND relpersistence IN ('p', '{"p" if is_standby else "u"}')"""
    with db.transaction(force_rollback=True):
        if not is_standby:
            db.execute("CREATE EXTENSION IF NOT EXISTS amcheck")
        assert db.rows(f"""
            SELECT heap::regclass::text, found.*
            FROM ({heaps}) AS heaps, verify_heapam(heap, check_toast => true) AS found
            WHERE heap IS NOT NULL""") == []
        db.execute(f"""
            SELECT {"bt_index_check" if is_standby else "bt_index_parent_check"}(c.oid, true)
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
            WHERE amname = 'btree' AND indisvalid AND indrelid IN ({heaps})""")
