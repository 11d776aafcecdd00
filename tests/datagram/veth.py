"""Two new network namespaces joined by a veth pair. Nothing sent in them can leave them."""

import ctypes
import os
from pathlib import Path

import pytest

from harness.programs import run

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Side:
    """One namespace and its end of the pair. Sockets and processes made inside `with` live there.

    It has no name, so the kernel removes it when the tests end, however they end.
    """

    def __init__(self, stack, number):
        self.interface = f"veth{number}"
        self.mac = f"02:00:00:00:00:{number:02x}"
        self.ipv4 = f"192.0.2.{number}"
        self.ipv6 = f"2001:db8::{number}"
        self._home = stack.enter_context(open(OWN_NAMESPACE))
        _check(_libc.unshare(CLONE_NEWNET))
        self._namespace = stack.enter_context(open(OWN_NAMESPACE))
        self.__exit__()
        self.path = f"/proc/{os.getpid()}/fd/{self._namespace.fileno()}"

    def __enter__(self):
        _check(_libc.setns(self._namespace.fileno(), CLONE_NEWNET))

    def __exit__(self, *_):
        _check(_libc.setns(self._home.fileno(), CLONE_NEWNET))

    def run(self, command):
        with self:
            return run(*command.split())

    def kernel_udp_counters(self):
        with self:
            net = Path("/proc/thread-self/net")
            lines = ((net / "snmp").read_text() + (net / "snmp6").read_text()).splitlines()
        return [line for line in lines if line.startswith(("Udp:", "Udp6"))]


def veth_pair(stack, queues=1):
    """Returns the server's side and the client's, or skips the test if they cannot be made."""
    try:
        server, client = Side(stack, 1), Side(stack, 2)
    except OSError as error:
        pytest.skip(f"cannot make a network namespace, which takes CAP_SYS_ADMIN: {error}")
    server_end, client_end = (
        f"name {side.interface} address {side.mac} numrxqueues {queues} numtxqueues {queues}"
        for side in (server, client))
    try:
        server.run(f"ip link add {server_end} type veth peer {client_end} netns {client.path}")
    except AssertionError as error:
        pytest.skip(f"cannot make a veth pair: {error}")
    for side in (server, client):
        side.run(f"ip address add {side.ipv4}/24 dev {side.interface}")
        side.run(f"ip address add {side.ipv6}/64 dev {side.interface} nodad")
        # veth leaves checksums to an offload that never happens.
        side.run(f"ethtool -K {side.interface} tx off")
        side.run(f"ip link set {side.interface} up")
        side.run("ip link set lo up")
    return server, client
