"""What snowflake_bind(), segment_bind(), snowflake_unbind() and a label do, and refuse."""

import pytest
from psycopg import errors

from binding import label_of, snowflake_kind, unserved_nextval
from cluster import FROZEN, PRELOADED
from drawing import assert_rising, is_snowflake_id, worker_id_of
from shards import acting_as, create_role

Refused = errors.ObjectNotInPrerequisiteState
FUNCTIONS = ["snowflake_bind", "segment_bind", "snowflake_unbind"]
FILES = "SELECT relfilenode FROM pg_class WHERE relname IN ('s', 't') ORDER BY relname"


def reasons(db, statement):
    with pytest.raises(Refused, match="cannot bind") as refusal:
        db.execute(statement)
    return refusal.value.diag.message_detail.splitlines()


def test_binding_again_changes_nothing(bound):
    db = bound.db
    files = db.column(FILES)
    db.execute(f"SELECT {'snowflake' if bound.kind == 'snowflake' else 'segment'}_bind('s')")
    assert db.column(FILES) == files
    bound.assert_next(db.value("SELECT nextval('s')"))


@pytest.mark.parametrize("function, label", [("snowflake_bind", "snowflake default"),
                                             ("segment_bind", "segment")])
def test_a_rollback_undoes_binding_and_unbinding(preloaded, function, label):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE TABLE t AS SELECT nextval('s') id")
    table_file = db.column(FILES)[1]
    db.execute(f"BEGIN; SELECT {function}('s'); ROLLBACK")
    assert (label_of(db), db.value("SELECT nextval('s')")) == (None, 2)

    db.execute(f"BEGIN; SELECT {function}('s'); SAVEPOINT a; SELECT snowflake_unbind('s'); "
               "SELECT nextval('s'); ROLLBACK TO a; COMMIT")
    assert (label_of(db), db.column(FILES)[1]) == (label, table_file)
    assert is_snowflake_id(db.value("SELECT nextval('s')")) == (function == "snowflake_bind")


@pytest.mark.parametrize("function", ["snowflake_bind", "segment_bind"])
def test_an_unbound_sequence_goes_on_above_all_that_it_gave(preloading_server, preloaded, function):
    db, cacher = preloaded, preloading_server.connect(preloaded.info.dbname)
    db.execute("CREATE SEQUENCE s CACHE 100")
    values = cacher.draw("nextval('s')")
    for _ in range(3):
        db.execute(f"SELECT {function}('s')")
        values += db.draw("nextval('s')", 5000)
        db.execute("SELECT snowflake_unbind('s'), snowflake_unbind('s')")
        values += cacher.draw("nextval('s')", 3)
        assert values[-1] == values[-3] + 2 and label_of(db) is None
    assert_rising(values)


def test_unbinding_after_a_restart_goes_on_above_borrowed_ids(fleet):
    server = fleet.server(PRELOADED, clock=FROZEN)
    db = server.connect()
    db.execute("CREATE SEQUENCE s; SELECT snowflake_bind('s', 'js53')")
    values = db.draw("nextval('s')", 20000)
    server.kill()
    db = server.start().connect()
    db.execute("SELECT snowflake_unbind('s')")
    assert_rising(values + db.draw("nextval('s')"))


@pytest.mark.parametrize("bound", ["attached"], indirect=True)
def test_an_unbound_attached_sequence_stays_attached(bound):
    bound.db.execute("SELECT snowflake_unbind('s')")
    assert bound.db.notices == ["sequence public.s is still attached to remote stores"]
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        bound.db.execute("SELECT nextval('s')")
    assert bound.db.value("SELECT segment_nextval('s')") > bound.last["s"]


def test_snowflake_bind_gives_every_reason_at_once(preloaded):
    db = preloaded
    db.execute("""
        CREATE DOMAIN small AS integer;
        CREATE SEQUENCE s AS integer CYCLE;
        CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('s'));
        CREATE TABLE near (t_id bigint UNIQUE REFERENCES t);
        CREATE TABLE far (t_id small REFERENCES near (t_id));
        CREATE TABLE "Fed Too" (n numeric(12) DEFAULT nextval('s'), free text DEFAULT nextval('s'));
        CREATE TABLE adopted (id bigint DEFAULT segment_id('s'));
        INSERT INTO t SELECT snowflake_max_id(now() + '1 day')""")
    expected = ["CYCLE", "ends at 2147483647", 'public."Fed Too".n has type numeric(12,0)',
                "public.adopted.id has a segment_", "public.far.t_id has type public.small",
                "above the next ID"]
    found = reasons(db, "SELECT snowflake_bind('s')")
    assert len(found) == len(expected) and all(map(str.__contains__, found, expected))
    assert (label_of(db), db.value("SELECT nextval('s')")) == (None, 1)


