"""The files from which Rails builds a test database, dumped from a database with bindings."""

import re

import pytest

from cluster import NOT_PRELOADED
from database import Database

EXTENSION_LINE = '  enable_extension "pg_snowflake"\n'
WITHOUT_OURS = ["--no-security-labels", "--extension=plpgsql", "--exclude-schema=ids"]


@pytest.fixture
def shop(start, database):
    started = start("rails", database)
    started.ask("migrate", 2)
    database.bind_all("snowflake")
    return started


@pytest.fixture
def plain_database(fleet):
    """A database without the extension, on a server that has not preloaded the library."""
    return Database(fleet.blank(NOT_PRELOADED).init().start(), extension=False)


def assert_keys_are_native(shop, database):
    given = shop.insert("order")
    database.assert_keys_are_their_rows(given)
    assert [list(keys.values()) for keys in given.values()] == [[1], [1]]


def test_schema_rb_builds_a_native_database_once_the_extension_s_line_is_removed(
        shop, start, plain_database, tmp_path):
    schema = shop.ask("dump_schema")
    assert EXTENSION_LINE in schema
    (tmp_path / "schema.rb").write_text(schema.replace(EXTENSION_LINE, ""))

    tested = start("rails", plain_database)
    tested.ask("load_schema", tmp_path / "schema.rb")
    assert_keys_are_native(tested, plain_database)


def test_schema_rb_builds_a_bound_database_under_the_rule(shop, start, preloaded_server, tmp_path):
    # From Rails 7.1 on, the file would create the schemas that the extension has made already.
    (tmp_path / "schema.rb").write_text(re.sub(r" *create_schema .*", "", shop.ask("dump_schema")))

    target = Database(preloaded_server)
    target.bind_all("snowflake")
    tested = start("rails", target)
    tested.ask("load_schema", tmp_path / "schema.rb")
    target.assert_bound_keys("snowflake", tested.insert("order"))


def test_structure_sql_carries_the_bindings_and_so_needs_the_preloaded_library(
        shop, start, preloaded_server, plain_database, tmp_path):
    structure = tmp_path / "structure.sql"
    shop.ask("dump_structure", structure, *WITHOUT_OURS[1:])

    target = Database(preloaded_server)
    tested = start("rails", target)
    tested.ask("load_structure", structure)
    target.assert_bound_keys("snowflake", tested.insert("order"))

    with pytest.raises(RuntimeError, match='label provider "pg_snowflake" is not loaded'):
        start("rails", plain_database).ask("load_structure", structure)


def test_structure_sql_without_labels_builds_a_native_database(
        shop, start, plain_database, tmp_path):
    shop.ask("dump_structure", tmp_path / "structure.sql", *WITHOUT_OURS)

    tested = start("rails", plain_database)
    tested.ask("load_structure", tmp_path / "structure.sql")
    assert_keys_are_native(tested, plain_database)
