"""DDL after a binding: what is refused, what keeps the binding, and dropping the extension."""

import pytest
from psycopg import errors
from psycopg.errors import ObjectNotInPrerequisiteState as Refused

from binding import label_of
from cluster import PRELOADED
from drawing import wait_for_lock
from shards import acting_as, create_role

SCHEMA = """
    CREATE DOMAIN key AS bigint; CREATE DOMAIN subkey AS key; CREATE DOMAIN small AS integer;
    CREATE TABLE t (id bigserial PRIMARY KEY, x integer);
    CREATE TABLE ident (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
    CREATE TABLE refs (a bigint REFERENCES t, b subkey REFERENCES t, c integer);
    CREATE TABLE parent (a bigint);
    CREATE TABLE child (FOREIGN KEY (a) REFERENCES t) INHERITS (parent);
    CREATE TABLE parted (a bigint REFERENCES t, x integer) PARTITION BY LIST (x);
    CREATE TABLE part PARTITION OF parted FOR VALUES IN (1);
    CREATE TABLE loose (a bigint CHECK (a < 100), x integer);
    CREATE TABLE spans (a bigint) PARTITION BY RANGE (a);
    CREATE TABLE span PARTITION OF spans FOR VALUES FROM (1) TO (1000000);
    CREATE TYPE shape AS (a bigint); CREATE TABLE typed OF shape (FOREIGN KEY (a) REFERENCES t);
    CREATE TABLE middle (a bigint UNIQUE); CREATE TABLE far (a integer REFERENCES middle (a));
    CREATE TABLE ranged (id bigserial PRIMARY KEY) PARTITION BY RANGE (id);
    SELECT snowflake_bind(s) FROM unnest('{t_id_seq, ident_id_seq, ranged_id_seq}'::regclass[]) s;
    INSERT INTO ident DEFAULT VALUES"""
HARMFUL = [
    "ALTER TABLE t ALTER id TYPE integer",
    "ALTER TABLE ident ALTER id TYPE integer",
    "ALTER SEQUENCE t_id_seq AS integer",
    "ALTER SEQUENCE t_id_seq MAXVALUE 1000000",
    "ALTER TABLE ident ALTER id SET MAXVALUE 1000000",
    "ALTER SEQUENCE t_id_seq OWNED BY refs.c",
    "ALTER TABLE refs ALTER a TYPE small",
    "ALTER TABLE parent ALTER a TYPE integer",
    "ALTER TABLE parted ALTER a TYPE integer",
    "ALTER TYPE shape ALTER ATTRIBUTE a TYPE integer CASCADE",
    "ALTER TABLE refs ADD FOREIGN KEY (c) REFERENCES t NOT VALID",
    "ALTER TABLE refs ADD d integer REFERENCES t",
    "ALTER TABLE middle ADD FOREIGN KEY (a) REFERENCES t",
    "CREATE TABLE new (a integer REFERENCES t)",
    "CREATE SCHEMA app CREATE TABLE new (a integer REFERENCES public.t)",
    "CREATE TABLE new (a integer DEFAULT nextval('t_id_seq'::text))",
    "ALTER TABLE t ADD CHECK (id < 1e9)",
    "ALTER DOMAIN key ADD CHECK (VALUE < 1e9)",
    "ALTER TABLE t ALTER id SET DEFAULT nextval('t_id_seq') * 100",
    "ALTER TABLE t ADD no text DEFAULT lpad(nextval('t_id_seq')::text, 8, '0')",
    "ALTER TABLE t ADD y integer GENERATED ALWAYS AS (id) STORED",
    "CREATE INDEX ON t ((id::integer))",
    "CREATE INDEX CONCURRENTLY ON t ((id::integer))",
    "ALTER TABLE parted ATTACH PARTITION loose FOR VALUES IN (2)",
    "CREATE TABLE first PARTITION OF ranged FOR VALUES FROM (1) TO (1000000)",
    "CREATE TABLE first PARTITION OF ranged FOR VALUES FROM (0) TO (1000000000000000)",
    *(f"""CREATE TABLE new (id bigint DEFAULT nextval('t_id_seq')) PARTITION BY {key};
        CREATE TABLE first PARTITION OF new FOR VALUES {bounds}"""
      for key, bounds in [("LIST (id)", "IN (1, 2, 3)"),
                          ("RANGE ((id / 1000))", "FROM (0) TO (1000)")]),
    """SET LOCAL check_function_bodies = off; SET LOCAL row_security = off;
        ALTER TABLE t ALTER id TYPE integer""",
    "ALTER TABLE spans ADD FOREIGN KEY (a) REFERENCES t",
    "INSERT INTO t DEFAULT VALUES; ALTER TABLE t ALTER id TYPE integer",
]


