"""A partition of snowflake_partition() shows nobody more than its parent does."""

import pytest
from psycopg import errors

from partitioning import FOUR_MONTHS, add_by_hand, insert, names, partition
from shards import acting_as, create_role

TENANTS = """
    ALTER TABLE events ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON events USING (body = 'mine')"""
ROWS = "INSERT INTO events (body) VALUES ('mine'), ('theirs')"


@pytest.fixture
def owner(db):
    role = create_role(db, "owner")
    db.execute(f"ALTER TABLE events OWNER TO {role}")
    return role


@pytest.fixture
def app(db):
    return create_role(db, "app")


def seen(db, role, table="events_2026_01", column="body"):
    """What a role reads from a table, or None if it is refused."""
    with acting_as(db, role):
        try:
            return db.column(f"SELECT {column} FROM {table} ORDER BY 1")
        except errors.InsufficientPrivilege:
            return None


@pytest.mark.parametrize("caller", ["owner", "superuser"])
def test_default_privileges_open_no_partition(db, owner, app, caller):
    db.execute(f"""
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT ALL ON TABLES TO {app};
        ALTER DEFAULT PRIVILEGES IN SCHEMA app GRANT SELECT ON TABLES TO PUBLIC;
        GRANT SELECT ON events TO {app}""")
    with acting_as(db, owner if caller == "owner" else "postgres"):
        partition(db)
    db.execute(f"{ROWS}; {TENANTS}")
    assert (seen(db, app, "events"), seen(db, app)) == (["mine"], None)
    assert db.column("SELECT DISTINCT grantee::regrole::text FROM pg_class, aclexplode(relacl) "
                     "WHERE relname = ANY (%s)", [FOUR_MONTHS]) == [owner]


def test_row_security_holds_for_a_reader_of_all_data_and_when_forced_for_the_owner(db, owner, app):
    db.execute(f"GRANT pg_read_all_data TO {app}; {TENANTS}")
    partition(db, "ahead => 0")
    db.execute(ROWS)
    assert (seen(db, app), seen(db, owner)) == (["mine"], ["mine", "theirs"])
    db.execute("ALTER POLICY own ON events USING (body = 'theirs')")
    assert seen(db, app) == ["theirs"]
    db.execute("ALTER POLICY own ON events USING (body = 'mine')")

    db.execute("DROP TABLE events_2026_01; ALTER TABLE events FORCE ROW LEVEL SECURITY")
    with acting_as(db, owner):
        partition(db, "ahead => 0")
        db.execute("INSERT INTO events (body) VALUES ('mine')")
    db.execute("INSERT INTO events (body) VALUES ('theirs')")
    assert (seen(db, owner, "events"), seen(db, owner)) == (["mine"], ["mine"])
    with acting_as(db, owner), pytest.raises(errors.ForeignKeyViolation):
        db.execute("CREATE TABLE bodies (body text PRIMARY KEY); "
                   "ALTER TABLE events ADD FOREIGN KEY (body) REFERENCES bodies")

    db.execute("ALTER TABLE events NO FORCE ROW LEVEL SECURITY, DISABLE ROW LEVEL SECURITY")
    partition(db, "ahead => 0")
    assert seen(db, app) == seen(db, owner) == ["mine", "theirs"]
    assert db.column("SELECT polname FROM pg_policy") == ["own"]


def test_upkeep_closes_the_open_partitions_that_it_made_and_no_others(db, owner, app):
    helper = create_role(db, "helper")
    add_by_hand(db, "by_hand", "2025-12-01", "2026-01-01")
    partition(db)
    db.execute(f"""
        GRANT ALL ON ALL TABLES IN SCHEMA app TO {app} WITH GRANT OPTION;
        SET ROLE {app}; GRANT SELECT ON events_2026_01 TO {helper}; RESET ROLE;
        {ROWS}; {TENANTS}; ALTER TABLE events FORCE ROW LEVEL SECURITY""")
    planned = partition(db, "dry_run => true")
    with acting_as(db, owner):
        assert partition(db) == planned
        assert partition(db) == []
    assert [seen(db, role) for role in (app, helper, owner)] == [None, None, ["mine"]]
    assert (seen(db, app, "events"), seen(db, app, "by_hand")) == (["mine"], [])


