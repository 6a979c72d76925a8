"""snowflake_doctor() on the coordinator of Citus speaks for all nodes."""

import signal

import pytest

from citus import Citus, start_nodes
from cluster import Fleet
from doctoring import Patient

TABLES = """
    CREATE TABLE events (id bigint DEFAULT snowflake_id(), tenant integer) PARTITION BY RANGE (id);
    SELECT create_distributed_table('events', 'tenant');
    SELECT snowflake_partition('events');
    CREATE TABLE orders (id bigserial, tenant integer);
    SELECT create_distributed_table('orders', 'tenant');
    SELECT snowflake_bind('orders_id_seq');
"""


@pytest.fixture(scope="module")
def servers():
    with Fleet() as fleet:
        started = start_nodes(fleet)
        for server in started:
            server.run_script("CREATE ROLE prometheus LOGIN IN ROLE pg_monitor")
        yield started


@pytest.fixture
def citus(servers):
    """A healthy cluster. Afterwards, the servers' settings are as they were."""
    settings = dict(servers[0].settings)
    cluster = Citus(*servers)
    cluster.patients = [Patient(server, cluster.name) for server in servers]
    cluster.doctor = cluster.patients[0]
    cluster.doctor.run(TABLES)
    yield cluster
    for server in servers:
        server.settings = dict(settings)
        server.configure({})
    cluster.drop()


def node(citus, index):
    return f"node 127.0.0.1:{citus.servers[index].port}"


def alone(connection, statement):
    """Runs a statement that Citus neither checks nor passes on."""
    connection.execute(f"SET citus.enable_ddl_propagation = off; {statement}")
    connection.execute("RESET citus.enable_ddl_propagation")


def test_a_healthy_cluster_gives_no_row_on_any_node(citus):
    citus.doctor.run("""
        CREATE TABLE narrow (id serial, tenant integer);
        SELECT create_distributed_table('narrow', 'tenant');
        CREATE TABLE no_longer (id smallserial, tenant integer);
        SELECT create_distributed_table('no_longer', 'tenant'), undistribute_table('no_longer');
        CREATE TABLE native (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
        SELECT create_reference_table('native');
        CREATE TABLE segments (id bigserial, tenant integer);
        SELECT create_distributed_table('segments', 'tenant'), segment_bind('segments_id_seq');
    """)
    for connection in citus.nodes:
        for table in ["events", "orders", "segments"]:
            connection.execute(f"INSERT INTO {table} (tenant) VALUES (1), (2), (3)")
        connection.execute("INSERT INTO native DEFAULT VALUES")
    for patient in citus.patients:
        patient.assert_finds()


def test_a_workers_row_names_it_and_its_remedy_does_nothing_on_the_coordinator(citus):
    citus.servers[2].configure({"fsync": "off"})
    [finding] = citus.doctor.assert_finds(("error", f"setting fsync on {node(citus, 2)}", "is off"))
    assert finding.remedy.startswith("-- On that node: ALTER SYSTEM SET fsync = 'on';")
    citus.patients[2].assert_finds(("error", "setting fsync", "is off"))
    citus.patients[1].assert_finds()


def test_what_only_the_coordinator_can_mend_is_one_row(citus):
    citus.doctor.run("""
        CREATE TABLE late (id bigint DEFAULT snowflake_id(), tenant int) PARTITION BY RANGE (id);
        SELECT create_distributed_table('late', 'tenant');
    """)
    citus.doctor.assert_cures(("error", "table public.late", "runs out of partitions"))


def test_a_node_that_is_down_or_silent_is_a_row_and_hides_no_other(citus):
    citus.servers[2].configure({"fsync": "off"})
    expected = [("error", f"setting fsync on {node(citus, 2)}", "is off"),
                ("warning", node(citus, 1), "was not checked")]
    citus.servers[1].signal_all(signal.SIGSTOP)
    try:
        citus.doctor.assert_finds(*expected)
    finally:
        citus.servers[1].signal_all(signal.SIGCONT)
    citus.servers[1].stop()
    try:
        citus.doctor.assert_finds(*expected)
    finally:
        citus.servers[1].start()


def test_nodes_with_equal_worker_ids(citus):
    problem = "has the worker id of another node"
    citus.servers[0].configure({"pg_snowflake.worker_id": 2})
    [finding] = citus.doctor.assert_finds(("error", node(citus, 2), problem))
    assert finding.problem.endswith("the coordinator has 2 too")

    citus.servers[0].configure({"pg_snowflake.worker_id": None})
    for server in citus.servers[1:]:
        server.configure({"pg_snowflake.worker_id": 7})
    first, second = sorted([node(citus, 1), node(citus, 2)])
    [finding] = citus.doctor.assert_finds(("error", second, problem))
    assert finding.problem.endswith(f"{first} has 7 too")


