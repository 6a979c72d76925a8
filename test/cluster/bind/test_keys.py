"""What snowflake_keys() lists, and how it measures the share of a key that is used up."""

import pytest

from shards import acting_as, create_role

USAGE = "SELECT used_share, limited_by FROM snowflake_keys() WHERE tbl = 't'::regclass"


def test_it_lists_each_fed_column_and_each_other_sequence(preloaded):
    db = preloaded
    spec = "time=40 worker=3 sequence=9 unit=7ms epoch=2001-02-03"
    db.execute(f"""
        CREATE SEQUENCE alone AS smallint; CREATE SEQUENCE shared; CREATE SEQUENCE typed;
        CREATE DOMAIN d AS bigint DEFAULT nextval('typed');
        CREATE TABLE t (a bigserial, b integer GENERATED ALWAYS AS IDENTITY,
            c text DEFAULT 'no. ' || nextval('shared'), d bigint DEFAULT segment_id('shared'), e d,
            f d DEFAULT 0, g bigint DEFAULT snowflake_nextval('{spec}'),
            h bigint DEFAULT segment_nextval(), i bigserial, j bigint, plain integer);
        CREATE SEQUENCE owned OWNED BY t.j;
        CREATE TEMP TABLE scratch (id serial);
        SELECT snowflake_bind('t_a_seq', 'js53'), segment_bind('t_b_seq'),
            snowflake_adopt('t', 'i')""")
    assert db.rows("""
        SELECT seq::text, col, type::text, generator, bound, layout::text FROM snowflake_keys()
        """) == [
        ("t_a_seq", "a", "bigint", "snowflake", True, "js53"),
        ("t_b_seq", "b", "integer", "segment", True, None),
        ("shared", "c", "text", "native", False, None),
        ("shared", "d", "bigint", "segment", False, None),
        ("typed", "e", "d", "native", False, None),
        (None, "g", "bigint", "snowflake", False, db.value(f"SELECT '{spec}'::snowflake_layout")),
        ("segment_shared", "h", "bigint", "segment", False, None),
        (None, "i", "bigint", "snowflake", False, "default"),
        ("owned", "j", "bigint", "native", False, None),
        ("alone", None, "smallint", "native", False, None),
        ("t_i_seq", None, "bigint", "native", False, None),
    ]


@pytest.mark.parametrize("schema, value, share, limit", [
    ("CREATE SEQUENCE s; CREATE TABLE t (id integer DEFAULT nextval('s'))",
     2147483640, 1, "column public.t.id"),
    ("CREATE SEQUENCE s MAXVALUE 100; CREATE TABLE t (id integer DEFAULT nextval('s'))",
     25, 0.25, "sequence public.s"),
    ("""CREATE SEQUENCE s; CREATE TABLE t (x int, id bigint DEFAULT nextval('s'), UNIQUE (x, id));
        CREATE TABLE "R" (x int, "T id" smallint, FOREIGN KEY (x, "T id") REFERENCES t (x, id))""",
     16384, 0.5, 'column public."R"."T id"'),
    ("CREATE SEQUENCE s INCREMENT -1; CREATE TABLE t (id smallint DEFAULT nextval('s'))",
     -8192, 0.25, "column public.t.id"),
    ("CREATE SEQUENCE s; CREATE TABLE t (id varchar(3) DEFAULT nextval('s'))",
     999, 1, "column public.t.id"),
    ("CREATE SEQUENCE s MINVALUE 50000; CREATE TABLE t (id smallint DEFAULT nextval('s'))",
     50000, 1, "column public.t.id"),
    ("CREATE SEQUENCE s MINVALUE -999999 START 1; CREATE TABLE t (id int2 DEFAULT nextval('s'))",
     8192, 0.25, "column public.t.id"),
    ("CREATE SEQUENCE s MAXVALUE 4; CREATE TABLE t (id numeric(400) DEFAULT nextval('s'))",
     2, 0.5, "sequence public.s"),
])
def test_the_share_is_of_the_narrowest_limit(preloaded, schema, value, share, limit):
    preloaded.execute(f"{schema}; SELECT setval('s', {value})")
    assert preloaded.rows(USAGE) == [(pytest.approx(share, abs=1e-4), limit)]


def test_a_snowflake_sequence_is_measured_by_the_clock(preloaded):
    preloaded.execute("CREATE TABLE t (id bigserial); SELECT snowflake_bind('t_id_seq', 'js53')")
    share = preloaded.value("SELECT nextval('t_id_seq') / 2 ^ 53")
    assert preloaded.rows(USAGE) == [(pytest.approx(share), "layout js53")]


def test_a_position_shows_only_to_those_who_may_know_it(preloaded):
    db = preloaded
    db.execute("CREATE TABLE t (id smallserial); SELECT setval('t_id_seq', 32767)")
    for role, share in [(create_role(db, "stranger"), None), ("pg_monitor", 1)]:
        with acting_as(db, role):
            assert db.rows(USAGE) == [(share, "column public.t.id")]


def test_it_keeps_no_lock_on_a_sequence(preloaded):
    preloaded.execute("CREATE SEQUENCE s")
    preloaded.execute("BEGIN; SELECT * FROM snowflake_keys()")
    assert preloaded.rows("SELECT FROM pg_locks WHERE relation = 's'::regclass") == []


def test_a_computed_argument_is_unknown(preloaded):
    preloaded.execute("""CREATE TABLE t (
        a bigint DEFAULT snowflake_id('js53'::text::snowflake_layout),
        b bigint DEFAULT segment_id('s'::text::regclass))""")
    assert preloaded.rows("SELECT col, seq, generator, layout FROM snowflake_keys()") == [
        ("a", None, "snowflake", None), ("b", None, "segment", None)]
