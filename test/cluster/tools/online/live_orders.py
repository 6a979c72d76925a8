"""An application whose tables have twins that were always wide and get the same writes."""

from online import PHASES, STOPS, HeldCall, assert_sound, gates_on
from widening import narrow, wide

ROWS = 400

TABLES = """
    CREATE {kind} TABLE {t} (
        id KEY_SERIAL PRIMARY KEY, amount integer NOT NULL DEFAULT 0, spare integer, note text);
    ALTER TABLE {t} ALTER note SET STORAGE EXTERNAL;
    INSERT INTO {t} (note)
        SELECT repeat(md5(n::text), CASE n % 40 WHEN 0 THEN 80 ELSE 2 END)
        FROM generate_series(1, {rows}) n;
"""
LINES = """
    CREATE {kind} TABLE {t}_lines (
        parent KEY_TYPE REFERENCES {t} ON UPDATE CASCADE ON DELETE CASCADE);
    INSERT INTO {t}_lines SELECT id FROM {t};
    ALTER TABLE {t}_lines REPLICA IDENTITY FULL;
"""

# The rows that it changes lie all over the table, and some of them have TOAST.
WRITE = """
    INSERT INTO {t} (id, note) VALUES (1000 + {n}, repeat(md5('{n}'), 80)), (2000 + {n}, 'short');
    UPDATE {t} SET amount = amount + 1 WHERE id % 20 = {n} % 20 OR id % 80 = 40;
    UPDATE {t} SET id = id + 10000 WHERE id IN ({n}, {rows} - {n});
    DELETE FROM {t} WHERE id IN (100 + {n}, 300 - {n}, 1999 + {n});
"""


def in_both(narrow_sql, wide_sql=None):
    return (f"SET search_path = twin, public; {wide_sql or narrow_sql}; "
            f"RESET search_path; {narrow_sql};")


class Orders:
    """The table `name`, and `name`_lines, which references it. Their twins are in schema "twin"."""

    def __init__(self, name="orders", has_lines=True, has_gates=True, kind=""):
        self.name = name
        self.tables = [name, f"{name}_lines"] if has_lines else [name]
        self.writes = 0
        schema = (TABLES + (LINES if has_lines else "")).format(t=name, kind=kind, rows=ROWS)
        schema += gates_on(name, ROWS // 2) if has_gates else ""
        self.sql = ("SET lock_timeout = '1min'; CREATE SCHEMA IF NOT EXISTS twin;"
                    + in_both(narrow(schema), wide(schema)))

    def write(self, db):
        self.writes += 1
        db.execute(in_both(WRITE.format(t=self.name, n=self.writes, rows=ROWS)))

    def hold(self, db, until, **options):
        """A call that is held at that stop. The application has written in each phase so far."""
        call = HeldCall(db, [self.name], STOPS[0], **options)
        for stop in STOPS[1:STOPS.index(until) + 1]:
            call.advance(stop)
            if stop in PHASES:
                self.write(db)
        return call


def assert_rows_are_the_twins(db):
    tables = db.column("SELECT relname FROM pg_class "
                       "WHERE relnamespace = 'twin'::regnamespace AND relkind IN ('r', 'p')")
    assert tables
    differences = db.rows(" UNION ALL ".join(f"""
        (SELECT '{table}', left(body, 60), sum(side) FROM (
            SELECT t::text, 1 FROM public.{table} t UNION ALL SELECT t::text, -1 FROM twin.{table} t
        ) AS sides (body, side) GROUP BY body HAVING sum(side) <> 0)""" for table in tables))
    assert differences == [], differences[:10]


def dump(server, db, *options, application_name="pg_dump"):
    return server.dump_lines(
        *options, f"dbname={db.info.dbname} application_name={application_name}")


def assert_widened(db):
    """The tables are sound, and equal their twins in rows and in definition."""
    public, twin = (db.column(f"""
        SELECT relname || ' ' || replace(definition, 'twin.', 'public.') FROM pg_class c, LATERAL (
            SELECT concat_ws(' ', attnum, attname, atttypid::regtype) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT pg_get_indexdef(indexrelid) || indisvalid FROM pg_index
            WHERE indrelid = c.oid
            UNION ALL SELECT conname || convalidated FROM pg_constraint WHERE conrelid = c.oid
            UNION ALL SELECT relowner::regrole::text
        ) AS parts (definition)
        WHERE relnamespace = '{schema}'::regnamespace AND relkind IN ('r', 'p', 'v')
          AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
        ORDER BY 1""") for schema in ("public", "twin"))
    assert public == twin, set(public) ^ set(twin)
    assert_rows_are_the_twins(db)
    assert_sound(db)
