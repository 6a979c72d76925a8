"""Each schema of widening/schemas is widened under writes, and dumps like one that began wide."""

import pytest

from widening import (
    HELD, ODD_SETTINGS, ROLES, each_schema, narrow, read_schema, read_views, widen,
    widen_under_writes,
)

# What is written in each phase, and afterwards.
WRITES = {
    "constraints_18": """
        INSERT INTO items (boss) VALUES (1), (NULL);
        UPDATE items SET id = id + 100 WHERE id = 2 * {n};
        DELETE FROM items WHERE id = 2 * {n} - 1""",
    "domains": """
        INSERT INTO orders VALUES (20 + {n}, 1), (30 + {n}, 1);
        INSERT INTO lines VALUES (100 + {n}, 20 + {n});
        UPDATE orders SET total = total + 1;
        DELETE FROM orders WHERE id = 29 + {n}""",
    "generated_columns": """
        INSERT INTO items (data) VALUES ('{{"parent": 2}}'), ('{{}}');
        INSERT INTO labels VALUES ('I-1');
        UPDATE items SET data = '{{"parent": 1}}' WHERE id = 2 * {n} + 1;
        DELETE FROM items WHERE id = 2 * {n} AND id > 2;
        INSERT INTO events (day) VALUES ({n});
        UPDATE events SET id = id + 10""",
    "inheritance": """
        INSERT INTO users DEFAULT VALUES;
        INSERT INTO letters (sender) VALUES ({n});
        INSERT INTO faxes (sender) VALUES ({n});
        INSERT INTO joined_later VALUES (100 + {n});
        INSERT INTO east VALUES ({n});
        UPDATE documents SET title = concat(title, {n});
        UPDATE top SET who = {n} + 1;
        DELETE FROM documents WHERE id = 2 * {n} AND id > 2""",
    "partitions": """
        INSERT INTO users DEFAULT VALUES;
        INSERT INTO events (day, who) VALUES (2, {n}), (30, {n});
        INSERT INTO replies VALUES (1, 1);
        UPDATE events SET day = 32 - day WHERE id > 2;
        DELETE FROM events WHERE id = 2 * {n} AND id > 2""",
    "publications_15": """
        INSERT INTO orders (secret) VALUES ('a'), ('b');
        INSERT INTO old_orders (secret) VALUES ('c');
        UPDATE ONLY orders SET "the item" = concat("the item", {n});
        DELETE FROM ONLY orders WHERE id = {n}""",
    "references": """
        INSERT INTO orgs (size, founder) VALUES ({n}, 1);
        INSERT INTO users (org, boss, shift) VALUES ({n} + 1, 1, 8), (1, 2, 9);
        INSERT INTO seats VALUES (9, 2 * {n} + 2);
        INSERT INTO profiles VALUES (2 * {n} + 2);
        INSERT INTO photos VALUES (2 * {n} + 2, 1);
        UPDATE photos SET width = width + 1;
        DELETE FROM orgs WHERE id = {n} AND id > 1""",
    "row_types": """
        INSERT INTO users (name) VALUES ('a'), ('b');
        UPDATE users SET name = name || {n};
        DELETE FROM users WHERE id = {n};
        REFRESH MATERIALIZED VIEW counted""",
    "rules": """
        INSERT INTO tenants (name) VALUES ('number {n}');
        INSERT INTO notes VALUES ({n} + 1, 'new'), ({n} + 1, 'gone');
        UPDATE notes SET tenant = {n} WHERE body = 'hello';
        DELETE FROM notes WHERE body = 'gone'""",
    "sequences": """
        INSERT INTO a DEFAULT VALUES;
        INSERT INTO b DEFAULT VALUES;
        INSERT INTO falling DEFAULT VALUES;
        INSERT INTO capped DEFAULT VALUES;
        INSERT INTO cached VALUES ({n});
        INSERT INTO timed VALUES ({n});
        INSERT INTO too_small VALUES ({n});
        UPDATE b SET id = id + 1;
        DELETE FROM a WHERE id = 3 * {n} + 1""",
    "views": """
        INSERT INTO orders (item) VALUES (1), (1);
        UPDATE "the %I ""table""\" SET name = name || {n};
        DELETE FROM grouped WHERE id = 2 * {n};
        REFRESH MATERIALIZED VIEW CONCURRENTLY stored""",
}


@pytest.fixture(scope="module")
def owner(widening_server):
    """A role that is no superuser, and has the rights of the roles that the schemas name."""
    with widening_server.connect() as connection:
        connection.execute(f"CREATE ROLE proprietor LOGIN IN ROLE {', '.join(ROLES)}")
    return "proprietor"


def made_by(owner, schema):
    """Some of a schema's objects can be made only by a superuser, which `owner` is meanwhile."""
    return f"""
        ALTER ROLE {owner} SUPERUSER; SET SESSION AUTHORIZATION {owner};
        {HELD} {schema};
        RESET SESSION AUTHORIZATION; ALTER EVENT TRIGGER gate OWNER TO postgres;
        ALTER ROLE {owner} NOSUPERUSER"""


@each_schema
def test_a_superuser_and_an_owner_both_get_the_wide_schema_and_every_write(schemas, owner, name):
    schema = made_by(owner, read_schema(name))
    expected = schemas.wide_dump(schema, WRITES[name])
    for user in "postgres", owner:
        db = schemas.load(narrow(schema))
        assert widen_under_writes(db, WRITES[name], user=user, before=ODD_SETTINGS)
        db.execute("DROP FUNCTION public.lower")
        assert schemas.unordered_dump(db) == expected, user
        assert widen(db, dry_run=True) == []
        read_views(db)
