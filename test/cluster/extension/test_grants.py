"""Grants that are meant for an application's objects give no power over the extension's."""

import re

import pytest
from psycopg import errors

from cluster import FROZEN
from drawing import SEGMENT, SNOWFLAKE
from shards import acting_as, create_role

FORBIDDEN = [
    "SELECT snowflake_advance(1)",
    "SELECT snowflake_rewind()",
    "SELECT segment_repark('segment_shared')",
    "ALTER FUNCTION snowflake_id SECURITY DEFINER",
    "ALTER TYPE snowflake_layout RENAME TO mine",
    "SELECT nextval('snowflake_ceiling')",
    "SELECT setval('snowflake_ceiling', 4000000000000)",
    "SELECT segment_reserve('snowflake_ceiling', 1000000)",
    "INSERT INTO segment_attachment VALUES ('segment_shared', 'k', '{s}', 1)",
    "UPDATE segment_attachment SET key = 'other'",
    "DELETE FROM segment_attachment",
    "CREATE TABLE snowflake_internal.t ()",
    "TRUNCATE snowflake_internal.segment_attachment",
    "CREATE TRIGGER t BEFORE INSERT ON segment_attachment "
    "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    "CREATE TRIGGER t BEFORE INSERT ON snowflake_internal.segment_attachment "
    "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
]


@pytest.fixture
def app(db):
    return create_role(db, "app")


def assert_powerless(db, app):
    db.execute("CREATE TABLE t (id bigserial); GRANT ALL ON t, t_id_seq TO PUBLIC")
    with acting_as(db, app):
        for statement in FORBIDDEN:
            with pytest.raises(errors.InsufficientPrivilege):
                db.execute(statement)
        db.execute(f"SELECT {SNOWFLAKE}, {SEGMENT}, setval('t_id_seq', 5)")
        db.execute("SELECT FROM snowflake_ceiling, segment_attachment")


@pytest.mark.parametrize("grant", [
    "GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {}",
    "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {} WITH GRANT OPTION",
    "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC",
    "GRANT ALL ON ALL TABLES IN SCHEMA public, snowflake_internal TO {}",
    "GRANT UPDATE (key) ON segment_attachment TO {}",
    "GRANT ALL ON SCHEMA snowflake_internal TO {}",
    "CREATE SCHEMA other GRANT ALL ON SEQUENCE public.snowflake_ceiling TO {}",
    "SET session_replication_role = replica; GRANT UPDATE ON snowflake_ceiling TO {}",
])
def test_a_grant_is_taken_back(db, app, grant):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute(grant.format(app))
    assert "were taken back" in notices[0]
    assert_powerless(db, app)


@pytest.mark.parametrize("grant", [
    "GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {} WITH GRANT OPTION",
    "GRANT ALL ON ALL ROUTINES IN SCHEMA public TO PUBLIC",
    "CREATE SCHEMA other GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {}",
])
def test_a_grant_on_all_functions_leaves_out_those_that_move_ids(db, app, grant):
    db.execute("CREATE FUNCTION own() RETURNS int RETURN 1; REVOKE ALL ON FUNCTION own FROM PUBLIC")
    db.execute(grant.format(app))
    assert_powerless(db, app)
    assert db.value("SELECT has_function_privilege(%s, 'own()', 'EXECUTE')", [app])

    db.execute(f"GRANT EXECUTE ON FUNCTION snowflake_advance TO {app}; DROP SCHEMA IF EXISTS other")
    db.execute(grant.format(app))
    with acting_as(db, app):
        db.execute("SELECT snowflake_advance(1)")
        assert not db.value("""SELECT has_function_privilege(
            'snowflake_advance'::regproc::oid, 'EXECUTE WITH GRANT OPTION')""")


def test_a_script_that_changes_every_owner_goes_through_and_gives_no_power(db, app):
    db.execute("CREATE SEQUENCE own")
    statements = db.column(f"""
        SELECT format('ALTER %s %s OWNER TO {app}', type, identity)
        FROM (SELECT tableoid, oid FROM pg_class WHERE relkind IN ('r', 'v', 'S')
            UNION ALL SELECT tableoid, oid FROM pg_proc
            UNION ALL SELECT tableoid, oid FROM pg_namespace WHERE nspname = 'snowflake_internal'
            UNION ALL SELECT tableoid, 'snowflake_layout'::regtype FROM pg_type WHERE oid = 16
        ) objects, pg_identify_object(tableoid, oid, 0) WHERE oid >= 16384""")
    for statement in statements:
        db.execute(statement)
    assert db.column("""
        SELECT pg_describe_object(classid, objid, 0) FROM pg_shdepend
        WHERE refobjid = %s::regrole AND deptype = 'o' AND dbid = (
            SELECT oid FROM pg_database WHERE datname = current_database()) ORDER BY 1""", [app]
                     ) == ["sequence own", "sequence segment_shared"]
    assert_powerless(db, app)


def test_a_member_of_pg_write_all_data_cannot_take_ids_ahead(fleet):
    server = fleet.server(clock=FROZEN)
    admin = server.connect()
    admin.execute("CREATE ROLE loader LOGIN IN ROLE pg_write_all_data")
    loader = server.connect(user="loader")
    push = "SELECT setval('snowflake_ceiling', 2400000000000)"
    year = f"SELECT extract(year FROM snowflake_timestamp({SNOWFLAKE}))"

    loader.execute(push)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="was set to 2046"):
        admin.execute(year)
    admin.execute("SELECT setval('snowflake_ceiling', 0)")
    assert admin.value(year) == 2026

    loader.execute(push)
    assert admin.value(year) == 2026
    assert "has been set back" in server.log()
    assert server.restart().connect().value(year) == 2026

    # The cure for a true value, which then outlasts the loss of the server's own ceiling.
    admin = server.create_database("restored")
    admin.execute(push)
    with pytest.raises(errors.ObjectNotInPrerequisiteState) as raised:
        admin.execute(year)
    admin.execute(re.search("SELECT .*;", raised.value.diag.message_hint)[0])
    assert admin.value(year) == 2046
    server.stop()
    (server.data / "pg_snowflake.state").unlink()
    assert server.start().connect("restored").value(year) == 2046


def test_default_privileges_are_taken_back(db, app):
    db.execute(f"""
        DROP EXTENSION pg_snowflake;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO {app};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {app};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO {app};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO {app};
        CREATE EXTENSION pg_snowflake""")
    assert not db.value("SELECT has_sequence_privilege(%s, 'snowflake_ceiling', 'USAGE, UPDATE')",
                        [app])
    assert_powerless(db, app)


def test_a_role_whose_grant_was_taken_back_can_be_dropped(db):
    db.execute("CREATE ROLE passing; GRANT USAGE ON snowflake_ceiling TO passing")
    assert db.rows("SELECT FROM pg_shdepend WHERE refobjid = 'passing'::regrole") == []
    db.execute("DROP ROLE passing")


def test_taking_back_does_not_wait_for_a_transaction_that_has_drawn(shared_server, db, app):
    other = shared_server.connect(db.info.dbname)
    with other.transaction():
        other.draw(SNOWFLAKE)
        db.execute("SET lock_timeout = '10s'")
        db.execute(f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {app}")
        assert_powerless(db, app)
