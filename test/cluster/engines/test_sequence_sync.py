"""The synchronization of a subscription's sequences, which came with PostgreSQL 19."""

import datetime

import pytest
from psycopg import errors

from cluster import MAJOR, NOT_PRELOADED, PRELOADED, wait_until
from doctoring import monitored
from services import PostgresStore

pytestmark = pytest.mark.skipif(MAJOR < 19, reason="it needs PostgreSQL 19")

TABLE = "CREATE TABLE orders (id bigserial PRIMARY KEY)"
BIND = "SELECT snowflake_bind('orders_id_seq')"
INSERT = "INSERT INTO orders DEFAULT VALUES RETURNING id"
AN_HOUR_AHEAD = "SELECT snowflake_advance(snowflake_max_id(now() + '1 hour'))"
REFRESH = "ALTER SUBSCRIPTION moved REFRESH SEQUENCES"


class Pair:
    """A publisher of all its sequences and its subscriber, with connections `old` and `new`."""

    def __init__(self, fleet, schema, settings=PRELOADED, worker_id=2):
        self.publisher = fleet.server({**settings, "wal_level": "logical"})
        self.subscriber = fleet.server({**settings, "pg_snowflake.worker_id": worker_id,
                                        "wal_retrieve_retry_interval": "50ms"})
        self.old, self.new = self.publisher.connect(), self.subscriber.connect()
        for connection in self.old, self.new:
            connection.execute(schema)
        self.old.execute("CREATE PUBLICATION everything FOR ALL SEQUENCES")

    def run(self, command):
        """Waits for the synchronization that the command asks for, and returns its warnings."""
        notices = []
        with self.subscriber.connect() as connection:
            connection.add_notice_handler(
                lambda notice: notices.append((notice.severity, notice.message_primary)))
            connection.execute(command)
            wait_until(lambda: connection.value(
                "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel") and not
                connection.rows("SELECT 1 FROM pg_stat_subscription WHERE worker_type ~ 'seq'"),
                "the synchronization")
        return [message for severity, message in notices if severity == "WARNING"]

    def subscribe(self):
        return self.run(
            f"CREATE SUBSCRIPTION moved CONNECTION '{self.publisher.conninfo}' "
            "PUBLICATION everything")

    def restart(self):
        self.new = self.subscriber.restart().connect()


def lead_of(connection, id):
    return connection.value("SELECT snowflake_timestamp(%s) - clock_timestamp()", [id])


def assert_sealed(connection):
    assert connection.value(
        "SELECT last_value FROM snowflake_internal.sequence_position('orders_id_seq')") == 2**63 - 1


@pytest.mark.parametrize("settings", [PRELOADED, NOT_PRELOADED], ids=["preloaded", "not"])
def test_a_segment_only_moves_forward_and_a_native_sequence_is_copied(fleet, settings):
    draws = ["segment_nextval('called')", "segment_nextval('of_default')", "segment_id()",
             "segment_dated('dated', 'year')", "-segment_nextval('falling')"]
    pair = Pair(fleet, """
        CREATE SEQUENCE native; CREATE SEQUENCE called; CREATE SEQUENCE of_default;
        CREATE SEQUENCE dated; CREATE SEQUENCE falling INCREMENT -1;
        CREATE TABLE log (id bigint DEFAULT segment_nextval('of_default'))""", settings)
    if settings == PRELOADED:
        draws.append("nextval('bound')")
        for connection in pair.old, pair.new:
            connection.execute("CREATE SEQUENCE bound; SELECT segment_bind('bound')")

    given = {}
    for draw in ["nextval('native')", *draws]:
        pair.old.draw(draw, 5)
        given[draw] = pair.new.draw(draw, 300)
    pair.restart()
    for draw in draws[0], draws[4]:  # nothing but the cache tells these from native ones
        given[draw] = pair.new.draw(draw)
    assert pair.subscribe() == pair.run(REFRESH) == []
    pair.restart()
    assert pair.new.value("SELECT nextval('native')") == 6
    for draw in draws:
        assert pair.new.draw(draw)[0] > max(given[draw]), draw
        given[draw] = pair.old.draw(draw, 5000)

    assert pair.run(REFRESH) == []
    for draw in draws:
        assert pair.new.draw(draw)[0] > max(given[draw]), draw


def test_servers_that_share_out_a_segment_s_values_keep_their_shares(fleet):
    pair = Pair(fleet, """
        CREATE SEQUENCE turns INCREMENT 2; CREATE SEQUENCE halves MAXVALUE 1000000;
        SELECT segment_bind('turns'), segment_bind('halves')""")
    pair.new.execute("ALTER SEQUENCE turns RESTART 2")
    pair.old.execute("ALTER SEQUENCE halves NO MAXVALUE RESTART 1000001; SELECT nextval('halves')")
    odd = pair.old.draw("nextval('turns')", 50)
    assert pair.subscribe() == []
    even = pair.new.value("SELECT nextval('turns')")
    assert even > odd[-1] and even % 2 == 0
    assert pair.new.value("SELECT nextval('halves')") == 1


