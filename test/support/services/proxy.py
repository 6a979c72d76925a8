"""A faulty network between a client and a store."""

import contextlib
import select
import socket
import threading

from .base import HOST


class Proxy:
    """Forwards connections to a service's first port. It cannot see swaps inside TLS.

    `lost_replies` counts the replies that it has dropped.
    """

    def __init__(self, service):
        self.service = service
        self.lost_replies = 0
        self.lose_next = threading.Semaphore(0)
        self.generation = 0
        self.sockets = []
        self.relays = []

    def __enter__(self):
        self.listener = socket.create_server((HOST, 0))
        self.port = self.listener.getsockname()[1]
        self.acceptor = threading.Thread(target=self.accept, daemon=True)
        self.acceptor.start()
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()
        self.cut_connections()
        for relay in self.relays:
            relay.join()

    def lose_next_write_reply(self):
        """Forward the next swap, and close its connection when the service has answered."""
        self.lose_next.release()

    def cut_connections(self):
        """Close the connections that are open now."""
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def silence_connections(self):
        """Drop all that the connections open now send, as a firewall that forgot them would."""
        self.generation += 1

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                self.sockets.append(client)
                relay = threading.Thread(
                    target=self.relay, args=[client, self.generation], daemon=True)
                self.relays.append(relay)
                relay.start()

    def relay(self, client, generation):
        with contextlib.suppress(OSError), client, \
                socket.create_connection((HOST, self.service.ports[0])) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request, doomed = b"", False
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if generation != self.generation:
                    continue
                if source is client:
                    request += data
                    if not doomed and self.service.is_swap(request):
                        doomed = self.lose_next.acquire(blocking=False)
                    server.sendall(data)
                elif doomed:
                    self.lost_replies += 1
                    return
                else:
                    request = b""
                    client.sendall(data)
