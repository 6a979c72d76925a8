"""Databases with a bound sequence, on a server that preloads the library."""

import itertools

import pytest
from psycopg import sql

from cluster import PRELOADED, Fleet
from drawing import is_snowflake_id, worker_id_of
from shards import unique

KINDS = ["snowflake", "segment", "attached"]
MAXIMUM = 2**63 - 1

# The kinds for which a native value could be a repeat. Their "guard" makes native nextval() fail:
# a sequence that is bound to Snowflake IDs is sealed, and an attached one is parked.
guarded_kinds = pytest.mark.parametrize("bound", ["snowflake", "attached"], indirect=True)
segment_kinds = pytest.mark.parametrize("bound", ["segment", "attached"], indirect=True)
snowflake_kind = pytest.mark.parametrize("bound", ["snowflake"], indirect=True)

_database_numbers = itertools.count()


@pytest.fixture(scope="session")
def preloading_server():
    with Fleet() as fleet:
        yield fleet.server({**PRELOADED, "fsync": "off", "max_prepared_transactions": 1})


@pytest.fixture
def preloaded(preloading_server):
    """A superuser's connection to a new database. Its `notices` lists the notices received."""
    name = f"bound{next(_database_numbers)}"
    with preloading_server.copy_database(name) as connection:
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection
    with preloading_server.connect() as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Bound:
    """Binds sequences as one of the KINDS, and tells their values from native ones."""

    def __init__(self, server, db, kind, store_url=None):
        self.server, self.db, self.kind = server, db, kind
        self.last = {}
        if kind == "attached":
            db.execute(sql.SQL("CREATE SERVER tickets FOREIGN DATA WRAPPER segment_store "
                               "OPTIONS (url {})").format(store_url))

    def connect(self, user="postgres"):
        return self.server.connect(self.db.info.dbname, user)

    def bind(self, seq="s"):
        """Also draws one value, so that a segment sequence has a range in the cache."""
        if self.kind == "attached":
            self.db.execute("SELECT segment_attach(%s, %s, '{tickets}')", [seq, unique("key")])
        function = "snowflake_bind" if self.kind == "snowflake" else "segment_bind"
        self.db.execute(f"SELECT {function}(%s)", [seq])
        with self.connect() as other:
            self.last[seq] = other.value("SELECT nextval(%s)", [seq])

    def assert_next(self, values, seq="s"):
        """Asserts that the values were served. A native nextval() would fail or skip the range."""
        values = values if isinstance(values, list) else [values]
        assert values
        for value in values:
            if self.kind == "snowflake":
                assert value > self.last[seq]
                assert is_snowflake_id(value) and worker_id_of(value) == 1
            else:
                assert value == self.last[seq] + 1
            self.last[seq] = value


@pytest.fixture(params=KINDS)
def bound(request, preloading_server, preloaded, stores):
    """A Bound of each kind in turn, whose sequence s gives the key of table t."""
    url = stores("postgresql").url if request.param == "attached" else None
    made = Bound(preloading_server, preloaded, request.param, url)
    preloaded.execute("""
        CREATE SEQUENCE s;
        CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('s'), x integer);
        ALTER SEQUENCE s OWNED BY t.id""")
    made.bind()
    return made


def copy_in(connection, target, lines, options=""):
    with connection.cursor().copy(f"COPY {target} FROM STDIN {options}") as copy:
        copy.write("".join(f"{line}\n" for line in lines))


def keys_of(connection, table="t"):
    return connection.column(f"SELECT id FROM {table} ORDER BY x")


def label_of(connection, seq="s"):
    labels = connection.column("SELECT label FROM pg_seclabel WHERE objoid = %s::regclass "
                               "AND provider = 'pg_snowflake'", [seq])
    return labels[0] if labels else None


def unserved_nextval(connection, seq="s"):
    """Calls PostgreSQL's own nextval(), through a domain's default in the rewrite of a table."""
    connection.execute(f"""
        CREATE TEMP TABLE rewritten AS SELECT;
        CREATE DOMAIN pg_temp.drawn AS bigint DEFAULT nextval('{seq}');
        ALTER TABLE rewritten ADD id pg_temp.drawn""")
    value = connection.value("SELECT id::bigint FROM rewritten")
    connection.execute("DROP TABLE rewritten; DROP DOMAIN pg_temp.drawn")
    return value