def test_an_attached_sequence_goes_on_above_a_native_one_and_stays_parked(fleet):
    store = fleet.enter_context(PostgresStore())
    pair = Pair(fleet, "CREATE SEQUENCE ids")
    pair.new.execute(f"""
        CREATE SERVER store FOREIGN DATA WRAPPER segment_store OPTIONS (url '{store.url}');
        SELECT segment_attach('ids', 'ids', '{{store}}')""")
    assert pair.subscribe() == []
    with pytest.raises(errors.SequenceGeneratorLimitExceeded):
        pair.new.execute("SELECT nextval('ids')")
    given = pair.old.draw("nextval('ids')", 5000)
    assert pair.run(REFRESH) == []
    assert pair.new.value("SELECT segment_nextval('ids')") > given[-1]


def test_a_native_sequence_goes_on_above_the_ids_of_a_bound_one(fleet):
    pair = Pair(fleet, TABLE)
    pair.old.execute(BIND)
    given = pair.old.value(INSERT)
    assert pair.subscribe() == []
    assert given < pair.new.value(INSERT) < 2**62
    assert pair.new.value("""
        SELECT srsublsn > '0/0' FROM pg_subscription_rel
        WHERE srrelid = 'orders_id_seq'::regclass""")


def test_a_bound_sequence_stays_sealed_and_keeps_the_count_of_a_native_one(fleet):
    pair = Pair(fleet, TABLE)
    pair.new.execute(BIND)
    pair.old.draw("nextval('orders_id_seq')", 70)
    assert pair.subscribe() == []
    assert_sealed(pair.new)
    assert pair.new.value("SELECT last_value FROM orders_id_seq") == 70
    assert pair.new.value(INSERT) > 2**50


@pytest.mark.parametrize("call", [
    BIND, "SELECT segment_bind('orders_id_seq')",
    "SELECT segment_attach('orders_id_seq', 'ids', '{store}')"])
def test_a_sequence_that_waits_for_the_worker_is_not_taken_over(fleet, call):
    pair = Pair(fleet, TABLE)
    pair.old.execute("ALTER SEQUENCE orders_id_seq MINVALUE 0")  # so the worker fails
    pair.new.execute(f"""CREATE SERVER store FOREIGN DATA WRAPPER segment_store
        OPTIONS (url '{fleet.enter_context(PostgresStore()).url}')""")
    pair.new.execute(
        f"CREATE SUBSCRIPTION moved CONNECTION '{pair.publisher.conninfo}' PUBLICATION everything")
    with pytest.raises(errors.ObjectNotInPrerequisiteState) as refusal:
        pair.new.execute(call)
    assert 'Subscription "moved" has yet to' in refusal.value.diag.message_detail

    pair.new.execute(f"ALTER SUBSCRIPTION moved DISABLE; {call}")
    draw = "nextval" if "bind" in call else "segment_nextval"
    given = pair.new.draw(f"{draw}('orders_id_seq')", 50)
    pair.old.execute("ALTER SEQUENCE orders_id_seq MINVALUE 1")
    assert pair.run("ALTER SUBSCRIPTION moved ENABLE") == []
    assert pair.new.draw(f"{draw}('orders_id_seq')")[0] > given[-1]


def test_ids_of_every_layout_go_on_above_a_publisher_that_is_a_little_ahead(fleet):
    pair = Pair(fleet, f"{TABLE}; {BIND}", worker_id=1)
    draws = ["nextval('orders_id_seq')", "snowflake_nextval('js53')"]
    for draw in draws:
        pair.new.draw(draw)
    assert pair.subscribe() == []
    pair.old.execute("""SELECT snowflake_advance(snowflake_max_id(now() + '8 s')),
        snowflake_advance(snowflake_max_id(now() + '8 s', 'js53'), 'js53')""")
    given = {draw: pair.old.draw(draw)[0] for draw in draws}
    assert pair.run(REFRESH) == []
    for draw in draws:
        assert pair.new.draw(draw)[0] > given[draw], draw


def test_ids_stay_with_the_clock_if_a_publisher_with_another_worker_id_is_far_ahead(fleet):
    pair = Pair(fleet, f"{TABLE}; {BIND}")
    pair.old.execute(f"{AN_HOUR_AHEAD}; {INSERT}")
    assert pair.subscribe() == pair.run(REFRESH) == [
        "the publisher's Snowflake IDs are far ahead of the clock"]
    assert_sealed(pair.new)
    assert lead_of(pair.new, pair.new.value(INSERT)) < datetime.timedelta(minutes=5)
    pair.restart()
    assert lead_of(pair.new, pair.new.value(INSERT)) < datetime.timedelta(minutes=5)


