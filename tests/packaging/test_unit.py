"""The systemd unit and its drop-in, without a systemd to run them."""

import collections
import errno
import shutil
import socket

import pytest
import seccomp

from datagram.veth import veth_pair
from harness.server import BUILD, RINGCACHED, ROOT, Server

UNIT = BUILD / "packaging" / "ringcached.service"
XDP_DROP_IN = ROOT / "packaging" / "xdp.conf"
DYNAMIC_USER = 61184
FAMILIES = {"AF_UNIX": socket.AF_UNIX, "AF_INET": socket.AF_INET, "AF_INET6": socket.AF_INET6,
            "AF_NETLINK": socket.AF_NETLINK, "AF_PACKET": socket.AF_PACKET, "AF_XDP": 44}


def settings_of(*files):
    """The words of each setting. A later file adds to a list, as a drop-in does."""
    settings = collections.defaultdict(list)
    for file in files:
        for line in file.read_text().splitlines():
            name, _, value = line.partition("=")
            settings[name] += value.split()
    return settings


def test_the_unit_waits_for_the_server_and_allows_io_uring():
    unit = settings_of(UNIT)
    assert unit["Type"] == ["notify"]
    assert {"io_uring_setup", "io_uring_enter", "io_uring_register"} <= set(
        unit["SystemCallFilter"])


def test_other_users_can_enter_the_directory_for_the_socket():
    unit = settings_of(UNIT)
    assert unit["RuntimeDirectory"] == ["ringcached"]
    # A dynamic user's preserved directory moves under /run/private, which only root can enter.
    assert not unit["RuntimeDirectoryPreserve"] and not unit["RuntimeDirectoryMode"]


def filtered_like(unit):
    """A preexec function that refuses the sockets that the unit does, and bpf() unless named."""
    def install():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        for name in FAMILIES.keys() - unit["RestrictAddressFamilies"]:
            rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket",
                           seccomp.Arg(0, seccomp.EQ, FAMILIES[name]))
        if "bpf" not in unit["SystemCallFilter"]:
            rules.add_rule(seccomp.ERRNO(errno.EPERM), "bpf")
        rules.load()
    return install


def privileged_like(unit):
    """A command prefix that leaves an ordinary user with the unit's capabilities."""
    granted = set(unit["AmbientCapabilities"]) & set(unit["CapabilityBoundingSet"])
    words = ",".join(["-all", *(name.lower().replace("cap_", "+") for name in granted)])
    return ["setpriv", f"--reuid={DYNAMIC_USER}", f"--regid={DYNAMIC_USER}", "--clear-groups",
            f"--inh-caps={words}", f"--ambient-caps={words}"]


def test_the_drop_in_allows_all_that_xdp_needs(launcher):
    near, _ = veth_pair(launcher)

    def start(*prefix, **options):
        directory = launcher.directory()
        directory.chmod(0o755)
        # Without rings, one queue fits the usual limit on locked memory, which the unit lifts.
        command = [*prefix, shutil.copy(RINGCACHED, directory), "-u", "root", "-t", 1,
                   "--backend=epoll", "-l", near.ipv4, "-U", 11211, f"--xdp={near.interface}"]
        with near:
            server = launcher.adopt(Server(command, directory, (near.ipv4, 11211), **options),
                                    wait=False)
        server.wait_for_log("AF_XDP|--xdp")
        return server.stop(), server.log

    status, log = start()
    if status != 0:
        pytest.skip(f"not even root can use AF_XDP here: {log.strip()}")
    unit = settings_of(UNIT, XDP_DROP_IN)
    status, log = start(*privileged_like(unit), preexec_fn=filtered_like(unit))
    assert status == 0 and "through AF_XDP" in log, log
