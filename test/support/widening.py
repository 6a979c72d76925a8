"""Widening a schema, and comparing it with one that was wide from the start."""

import itertools
import re
from pathlib import Path

import pytest

from cluster import MAJOR, ODD_STRINGS, Fleet
from libraries import build_library
from online import GATES, PHASES, HeldCall, assert_nothing_is_left, assert_sound, gates_on

ROLES = ["keeper", "reader", "writer", "other"]
TABLESPACE = "spare"

SCHEMAS = Path(__file__).parents[1] / "cluster/tools/widening/schemas"

# Under these, a definition that was read or run carelessly would change.
ODD_SETTINGS = f"""
    SET search_path = public, pg_catalog; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5;
    SET IntervalStyle = sql_standard; SET quote_all_identifiers = on;
    {ODD_STRINGS}; SET default_tablespace = spare;
    CREATE FUNCTION public.lower(text) RETURNS text IMMUTABLE RETURN 'a trap';
"""

# A table at which to hold an online widening, so that the other tables need no gates.
HELD = f"""
    CREATE TABLE held (id KEY_SERIAL); INSERT INTO held DEFAULT VALUES;
    {GATES} {gates_on("held")}"""

each_schema = pytest.mark.parametrize("name", sorted(path.stem for path in SCHEMAS.glob("*.sql")))

_database_numbers = itertools.count()


def read_schema(name):
    """A file of SCHEMAS. One whose name ends in a number needs that version of PostgreSQL."""
    needs = re.search(r"\d*$", name)[0]
    if MAJOR < int(needs or 0):
        pytest.skip(f"it needs PostgreSQL {needs}")
    return (SCHEMAS / f"{name}.sql").read_text()


def narrow(schema):
    """KEY_TYPE, KEY_SERIAL and SMALL_KEY stand for the types that a widening is to change."""
    return schema.replace("SMALL_KEY", "smallint").replace("KEY_TYPE", "integer").replace(
        "KEY_SERIAL", "serial")


def wide(schema):
    return schema.replace("SMALL_KEY", "bigint").replace("KEY_TYPE", "bigint").replace(
        "KEY_SERIAL", "bigserial")


@pytest.fixture(scope="session")
def widening_server():
    """A server with the ROLES, the TABLESPACE and a "closed" one, and a label provider "any"."""
    with Fleet() as fleet:
        server = fleet.blank({"fsync": "off", "wal_level": "logical",
                              "allow_in_place_tablespaces": "on"})
        server.settings["shared_preload_libraries"] = (
            f"pg_snowflake, {build_library('any_label', server.folder)}")
        with server.init().start().connect() as connection:
            for role in ROLES:
                connection.execute(f"CREATE ROLE {role} LOGIN")
            connection.execute(f"CREATE TABLESPACE {TABLESPACE} LOCATION ''")
            connection.execute("CREATE TABLESPACE closed LOCATION ''")
            connection.execute(f"GRANT CREATE ON TABLESPACE {TABLESPACE} TO PUBLIC")
        yield server


class Schemas:
    """Makes databases that have the extension, and a schema "public" in which all may create."""

    def __init__(self, server):
        self.server = server
        self.names = []

    def load(self, schema):
        """A superuser's connection to a new database with `schema`. It collects `notices`."""
        name = f"widening{next(_database_numbers)}"
        self.names.append(name)
        db = self.server.copy_database(name)
        db.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
        db.execute(schema)
        db.notices = []
        db.add_notice_handler(lambda notice: db.notices.append(notice.message_primary))
        return db

    def connect(self, db, user="postgres"):
        return self.server.connect(db.info.dbname, user)

    def dump(self, db):
        return self.server.dump_lines(db.info.dbname)

    def unordered_dump(self, db):
        """The same with each table's rows sorted, since an online widening may move them."""
        lines, start = self.dump(db), None
        for number, line in enumerate(lines):
            if line.startswith("COPY "):
                start = number + 1
            elif start and line == "\\.":
                lines[start:number], start = sorted(lines[start:number]), None
        return lines

    def wide_dump(self, schema, writes):
        """What widen_under_writes() must give."""
        db = self.load(wide(schema))
        for statements in rounds_of(writes):
            db.execute(statements)
        return self.unordered_dump(db)

    def run_script(self, db, statements, before=""):
        script = "".join(f"{statement};\n" for statement in statements)
        return self.server.run_script(before + script, "-qAt1", "-f", "-", db.info.dbname).stdout


