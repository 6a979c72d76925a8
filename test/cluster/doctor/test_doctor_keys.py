"""What the doctor finds in a database's keys, partitions and privileges."""

import pytest
from psycopg import errors

from cluster import HOSTILE_SETTINGS
from doctoring import Patient
from shards import unique

SHOP = """
    CREATE TABLE orders (id bigserial PRIMARY KEY);
    CREATE TABLE items (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        order_id bigint REFERENCES orders);
    CREATE TABLE tickets (id serial PRIMARY KEY);
    INSERT INTO orders DEFAULT VALUES;
    SELECT snowflake_bind('orders_id_seq', 'js53'), snowflake_bind('items_id_seq'),
        segment_bind('tickets_id_seq');
    INSERT INTO orders DEFAULT VALUES;
    INSERT INTO items (order_id) SELECT id FROM orders;
    INSERT INTO tickets DEFAULT VALUES;
"""
EVENTS = """
    CREATE TABLE events (id bigint DEFAULT snowflake_id(), tenant name) PARTITION BY RANGE (id);
"""


@pytest.fixture
def shop(patient):
    patient.run(SHOP)
    return patient


def not_bound(sequence):
    return "warning", f"sequence public.{sequence}", "is not bound"


def test_a_bound_application_is_healthy_and_the_doctor_leaves_no_trace(shop):
    state = """SELECT last_value, (SELECT sum(values_left) FROM segment_status)
        FROM snowflake_ceiling"""
    db, other = shop.connect(), shop.connect()
    assert db.rows("SELECT * FROM snowflake_doctor()") == []
    with other.transaction():
        other.execute("LOCK orders, items")
        before = db.rows(state)
        with db.transaction():
            for name, value in HOSTILE_SETTINGS.items():
                db.execute("SELECT set_config(%s, %s, true)", [name, value])
            assert db.rows("SELECT * FROM public.snowflake_doctor()") == []
            assert db.value("SELECT pg_current_xact_id_if_assigned()") is None
            assert db.column("""
                SELECT relname FROM pg_locks JOIN pg_class c ON c.oid = relation
                WHERE pid = pg_backend_pid() AND relname ~ '^(orders|items|tickets)'""") == []
        assert db.rows(state) == before


def test_a_check_that_cannot_run_is_a_row_and_hides_no_other(shop):
    db = shop.connect()
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with db.transaction():
        db.execute("ALTER SEQUENCE tickets_id_seq RESTART")
        unchecked, _ = shop.assert_finds(
            ("warning", "limits", "was not checked"),
            ("warning", "publication everything", "has the extension's own table"))
    assert "is locked" in unchecked.remedy


def test_a_lesser_role_is_told_what_it_could_not_check(shop):
    clerk = unique("clerk")
    shop.run(f"CREATE ROLE {clerk} LOGIN")
    findings = shop.findings(clerk)
    assert {finding.summary[2] for finding in findings} == {"was not checked"}
    assert {"keys", "limits"} < {finding.object for finding in findings}
    with pytest.raises(errors.InsufficientPrivilege):
        shop.connect(clerk).execute("SELECT snowflake_internal.store_reports()")
    shop.run(findings[0].remedy)
    assert shop.findings(clerk) == []


def test_remedies_work_under_odd_names_and_beside_an_overload(patient):
    patient.run('''
        DROP EXTENSION pg_snowflake;
        CREATE SCHEMA "My IDs"; CREATE EXTENSION pg_snowflake SCHEMA "My IDs";
        GRANT USAGE ON SCHEMA "My IDs" TO prometheus;
        REVOKE ALL ON "My IDs".snowflake_ceiling FROM PUBLIC;
        CREATE FUNCTION "My IDs".snowflake_bind(text, text, boolean) RETURNS int RETURN 1;
        CREATE SCHEMA "it's";
        CREATE TABLE "it's"."a\nb" ("Id" bigserial PRIMARY KEY);
        INSERT INTO "it's"."a\nb" VALUES ("My IDs".snowflake_id());
        CREATE TABLE "it's"."Full" ("Id" smallserial);
        SELECT setval('"it''s"."Full_Id_seq"', 32767)''')
    Patient(patient.server, patient.dbname, '"My IDs"').assert_cures(
        ("error", '''column "it's"."Full"."Id"''', "nears its limit"),
        ("warning", '''sequence "it's"."a\nb_Id_seq"''', "is not bound"))


