"""Databases with thousands of sequences."""

QUICK = {"fsync": "off", "autovacuum": "off", "shared_buffers": "256MB",
         "max_locks_per_transaction": 512}

# Draws once from each sequence.
TURN = "SELECT segment_id(seq) FROM listed ORDER BY n"


def create_sequences(db, count):
    """Creates the sequences s1, s2 and so on, and the table `listed` that names them all."""
    db.execute(";".join(f"CREATE SEQUENCE s{n}" for n in range(1, count + 1)))
    db.execute(f"CREATE TABLE listed AS SELECT n, ('s' || n)::regclass AS seq "
               f"FROM generate_series(1, {count}) n; CREATE INDEX ON listed (n)")
