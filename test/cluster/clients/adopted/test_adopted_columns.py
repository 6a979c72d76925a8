"""Django, SQLAlchemy and ActiveRecord on columns whose defaults call our generators."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import bindir

CLIENTS = Path(__file__).resolve().parent
FIXTURE_ITEM = 5000


def run_client(server, name, *command):
    """Run a client program as the owner of a new database. Returns what it saw."""
    with server.connect() as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN")
    with server.create_database(name, f"OWNER {name}") as db:
        began = db.value("SELECT now()")
        environment = {
            **server.environment(), "PGUSER": name, "PGDATABASE": name,
            "PATH": f"{bindir(server.pg_config)}:{os.environ['PATH']}",
        }
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        seen = json.loads(result.stdout.splitlines()[-1])
        seen["id_range"] = {
            layout: range(*db.rows(
                "SELECT snowflake_min_id(%(began)s, %(layout)s),"
                " snowflake_max_id(now() + '1 min', %(layout)s)",
                {"began": began, "layout": layout})[0])
            for layout in ("default", "twitter")
        }
    return seen


@pytest.fixture(scope="module")
def django(shared_server):
    return run_client(shared_server, "django", sys.executable, CLIENTS / "django_client.py")


@pytest.fixture(scope="module")
def sqlalchemy(shared_server):
    return run_client(shared_server, "sqlalchemy", sys.executable, CLIENTS / "sqlalchemy_client.py")


@pytest.fixture(scope="module")
def rails(shared_server):
    return run_client(shared_server, "rails", "ruby", CLIENTS / "active_record_client.rb")


@pytest.fixture(params=[("django", "default"), ("sqlalchemy", "twitter"), ("rails", "twitter")],
                ids=lambda param: param[0])
def orm(request):
    """What an ORM saw, with the range that its Snowflake IDs must lie in."""
    name, layout = request.param
    seen = request.getfixturevalue(name)
    return {**seen, "id_range": seen["id_range"][layout]}


def test_orm_learns_the_keys_of_single_and_bulk_inserts(orm):
    for table in ("orders", "items"):
        keys = orm["single"][table] + orm["bulk"][table]
        assert len(keys) == 101
        assert keys == sorted(set(keys))
    assert all(key in orm["id_range"] for key in orm["single"]["orders"] + orm["bulk"]["orders"])
    assert orm["single"]["items"] == [1]


def test_orm_continues_above_its_fixtures(orm):
    (order,) = orm["after_fixtures"]["orders"]
    assert order in orm["id_range"] and order > max(orm["bulk"]["orders"])
    assert orm["after_fixtures"]["items"] == [FIXTURE_ITEM + 1]


def test_django_sees_no_change_to_migrate(django):
    assert django["pending_migrations"] == "No changes detected\n"


def test_django_reflects_both_keys_as_plain_integers(django):
    assert django["reflected"].count("id = models.BigIntegerField(primary_key=True)") == 2


def test_django_flush_restarts_a_segment_but_not_snowflake_ids(django):
    assert django["after_reset"]["items"] == [1]
    assert django["after_reset"]["orders"] > django["after_fixtures"]["orders"]


def test_sqlalchemy_reflects_the_defaults_and_no_serial(sqlalchemy):
    assert "id BIGINT DEFAULT snowflake_id('twitter'::snowflake_layout)" in sqlalchemy["reflected"]
    assert "id BIGINT DEFAULT segment_id('items_id_seq'::regclass)" in sqlalchemy["reflected"]
    assert sqlalchemy["reflected_key"] in sqlalchemy["id_range"]["twitter"]


def test_rails_structure_sql_brings_both_defaults_back(rails):
    assert rails["after_reset"]["orders"][0] in rails["id_range"]["twitter"]
    assert rails["after_reset"]["items"] == [1]


def test_rails_schema_rb_holds_a_snowflake_default_but_lacks_a_segments_sequence(rails):
    assert """default: -> { "snowflake_id('twitter'::snowflake_layout)" }""" in rails["reflected"]
    assert 'relation "items_id_seq" does not exist' in rails["schema_rb_error"]
