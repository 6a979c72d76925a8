"""However a table stores and indexes its rows, an online widening gives what a rewrite would."""

import pytest
from psycopg import errors

from online import HeldCall, assert_nothing_is_left, assert_sound, widen_online
from widening import HELD, files_of_copies, narrow, swapped_in, types_of, widen_under_writes

# Text that no compression makes small enough for a page.
NOISE = "(SELECT string_agg(md5(k::text), '') FROM generate_series(1, 300) k)"

# With one such row in each page, these are more than may be rewritten under the lock.
SPARSE = "WITH (fillfactor = 10)"
MANY = "generate_series(1, 1400)"
PADDING = "repeat('x', 500)"


def widened(schemas, schema, writes, copied, **options):
    """A database that was widened under writes, and dumps like one that was wide all along."""
    db = schemas.load(narrow(HELD + schema))
    assert widen_under_writes(db, writes, **options) == set(copied)
    assert schemas.unordered_dump(db) == schemas.wide_dump(HELD + schema, writes)
    return db


def test_dropped_columns_and_missing_values_are_kept(schemas):
    db = widened(schemas, f"""
        CREATE TABLE t (a smallint, id KEY_SERIAL PRIMARY KEY, b text, c boolean, d uuid, n int);
        INSERT INTO t (a, b, c, d, n)
            SELECT 1, {NOISE}, true, gen_random_uuid(), k FROM generate_series(1, 20) k;
        ALTER TABLE t DROP a, DROP b, DROP d, ADD e float8 DEFAULT 1.5,
            ADD boss KEY_TYPE DEFAULT 20 REFERENCES t, ADD f integer DEFAULT 7;
        ALTER TABLE t ALTER e SET DEFAULT 2.5, ALTER boss DROP DEFAULT, DROP f""", """
        INSERT INTO t (n) VALUES ({n});
        UPDATE t SET n = -n WHERE id = {n};
        DELETE FROM t WHERE id = 10 + {n}""", ["t"])
    assert db.rows("SELECT e, boss FROM t WHERE id = 20") == [(1.5, 20)]


def test_columns_that_are_added_and_dropped_in_each_phase_are_picked_up(schemas):
    widened(schemas, """
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, c0 text DEFAULT 'first');
        CREATE TABLE u (t KEY_TYPE REFERENCES t, c1 int, c2 int, c3 int, c4 int, c5 int, c6 int);
        CREATE TABLE v (t KEY_TYPE REFERENCES t)""", """
        INSERT INTO t DEFAULT VALUES;
        ALTER TABLE t ADD c{n} text DEFAULT 'was missing';
        ALTER TABLE t ALTER c{n} SET DEFAULT 'was stored';
        INSERT INTO t DEFAULT VALUES;
        INSERT INTO u (t, c6) VALUES ({n}, {n});
        ALTER TABLE u DROP c{n};
        INSERT INTO u VALUES ({n});
        INSERT INTO v VALUES ({n})""", ["v"])


def test_a_toast_table_has_its_values_name_options_and_owner(schemas):
    db = widened(schemas, f"""
        SET ROLE keeper;
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, n integer, noise text, packed text, plain text)
            WITH (toast.autovacuum_enabled = off, fillfactor = 90, toast_tuple_target = 256);
        ALTER TABLE t ALTER plain SET STORAGE EXTERNAL, ALTER packed SET COMPRESSION pglz;
        INSERT INTO t (noise, packed, plain)
            SELECT {NOISE} || k, repeat('a', 9000), repeat('b', 9000) FROM generate_series(1, 20) k;
        RESET ROLE""", """
        INSERT INTO t (noise, packed, plain) SELECT noise, packed, plain FROM t WHERE id = 20;
        UPDATE t SET n = {n} WHERE id IN ({n}, 19);
        UPDATE t SET noise = noise || {n} WHERE id = 6 + {n};
        DELETE FROM t WHERE id = 12 + {n}""", ["t"])
    assert db.rows("""
        SELECT replace(toast.relname, t.oid::text, 'N'), replace(i.relname, t.oid::text, 'N'),
            toast.reloptions, toast.relowner::regrole::text, toast.relrewrite
        FROM pg_class t JOIN pg_class toast ON toast.oid = t.reltoastrelid
            JOIN pg_index ON indrelid = toast.oid JOIN pg_class i ON i.oid = indexrelid
        WHERE t.relname = 't'""") == [
        ("pg_toast_N", "pg_toast_N_index", ["autovacuum_enabled=off"], "keeper", 0)]
    assert db.rows("SELECT DISTINCT pg_column_compression(packed), pg_column_compression(plain) "
                   "FROM t") == [("pglz", None)]
    db.execute("VACUUM FULL t")
    db.execute("DROP TABLE t")
    assert_nothing_is_left(db)


