"""--xdp, between two network namespaces of the test's own."""

import os
import pwd
import signal
import socket
import struct
from pathlib import Path

import pytest

from datagram.udp_client import Datagram, UdpClient
from datagram.udp_requests import REQUESTS, pattern, set_request
from datagram.veth import veth_pair
from harness.connection import open_socket
from harness.text import TextClient
from harness.waiting import wait_until

pytestmark = pytest.mark.sanitize

PORT = 11211
QUEUES = 3
SO_RCVBUFFORCE = 33
both_families = pytest.mark.parametrize("family", ["ipv4", "ipv6"])


class Lab:
    """Servers on one side of a veth pair, and clients on the other."""

    def __init__(self, launcher):
        self.launcher = launcher
        self.near, self.far = veth_pair(launcher, QUEUES)

    def launch(self, *arguments, listen="0.0.0.0,::", port=PORT, **options):
        with self.near:
            return self.launcher.ringcached("-l", listen, "-U", port, "-t", 2, *arguments,
                                            address=(self.near.ipv4, port), wait=False, **options)

    def start(self, *arguments, **options):
        server = self.launch(*arguments, **options)
        self.far.wait_for_server(server)
        return server

    def start_xdp(self, *arguments, **options):
        return self.start(f"--xdp={self.near.interface}", *arguments, **options)

    def udp(self, host=None, port=PORT, source=None):
        with self.far:
            client = UdpClient((host or self.near.ipv4, port), source)
        client.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        return self.launcher.enter_context(client)

    def tcp(self, host=None):
        with self.far:
            return self.launcher.enter_context(
                TextClient(open_socket((host or self.near.ipv4, PORT))))

    def stats(self):
        return self.tcp().stats()

    def is_attached(self):
        return "prog/xdp" in self.near.run(f"ip link show {self.near.interface}")


@pytest.fixture
def lab(launcher):
    return Lab(launcher)


@both_families
@pytest.mark.parametrize("ownership", ["lend", "strict"])
def test_replies_equal_the_socket_paths(lab, family, ownership):
    lab.start_xdp(f"--ownership={ownership}")
    lab.start(port=PORT + 1)
    host = getattr(lab.near, family)
    bypass, sockets = lab.udp(host), lab.udp(host, PORT + 1)
    for request in REQUESTS:
        assert bypass.datagrams_for(request) == sockets.datagrams_for(request), request[:80]
    # The others arrive in fragments, which the kernel joins and gives to the socket.
    whole = [request for request in REQUESTS if len(request) < 1400]
    assert len(whole) < len(REQUESTS)
    assert lab.stats()["xdp_frames_received"] == len(whole)


@both_families
def test_the_kernel_sees_no_udp_on_any_queue_and_tcp_works(lab, family):
    lab.start_xdp()
    host = getattr(lab.near, family)
    tcp = lab.tcp(host)
    tcp.set("a", pattern(5000))
    before = lab.near.kernel_udp_counters()
    for _ in range(40):
        assert lab.udp(host).call(b"mg a v\r\n") == b"VA 5000\r\n%s\r\n" % pattern(5000)
    assert lab.near.kernel_udp_counters() == before
    stats = tcp.stats()
    assert (stats["xdp_frames_received"], stats["xdp_frames_sent"]) == (40, 160)
    assert (stats["xdp_queues"], stats["xdp_zero_copy_queues"]) == (QUEUES, 0)


def test_frames_are_used_again_and_again(lab):
    lab.start_xdp()
    lab.tcp().set("big", pattern(1_000_000))
    udp = lab.udp()
    for _ in range(3):
        assert udp.call(b"mg big v\r\n") == b"VA 1000000\r\n%s\r\n" % pattern(1_000_000)
    for _ in range(50):
        for _ in range(100):
            udp.send(b"mn\r\n")
        assert {udp.receive().payload for _ in range(100)} == {b"MN\r\n"}


def test_a_full_ring_drops_counts_and_recovers(lab):
    server = lab.start_xdp()
    udp = lab.udp()
    assert udp.call(b"mn\r\n") == b"MN\r\n"
    lab.tcp().lines("stats conns")  # It visits every worker, so that frame is back in the ring.
    server.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    for _ in range(1500):
        udp.send(b"mn\r\n")
    server.send_signal(signal.SIGCONT)
    assert {udp.receive().payload for _ in range(1024)} == {b"MN\r\n"}
    assert lab.stats()["xdp_dropped_ring_full"] > 0
    assert udp.call(b"get a\r\n") == b"END\r\n"


