"""lastval() never gives another table's key after one of our defaults has made a key."""

import pytest
from psycopg import errors

from binding import copy_in
from shards import acting_as, create_role

SCHEMA = """
    CREATE TABLE other (id serial PRIMARY KEY);
    CREATE TABLE ident (id int GENERATED ALWAYS AS IDENTITY);
    CREATE TABLE orders (id bigserial PRIMARY KEY, x int);
    CREATE FUNCTION inlined() RETURNS bigint RETURN lastval();
"""
OTHER = "INSERT INTO other DEFAULT VALUES RETURNING id"
ORDER = "INSERT INTO orders DEFAULT VALUES"
DEFAULT = "ALTER TABLE orders ALTER id SET DEFAULT "


def unknown():
    return pytest.raises(errors.ObjectNotInPrerequisiteState, match="does not know the last key")


@pytest.fixture(params=[("shared_server", "db"), ("preloading_server", "preloaded")],
                ids=["not preloaded", "preloaded"])
def connect(request):
    """Sets a database up, and returns a new connection, which has not yet used the library."""
    server, db = map(request.getfixturevalue, request.param)
    db.execute(SCHEMA)
    opened = []

    def after(statement):
        db.execute(statement)
        opened.append(server.connect(db.info.dbname))
        return opened[-1]

    yield after
    for connection in opened:
        connection.close()


def test_lastval_fails_after_any_key_default_until_the_next_native_draw(connect):
    for statement in [
        "SELECT segment_adopt('orders', 'id')",
        "SELECT snowflake_adopt('orders', 'id')",
        DEFAULT + "snowflake_sharded_id(3, "
        "'time=41 worker=5 sequence=9 shard=8 unit=1ms epoch=2020-01-01')",
        DEFAULT + "segment_dated('orders_id_seq', 'day', 6, 'UTC')",
    ]:
        db = connect(statement)
        db.execute("PREPARE early AS SELECT lastval()")
        for insert in [
            lambda: db.execute(ORDER),
            lambda: db.execute("INSERT INTO orders VALUES (DEFAULT), (DEFAULT)"),
            lambda: db.execute(f"WITH new AS ({OTHER}) INSERT INTO orders (x) TABLE new"),
            lambda: copy_in(db, "orders (x)", [1, 2]),
        ]:
            key = db.value(OTHER)
            assert db.value("EXECUTE early") == db.value("SELECT inlined()") == key
            insert()
            for read in "SELECT lastval()", "EXECUTE early", "SELECT inlined()":
                with unknown():
                    db.execute(read)
            assert db.value("SELECT currval('other_id_seq')") in (key, key + 1)
        db.execute(ORDER)
        key = db.value("INSERT INTO ident DEFAULT VALUES RETURNING id")
        assert db.value("SELECT lastval()") == key


def test_a_lastval_that_was_compiled_before_the_key_fails_too(connect):
    connect("SELECT snowflake_adopt('orders', 'id')")
    for statement in [
        f"{ORDER} RETURNING lastval()",
        f"WITH new AS ({ORDER} RETURNING id) SELECT lastval() FROM new",
        f"DO $$ DECLARE key bigint; BEGIN FOR i IN 1..2 LOOP key := lastval(); {ORDER}; "
        "END LOOP; END $$",
    ]:
        db = connect("SELECT")
        db.execute(OTHER)
        with unknown():
            db.execute(statement)


def test_a_function_reads_the_native_key_of_its_own_statement(connect):
    db = connect("SELECT snowflake_adopt('orders', 'id')")
    db.execute(ORDER)
    assert db.rows(f"{OTHER}, inlined()") == [(1, 1)]


def test_merge_makes_keys_too(db):
    if db.info.server_version < 150000:
        pytest.skip("there is no MERGE")
    db.execute(f"{SCHEMA}; SELECT snowflake_adopt('orders', 'id'); {OTHER}")
    db.execute("MERGE INTO orders USING other ON false WHEN NOT MATCHED THEN INSERT DEFAULT VALUES")
    with unknown():
        db.execute("SELECT lastval()")


def test_a_role_needs_no_privilege_for_the_insert_or_for_the_error(connect):
    db = connect("SELECT snowflake_adopt('orders', 'id')")
    role = create_role(db, "app")
    db.execute(f"GRANT ALL ON other, other_id_seq, orders TO {role}")
    with acting_as(db, role):
        db.execute(f"{OTHER}; {ORDER}")
        with unknown():
            db.execute("SELECT lastval()")
        assert db.value(f"{OTHER}, lastval()") == db.value("SELECT lastval()")


def test_ids_that_are_no_keys_leave_lastval_alone(connect):
    db = connect("ALTER TABLE other ADD code bigint DEFAULT snowflake_id()")
    key = db.value(OTHER)
    db.execute("SELECT snowflake_id(), segment_id(); UPDATE other SET code = DEFAULT")
    assert db.value("SELECT lastval()") == key


def test_a_key_default_also_ends_the_lastval_of_a_bound_sequence(preloaded):
    preloaded.execute(SCHEMA)
    preloaded.execute("SELECT segment_bind('other_id_seq'), snowflake_adopt('orders', 'id')")
    for _ in range(2):
        key = preloaded.value(OTHER)
        assert preloaded.value("SELECT lastval()") == key
        preloaded.execute(ORDER)
        with unknown():
            preloaded.execute("SELECT lastval()")
        assert preloaded.value("SELECT currval('other_id_seq')") == key
