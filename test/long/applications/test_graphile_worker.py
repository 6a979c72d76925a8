"""graphile-worker, whose migrations from 0.13 to 0.16 make its table of jobs again."""

from deployment import HERE, INSTALLED, assert_small, assert_snowflake_ids


def use(site, release):
    printed = site.run("node", HERE / "graphile_worker.cjs", release, DATABASE_URL=site.url,
                       NODE_PATH=str(INSTALLED / "node_modules"))
    return [int(key) for key in printed.split()]


def test_graphile_worker_keeps_its_binding_through_migrations_that_make_its_table_again(site):
    site.create_database()
    assert_small(use(site, "0.13"))
    site.create_extension()
    site.bind_all()
    assert site.doctor() == []
    assert_snowflake_ids(use(site, "0.13"))

    site.db.execute("SELECT graphile_worker.add_job('greet')")
    done = use(site, "0.16")
    assert len(done) == 4, "the job that was waiting, and three new ones"
    assert_snowflake_ids(done)
    assert site.doctor() == []

    site.undo()
    assert_small(use(site, "0.16"))
