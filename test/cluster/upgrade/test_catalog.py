"""An updated database is the same as a fresh one, and keeps what its users added."""

import re
from pathlib import Path

import pytest
from psycopg import errors

from installation import ROOT
from releases import COMMITS, CURRENT, UPDATE, current_installation, folders_of

CATALOG = Path(__file__).with_name("catalog.sql").read_text()
PRIVILEGES = r"^(GRANT|REVOKE) (\w+) ON \w+ (?:\w+\.)?(\w+).* (?:TO|FROM) (\w+);"


def install_in(connection, schema):
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; DROP EXTENSION pg_snowflake")
    connection.execute(f"CREATE EXTENSION pg_snowflake SCHEMA {schema}")


@pytest.mark.parametrize("schema", ["public", '"My IDs"'])
def test_an_updated_catalog_equals_a_fresh_one(release, fleet, schema):
    server = release.server(fleet)
    install_in(server.connect(), schema)
    old = set(server.connect().rows(CATALOG))
    updated = set(release.upgrade(server).rows(CATALOG))

    connection = server.create_database("fresh")
    install_in(connection, schema)
    fresh = set(connection.rows(CATALOG))
    assert updated == fresh != old
    assert "$libdir" in str(old) and "$libdir" not in str(fresh)


def test_every_part_is_in_the_scripts_that_need_it():
    scripts = {old: (ROOT / f"pg_snowflake--{old}--{CURRENT}.sql").read_text() for old in COMMITS}
    scripts["install"] = (ROOT / f"pg_snowflake--{CURRENT}.sql").read_text()
    for part in ROOT.glob("src/**/*.sql"):
        if step := re.fullmatch(r"from-(.*)", part.stem):
            expected = list(COMMITS)[:list(COMMITS).index(step[1]) + 1]
        elif part.parent.name == "updates":
            expected = list(COMMITS)
        else:
            expected = ["install"] if part.stem.endswith(".once") else list(scripts)
        found = [name for name, text in scripts.items() if part.read_text() in text]
        assert found == expected, part


def test_the_update_keeps_users_grants_and_views_and_dumps_still_hold_them(release, fleet):
    server = release.server(fleet)
    server.connect().execute("""
        CREATE ROLE app;
        CREATE VIEW watched AS
            SELECT seq, key FROM segment_status JOIN segment_attachment USING (seq, key);
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO app;
        GRANT SELECT ON segment_status TO app;
        REVOKE SELECT ON snowflake_status FROM pg_monitor;
        CREATE FUNCTION leave(seq regclass) RETURNS void RETURN segment_detach(seq);
        REVOKE EXECUTE ON FUNCTION segment_detach FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION snowflake_advance TO app;
        GRANT EXECUTE ON FUNCTION segment_repark TO PUBLIC;
        REVOKE EXECUTE ON FUNCTION snowflake_adopt FROM PUBLIC""")
    expected = [
        ("GRANT", "ALL", "segment_shared", "app"), ("GRANT", "SELECT", "snowflake_ceiling", "app"),
        ("GRANT", "SELECT", "segment_status", "app"),
        ("REVOKE", "SELECT", "snowflake_status", "pg_monitor"),
        ("GRANT", "ALL", "snowflake_advance", "app"), ("GRANT", "ALL", "segment_repark", "PUBLIC"),
        ("REVOKE", "ALL", "snowflake_adopt", "PUBLIC"),
        ("REVOKE", "ALL", "segment_detach", "PUBLIC")]
    if release.version != "1.0":
        server.connect().execute("""
            GRANT USAGE ON SCHEMA snowflake_internal TO app;
            GRANT SELECT ON segment_attachment TO app;
            GRANT EXECUTE ON FUNCTION snowflake_internal.segment_twin TO app;
            REVOKE EXECUTE ON FUNCTION snowflake_internal.lead_status FROM PUBLIC""")
        expected += [("GRANT", "USAGE", "snowflake_internal", "app"),
                     ("GRANT", "SELECT", "segment_attachment", "app"),
                     ("GRANT", "ALL", "segment_for_copy", "app"),
                     ("REVOKE", "ALL", "lead_status", "PUBLIC")]

    assert release.upgrade(server).rows("SELECT * FROM watched") == []
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is not attached"):
        server.connect().execute("SELECT leave('segment_shared')")
    dump = server.run("pg_dump", "--schema-only").stdout
    assert sorted(re.findall(PRIVILEGES, dump, re.M)) == sorted(expected)


def test_default_privileges_close_no_function_that_the_update_adds(release, fleet):
    server = release.server(fleet)
    server.connect().execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
    assert release.upgrade(server).column("""
        SELECT DISTINCT has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc
        WHERE pronamespace = 'snowflake_internal'::regnamespace""") == [True]


def test_the_update_takes_away_what_a_role_could_do_to_a_1_0_database(release_1_0, fleet):
    server = release_1_0.server(fleet)
    server.connect().execute("""
        CREATE ROLE app;
        GRANT CREATE ON SCHEMA public TO app;
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO app;
        GRANT ALL ON ALL TABLES IN SCHEMA public TO app;
        SET ROLE app;
        CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
        CREATE TRIGGER trap BEFORE INSERT ON segment_attachment EXECUTE FUNCTION trap()""")
    connection = release_1_0.upgrade(server)
    connection.execute("CREATE SEQUENCE s")
    connection.execute("INSERT INTO segment_attachment VALUES ('s', 'k', '{}', 1)")
    connection.execute("SET ROLE app")
    for statement in ("SELECT nextval('snowflake_ceiling')",
                      "DELETE FROM snowflake_internal.segment_attachment"):
        with pytest.raises(errors.InsufficientPrivilege):
            connection.execute(statement)


def test_what_is_in_the_way_stops_the_update_and_is_left_alone(release_1_0, fleet):
    connection = release_1_0.load_new_library(release_1_0.server(fleet)).connect()
    connection.execute("CREATE SCHEMA snowflake_internal CREATE TABLE theirs ()")
    with pytest.raises(errors.DependentObjectsStillExist, match="schema snowflake_internal"):
        connection.execute(UPDATE)
    connection.execute("DROP TABLE snowflake_internal.theirs; "
                       "CREATE FUNCTION segment_bind(seq regclass) RETURNS void BEGIN ATOMIC END")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not a member of extension"):
        connection.execute(UPDATE)
    connection.execute("DROP FUNCTION segment_bind")
    connection.execute(UPDATE)


@pytest.mark.parametrize("planted", [
    "FUNCTION snowflake_currval() RETURNS bigint RETURN 0",
    "VIEW snowflake_status AS SELECT ''::text AS layout",
])
def test_an_install_takes_over_no_object_that_is_already_there(db, planted):
    db.execute(f"DROP EXTENSION pg_snowflake; CREATE {planted}")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not a member of extension"):
        db.execute("CREATE EXTENSION pg_snowflake")


def test_an_install_refuses_a_postgresql_that_would_take_such_objects_over(fleet):
    """The script is told that this server is one minor release too old."""
    server = fleet.blank(pg_config=current_installation(fleet).pg_config).init().start()
    connection = server.connect()
    script = folders_of(server.pg_config)[1] / f"pg_snowflake--{CURRENT}.sql"
    script.write_text(script.read_text().replace("140005", str(connection.info.server_version + 1)))
    with pytest.raises(errors.FeatureNotSupported, match="14.5 or later"):
        connection.execute("CREATE EXTENSION pg_snowflake")