@pytest.mark.parametrize("danger", ["the same worker id", "native values"])
def test_a_refresh_is_refused_until_ids_are_above_far_ones_that_could_repeat(fleet, danger):
    pair = Pair(fleet, TABLE, worker_id=1 if danger == "the same worker id" else 2)
    pair.new.execute(BIND)
    pair.old.execute(f"{BIND}; {AN_HOUR_AHEAD}" if danger == "the same worker id" else
                     "SELECT setval('orders_id_seq', snowflake_max_id(now() + '1 hour'))")
    given = pair.old.value(INSERT)
    assert "could not synchronize sequence public.orders_id_seq" in pair.subscribe()
    with pytest.raises(errors.NumericValueOutOfRange) as refusal:
        pair.run(REFRESH)
    assert lead_of(pair.new, pair.new.value(INSERT)) < datetime.timedelta(minutes=5)

    pair.new.execute(refusal.value.diag.message_hint.split('"')[1])
    assert pair.run(REFRESH) == []
    assert pair.new.value(INSERT) > given


def test_a_subscription_sets_only_what_its_owner_may_and_reads_only_what_it_may(fleet):
    pair = Pair(fleet, "CREATE SEQUENCE ids; SELECT segment_bind('ids'); CREATE ROLE app LOGIN "
                "REPLICATION; GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO app")
    pair.subscribe()
    given = pair.old.draw("nextval('ids')", 50)
    pair.new.execute(f"""
        ALTER SUBSCRIPTION moved SET (password_required = false);
        ALTER SUBSCRIPTION moved CONNECTION '{pair.publisher.conninfo} user=app';
        ALTER SUBSCRIPTION moved OWNER TO app""")
    with pytest.raises(errors.InsufficientPrivilege, match="synchronize sequence public.ids"):
        pair.run(REFRESH)
    assert pair.new.value("SELECT nextval('ids')") == 1

    pair.new.execute("GRANT UPDATE ON ids TO app")
    pair.old.execute("REVOKE SELECT ON ids FROM app")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="does not let the subscription"):
        pair.run(REFRESH)
    pair.old.execute("GRANT SELECT ON ids TO app")
    assert pair.run(REFRESH) == []
    assert pair.new.value("SELECT nextval('ids')") > given[-1]


def test_a_subscription_that_names_a_foreign_server_is_checked_for_its_worker_id(fleet):
    pair = Pair(fleet, f"{TABLE}; {BIND}", worker_id=1)
    pair.old.execute("CREATE PUBLICATION orders FOR TABLE orders")
    pair.new.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER old FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{pair.publisher.folder}', port '{pair.publisher.port}', dbname 'postgres');
        CREATE USER MAPPING FOR postgres SERVER old OPTIONS (user 'postgres')""")
    assert pair.run("CREATE SUBSCRIPTION moved SERVER old PUBLICATION everything, orders") == []
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="both have worker id 1"):
        pair.new.execute(INSERT)

    pair.new.execute("DROP USER MAPPING FOR postgres SERVER old")
    assert pair.subscriber.connect().value(INSERT) > 0
    assert any(problem.startswith("was not checked: its publisher") for problem in
               pair.new.column("SELECT problem FROM snowflake_doctor()"))


def test_the_doctor_says_what_to_publish_to_a_subscriber_without_the_extension(fleet):
    pair = Pair(
        fleet, f"{TABLE}; CREATE TABLE secrets (); CREATE TABLE shown () INHERITS (secrets)")
    pair.new.execute("DROP EXTENSION pg_snowflake")
    pair.old.execute("ALTER PUBLICATION everything SET ALL SEQUENCES, ALL TABLES "
                     "EXCEPT (TABLE ONLY secrets)")
    with pytest.raises(errors.InvalidSchemaName, match="snowflake_internal"):
        pair.subscribe()

    patient = monitored(pair.publisher)
    sequences, table = (("warning", "publication everything", f"has the extension's own {what}")
                        for what in ("sequences", "table"))
    patient.run(patient.assert_finds(sequences, table)[1].remedy)
    assert "without ALL SEQUENCES" in patient.assert_finds(sequences)[0].remedy
    assert pair.old.column("SELECT tablename FROM pg_publication_tables ORDER BY 1") == [
        "orders", "shown"]

    pair.old.execute("ALTER PUBLICATION everything SET ALL TABLES "
                     "EXCEPT (TABLE snowflake_internal.segment_attachment)")
    patient.assert_finds()
    assert pair.subscribe() == []
