"""An online widening beside standbys, subscribers, dumps, vacuums, DDL and other clients."""

import pytest
from psycopg import errors

from cluster import OLD_PG_CONFIG, PG_CONFIG, bindir, wait_until
from live_orders import Orders, assert_rows_are_the_twins, assert_widened, dump, in_both
from online import GATES, PHASES, Call, HeldCall, assert_nothing_is_left, leftovers, widenings
from waiting import start_waiting
from widening import types_of

OLD_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
PATIENT = "SET deadlock_timeout = '15s'"  # a busy machine can be slow to run the call

# A dump locks tables in the order in which they were made.
AHEAD = "CREATE SCHEMA twin;" + in_both("CREATE TABLE ahead AS SELECT 59 AS wanted")


def finish(call, db, *all_orders):
    call.finish()
    for orders in all_orders:
        orders.write(db)
    assert_widened(db)
    assert_nothing_is_left(db)


def phases_of(call):
    """Lets a held call go from one phase to the next."""
    for phase in PHASES:
        call.advance(phase)
        yield phase


def await_waiting_for(call, connection):
    call.wait_for(lambda: call.blockers() == [connection.info.backend_pid], "a wait for it")


def start_statement(pool, db, connection, statement):
    """Returns a future, once the statement has ended or waits for a lock."""
    pid = connection.info.backend_pid
    future = pool.submit(connection.execute, statement)
    wait_until(lambda: future.done() or db.value("SELECT pg_blocking_pids(%s)", [pid]), statement)
    return future


def contents(db, schema="public"):
    return db.rows(f"TABLE {schema}.orders ORDER BY id"), db.rows(
        f"TABLE {schema}.orders_lines ORDER BY parent")


# Standbys and subscribers


def test_a_standby_has_the_same_rows_in_each_phase_and_sound_tables_afterwards(fleet):
    primary, orders = fleet.server({"fsync": "off", "wal_consistency_checking": "all"}), Orders()
    db = primary.connect()
    standby = fleet.standby(primary, synchronous=True).connect()
    db.execute("SET synchronous_commit = remote_apply; CREATE EXTENSION amcheck")
    db.execute(GATES + orders.sql)

    call = HeldCall(db, ["orders"], "rehearsal")
    for phase in phases_of(call):
        orders.write(db)
        assert contents(standby) == contents(db, "twin")
        assert widenings(standby)["orders"] == (phase, None)
    assert standby.rows("SELECT * FROM snowflake_doctor() WHERE problem LIKE '%widening%'") == []

    finish(call, db, orders)
    orders.write(db)
    assert_widened(standby)
    assert_nothing_is_left(standby)


class Subscription:
    """A publisher of all its tables, and a subscriber in another database of the same server."""

    def __init__(self, fleet):
        self.server = fleet.server({
            "fsync": "off", "wal_level": "logical", "wal_retrieve_retry_interval": "50ms",
            "wal_writer_delay": "10ms"})
        self.server.allow_output_plugins("pgoutput,test_decoding")
        self.orders = Orders()
        self.publisher = self.server.connect()
        self.subscriber = self.server.create_database("subscriber")
        for db in (self.publisher, self.subscriber):
            db.execute(GATES + self.orders.sql)
        self.publisher.execute("ALTER TABLE gates.commits SET UNLOGGED; "
                               "CREATE PUBLICATION everything FOR ALL TABLES")
        self.publisher.execute("SELECT pg_create_logical_replication_slot('shop', 'pgoutput')")
        self.subscriber.execute(
            f"CREATE SUBSCRIPTION shop CONNECTION '{self.server.conninfo}' PUBLICATION everything "
            "WITH (create_slot = false, copy_data = false, synchronous_commit = on)")

    def write(self):
        """Writes at the publisher, and waits until the subscriber has the same rows."""
        self.orders.write(self.publisher)
        expected = contents(self.publisher, "twin")
        wait_until(lambda: contents(self.subscriber) == expected, "the rows to arrive")

    def worker(self):
        return self.subscriber.value("SELECT pid FROM pg_stat_subscription")


