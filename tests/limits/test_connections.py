"""What connections cost, and what happens when there are too many."""

import contextlib
import resource
import socket
from pathlib import Path

import pytest

from harness.text import TextClient
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import KIB, allow_many_files, wait_for_stat

IDLE_CONNECTIONS = 15_000


def cpu_ticks(server):
    fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def test_an_idle_connection_costs_under_1_kib(start_server, record_property):
    if allow_many_files() < IDLE_CONNECTIONS + 1000:
        pytest.skip("the hard limit on open files is too low for 15,000 connections")
    server = start_server("-c", IDLE_CONNECTIONS + 1, "-t", 2)
    client = server.text()
    client.set("a", "x")
    client.stats()
    before = server.rss()
    with contextlib.ExitStack() as sockets:
        for number in range(IDLE_CONNECTIONS // 100):
            # From one address, the search for a free port would get slow.
            source = (f"127.0.1.{number + 1}", 0)
            batch = [sockets.enter_context(socket.create_connection(
                server.address, PATIENCE_SECONDS, source)) for _ in range(100)]
            for sock in batch:
                sock.sendall(b"mg a v\r\n")
            assert all(sock.recv(100) == b"VA 1\r\nx\r\n" for sock in batch)
        wait_for_stat(client, "curr_connections", IDLE_CONNECTIONS + 1)
        each = (server.rss() - before) / IDLE_CONNECTIONS
        server.stop()  # first, so that no client's port lingers in TIME_WAIT
    record_property("bytes_each", round(each))
    assert each < KIB


def test_past_the_connection_limit_clients_are_refused(start_server):
    server = start_server("-c", 40, "-t", 2)
    clients = [server.text() for _ in range(40)]
    wait_for_stat(clients[0], "curr_connections", 40)
    assert server.text().read_until_closed() == b"ERROR Too many open connections\r\n"
    assert clients[0].stats()["rejected_connections"] == 1
    assert server.text().read_until_closed()
    assert server.log.count("refusing connections") == 1
    clients.pop().close()
    wait_for_stat(clients[0], "curr_connections", 39)
    assert server.text().command("mn") == "MN"


def test_at_the_file_limit_clients_wait_and_the_server_does_not_spin(server, client):
    client.set("a", "x")
    few = server.open_descriptors() + 5
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (few, few))
    clients = [TextClient(server.connect()) for _ in range(20)]
    wait_for_stat(client, "accepting_conns", 0)

    # A spinning acceptor would use a hundred ticks in each second of its pause.
    ticks, paused = cpu_ticks(server), client.stats()["time_in_listen_disabled_us"]
    wait_until(lambda: client.stats()["time_in_listen_disabled_us"] > paused + 1_000_000,
               "the acceptor has rested for a second")
    assert cpu_ticks(server) - ticks < 30

    for waiting in clients:
        with waiting:
            assert waiting.get("a") == b"x"
    wait_for_stat(client, "accepting_conns", 1)
    assert client.stats()["listen_disabled_num"] > 0
