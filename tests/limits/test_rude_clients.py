"""Whatever clients do, RSS stays within its bound and the others are served."""

import signal

import pytest

from harness.server import BACKEND
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import (KIB, MIB, Crowd, allow_many_files, endless, fill, noise, rss_bound,
                          shed_count, wait_for_stat)
from security.certificates import client_hello, connect, is_served

MEGABYTE = noise(1000 * 1000)
# Before Linux 6.17 a multishot receive cannot be limited.
KERNELS = [None] if BACKEND == "epoll" else [None, "old_kernel"]


def check_service(client, large=MEGABYTE):
    for n in range(20):
        client.set("small", n)
        assert client.get("small") == b"%d" % n
    client.set("large", large)
    assert client.get("large") == large


@pytest.mark.parametrize("faults", KERNELS)
def test_900_rude_clients(full_server, faults):
    server, client = full_server(128, faults)
    client.set("wanted", MEGABYTE)
    items_before = client.stats()["curr_items"]
    with Crowd(server) as crowd:
        for n in range(300):
            crowd.join([b"get" + b" wanted" * 90 + b"\r\n"])
            crowd.join(endless(b"get ", b"k" * 200 + b" " if n % 2 else b"k" * 8 * KIB))
            crowd.join([b"set stalled%d 0 0 1000000\r\n" % n, MEGABYTE[:900 * 1000]])
        with crowd.pushing():
            wait_until(lambda: client.stats()["uploads_delayed"] > 200, "the uploads have queued")
            check_service(client)
            assert client.stats()["curr_items"] > 0.7 * items_before


def test_the_charts_connection_limit_and_many_workers_keep_the_bound(start_server):
    for options in ("-c", 16384), ("-t", 16):
        server = start_server("-m", 128, *options)
        client = server.text()
        fill(client, 129)
        with Crowd(server) as crowd:
            for n in range(900):
                crowd.join([b"get" + b" key" * 15000])
            crowd.push_until_stuck()
            check_service(client)
        assert server.peak_rss() < rss_bound(128)


def test_workers_that_the_memory_cannot_carry_are_not_started(start_server):
    server = start_server("-m", 64, "-t", 64)
    threads = server.text().stats()["threads"]
    needed = server.wait_for_log(rf"lowering -t to {threads} .* 64 workers need -m (\d+)")[1]
    assert 8 <= threads < 64
    assert start_server("-m", needed, "-t", 64).text().stats()["threads"] == 64


def test_a_value_that_is_only_announced_takes_no_memory(full_server):
    server, client = full_server(64)
    with Crowd(server) as crowd:
        for n in range(200):
            crowd.join([b"set announced%d 0 0 1000000\r\nfirst bytes" % n])
        crowd.push()
        wait_until(lambda: list(client.stats("conns").values()).count("conn_nread") == 200,
                   "all have begun")
        assert client.stats()["memory_uploads"] < 4 * MIB
        assert client.stats()["uploads_delayed"] == 0


def test_uploads_that_wait_are_dropped_when_their_clients_leave(full_server):
    server, client = full_server(16)
    with Crowd(server) as holders:
        for n in range(6):
            holders.join([b"set stalled%d 0 0 1000000\r\n" % n + MEGABYTE[:300_000]])
        holders.enter_context(holders.pushing())
        wait_until(lambda: client.stats()["uploads_delayed"] > 0, "the quota is taken")
        with server.connect() as leaving:
            leaving.sendall(b"set leaving 0 0 1000000\r\n" + MEGABYTE[:70_000])
            wait_for_stat(client, "curr_connections", 8)
        wait_for_stat(client, "curr_connections", 7)
        assert shed_count(client) == 0


def test_stalled_tls_clients_keep_the_bound_and_others_are_served(start_server, authority):
    allow_many_files()
    server = start_server("-m", 32, "-t", 2, *authority.server.server_options())
    with connect(server.address, authority.context()) as client, Crowd(server) as crowd:
        fill(client, 33)
        items_before = client.stats()["curr_items"]
        for n in range(900):
            crowd.join([client_hello(authority.context())])
        crowd.push_until_stuck()
        wait_until(lambda: client.stats()["connections_delayed"] > 0, "handshakes are waiting")
        wait_until(crowd.is_heard, "the next client comes after the crowd, not in it")
        check_service(client)
        with server.connect() as honest:
            honest.sendall(client_hello(authority.context()))
            for n in range(4):
                crowd.join([client_hello(authority.context())])
            crowd.push_until_stuck()
            assert honest.recv(1)
        assert is_served(server.address, authority.context()) and shed_count(client) == 0
        assert client.stats()["curr_items"] > 0.55 * items_before
    assert server.peak_rss() < rss_bound(32)