def test_a_subscriber_to_all_tables_keeps_running_and_can_refresh_meanwhile(fleet):
    subscription = Subscription(fleet)
    publisher, subscriber = subscription.publisher, subscription.subscriber
    published = publisher.rows("TABLE pg_publication_tables")
    subscription.write()
    worker = subscription.worker()

    call = HeldCall(publisher, ["orders"], "rehearsal")
    for _ in phases_of(call):
        assert sorted(publisher.rows("TABLE pg_publication_tables")) == sorted(published)
        subscriber.execute("ALTER SUBSCRIPTION shop REFRESH PUBLICATION")
        subscription.write()
    finish(call, publisher)
    subscription.write()
    assert subscription.worker() == worker


def test_a_subscriber_s_table_is_widened_while_the_apply_worker_writes_to_it(fleet):
    subscription = Subscription(fleet)
    subscription.write()
    worker = subscription.worker()

    call = HeldCall(subscription.subscriber, ["orders"], "rehearsal")
    for _ in phases_of(call):
        subscription.write()
    finish(call, subscription.subscriber)
    subscription.write()
    assert_widened(subscription.subscriber)
    assert subscription.worker() == worker


def test_logical_decoding_shows_the_application_s_changes_and_no_others(fleet):
    server, orders = fleet.server({"fsync": "off", "wal_level": "logical"}), Orders()
    server.allow_output_plugins("test_decoding")
    db = server.connect()
    db.execute(GATES + orders.sql)
    db.execute("SELECT pg_create_logical_replication_slot('watch', 'test_decoding')")
    finish(orders.hold(db, "swapping"), db, orders)

    changes = db.column("""
        SELECT replace(data, '[integer]', '[bigint]')
        FROM pg_logical_slot_get_changes('watch', NULL, NULL)
        WHERE data !~ '^(BEGIN|COMMIT)' AND data !~ ': id\\[integer\\]:0( |$)'""")
    of_twins = [change for change in changes if change.startswith("table twin.")]
    assert any("unchanged-toast-datum" in change for change in of_twins)
    assert sorted(changes) == sorted(
        of_twins + [change.replace("twin.", "public.", 1) for change in of_twins])


# Dumps and upgrades


def restored(schemas, lines, user="postgres"):
    db = schemas.load("")
    db.execute(f"GRANT CREATE ON DATABASE {db.info.dbname} TO {user}")
    schemas.server.run_script("\n".join(lines) + "\n", "-1", "-U", user, db.info.dbname)
    return db


def test_a_dump_holds_nothing_of_a_widening_in_any_phase(schemas):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    before = sorted(schemas.dump(db))  # what a copy depends on can come earlier
    call = HeldCall(db, ["orders"], "rehearsal")
    for _ in phases_of(call):
        assert sorted(schemas.dump(db)) == before
    finish(call, db, orders)


def test_the_tables_owner_can_dump_and_restore_them_meanwhile(schemas):
    orders = Orders(has_gates=False)
    db = schemas.load("")
    db.execute(f"GRANT CREATE ON DATABASE {db.info.dbname} TO keeper")
    owner, older = schemas.connect(db, "keeper"), schemas.connect(db)
    owner.execute(orders.sql)
    older.execute(OLD_SNAPSHOT)
    call = Call(owner, ["orders"])
    call.await_phase("waiting")
    orders.write(owner)

    # The extension's own data and grants are a superuser's to restore.
    lines = dump(schemas.server, db, "-U", "keeper", "--no-comments", "--no-privileges",
                 "--exclude-table-data=(public|snowflake_internal).(snowflake|segment)_*")
    copy = restored(schemas, lines, "keeper")
    assert contents(copy) == contents(db, "twin")
    assert leftovers(copy) == []
    older.close()
    finish(call, db, orders)


def start_stalled_dump(schemas, pool, db, *options, **settings):
    """Starts a dump that has its snapshot, and waits for table "ahead" before it locks others."""
    holder = schemas.connect(db)
    holder.execute("BEGIN; LOCK ahead")
    lines = pool.submit(dump, schemas.server, db, *options, **settings)
    wait_until(lambda: db.rows("SELECT 1 FROM pg_locks WHERE relation = 'ahead'::regclass "
                               "AND NOT granted"), "the dump to wait")
    return holder, lines


