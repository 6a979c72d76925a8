"""No setting of the caller changes what the extension's SQL does."""

from pathlib import Path

import psycopg

from cluster import HOSTILE_SETTINGS

CATALOG = Path(__file__).parents[1].joinpath("upgrade", "catalog.sql").read_text()

SCHEMA = r"""
    CREATE TABLE "Users" (id serial PRIMARY KEY,
        seen timestamptz CHECK (seen > '2020-02-01 00:00+00' OR id > 0));
    CREATE TABLE notes ("userId" integer, owner integer REFERENCES "Users");
    CREATE VIEW recent AS SELECT id, 'a\b' AS text, '-1 day +2 hours'::interval AS span,
        0.1234567890123::float8 AS share, '\x00ff'::bytea AS bytes, '{NULL}'::text[] AS nothing,
        '2020-02-01 00:00+00'::timestamptz AS since, id = NULL AS unknown FROM "Users";
    CREATE FUNCTION last_user() RETURNS integer LANGUAGE plpgsql AS $$
        DECLARE found_id integer;
        BEGIN SELECT id INTO found_id FROM "Users"; RETURN found_id; END $$;
    CREATE SEQUENCE short;
    CREATE TABLE codes (code numeric(9) DEFAULT nextval('short'));
    CREATE TABLE orders (id bigserial PRIMARY KEY);
    INSERT INTO orders VALUES (5000000000000000000);
    CREATE TABLE events (id bigint DEFAULT snowflake_id()) PARTITION BY RANGE (id);
"""

CALLS = [
    "SELECT concat_ws('|', severity, object, problem, remedy) FROM public.snowflake_check()",
    "SELECT public.snowflake_widen(dry_run => true)",
    "SELECT concat_ws('|', seq::oid, col, generator, limited_by) FROM public.snowflake_keys()",
    """SELECT public.snowflake_adopt('public."Users"', 'id', dry_run => true,
        allow_rewrite => true)""",
    "SELECT public.snowflake_adopt('public.orders', 'id', dry_run => true)",
    "SELECT public.segment_adopt('public.orders', 'id', dry_run => true)",
    "SELECT public.snowflake_partition('public.events', 'year', 2, '2 years', 'Asia/Tokyo', true)",
    "SELECT public.snowflake_bind('public.short')",
    """SELECT public.snowflake_bind('public."Users_id_seq"')""",
]


def connect_with_hostile_settings(server, db):
    connection = server.connect(db.info.dbname)
    for name, value in HOSTILE_SETTINGS.items():
        connection.execute("SELECT set_config(%s, %s, false)", [name, value])
    return connection


def outcome(connection, call):
    try:
        return connection.column(call)
    except psycopg.Error as error:
        message = error.diag.message_primary.replace('"', "")  # as quote_all_identifiers asks
        return error.sqlstate, message, error.diag.message_detail


def test_results_and_errors_are_the_same(preloading_server, preloaded):
    preloaded.execute(SCHEMA)
    with connect_with_hostile_settings(preloading_server, preloaded) as hostile:
        for call in CALLS:
            expected = outcome(preloaded, call)
            assert expected not in ([], [""]), call
            assert outcome(hostile, call) == expected, call


def test_the_install_script_makes_the_same_catalog_and_leaves_the_settings(shared_server, db):
    expected = set(db.rows(CATALOG))
    with connect_with_hostile_settings(shared_server, db) as hostile:
        hostile.execute("DROP EXTENSION pg_snowflake")
        hostile.execute("LOAD 'pg_snowflake'; LOAD 'plpgsql'")
        settings = hostile.rows("SHOW ALL")
        with hostile.transaction():
            hostile.execute("CREATE EXTENSION pg_snowflake SCHEMA public")
            assert hostile.rows("SHOW ALL") == settings
    assert set(db.rows(CATALOG)) == expected