@pytest.mark.parametrize("use", [
    "SELECT setval('s', {})", "INSERT INTO t VALUES ({})", "INSERT INTO typed VALUES ({})",
    "INSERT INTO decimal VALUES ({})"])
def test_a_value_in_use_is_passed_within_max_drift_and_refused_beyond(fleet, use):
    db = fleet.server(PRELOADED, clock=FROZEN).connect()
    db.execute("""
        CREATE SEQUENCE s; CREATE TABLE t (id bigint DEFAULT nextval('s'));
        CREATE DOMAIN d AS bigint DEFAULT nextval('s'); CREATE DOMAIN nested AS d;
        CREATE TABLE typed (id nested); CREATE TABLE decimal (id numeric DEFAULT nextval('s'))""")
    near, far = (db.value(f"SELECT snowflake_max_id(now() + '{lead}')") for lead in ["9s", "11s"])
    db.execute(use.format(far))
    assert "above the next ID" in reasons(db, "SELECT snowflake_bind('s')")[0]

    db.execute(f"TRUNCATE t, typed, decimal; {use.format(near)}; SELECT snowflake_bind('s')")
    assert near < db.value("SELECT nextval('s')") < far


def test_a_numeric_key_beyond_bigint_is_no_sequences_value(preloaded):
    preloaded.execute("""
        CREATE SEQUENCE s; CREATE TABLE t (id numeric DEFAULT 1e20 + nextval('s'));
        INSERT INTO t VALUES (DEFAULT), ('NaN'), (-1e20)""")
    assert preloaded.value("SELECT segment_highest_key('s')") is None
    preloaded.execute("INSERT INTO t VALUES (7)")
    assert preloaded.value("SELECT segment_highest_key('s')") == 7


@pytest.mark.parametrize("setting", ["SET row_security = off",
                                     "SELECT set_config('search_path', '', false)"])
def test_a_restore_passes_over_a_high_start_and_nothing_else(preloaded, setting):
    high = 9 * 10**18
    label = "SECURITY LABEL FOR pg_snowflake ON SEQUENCE public.{} IS 'snowflake default'"
    preloaded.execute(f"""
        CREATE SEQUENCE started START {high}; CREATE SEQUENCE floored MINVALUE {high};
        CREATE SEQUENCE moved; SELECT setval('moved', {high}, false);
        SET check_function_bodies = off; {setting}; {label.format('started')}""")
    assert label_of(preloaded, "public.started") == "snowflake default"
    for seq in ["floored", "moved"]:
        assert "above the next ID" in reasons(preloaded, label.format(seq))[0]


def test_no_setting_exempts_a_call_and_a_migration_is_no_restore(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE round CYCLE; CREATE SEQUENCE high START 5000000000000000000; "
               "SET check_function_bodies = off")
    label = "SECURITY LABEL FOR pg_snowflake ON SEQUENCE"
    assert "CYCLE" in reasons(db, f"{label} round IS 'segment'")[0]
    assert "above the next ID" in reasons(db, f"{label} high IS 'snowflake default'")[0]
    db.execute("SET row_security = off")
    assert "CYCLE" in reasons(db, "SELECT segment_bind('round')")[0]
    assert "above the next ID" in reasons(db, "SELECT snowflake_bind('high')")[0]


