"""snowflake_bind_all(), and the rule for new keys that it leaves behind."""

import pytest
from psycopg import errors
from psycopg.errors import ObjectNotInPrerequisiteState as Refused

from binding import label_of
from shards import acting_as, create_role

LABELS = "SELECT objname, label FROM pg_seclabels"
RULE = "SHOW pg_snowflake.bind_new"
TWO = "CREATE TABLE a (id bigserial PRIMARY KEY); CREATE TABLE b (id bigserial PRIMARY KEY)"


def test_it_binds_the_bigint_primary_keys_and_says_what_it_left(preloaded):
    db = preloaded
    db.execute("""
        CREATE TABLE plain (id bigserial PRIMARY KEY, counter bigserial);
        CREATE TABLE ident (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
        CREATE TABLE cached (id bigserial PRIMARY KEY); SELECT segment_bind('cached_id_seq');
        CREATE TABLE other (id bigserial PRIMARY KEY); SELECT snowflake_bind('other_id_seq');
        CREATE TABLE narrow (id serial PRIMARY KEY);
        CREATE TABLE adopted (id bigserial PRIMARY KEY); SELECT snowflake_adopt('adopted', 'id');
        CREATE TABLE member (id bigserial PRIMARY KEY);
        ALTER EXTENSION plpgsql ADD TABLE member;
        ALTER EXTENSION plpgsql ADD SEQUENCE member_id_seq;
        CREATE TEMP TABLE scratch (id bigserial PRIMARY KEY);
        CREATE SEQUENCE invoices;
        CREATE TABLE padded (no text PRIMARY KEY DEFAULT lpad(nextval('invoices')::text, 8, '0'))
    """)
    for count in 3, 0:
        db.notices.clear()
        db.execute("CALL snowflake_bind_all('js53')")
        assert dict(db.rows(LABELS)) == {
            **dict.fromkeys(["plain_id_seq", "ident_id_seq", "cached_id_seq"], "snowflake js53"),
            "other_id_seq": "snowflake default"}
        assert db.notices == [
            f'bound {count} keys to layout "js53", which is now the rule for new keys',
            "left the keys that are narrower than bigint: public.narrow",
            "left the keys whose defaults call pg_snowflake: public.adopted",
            "left the sequences that are bound to another layout: public.other_id_seq"]


@pytest.mark.parametrize("bound", ["attached"], indirect=True)
def test_an_attached_key_is_left(bound):
    bound.db.execute("CALL snowflake_bind_all()")
    assert bound.db.notices[-1] == "left the sequences that are attached to stores: public.s"
    bound.assert_next(bound.db.value("SELECT nextval('s')"))


def test_one_error_lists_the_blockers_and_nothing_is_bound(preloaded):
    db = preloaded
    db.execute(f"""{TWO};
        CREATE TABLE round (id bigint GENERATED ALWAYS AS IDENTITY (CYCLE) PRIMARY KEY);
        CREATE TABLE c (x integer REFERENCES b)""")
    with pytest.raises(Refused, match=r"(?s)round_id_seq.*NO CYCLE.*c\.x.*bigint.*unbind\("):
        db.execute("CALL snowflake_bind_all(force => true)")
    assert (db.rows(LABELS), db.value(RULE)) == ([], "off")

    db.execute("SELECT snowflake_unbind(oid) FROM pg_class WHERE relname LIKE '%_id_seq'")
    db.execute("CALL snowflake_bind_all()")
    assert db.rows(LABELS) == [("a_id_seq", "snowflake default")]
    assert db.notices[-1] == (
        "left the unbound sequences that have blockers: public.round_id_seq, public.b_id_seq")


def test_the_error_is_bounded_and_has_every_remedy(preloaded):
    identity = "id bigint GENERATED ALWAYS AS IDENTITY"
    preloaded.execute(";".join(
        f"CREATE TABLE t{n} ({identity} (CYCLE) PRIMARY KEY, up integer REFERENCES t{n})"
        for n in range(30)))
    preloaded.execute(f"CREATE TABLE z ({identity} (INCREMENT -1) PRIMARY KEY CHECK (id < 0))")
    with pytest.raises(Refused) as refusal:
        preloaded.execute("CALL snowflake_bind_all()")
    detail = refusal.value.diag.message_detail
    assert len(detail.splitlines()) < 30
    for remedy in "20 more: It has CYCLE", "positive INCREMENT", "to bigint", "Change or drop":
        assert remedy in detail


