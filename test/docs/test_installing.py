"""The examples of the page on installing print what it shows."""

from cluster import wait_until
from manual import examples


def test_the_examples_of_installing_run_on_a_server_with_no_settings(fleet):
    server = fleet.blank({"pg_snowflake.worker_id": None}).init().start()
    turn_on, draw, own_schema, grant = examples("docs/installing.md")
    turn_on.check(server)
    wait_until(lambda: "received SIGHUP" in server.log(), "the reload")

    connection = server.connect()
    connection.execute("CREATE ROLE anyone LOGIN")
    connection.execute("CREATE DATABASE other")
    draw.check(server, user="anyone")
    own_schema.check(server, dbname="other")
    grant.check(server)
