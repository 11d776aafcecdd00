"""memcached's UDP protocol over the kernel's sockets."""

import socket

import pytest

from datagram.udp_client import Datagram, UdpClient
from datagram.udp_requests import FIT, REQUESTS, pattern, set_request
from harness.binary import HEADER as BINARY_HEADER
from harness.binary import Opcode, Packet, Status
from harness.process import LOOPBACK
from harness.waiting import wait_until

pytestmark = pytest.mark.sanitize

TOO_LARGE = b"SERVER_ERROR reply too large for UDP, use TCP\r\n"


@pytest.fixture
def start_udp(launcher):
    def start(*arguments, port=None, **options):
        port = port or launcher.free_port()
        return launcher.ringcached("-U", port, *arguments, port=port, **options)
    return start


@pytest.fixture(params=["lend", "strict"])
def server(request, start_udp):
    return start_udp("-t", 3, f"--ownership={request.param}")


@pytest.fixture
def udp(server):
    with UdpClient(server.address) as client:
        yield client


def test_udp_is_off_by_default(start_server):
    server = start_server()
    assert not [name for name in server.text().stats() if name.startswith(("udp_", "xdp_"))]
    with UdpClient(server.address) as udp, pytest.raises(ConnectionRefusedError):
        udp.call(b"version\r\n")


def test_replies_are_split_at_1400_bytes(udp, client):
    for size, total in ((FIT, 1), (FIT + 1, 2), (60_000, 44)):
        assert udp.call(set_request("fit", size)) == b"STORED\r\n"
        assert client.get("fit") == pattern(size)
        expected = b"VALUE fit 0 %d\r\n%s\r\nEND\r\n" % (size, pattern(size))
        assert udp.call(b"get fit\r\n") == expected
        assert len(udp.datagrams_for(b"get fit\r\n")) == total


def test_each_key_and_command_gets_a_message_of_its_own(udp, client):
    client.set("a", "x")
    udp.send(b"get a missing a\r\nset b 0 0 1 noreply\r\ny\r\ndelete b\r\n")
    assert [udp.read_message() for _ in range(3)] == [
        b"VALUE a 0 1\r\nx\r\n", b"VALUE a 0 1\r\nx\r\nEND\r\n", b"DELETED\r\n"]


def test_datagrams_equal_stocks(udp, launcher, stock_program):
    def without_cas(datagram):
        payload = datagram.payload
        binary_start = datagram.sequence == 0 and payload.startswith(b"\x81")
        return datagram._replace(payload=payload[:16] + payload[24:]) if binary_start else datagram

    port = launcher.free_port()
    launcher.memcached(stock_program, "-t", 1, "-U", port)
    with UdpClient((LOOPBACK, port)) as stock:
        for request in REQUESTS:
            # Where the first key of several is a miss, stock sends an empty datagram, "0 of 0".
            expected = [without_cas(part) for part in stock.datagrams_for(request) if part.total]
            assert list(map(without_cas, udp.datagrams_for(request))) == expected, request[:80]


def test_bad_datagrams_are_counted_and_leave_no_trace(udp, client):
    store = b"set a 0 0 1\r\nx\r\n"
    bad = [b"", b"short", *(datagram.encode() for datagram in (
        Datagram(1, 0, 1, b""),
        Datagram(1, 0, 2, store),
        Datagram(1, 0, 0, store),
        Datagram(1, 0, 1, b"get a"),
        Datagram(1, 0, 1, store[:-3]),
        Datagram(1, 0, 1, b"set a 0 0 100000\r\nx"),
        Datagram(1, 0, 1, Packet(Opcode.GET, "a").encode()[:-1]),
    ))]
    for data in bad:
        udp.socket.send(data)
        assert udp.call(b"get a\r\n") == b"END\r\n"
    assert client.stats()["udp_dropped_malformed"] == len(bad)


def test_sequence_and_reserved_field_are_ignored(udp):
    udp.socket.send(Datagram(0xFFFE, 5, 1, b"mn\r\n", reserved=9).encode())
    assert udp.receive() == Datagram(0xFFFE, 0, 1, b"MN\r\n")


def test_quit_ends_only_its_own_datagram(udp):
    udp.send(b"quit\r\nset a 0 0 1\r\nx\r\n")
    assert udp.call(b"get a\r\n") == b"END\r\n"


def test_stats_come_as_one_message(udp):
    reply = udp.call(b"stats\r\n")
    assert reply.startswith(b"STAT pid ") and reply.endswith(b"\r\nEND\r\n")
    assert b"STAT udp_datagrams_received 1\r\n" in reply


def test_an_endless_command_is_refused(udp):
    assert b"ERROR" in udp.call(b"watch\r\n")
    assert udp.call(b"mn\r\n") == b"MN\r\n"


