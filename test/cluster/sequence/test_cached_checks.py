"""A statement skips the checks that an earlier one made, and still notices every change."""

import pytest
from psycopg import errors

from binding import snowflake_kind
from cluster import FROZEN
from drawing import SEGMENT, SNOWFLAKE, Blocked, assert_rising, both_generators
from shards import create_role

OWN = "segment_nextval('s')"


def settle(connection, generator):
    """Draws often enough that the next statement skips its checks, unless something changes."""
    return [connection.draw(generator)[0] for _ in range(3)]


@pytest.fixture
def other(shared_server, db):
    """A second connection to `db`, in which the sequence s has been created."""
    db.execute("CREATE SEQUENCE s")
    with shared_server.connect(db.info.dbname) as connection:
        yield connection


@pytest.mark.parametrize("give, take", [
    ("GRANT USAGE ON s TO {role}", "REVOKE USAGE ON s FROM {role}"),
    ("GRANT USAGE ON s TO {team}; GRANT {team} TO {role}", "REVOKE {team} FROM {role}"),
    ("ALTER ROLE {role} SUPERUSER", "ALTER ROLE {role} NOSUPERUSER"),
    ("GRANT USAGE ON s TO pg_database_owner; ALTER DATABASE {database} OWNER TO {role}",
     "ALTER DATABASE {database} OWNER TO postgres"),
], ids=["grant", "membership", "superuser", "database"])
def test_a_privilege_that_is_taken_away_ends_at_once(db, other, give, take):
    names = {"role": create_role(db, "app"), "team": create_role(db, "team"),
             "database": db.info.dbname}
    db.execute(give.format(**names))
    other.execute(f"SET ROLE {names['role']}")
    settle(other, OWN)
    db.execute(take.format(**names))
    with pytest.raises(errors.InsufficientPrivilege):
        other.draw(OWN)


def test_another_role_has_its_own_checks(bound):
    db = bound.db
    role = create_role(db, "guest")
    settle(db, "nextval('s')")
    db.execute(f"SET ROLE {role}")
    with pytest.raises(errors.InsufficientPrivilege):
        db.draw("nextval('s')")


@snowflake_kind
def test_callers_that_take_turns_do_not_look_for_the_ceiling_again(bound):
    def scans():
        return db.value("SELECT pg_stat_get_xact_numscans('pg_extension_name_index'::regclass)")

    db = bound.db
    db.execute("CREATE TABLE u (id bigint GENERATED ALWAYS AS IDENTITY)")
    bound.bind("u_id_seq")
    both = "INSERT INTO t DEFAULT VALUES; INSERT INTO u DEFAULT VALUES;"
    with db.transaction():
        db.execute(both * 2)
        before = scans()
        db.execute(both * 50)
        assert scans() - before < 10


@both_generators
def test_a_read_only_transaction_is_refused(db, generator):
    settle(db, generator)
    db.execute("BEGIN READ ONLY")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        db.draw(generator)


@pytest.mark.parametrize("generator, sequence", [(SNOWFLAKE, "snowflake_ceiling"),
                                                 (SEGMENT, "segment_shared")])
def test_each_transaction_locks_the_sequence(db, generator, sequence):
    settle(db, generator)
    with db.transaction():
        db.draw(generator)
        assert db.column("SELECT mode FROM pg_locks WHERE pid = pg_backend_pid() "
                         "AND relation = %s::regclass", [sequence]) == ["RowExclusiveLock"]


@pytest.mark.parametrize("change, following", [
    ("SELECT setval('s', 1000)", 1001),
    ("SELECT setval('s', 16)", 17),  # the value that the page has
    ("ALTER SEQUENCE s RESTART 1000", 1000),
    ("BEGIN; ALTER SEQUENCE s RESTART 1000", 1000),
])
def test_a_change_to_the_sequence_counts_from_the_next_statement(db, other, change, following):
    assert settle(db, OWN) == [1, 2, 3]
    (db if change.startswith("BEGIN") else other).execute(change)
    assert db.draw(OWN) == [following]