def test_keys_near_a_limit_are_widened(patient):
    patient.run("""
        CREATE TABLE orders (id bigserial PRIMARY KEY);
        CREATE TABLE items (order_id integer REFERENCES orders);
        SELECT setval('orders_id_seq', 2000000000);
        CREATE SEQUENCE countdown INCREMENT -1 MINVALUE -10 START -9;
        SELECT nextval('countdown');
        CREATE SEQUENCE weekdays MAXVALUE 7 START 7 CYCLE""")
    patient.assert_cures(("warning", "column public.orders.id", "nears its limit"),
                         ("warning", "sequence public.countdown", "nears its limit"))

    patient.run("""
        CREATE SEQUENCE a START 999; CREATE SEQUENCE b START 1900; CREATE SEQUENCE c;
        CREATE SEQUENCE d; CREATE SEQUENCE early START 1700; SELECT segment_bind('c');
        CREATE TABLE checked (id bigint DEFAULT nextval('a') CONSTRAINT small CHECK (id < 1000));
        CREATE TABLE ranged (id integer DEFAULT nextval('b')) PARTITION BY RANGE (id);
        CREATE TABLE last PARTITION OF ranged FOR VALUES FROM (1000) TO (2000);
        CREATE TABLE kept_up (id bigint DEFAULT nextval('early')) PARTITION BY RANGE (id);
        CREATE TABLE latest PARTITION OF kept_up FOR VALUES FROM (1600) TO (2000);
        CREATE TABLE padded (no text DEFAULT lpad(nextval('c')::text, 3, '0'));
        CREATE TABLE short (no varchar(3) DEFAULT nextval('d'));
        SELECT nextval('a'), setval('c', 900), setval('d', 900)""")
    problem = "nears its limit"
    checked, short, ranged, padded = patient.assert_finds(
        ("error", "sequence public.a", problem), ("warning", "column public.short.no", problem),
        ("warning", "sequence public.b", problem), ("warning", "sequence public.c", problem))
    assert "constraint small" in checked.problem and "padded.no" in padded.problem
    assert "90% of what table public.ranged" in ranged.problem
    assert short.remedy == "-- Give column public.short.no a type with more room."


def test_what_is_too_narrow_for_snowflake_ids_is_found(patient):
    """A restored label is the one binding that is not checked."""
    patient.run("""
        CREATE TABLE orders (id bigserial PRIMARY KEY CONSTRAINT small CHECK (id < 1e9));
        CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_id());
        CREATE TABLE items (order_id integer REFERENCES orders, event_id integer REFERENCES events);
        SET check_function_bodies = off; SET row_security = off;
        SECURITY LABEL FOR pg_snowflake ON SEQUENCE orders_id_seq IS 'snowflake default'""")
    problem = "cannot take the IDs of its sequence"
    narrow = [("error", "column public.events.id", "nears its limit"),
              ("error", "column public.items.order_id", problem)]
    patient.assert_finds(*narrow, ("error", "constraint small on table public.orders", problem))
    patient.run("ALTER TABLE orders DROP CONSTRAINT small")
    patient.assert_cures(*narrow)


def test_a_restored_binding_of_an_unlogged_sequence_is_found(patient):
    if patient.connect().info.server_version < 150000:
        pytest.skip("no sequence is unlogged before PostgreSQL 15")
    patient.run("""
        CREATE UNLOGGED SEQUENCE s;
        SET check_function_bodies = off; SET row_security = off;
        SECURITY LABEL FOR pg_snowflake ON SEQUENCE s IS 'segment'""")
    patient.assert_cures(("error", "sequence public.s", "is unlogged"))


def test_a_copy_of_a_table_is_bound_again_in_its_layout(shop):
    shop.run("""
        CREATE TABLE swapped (id bigserial PRIMARY KEY);
        INSERT INTO swapped TABLE orders;
        CREATE TABLE emptied (id bigserial PRIMARY KEY);
        ALTER TABLE items ADD FOREIGN KEY (id) REFERENCES emptied NOT VALID;
        CREATE TABLE seeded (id bigserial PRIMARY KEY);
        INSERT INTO seeded VALUES (1000000000000);
        CREATE TABLE high (id int8 GENERATED ALWAYS AS IDENTITY (START 500000000000000000) UNIQUE);
        INSERT INTO high DEFAULT VALUES;
        CREATE TABLE continued (id bigserial PRIMARY KEY);
        INSERT INTO continued TABLE orders;
        SELECT setval('continued_id_seq', max(id)) FROM continued""")
    _, emptied, swapped = shop.assert_cures(
        *(not_bound(f"{table}_id_seq") for table in ("continued", "emptied", "swapped")))
    assert "'default'" in emptied.remedy and "'js53'" in swapped.remedy


def test_a_bound_sequence_that_another_has_replaced_is_found(shop):
    shop.run("""
        TRUNCATE orders CASCADE;
        CREATE SEQUENCE other;
        ALTER TABLE orders ALTER id SET DEFAULT nextval('other');
        SECURITY LABEL FOR pg_snowflake ON SEQUENCE other IS NULL""")
    shop.assert_cures(not_bound("other"))


def test_the_databases_rule_finds_native_primary_keys_and_no_counter(patient):
    patient.run(f"""
        CREATE TABLE orders (id bigserial PRIMARY KEY, number bigserial);
        CREATE TABLE tags (id serial PRIMARY KEY);
        CREATE TABLE adopted (id bigserial PRIMARY KEY);
        SELECT segment_adopt('adopted', 'id');
        ALTER DATABASE {patient.dbname} SET pg_snowflake.bind_new = snowflake""")
    patient.assert_cures(not_bound("orders_id_seq"))

    patient.run("""
        CREATE TABLE round (id bigint GENERATED ALWAYS AS IDENTITY (CYCLE) PRIMARY KEY);
        CREATE TABLE short (id bigserial PRIMARY KEY CHECK (id < 1e9))""")
    cycling, short = patient.assert_finds(not_bound("round_id_seq"), not_bound("short_id_seq"))
    assert cycling.remedy.startswith("-- It has CYCLE") and short.remedy.startswith("-- Constraint")


