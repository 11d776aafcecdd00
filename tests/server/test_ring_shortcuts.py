"""Quiet sends, registered sockets and joined buffers save work, and change no byte."""

import socket

import pytest

from harness.server import BACKEND
from harness.text import TextClient, encode
from limits.crowd import narrow_socket, noise, wait_for_stat

pytestmark = [pytest.mark.skipif(BACKEND == "epoll", reason="this run is for epoll"),
              pytest.mark.sanitize]


def test_a_reply_posts_no_completion(start_server):
    client = start_server("-t", 1).text()
    before = client.stats()["ring_completions"]
    for _ in range(2000):
        assert client.get("key") is None
    assert client.stats()["ring_completions"] - before < 3000


@pytest.mark.parametrize("faults", ["", "tiny_ring"])
def test_single_replies_that_fill_the_socket_all_arrive(start_server, faults):
    server = start_server("-t", 1, env={"RINGCACHE_FAULTS": faults})
    pacer = server.text()
    value = noise(7000)
    pacer.set("key", value)
    readers = [TextClient(narrow_socket(server.address)) for _ in range(4)]
    for reader in readers:
        reader.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # More than Linux lets a socket buffer, in requests that are served one at a time.
    for _ in range(700):
        for reader in readers:
            reader.send(b"get key\r\n")
        pacer.command("version")
    for reader in readers:
        for _ in range(700):
            assert reader.read_items()["key"].value == value


@pytest.mark.parametrize("faults", ["", "old_kernel"])
def test_a_busy_connection_closes_beside_older_ones(start_server, faults):
    server = start_server("-t", 1, env={"RINGCACHE_FAULTS": faults})
    older = server.text()
    for turn in range(3):  # each gets the descriptor of the one before
        with server.text() as client:
            for _ in range(50):
                client.set("key", turn)
                assert older.get("key") == b"%d" % turn
            client.send(b"quit\r\n")
            assert client.read_until_closed() == b""
        wait_for_stat(older, "curr_connections", 1)


def test_inputs_of_many_buffers_stay_apart(start_server):
    server = start_server("-t", 1)
    clients = [server.text() for _ in range(40)]
    for size in 8192 - 20, 8192, 3 * 8192 + 1, 70_000:
        values = noise(size + len(clients))
        for index, client in enumerate(clients):
            client.send(encode(f"set {index} 0 0 {size}", values[index:index + size])
                        + encode(f"get {index}"))
        for index, client in enumerate(clients):
            assert client.read_line() == "STORED"
            assert client.read_items()[str(index)].value == values[index:index + size]
