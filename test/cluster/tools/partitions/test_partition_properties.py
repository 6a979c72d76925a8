"""What a partition of snowflake_partition() is like, whose it is, and who may make it."""

import shutil

import pytest
from psycopg import errors

from cluster import ODD_STRINGS, server_folder
from partitioning import FOUR_MONTHS, add_by_hand, names, partition
from shards import acting_as, create_role


# What a partition is like

def test_a_partition_is_the_same_as_one_from_partition_of(server, db):
    def dump():
        return server.dump_lines("--schema-only", "--no-comments", "-n", "app")

    db.execute("""
        CREATE TABLE users (id int PRIMARY KEY);
        ALTER TABLE events ADD gone int, ADD author int NOT NULL DEFAULT 1 REFERENCES users,
            ADD size int GENERATED ALWAYS AS (length(body)) STORED, ADD CHECK (body <> ''),
            ADD tag text COLLATE "C", ALTER body SET STORAGE MAIN, ALTER body SET COMPRESSION pglz;
        ALTER TABLE events DROP gone;
        CREATE INDEX ON events (lower(body));
        CREATE TRIGGER quiet BEFORE UPDATE ON events
            FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    add_by_hand(db, "events_2026_01", "2026-01-01", "2026-02-01")
    expected = dump()
    db.execute("DROP TABLE events_2026_01")
    partition(db, "ahead => 0")
    assert dump() == expected


def test_partitions_go_into_the_schema_and_the_tablespace_of_the_table(db):
    folder = server_folder()
    db.execute(f"""CREATE TABLESPACE "Slow Disk" LOCATION '{folder}'""")
    try:
        db.execute("""ALTER TABLE events SET TABLESPACE "Slow Disk"; SET search_path = public""")
        partition(db, "ahead => 0", "app.events")
        assert db.rows("SELECT schemaname, tablespace FROM pg_tables "
                       "WHERE tablename = 'events_2026_01'") == [("app", "Slow Disk")]
    finally:
        db.execute("DROP TABLE app.events")
        db.execute('DROP TABLESPACE "Slow Disk"')
        shutil.rmtree(folder)


@pytest.mark.parametrize("identity, code", [("FULL", "f"), ("USING INDEX by_body", "i")])
def test_old_and_new_partitions_get_the_replica_identity_of_the_table(db, identity, code):
    partition(db, "ahead => 0")
    db.execute("ALTER TABLE events ALTER body SET NOT NULL; "
               "CREATE UNIQUE INDEX by_body ON events (body, id); "
               f"ALTER TABLE events REPLICA IDENTITY {identity}")
    partition(db)
    assert partition(db) == []
    assert db.rows("""
        SELECT relreplident::text, indnatts FROM pg_class
        LEFT JOIN pg_index ON indrelid = oid AND indisreplident WHERE relname = ANY (%s)""",
                   [FOUR_MONTHS]) == [(code, 2 if code == "i" else None)] * 4


def test_tuning_passes_on_from_the_table_and_from_the_partition_before(db):
    partition(db, "ahead => 1")
    db.execute("""
        ALTER TABLE events ALTER body SET STATISTICS 500;
        ALTER TABLE events_2026_02 SET (fillfactor = 70, toast.autovacuum_enabled = off)""")
    partition(db)
    assert db.rows("""
        SELECT c.reloptions, toast.reloptions, attstattarget
        FROM pg_class c JOIN pg_class toast ON toast.oid = c.reltoastrelid
        JOIN pg_attribute ON attrelid = c.oid AND attname = 'body'
        WHERE c.relname = 'events_2026_04'""") == [
        (["fillfactor=70"], ["autovacuum_enabled=off"], 500)]


def test_odd_long_and_taken_names_work(server, db):
    stem = "It's \"%s\" \\; " + "é" * 20
    tables = ['"{}123456789{}"'.format(stem.replace('"', '""'), end) for end in "ab"]
    db.execute(f"{ODD_STRINGS}; SET quote_all_identifiers = on")
    for table in tables:
        db.execute(f"""
            CREATE TABLE {table} ("The %I" bigint DEFAULT snowflake_id())
                PARTITION BY RANGE ("The %I");
            CREATE TABLE rest{tables.index(table)} PARTITION OF {table} DEFAULT""")
        partition(db, "ahead => 0", table)
    assert [names(db, table) for table in tables] == [
        [f"{stem}12_2026_01"], [f"{stem[:-1]}_2026_01_v2"]]
    server.set_clock("2026-02-01")
    partition(db, "ahead => 0, keep => '0'", tables[0])
    assert names(db, tables[0]) == [f"{stem}12_2026_02"]


# Rights

@pytest.fixture
def owner(db):
    role = f'"The {create_role(db, "owner")}"'
    db.execute(f"CREATE ROLE {role}; ALTER TABLE events OWNER TO {role}")
    return role


@pytest.mark.parametrize("caller", ["owner", "member", "superuser"])
def test_the_partitions_belong_to_the_owner_of_the_table(server, db, owner, caller):
    member = create_role(db, "member")
    db.execute(f"GRANT {owner} TO {member}")
    with acting_as(db, {"owner": owner, "member": member, "superuser": "postgres"}[caller]):
        partition(db)
        server.set_clock("2026-02-15")
        partition(db, "keep => '0'")
    assert len(names(db)) == 4
    assert db.column("SELECT DISTINCT relowner::regrole::text FROM pg_class "
                     "WHERE relnamespace = 'app'::regnamespace") == [owner]


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_another_role_is_refused_even_if_there_is_nothing_to_do(db, owner, dry_run):
    partition(db)
    db.execute("GRANT ALL ON events TO PUBLIC")
    with acting_as(db, create_role(db, "other")):
        with pytest.raises(errors.InsufficientPrivilege, match="must be owner of table app.events"):
            partition(db, f"dry_run => {dry_run}")


def test_a_new_owner_goes_on_beside_the_partitions_of_the_old_one(server, db, owner):
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    partition(db, "ahead => 0")
    heir = create_role(db, "heir")
    db.execute(f"ALTER TABLE events OWNER TO {heir}")
    server.set_clock("2026-02-15")
    with acting_as(db, heir):
        partition(db, "ahead => 0, keep => '0'")
    assert names(db) == ["events_2026_02"]


def test_the_search_path_of_the_caller_plays_no_part(db):
    db.execute("""
        CREATE FUNCTION clock_timestamp() RETURNS timestamptz RETURN '2040-01-01'::timestamptz;
        CREATE FUNCTION snowflake_min_id(timestamptz, text) RETURNS bigint RETURN 0;
        SET search_path = app, pg_catalog""")
    db.execute("SELECT public.snowflake_partition('events')")
    assert names(db) == FOUR_MONTHS