@pytest.fixture
def schemas(widening_server):
    made = Schemas(widening_server)
    yield made
    with widening_server.connect() as connection:
        for name in made.names:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def widen(db, tables=None, dry_run=False):
    if tables is None:
        return db.column("SELECT snowflake_widen(dry_run => %s)", [dry_run])
    return db.column("SELECT snowflake_widen(%s::regclass[], dry_run => %s)", [tables, dry_run])


def oids_of_tables(db):
    return dict(db.rows("SELECT oid::regclass::text, oid FROM pg_class "
                        "WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace"))


def files_of_copies(db):
    """The file of each copy of an online widening, by the name of its table."""
    return dict(db.rows("""
        SELECT t.oid::regclass::text, c.relfilenode
        FROM pg_class t JOIN pg_class c ON c.relname = 'snowflake_copy_' || t.oid"""))


def swapped_in(db, files):
    """The tables that now have the files that their copies had."""
    return {table for table, file in files.items()
            if db.value("SELECT pg_relation_filenode(%s)", [table]) == file} - {"held"}


def rounds_of(writes):
    """`writes` for each phase of an online widening, and for afterwards. {n} counts from 1."""
    return [writes.format(n=n + 1) for n in range(len(PHASES) + 1)]


def widen_under_writes(db, writes, **options):
    """Widens the tables of schema "public", which has HELD, online. Returns swapped_in()."""
    oids = oids_of_tables(db)
    *meanwhile, afterwards = rounds_of(writes)
    call = HeldCall(db, ["held", *sorted(oids.keys() - {"held"})], PHASES[0], **options)
    for phase, statements in zip(PHASES, meanwhile):
        call.advance(phase)
        db.execute(statements)
    files = files_of_copies(db)
    call.finish()
    copied = swapped_in(db, files)
    assert oids_of_tables(db) == oids
    assert_nothing_is_left(db)
    assert_sound(db)
    db.execute(afterwards)
    return copied


def findings(db, severity):
    """The problems and remedies of snowflake_check(), by object."""
    found = {}
    for name, text in db.rows("SELECT object, problem || ' ' || remedy "
                              "FROM snowflake_check() WHERE severity = %s", [severity]):
        found[name] = f"{found.get(name, '')}{text} "
    return found


def rewrites_by(db, work):
    """Calls `work`, and returns the name of a table for each time that it is rewritten."""
    db.execute("""
        CREATE FUNCTION pg_temp.report() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE 'rewrites %', pg_event_trigger_table_rewrite_oid()::regclass; END $$;
        CREATE EVENT TRIGGER report ON table_rewrite EXECUTE FUNCTION pg_temp.report()""")
    work()
    db.execute("DROP EVENT TRIGGER report")
    return sorted(notice.removeprefix("rewrites public.") for notice in db.notices
                  if notice.startswith("rewrites "))


def read_views(db):
    """A view that was wrongly left alone dumps like a new one, and fails only when it is read."""
    for view in db.column("SELECT oid::regclass FROM pg_class WHERE relkind = 'v' AND oid > 16383"):
        db.execute(f"TABLE {view}")


def types_of(db, *columns):
    return [db.value("SELECT format_type(atttypid, NULL) FROM pg_attribute "
                     "WHERE attrelid = %s::regclass AND attname = %s", column.rsplit(".", 1))
            for column in columns]
