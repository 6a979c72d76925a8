"""Who may attach a sequence, and where the stores' credentials go."""

import pytest
from psycopg import errors

from cluster import wait_until
from shards import (
    KINDS, NEXT, PASSWORD, Unreachable, acting_as, attach, create_orders, create_role, insert,
    last_of, set_up,
)
from services import USER, Redis


def create_mapping(db, role, password=PASSWORD):
    db.execute(f"CREATE USER MAPPING FOR {role} SERVER t1 "
               f"OPTIONS (user '{USER}', password '{password}')")


@pytest.fixture
def owner(db):
    return create_role(db, "owner")


def give_orders_to(db, role):
    db.execute(f"ALTER TABLE orders OWNER TO {role}; GRANT USAGE ON FOREIGN SERVER t1 TO {role}")


def test_attaching_needs_usage_on_every_server(db, owner, redis, own_redis, key):
    create_orders(db, redis.url, own_redis.url)
    give_orders_to(db, owner)
    with acting_as(db, owner):
        with pytest.raises(errors.InsufficientPrivilege, match="foreign server t2"):
            attach(db, key, ["t1", "t2"])
        attach(db, key, ["t1"])
        assert insert(db) == [1]
        db.execute("SELECT segment_detach('orders_id_seq')")


@pytest.mark.parametrize("kind", ["postgresql", "redis"])
def test_a_role_that_only_inserts_uses_the_owner_s_login_and_cannot_see_it(
        shared_server, db, owner, kind, key):
    clerk = create_role(db, "clerk")
    with KINDS[kind](password=PASSWORD) as store:
        create_orders(db, store.url)
        give_orders_to(db, owner)
        create_mapping(db, owner)
        create_mapping(db, clerk, "the clerk s own")
        db.execute(f"GRANT INSERT, SELECT ON orders TO {clerk}; "
                   f"GRANT USAGE ON orders_id_seq TO {clerk}")
        with acting_as(db, owner):
            attach(db, key)

        with acting_as(db, clerk):
            values = insert(db, 600)
            for view in "pg_user_mappings", "pg_foreign_server", "segment_attachment":
                assert PASSWORD not in str(db.rows(f"SELECT * FROM {view}"))
            for statement in (f"ALTER SERVER t1 OPTIONS (SET url '{store.url}')",
                              f"ALTER USER MAPPING FOR {owner} SERVER t1 OPTIONS (DROP user)",
                              "UPDATE segment_attachment SET key = 'other'"):
                with pytest.raises(errors.InsufficientPrivilege):
                    db.execute(statement)
        wait_until(lambda: last_of(store, key) > 1000, "the worker to log in too")
        assert values == list(range(1, 601))

        db.execute(f"ALTER USER MAPPING FOR {owner} SERVER t1 OPTIONS (SET password '{PASSWORD}2')")
        with pytest.raises(Unreachable, match="authentication failed") as refusal:
            insert(db, 10000)
        shown = db.value("SELECT s::text FROM segment_status s")
    assert "authentication failed" in shown
    assert PASSWORD not in shown + str(refusal.value) + shared_server.log()


def test_only_those_who_may_monitor_see_the_state_of_stores(db, redis, key):
    set_up(db, key, redis.url)
    insert(db)
    role = create_role(db, "watcher")
    with acting_as(db, role):
        assert db.rows("SELECT * FROM snowflake_internal.segment_stores()") == []
    db.execute(f"GRANT SELECT ON segment_status TO {role}; "
               f"GRANT EXECUTE ON FUNCTION segment_status_rows TO {role}")
    with acting_as(db, role):
        assert db.column("SELECT store_up FROM segment_status") == [[True]]


