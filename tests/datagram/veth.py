"""New network namespaces joined by veth pairs. Nothing sent in them can leave them."""

import ctypes
import os
import re
from pathlib import Path

import pytest

from harness.programs import run

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"

UNAVAILABLE = re.compile(r"this build has no AF_XDP|(load the XDP program|open an AF_XDP socket): "
                         r"(Operation not permitted|Function not impl|Address family not supp)")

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

    def sysctl(self, name, value):
        with self:
            Path("/proc/sys", name.replace(".", "/")).write_text(str(value))

    def wait_for_server(self, server):
        """Skips the test if the machine cannot run XDP."""
        try:
            with self:
                server.wait_until_ready()
        except AssertionError:
            if UNAVAILABLE.search(server.log):
                server.wait()
                pytest.skip(server.log.strip())
            raise

    def kernel_udp_counters(self):
        with self:
            net = Path("/proc/thread-self/net")
            lines = ((net / "snmp").read_text() + (net / "snmp6").read_text()).splitlines()
        return [line for line in lines if line.startswith(("Udp:", "Udp6"))]


def make_sides(stack, count):
    """Skips the test if they cannot be made."""
    try:
        return [Side(stack, number + 1) for number in range(count)]
    except OSError as error:
        pytest.skip(f"cannot make a network namespace, which takes CAP_SYS_ADMIN: {error}")


def join(side, other, other_interface, queues, other_mac=None):
    """Gives `side` its interface and addresses, with the pair's far end in `other`."""
    counts = f"numrxqueues {queues} numtxqueues {queues}"
    other_end = f"name {other_interface} {f'address {other_mac}' if other_mac else ''} {counts}"
    try:
        side.run(f"ip link add name {side.interface} address {side.mac} {counts} "
                 f"type veth peer {other_end} netns {other.path}")
    except AssertionError as error:
        pytest.skip(f"cannot make a veth pair: {error}")
    configure(side)


def configure(side):
    side.run(f"ip address add {side.ipv4}/24 dev {side.interface}")
    side.run(f"ip address add {side.ipv6}/64 dev {side.interface} nodad")
    # veth leaves checksums to an offload that never happens.
    side.run(f"ethtool -K {side.interface} tx off")
    side.run(f"ip link set {side.interface} up")
    side.run("ip link set lo up")


def veth_pair(stack, queues=1):
    """Returns the server's side and the client's."""
    server, client = make_sides(stack, 2)
    join(server, client, client.interface, queues, client.mac)
    configure(client)
    return server, client
