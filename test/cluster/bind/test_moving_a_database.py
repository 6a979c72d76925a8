"""A binding goes with its sequence: through dumps, pg_upgrade, renames and standbys."""

import pytest
from psycopg import errors

from binding import KINDS, Bound, label_of, unserved_nextval
from cluster import FROZEN, NOT_PRELOADED, OLD_PG_CONFIG, PG_CONFIG, PRELOADED, bindir, wait_until
from drawing import assert_rising, is_snowflake_id
from shards import create_role

INSERT = "INSERT INTO {} SELECT FROM generate_series(1, 50) RETURNING id"


def bind_each_kind(server, db, stores):
    """Makes a bound table for each of the KINDS, named after it. Returns its first keys."""
    for kind in KINDS:
        db.execute(f"CREATE TABLE {kind} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY)")
        Bound(server, db, kind, stores("postgresql").url).bind(f"{kind}_id_seq")
    return insert_each(db)


def insert_each(db, kinds=KINDS):
    return {kind: db.column(INSERT.format(kind)) for kind in kinds}


def assert_goes_on(db, before):
    for kind in set(before) - {"segment"}:
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            unserved_nextval(db, f"{kind}_id_seq")
    for kind, values in insert_each(db, before).items():
        assert label_of(db, f"{kind}_id_seq") is not None
        assert_rising(before[kind] + values)


def test_a_full_dump_restores_on_another_server(fleet, stores):
    source, target = (fleet.server(PRELOADED, clock=FROZEN) for _ in range(2))
    before = bind_each_kind(source, source.create_database("shop"), stores)
    source.run("pg_dump", "-Fc", "-f", target.folder / "dump", "shop")
    for name, options in [("whole", ["--single-transaction"]), ("parallel", ["-j", 2])]:
        target.connect().execute(f"CREATE DATABASE {name}")
        target.run("pg_restore", "--exit-on-error", *options, "-d", name, "dump")
        assert_goes_on(target.connect(name), before)


@pytest.mark.parametrize("options", [[], ["--schema-only"]], ids=["table", "schema"])
def test_an_ordinary_owner_restores_a_table(bound, options):
    db, name = bound.db, bound.db.info.dbname
    role = create_role(db, "owner")
    db.execute(f"""
        ALTER ROLE {role} LOGIN;
        CREATE TABLE b (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY)""")
    bound.bind("b_id_seq")
    values, label = db.column(INSERT.format("b")), label_of(db, "b_id_seq")
    db.execute(f"ALTER TABLE b OWNER TO {role}")
    dump = bound.server.run("pg_dump", "-U", role, "-t", "b", *options, name).stdout
    db.execute("DROP TABLE b")
    bound.server.run_script(dump, "-U", role, name)
    if bound.kind == "attached":  # only a full dump has the attachment
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is not attached"):
            db.execute(INSERT.format("b"))
    else:
        later = db.column(INSERT.format("b"))
        assert_rising(later if options and bound.kind == "segment" else values + later)
    assert label_of(db, "b_id_seq") == label


def test_a_cycling_segment_comes_through_a_dump(preloading_server, preloaded):
    name = preloaded.info.dbname
    preloaded.execute("CREATE SEQUENCE s; SELECT segment_bind('s'); ALTER SEQUENCE s CYCLE")
    dump = preloading_server.run("pg_dump", "-c", "-t", "s", name).stdout
    preloading_server.run_script(dump, name)
    assert label_of(preloaded) == "segment"


def test_a_dump_restores_without_the_library_above_every_key(preloading_server, preloaded, fleet):
    preloaded.execute("CREATE TABLE t (id bigserial); SELECT snowflake_bind('t_id_seq')")
    values = preloaded.column(INSERT.format("t"))
    dump = ["pg_dump", "-t", "t", preloaded.info.dbname]
    target = fleet.blank(NOT_PRELOADED).init().start()
    with pytest.raises(RuntimeError, match='provider "pg_snowflake" is not loaded'):
        target.run_script(preloading_server.run(*dump).stdout, "-1")

    target.run_script(preloading_server.run(*dump).stdout, "-v", "ON_ERROR_STOP=0")
    assert_rising(values + target.connect().column(INSERT.format("t")))


