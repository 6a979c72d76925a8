"""A faulty network between a client and a store."""

import asyncio
import contextlib
import socket
import threading
import time

from .base import HOST

CLOSE = b""


class Proxy:
    """Forwards connections to one member of a service. It cannot see swaps inside TLS.

    `delay` is the seconds that bytes and closes take in each direction, and may be changed at any
    time. Connecting takes none.

    `lost_replies` counts the replies that it has dropped, and `accepted` all connections so far.
    `open` counts those that neither the client nor the proxy has closed, silenced ones too, and
    `peak` is the highest that `open` has been.
    """

    def __init__(self, service, member=0, delay=0.0, address=(HOST, 0)):
        self.address = address
        self.service = service
        self.member = member
        self.delay = delay
        self.lost_replies = self.accepted = self.peak = 0
        self.lose_next = threading.Semaphore(0)
        self.is_silent = False
        self.relays = {}
        self.clients = set()

    def __enter__(self):
        self.listener = socket.create_server(self.address, backlog=socket.SOMAXCONN)
        self.listener.setblocking(False)
        self.port = self.listener.getsockname()[1]
        self.loop = asyncio.new_event_loop()
        self.loop.add_reader(self.listener, self.accept)
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *exception):
        self.loop.call_soon_threadsafe(self.loop.remove_reader, self.listener)
        self.cut_connections()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        self.listener.close()

    @property
    def open(self):
        return len(self.clients)

    def lose_next_write_reply(self):
        """Forward the next swap, and close its connection when the service has answered."""
        self.lose_next.release()

    def cut_connections(self):
        """Close the connections that are open now."""
        async def cut():
            await cancel(list(self.relays))

        asyncio.run_coroutine_threadsafe(cut(), self.loop).result()

    def silence_connections(self):
        """Drop all traffic of the open connections, as a firewall that forgot them would.

        Only a client's close still passes, so that no connections pile up on the service.
        """
        async def silence():
            for relay in self.relays.values():
                relay.is_silenced = True

        asyncio.run_coroutine_threadsafe(silence(), self.loop).result()

    def silence(self):
        """Silence the open connections, and accept new ones without forwarding them."""
        self.is_silent = True
        self.silence_connections()

    def restore(self):
        """Forward new connections again. The silenced ones stay so."""
        self.is_silent = False

    def accept(self):
        try:
            client, _ = self.listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        self.accepted += 1
        relay = Relay(self, client)
        task = self.loop.create_task(relay.run())
        self.relays[task] = relay
        task.add_done_callback(lambda task: self.relays.pop(task).close())


async def cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Relay:
    """One connection. Each direction is a queue of bytes, with the times when they are due."""

    def __init__(self, proxy, client):
        self.proxy = proxy
        self.loop = proxy.loop
        self.client, self.server = client, socket.socket()
        for end in (self.client, self.server):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.to_client, self.to_server = asyncio.Queue(), asyncio.Queue()
        self.is_silenced = proxy.is_silent
        self.request = b""
        self.is_doomed = False  # whether the next reply is to be lost
        self.tasks = []

    async def run(self):
        self.start(self.hear_client())
        directions = [self.start(self.serve()), self.start(self.deliver_replies())]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel(self.tasks)

    def start(self, coroutine):
        self.tasks.append(self.loop.create_task(coroutine))
        return self.tasks[-1]

    def close(self):
        self.proxy.clients.discard(self)
        self.client.close()
        self.server.close()

    def post(self, queue, data):
        queue.put_nowait((time.monotonic() + self.proxy.delay, data))

    async def receive(self, end):
        try:
            return await self.loop.sock_recv(end, 65536)
        except OSError:
            return CLOSE

    async def hear_client(self):
        # Counted here and not in accept(), so that an earlier connection's close is seen first.
        self.proxy.clients.add(self)
        self.proxy.peak = max(self.proxy.peak, self.proxy.open)
        while data := await self.receive(self.client):
            if self.is_silenced:
                continue
            self.request += data
            if not self.is_doomed and self.proxy.service.is_swap(self.request):
                self.is_doomed = self.proxy.lose_next.acquire(blocking=False)
            self.post(self.to_server, data)
        self.proxy.clients.discard(self)
        self.post(self.to_server, CLOSE)

    async def hear_server(self):
        while data := await self.receive(self.server):
            if self.is_doomed:
                self.proxy.lost_replies += 1
                break
            self.request = b""
            self.post(self.to_client, data)
        self.post(self.to_client, CLOSE)

    async def serve(self):
        if not self.is_silenced:
            try:
                port = self.proxy.service.ports[self.proxy.member]
                await self.loop.sock_connect(self.server, (HOST, port))
                self.start(self.hear_server())
            except OSError:
                self.post(self.to_client, CLOSE)
        await self.deliver(self.to_server, self.server)

    async def deliver_replies(self):
        await self.deliver(self.to_client, self.client)
        if self.is_silenced:
            await self.loop.create_future()  # the relay ends when the client closes

    async def deliver(self, queue, end):
        """Returns when the close is due. If `end` has failed, its reader reports that."""
        while True:
            due, data = await queue.get()
            if (left := due - time.monotonic()) > 0:
                await asyncio.sleep(left)
            if data == CLOSE:
                return
            if not self.is_silenced:
                with contextlib.suppress(OSError):
                    await self.loop.sock_sendall(end, data)