def bind_as_restored(db, seq):
    """Binds with no look at the columns, as if an earlier release had let them become narrow."""
    db.execute(f"""
        SET LOCAL check_function_bodies = off; SET LOCAL row_security = off;
        SECURITY LABEL FOR pg_snowflake ON SEQUENCE {seq} IS 'snowflake default'""")


def test_ddl_that_would_break_a_bound_key_is_refused(preloaded):
    db = preloaded
    db.execute(SCHEMA)
    for statement in HARMFUL:
        with pytest.raises(Refused, match=r"(?s)_id_seq, which is bound.*snowflake_unbind\("):
            db.execute(statement)
            pytest.fail(statement)
    db.execute("INSERT INTO t DEFAULT VALUES; INSERT INTO refs SELECT id, id FROM t")


def test_harmless_ddl_passes_and_a_doubt_is_a_warning(preloaded):
    db = preloaded
    db.execute(SCHEMA)
    db.notices.clear()
    db.execute("""
        CREATE TABLE new (a bigint REFERENCES t CHECK (a > 0)); CREATE INDEX ON t ((id % 16));
        ALTER TABLE t ALTER x TYPE smallint;
        CREATE TABLE past PARTITION OF ranged
            FOR VALUES FROM (1000000) TO (snowflake_min_id(now() - interval '1 year'));
        SELECT snowflake_partition('ranged');
        CREATE TABLE first PARTITION OF ranged FOR VALUES FROM (1) TO (1000000)""")
    assert [notice for notice in db.notices if "Snowflake" in notice] == []

    current = db.value("INSERT INTO ranged DEFAULT VALUES RETURNING tableoid::regclass::text")
    doubt = ["Snowflake IDs of sequence public.t_id_seq may not fit"]
    lost = ["table public.ranged has no partition left for the next ID of sequence "
            "public.ranged_id_seq"]
    rule = "CREATE RULE {0} AS ON INSERT TO t DO ALSO INSERT INTO loose ({0}) VALUES (NEW.id)"
    trigger = """CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id::{} > 0)
        EXECUTE FUNCTION suppress_redundant_updates_trigger()"""
    for statement, notices in [
        ("ALTER TABLE t ADD CHECK (id < 8e18)", doubt),
        (f"{rule.format('x')}; {rule.format('a')}", doubt),
        (trigger.format("integer"), doubt),
        (trigger.format("bigint"), []),
        (f"DROP TABLE {current}", lost),
        (f"ALTER TABLE ranged DETACH PARTITION {current}", lost),
        (f"DROP TABLE past; DROP TABLE {current}, ranged", []),
    ]:
        db.notices.clear()
        db.execute(f"BEGIN; {statement}; ROLLBACK")
        assert db.notices == notices, statement
    db.execute(f"ALTER TABLE ranged DETACH PARTITION {current} CONCURRENTLY")
    assert db.notices == lost


