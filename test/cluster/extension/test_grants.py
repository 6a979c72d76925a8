"""Grants that are meant for an application's objects give no power over the extension's."""

import pytest
from psycopg import errors

from drawing import SEGMENT, SNOWFLAKE
from shards import acting_as, create_role

FORBIDDEN = [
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


def test_default_privileges_are_taken_back(db, app):
    db.execute(f"""
        DROP EXTENSION pg_snowflake;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO {app};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {app};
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