def test_the_swap_waits_for_a_dump_that_has_yet_to_lock_the_tables(schemas, pool):
    orders = Orders()
    db = schemas.load(AHEAD + GATES + orders.sql)
    call = orders.hold(db, "swapping", lock_timeout="100ms")
    before = dump(schemas.server, db)
    holder, lines = start_stalled_dump(schemas, pool, db)

    call.release()
    call.wait_for(lambda: "waiting for pg_dump to end" in call.notices, "the wait for the dump")
    orders.write(db)
    holder.close()
    assert lines.result() == before
    finish(call, db, orders)


def test_a_dump_under_another_name_gets_the_rows_of_its_snapshot_across_the_swap(schemas, pool):
    """The call cannot tell it from a client. It would fail at an index, as after ALTER TABLE."""
    orders = Orders()
    db = schemas.load(AHEAD + GATES + orders.sql)
    call = orders.hold(db, "swapping")
    options = ["--table=public.ahead", "--table=public.orders_lines", "--data-only"]
    before = dump(schemas.server, db, *options, application_name="backup")
    holder, lines = start_stalled_dump(schemas, pool, db, *options, application_name="backup")

    orders.write(db)
    call.finish()
    orders.write(db)
    holder.close()
    assert sorted(lines.result()) == sorted(before)


def test_pg_upgrade_leaves_an_abandoned_widening_behind(fleet):
    old, new = (fleet.blank({"fsync": "off"}, pg_config=pg_config).init("--data-checksums")
                for pg_config in (OLD_PG_CONFIG, PG_CONFIG))
    db, orders = old.start().connect(), Orders()
    db.execute("CREATE EXTENSION pg_snowflake;" + GATES + orders.sql)
    call = orders.hold(db, "waiting")
    db.execute("SELECT pg_cancel_backend(%s)", [call.pid])
    assert call.outcome()
    old.stop()

    new.write_settings()
    new.run("pg_upgrade", "-b", bindir(OLD_PG_CONFIG), "-B", bindir(PG_CONFIG), "-d", old.data,
            "-D", new.data, "-p", old.port, "-P", new.port, "-U", "postgres")
    db = new.start().connect()
    assert_nothing_is_left(db)
    finish(orders.hold(db, "copying"), db, orders)


# Vacuums


def test_an_autovacuum_that_would_take_minutes_gives_way(fleet):
    server = fleet.server({"fsync": "off", "autovacuum_naptime": "1s"})
    db, orders = server.connect(), Orders(has_lines=False, has_gates=False)
    db.execute(orders.sql + """
        ALTER TABLE orders SET (fillfactor = 10, autovacuum_vacuum_cost_limit = 1,
                                autovacuum_vacuum_cost_delay = 100)""")
    db.execute(in_both("INSERT INTO orders (id) SELECT generate_series(50000, 60000); "
                       "DELETE FROM orders WHERE id > 50000 AND id % 2 = 0"))
    db.close()  # which reports the dead rows at once
    db = server.connect()
    wait_until(lambda: db.rows("SELECT 1 FROM pg_stat_progress_vacuum "
                               "WHERE relid = 'orders'::regclass"), "autovacuum")

    finish(Call(db, ["orders"], before="SET deadlock_timeout = '100ms'"), db, orders)
    assert "canceling autovacuum task" in server.log()


@pytest.mark.parametrize("kind", ["", "UNLOGGED"], ids=["logged", "unlogged"])
def test_a_vacuum_full_of_the_whole_database_loses_no_write(schemas, kind):
    orders = Orders(kind=kind)
    db = schemas.load(GATES + orders.sql)
    call = orders.hold(db, "waiting")
    db.execute("VACUUM FULL")
    orders.write(db)
    finish(call, db, orders)


# Long transactions