def test_an_old_problem_blocks_neither_other_ddl_nor_its_cure(preloaded):
    db = preloaded
    db.execute("""
        CREATE TABLE t (id bigserial PRIMARY KEY);
        CREATE TABLE refs (n serial PRIMARY KEY, a smallint REFERENCES t CHECK (a < 9));
        CREATE TABLE ranged (id bigint DEFAULT nextval('t_id_seq') PRIMARY KEY CHECK (id < 9))
            PARTITION BY RANGE (id);
        CREATE TABLE to_ranged (a integer REFERENCES ranged)""")
    bind_as_restored(db, "t_id_seq")
    with pytest.raises(Refused, match=r"refs\.b") as refusal:
        db.execute("ALTER TABLE refs ADD b integer REFERENCES t")
    assert "refs.a" not in refusal.value.diag.message_detail

    for statement in ["ALTER TABLE t ADD x serial UNIQUE",
                      "ALTER TABLE refs RENAME TO items",
                      "SELECT snowflake_widen('{items}')",
                      "SELECT snowflake_partition('ranged')",
                      "CREATE TABLE rest PARTITION OF ranged DEFAULT",
                      "ALTER TABLE items ALTER a TYPE integer",
                      "ALTER TABLE items ALTER a TYPE bigint",
                      "ALTER TABLE items DROP CONSTRAINT refs_a_check"]:
        db.execute(statement)
    db.execute("INSERT INTO t DEFAULT VALUES; INSERT INTO items (a) SELECT id FROM t")


def test_a_restore_meets_no_refusal(preloading_server, preloaded):
    db, name = preloaded, preloaded.info.dbname
    db.execute("CREATE TABLE t (id bigserial PRIMARY KEY); CREATE TABLE r (a integer REFERENCES t)")
    bind_as_restored(db, "t_id_seq")
    dump = preloading_server.run("pg_dump", name).stdout
    db.execute("DROP TABLE r, t")
    preloading_server.run_script(dump, name)
    assert label_of(db, "t_id_seq") == "snowflake default"
    assert db.value("SELECT count(*) FROM pg_constraint WHERE confrelid = 't'::regclass") == 1


def test_like_gives_a_bound_copy_of_an_identity(preloaded):
    db = preloaded
    db.execute("""
        CREATE TABLE t (a bigint GENERATED ALWAYS AS IDENTITY,
            b integer GENERATED ALWAYS AS IDENTITY, c bigint GENERATED ALWAYS AS IDENTITY);
        SELECT snowflake_bind('t_a_seq', 'js53'), segment_bind('t_b_seq')""")
    db.execute("""
        CREATE TABLE u (x integer, LIKE t INCLUDING IDENTITY); CREATE TABLE v (LIKE t);
        CREATE TEMP TABLE w (LIKE t INCLUDING ALL); INSERT INTO w DEFAULT VALUES""")
    assert [label_of(db, f"u_{column}_seq") for column in "abc"] == [
        "snowflake js53", "segment", None]
    assert db.notices == []


def test_a_key_that_takes_a_bound_one_s_place_is_bound(preloaded):
    db = preloaded
    db.execute("CREATE TABLE t (id bigserial PRIMARY KEY)")
    db.execute("SELECT snowflake_bind('t_id_seq', 'js53')")
    for migration in [
        # A copy that gets a sequence of its own, and is swapped in later.
        ["CREATE TABLE new (LIKE t INCLUDING ALL)", "CREATE SEQUENCE new_seq OWNED BY new.id",
         "ALTER TABLE new ALTER id SET DEFAULT nextval('new_seq')",
         "DROP TABLE t", "ALTER TABLE new RENAME TO t"],
        ["""ALTER TABLE t ALTER id DROP DEFAULT; DROP SEQUENCE new_seq;
            ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY"""],
        ["ALTER TABLE t RENAME TO old; CREATE TABLE t (id bigserial PRIMARY KEY); DROP TABLE old"],
        ["DROP TABLE t; CREATE TABLE t (id bigserial PRIMARY KEY)"],
        ["CREATE TABLE new (id bigserial PRIMARY KEY)",
         "DROP TABLE t; ALTER TABLE new RENAME TO t"],
    ]:
        for transaction in migration:
            db.execute(transaction)
        assert db.column("SELECT label FROM pg_seclabel") == ["snowflake js53"], migration
        assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id") > 2**40


