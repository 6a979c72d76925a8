"""Draws IDs from two sites while faults strike at random, and checks all that clients received.

The seed fixes the series of faults and each client's choices, though not how they interleave.
"""

import argparse
import collections
import contextlib
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random, SystemRandom

import psycopg

from cluster import Connection, wait_until
from ledger import Ledger
from services import Etcd
from sites import FAULTS, Site

# The tables whose identities are bound. The first shares its IDs with the functions.
BOUND_SPACES = {"snowflake": "snowflake_rows", "bound segment {site}": "local_rows",
                "bound remote segment": "remote_rows"}

# Database, space of IDs, and a select list that yields {n} of them.
DRAWS = [
    ("postgres", "snowflake", "snowflake_nextval() FROM generate_series(1, {n})"),
    ("postgres", "snowflake", "snowflake_ids({n})"),
    ("postgres", "snowflake js53", "snowflake_ids({n} / 100 + 1, 'js53')"),
    ("postgres", "segment {site}", "segment_nextval('local') FROM generate_series(1, {n})"),
    ("postgres", "segment {site}", "generate_series(first, last) "
                                   "FROM segment_reserve('local', least({n}, 1000))"),
    ("postgres", "remote segment", "segment_ids('remote', {n})"),
    *[("postgres", space, select_list)
      for space, table in BOUND_SPACES.items()
      for select_list in (f"nextval('{table}_id_seq') FROM generate_series(1, {{n}})",
                          f"insert_{table}({{n}} / 10 + 1)")],
    ("other", "snowflake twitter", "snowflake_ids({n}, 'twitter')"),
    ("other", "shared segment {site}", "segment_ids('segment_shared', {n})"),
]


def connect(site, database):
    server = site.primary
    return Connection.connect(host=str(server.folder), port=server.port, dbname=database,
                              user="postgres", application_name="client", autocommit=True)


def draw(connection, ledger, site, space, select_list, count):
    space = space.format(site=site.name)
    floor = ledger.floor(space, site.name)
    packed = connection.execute(
        f"SELECT string_agg(int8send(id), '') FROM (SELECT {select_list.format(n=count)}) ids (id)",
        binary=True).fetchone()[0]
    ledger.record(space, site.name, floor, packed)


def run_client(site, database, ledger, random, done):
    draws = [entry[1:] for entry in DRAWS if entry[0] == database]
    while not done.is_set():
        # Faults may bring only these errors: a lost connection, a cancel, no lease, no store,
        # or a standby that is not yet promoted.
        try:
            with connect(site, database) as connection:
                while not done.is_set():
                    connection.execute("BEGIN")
                    for _ in range(random.randint(1, 5)):
                        count = random.choice([1, 1, 10, 400, 5000, 30000])
                        draw(connection, ledger, site, *random.choice(draws), count)
                    # A commit that waited for the disk or the standby would do the generators' job.
                    connection.execute("SET LOCAL synchronous_commit = off; "
                                       + random.choice(["COMMIT", "ROLLBACK"]))
        except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
            time.sleep(0.05)


def check_recovery(sites, ledger):
    """With the faults over, every generator must work again by itself."""
    def works(site, database, space, select_list):
        with contextlib.suppress(psycopg.OperationalError), connect(site, database) as connection:
            draw(connection, ledger, site, space, select_list, 100)
            return True

    for site in sites:
        for entry in DRAWS:
            wait_until(lambda: works(site, *entry), f"{entry[1]} to recover")


def torture(sites, options, random, ledger):
    faults = collections.Counter()
    done = threading.Event()
    end = time.monotonic() + options.seconds
    with ThreadPoolExecutor(3 * len(sites)) as pool:
        clients = [pool.submit(run_client, site, database, ledger, Random(random.random()), done)
                   for site in sites for database in ("postgres", "postgres", "other")]
        try:
            while not any(client.done() for client in clients) and (
                    time.monotonic() < end or faults.total() < options.faults
                    or ledger.total < options.ids):
                time.sleep(random.uniform(0, 0.4))
                fault = random.choices(list(FAULTS), list(FAULTS.values()))[0]
                fault(random.choice(sites))
                faults[fault.__name__.replace("_", " ")] += 1
        except BaseException:
            for site in sites:
                site.primary.kill()  # or its clients might wait for ever
            raise
        finally:
            done.set()
    for client in clients:
        client.result()
    check_recovery(sites, ledger)
    return faults


def main():
    parser = argparse.ArgumentParser(prog="scripts/torture", description=__doc__)
    parser.add_argument("--seed", type=int, default=SystemRandom().randrange(10**9))
    parser.add_argument("--seconds", type=float, default=30, help="run at least this long")
    parser.add_argument("--faults", type=int, default=0, help="and for this many faults")
    parser.add_argument("--ids", type=int, default=0, help="and for this many IDs")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)

    random = Random(options.seed)
    ledger = Ledger()
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(Etcd())
        sites = [Site(name, static_id, store, Random(random.random()))
                 for name, static_id in [("east", 10), ("west", 11)]]
        for site in sites:
            stack.callback(site.destroy)
            site.start()
        faults = torture(sites, options, random, ledger)
        crashes = [line for site in sites for log in site.logs()
                   for line in re.findall(r".*(?:PANIC|terminated by signal (?!9:)).*", log)]

    print(f"{faults.total()} faults:", ", ".join(f"{n} {name}" for name, n in faults.most_common()))
    repeats = 0
    for space, count, repeated in ledger.audit():
        print(f"{count:>13,} {space}: {repeated} repeated")
        repeats += repeated
    print(f"{ledger.total:,} IDs, {repeats} repeated, {len(ledger.out_of_order)} statements out "
          f"of order, {len(crashes)} unplanned crashes")
    print(*ledger.out_of_order[:10], *crashes[:10], sep="\n", end="")
    return 1 if repeats or ledger.out_of_order or crashes else 0


if __name__ == "__main__":
    sys.exit(main())