def test_each_file_stays_in_its_tablespace(schemas):
    db = widened(schemas, f"""
        CREATE TABLE away (id KEY_SERIAL PRIMARY KEY, noise text DEFAULT 'n') TABLESPACE spare;
        CREATE TABLE home (id KEY_SERIAL PRIMARY KEY USING INDEX TABLESPACE spare, noise text);
        CREATE TABLE moved (id KEY_SERIAL PRIMARY KEY, noise text);
        INSERT INTO away (noise) VALUES ({NOISE})""", """
        INSERT INTO away DEFAULT VALUES;
        INSERT INTO home (noise) SELECT noise FROM away;
        INSERT INTO moved (noise) SELECT noise FROM away;
        ALTER TABLE moved SET TABLESPACE spare;
        ALTER INDEX moved_pkey SET TABLESPACE closed
        """, ["away", "home"], before="SET default_tablespace = closed")
    assert db.rows("""
        SELECT t.relname, spcname FROM pg_class t JOIN pg_class toast ON toast.oid = t.reltoastrelid
            LEFT JOIN pg_tablespace space ON space.oid = toast.reltablespace
        WHERE t.relnamespace = 'public'::regnamespace ORDER BY 1""") == [
        ("away", "spare"), ("home", None), ("moved", "spare")]


def test_a_large_table_needs_no_key_and_may_have_equal_rows(schemas):
    db = schemas.load(narrow(HELD) + f"""
        CREATE TABLE t (id serial, padding text DEFAULT {PADDING}) {SPARSE};
        INSERT INTO t SELECT k % 10 FROM {MANY} k""")
    assert widen_under_writes(db, """
        DELETE FROM t WHERE ctid IN (SELECT ctid FROM t WHERE id = 0 LIMIT 10);
        UPDATE t SET id = 2 WHERE ctid IN (SELECT ctid FROM t WHERE id = 1 LIMIT 10);
        INSERT INTO t VALUES (3), (3)""") == {"t"}
    assert db.column("SELECT count(*) FROM t GROUP BY id ORDER BY id") == [
        80, 80, 200, 152, *[140] * 6]


@pytest.mark.parametrize("phase", ["indexing", "swapping"])
def test_large_tables_are_copied_again_after_changes_that_their_triggers_miss(schemas, phase):
    tables = ["truncated", "packed", "unwatched"]
    db = schemas.load(narrow(HELD) + "".join(f"""
        CREATE TABLE {table} (id serial PRIMARY KEY, padding text DEFAULT {PADDING}) {SPARSE};
        INSERT INTO {table} SELECT {MANY};""" for table in tables))
    call = HeldCall(db, ["held", *tables], phase)
    db.execute(f"""
        TRUNCATE truncated; INSERT INTO truncated SELECT k FROM {MANY} k WHERE k > 100;
        DELETE FROM packed WHERE id <= 50;
        ALTER TABLE unwatched DISABLE TRIGGER ALL; DELETE FROM unwatched WHERE id <= 100""")
    trigger = db.value("SELECT tgname FROM pg_trigger WHERE tgrelid = 'unwatched'::regclass")
    db.execute(f"ALTER TABLE unwatched ENABLE ALWAYS TRIGGER {trigger}")
    db.execute("VACUUM FULL packed")
    db.execute("DELETE FROM packed WHERE id <= 100")
    call.finish()
    assert sum("copy is dropped" in notice for notice in call.notices) == len(tables)
    for table in tables:
        assert db.column(f"SELECT id FROM {table} ORDER BY 1") == list(range(101, 1401))
    assert_nothing_is_left(db)
    assert_sound(db)


