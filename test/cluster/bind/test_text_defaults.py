"""Defaults such as nextval('s'::text), for which PostgreSQL records no dependency."""

import pytest
from psycopg import errors

from drawing import is_snowflake_id

FED = "SELECT seq::text, tbl::text FROM snowflake_keys() WHERE tbl IS NOT NULL"


def test_such_a_key_is_listed_measured_widened_and_bound(preloaded):
    db = preloaded
    db.execute("""
        CREATE SEQUENCE users_seq; CREATE SEQUENCE invoice_seq;
        CREATE TABLE users (user_id integer DEFAULT nextval('users_seq'::text) PRIMARY KEY,
            invoice bigint DEFAULT nextval('invoice_seq'::text));
        CREATE TABLE contacts (user_id integer REFERENCES users);
        SELECT setval('users_seq', 2147483647)""")
    assert db.value("SELECT used_share FROM snowflake_keys() WHERE col = 'user_id'") == 1
    db.execute("SELECT snowflake_widen()")
    assert db.column("SELECT snowflake_internal.primary_key_sequences()::text") == ["users_seq"]

    db.execute("INSERT INTO users SELECT snowflake_max_id(now() + '1 day')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="A column that it feeds holds"):
        db.execute("SELECT snowflake_bind('users_seq')")
    db.execute("DELETE FROM users; SELECT snowflake_bind('users_seq')")
    db.execute("INSERT INTO users DEFAULT VALUES; INSERT INTO contacts SELECT user_id FROM users")
    assert is_snowflake_id(db.value("TABLE contacts"))


def test_a_name_is_read_as_postgresql_reads_it(db):
    db.execute("""
        CREATE SCHEMA a; CREATE SCHEMA "B b"; CREATE SCHEMA c;
        CREATE SEQUENCE s; CREATE SEQUENCE a.s; CREATE SEQUENCE "B b"."Odd.Name";
        CREATE SEQUENCE c.lone;
        CREATE TABLE a.near (id int DEFAULT nextval('S'::text));
        CREATE TABLE c.far (id int DEFAULT nextval('s'::varchar));
        CREATE TABLE qualified (id int DEFAULT nextval('"B b" . "Odd.Name"'::text));
        CREATE TABLE single (id int DEFAULT nextval('lone'::text));
        CREATE TABLE broken (a int DEFAULT nextval('none'::text), b int DEFAULT nextval('"'::text),
            c int DEFAULT nextval(''::text), d int DEFAULT nextval('single'::text),
            e int DEFAULT nextval(NULL::text))""")
    assert sorted(db.rows(FED)) == sorted([
        ("a.s", "a.near"), ("s", "c.far"), ('"B b"."Odd.Name"', "qualified"), ("c.lone", "single")])


def test_a_connection_follows_every_change_that_another_makes(shared_server, db):
    other = shared_server.connect(db.info.dbname)
    many = "".join(f"ALTER TABLE u ALTER id SET STATISTICS {n}; ALTER TABLE v ALTER id "
                   f"SET STATISTICS {n}; COMMIT;" for n in range(600))
    for change, expected in [
        ("CREATE SEQUENCE s; CREATE TABLE t (id int); CREATE SCHEMA a", []),
        ("ALTER TABLE t ALTER id SET DEFAULT nextval('s'::text)", [("s", "t")]),
        ("ALTER SEQUENCE s RENAME TO q", []),
        ("CREATE SEQUENCE s; CREATE SEQUENCE a.s", [("s", "t")]),
        ("ALTER TABLE t SET SCHEMA a", [("a.s", "a.t")]),
        ("DROP SEQUENCE a.s", [("s", "a.t")]),
        ("DROP TABLE a.t; CREATE DOMAIN d AS int; CREATE TABLE u (id d)", []),
        ("ALTER DOMAIN d SET DEFAULT nextval('q'::text)", [("q", "u")]),
        ("CREATE TABLE v (id int); ALTER DOMAIN d DROP DEFAULT", []),
        (f"DO $$ BEGIN {many} CREATE TABLE w (id int DEFAULT nextval('s'::text)); END $$",
         [("s", "w")]),
    ]:
        other.execute(change)
        assert db.rows(FED) == expected, change[:80]

    db.execute("BEGIN; DROP TABLE w; ALTER DOMAIN d SET DEFAULT 1")
    assert db.rows(FED) == []
    db.execute("ROLLBACK")
    assert db.rows(FED) == [("s", "w")]
