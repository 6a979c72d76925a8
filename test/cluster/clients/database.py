"""An application's database, seen from outside by its administrator."""

import itertools

_numbers = itertools.count()


class Database:
    """Belongs to an ordinary role of the same name, which cannot use the extension's schema."""

    def __init__(self, server, extension=True):
        self.server = server
        self.name = f"shop{next(_numbers)}"
        with server.connect() as admin:
            admin.execute(f"CREATE ROLE {self.name} LOGIN CREATEDB")  # Prisma makes a second one
            admin.execute(f"CREATE DATABASE {self.name} OWNER {self.name}")
        self.admin = server.connect(self.name, options="-c search_path=public,ids")
        if extension:
            self.admin.execute("CREATE SCHEMA ids; CREATE EXTENSION pg_snowflake SCHEMA ids")
        self.created = self.admin.value("SELECT now()")
        self.layout = "default"

    def bind_all(self, generator, layout="default"):
        """Binds the keys, and those that later migrations create, as the manual says to."""
        self.layout = layout
        if generator == "snowflake":
            self.admin.execute(f"CALL snowflake_bind_all('{layout}')")
        else:
            self.admin.execute(f"ALTER DATABASE {self.name} SET pg_snowflake.bind_new = segment")
            self.bind_each(generator)

    def bind_each(self, generator):
        """Binds the native sequences one by one, also those that no column draws from."""
        for seq in self.admin.column("SELECT seq FROM snowflake_keys() WHERE generator = 'native'"):
            self.admin.execute(f"SELECT {generator}_bind(%s)", [seq])

    def give_sequences_owners(self):
        """Hibernate's sequences, and a Sequence of SQLAlchemy's, look like counters without one."""
        for seq in self.admin.column("SELECT seq::text FROM snowflake_keys() WHERE tbl IS NULL"):
            self.admin.execute(f"ALTER SEQUENCE {seq} OWNED BY {seq.removesuffix('_id_seq')}.id")

    def stored_keys(self, table, notes):
        return dict(self.admin.rows(
            f"SELECT note, id FROM {table} WHERE note = ANY(%s)", [list(notes)]))

    def assert_keys_are_their_rows(self, given):
        """`given` is what Application.insert returned."""
        assert given
        for table, keys in given.items():
            assert keys == self.stored_keys(table, keys)
        assert self.admin.rows("""
            SELECT items.note FROM items LEFT JOIN orders ON orders.id = order_id
            WHERE orders.note IS DISTINCT FROM items.note""") == []

    def assert_generated_by(self, generator, table, keys):
        sequence = f"{table}_id_seq"
        assert self.admin.rows(
            "SELECT generator, bound FROM snowflake_keys() WHERE seq = %s::regclass", [sequence]
        ) == [(generator, True)]
        if generator == "snowflake":
            self._assert_snowflake_ids(keys)
        else:
            self._assert_reserved_ahead(sequence, keys)

    def _assert_snowflake_ids(self, keys):
        """The keys hold this server's worker id, and a time during this test."""
        query = """
            SELECT DISTINCT worker_id, generated_at BETWEEN %s - interval '1s' AND now() + '1 min'
            FROM unnest(%s::bigint[]) AS id, snowflake_decode(id, %s)"""
        worker = self.server.settings["pg_snowflake.worker_id"]
        assert self.admin.rows(query, [self.created, list(keys), self.layout]) == [(worker, True)]

    def _assert_reserved_ahead(self, sequence, keys):
        """A segment's values look native, but a native sequence would stand at the last of them."""
        reserved, increment = self.admin.rows(
            "SELECT last_value, increment_by FROM pg_sequences WHERE sequencename = %s", [sequence]
        )[0]
        assert max(keys) + increment < reserved

    def assert_bound_keys(self, generator, given):
        self.assert_keys_are_their_rows(given)
        for table, keys in given.items():
            self.assert_generated_by(generator, table, keys.values())