# Each index, and a condition that only it can serve.
INDEXES = {
    "USING hash (a)": "a = 8",
    "USING gist (b)": "b < 50::bigint",
    "USING gin (c)": "c < 40::bigint",
    "USING brin (d) WITH (pages_per_range = 1)": "d > 290",
    "USING brin (n int4_minmax_multi_ops (values_per_range = 8))": "n < 0",
    "USING spgist (point(id, n))": "point(id, n) <@ box '(0, -99), (99, 99)'",
    "USING gin ((ARRAY[id, a]))": "ARRAY[id, a] @> ARRAY[8::bigint]",
    "USING bloom (word)": "word = 'w3'",
    "(e DESC NULLS LAST) INCLUDE (n) WHERE id % 2 = 0": "e < 30 AND id % 2 = 0",
    "((id * 3), word COLLATE \"C\" text_pattern_ops)": "id * 3 < 60",
}


def test_every_kind_of_index_finds_its_rows_and_enforces_its_constraint(schemas):
    references = ", ".join(f"{column} KEY_TYPE REFERENCES t" for column in "abcde")
    db = widened(schemas, f"""
        CREATE EXTENSION btree_gist; CREATE EXTENSION btree_gin; CREATE EXTENSION bloom;
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, {references}, n integer, word text,
            seat KEY_TYPE REFERENCES t UNIQUE DEFERRABLE, during int4range,
            EXCLUDE USING gist (a WITH =, during WITH &&) DEFERRABLE);
        INSERT INTO t SELECT k, k, k, k, k, k, k, 'w' || k % 9, k, int4range(k, k + 1)
            FROM generate_series(1, 300) k;
        {"".join(f"CREATE INDEX i{n} ON t {index};" for n, index in enumerate(INDEXES))}
        CREATE INDEX once ON t (word, id); CREATE INDEX twice ON t (word, id)""", """
        INSERT INTO t VALUES (300 + {n}, 8, 8, 8, 299, 8, -{n}, 'w3');
        UPDATE t SET a = 8, b = 9, c = 9, d = 295, e = 9, n = -n WHERE id = 100 + {n};
        UPDATE t SET seat = 21 - seat WHERE id <= 20;
        UPDATE t SET during = int4range(upper(during), upper(during) + 1) WHERE id <= 300;
        DELETE FROM t WHERE id = 20 + {n}""", ["t"])

    for number, condition in enumerate(INDEXES.values()):
        query = f"SELECT t::text FROM t WHERE {condition} ORDER BY 1"
        db.execute("SET enable_seqscan = on; SET enable_bitmapscan = off; "
                   "SET enable_indexscan = off")
        expected = db.column(query)
        with db.transaction(force_rollback=True):
            db.execute("RESET ALL; SET enable_seqscan = off; DROP INDEX once, twice; "
                       "ALTER TABLE t DROP CONSTRAINT t_a_during_excl")
            assert f" i{number} " in " ".join(db.column(f"EXPLAIN {query}"))
            assert db.column(query) == expected != []
    for error, change in [(errors.UniqueViolation, "id = 306"),
                          (errors.UniqueViolation, "seat = 1"),
                          (errors.ExclusionViolation, "a = 8, during = '[0, 999)'")]:
        with pytest.raises(error):
            db.execute(f"UPDATE t SET {change} WHERE id = 305")


def test_indexes_that_are_made_and_dropped_in_each_phase_are_picked_up(schemas):
    indexes = "".join(f"CREATE INDEX old_{n} ON t ((id + {n}));" for n in range(1, 7))
    db = schemas.load(narrow(HELD) + "CREATE TABLE t (id serial, n integer);" + indexes)
    widen_under_writes(db, """
        INSERT INTO t (n) VALUES (1), (2);
        DROP INDEX old_{n};
        CREATE UNIQUE INDEX new_{n} ON t ((id - {n}), n);
        UPDATE t SET n = n + 1""")
    assert db.column("SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1") == [
        f"new_{n}" for n in range(1, 7)]
    assert db.column("SELECT n FROM t ORDER BY id") == [7, 8, 6, 7, 5, 6, 4, 5, 3, 4, 2, 3]


