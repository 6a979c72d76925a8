"""After a takeover, a sequence skips a 64th of what is left below its narrowest limit."""

import psycopg
import pytest

from cluster import Fleet

NEXT = "nextval('s')"


def keyed(column="bigint", default=NEXT, rest=""):
    return f"CREATE TABLE t (id {column} DEFAULT {default}) {rest}"


def checked(condition, column="bigint"):
    return keyed(f"{column} CHECK ({condition})")


def ranges(parent, *bounds, rest=""):
    return "".join(f"; CREATE TABLE {parent}_{index} PARTITION OF {parent} "
                   f"FOR VALUES FROM ({low}) TO ({high}) {rest}"
                   for index, (low, high) in enumerate(bounds))


BY_RANGE = keyed(rest="PARTITION BY RANGE (id)")
PRIMARY = keyed("bigint PRIMARY KEY")
DOWN = "ALTER SEQUENCE s INCREMENT -1 MINVALUE -9000000000000 MAXVALUE 1; "
STRANGER = "CREATE TABLE t (id smallint DEFAULT nextval('s')); ALTER TABLE t OWNER TO stranger"

# The last value that fits, or None, and the schema round a sequence s that stands at 1.
CASES = [
    (None, keyed()),
    (50000, "ALTER SEQUENCE s MAXVALUE 50000"),
    (32767, keyed("smallint")),
    (99999, keyed("numeric(7, 2)")),
    (2**24, keyed("real")),
    (32767, keyed("smallint", "nextval('s'::text)")),
    (32767, keyed("smallint", f"CASE WHEN now() > '2001-01-01' THEN {NEXT} END")),
    (32767, keyed("smallint", "segment_nextval('s')")),
    (32767, keyed("smallint", "segment_id(seq => 's')")),
    (32767, "CREATE TABLE t (id smallint); ALTER SEQUENCE s OWNED BY t.id"),
    (9999, "DROP SEQUENCE s; CREATE TABLE t (id bigint CHECK (id < 10000) "
           "GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s))"),
    (None, STRANGER),
    (32767, STRANGER + "; GRANT USAGE ON s TO stranger"),

    (32767, PRIMARY + "; CREATE TABLE a (x int, id bigint UNIQUE REFERENCES t);"
                      "CREATE TABLE b (r smallint REFERENCES a (id))"),
    (None, "CREATE TABLE t (x smallint, id bigint DEFAULT nextval('s'), UNIQUE (x, id));"
           "CREATE TABLE a (id bigint, x smallint, FOREIGN KEY (x, id) REFERENCES t (x, id))"),
    (7999, PRIMARY + "; ALTER TABLE t ADD up bigint REFERENCES t CHECK (up < 8000)"),
    (7999, keyed() + "; CREATE TABLE c (x int, id bigint DEFAULT 0 CHECK (id < 8000));"
                     "ALTER TABLE c INHERIT t"),

    (99999, checked("id < 1e5")),
    (6400, checked("id <= 6400.5")),
    (6401, checked("6401 >= id")),
    (70000, checked("id BETWEEN 100 AND 70000")),
    (65535, checked("id > 0 AND id::numeric < 2 ^ 16 AND id <> 5")),
    (49999, checked("id IS NULL OR NOT id >= 5e4::bigint")),
    (6999, checked("id < 7000 OR id > 900000")),
    (None, checked("id < 7000 OR id > 0")),
    (None, checked("id % 10 < 9")),
    (None, checked("id < 0")),
    (99999, checked("length(id::text) <= 5")),
    (8999, "CREATE DOMAIN d bigint CHECK (VALUE < 9000); CREATE DOMAIN e d;" + keyed("e")),
    (8999, "CREATE DOMAIN d bigint DEFAULT nextval('s') CHECK (VALUE < 9000);"
           "ALTER DOMAIN d ADD CHECK (VALUE::d > 0); CREATE TABLE t (id d)"),

    (19999, BY_RANGE + ranges("t", (10000, 20000), ("MINVALUE", 10000), (30000, 40000))),
    (None, BY_RANGE + ranges("t", (0, 10000), (10000, "MAXVALUE"))),
    (None, BY_RANGE + ranges("t", (0, 10000)) + "; CREATE TABLE d PARTITION OF t DEFAULT"),
    (19999, BY_RANGE + ranges("t", (0, 10000), (10000, 20000))
     + "; ALTER TABLE t_0 ADD CHECK (id < 10000)"),
    (14999, BY_RANGE + ranges("t", (0, 10000), (10000, 20000), rest="PARTITION BY RANGE (id)")
     + ranges("t_0", (0, 10000)) + ranges("t_1", (10000, 15000))),
    (9999, BY_RANGE + ranges("t", (0, 10000), (10000, 20000), rest="PARTITION BY RANGE (id)")
     + ranges("t_0", (0, 10000))),
    (9999, "CREATE TABLE t (x int, id bigint DEFAULT nextval('s')) PARTITION BY LIST (x);"
           "CREATE TABLE l PARTITION OF t FOR VALUES IN (1) PARTITION BY RANGE (id)"
     + ranges("l", (0, 10000))),
    (19999, keyed(rest="PARTITION BY RANGE ((id / 1000))") + ranges("t", (0, 10), (10, 20))),
    (19999, PRIMARY + "; CREATE TABLE a (id bigint REFERENCES t) PARTITION BY RANGE (id)"
     + ranges("a", (0, 10000), (10000, 20000)) + "; ALTER TABLE a_0 ADD CHECK (id < 10000)"),

    (32767, keyed("bigint", NEXT + "::smallint")),
    (99999, keyed("text", f"'No. ' || lpad({NEXT}::text, 5, '0')")),
    (999999, keyed("text", f"to_char({NEXT}, 'FM\"A0-\"000000')")),
    (9999, keyed("text", f"right('0000' || {NEXT}, 4)")),
    (99999, keyed("varchar(9)", f"'INV-' || {NEXT}")),
    (9999, keyed("varchar(9)", f"concat(to_char(now(), 'YYYY'), '/', {NEXT})")),
    (99999, keyed("varchar(9)", f"format('INV-%s', {NEXT})")),
    (9999, keyed("text CHECK (length(id) < 7)", f"'A-' || {NEXT}")),
    (62499, keyed("numeric(6)", NEXT + " * 16 + 3")),
    (32768, keyed("smallint", "-" + NEXT)),
    (9999, keyed("bigint", NEXT + " % 10000")),

    (-32768, DOWN + keyed("smallint")),
    (-8999, DOWN + checked("id > -9000 AND id < 5")),
    (-9999, DOWN + keyed("varchar(5)")),
    (-20000, DOWN + BY_RANGE + ranges("t", (-20000, -10000), (-10000, 10))),
]