@pytest.mark.parametrize("begun_in", ["rehearsal", "indexing", "waiting"])
@pytest.mark.parametrize("is_prepared", [False, True], ids=["open", "prepared"])
def test_the_call_waits_for_a_long_writer_and_blocks_nobody(fleet, is_prepared, begun_in):
    server, orders = fleet.server({"fsync": "off", "max_prepared_transactions": 1}), Orders()
    db, writer = server.connect(), server.connect()
    db.execute(GATES + orders.sql)
    call = None if begun_in == "rehearsal" else orders.hold(db, begun_in)
    writer.execute("BEGIN;" + in_both("""
        UPDATE orders SET note = 'late' WHERE id = 59; DELETE FROM orders WHERE id = 79;
        INSERT INTO orders (id) VALUES (5019); INSERT INTO orders_lines VALUES (5019)"""))
    if is_prepared:
        writer.execute("PREPARE TRANSACTION 'long'")
    if call:
        call.release()
    else:
        call = Call(db, ["orders"])

    # A prepared transaction shows as process 0.
    awaited = [0 if is_prepared else writer.info.backend_pid]
    call.wait_for(lambda: call.blockers() == awaited, "the wait for the writer")
    assert db.column("SELECT locktype FROM pg_locks WHERE pid = %s AND NOT granted",
                     [call.pid]) == ["transactionid" if is_prepared else "virtualxid"]
    orders.write(db)
    assert types_of(db, "orders.id") == ["integer"]

    writer.execute("COMMIT PREPARED 'long'" if is_prepared else "COMMIT")
    finish(call, db, orders)


def test_the_call_waits_for_an_old_snapshot_that_has_yet_to_read_the_tables(schemas):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    call, reader = orders.hold(db, "indexing"), schemas.connect(db)
    reader.execute(OLD_SNAPSHOT)
    before = contents(db)
    orders.write(db)
    call.release()
    await_waiting_for(call, reader)
    orders.write(db)
    assert contents(reader) == before
    reader.close()
    finish(call, db, orders)


def test_a_snapshot_from_just_before_the_swap_sees_its_own_rows_after_it(schemas):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    call, reader = orders.hold(db, "swapping"), schemas.connect(db)
    reader.execute(OLD_SNAPSHOT)
    before = contents(db)
    orders.write(db)
    finish(call, db, orders)
    assert contents(reader) == before


def test_a_statement_with_a_snapshot_from_before_the_swap_follows_an_updated_row(schemas, pool):
    orders = Orders()
    db = schemas.load(AHEAD + GATES + orders.sql)
    call, client, holder = orders.hold(db, "swapping"), schemas.connect(db), schemas.connect(db)
    # EXECUTE takes its snapshot first, and then the plan's locks in the order of its tables.
    client.execute("PREPARE take AS SELECT amount FROM ahead JOIN orders ON id = wanted "
                   "FOR UPDATE OF orders")
    assert client.column("EXECUTE take") == [0]
    holder.execute("BEGIN; LOCK ahead")
    amounts = start_waiting(pool, db, client, "EXECUTE take")

    db.execute(in_both("UPDATE orders SET amount = 7 WHERE id = 59"))
    call.finish()
    holder.close()
    assert amounts.result() == [7]


# DDL

DDL = {
    "add_column": "ALTER TABLE {t} ADD added integer NOT NULL DEFAULT 7",
    "drop_column": "ALTER TABLE {t} DROP spare",
    "change_type": "ALTER TABLE {t} ALTER amount TYPE numeric(9, 2)",
    "drop_not_null": "ALTER TABLE {t} ALTER amount DROP NOT NULL; "
                     "UPDATE {t} SET amount = NULL WHERE id = 59",
    "create_index": "CREATE INDEX ON {t} (amount, id)",
    "create_index_online": "CREATE INDEX CONCURRENTLY ON {t} (amount, id)",
    "drop_index": "DROP INDEX {t}_inverse; UPDATE {t} SET spare = 0",
    "drop_index_online": "DROP INDEX CONCURRENTLY {t}_inverse",
    "new_view": "CREATE VIEW {t}_view AS SELECT id FROM {t}",
    "new_reference": "CREATE TABLE {t}_notes AS SELECT id FROM {t} WHERE id % 3 = 0; "
                     "ALTER TABLE {t}_notes ADD FOREIGN KEY (id) REFERENCES {t} "
                     "ON UPDATE CASCADE ON DELETE CASCADE",
    "new_owner": "ALTER TABLE {t} OWNER TO keeper",
    "triggers_off": "ALTER TABLE {t} DISABLE TRIGGER ALL",
    "triggers_off_and_on": "ALTER TABLE {t} DISABLE TRIGGER ALL; DELETE FROM {t} WHERE id = 59; "
                           "ALTER TABLE {t} ENABLE TRIGGER ALL",
    "vacuum": "VACUUM (FREEZE) {t}",
    "vacuum_full": "VACUUM FULL {t}",
    "drop_table": "DROP TABLE {t}_lines",
    "widen_offline": "SELECT snowflake_widen('{{{t}}}')",
}