def test_a_referencing_table_that_is_wide_already_keeps_its_files(schemas):
    schema = """
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY);
        CREATE TABLE plain (t bigint REFERENCES t ON DELETE CASCADE, note text);
        CREATE TABLE parted (t bigint REFERENCES t ON DELETE CASCADE) PARTITION BY HASH (t);
        CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE INDEX ON plain (t); CREATE INDEX ON parted (t)"""
    writes = f"""
        INSERT INTO t VALUES ({{n}}), (10 + {{n}});
        INSERT INTO plain SELECT id, {NOISE} FROM t; INSERT INTO parted TABLE t;
        DELETE FROM t WHERE id = {{n}} - 1"""
    files = """SELECT oid, relfilenode, reltoastrelid FROM pg_class
        WHERE relname ~ '^(plain|part)' ORDER BY 1"""
    db = schemas.load(narrow(HELD + schema))
    before = db.rows(files)
    assert widen_under_writes(db, writes) == {"t"}
    assert db.rows(files) == before
    assert schemas.unordered_dump(db) == schemas.wide_dump(HELD + schema, writes)
    with pytest.raises(errors.ForeignKeyViolation):
        db.execute("INSERT INTO parted VALUES (99)")


def test_materialized_views_keep_the_rows_of_their_last_refresh(schemas):
    db = schemas.load(narrow(HELD) + f"""
        CREATE TABLE t (id serial PRIMARY KEY, n integer DEFAULT 0);
        INSERT INTO t SELECT {MANY};
        CREATE MATERIALIZED VIEW stale {SPARSE} AS SELECT *, {PADDING} FROM t;
        CREATE MATERIALIZED VIEW replaced {SPARSE} AS TABLE stale;
        CREATE MATERIALIZED VIEW merged {SPARSE} AS SELECT *, {PADDING} FROM t;
        CREATE MATERIALIZED VIEW small AS SELECT sum(id) AS ids, sum(n) AS n FROM t;
        CREATE MATERIALIZED VIEW emptied AS TABLE t;
        CREATE UNIQUE INDEX ON merged (id); CREATE INDEX ON stale (id)""")
    call = HeldCall(db, ["held", "t"], "waiting")
    db.execute("UPDATE t SET n = 1 WHERE id <= 3; REFRESH MATERIALIZED VIEW replaced")
    call.advance("swapping")
    db.execute("""
        REFRESH MATERIALIZED VIEW CONCURRENTLY merged; REFRESH MATERIALIZED VIEW small;
        REFRESH MATERIALIZED VIEW emptied WITH NO DATA; DELETE FROM t""")
    files = files_of_copies(db)
    call.finish()

    assert swapped_in(db, files) >= {"t", "stale"}
    assert db.rows("TABLE small") == [(700 * 1401, 3)]
    for view, changed in ("stale", 0), ("replaced", 0), ("merged", 3):
        assert db.rows(f"SELECT sum(id), sum(n) FROM {view}") == [(700 * 1401, changed)]
    assert types_of(db, "merged.id", "small.ids", "emptied.id") == ["bigint", "numeric", "bigint"]
    assert db.column("SELECT matviewname FROM pg_matviews WHERE NOT ispopulated") == ["emptied"]
    assert_nothing_is_left(db)
    assert_sound(db)


OVERLOADS = """
    CREATE FUNCTION f(integer) RETURNS bigint IMMUTABLE RETURN $1;
    CREATE FUNCTION f(bigint) RETURNS bigint IMMUTABLE
        RETURN CASE $1 WHEN 97 THEN 0 WHEN 98 THEN NULL WHEN 99 THEN 1001 ELSE $1 + 1000 END;
"""