def test_a_value_too_large_for_udp_gets_an_error(start_udp):
    server = start_udp("-I", "4m")
    client = server.text()
    client.set("big", bytes(3 << 20))
    with UdpClient(server.address) as udp:
        assert udp.call(b"get big\r\ndelete big\r\n") == TOO_LARGE
        reply = BINARY_HEADER.unpack_from(udp.call(Packet(Opcode.GET, "big", opaque=7).encode()))
        assert (reply[1], reply[5], reply[7]) == (Opcode.GET, Status.TOO_LARGE, 7)
    assert client.stats()["udp_replies_too_large"] == 2
    assert client.get("big") == bytes(3 << 20)


def test_one_datagram_buys_at_most_2_mib(udp, client):
    client.set("a", bytes(100_000))
    udp.send(b"get" + b" a" * 1000 + b"\r\n")
    wait_until(lambda: client.stats()["udp_replies_too_large"], "the reply is cut off")
    assert 20 * 72 <= client.stats()["udp_datagrams_sent"] <= 20 * 72 + 1


def test_a_long_listing_gets_an_error_and_not_a_part(udp, client):
    client.set_many((f"key-{number}", "x") for number in range(20_000))
    assert b"ERROR" in udp.call(b"lru_crawler metadump all\r\n")[:20]


def test_writes_that_wait_for_their_owner_keep_their_order(start_udp):
    server = start_udp("-t", 3, "--ownership=strict")
    keys = [f"key-{number}" for number in range(40)]
    with UdpClient(server.address) as udp:
        udp.send("".join(f"set {key} 0 0 1\r\n1\r\nincr {key} {len(key)}\r\n" for key in keys))
        for key in keys:
            assert udp.read_message() == b"STORED\r\n"
            assert udp.read_message() == b"%d\r\n" % (1 + len(key))
    stats = server.text().stats()
    assert stats["writes_forwarded"] > 0 and stats["udp_requests_parked"] == 1


def test_a_flood_of_long_requests_is_shed_in_bounded_memory(start_udp):
    server = start_udp("-t", 1)
    client = server.text()
    misses = b"get" + b" k" * 30_000 + b"\r\n"
    with UdpClient(server.address) as udp:
        def overloaded():
            for _ in range(50):
                udp.send(misses)
            return client.stats()["udp_dropped_overload"]

        wait_until(overloaded, "parking is full")
    # The server now stops with requests still parked, which the sanitizers watch.
    assert client.command("mn") == "MN"


def test_failed_allocations_cost_only_their_own_requests(start_udp):
    server = start_udp("-t", 3, "--ownership=strict", env={"RINGCACHE_FAULTS": "allocation=4"})

    def some_dropped_and_some_stored():
        udp.send(b"".join(set_request(f"key-{number}", 10) for number in range(3)))
        try:
            with server.text() as client:
                stats = client.stats()
        except (ConnectionError, EOFError, AssertionError):
            return False
        return stats["udp_dropped_overload"] >= 10 and stats["cmd_set"] >= 10

    with UdpClient(server.address) as udp:
        wait_until(some_dropped_and_some_stored, "requests have both failed and succeeded")


def test_many_clients_are_served_through_a_socket_for_each_worker(server, client, launcher):
    clients = [launcher.enter_context(UdpClient(server.address)) for _ in range(48)]
    for number, udp in enumerate(clients):
        udp.send(set_request(f"key-{number}", number))
    assert {udp.read_message() for udp in clients} == {b"STORED\r\n"}
    assert all(client.get(f"key-{number}") == pattern(number) for number in range(48))
    with open(f"/proc/{server.pid}/net/udp") as table:
        assert table.read().count(f": 0100007F:{server.port:04X} ") == 3


def test_ipv6(start_udp):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError as error:
        pytest.skip(f"no IPv6 loopback: {error}")
    with UdpClient(("::1", start_udp("-t", 2).port)) as udp:
        assert udp.call(b"mn\r\n") == b"MN\r\n"


def test_the_binding_protocol_applies(start_udp):
    with UdpClient(start_udp("-B", "binary").address) as udp:
        udp.send(b"set a 0 0 10\r\n0123456789\r\n")
        miss = udp.call(Packet(Opcode.GET, "a").encode())
        assert BINARY_HEADER.unpack_from(miss)[5] == Status.NOT_FOUND


def test_a_second_server_cannot_share_the_port(start_udp, launcher):
    first = start_udp("-t", 2)
    second = launcher.ringcached("-t", 2, "-U", first.port, wait=False)
    assert second.wait() != 0
    assert f":{first.port}: Address already in use" in second.log


def test_restart_at_once_after_sigkill(start_udp):
    port = None
    for _ in range(3):
        server = start_udp("-t", 2, port=port)
        port = server.port
        with UdpClient(server.address) as udp:
            assert udp.call(b"mn\r\n") == b"MN\r\n"
        server.kill()


def test_udp_cannot_get_around_a_login(start_udp, tmp_path):
    users = tmp_path / "users"
    users.write_text("user:secret\n")
    for login in (("-Y", users), ("-S",)):
        server = start_udp(*login, wait=False)
        assert server.wait() != 0 and "UDP has no login" in server.log