RUDENESS = {
    "unread 1 KB values": lambda n: [b"get 1000\r\n" * 20000],
    "unread 15 KB values": lambda n: [b"get 15000\r\n" * 20000],
    "unread stats": lambda n: [b"stats\r\n" * 20000],
    "unread dumps": lambda n: [b"lru_crawler metadump all\r\nstats cachedump 12 0\r\n" * 50],
    "unread reports": lambda n: [b"stats conns\r\nstats prefixes\r\n" * 50],
    "unread long lines": lambda n: [b"get" + b" 15000" * 20000],
    "unfinished 60 KB lines": lambda n: [b"get" + b" key" * 15000],
    "unfinished 15 KB values": lambda n: [b"set k%d 0 0 15000\r\n" % n + MEGABYTE[:14000]],
}


@pytest.mark.parametrize("rudeness", RUDENESS)
def test_a_thousand_clients_of_one_kind(full_server, rudeness):
    server, client = full_server(16)
    for size in 1000, 15000, 500_000:
        client.set(size, noise(size))
    items_before = client.stats()["curr_items"]
    with Crowd(server) as crowd:
        for n in range(1000):
            crowd.join(RUDENESS[rudeness](n))
        crowd.push_until_stuck()
        check_service(client, MEGABYTE[:100_000])
        wait_until(lambda: client.stats()["buffer_bytes"] > 500 * KIB or shed_count(client) > 0,
                   "the crowd is a burden")
        # A quarter of -m may be lent, and 1.5 MiB to each worker for the allocator's slack.
        # Values that arrive meanwhile take their share before such a loan is repaid.
        kept = 0.35 if rudeness == "unfinished 15 KB values" else 0.5
        assert client.stats()["curr_items"] > kept * items_before
    wait_for_stat(client, "curr_connections", 1)
    assert client.stats()["memory_uploads"] == 0


@pytest.mark.parametrize("rudeness", ["unread 15 KB values", "unread stats", "unread dumps"])
def test_a_thousand_clients_that_have_gone_when_they_are_served(full_server, rudeness):
    server, client = full_server(16)
    client.set(15000, noise(15000))
    with Crowd(server) as crowd:
        for n in range(1000):
            crowd.join([RUDENESS[rudeness](n)[0][:2000]])
        wait_for_stat(client, "curr_connections", 1001)
        server.send_signal(signal.SIGSTOP)
        crowd.push()
    server.send_signal(signal.SIGCONT)
    wait_for_stat(client, "curr_connections", 1)


@pytest.mark.parametrize("rudeness", ["unread 1 KB values", "unread dumps"])
def test_sockets_that_take_less_than_they_have_room_for(full_server, rudeness):
    server, client = full_server(16, "false_room")
    client.set(1000, noise(1000))
    with Crowd(server) as crowd:
        for n in range(1000):
            crowd.join(RUDENESS[rudeness](n))
        crowd.push_until_stuck()
        wait_until(lambda: client.stats()["buffer_bytes"] > 2 * MIB, "replies have backed up")
        for _ in range(20):
            check_service(client, b"x")


@pytest.mark.parametrize("megabytes", [2, 64])
def test_every_kind_at_once(full_server, megabytes):
    server, client = full_server(megabytes)
    for size in 1000, 15000, 500_000:
        client.set(size, noise(size))
    # The crowd fills the least -m several times over, and each time is shed after its grace.
    client.socket.settimeout(3 * PATIENCE_SECONDS)
    kinds = list(RUDENESS.values())
    kinds.append(lambda n: [b"set k%d 0 0 100000\r\n" % n + MEGABYTE[:90000]])
    with Crowd(server) as crowd:
        for n in range(1000):
            crowd.join(kinds[n % len(kinds)](n))
        with crowd.pushing():
            check_service(client, MEGABYTE[:100_000])
            fill(client, 2, prefix="more")


def test_replaced_values_cannot_be_pinned_for_long(full_server):
    """Each client holds on to another version of the value: half of the cache in all."""
    server, client = full_server(16)
    items_before = client.stats()["curr_items"]
    with Crowd(server) as crowd:
        for n in range(8):
            client.set("pinned", MEGABYTE)
            hits = client.stats()["get_hits"]
            crowd.join([b"get pinned\r\n"])
            crowd.push()
            wait_for_stat(client, "get_hits", hits + 1)
        check_service(client)
        assert shed_count(client) == client.stats()["shed_not_reading"] > 0
        assert client.stats()["curr_items"] > 0.6 * items_before