def test_generated_columns_and_indexes_get_the_values_of_the_bigint_overload(schemas):
    db = widened(schemas, OVERLOADS + """
        CREATE TABLE t (id KEY_SERIAL, n integer,
            kept integer GENERATED ALWAYS AS (n * 2) STORED,
            g bigint GENERATED ALWAYS AS (f(id)) STORED);
        CREATE INDEX ON t (f(id)); CREATE INDEX ON t (n) WHERE f(id) > 1000;
        INSERT INTO t (n) SELECT generate_series(1, 20)""", """
        INSERT INTO t (n) VALUES ({n});
        UPDATE t SET id = 50 + id WHERE id = {n};
        DELETE FROM t WHERE id = 10 + {n}""", ["t"])
    db.execute("SET enable_seqscan = off")
    assert db.rows("SELECT id, g FROM t WHERE f(id) = 1020") == [(20, 1020)]


@pytest.mark.parametrize("column, key, error", [
    ("CHECK (f(id) > 0)", 97, errors.CheckViolation),
    ("g bigint NOT NULL GENERATED ALWAYS AS (f(id)) STORED", 98, errors.NotNullViolation),
    ("EXCLUDE (f(id) WITH =)", 99, errors.ExclusionViolation),
], ids=["check", "not null", "exclusion"])
def test_a_row_that_breaks_a_constraint_once_it_is_wide_never_gets_in(schemas, column, key, error):
    """Either the writer or the call fails."""
    db = schemas.load(narrow(HELD) + OVERLOADS + f"""
        CREATE TABLE t (id serial PRIMARY KEY, {column});
        INSERT INTO t DEFAULT VALUES; ALTER SEQUENCE t_id_seq RESTART {key}""")
    call = HeldCall(db, ["held", "t"], "swapping")
    with pytest.raises(error):
        db.execute("INSERT INTO t DEFAULT VALUES")
        call.finish()
    call.outcome()
    db.execute(f"DELETE FROM t WHERE id = {key}")
    widen_online(db, ["held", "t"])
    assert db.column("SELECT id FROM t") == [1]
    assert_nothing_is_left(db)


@pytest.mark.parametrize("column", [
    "g bigint UNIQUE GENERATED ALWAYS AS (f(id)) STORED",
    "g bigint REFERENCES known GENERATED ALWAYS AS (f(id)) STORED",
    "g positive GENERATED ALWAYS AS (f(id)) STORED",
    "boss judged REFERENCES t",
], ids=["unique", "reference", "value's domain", "key's domain"])
def test_an_overload_whose_results_nothing_would_check_is_a_blocker(schemas, column):
    db = schemas.load(OVERLOADS + f"""
        CREATE TABLE known (n bigint PRIMARY KEY);
        CREATE DOMAIN positive AS bigint CHECK (VALUE > 0);
        CREATE DOMAIN judged AS integer CHECK (f(VALUE) > 0);
        CREATE TABLE t (id serial PRIMARY KEY, {column})""")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"results of public.f\(bigint"):
        widen_online(db, ["t"])
    assert types_of(db, "t.id") == ["integer"]
    assert_nothing_is_left(db)


def test_a_small_table_whose_index_uses_its_whole_row_is_rewritten_under_the_lock(schemas):
    widened(schemas, f"""
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, gone integer, noise text);
        CREATE TABLE u (t KEY_TYPE REFERENCES t ON DELETE CASCADE);
        INSERT INTO t (noise) SELECT {NOISE} FROM generate_series(1, 10);
        ALTER TABLE t DROP gone, ADD missing integer DEFAULT 5;
        CREATE FUNCTION label(t) RETURNS text IMMUTABLE RETURN $1.id::text || md5($1.noise);
        CREATE UNIQUE INDEX ON t (label(t))""", """
        INSERT INTO t (noise) VALUES ('{n}');
        INSERT INTO u SELECT id FROM t;
        UPDATE t SET noise = noise || {n} WHERE id = 10;
        DELETE FROM t WHERE id = {n}""", ["u"])