def test_bindings_survive_pg_upgrade(fleet, stores):
    old = fleet.blank(PRELOADED, clock=FROZEN, pg_config=OLD_PG_CONFIG)
    db = old.init("--data-checksums").start().create_database("shop")
    before = bind_each_kind(old, db, stores)
    db.execute("CREATE SEQUENCE native")
    for name in ["unused", "quiet", "busy"]:
        db.execute(f"CREATE SEQUENCE {name}")
        db.draw(f"nextval('{name}')", 0 if name == "unused" else 5)
        db.execute(f"SELECT snowflake_bind('{name}')")
    db.draw("nextval('busy')")
    old.stop()

    new = fleet.blank({**PRELOADED, "pg_snowflake.bind_new": "segment"}, clock=FROZEN)
    new.init("--data-checksums").write_settings()
    new.run("pg_upgrade", "-b", bindir(OLD_PG_CONFIG), "-B", bindir(PG_CONFIG), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")
    db = new.start().connect("shop")
    assert_goes_on(db, before)
    assert label_of(db, "native") is None

    assert db.rows("SELECT last_value, is_called FROM unused UNION ALL "
                   "SELECT last_value, is_called FROM quiet") == [(1, False), (5, True)]
    assert is_snowflake_id(db.value("SELECT last_value FROM busy"))
    for name, value in [("unused", 1), ("quiet", 6), ("busy", 6)]:
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            unserved_nextval(db, name)
        db.execute("SELECT snowflake_unbind(%s, back => %s)", [name, name == "busy"])
        assert db.value("SELECT nextval(%s)", [name]) == value


def test_a_binding_follows_renames(bound):
    bound.db.execute("""
        CREATE SCHEMA app; ALTER TABLE t SET SCHEMA app; ALTER SEQUENCE app.s RENAME TO "S 2";
        ALTER SCHEMA app RENAME TO shop; ALTER SCHEMA public RENAME TO ids""")
    bound.assert_next(bound.connect().value("INSERT INTO shop.t DEFAULT VALUES RETURNING id"))


def test_a_standby_has_the_bindings_when_it_is_promoted(fleet, stores):
    primary = fleet.server(PRELOADED, clock=FROZEN)
    standby = fleet.standby(primary, synchronous=True, clock=FROZEN)
    reader = standby.connect()
    before = bind_each_kind(primary, primary.connect(), stores)
    wait_until(lambda: reader.value("SELECT count(*) FROM snowflake_keys() WHERE bound") == 3,
               "the bindings to arrive")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        reader.execute("SELECT nextval('snowflake_id_seq')")
    primary.kill()
    standby.promote()
    assert_goes_on(reader, before)


def test_a_server_that_has_not_preloaded_gives_no_wrong_value(fleet, stores):
    server = fleet.server(PRELOADED)
    before = bind_each_kind(server, server.connect(), stores)
    server.connect().execute("""
        CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE FOREIGN TABLE far (id bigint GENERATED ALWAYS AS IDENTITY) SERVER nowhere;
        SELECT snowflake_bind('far_id_seq')""")
    server.settings["shared_preload_libraries"] = ""
    db = server.restart().connect()
    db.execute("ALTER FOREIGN TABLE far ALTER id RESTART")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        db.execute("SELECT nextval('far_id_seq')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.execute("ALTER SEQUENCE snowflake_id_seq CYCLE")
    db.execute("ALTER TABLE snowflake ALTER id RESTART")
    for kind in ["snowflake", "attached"]:
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            db.execute(INSERT.format(kind))
    assert_rising(before["segment"] + db.column(INSERT.format("segment")))

    # Only setval() lifts the guard on such a server, in a connection that has not loaded the
    # library. The next served draw puts it back.
    db.execute("SELECT setval('snowflake_id_seq', max(id)) FROM snowflake")
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        db.execute(INSERT.format("snowflake"))
    db = server.connect()
    db.execute("SELECT setval('snowflake_id_seq', 5)")
    assert db.value("SELECT nextval('snowflake_id_seq')") == 6
    server.settings.update(PRELOADED)
    db = server.restart().connect()
    assert_goes_on(db, insert_each(db))

    server.settings["shared_preload_libraries"] = ""
    db = server.restart().connect()
    db.execute("SELECT snowflake_unbind('snowflake_id_seq')")
    highest = db.value("SELECT max(id) FROM snowflake")
    assert_rising([highest] + db.column(INSERT.format("snowflake")))