def test_a_publisher_with_the_id_of_the_group_is_told_to_take_another(citus, fleet):
    table = "CREATE TABLE notes (id bigint DEFAULT snowflake_id())"
    publisher = fleet.server({"wal_level": "logical", "pg_snowflake.worker_id": 0})
    publisher.connect().execute(f"{table}; CREATE PUBLICATION notes FOR TABLE notes")
    citus.coordinator.execute(table)
    citus.coordinator.execute(
        f"CREATE SUBSCRIPTION notes CONNECTION '{publisher.conninfo}' PUBLICATION notes")
    try:
        [finding] = citus.doctor.assert_finds(
            ("error", "subscription notes", "names a primary that gives the same IDs"))
        assert finding.remedy.startswith("-- Give that server")  # 1 is a worker's
    finally:
        citus.coordinator.execute("DROP SUBSCRIPTION notes")


@pytest.mark.parametrize("index", [0, 1], ids=["coordinator", "worker"])
def test_a_promoted_standby_beside_its_node(citus, fleet, index):
    standby = fleet.standby(citus.servers[index])
    doctor = Patient(standby, citus.name)
    doctor.assert_finds()
    standby.promote()
    doctor.assert_finds(("error", node(citus, index), "runs beside this server"))


def test_a_group_id_that_does_not_fit_a_layout(citus):
    citus.doctor.run("""CREATE TABLE small (id bigint DEFAULT
        snowflake_id('time=41 worker=1 sequence=12 unit=1ms epoch=2020-01-01'))""")
    citus.doctor.assert_finds()
    citus.doctor.run("SELECT create_reference_table('small')")
    [finding] = citus.doctor.findings()
    assert finding.object.endswith(f" on {node(citus, 2)}")
    assert finding.problem.startswith("has no room for the worker id")


def test_a_node_that_lacks_the_preloaded_library(citus):
    citus.doctor.run("DROP TABLE orders")  # a default is reason enough
    server = citus.servers[1]
    settings = dict(server.settings)
    server.settings["shared_preload_libraries"] = "citus"
    server.restart()
    try:
        citus.doctor.assert_finds((
            "error", f"setting shared_preload_libraries on {node(citus, 1)}", "lacks pg_snowflake"))
    finally:
        server.settings = settings
        server.restart()


def test_a_node_with_another_release_or_none(citus):
    citus.doctor.run("DROP TABLE orders, events")
    citus.nodes[1].execute("UPDATE pg_extension SET extversion = '1.1' "
                           "WHERE extname = 'pg_snowflake'")
    alone(citus.nodes[2], "DROP EXTENSION pg_snowflake")
    assert {(found.object, found.problem.partition(",")[0])
            for found in citus.doctor.findings()} == {
        (node(citus, 1), "has another release: its pg_snowflake is 1.1"),
        (node(citus, 2), "has another release: its pg_snowflake is missing")}


@pytest.mark.parametrize("here, on_workers", [
    ("snowflake_bind('numbers')", "native"), ("segment_bind('numbers')", "native"),
    ("snowflake_bind('numbers', 'twitter')", "snowflake leaf"),
    ("snowflake_unbind('numbers')", "segment"),
])
def test_a_binding_that_the_workers_lack_or_have_differently(citus, here, on_workers):
    citus.doctor.run(f"""CREATE SEQUENCE numbers;
        CREATE TABLE notes (id bigint DEFAULT nextval('numbers'));
        SELECT create_reference_table('notes'); SELECT {here}""")
    for server in citus.servers[1:]:
        alone(server.connect(citus.name, application_name="citus_internal gpid=1"),
              f"SECURITY LABEL FOR pg_snowflake ON COLUMN notes.id IS 'nodes 0 0 {on_workers}'")
    citus.doctor.assert_cures(*sorted(
        ("error", f"sequence public.numbers on {node(citus, index)}", "has another binding")
        for index in (1, 2)))


def test_a_role_without_pg_monitor_learns_that_the_nodes_were_not_checked(citus):
    citus.coordinator.execute("CREATE ROLE visitor LOGIN")
    assert any("nodes" in found.object and found.problem.startswith("was not checked")
               for found in citus.doctor.findings("visitor"))
