"""The worker ids of a Citus cluster's nodes."""

import psycopg
import pytest

from citus import Citus, expected_origins, group_of, origins, start_nodes
from cluster import wait_until
from drawing import assert_distinct, assert_rising, status, worker_id_of

refusal = psycopg.errors.ObjectNotInPrerequisiteState


def worker_ids(nodes):
    return [worker_id_of(node.value("SELECT snowflake_id()")) for node in nodes]


def test_a_node_has_its_groups_id_while_it_is_in_a_cluster(citus_servers):
    cluster = Citus(*citus_servers[:2])
    db, newcomer = cluster.coordinator, cluster.prepare(citus_servers[2])
    newcomer.execute("CREATE EXTENSION pg_snowflake")
    address = f"'127.0.0.1', {citus_servers[2].port}"
    for _ in range(2):
        with pytest.raises(refusal, match="worker_id is not set"):
            worker_ids([newcomer])
        db.execute(f"SELECT citus_add_node({address})")
        assert worker_ids(cluster.nodes) == [0, 1, group_of(newcomer)]
        assert status(newcomer, "worker_id, worker_source") == (group_of(newcomer), "Citus group")
        db.execute(f"SELECT stop_metadata_sync_to_node({address})")
        db.execute(f"SELECT citus_remove_node({address})")
    cluster.drop()


def test_two_databases_take_turns_under_different_ids_without_using_up_ticks(citus, citus_servers):
    other = Citus(citus_servers[0], citus_servers[2], citus_servers[1])
    here, there = citus.workers[0], other.workers[1]  # both on the same server
    turns = [[node.value("SELECT snowflake_id('baidu29')") for node in (here, there)]
             for _ in range(50)]
    for ids, group in zip(zip(*turns), (1, 2)):
        assert_rising(ids)
        assert {id >> 13 & 2**21 - 1 for id in ids} == {group}
    assert len({id >> 34 for id, _ in turns}) < 25  # of a second each
    other.drop()


def test_ids_rise_past_an_advance_within_a_tick(citus):
    node = citus.workers[0]
    past = node.value("SELECT snowflake_id('baidu29')") + 1000
    node.execute("SELECT snowflake_advance(%s, 'baidu29')", [past])
    assert node.value("SELECT snowflake_id('baidu29')") > past


def test_a_block_can_be_taken_under_a_groups_id(citus):
    db = citus.coordinator
    db.execute("CREATE SEQUENCE s; SELECT snowflake_bind('s')")
    end = db.value("SELECT setval('s', nextval('s') + 9)")
    assert db.value("SELECT nextval('s')") > end


def test_only_the_coordinator_draws_in_a_layout_with_no_worker_field(citus):
    db = citus.coordinator
    db.execute("CREATE TABLE t (id bigint DEFAULT snowflake_id('mastodon'), k int)")
    db.execute("SELECT create_distributed_table('t', 'k')")
    db.execute("INSERT INTO t (k) SELECT generate_series(1, 20)")
    db.execute("INSERT INTO t (k) SELECT k FROM t")
    assert_distinct(db.column("SELECT id FROM t"))
    with pytest.raises(refusal, match="no worker field"):
        citus.workers[0].execute("INSERT INTO t (k) VALUES (1)")


def test_a_layout_that_a_group_does_not_fit_is_not_bound(citus):
    db = citus.coordinator
    db.execute("CREATE TABLE t (id bigserial); SELECT create_distributed_table('t', 'id')")
    with pytest.raises(psycopg.Error, match="worker id 2 does not fit"):
        db.execute("SELECT snowflake_bind('t_id_seq', "
                   "'time=41 worker=1 sequence=21 unit=1ms epoch=2020-01-01')")


