"""An updated database is the same as a fresh one, and keeps what its users added."""

import re
import shutil
from pathlib import Path

import pytest
from psycopg import errors

from cluster import PG_CONFIG
from installation import ROOT, run
from releases import UPDATE, load_new_library, upgrade

CATALOG = Path(__file__).with_name("catalog.sql").read_text()


def install_in(connection, schema):
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; DROP EXTENSION pg_snowflake")
    connection.execute(f"CREATE EXTENSION pg_snowflake SCHEMA {schema}")


@pytest.mark.parametrize("schema", ["public", '"My IDs"'])
def test_an_updated_catalog_equals_a_fresh_one(release_1_0, fleet, schema):
    server = release_1_0.server(fleet)
    install_in(server.connect(), schema)
    old = set(server.connect().rows(CATALOG))
    updated = set(upgrade(server).rows(CATALOG))

    connection = server.create_database("fresh")
    install_in(connection, schema)
    fresh = set(connection.rows(CATALOG))
    assert updated == fresh != old


def test_every_part_of_the_scripts_is_used():
    scripts = {path.name: path.read_text() for path in ROOT.glob("pg_snowflake--*1.1.sql")}
    install, update = scripts["pg_snowflake--1.1.sql"], scripts["pg_snowflake--1.0--1.1.sql"]
    for part in ROOT.glob("src/sql/**/*.sql"):
        text = part.read_text()
        assert (text.replace("\nCREATE OR REPLACE", "\nCREATE") in install, text in update) == (
            part.parent.name != "update", part.parent.name != "install"), part


def test_the_update_keeps_users_grants_and_views_and_dumps_still_hold_them(release_1_0, fleet):
    server = release_1_0.server(fleet)
    server.connect().execute("""
        CREATE ROLE app;
        CREATE VIEW watched AS
            SELECT seq, key FROM segment_status JOIN segment_attachment USING (seq, key);
        GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO app;
        GRANT SELECT ON segment_status TO app;
        GRANT EXECUTE ON FUNCTION snowflake_advance TO app;
        REVOKE EXECUTE ON FUNCTION snowflake_adopt FROM PUBLIC""")
    assert upgrade(server).rows("SELECT * FROM watched") == []
    dump = server.run("pg_dump", "--schema-only").stdout
    assert sorted(re.findall(r"^(?:GRANT|REVOKE) (\w+) ON \w+ public\.(\w+)", dump, re.M)) == [
        ("ALL", "segment_shared"), ("ALL", "snowflake_adopt"), ("ALL", "snowflake_advance"),
        ("SELECT", "segment_status"), ("SELECT", "snowflake_ceiling")]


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
    connection = upgrade(server)
    connection.execute("CREATE SEQUENCE s")
    connection.execute("INSERT INTO segment_attachment VALUES ('s', 'k', '{}', 1)")
    connection.execute("SET ROLE app")
    for statement in ("SELECT nextval('snowflake_ceiling')",
                      "DELETE FROM snowflake_internal.segment_attachment"):
        with pytest.raises(errors.InsufficientPrivilege):
            connection.execute(statement)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_the_regression_tests_of_1_0_pass(release_1_0, fleet, tmp_path, version):
    """On a database that is still at 1.0 too, for which the old scripts stay the default."""
    tests = shutil.copytree(release_1_0.source(), tmp_path / "1.0",
                            ignore=shutil.ignore_patterns("*.o", "*.d"))
    pg_config = PG_CONFIG
    if version == "1.0":
        pg_config = release_1_0.installation(fleet).install().pg_config
        shutil.copy(tests / "pg_snowflake.control", Path(run(pg_config, "--sharedir"), "extension"))
    else:
        # One test lists the functions, and three generators in it have become PARALLEL RESTRICTED.
        listing = tests / "expected" / "decode.out"
        assert listing.read_text().count("|v|f|u\n") == 3
        listing.write_text(listing.read_text().replace("|v|f|u\n", "|v|f|r\n"))
        # Another lists the blockers of an adoption, which now widens under views and domains.
        listing = tests / "expected" / "adopt_blockers.out"
        shorter, lifted = re.subn(r"^Column s\S+ (must be widened.* depends on|has the narrow).*\n",
                                  "", listing.read_text(), flags=re.M)
        assert lifted == 8
        listing.write_text(shorter.replace(
            "Move the rows to a table",
            "Detach the partitions, widen them, and attach them to a new parent"))
    server = fleet.blank(pg_config=pg_config).init().start()
    assert version == server.connect().value(
        "SELECT default_version FROM pg_available_extensions WHERE name = 'pg_snowflake'")
    server.installcheck(tests)


def test_a_schema_in_the_way_stops_the_update_and_is_left_alone(release_1_0, fleet):
    connection = load_new_library(release_1_0.server(fleet)).connect()
    connection.execute("CREATE SCHEMA snowflake_internal CREATE TABLE theirs ()")
    with pytest.raises(errors.DependentObjectsStillExist, match="schema snowflake_internal"):
        connection.execute(UPDATE)
    connection.execute("DROP TABLE snowflake_internal.theirs")
    connection.execute(UPDATE)