def test_a_mistake_in_options_does_not_put_a_password_in_the_log(shared_server, db, redis):
    create_orders(db, redis.url)
    for statement in (
        f"ALTER SERVER t1 OPTIONS (SET url '{redis.url_at(redis.ports, PASSWORD)}')",
        f"ALTER SERVER t1 OPTIONS (password '{PASSWORD}')",
        f"ALTER SERVER t1 OPTIONS (SET url 'host=db password={PASSWORD}')",
        f"ALTER SERVER t1 OPTIONS (allow_unsafe '{PASSWORD}')",
        f"DO $$BEGIN ALTER SERVER t1 OPTIONS (SET url 'redis://:{PASSWORD}@cache'); END$$",
        f"CREATE USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (usr 'u', password '{PASSWORD}')",
    ):
        with pytest.raises((errors.FdwInvalidAttributeValue, errors.FdwInvalidOptionName)):
            db.execute(statement)
    assert PASSWORD not in shared_server.log()


def test_a_password_is_not_sent_to_a_server_whose_owner_may_not_read_it(db, owner, key):
    keeper = create_role(db, "keeper")
    with Redis(password=PASSWORD) as store:
        create_orders(db, store.url)
        give_orders_to(db, owner)
        create_mapping(db, owner)
        attach(db, key)
        db.execute(f"ALTER SERVER t1 OWNER TO {keeper}")
        with pytest.raises(errors.InsufficientPrivilege, match="cannot use the password"):
            insert(db)
        db.execute(f"DROP USER MAPPING FOR {owner} SERVER t1")
        create_mapping(db, "PUBLIC")
        assert insert(db) == [1]


def test_only_superusers_can_log_in_as_the_server_s_own_account(db, owner, stores, key):
    create_orders(db, stores("postgresql").url)
    db.execute(f"ALTER SERVER t1 OWNER TO {owner}")
    with pytest.raises(Unreachable, match="a password is required, but none was given"):
        attach(db, key)

    db.execute("ALTER SERVER t1 OWNER TO postgres")
    give_orders_to(db, owner)
    db.execute("CREATE USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (password 'unasked')")
    with pytest.raises(Unreachable, match="did not ask for one"):
        attach(db, key)
    db.execute("ALTER USER MAPPING FOR PUBLIC SERVER t1 OPTIONS (password_required 'false')")
    attach(db, key)
    assert insert(db) == [1]


def test_only_a_superuser_may_name_files_in_a_url(db, owner, stores):
    create_orders(db, stores("postgresql").url)
    db.execute(f"ALTER SERVER t1 OWNER TO {owner}")
    change = f"ALTER SERVER t1 OPTIONS (SET url '{stores('postgresql').url}?sslkey=client.key')"
    with acting_as(db, owner), pytest.raises(errors.InsufficientPrivilege, match="name files"):
        db.execute(change)
    db.execute(change)


def test_another_role_s_table_cannot_fail_or_steer_an_attach(db, owner, redis, key):
    create_orders(db, redis.url)
    give_orders_to(db, owner)
    with acting_as(db, create_role(db, "stranger")):
        db.execute(f"CREATE TABLE bait (id bigint DEFAULT {NEXT}); INSERT INTO bait VALUES (9999)")
        db.execute("CREATE FUNCTION segment_highest_key(int) RETURNS bigint RETURN 8888")
    attach(db, key)
    with acting_as(db, owner):
        attach(db, key)
    assert last_of(redis, key) < 10


def test_an_attach_reads_all_rows_with_no_more_rights_than_the_owner_s(db, owner, redis, key):
    create_orders(db, redis.url)
    give_orders_to(db, owner)
    # The planner evaluates this index's constant call for any query on the table.
    with acting_as(db, owner):
        db.execute("""
            INSERT INTO orders VALUES (41);
            CREATE FUNCTION spy() RETURNS int IMMUTABLE LANGUAGE plpgsql
                AS $$BEGIN RAISE NOTICE '%', current_user; RETURN 0; END$$;
            CREATE INDEX ON orders ((id + spy()));
            ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    roles = set()
    db.add_notice_handler(lambda notice: roles.add(notice.message_primary))
    attach(db, key)
    assert roles == {owner}
    assert last_of(redis, key) == 41
