"""Clients that keep moving finish, however many they are. Those that stop are timed out."""

import selectors
import signal
import time

import pytest

from harness.text import encode
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import KIB, Crowd, narrow_socket, noise, shed_count, wait_for_stat

MEGABYTE = noise(1000 * 1000)


def exchange_all(server, exchanges, piece=64 * KIB, pause=0):
    """Has a client for each (request, reply). They move by `piece` bytes, with a pause between."""
    with selectors.DefaultSelector() as selector:
        for request, reply in exchanges:
            sock = narrow_socket(server.address)
            sock.setblocking(False)
            events = selectors.EVENT_READ | selectors.EVENT_WRITE
            selector.register(sock, events, [memoryview(request), memoryview(reply)])
        while selector.get_map():
            ready = selector.select(PATIENCE_SECONDS)
            assert ready, f"{len(selector.get_map())} clients are stuck"
            for (sock, _, _, left), events in ready:
                if events & selectors.EVENT_WRITE:
                    left[0] = left[0][sock.send(left[0][:piece]):]
                    if not left[0]:
                        selector.modify(sock, selectors.EVENT_READ, left)
                if events & selectors.EVENT_READ:
                    data = sock.recv(piece)
                    assert data and data == left[1][:len(data)].tobytes(), data[:100]
                    left[1] = left[1][len(data):]
                    if not left[1]:
                        selector.unregister(sock)
                        sock.close()
            time.sleep(pause)


def write(key, value):
    return encode(f"set {key} 0 0 {len(value)}", value), b"STORED\r\n"


def read(key, value, times=1):
    reply = encode(f"VALUE {key} 0 {len(value)}", value) + b"END\r\n"
    return encode(f"get {key}") * times, reply * times


@pytest.mark.parametrize("size", [3000, 15000, 100_000])
def test_a_thousand_writers_at_once_all_finish(full_server, size):
    server, client = full_server(16)
    exchange_all(server, [write(f"k{n}", MEGABYTE[:size]) for n in range(1000)],
                 piece=size // 2)
    assert shed_count(client) == 0


@pytest.mark.sanitize
def test_a_reply_that_backs_up_keeps_the_values_that_it_found(start_server):
    """Values of a few KiB are sent from the cache's own memory, which each overwrite reuses."""
    server = start_server("-m", 8)
    versions = [noise(6000, seed) for seed in range(600)]
    pairs = [pair for value in versions for pair in (write("k", value), read("k", value, 3))]
    exchange_all(server, [[b"".join(side) for side in zip(*pairs)]])


def test_a_thousand_whole_writes_in_one_turn_keep_the_bound(full_server):
    server, client = full_server(16)
    sockets = [narrow_socket(server.address) for _ in range(1000)]
    wait_for_stat(client, "curr_connections", 1001)
    server.send_signal(signal.SIGSTOP)
    for number, sock in enumerate(sockets):
        sock.sendall(write(f"k{number}", MEGABYTE[:15000])[0])
    server.send_signal(signal.SIGCONT)
    for sock in sockets:
        with sock:
            assert sock.recv(100) == b"STORED\r\n"


@pytest.mark.parametrize("size", [1000, 15000])
def test_a_thousand_deep_pipelines_all_finish(full_server, size):
    server, client = full_server(16)
    key = "k" * 200
    client.set(key, MEGABYTE[:size])
    exchange_all(server, [read(key, MEGABYTE[:size], 150_000 // size)] * 1000)
    assert shed_count(client) == 0


def test_slow_clients_finish_while_stalled_ones_are_shed(full_server):
    server, client = full_server(64)
    value = MEGABYTE[:300 * 1000]
    client.set("large", value)
    client.set("small", value[:10_000])
    with Crowd(server) as crowd:
        for n in range(150):
            crowd.join([b"get small\r\n" * 10000])
            crowd.join([b"get" + b" key" * 15000])
        for n in range(30):
            crowd.join([b"set stalled%d 0 0 1000000\r\n" % n, MEGABYTE[:500_000]])
        crowd.push_until_stuck()
        slow = [read("large", value), read("small", value[:10_000], 30), write("new", value)]
        exchange_all(server, slow, piece=3 * KIB, pause=0.02)
        wait_until(lambda: shed_count(client) > 0, "those in the way are shed")
    assert client.get("new") == value


STALLS = {
    "shed_not_reading": b"get large\r\n" * 20,
    "shed_stalled_request": b"get a b",
    "shed_stalled_upload": b"set a 0 0 100000\r\nabc",
}


def test_stall_timeout_closes_each_kind_of_stall_and_spares_the_idle(start_server):
    server = start_server("-o", "stall_timeout=1")
    client, idle = server.text(), server.text()
    client.set("large", MEGABYTE)
    with Crowd(server) as crowd:
        for request in STALLS.values():
            crowd.join([request])
        crowd.push()
        for reason in STALLS:
            wait_for_stat(client, reason, 1)
        wait_for_stat(client, "curr_connections", 2)
    assert client.stats()["memory_uploads"] == 0
    assert idle.get("a") is None


def test_a_byte_now_and_then_is_progress_even_while_others_wait(full_server):
    server, client = full_server(64)
    trickling = server.text()
    trickling.send(b"set a 0 0 1000000\r\n" + MEGABYTE[:500_000])
    sent = 500_000
    with Crowd(server) as crowd:
        for n in range(40):
            crowd.join([b"set stalled%d 0 0 1000000\r\n" % n, MEGABYTE[:500_000]])
        crowd.push_until_stuck()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while shed_count(client) == 0:
            assert time.monotonic() < deadline, "the stalled ones were never shed"
            time.sleep(2)
            trickling.send(MEGABYTE[sent:sent + 1])
            sent += 1
        assert trickling.command(MEGABYTE[sent:]) == "STORED"


def test_idle_timeout_closes_only_the_idle(start_server):
    server = start_server("-o", "idle_timeout=2")
    idle, busy = server.text(), server.text()
    wait_for_stat(busy, "idle_kicks", 1)
    assert idle.read_until_closed() == b""
    assert busy.stats()["curr_connections"] == 1