@pytest.fixture(scope="module")
def copy():
    """A connection to a copy of a server that has each case in a schema of its own."""
    with Fleet() as fleet:
        source = fleet.server({"fsync": "off"})
        with source.create_database("cases") as db:
            db.execute("CREATE ROLE stranger")
            for index, (_, schema) in enumerate(CASES):
                db.execute(f"CREATE SCHEMA case{index}; SET search_path = case{index}, public;"
                           f"CREATE SEQUENCE s; {schema}; SELECT setval('s', 1)")
            db.execute("""RESET search_path; SELECT setval('segment_shared', 1);
                          CREATE TABLE shared (id smallint DEFAULT segment_id());
                          CREATE SEQUENCE dated;
                          CREATE TABLE invoices (id bigint DEFAULT segment_dated('dated'))""")
            first = db.value("SELECT segment_dated('dated')")
            db.execute(f"ALTER TABLE invoices ADD CHECK (id < {first + 10000})")
        source.stop()
        made = fleet.blank()
        made.copy_data(source.data)
        with made.start().connect("cases") as db:
            yield db


def test_the_skip_is_a_64th_of_what_is_left(copy):
    wrong = []
    for index, (limit, schema) in enumerate(CASES):
        skipped = abs(copy.value(f"SELECT segment_nextval('case{index}.s')") - 1) - 1
        is_right = skipped >= 1000000 if limit is None else skipped == abs(limit - 1) // 64
        if not is_right:
            wrong.append((schema, limit, skipped))
    assert wrong == []


def test_a_default_without_an_argument_limits_the_shared_sequence(copy):
    assert copy.value("INSERT INTO shared DEFAULT VALUES RETURNING id") == 2 + 32766 // 64


def test_no_lock_on_a_table_delays_the_skip(copy):
    with psycopg.connect(copy.info.dsn) as other:
        other.execute("LOCK invoices")
        copy.execute("SET lock_timeout = '5s'")
        assert copy.value("SELECT segment_dated('dated')") % 1000000 < 10000