def test_a_setval_counts_from_the_next_expression_of_a_function(db):
    db.execute(f"""
        CREATE SEQUENCE s;
        CREATE FUNCTION draw() RETURNS SETOF bigint LANGUAGE plpgsql AS $$
        BEGIN
            FOR n IN 1..6 LOOP
                RETURN NEXT {OWN};
                IF n = 4 THEN PERFORM setval('s', 100); END IF;
            END LOOP;
        END $$""")
    assert db.column("SELECT draw()") == [1, 2, 3, 4, 101, 102]


def test_a_setval_counts_after_the_page_has_left_its_buffer(fleet):
    server = fleet.server({"shared_buffers": "1MB", "fsync": "off"})
    first, second = server.connect(), server.connect()
    first.execute("CREATE SEQUENCE s; CREATE TABLE filler (n integer)")
    for value in range(1000, 6000, 1000):
        settle(first, OWN)
        second.execute("INSERT INTO filler SELECT generate_series(1, 60000)")
        second.execute("SELECT setval('s', %s)", [value])
        assert first.draw(OWN) == [value + 1]


def test_a_setval_counts_while_the_old_buffer_still_shows_the_old_page(db, other):
    if db.info.server_version < 170000:
        pytest.skip("a buffer can be emptied on demand from version 17")
    db.execute("CREATE EXTENSION pg_buffercache")
    settle(db, OWN)
    other.execute("SELECT pg_buffercache_evict(bufferid) FROM pg_buffercache "
                  "WHERE relfilenode = pg_relation_filenode('s')")
    other.execute("SELECT setval('s', 1000)")
    assert db.draw(OWN) == [1001]


def test_a_ceiling_that_a_restore_raises_counts_from_the_next_statement(fleet):
    server = fleet.server(clock=FROZEN)
    first, second = server.connect(), server.connect()
    settle(first, SNOWFLAKE)
    raised = second.value("SELECT setval('snowflake_ceiling', (last_value >> 20) + 1000) "
                          "FROM snowflake_ceiling")
    assert first.value(f"SELECT extract(epoch FROM snowflake_timestamp({SNOWFLAKE})) * 1000"
                       ) > raised


def test_a_rewind_in_another_database_counts_from_the_next_statement(fleet):
    server = fleet.server(clock="+0")
    other = server.create_database("other")
    server.set_clock("+100000")
    other.draw(SNOWFLAKE)
    other = server.restart().connect("other")
    server.set_clock("+0")
    ahead = settle(other, SNOWFLAKE)
    server.connect().execute("SELECT snowflake_rewind()")
    assert_rising(other.draw(SNOWFLAKE) + ahead)


@both_generators
def test_a_standby_that_becomes_required_is_waited_for_at_once(fleet, generator):
    server = fleet.server(clock=FROZEN)
    connection = server.connect()
    settle(connection, generator)
    server.configure({"synchronous_standby_names": "absent"})
    Blocked(server, connection, f"SELECT {generator}").cancel()


def test_a_change_to_the_definition_counts_within_the_statement_that_makes_it(db):
    db.execute("""
        CREATE SEQUENCE s;
        CREATE FUNCTION jump() RETURNS int LANGUAGE plpgsql
            AS 'BEGIN ALTER SEQUENCE s RESTART 1000; RETURN 0; END'""")
    values = db.column(
        f"SELECT {OWN} + CASE n WHEN 3 THEN jump() ELSE 0 END FROM generate_series(1, 5) n")
    assert values == [1, 2, 3, 1000, 1001]


@pytest.mark.parametrize("function", ["nextval", "segment_nextval"])
def test_made_up_oids_take_no_memory(preloaded, function):
    def size_after_failures(first):
        for start in range(first, first + 3000, 100):
            preloaded.execute(f"""
                DO $$ BEGIN
                    FOR n IN {start}..{start + 99} LOOP
                        BEGIN
                            PERFORM {function}(n::regclass);
                            ASSERT false;
                        EXCEPTION WHEN undefined_table OR internal_error THEN
                        END;
                    END LOOP;
                END $$""")
        return preloaded.value("SELECT sum(used_bytes) FROM pg_backend_memory_contexts")

    preloaded.execute("CREATE SEQUENCE s; SELECT segment_bind('s'), nextval('s')")
    before = size_after_failures(2000000000)
    assert size_after_failures(2100000000) - before < 50000
