"""Calm connections are served past the kernel, and everything else about them stays the same."""

import os
import re
import signal
import socket
import struct
from pathlib import Path

import pytest

from flash.tier import every_kind, store_on_disk
from flow.lab import PORT
from harness.binary import BinaryClient, Opcode, store_extras
from harness.parallel import in_parallel
from harness.server import BACKEND
from harness.text import encode
from harness.transcript import TRANSCRIPTS, replay
from harness.waiting import wait_until
from limits.crowd import KIB, noise
from security.certificates import connect

pytestmark = pytest.mark.sanitize

BYTES = noise(1000 * 1000)
both_families = pytest.mark.parametrize("family", ["ipv4", "ipv6"])
CAP_NET_BIND_SERVICE, CAP_NET_ADMIN = 1 << 10, 1 << 12


def exercise(client, rounds, key="key", sizes=(100,)):
    for number in range(rounds):
        value = BYTES[number:number + sizes[number % len(sizes)]]
        client.set(key, value)
        assert bool(client.get(key) == value)


@both_families
@pytest.mark.parametrize("mode", ["--ownership=lend", "--ownership=strict", "--busy-poll=50",
                                  "--sqpoll"])
def test_the_kernel_sees_none_of_it_on_any_queue(lab, family, mode):
    if BACKEND == "epoll" and "poll" in mode:
        pytest.skip("ring modes need io_uring")
    lab.start(mode)
    clients = [lab.taken(family) for _ in range(16)]

    def is_round_calm():
        """A stalled machine makes acknowledgements late, and then the kernel rightly takes over."""
        requests, segments = lab.stats()["fast_requests"], lab.kernel_counter(lab.near, "InSegs")
        in_parallel(lambda n: exercise(clients[n], 100, n, (0, 100, 5000)), range(16))
        return (lab.kernel_counter(lab.near, "InSegs") - segments < 400
                and lab.stats()["fast_requests"] - requests > 0.9 * 3200)

    wait_until(is_round_calm, "a round passes the kernel by")
    stats = lab.stats()
    assert stats["moves"] > 0 and stats["fast_percent"] > 50
    assert lab.kernel_counter(lab.far, "InCsumErrors") == 0


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda each: each.name)
@pytest.mark.parametrize("faults", ["", "hand_back=7"])
def test_transcripts(lab, transcript, faults):
    lab.start(*transcript.arguments, faults=faults)
    replay(transcript, lab.connect, "fragmented")
    assert lab.stats()["fast_requests"] > 0


@both_families
def test_values_of_every_size_and_the_way_back(lab, family):
    lab.start()
    client = lab.text(family)
    for size in 1447, 1448, 1449, 14_000, 14_480, 16_384, 70_000, 1000 * 1000:
        lab.calm(client).set("a", BYTES[:size])
        assert bool(lab.calm(client).get("a") == BYTES[:size])
    assert lab.stats()["returns_large"] >= 6
    # A hand-back reorders some segments, and the more of them the busier the machine.
    sent = lab.kernel_counter(lab.far, "OutSegs")
    for counter in "RetransSegs", "PAWSEstab":
        assert lab.kernel_counter(lab.far, counter) < sent / 4


def test_long_pipelines_and_quiet_writes(lab):
    lab.start()
    client = lab.taken()
    client.set_many((n, BYTES[n:n + 50]) for n in range(20_000))
    lab.calm(client).send(b"".join(encode(f"get {n}") for n in range(20_000)))
    assert all(client.read_items()[str(n)].value == BYTES[n:n + 50] for n in range(20_000))


def test_a_request_without_a_reply_is_acknowledged(lab):
    lab.start()
    client = lab.taken()
    for piece in encode("set a 0 0 1 noreply", "x"), b"set b 0 0 5\r\nab":
        client.send(piece)
        wait_until(lambda: not any(client.socket.getsockopt(
            socket.IPPROTO_TCP, socket.TCP_INFO, 28)[24:]), "nothing is unacknowledged")
    assert client.command("cde") == "STORED"
    assert lab.stats()["connections"] == 1 and lab.kernel_counter(lab.far, "TCPTimeouts") == 0


def test_the_binary_dialect(lab):
    lab.start()
    client = BinaryClient(lab.connect())
    for number in range(200):
        client.call(Opcode.SET, "a", BYTES[:number], store_extras())
        assert client.call(Opcode.GET, "a").value == BYTES[:number]
    assert lab.stats()["fast_requests"] > 300