def test_a_key_that_is_native_on_purpose_gives_no_row(shop):
    shop.run(f"""
        CREATE TABLE archive (id bigserial PRIMARY KEY);
        INSERT INTO archive TABLE orders;
        ALTER DATABASE {shop.dbname} SET pg_snowflake.bind_new = snowflake;
        SELECT snowflake_unbind('orders_id_seq', back => true), snowflake_unbind('items_id_seq')""")
    [finding] = shop.assert_finds(not_bound("archive_id_seq"))
    shop.run(finding.remedy.partition("instead: ")[2])
    shop.assert_finds()
    assert "left native" not in shop.server.run("pg_dump", shop.dbname).stdout


def test_a_key_from_the_future_matters_if_it_is_near_or_would_be_given(shop):
    insert = "INSERT INTO orders VALUES (snowflake_encode(now() + '{}', {}, 0, 'js53'))"
    behind = ("warning", "sequence public.orders_id_seq", "is behind its keys")
    shop.run(insert.format("1 year", 2))
    shop.assert_finds()
    shop.run(insert.format("2 years", 1))
    [finding] = shop.assert_finds(behind)
    assert finding.remedy.startswith("--")


def test_partitions_are_made_before_they_run_out(patient):
    patient.run(EVENTS)
    patient.assert_cures(("error", "table public.events", "runs out of partitions"))

    patient.run(f"""
        DROP TABLE events; {EVENTS}
        SELECT snowflake_partition('events', 'day', ahead => 1)""")
    patient.assert_finds()

    patient.run(f"""
        DROP TABLE events; {EVENTS}
        CREATE TABLE last PARTITION OF events FOR VALUES
            FROM (snowflake_min_id(now() - interval '7 days'))
            TO (snowflake_min_id(now() + interval '1 hour'))""")
    [finding] = patient.assert_finds(("warning", "table public.events", "runs out of partitions"))
    assert "'week'" in finding.remedy
    patient.run("CREATE TABLE others PARTITION OF events DEFAULT")
    patient.assert_finds()


def test_a_partition_that_shows_more_than_its_parent_is_closed(patient):
    app = unique("app")
    patient.run(f"""
        CREATE ROLE {app}; {EVENTS}
        SELECT snowflake_partition('events', 'year', ahead => 1)""")
    first, second = patient.connect().column(
        "SELECT relid::text FROM pg_partition_tree('events') WHERE isleaf ORDER BY 1")
    shows_more = [("error", f"table public.{name}", "shows more than its parent")
                  for name in (first, second)]
    patient.run(f"GRANT SELECT (tenant) ON {first} TO {app}")
    patient.assert_cures(shows_more[0])
    patient.run("ALTER TABLE events ENABLE ROW LEVEL SECURITY")
    patient.assert_cures(*shows_more)


def test_grants_and_owners_from_before_the_guards_are_taken_back(shop):
    app, admin = unique("app"), unique("admin")
    shop.run(f"""
        CREATE ROLE {app}; CREATE ROLE {admin};
        ALTER EVENT TRIGGER snowflake_guard_own_objects DISABLE;
        ALTER EVENT TRIGGER snowflake_take_back_grants DISABLE;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {app};
        GRANT UPDATE ON snowflake_ceiling TO {app};
        ALTER SEQUENCE segment_shared OWNER TO {app};
        ALTER TABLE snowflake_internal.segment_attachment OWNER TO {app};
        ALTER FUNCTION snowflake_id OWNER TO {app};
        ALTER VIEW snowflake_status OWNER TO {app};
        ALTER TYPE snowflake_layout OWNER TO {app};
        ALTER EVENT TRIGGER snowflake_guard_own_objects ENABLE ALWAYS;
        GRANT EXECUTE ON FUNCTION snowflake_advance, snowflake_rewind TO {admin};
        GRANT pg_write_all_data TO {app}""")
    shop.assert_cures(
        *[("error", f"role {app}", "can move every role's IDs")] * 2,
        ("error", f"role {app}", "owns objects of the extension"),
        ("warning", "event trigger snowflake_take_back_grants", "is disabled"),
        ("warning", f"role {app}", "is in pg_write_all_data"))


def test_a_publication_is_replaced_by_one_of_the_applications_tables(shop):
    shop.run("CREATE PUBLICATION \"All\" FOR ALL TABLES WITH (publish = 'insert, delete')")
    shop.assert_cures(("warning", 'publication "All"', "has the extension's own table"))
    assert shop.run("""
        SELECT string_agg(tablename, ',' ORDER BY tablename), bool_and(pubdelete > pubupdate)
        FROM pg_publication_tables, pg_publication""") == "items,orders,tickets|t\n"
