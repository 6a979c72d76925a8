"""A table for each kind of key, and a record of all that any server has given for them."""

from drawing import NARROW, NARROW_ID, lead_ms, span

# A column's definition, in which {} stands for its sequence.
UNBOUND = {
    "unbound_bigint": "bigint DEFAULT segment_id('{}')",
    "unbound_integer": "integer DEFAULT segment_id('{}')",
    "dated": "bigint DEFAULT segment_dated('{}')",
    "long_dated": "bigint DEFAULT segment_dated('{}', digits => 9)",
}
BOUND = {
    "bound_bigint": "bigint GENERATED ALWAYS AS IDENTITY",
    "bound_integer": "serial",
    "bound_smallint": "smallserial",
    "nearly_full": f"integer GENERATED ALWAYS AS IDENTITY (START {2**31 - 100000})",
}
SNOWFLAKES = {
    "snowflake": "bigint DEFAULT snowflake_id()",
    "narrow_snowflake": f"bigint DEFAULT {NARROW_ID}",
}

# These have so little room that their limit decides how far they skip.
CRAMPED = {"dated", "bound_smallint", "nearly_full"}

# More than a sequence has reserved after a few values, and less than the margin of any key here.
LOST_ROWS = 200


class Keys:
    """Creates the tables, with the bound ones if the server has preloaded the library."""

    def __init__(self, connection):
        bound = BOUND if connection.value("SHOW shared_preload_libraries") else {}
        columns = {**UNBOUND, **bound, **SNOWFLAKES}
        for table, column in columns.items():
            sequence = f"{table}_id_seq"
            if table in UNBOUND:
                connection.execute(f"CREATE SEQUENCE {sequence}")
            connection.execute(f"CREATE TABLE {table} (id {column.format(sequence)} PRIMARY KEY)")
            if table in bound:
                connection.execute("SELECT segment_bind(%s)", [sequence])
        self.given = {table: [] for table in columns}

    def insert(self, connection, rows=3):
        """Returns each table's new keys, which must be above all of its earlier ones."""
        # Well below the minute for which a standby can keep a caller waiting.
        connection.execute("SET statement_timeout = '30s'")
        new = {table: connection.column(
            f"INSERT INTO {table} SELECT FROM generate_series(1, {rows}) RETURNING id")
            for table in self.given}
        fallen = {table: f"{new[table][0]} after {old[-1]}"
                  for table, old in self.given.items() if old and new[table][0] <= old[-1]}
        assert not fallen, f"keys have gone back: {fallen}"
        for table, ids in new.items():
            assert ids == sorted(ids)
            self.given[table] += ids
        return new

    def insert_rows_to_lose(self, connection):
        """Takes each sequence past its reservation, and Snowflake IDs well ahead of the clock."""
        if (room_ms := 9000 - int(lead_ms(connection, NARROW))) > 0:
            span(connection, NARROW_ID, 4 * room_ms)
        self.insert(connection, LOST_ROWS)

    def assert_lost(self, connection):
        """The server has neither the last rows, nor a reservation that covers their keys."""
        for table, ids in self.given.items():
            assert not connection.rows(f"SELECT FROM {table} WHERE id = {ids[-1]}"), table
            if table not in SNOWFLAKES:
                assert connection.value(f"SELECT last_value FROM {table}_id_seq") < ids[-1], table

    def assert_survive_loss(self, connection):
        self.assert_lost(connection)
        return self.insert(connection)

    def assert_no_skip(self, connection):
        """Returns what insert() does. A gap of one reservation is no skip."""
        last = {table: ids[-1] for table, ids in self.given.items()
                if table.endswith(("bigint", "integer"))}
        new = self.insert(connection)
        gaps = {table: new[table][0] - id for table, id in last.items()}
        assert max(gaps.values()) < 100000, gaps
        return new
