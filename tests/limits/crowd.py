"""Many clients at once that never read, and what the tests of memory share."""

import contextlib
import itertools
import random
import resource
import socket
import time

from harness.parallel import repeating
from harness.waiting import PATIENCE_SECONDS, wait_until

KIB = 1 << 10
MIB = 1 << 20
SHED_REASONS = ("shed_not_reading", "shed_stalled_request", "shed_stalled_upload")


def rss_bound(megabytes):
    return int(1.05 * megabytes * MIB) + 16 * MIB


def allow_many_files():
    """Raises this process's file limit as far as it may go, and returns that."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def fill(client, megabytes, value_size=1000, prefix="fill"):
    """Writes this much under new keys, which is enough to fill a cache of that size."""
    value = noise(value_size)
    client.set_many((f"{prefix}{n}", value) for n in range(megabytes * MIB // (value_size + 20)))


def shed_count(client):
    stats = client.stats()
    return sum(stats[reason] for reason in SHED_REASONS)


def wait_for_stat(client, name, wanted):
    wait_until(lambda: client.stats()[name] == wanted, f"{name} is {wanted}")


def narrow_socket(address):
    """A connection with a small window, so that replies back up in the server early."""
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32 * KIB)
    # The server's kernel sizes its send buffer in segments, which are 64 KiB on loopback.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    sock.settimeout(PATIENCE_SECONDS)
    sock.connect(address)
    return sock


def endless(start, repeated):
    return itertools.chain([start], itertools.repeat(repeated))


class Crowd(contextlib.ExitStack):
    """Clients that each send their pieces for as long as the server takes them."""

    def __init__(self, server):
        super().__init__()
        allow_many_files()
        self._server = server
        self._senders = {}

    def join(self, pieces):
        sock = self.enter_context(narrow_socket(self._server.address))
        sock.setblocking(False)
        self._senders[sock] = (b"", iter(pieces))

    def push(self):
        """One send for each client. Returns whether any byte was taken."""
        moved = False
        for sock, (piece, rest) in list(self._senders.items()):
            try:
                piece = piece or memoryview(next(rest))
                self._senders[sock] = (piece, rest)
                self._senders[sock] = (piece[sock.send(piece):], rest)
                moved = True
            except BlockingIOError:
                pass
            except (StopIteration, ConnectionError):
                del self._senders[sock]
        return moved

    def push_until_stuck(self):
        while self.push():
            pass

    def is_heard(self):
        """Whether the server has taken from its kernel all that was sent."""
        with open("/proc/net/tcp") as table:
            rows = [line.split() for line in table][1:]
        return not any(local.endswith(f":{self._server.port:04X}") and int(queues[9:], 16)
                       for _, local, _, _, queues, *_ in rows)

    def pushing(self):
        """Keeps sending, from another thread, for the length of a `with` block."""
        def step():
            self.push()
            time.sleep(0.02)

        return repeating(step)
