"""A server with --xdp-tcp in one namespace, and real Linux clients in another."""

import socket

from datagram.veth import veth_pair
from flow.wire import Wire
from harness.connection import open_socket
from harness.text import TextClient
from harness.waiting import PATIENCE_SECONDS, wait_until

PORT = 11211
QUEUES = 3
PREFIX = "xdp_tcp_"


class Lab:
    def __init__(self, launcher, wired=False):
        self.launcher = launcher
        self.wire = Wire(launcher, QUEUES) if wired else None
        self.near, self.far = (self.wire.near, self.wire.far) if wired else veth_pair(
            launcher, QUEUES)

    def launch(self, *arguments, listen="0.0.0.0,::", port=PORT, faults="", **options):
        self.port = port
        with self.near:
            self.server = self.launcher.ringcached(
                "-l", listen, "-p", port, "-t", 2, f"--xdp={self.near.interface}",
                "--xdp-tcp", *arguments, address=(self.near.ipv4, port), wait=False,
                env={"RINGCACHE_FAULTS": faults}, **options)
        return self.server

    def start(self, *arguments, **options):
        self.far.wait_for_server(self.launch(*arguments, **options))
        with self.near:
            self._observer = self.launcher.enter_context(
                TextClient(open_socket(("127.0.0.1", self.port))))
        return self.server

    def connect(self, family="ipv4", options=()):
        """`options` are set before it connects: (level, name, value)."""
        with self.far:
            sock = socket.socket(socket.AF_INET if family == "ipv4" else socket.AF_INET6)
        self.launcher.enter_context(sock)
        for option in (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), *options:
            sock.setsockopt(*option)
        sock.settimeout(PATIENCE_SECONDS)
        sock.connect((getattr(self.near, family), self.port))
        return sock

    def text(self, *arguments, **options):
        return self.launcher.enter_context(TextClient(self.connect(*arguments, **options)))

    def taken(self, *arguments, **options):
        """A client that is on the fast path."""
        return self.calm(self.text(*arguments, **options))

    def calm(self, client):
        """Asks until a request of this client takes the fast path. No other may be busy."""
        def took_fast_path():
            for _ in range(20):
                assert client.command("mn") == "MN"
            before = self.stats()["fast_requests"]
            assert client.command("mn") == "MN"
            return self.stats()["fast_requests"] > before

        wait_until(took_fast_path, "the connection is taken")
        return client

    def stats(self):
        """By loopback, and with the prefix of the fast path's own rows left off."""
        return {name.removeprefix(PREFIX): value for name, value in self._observer.stats().items()}

    def wait_for(self, name, wanted):
        wait_until(lambda: self.stats()[name] == wanted, f"{name} is {wanted}")

    def kernel_counter(self, side, name):
        """One of the Tcp or TcpExt rows of the side's /proc/net."""
        with side:
            lines = [line.split() for file in ("snmp", "netstat")
                     for line in open(f"/proc/thread-self/net/{file}") if line.startswith("Tcp")]
        return next(int(values[names.index(name)])
                    for names, values in zip(lines[::2], lines[1::2]) if name in names)
