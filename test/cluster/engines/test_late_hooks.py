"""A library that loads after the preloaded ones, and runs commands itself, as TimescaleDB does."""

import pytest
from psycopg import errors

from binding import copy_in, keys_of, snowflake_kind
from libraries import build_library


@snowflake_kind
def test_commands_that_a_later_library_runs_are_served_and_guarded(bound):
    db = bound.db
    db.execute(f"LOAD '{build_library('late_hook', bound.server.folder)}'")
    copy_in(db, "t (x)", range(3))
    bound.assert_next(keys_of(db))

    db.execute("TRUNCATE t")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="Snowflake IDs"):
        db.execute("CREATE INDEX ON t ((id::integer))")
