"""Tools that work on a whole schema do not take the extension's objects for the application's."""

import subprocess
import sys

import pytest

from cluster import wait_until

ALEMBIC = """
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine
with create_engine("postgresql+psycopg2://").connect() as connection:
    print(compare_metadata(MigrationContext.configure(connection), MetaData()))
"""
RAILS = """
require "active_record"
ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV["PGDATABASE"])
source = ActiveRecord::Base.connection
source = source.pool if ActiveRecord.version >= Gem::Version.new("7.2")
ActiveRecord::SchemaDumper.dump(source)
"""


def output_of(server, db, *command):
    environment = {**server.environment(), "PGDATABASE": db.info.dbname}
    return subprocess.check_output(command, env=environment, text=True)


def test_alembic_finds_nothing_to_drop(shared_server, db):
    assert output_of(shared_server, db, sys.executable, "-c", ALEMBIC) == "[]\n"
    db.execute("CREATE TABLE stray ()")
    assert "remove_table" in output_of(shared_server, db, sys.executable, "-c", ALEMBIC)


def test_rails_dumps_no_table_of_ours(shared_server, db):
    db.execute("CREATE TABLE orders ()")
    schema = output_of(shared_server, db, "ruby", "-e", RAILS)
    assert 'enable_extension "pg_snowflake"' in schema
    assert schema.count("create_table") == 1 and "segment" not in schema


def test_the_install_schema_has_no_table(db):
    assert db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_publication_of_the_install_schema_needs_no_extension_on_the_subscriber(fleet):
    server = fleet.server({"wal_level": "logical"})
    publisher, subscriber = server.connect(), fleet.blank().init().start().connect()
    if publisher.info.server_version < 150000:
        pytest.skip("a publication cannot name a schema")
    subscriber.execute("CREATE TABLE orders (id bigint PRIMARY KEY)")
    publisher.execute("""
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_id());
        CREATE PUBLICATION shop FOR TABLES IN SCHEMA public""")
    ids = publisher.column("INSERT INTO orders DEFAULT VALUES RETURNING id")
    subscriber.execute(f"CREATE SUBSCRIPTION shop CONNECTION '{server.conninfo}' PUBLICATION shop")
    assert wait_until(lambda: subscriber.column("SELECT id FROM orders"), "the row") == ids
