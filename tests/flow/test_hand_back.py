"""A connection goes back to the kernel at awkward moments, and its client is still served."""

import socket

import pytest

from harness.text import encode
from harness.waiting import wait_until
from limits.crowd import noise

pytestmark = pytest.mark.sanitize

VALUE = noise(50_000)
IP_MTU_DISCOVER, IP_PMTUDISC_DONT = 10, 0


def change_route(lab, verb, extra=""):
    lab.near.run(f"ip route {verb} 192.0.2.0/24 dev {lab.near.interface} {extra}")


def test_more_is_in_flight_than_the_socket_would_have_sent(lab):
    change_route(lab, "replace", "initcwnd 1")
    lab.start()
    client = lab.text()
    client.set("fits", VALUE[:13_000])
    client.set("large", VALUE)
    lab.calm(client)
    # The server then hears no acknowledgement, and the client has all that is in flight.
    lab.far.run("nft add table ip mute")
    lab.far.run("nft add chain ip mute output { type filter hook output priority 0 ; }")
    lab.far.run("nft add rule ip mute output ip length 52 drop")
    assert client.get("fits") == VALUE[:13_000]
    lab.wait_for("returns_late_ack", 1)
    lab.far.run("nft delete table ip mute")
    assert client.get("large") == VALUE


def test_requests_that_cross_a_hand_back_are_not_discarded(lab):
    lab.start()
    client = lab.text()
    client.set("large", VALUE)
    for turn in range(100):
        lab.calm(client)
        for line in ["mn", "mn", "get large", *["mn"] * (1 + turn % 8)]:
            client.send(encode(line))
        assert [client.read_line(), client.read_line()] == ["MN", "MN"]
        assert client.read_items()["large"].value == VALUE
        assert client.read(4 * (1 + turn % 8)) == b"MN\r\n" * (1 + turn % 8)
    assert lab.stats()["returns_large"] == 100
    assert lab.kernel_counter(lab.near, "TCPChallengeACK") == 0


def test_it_waits_for_a_route(lab):
    server = lab.start()
    client = lab.text()
    client.set("large", VALUE)
    lab.calm(client)
    change_route(lab, "del")
    client.send(b"get large\r\n")
    wait_until(lambda: "unreachable" in server.log, "it has tried")
    assert lab.stats()["connections"] == 1
    change_route(lab, "add")
    assert client.read_items()["large"].value == VALUE


def test_a_connection_that_closes_without_a_route_tells_its_client(lab):
    lab.start()
    client = lab.taken()
    change_route(lab, "del")
    client.send(b"quit\r\n")
    with pytest.raises(ConnectionResetError):
        client.socket.recv(1)
    lab.wait_for("curr_connections", 1)


def test_segments_that_come_in_fragments(lab):
    lab.start()
    client = lab.taken(options=[(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT)])
    # Netfilter's change of a mark routes the packet again, after TCP has chosen its size.
    lab.far.run(f"ip route add default dev {lab.far.interface} mtu lock 600 table 7")
    lab.far.run("ip rule add fwmark 7 table 7")
    lab.far.run("nft add table ip narrow")
    lab.far.run("nft add chain ip narrow output { type route hook output priority 0 ; }")
    lab.far.run("nft add rule ip narrow output meta mark set 7")
    client.set("key", VALUE[:1200])
    assert client.get("key") == VALUE[:1200]
    assert lab.stats()["returns_other_path"] == 1