def test_a_grant_stays_and_passes_to_new_partitions_as_far_as_the_table_allows(db, app):
    backup = create_role(db, "backup")
    partition(db, "ahead => 0")
    db.execute(f"""
        ALTER ROLE {backup} BYPASSRLS;
        GRANT SELECT ON events, events_2026_01 TO {backup};
        GRANT SELECT (id) ON events TO {app};
        GRANT SELECT (id, body), DELETE ON events_2026_01 TO {app}""")
    partition(db, "ahead => 1")
    assert partition(db, "ahead => 1") == []
    for table in FOUR_MONTHS[:2]:
        assert [seen(db, app, table, "id"), seen(db, app, table), seen(db, backup, table)] == [
            [], None, []]
        assert not db.value("SELECT has_table_privilege(%s, %s, 'DELETE')", [app, table])

    db.execute(TENANTS)
    partition(db)
    for table in FOUR_MONTHS:
        assert (seen(db, app, table, "id"), seen(db, backup, table)) == (None, [])
    db.execute(f"REVOKE SELECT ON events FROM {backup}")
    partition(db)
    assert seen(db, backup) is None


def test_partitions_follow_the_table_to_a_new_owner(db, owner):
    partition(db)
    heir = create_role(db, "heir")
    db.execute(f"ALTER TABLE events OWNER TO {heir}")
    with acting_as(db, heir):
        assert partition(db) == []
    assert db.notices == [f"role {owner} still owns partitions of table app.events"]
    partition(db)
    assert (seen(db, owner), seen(db, heir)) == (None, [])


def test_a_detached_partition_is_whole_for_its_owner_and_closed_to_others(server, db, owner, app):
    db.execute(f"{TENANTS}; ALTER TABLE events FORCE ROW LEVEL SECURITY")
    partition(db)
    db.execute(f"{ROWS}; GRANT SELECT ON ALL TABLES IN SCHEMA app TO {app}")
    server.set_clock("2026-02-15")
    with acting_as(db, owner):
        partition(db, "keep => '0'")
    assert "events_2026_01" not in names(db)
    assert (seen(db, owner), seen(db, app)) == (["mine", "theirs"], None)
    db.execute("DROP TABLE events")


def test_row_security_hides_no_reference_to_an_old_partition(server, db, owner):
    db.execute(f"""
        ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE TABLE notes (event bigint REFERENCES events); ALTER TABLE notes OWNER TO {owner}""")
    partition(db)
    insert(db)
    db.execute("INSERT INTO notes SELECT id FROM events")
    server.set_clock("2026-02-15")
    with acting_as(db, owner):
        with pytest.raises(errors.ForeignKeyViolation):
            partition(db, "keep => '0'")
        db.execute("ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="rows of table app.notes"):
            partition(db, "keep => '0'")


def test_a_policy_neither_stops_upkeep_nor_hides_the_rows_of_the_default_partition(db, owner):
    db.execute("""
        CREATE TABLE rest PARTITION OF events DEFAULT;
        ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON events USING (body = current_setting('app.tenant'))""")
    insert(db)
    with acting_as(db, owner), pytest.raises(errors.CheckViolation, match="default partition"):
        partition(db)
    db.execute("TRUNCATE rest")
    with acting_as(db, owner):
        partition(db)
    assert names(db) == FOUR_MONTHS


def test_the_owner_adds_partitions_to_a_forced_table_that_references_another(db, owner):
    db.execute(f"""
        CREATE TABLE tenants (name text PRIMARY KEY); ALTER TABLE tenants OWNER TO {owner};
        ALTER TABLE tenants ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        ALTER TABLE events ADD FOREIGN KEY (body) REFERENCES tenants, FORCE ROW LEVEL SECURITY;
        {TENANTS}""")
    with acting_as(db, owner):
        partition(db)
    assert names(db) == FOUR_MONTHS