def test_a_partitioned_table_that_is_renamed_into_place_is_bound(preloaded):
    preloaded.execute("""
        CREATE TABLE t (id bigserial PRIMARY KEY); SELECT snowflake_bind('t_id_seq');
        CREATE TABLE new (id bigserial PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF new FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    preloaded.execute("DROP TABLE t; ALTER TABLE new RENAME TO t")
    assert label_of(preloaded, "new_id_seq") == "snowflake default"


@pytest.mark.parametrize("bound, other_use", [
    ("attached", ""), ("snowflake", "CREATE TABLE u (no bigint DEFAULT nextval('n'))")],
    indirect=["bound"], ids=["attached", "shared"])
def test_a_successor_that_cannot_follow_gets_a_warning(bound, other_use):
    bound.db.execute(f"CREATE SEQUENCE n; {other_use}")
    bound.db.execute("ALTER TABLE t ALTER id SET DEFAULT nextval('n')")
    assert label_of(bound.db, "n") is None
    assert bound.db.notices[-1] == "sequence public.n stays native"


@pytest.mark.parametrize("is_preloaded", [True, False])
def test_no_command_drops_the_extension_under_a_bound_sequence(fleet, is_preloaded):
    server = fleet.server(PRELOADED)
    db = server.connect()
    role = create_role(db, "installer")
    db.execute(f"ALTER ROLE {role} SUPERUSER; DROP EXTENSION pg_snowflake; CREATE SCHEMA ids")
    with acting_as(db, role):
        db.execute("CREATE EXTENSION pg_snowflake SCHEMA ids")
    db.execute("CREATE SEQUENCE s; SELECT ids.snowflake_bind('s')")
    last = db.value("SELECT nextval('s')")
    if not is_preloaded:
        server.settings["shared_preload_libraries"] = ""
        server.restart()

    for command in ["DROP EXTENSION pg_snowflake", f"DROP OWNED BY {role}"]:
        with pytest.raises(errors.DependentObjectsStillExist, match="while sequences are bound"):
            server.connect().execute(command)
    for command in ["DROP EXTENSION pg_snowflake", f"DROP OWNED BY {role}", "DROP SCHEMA ids",
                    "DROP EXTENSION plpgsql"]:
        with server.connect() as fresh:
            fresh.execute(f"BEGIN; {command} CASCADE")
            assert label_of(fresh) is None and fresh.value("SELECT nextval('s')") > last
            fresh.execute("ROLLBACK")


def test_a_new_narrow_column_that_is_named_like_a_key_gets_a_warning(preloaded):
    db = preloaded
    db.execute("""
        CREATE TABLE orders (id bigserial PRIMARY KEY); CREATE TABLE "Entry" (LIKE orders);
        ALTER TABLE "Entry" ADD PRIMARY KEY (id), ALTER id ADD GENERATED ALWAYS AS IDENTITY;
        CREATE TABLE companies (id bigserial PRIMARY KEY);
        CREATE TABLE tags (id serial PRIMARY KEY);
        CREATE TABLE notes (order_id bigint)""")
    db.execute("CALL snowflake_bind_all()")
    for statement, sequence in [
        ("CREATE TABLE items (id bigserial PRIMARY KEY, order_id integer)", "orders_id_seq"),
        ("ALTER TABLE items ADD last_company_id double precision", "companies_id_seq"),
        ('ALTER TABLE items ADD "firstEntryId" numeric(12)', '"Entry_id_seq"'),
        ("ALTER TABLE items ADD order_ids integer[]", "orders_id_seq"),
        ("ALTER TABLE notes ALTER order_id TYPE integer", "orders_id_seq"),
        ("ALTER TABLE notes ALTER order_id SET NOT NULL", None),
        ("ALTER TABLE notes RENAME order_id TO company_id", "companies_id_seq"),
        ("CREATE TABLE fine (order_id bigint, tag_id int, order_count int, s int)", None),
    ]:
        db.notices.clear()
        db.execute(statement)
        assert db.notices == [f"Snowflake IDs of sequence public.{sequence} may not fit"
                              ] * (sequence is not None), statement


def test_a_binding_sees_a_foreign_key_that_was_being_added(preloading_server, preloaded, pool):
    migration, observer = (preloading_server.connect(preloaded.info.dbname) for _ in range(2))
    preloaded.execute("CREATE TABLE t (id bigserial PRIMARY KEY)")
    migration.execute("BEGIN; CREATE TABLE refs (a integer REFERENCES t)")
    binding = pool.submit(preloaded.execute, "SELECT snowflake_bind('t_id_seq')")
    wait_for_lock(observer, preloaded, binding)
    migration.execute("COMMIT")
    with pytest.raises(Refused, match="refs.a"):
        binding.result()
