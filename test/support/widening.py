"""Widening a schema, and comparing it with one that was wide from the start."""

import itertools

import pytest

from cluster import Fleet
from libraries import build_library

ROLES = ["keeper", "reader", "writer", "other"]
TABLESPACE = "spare"

_database_numbers = itertools.count()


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
        text = self.server.run("pg_dump", db.info.dbname).stdout
        return [line for line in text.splitlines() if not line.startswith("\\")]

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


def tables_argument(tables):
    """The first argument of a call and its parameters. None leaves the argument out."""
    return ([], []) if tables is None else (["%s::regclass[]"], [tables])


def widen(db, tables=None, dry_run=False):
    arguments, values = tables_argument(tables)
    return db.column(f"SELECT snowflake_widen({', '.join([*arguments, 'dry_run => %s'])})",
                     [*values, dry_run])


def findings(db, severity, tables=None):
    """The problems and remedies of snowflake_check(), by object."""
    arguments, values = tables_argument(tables)
    found = {}
    for name, text in db.rows("SELECT object, problem || ' ' || remedy "
                              f"FROM snowflake_check({', '.join(arguments)}) WHERE severity = %s",
                              [*values, severity]):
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


def types_of(db, *columns):
    return [db.value("SELECT format_type(atttypid, NULL) FROM pg_attribute "
                     "WHERE attrelid = %s::regclass AND attname = %s", column.rsplit(".", 1))
            for column in columns]