def test_a_login_lasts_through_moves_and_hand_overs(lab, tmp_path):
    (tmp_path / "passwords").write_text("ann:secret\n")
    lab.start("-Y", tmp_path / "passwords", faults="hand_back=20")
    stranger = lab.text()
    for number in range(12):
        client = lab.text()
        client.set("login", "ann secret")
        exercise(client, 50)
        assert all("unauthenticated" in stranger.command("get key") for _ in range(10))
    stats = client.stats()
    assert stats["xdp_tcp_takes"] > 20 and stats["xdp_tcp_moves"] > 0


def test_tls_and_ecn_stay_with_the_kernel(lab, authority):
    lab.start(*authority.server.server_options(), listen=f"notls:0.0.0.0,0.0.0.0:{PORT + 1}")
    lab.far.sysctl("net.ipv4.tcp_ecn", 1)
    exercise(lab.text(), 100)
    context = authority.context()
    context.check_hostname = False
    with lab.far, connect((lab.near.ipv4, PORT + 1), context) as secure:
        exercise(secure, 100)
    assert lab.stats()["takes"] == 0
    lab.far.sysctl("net.ipv4.tcp_ecn", 0)
    lab.taken()


@pytest.mark.parametrize("setting", ["tcp_timestamps", "tcp_sack", "tcp_window_scaling"])
def test_clients_without_an_option(lab, setting):
    lab.far.sysctl(f"net.ipv4.{setting}", 0)
    lab.start(faults="hand_back=30")
    exercise(lab.taken(), 300, sizes=(100,) * 20 + (3000, 200_000))
    assert lab.stats()["takes"] > 10


def test_a_small_segment_size(wired_lab):
    wired_lab.start(faults="hand_back=50")
    client = wired_lab.taken(options=[(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 200)])
    exercise(client, 100, sizes=(100,) * 10 + (1500, 3000))
    assert max(len(segment.data) for segment in wired_lab.wire.from_server) == 200 - 12


def test_the_segment_size_survives_a_hand_back(wired_lab):
    wired_lab.start()
    client = wired_lab.taken()
    exercise(client, 1, sizes=[100_000])
    lengths = [len(segment.data) for segment in wired_lab.wire.from_server]
    assert lengths.count(1448) > 50 and max(lengths) == 1448


@pytest.mark.parametrize("timestamps", [0, 1])
def test_a_socket_remembers_the_round_trip_time(lab, timestamps):
    lab.far.sysctl("net.ipv4.tcp_timestamps", timestamps)
    lab.near.sysctl("net.ipv4.tcp_no_metrics_save", 1)
    lab.start()
    client = lab.taken()
    client.send(b"set a 0 0 100000\r\n")
    lab.wait_for("returns_large", 1)
    report = lab.near.run(f"ss -tin dst {lab.far.ipv4}")
    assert int(re.search(r"rto:(\d+)", report)[1]) < 1000 and "unacked" not in report


def test_a_client_that_closes_its_window(lab):
    lab.start()
    client = lab.taken(options=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)])
    client.set("a", BYTES[:1000])
    for number in range(1, 60):
        client.send("get a\r\n")
        lab.wait_for("get_hits", number)
    assert lab.stats()["connections"] == 0
    assert all(client.read_items()["a"].value == BYTES[:1000] for _ in range(59))
    lab.calm(client)


@both_families
def test_a_half_close_still_gets_its_replies(lab, family):
    lab.start()
    client = lab.taken(family)
    client.send(encode("set a 0 0 1", "x") + encode("get a"))
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_until_closed() == b"STORED\r\nVALUE a 0 1\r\nx\r\nEND\r\n"
    assert lab.stats()["returns_closing"] == 1
    assert lab.kernel_counter(lab.far, "EstabResets") == 0


def test_quit_and_resets(lab):
    lab.start()
    client = lab.taken()
    client.send("mn\r\nquit\r\n")
    assert client.read_until_closed() == b"MN\r\n"
    client = lab.taken()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    lab.wait_for("curr_connections", 1)
    assert lab.stats()["returns_closing"] == 2


def test_an_idle_connection_goes_back_to_keepalives_and_is_taken_again(lab):
    """One client has vanished meanwhile, and only the kernel can find that out."""
    for name in "time", "intvl", "probes":
        lab.near.sysctl(f"net.ipv4.tcp_keepalive_{name}", 1)
    lab.start()
    lab.near.sysctl("net.ipv4.tcp_retries2", 1)
    staying = lab.taken()
    lab.taken("ipv6")
    lab.far.run(f"ip address del {lab.far.ipv6}/64 dev {lab.far.interface}")
    lab.wait_for("connections", 0)
    assert lab.stats()["returns_idle"] >= 1
    lab.wait_for("curr_connections", 2)
    exercise(lab.calm(staying), 10)