def test_the_planner_has_statistics_afterwards(schemas):
    db = schemas.load("""
        CREATE TABLE t (id serial, day integer) PARTITION BY LIST (day);
        CREATE TABLE part PARTITION OF t DEFAULT WITH (autovacuum_enabled = off);
        CREATE INDEX by_half ON part ((id / 2));
        CREATE STATISTICS pairs ON id, day FROM part;
        INSERT INTO t (day) SELECT k % 4 FROM generate_series(1, 1000) k;
        CREATE MATERIALIZED VIEW m WITH (autovacuum_enabled = off) AS TABLE t;
        ANALYZE t, m""")
    queries = ["SELECT tablename, attname, n_distinct, histogram_bounds::text FROM pg_stats "
               "WHERE schemaname = 'public' ORDER BY 1, 2",
               "SELECT n_distinct::text FROM pg_stats_ext",
               "SELECT relname, reltuples FROM pg_class WHERE relkind <> 'S' "
               "AND relnamespace = 'public'::regnamespace ORDER BY 1"]
    before = [db.rows(query) for query in queries]
    widen_online(db, ["t"])
    assert [db.rows(query) for query in queries] == before


def test_no_trigger_or_rule_of_the_application_fires(schemas):
    events = "INSERT OR UPDATE OR DELETE"
    db = widened(schemas, f"""
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY);
        INSERT INTO t SELECT generate_series(1, 20);
        CREATE SEQUENCE firings;
        CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN PERFORM nextval('public.firings'); RETURN coalesce(new, old); END $$;
        CREATE TRIGGER a BEFORE {events} ON t FOR EACH ROW EXECUTE FUNCTION count_it();
        CREATE TRIGGER b AFTER {events} ON t FOR EACH ROW EXECUTE FUNCTION count_it();
        CREATE TRIGGER c AFTER {events} OR TRUNCATE ON t EXECUTE FUNCTION count_it();
        CREATE RULE d AS ON INSERT TO t DO ALSO NOTIFY inserted;
        CREATE RULE e AS ON DELETE TO t DO ALSO SELECT nextval('firings');
        ALTER TABLE t ENABLE ALWAYS TRIGGER a, ENABLE ALWAYS TRIGGER b, ENABLE ALWAYS TRIGGER c,
            ENABLE ALWAYS RULE d, ENABLE ALWAYS RULE e""", """
        INSERT INTO t VALUES (100 + {n});
        UPDATE t SET id = -id WHERE id = {n};
        DELETE FROM t WHERE id = 10 + {n}""", ["t"])
    assert db.value("SELECT last_value FROM firings") == 6 * (3 * 3 + 1)


def test_a_trigger_that_a_connection_has_run_on_narrow_rows_runs_on_wide_ones(schemas):
    """PL/pgSQL keeps a plan for each expression, and this one's depends on no table."""
    widened(schemas, """
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, code text);
        CREATE FUNCTION name_it() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN new.code := 'T-' || new.id; RETURN new; END $$;
        CREATE TRIGGER name_it BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION name_it()""",
            "INSERT INTO t DEFAULT VALUES", ["t"])


def test_dated_partitions_timestamps_nested_views_and_column_grants_are_all_kept(schemas):
    db = widened(schemas, """
        CREATE TABLE orders (id KEY_SERIAL, day date, note text,
            updated_at timestamp DEFAULT '2020-01-01', PRIMARY KEY (id, day))
            PARTITION BY RANGE (day);
        CREATE TABLE past PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
        CREATE TABLE future PARTITION OF orders DEFAULT;
        INSERT INTO orders (day) SELECT date '2025-12-01' + k % 60 FROM generate_series(1, 600) k;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN new.updated_at := '2030-01-01'; RETURN new; END $$;
        CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE VIEW low AS TABLE orders; CREATE VIEW top AS SELECT id, note FROM low;
        GRANT SELECT (id, updated_at) ON orders TO reader; GRANT SELECT (id) ON top TO reader""",
                 "UPDATE orders SET note = 'seen', day = day + 60 WHERE id = {n}",
                 ["past", "future"])
    reader = schemas.connect(db, "reader")
    assert reader.column("SELECT id FROM orders WHERE updated_at > '2020-01-01' ORDER BY 1") == [
        1, 2, 3, 4, 5, 6]
    assert reader.value("SELECT count(id) FROM top") == 600


