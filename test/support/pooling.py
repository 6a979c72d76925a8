"""PgBouncer in transaction mode, with one server connection that all its clients share."""

import contextlib
import shutil
import subprocess

import psycopg

from cluster import AS_SERVER, Connection, server_folder, wait_until


@contextlib.contextmanager
def pgbouncer(server, name):
    """Gives the pool's URL for the database `name`, and a function that connects to it."""
    folder = server_folder()
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n{name} = host={server.folder} port={server.port}\n"
        f"[pgbouncer]\nlisten_addr =\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        f"auth_type = trust\nauth_file = {folder}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    url = f"postgresql://postgres@/{name}?host={folder}&port=6432"
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    process = subprocess.Popen([program, folder / "ini"], **AS_SERVER)

    def attempt():
        assert process.poll() is None, "PgBouncer exited"
        with contextlib.suppress(psycopg.OperationalError):
            return Connection.connect(url, autocommit=True, prepare_threshold=None)

    try:
        yield url, lambda: wait_until(attempt, "PgBouncer")
    finally:
        process.kill()  # from 1.23 on, SIGTERM waits for the clients to leave
        process.wait()
        shutil.rmtree(folder)