def checksum(data):
    data += bytes(len(data) % 2)
    return 0xFFFF - sum(struct.unpack(f">{len(data) // 2}H", data)) % 0xFFFF


def build_frame(lab, family, source_port, payload, *, ip_extra=0, udp_extra=0, ip_sum=None,
                udp_sum=None, source_mac=None):
    """A request as it goes on the wire, with the lengths and checksums spoiled as asked."""
    ipv6 = family == "ipv6"
    addresses = b"".join(
        socket.inet_pton(socket.AF_INET6 if ipv6 else socket.AF_INET, getattr(side, family))
        for side in (lab.far, lab.near))
    body = Datagram(1, 0, 1, payload).encode()
    size = 8 + len(body)
    udp = struct.pack(">HHH", source_port, PORT, size + udp_extra)
    if udp_sum is None:
        udp_sum = checksum(addresses + struct.pack(">HH", socket.IPPROTO_UDP, size) + udp + body)
    if ipv6:
        ip = struct.pack(">IHBB", 6 << 28, size + ip_extra, socket.IPPROTO_UDP, 64)
    else:
        ip = struct.pack(">BxH4xBB", 0x45, 20 + size + ip_extra, 64, socket.IPPROTO_UDP)
        ip += struct.pack(">H", checksum(ip + addresses) if ip_sum is None else ip_sum)
    ether = bytes.fromhex((lab.near.mac + (source_mac or lab.far.mac)).replace(":", ""))
    ether += b"\x86\xdd" if ipv6 else b"\x08\x00"
    return ether + ip + addresses + udp + struct.pack(">H", udp_sum) + body


@both_families
def test_damaged_frames_are_counted_and_dropped(lab, family):
    lab.start_xdp()
    udp = lab.udp(getattr(lab.near, family))
    port = udp.socket.getsockname()[1]
    with lab.far:
        wire = lab.launcher.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
    wire.bind((lab.far.interface, 0))

    store = set_request("damaged", 3)
    malformed = [dict(ip_extra=1), dict(ip_extra=-1), dict(udp_extra=1),
                 dict(udp_extra=-len(store) - 9), dict(source_mac="ff:ff:ff:ff:ff:ff")]
    corrupt = [dict(udp_sum=1), dict(ip_sum=1) if family == "ipv4" else dict(udp_sum=0)]
    for damage in malformed + corrupt:
        wire.send(build_frame(lab, family, port, store, **damage))
    wait_until(lambda: lab.stats()["xdp_frames_received"] == len(malformed + corrupt), "all arrive")

    # Ethernet pads short frames, and IPv4 may go without a UDP checksum.
    get = b"get damaged\r\n"
    sound = [build_frame(lab, family, port, get) + b"padding"]
    sound += [build_frame(lab, family, port, get, udp_sum=0)] if family == "ipv4" else []
    for frame in sound:
        wire.send(frame)
        assert udp.receive() == Datagram(1, 0, 1, b"END\r\n")
    stats = lab.stats()
    assert stats["xdp_dropped_malformed"] == len(malformed)
    assert stats["xdp_dropped_checksum"] == len(corrupt)


@pytest.mark.parametrize("family, stranger, allowed, not_allowed", [
    ("ipv4", "198.51.100.130", "203.0.113.7, 198.51.100.128/25", "198.51.100.0/25,::/0"),
    ("ipv6", "2001:db8:0:11::9", "2001:db8:0:10::/63", "2001:db8:0:10::/64,0.0.0.0/0"),
])
def test_other_subnets_are_left_to_the_kernel_unless_listed(lab, family, stranger, allowed,
                                                            not_allowed):
    lab.far.run(f"ip address add {stranger} dev {lab.far.interface}" + " nodad" * (":" in stranger))
    lab.near.run(f"ip route add {stranger} via {getattr(lab.far, family)}")
    for arguments, frames in (((), 0), (("--xdp-allow", not_allowed), 0),
                              (("--xdp-allow", allowed), 1)):
        server = lab.start_xdp(*arguments)
        assert lab.udp(getattr(lab.near, family), source=stranger).call(b"mn\r\n") == b"MN\r\n"
        assert lab.stats()["xdp_frames_received"] == frames
        assert server.stop() == 0