def run_on_twin(db, statement):
    db.execute("SET search_path = twin, public")
    db.execute(statement.replace(" CONCURRENTLY", ""))
    db.execute("RESET search_path")


@pytest.mark.parametrize("phase", PHASES)
def test_no_write_fails_or_is_lost_after_ddl(schemas, pool, phase):
    """Each statement has its own table. The call is held at the last, so all are in the phase."""
    altered = [Orders(name, has_lines=name == "drop_table", has_gates=False) for name in DDL]
    last = Orders(has_lines=False)
    db = schemas.load(GATES + "".join(orders.sql for orders in [*altered, last]) + "".join(
        in_both(f"CREATE INDEX {name}_inverse ON {name} ((1 / spare))")
        for name in DDL if name.startswith("drop_index")))

    def write():
        for orders in altered:
            orders.write(db)

    call = HeldCall(db, ["orders", *DDL], "copying", lock_timeout="100ms")
    write()
    call.advance(phase)
    reader = schemas.connect(db)
    reader.execute("BEGIN; LOCK orders IN ACCESS SHARE MODE")
    statements = []
    for name, statement in DDL.items():
        run_on_twin(db, statement.format(t=name))
        statements.append(start_statement(pool, db, schemas.connect(db), statement.format(t=name)))
    write()

    call.release()
    for statement in statements:
        statement.result()
    call.await_phase("swapping")
    write()
    reader.close()
    finish(call, db, *altered)


@pytest.mark.parametrize("phase", ["copying", "catching up"])
def test_ddl_on_the_table_at_hand_waits_for_the_end_of_a_batch(schemas, pool, phase):
    orders = Orders()
    db = schemas.load(GATES + orders.sql + PATIENT)
    call = orders.hold(db, phase)
    statement = "ALTER TABLE orders DROP spare, ADD added integer DEFAULT 7"
    run_on_twin(db, statement)
    altering = start_statement(pool, db, schemas.connect(db), statement)
    call.release()
    altering.result()
    orders.write(db)
    finish(call, db, orders)


def test_a_concurrent_index_build_that_queues_behind_the_swap_is_in_no_deadlock(schemas, pool):
    """It gets the table before the call's ANALYZE does, and then waits for older snapshots."""
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    statement = "CREATE INDEX CONCURRENTLY ON orders (amount)"
    run_on_twin(db, statement)
    call, writer = orders.hold(db, "commit"), schemas.connect(db)
    # The build waits for this writer until the call has asked for the table.
    writing = start_statement(pool, db, writer, "BEGIN; LOCK orders IN ROW EXCLUSIVE MODE")
    builder = schemas.connect(db)
    building = start_statement(pool, db, builder, statement)
    call.release()
    writing.result()
    await_waiting_for(call, builder)
    writer.close()
    building.result()
    finish(call, db, orders)


@pytest.mark.parametrize("phase", ["indexing", "waiting"])
def test_partitions_may_come_and_go(schemas, phase):
    orders = Orders()
    events = """
        CREATE TABLE events (day integer, parent {} REFERENCES orders
                             ON UPDATE CASCADE ON DELETE CASCADE) PARTITION BY LIST (day);
        CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
        CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
        INSERT INTO events SELECT id % 2 + 1, id FROM orders"""
    db = schemas.load(
        GATES + orders.sql + in_both(events.format("integer"), events.format("bigint")))
    call = orders.hold(db, phase)
    db.execute(in_both("""
        CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3);
        UPDATE events SET day = 3 WHERE parent % 3 = 0;
        ALTER TABLE events DETACH PARTITION events_1;
        DROP TABLE events_1"""))
    orders.write(db)
    finish(call, db, orders)


@pytest.mark.parametrize("phase", PHASES)
def test_dropping_the_extension_takes_the_widening_with_it(schemas, pool, phase):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    impatient = "SET deadlock_timeout = '50ms';"
    call = orders.hold(db, phase, before=impatient)
    dropping = start_statement(pool, db, schemas.connect(db),
                               impatient + "DROP EXTENSION pg_snowflake")
    call.outcome()
    # It locks a copy before its table, and a batch takes the two in the other order.
    try:
        dropping.result()
    except errors.DeadlockDetected:
        db.execute("DROP EXTENSION pg_snowflake")

    orders.write(db)
    db.execute("CREATE EXTENSION pg_snowflake")
    assert_rows_are_the_twins(db)
    assert_nothing_is_left(db)