def test_equal_ids_are_an_error_until_they_differ(fleet):
    servers = start_nodes(fleet, settings={"pg_snowflake.worker_id": 7})
    cluster = Citus(*servers)
    for node in cluster.nodes:
        with pytest.raises(refusal, match="both have worker id 7"):
            worker_ids([node])

    # The coordinator's is now the id of the last node's group.
    for server, id in zip(servers, [2, 8, None]):
        server.configure({"pg_snowflake.worker_id": id})
    for node in cluster.nodes[::2]:
        with pytest.raises(refusal, match="both have worker id 2"):
            worker_ids([node])

    servers[0].configure({"pg_snowflake.worker_id": 9})
    assert worker_ids(cluster.nodes) == [9, 8, 2]

    # An id that has been compared with a node's needs that node no longer, but a new id does.
    servers[1].kill()
    for server in servers[::2]:
        server.restart()
    running = [server.connect(cluster.name) for server in servers[::2]]
    assert worker_ids(running) == [9, 2]
    servers[0].configure({"pg_snowflake.worker_id": 8})
    with pytest.raises(psycopg.errors.ConnectionFailure, match="could not ask node"):
        worker_ids(running[:1])


def test_an_id_that_is_set_by_hand_needs_a_coordinator_that_can_be_asked(fleet):
    cluster = Citus(*start_nodes(fleet, 2, {"pg_snowflake.worker_id": 7}))
    cluster.coordinator.execute(
        "SELECT citus_remove_node('127.0.0.1', %s)", [cluster.servers[0].port])
    with pytest.raises(refusal, match="cannot ask the coordinator"):
        worker_ids(cluster.workers)


def test_leased_ids_take_the_place_of_the_groups(fleet, etcd):
    cluster = Citus(*start_nodes(fleet, 2, {
        "pg_snowflake.coordinator": etcd.url, "pg_snowflake.worker_pool": "10-11"}))
    wait_until(lambda: all(status(node, "lease_state") == "held" for node in cluster.nodes),
               "the leases")
    assert sorted(worker_ids(cluster.nodes)) == [10, 11]


def test_ids_rise_when_a_node_goes_over_to_its_groups_id_and_back(fleet):
    cluster = Citus(*start_nodes(fleet, 2))
    ids = []
    for id in 1, None, 1, None, 5, None:
        cluster.servers[1].configure({"pg_snowflake.worker_id": id})
        ids += cluster.workers[0].draw("snowflake_id('baidu29')", 3)
    assert_rising(ids)


def test_the_first_draw_may_be_in_a_parallel_query(citus):
    db = citus.coordinator
    db.execute("CREATE TABLE t AS SELECT generate_series(1, 100)")
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
               "SET min_parallel_table_scan_size = 0")
    assert "Gather" in "".join(db.column("EXPLAIN SELECT snowflake_id() FROM t"))
    assert_distinct(db.column("SELECT snowflake_id() FROM t"))


def test_a_workers_standby_takes_over_only_when_the_worker_has_stopped(fleet):
    servers = start_nodes(fleet, 2)
    cluster = Citus(*servers)
    db, worker = cluster.nodes
    db.execute("CREATE TABLE t (id bigserial, number bigserial, k int)")
    db.execute("SELECT snowflake_bind('t_id_seq'), segment_bind('t_number_seq')")
    db.execute("SELECT create_distributed_table('t', 'k')")
    standby = fleet.standby(servers[1])
    standby.promote()
    successor = standby.connect(cluster.name)
    with pytest.raises(refusal, match="both have worker id 1"):
        worker_ids([successor])

    # None of these has reached the standby.
    old = {name: worker.draw(f"nextval('t_{name}_seq')", 10**5) for name in ("id", "number")}
    servers[1].kill()
    db.execute("SELECT citus_update_node(nodeid, '127.0.0.1', %s) FROM pg_dist_node "
               "WHERE groupid = 1", [standby.port])
    for name, values in old.items():
        assert successor.value(f"SELECT nextval('t_{name}_seq')") > max(values)
    cluster.nodes = [db]
    assert origins(cluster) == expected_origins(cluster, "snowflake")