def test_an_address_that_is_not_listened_on_is_left_to_the_kernel(lab):
    lab.near.run(f"ip address add 192.0.2.9/24 dev {lab.near.interface}")
    lab.start_xdp(listen=lab.near.ipv4)
    with pytest.raises(ConnectionRefusedError):
        lab.udp("192.0.2.9").call(b"mn\r\n")


@pytest.mark.parametrize("bypass", [False, True])
def test_replies_leave_from_the_address_that_was_asked(lab, bypass):
    lab.near.run(f"ip address add 192.0.2.9/24 dev {lab.near.interface} label veth1:more")
    lab.near.run(f"ip address add 2001:db8::9/64 dev {lab.near.interface} nodad")
    lab.start_xdp() if bypass else lab.start()
    for host in (lab.near.ipv4, "192.0.2.9", lab.near.ipv6, "2001:db8::9"):
        assert lab.udp(host).call(b"mn\r\n") == b"MN\r\n"
    assert lab.stats().get("xdp_frames_received") == (4 if bypass else None)


def test_socket_replies_wait_for_a_slow_link(lab):
    """They are more than the socket's send buffer holds."""
    send_buffer = 2 * int(Path("/proc/sys/net/core/wmem_max").read_text())
    if send_buffer > 1 << 23:
        pytest.skip("net.core.wmem_max is too large to fill")
    copies = send_buffer // 1_000_000 + 1
    lab.start()
    lab.tcp().set("big", pattern(1_000_000))
    udp = lab.udp()
    assert udp.call(b"mn\r\n") == b"MN\r\n"
    try:
        lab.near.run(f"tc qdisc add dev {lab.near.interface} root tbf rate 80mbit burst 9k "
                     "limit 99m")
    except AssertionError as error:
        pytest.skip(f"cannot slow the link down: {error}")
    for _ in range(copies):
        udp.send(b"mg big v\r\n")
    parts = sorted(udp.receive() for _ in range(copies * 719))
    assert b"".join(part.payload for part in parts) == (
        b"VA 1000000\r\n%s\r\n" % pattern(1_000_000) * copies)
    assert lab.stats()["udp_send_stalls"] > 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_program_goes_with_the_process_and_a_restart_works(lab, ending):
    for _ in range(2):
        server = lab.start_xdp()
        assert lab.is_attached()
        assert lab.udp().call(b"mn\r\n") == b"MN\r\n"
        assert lab.stats()["xdp_frames_received"] == 1
        assert server.stop(ending) == (0 if ending == signal.SIGTERM else -ending)
        assert not lab.is_attached()


def test_it_serves_again_after_the_link_was_down(lab):
    lab.start_xdp()
    lab.near.run(f"ip link set {lab.near.interface} down")
    lab.near.run(f"ip link set {lab.near.interface} up")
    assert lab.stats()["xdp_frames_received"] == 0
    assert lab.udp().call(b"mn\r\n") == b"MN\r\n"
    assert lab.stats()["xdp_frames_received"] == 1


def test_privileges_are_dropped_after_set_up(lab):
    server = lab.start_xdp("-u", "nobody")
    for status in Path(f"/proc/{server.pid}/task").glob("*/status"):
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        assert fields["Uid"].split() == [str(pwd.getpwnam("nobody").pw_uid)] * 4
        assert int(fields["CapPrm"], 16) == 0
    assert lab.udp().call(b"mn\r\n") == b"MN\r\n"
    assert lab.stats()["xdp_frames_received"] == 1


def test_start_up_fails_with_the_reason(lab):
    def refusal(*arguments, **options):
        server = lab.launch(*arguments, port=PORT + 1, **options)
        assert server.wait() != 0
        return server.log

    ours = f"--xdp={lab.near.interface}"
    lab.start_xdp()
    assert "another program is using XDP" in refusal(ours)
    assert "--xdp=nowhere: No such device" in refusal("--xdp=nowhere")
    assert "not an Ethernet interface" in refusal("--xdp=lo")
    assert "name one with -l" in refusal(ours, listen="127.0.0.1")
    assert "CAP_BPF" in refusal(ours, unprivileged=True)
    for network in ("10.0.0.0/33", "10.0.0.0/", "10.0.0/8", "fd00::/129", "10.0.0.0/8x", "a" * 99):
        assert f'"{network}" is not a network' in refusal(ours, "--xdp-allow", network)
    lab.near.run(f"ip link set {lab.near.interface} mtu 1400")
    assert "its MTU is 1400" in refusal(ours)