@pytest.mark.parametrize("phase", PHASES)
def test_dropping_the_tables_takes_the_widening_with_them(schemas, pool, phase):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    call = orders.hold(db, phase)
    dropping = start_statement(pool, db, schemas.connect(db), "DROP TABLE orders, orders_lines")
    call.release()
    dropping.result()
    assert call.outcome()
    assert_nothing_is_left(db)


# Other calls, and clients' locks


def test_of_two_calls_that_begin_together_one_is_refused(schemas):
    orders = Orders(has_gates=False)
    db = schemas.load(orders.sql)
    reader, older = schemas.connect(db), schemas.connect(db)
    older.execute(OLD_SNAPSHOT)
    reader.execute("BEGIN; LOCK orders IN ACCESS SHARE MODE")
    calls = [Call(db, ["orders"], lock_timeout="10s") for _ in range(2)]
    for call in calls:
        await_waiting_for(call, reader)
    reader.close()

    wait_until(lambda: not all(call.is_running() for call in calls), "a call to be refused")
    refused, running = sorted(calls, key=Call.is_running)
    assert isinstance(refused.outcome(), errors.ObjectInUse)
    older.close()
    finish(running, db, orders)


def test_calls_on_other_tables_run_side_by_side(schemas):
    all_orders = [Orders("orders"), Orders("invoices"), Orders("refunds")]
    db = schemas.load(GATES + "".join(orders.sql for orders in all_orders) + PATIENT)
    calls = [orders.hold(db, "indexing") for orders in all_orders]
    for call in calls:
        call.release()
    for orders in all_orders:
        orders.write(db)
    for call in calls[1:]:
        call.finish()
    finish(calls[0], db, *all_orders)


def slip_in(schemas, call, table):
    """A client that locks a table after the held call has looked for the tables' users."""
    client = schemas.connect(call.db)
    client.execute(f"BEGIN; LOCK {table} IN ROW EXCLUSIVE MODE")
    return client


def test_a_call_that_cannot_get_the_locks_lets_go_and_tries_again(schemas):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    call = orders.hold(db, "swapping", lock_timeout="100ms")
    client = slip_in(schemas, call, "orders_lines")
    call.release()
    call.wait_for(lambda: any(notice.startswith("could not get the locks within 100 ms")
                              for notice in call.notices), "a failed try")
    orders.write(db)
    client.close()
    finish(call, db, orders)


@pytest.mark.parametrize("first_tables", [["orders_lines"], ["orders", "orders_lines"]],
                         ids=["one_client", "both_orders"])
def test_a_client_that_closes_a_cycle_of_locks_is_not_the_victim(schemas, pool, first_tables):
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    call = orders.hold(db, "swapping", lock_timeout="1min")
    clients = [slip_in(schemas, call, table) for table in first_tables]
    for client in clients:
        client.execute(PATIENT)
    call.release()
    await_waiting_for(call, clients[0])

    rest = "LOCK orders, orders_lines IN ROW EXCLUSIVE MODE; COMMIT"
    for transaction in [start_statement(pool, db, client, rest) for client in reversed(clients)]:
        transaction.result()
    finish(call, db, orders)


def test_a_concurrent_index_build_that_the_call_waits_for_is_not_the_victim(schemas, pool):
    """The build waits for older snapshots while it has the table."""
    orders = Orders()
    db = schemas.load(GATES + orders.sql)
    statement = "CREATE INDEX CONCURRENTLY ON orders (amount)"
    run_on_twin(db, statement)
    call = orders.hold(db, "swapping", lock_timeout="1min")
    writer, builder = slip_in(schemas, call, "orders"), schemas.connect(db)
    builder.execute(PATIENT)
    building = start_statement(pool, db, builder, statement)
    call.release()
    call.wait_for(lambda: db.rows("SELECT 1 FROM pg_locks WHERE pid = %s AND locktype = 'relation' "
                                  "AND waitstart < now() - interval '100ms'", [call.pid]),
                  "the call's look for a deadlock to be over")
    writer.close()
    building.result()
    finish(call, db, orders)