def test_idle_timeout_and_stats_conns_see_taken_connections(lab):
    lab.start("-o", "idle_timeout=2")
    client = lab.taken()
    assert "tcp:%s:%d" % client.socket.getsockname() in client.stats("conns").values()
    assert client.read_until_closed() == b""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_clients_learn_that_the_server_has_gone_and_the_next_one_starts(lab, number):
    server = lab.start(faults="hand_back=30")
    clients = [lab.taken() for _ in range(8)]
    for client in clients:
        exercise(client, 40)
    server.kill() if number == signal.SIGKILL else server.stop()
    for client in clients:
        if number == signal.SIGKILL:
            with pytest.raises((EOFError, ConnectionError)):
                client.command("mn")
        assert client.read_some() == b""
    lab.start()
    lab.taken()


@both_families
def test_a_stateful_firewall(lab, family, tmp_path):
    (tmp_path / "rules").write_text(f"""
        table inet guard {{
            chain input {{
                type filter hook input priority 0; policy drop;
                ct state invalid counter drop
                ct state established,related accept
                meta l4proto ipv6-icmp accept
                tcp dport {PORT} tcp flags syn accept
            }}
            chain output {{
                type filter hook output priority 0;
                ct state invalid counter drop
            }}
        }}""")
    lab.near.run(f"nft -f {tmp_path / 'rules'}")
    lab.near.sysctl("net.netfilter.nf_conntrack_tcp_loose", 0)
    lab.near.sysctl("net.netfilter.nf_conntrack_tcp_timeout_established", 100)
    lab.start()
    client = lab.text(family)
    for _ in range(3):
        exercise(lab.calm(client), 500, sizes=[5000])
        exercise(lab.calm(client), 1, sizes=[500_000])
    assert lab.stats()["returns_large"] > 0
    lab.calm(client)
    with lab.near:
        entries = Path("/proc/thread-self/net/nf_conntrack").read_text()
    assert int(re.search(r"(\d+) ESTABLISHED src=(192|2001)", entries)[1]) > 400_000
    assert re.findall(r"packets (\d+)", lab.near.run("nft list ruleset")) == ["0", "0"]


def test_nothing_is_taken_if_segments_could_not_be_given_to_the_kernel(lab):
    lab.near.run("nft add table ip guard")
    lab.near.run("nft add chain ip guard input { type filter hook input priority 0 ; }")
    lab.near.run(f"nft add rule ip guard input iif lo ip saddr {lab.far.ipv4} drop")
    server = lab.start()
    exercise(lab.text(), 200)
    assert lab.stats()["takes"] == 0 and "must accept on lo" in server.log


def test_checksums_that_are_left_to_an_offload_cost_only_time(lab):
    lab.far.run(f"ethtool -K {lab.far.interface} tx on")
    server = lab.start()
    for _ in range(40):
        exercise(lab.text(), 10)
    assert lab.stats()["takes"] == 0 and lab.stats()["xdp_dropped_checksum"] <= 15
    assert "tx off" in server.log


@pytest.mark.parametrize("port, kept", [(PORT, CAP_NET_ADMIN),
                                        (211, CAP_NET_ADMIN | CAP_NET_BIND_SERVICE)])
def test_the_privileges_that_are_kept(lab, port, kept):
    server = lab.start(port=port, stay_root=False)
    client = lab.taken()
    exercise(client, 2, sizes=[100_000, 1])
    for thread in Path(f"/proc/{server.pid}/task").iterdir():
        status = dict(line.split(":\t") for line in (thread / "status").read_text().splitlines())
        assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == kept
        assert int(status["CapAmb"], 16) == 0 and int(status["Uid"].split()[0]) != os.getuid()


def test_a_jumbo_mtu_is_refused(lab):
    lab.near.run(f"ip link set {lab.near.interface} mtu 3000")
    server = lab.launch()
    assert server.wait() != 0 and "--xdp-tcp takes at most 1778" in server.log


def test_values_come_from_the_flash_tier(lab, launcher):
    lab.start("-o", f"ext_path={launcher.directory()}/disk:16m")
    client, items = lab.text(), every_kind()
    store_on_disk(client, items)
    for key, value in items.items():
        assert bool(lab.calm(client).get(key) == value)
    assert lab.stats()["get_extstore"] == len(items)
