"""A copy does not begin to draw while its source runs as a primary with the same worker id."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from cluster import NOT_PRELOADED, PG_CONFIG, bindir, wait_until
from leasing import await_error, configure, draw, draw_now, refusal, worker_of
from replication import add_standby
from services import PostgresStore

LOGICAL = {"wal_level": "logical"}
ORDERS = "CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id())"
SAME_ID = "this server and its source both have worker id 1"
SILENCE = "could not ask"


def promoted_clone(fleet, source, conninfo=None):
    clone = add_standby(fleet, source)
    clone.promote()
    if conninfo:
        name_source(clone, conninfo)
    return clone


def name_source(server, conninfo):
    (server.data / "postgresql.auto.conf").write_text(f"primary_conninfo = '{conninfo}'\n")
    server.configure({})


def test_a_promoted_clone_draws_once_it_has_an_id_of_its_own(fleet):
    source = fleet.server({**NOT_PRELOADED, "pg_snowflake.worker_id": " 0x1 ",
                           "listen_addresses": "127.0.0.1", "max_wal_senders": 2})
    clone = promoted_clone(
        fleet, source,
        f"host=/nowhere,localhost port={source.port} user=postgres password=hunter2")
    clone.connect().execute("CREATE ROLE app LOGIN")

    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=SAME_ID) as raised:
        clone.connect(user="app").value("SELECT snowflake_id()")
    error = raised.value.diag
    assert f"{socket.gethostname()}:{clone.port}" in error.message_detail
    assert f"localhost:{source.port}" in error.message_detail
    assert "another pg_snowflake.worker_id" in error.message_hint

    # More connections than the source has senders for, and a restart, do not get it past.
    with ThreadPoolExecutor(8) as pool:
        assert {e.message_primary for e in pool.map(refusal, [clone] * 8)} == {SAME_ID}
    assert refusal(clone.restart()).message_primary == SAME_ID
    workerless = "time=41 sequence=22 unit=1ms epoch=2020-01-01"
    assert "no worker field" in refusal(clone, layout=workerless).message_primary
    configure(source, worker_id=None, datacenter_id=0, machine_id=1)
    assert refusal(clone).message_primary == SAME_ID

    configure(clone, worker_id=2)
    assert worker_of(draw_now(clone)) == 2

    # A server that has passed is never stopped.
    configure(source, machine_id=2)
    assert worker_of(draw_now(clone.restart())) == 2
    assert SILENCE not in clone.log()
    assert all("changed to" in line for line in clone.log().splitlines() if "hunter2" in line)


def test_a_source_that_is_a_standby_this_very_server_or_frozen_stops_nothing(fleet):
    source = fleet.server()
    standby = add_standby(fleet, source)
    clone = promoted_clone(fleet, source)
    name_source(clone, f"host={standby.folder},{clone.folder} "
                       f"port={standby.port},{clone.port} user=postgres")
    assert draw_now(clone) and SILENCE not in clone.log()

    standby.promote()
    assert refusal(standby).message_primary == SAME_ID
    source.signal_all(signal.SIGSTOP)
    with pytest.raises(errors.QueryCanceled):
        standby.connect(options="-c statement_timeout=200").value("SELECT snowflake_id()")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(draw_now, [standby] * 4))
    assert standby.log().count(SILENCE) == 1


def test_a_subscriber_with_its_publisher_s_configuration_is_refused(fleet):
    publisher, subscriber = fleet.server(LOGICAL), fleet.server(LOGICAL)
    old, new = publisher.connect(), subscriber.connect()
    for connection in old, new:
        connection.execute(f"{ORDERS}; CREATE TABLE colours (name text)")
    old.execute("CREATE PUBLICATION everything FOR TABLE colours")

    def draws():
        return new.value("SELECT snowflake_id()")

    assert draws()
    new.execute(f"CREATE SUBSCRIPTION copy CONNECTION '{publisher.conninfo}' "
                "PUBLICATION everything")
    assert draws()  # it fills no table with a Snowflake key

    old.execute("ALTER PUBLICATION everything ADD TABLE orders")
    new.execute("ALTER SUBSCRIPTION copy REFRESH PUBLICATION")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='subscription "copy"'):
        draws()
    new.execute("ALTER SUBSCRIPTION copy DISABLE")
    assert draws()
    new.execute("ALTER SUBSCRIPTION copy ENABLE")
    assert refusal(subscriber).message_primary == SAME_ID

    configure(publisher, worker_id=2)
    assert draws()


def test_an_ordinary_role_s_subscription_stops_only_that_role(fleet):
    publisher = fleet.server(LOGICAL)
    old = publisher.connect()
    if old.info.server_version < 160000:
        pytest.skip("only superusers own subscriptions")
    subscriber = fleet.server()
    old.execute(f"{ORDERS}; CREATE PUBLICATION everything FOR TABLE orders")
    new = subscriber.connect()
    new.execute(f"{ORDERS}; CREATE ROLE app LOGIN IN ROLE pg_create_subscription;"
                "GRANT CREATE ON DATABASE postgres TO app")
    for name in "trusted", "untrusted":
        new.execute(f"CREATE SUBSCRIPTION {name} CONNECTION '{publisher.conninfo} password=x' "
                    f"PUBLICATION everything WITH (password_required = {name == 'untrusted'})")
        new.execute(f"ALTER SUBSCRIPTION {name} OWNER TO app")

    app = subscriber.connect(user="app")
    assert draw_now(subscriber)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='subscription "trusted"'):
        app.value("SELECT snowflake_id()")

    # The publisher asks for no password, so the other subscription may not use its answer.
    new.execute("ALTER SUBSCRIPTION trusted DISABLE")
    assert app.value("SELECT snowflake_id()")


@pytest.mark.skipif(not (bindir(PG_CONFIG) / "pg_createsubscriber").exists(),
                    reason="pg_createsubscriber came with PostgreSQL 17")
def test_what_pg_createsubscriber_makes_repeats_nothing(fleet):
    source = fleet.server(LOGICAL)
    old = source.connect()
    old.execute("CREATE SEQUENCE numbers; CREATE TABLE orders ("
                "id bigint PRIMARY KEY DEFAULT snowflake_id(),"
                "number bigint UNIQUE DEFAULT segment_id('numbers'))")
    copy = add_standby(fleet, source)
    copy.stop()
    copy.run("pg_createsubscriber", "-D", copy.data, "-P", source.conninfo, "-d", "postgres",
             "-p", copy.port, "-s", copy.folder, "-U", "postgres", "--subscription", "moved")
    new = copy.start().connect()
    old.execute("INSERT INTO orders SELECT FROM generate_series(1, 1000)")
    wait_until(lambda: new.value("SELECT count(*) FROM orders") == 1000, "the rows")

    assert refusal(copy).message_primary == SAME_ID
    name_source(copy, "")
    assert 'subscription "moved"' in refusal(copy).message_detail

    configure(copy, worker_id=2)
    new.execute("DROP SUBSCRIPTION moved")
    new.execute("INSERT INTO orders SELECT FROM generate_series(1, 1000)")
    assert new.value("SELECT count(*) FROM orders WHERE snowflake_worker(id) = 2") == 1000


def test_a_standby_does_not_lease_its_primary_s_static_id(fleet, clones):
    store = fleet.enter_context(PostgresStore())
    first = clones.first
    primary = clones.start(None, at=None, worker_id=first)
    standby = add_standby(fleet, primary, {
        "pg_snowflake.worker_id": None, "pg_snowflake.coordinator": store.url,
        "pg_snowflake.standby_ids": "on"})
    assert worker_of(draw(standby)) == first + 1

    configure(primary, worker_id=first + 1)
    standby.configure({})
    wait_until(lambda: worker_of(draw(standby)) != first + 1, "another lease")

    configure(standby, worker_pool=first + 1)
    await_error(standby, "no id besides the primary's")
    primary.kill()
    standby.promote()
    assert worker_of(draw(standby)) == first + 1