def test_another_layout_must_go_on_above_the_last(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; SELECT segment_bind('s')")
    values = db.draw("nextval('s')")
    for layout in ["js53", "default"]:
        db.execute("SELECT snowflake_bind('s', %s)", [layout])
        values += db.draw("nextval('s')")
        assert db.value("SELECT snowflake_worker(%s, %s)", [values[-1], layout]) == 1
    assert_rising(values)
    assert "above the next ID" in reasons(db, "SELECT snowflake_bind('s', 'js53')")[0]


@pytest.mark.parametrize("bound", ["attached"], indirect=True)
def test_an_attached_sequence_cannot_give_snowflake_ids(bound):
    assert reasons(bound.db, "SELECT snowflake_bind('s')") == [
        "It is attached to remote stores. Call segment_detach()."]


@snowflake_kind
def test_the_segment_functions_refuse_a_snowflake_sequence(bound):
    db = bound.db
    for call in ["segment_nextval('s')", "segment_ids('s', 2)", "segment_reserve('s', 2)",
                 "segment_bind('s')", "segment_attach('s', 'key', '{tickets}')",
                 "segment_adopt('t', 'id')", "snowflake_adopt('t', 'id')"]:
        with pytest.raises(Refused, match="gives? Snowflake IDs"):
            db.execute(f"SELECT {call}")
    with pytest.raises(Refused, match="gives Snowflake IDs"):
        db.execute("CREATE SEQUENCE n; SELECT snowflake_bind('n'); SELECT segment_nextval('n')")
    bound.assert_next(db.value("SELECT nextval('s')"))


def test_a_sequence_that_cannot_be_served_is_refused(preloaded):
    db = preloaded
    cases = {"TEMP SEQUENCE s": "temporary", "SEQUENCE s CYCLE": "CYCLE"}
    if db.info.server_version >= 150000:
        cases["UNLOGGED SEQUENCE s"] = "unlogged"
    for function in ["snowflake_bind", "segment_bind"]:
        for definition, reason in cases.items():
            assert reason in reasons(db, f"CREATE {definition}; SELECT {function}('s')")[0]
        assert "temporary" in reasons(
            db, "SET check_function_bodies = off; CREATE TEMP SEQUENCE s; "
            f"SELECT {function}('s')")[0]
        for own in ["snowflake_ceiling", "segment_shared"]:
            assert "extension" in reasons(db, f"SELECT {function}('{own}')")[0]

    db.execute("CREATE SEQUENCE s INCREMENT -1")
    assert "counts down" in reasons(db, "SELECT snowflake_bind('s')")[0]
    db.execute("SELECT segment_bind('s')")
    assert db.draw("nextval('s')", 2) == [-1, -2]


@pytest.mark.parametrize("call, label", [("snowflake_bind({}, 'js53')", "snowflake js53"),
                                         ("segment_bind({})", "segment"),
                                         ("snowflake_unbind({})", None)])
def test_the_hint_for_a_table_is_the_call_that_works(preloaded, call, label):
    def hint(table):
        with pytest.raises(errors.WrongObjectType, match="is not a sequence") as error:
            preloaded.execute("SELECT " + call.format(f"'{table}'"))
        return error.value.diag.message_hint

    preloaded.execute("""
        CREATE TABLE "It's" (id bigint GENERATED ALWAYS AS IDENTITY); CREATE TABLE bare (id int);
        CREATE SEQUENCE s; CREATE TABLE two (a bigserial, b bigint DEFAULT nextval('s'))""")
    preloaded.execute("SELECT " + hint("\"It''s\"").split(": ")[1].rstrip("."))
    assert label_of(preloaded, '"It\'s_id_seq"') == label
    assert hint("two").endswith(
        " or ".join(call.format(f"'public.{seq}'") for seq in ["two_a_seq", "s"]) + ".")
    assert "No column" in hint("bare")


@pytest.mark.parametrize("function", FUNCTIONS)
def test_bad_arguments_are_refused(preloaded, function):
    db = preloaded
    db.execute("CREATE TABLE t (); CREATE SEQUENCE s")
    for argument, error in [("'t'", errors.WrongObjectType), ("0", errors.UndefinedTable),
                            ("NULL", errors.NullValueNotAllowed)]:
        with pytest.raises(error):
            db.execute(f"SELECT {function}({argument})")
    role = create_role(db, "stranger")
    db.execute(f"GRANT ALL ON s TO {role}")
    with acting_as(db, role), pytest.raises(errors.InsufficientPrivilege, match="must be owner"):
        db.execute(f"SELECT {function}('s')")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        db.execute(f"SET TRANSACTION READ ONLY; SELECT {function}('s')")


def test_an_ordinary_owner_binds_with_a_label(preloaded):
    db = preloaded
    with acting_as(db, create_role(db, "owner")):
        db.execute('CREATE SEQUENCE "Odd Name"')
        label = 'SECURITY LABEL FOR pg_snowflake ON SEQUENCE "Odd Name" IS '
        draw = """SELECT nextval('"Odd Name"')"""
        db.execute(label + "' Segment '")
        values = [db.value(draw)]
        assert db.value('SELECT last_value FROM "Odd Name"') > 1
        db.execute(label + "'SNOWFLAKE  time=41 worker=10 sequence=12 unit=1ms epoch=2020-01-01'")
        values.append(db.value(draw))
        assert worker_id_of(values[-1]) == 1
        db.execute(label + "NULL")
        assert_rising(values + [unserved_nextval(db, '"Odd Name"')])


def test_a_label_that_does_not_parse_is_refused(preloaded):
    db = preloaded
    db.execute("CREATE SEQUENCE s; CREATE TABLE t ()")
    for label in ["", "banana", "segment default", "snowflake banana", "snowflakedefault"]:
        with pytest.raises(errors.InvalidTextRepresentation):
            db.execute(f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS '{label}'")
    with pytest.raises(errors.ProgramLimitExceeded):
        db.execute(f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'snowflake {'x' * 9999}'")
    for target in ["TABLE t", "SCHEMA public", "ROLE postgres"]:
        with pytest.raises(errors.WrongObjectType):
            db.execute(f"SECURITY LABEL FOR pg_snowflake ON {target} IS 'segment'")
    assert db.rows("TABLE pg_seclabels") == []


def test_a_label_without_a_provider_is_not_ours(preloaded):
    with pytest.raises(errors.InvalidParameterValue, match="no security label providers"):
        preloaded.execute("CREATE SEQUENCE s; SECURITY LABEL ON SEQUENCE s IS 'segment'")


def test_a_label_needs_the_extension(preloaded):
    preloaded.execute("CREATE SEQUENCE s; DROP EXTENSION pg_snowflake")
    with pytest.raises(Refused, match="CREATE EXTENSION pg_snowflake"):
        preloaded.execute("SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'segment'")


def test_the_hints_lead_to_a_binding(fleet):
    server = fleet.server({"shared_preload_libraries": "plpgsql",
                           "pg_snowflake.worker_id": None})
    server.connect().execute("CREATE SEQUENCE s")
    for function in ["snowflake_bind", "segment_bind"]:
        with pytest.raises(Refused, match="needs pg_snowflake in shared_preload") as refusal:
            server.connect().execute(f"SELECT {function}('s')")
    name, _, value = refusal.value.diag.message_hint.partition(": ")[2].partition(" = ")
    assert value == "'plpgsql,pg_snowflake'"
    server.settings[name] = value.strip("'")

    db = server.restart().connect()
    with pytest.raises(Refused, match="worker_id is not set"):
        db.execute("SELECT snowflake_bind('s')")
    db.execute("SET pg_snowflake.bind_new = snowflake; CREATE SEQUENCE n")
    assert [db.value(f"SELECT nextval('{seq}')") for seq in "sn"] == [1, 1]


@pytest.mark.parametrize("adopt, bind", [("snowflake_adopt", "snowflake_bind"),
                                         ("segment_adopt", "segment_bind"),
                                         ("segment_adopt", "snowflake_bind")])
def test_an_adopted_column_moves_to_a_binding(preloaded, adopt, bind):
    db = preloaded
    insert = "INSERT INTO t SELECT FROM generate_series(1, 3) RETURNING id"
    db.execute(f"CREATE TABLE t (id bigserial PRIMARY KEY); SELECT {adopt}('t', 'id')")
    values = db.column(insert)
    db.execute(f"ALTER TABLE t ALTER id SET DEFAULT nextval('t_id_seq'); SELECT {bind}('t_id_seq')")
    assert_rising(values + db.column(insert))
    assert db.rows("SELECT generator || '_bind', bound FROM snowflake_keys()") == [(bind, True)]


def test_drop_extension_is_refused_or_unbinds(bound):
    db = bound.db
    if bound.kind != "attached":  # whose foreign server depends on the extension
        with pytest.raises(errors.DependentObjectsStillExist, match="while sequences are bound"):
            db.execute("DROP EXTENSION pg_snowflake")
    client = bound.connect()
    client.execute("PREPARE take AS SELECT nextval('s')")
    bound.assert_next(client.value("EXECUTE take"))

    db.execute("DROP EXTENSION pg_snowflake CASCADE")
    assert label_of(db) is None
    with pytest.raises(Refused, match="not yet defined"):
        client.execute("SELECT lastval()")
    if bound.kind == "attached":
        with pytest.raises(errors.SequenceGeneratorLimitExceeded):
            client.execute("EXECUTE take")
    else:
        assert bound.last["s"] < client.value("EXECUTE take") == client.value("SELECT lastval()")


def test_dropping_the_extensions_schema_unbinds_too(preloaded):
    db = preloaded
    db.execute("""
        CREATE SCHEMA app; CREATE SEQUENCE app.s; CREATE TABLE t (id bigserial);
        SELECT snowflake_bind('app.s'), snowflake_bind('t_id_seq')""")
    value = db.value("SELECT nextval('app.s')")
    db.execute("DROP SCHEMA public CASCADE")
    assert db.rows("TABLE pg_seclabel") == [] and db.value("SELECT nextval('app.s')") > value


def test_a_layout_that_cannot_generate_is_refused(preloaded):
    preloaded.execute("CREATE SEQUENCE s")
    for epoch in ["2001-01-01", "2090-01-01"]:
        layout = f"time=30 worker=10 sequence=12 unit=1ms epoch={epoch}"
        for statement in [f"SELECT snowflake_bind('s', '{layout}')",
                          f"SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'snowflake {layout}'"]:
            with pytest.raises(errors.DataError, match="layout"):
                preloaded.execute(statement)
    assert label_of(preloaded) is None