def test_an_owner_under_forced_row_security_keeps_the_rows_that_it_cannot_see(schemas):
    db = widened(schemas, """
        ALTER TABLE held OWNER TO keeper;
        SET ROLE keeper;
        CREATE TABLE t (id KEY_SERIAL PRIMARY KEY, who name DEFAULT current_user, n integer);
        CREATE TABLE u (t KEY_TYPE REFERENCES t ON DELETE CASCADE);
        INSERT INTO t (who) SELECT unnest('{keeper, writer, other}'::name[])
            FROM generate_series(1, 10);
        INSERT INTO u SELECT id FROM t;
        CREATE MATERIALIZED VIEW m AS TABLE t;
        CREATE POLICY own ON t USING (who = current_user AND id > 0);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        ALTER TABLE u ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        GRANT SELECT (id, n), INSERT (id), UPDATE (n), DELETE ON t TO writer;
        RESET ROLE""", """
        SET ROLE writer;
        INSERT INTO t (id) VALUES (100 + {n});
        UPDATE t SET n = {n};
        DELETE FROM t WHERE id = 3 * {n} - 1;
        RESET ROLE""", ["t", "u", "m"], user="keeper")
    assert schemas.connect(db, "keeper").value("SELECT count(*) FROM t") == 10
    assert db.value("SELECT count(*) FROM t") == 30


def test_an_owner_s_code_does_not_get_the_rights_of_a_superuser_who_widens(schemas):
    db = schemas.load(narrow(HELD) + """
        SET ROLE keeper;
        CREATE FUNCTION try_for_more() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            PERFORM set_config('role', 'none', true);
        EXCEPTION WHEN insufficient_privilege THEN
        END $$;
        CREATE FUNCTION told(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM public.try_for_more();
            RAISE NOTICE 'run by %', current_user;
            RETURN $1;
        END $$;
        CREATE TABLE t (id serial CHECK (told(id) > 0), g bigint GENERATED ALWAYS AS (told(id))
            STORED);
        CREATE TABLE whole (id serial CHECK (told((whole).id) > 0 AND whole IS NOT NULL));
        CREATE INDEX ON t (told(id)); CREATE INDEX ON whole (told(id));
        RESET ROLE""")
    keeper = schemas.connect(db, "keeper")
    insert = "INSERT INTO t DEFAULT VALUES; INSERT INTO whole DEFAULT VALUES"
    keeper.execute(insert)
    call = HeldCall(db, ["held", "t", "whole"], "indexing")
    keeper.execute(insert)
    call.finish()
    assert {notice for notice in call.notices if notice.startswith("run by")} == {"run by keeper"}


@pytest.mark.parametrize("wal_level", ["minimal", "replica"])
def test_a_crash_afterwards_keeps_logged_rows_and_empties_an_unlogged_table(fleet, wal_level):
    server = fleet.server({"wal_level": wal_level, "max_wal_senders": 0, "wal_skip_threshold": 0,
                           "fsync": "off"})
    db = server.connect()
    db.execute(narrow(HELD) + f"""
        CREATE TABLE logged (id serial PRIMARY KEY, noise text);
        CREATE TABLE whole (id serial PRIMARY KEY, noise text);
        CREATE INDEX ON whole ((whole IS NULL));
        CREATE UNLOGGED TABLE unlogged (id serial PRIMARY KEY, noise text);
        INSERT INTO logged (noise) SELECT {NOISE} FROM generate_series(1, 30);
        INSERT INTO logged (noise) SELECT generate_series(1, 2000);
        INSERT INTO whole TABLE logged; INSERT INTO unlogged TABLE logged""")
    tables = ["logged", "whole", "unlogged"]
    assert widen_under_writes(db, "".join(f"""
        INSERT INTO {table} VALUES (-{{n}}, {NOISE});
        UPDATE {table} SET noise = noise || '.' WHERE id % 100 = {{n}};
        DELETE FROM {table} WHERE id % 100 = 10 + {{n}};""" for table in tables)) == {
        "logged", "unlogged"}
    rows = db.rows("TABLE whole ORDER BY id")
    assert [db.rows(f"TABLE {table} ORDER BY id") for table in tables] == [rows] * 3

    server.kill()
    db = server.start().connect()
    assert [db.rows(f"TABLE {table} ORDER BY id") for table in tables] == [rows, rows, []]
    db.execute("INSERT INTO unlogged TABLE logged")
    assert_sound(db)
    assert_nothing_is_left(db)