def test_a_guess_needs_force(preloaded):
    preloaded.execute("CREATE TABLE orders (id bigserial PRIMARY KEY); "
                      "CREATE TABLE items (order_id integer)")
    with pytest.raises(Refused, match=r"(?s)items\.order_id.*force => true"):
        preloaded.execute("CALL snowflake_bind_all()")
    preloaded.execute("CALL snowflake_bind_all(force => true)")
    assert label_of(preloaded, "orders_id_seq") == "snowflake default"


def test_it_commits_each_key_unless_it_is_in_a_transaction_block(preloading_server, preloaded):
    db = preloaded
    db.execute(TWO)
    db.execute("BEGIN; CALL snowflake_bind_all(); ROLLBACK")
    assert (db.rows(LABELS), db.value(RULE)) == ([], "off")

    db.execute("SET lock_timeout = 200")
    with preloading_server.connect(db.info.dbname) as writer:
        writer.execute("BEGIN; INSERT INTO b DEFAULT VALUES")
        with pytest.raises(errors.LockNotAvailable):
            db.execute("CALL snowflake_bind_all()")
        writer.execute("COMMIT")
    assert db.rows(LABELS) == [("a_id_seq", "snowflake default")]
    db.execute("RESET lock_timeout")
    db.execute("DO 'BEGIN CALL snowflake_bind_all(); END'")
    assert label_of(db, "b_id_seq") == "snowflake default"


def test_the_owner_binds_only_its_own_keys_and_can_end_the_rule(preloaded):
    db, name = preloaded, preloaded.info.dbname
    owner = create_role(db, "owner")
    db.execute(f"{TWO}; ALTER TABLE a OWNER TO {owner}")
    for statement in ["CALL snowflake_bind_all()",
                      f"ALTER DATABASE {name} SET pg_snowflake.bind_new = snowflake"]:
        with acting_as(db, owner), pytest.raises(errors.InsufficientPrivilege, match="database"):
            db.execute(statement)

    db.execute(f"ALTER DATABASE {name} OWNER TO {owner}")
    with acting_as(db, owner), pytest.raises(Refused, match="b_id_seq: It belongs to role"):
        db.execute("CALL snowflake_bind_all()")
    db.execute("SELECT snowflake_bind('b_id_seq')")
    with acting_as(db, owner):
        db.execute("CALL snowflake_bind_all()")
        assert (label_of(db, "a_id_seq"), db.value(RULE)) == ("snowflake default", "snowflake")
        db.execute(f"ALTER DATABASE {name} RESET pg_snowflake.bind_new")
        assert db.value(RULE) == "off"
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute("SET pg_snowflake.bind_new = segment")


def test_open_connections_follow_the_rule_unless_they_have_their_own(preloading_server, preloaded):
    name = preloaded.info.dbname
    with preloading_server.connect(name) as older, preloading_server.connect(name) as own:
        own.execute("SET pg_snowflake.bind_new = off")
        preloaded.execute("CALL snowflake_bind_all('js53')")
        with preloading_server.connect(name) as newer:
            for table, connection in dict(a=preloaded, b=older, c=newer, d=own).items():
                connection.execute(f"CREATE TABLE {table} (id bigserial PRIMARY KEY)")
            preloaded.execute(f"ALTER DATABASE {name} RESET pg_snowflake.bind_new")
            newer.execute("CREATE TABLE e (id bigserial PRIMARY KEY)")
    assert dict(preloaded.rows(LABELS)) == {f"{t}_id_seq": "snowflake js53" for t in "abc"}


def test_a_dump_with_create_restores_the_rule_as_the_owner(preloading_server, preloaded):
    server, owner = preloading_server, create_role(preloaded, "owner")
    name = f"{preloaded.info.dbname}_dumped"
    with server.copy_database(name) as db:
        db.execute(f"ALTER ROLE {owner} CREATEDB; ALTER DATABASE {name} OWNER TO {owner}; {TWO}")
        db.execute("CALL snowflake_bind_all('js53')")
    dump = server.run("pg_dump", "--create", "--clean", "--use-set-session-authorization", name)
    server.run_script(dump.stdout, "postgres")
    with server.connect(name) as db:
        assert (db.value(RULE), label_of(db, "b_id_seq")) == ("snowflake js53", "snowflake js53")
