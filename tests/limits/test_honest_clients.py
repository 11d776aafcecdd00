"""Clients that ask nothing unreasonable are served in full. memcached is here to show that."""

import contextlib
import os
import selectors
import socket
import ssl
import time

import pytest

from datagram.veth import veth_pair
from harness.parallel import in_parallel, repeating
from harness.process import LOOPBACK
from harness.programs import installed
from harness.text import TextClient, encode
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import KIB, MIB, allow_many_files, fill, noise
from security.certificates import connect

MEGABYTE = noise(1000 * 1000)


@pytest.fixture(params=["ringcached", "memcached"])
def start(request, launcher):
    allow_many_files()
    if request.param == "ringcached":
        return launcher.ringcached
    program = os.environ.get("RINGCACHE_STOCK") or installed("memcached")
    return lambda *arguments, **options: launcher.memcached(program, *arguments, **options)


def test_appending_as_much_as_is_there(start):
    client = start("-I", "8m").text()
    client.set("a", MEGABYTE * 3)
    assert client.store("append", "a", MEGABYTE * 3) == "STORED"
    assert bool(client.get("a") == MEGABYTE * 6)


def test_many_appends_that_arrive_in_halves(start):
    server = start()
    value = MEGABYTE[:400_000]
    clients = [server.text() for _ in range(24)]
    for number, client in enumerate(clients):
        client.set(number, value)
    for number, client in enumerate(clients):
        client.send(f"append {number} 0 0 {len(value)}\r\n".encode() + value[:200_000])
    assert set(in_parallel(lambda client: client.command(value[200_000:]), clients)) == {"STORED"}
    assert all(client.get(number) == value * 2 for number, client in enumerate(clients))


def ask_whole_line(client, verb, keys, size):
    """Writes a get line of about this size before it reads, and returns how many keys it named."""
    rounds = size // sum(len(key) + 1 for key in keys)
    client.send(verb + b"".join(b" " + key for key in keys) * rounds + b"\r\n")
    return rounds * len(keys)


def count_values(client, value):
    """Returns how many came, and the line that ended them."""
    count = 0
    while (line := client.read_line()).startswith("VALUE "):
        assert client.read_block(len(value)) == value
        count += 1
    return count, line


BURST_THEN_DRIP = [500_000] + [10] * 60
LONG_KEYS = [b"%072d" % n for n in range(100)]


@pytest.mark.parametrize("verb, size", [(b"get", 16 * MIB), (b"gats 100", 10 * MIB)])
def test_a_long_get_line_that_is_written_before_any_reply_is_read(start, verb, size):
    server = start()
    client = server.text()
    fill(client, 65)
    client.set_many((key, MEGABYTE[:1000]) for key in LONG_KEYS)
    if verb != b"get" and "server_name" not in client.stats():
        pytest.skip("memcached takes long lines only from get and gets")
    asked = ask_whole_line(client, verb, LONG_KEYS, size)
    assert count_values(client, MEGABYTE[:1000]) == (asked, "END")


def test_several_long_lines_at_once_over_tls(start, authority):
    server = start(*authority.server.server_options())

    def ask(_):
        with connect(server.address, authority.context()) as client:
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
            client.set_many((key, MEGABYTE[:400]) for key in LONG_KEYS)
            asked = ask_whole_line(client, b"gets", LONG_KEYS, 5 * MIB)
            assert count_values(client, MEGABYTE[:400]) == (asked, "END")

    in_parallel(ask, range(5))


def test_a_line_past_the_limit_ends_in_an_error_and_the_connection_goes_on(client):
    client.set_many((key, MEGABYTE[:1000]) for key in LONG_KEYS)
    asked = ask_whole_line(client, b"get", LONG_KEYS, 64 * MIB)
    count, ending = count_values(client, MEGABYTE[:1000])
    assert count < asked and ending.startswith("SERVER_ERROR get line too long")
    assert client.get(LONG_KEYS[0]) == MEGABYTE[:1000]


def shake_hands_at_once(address, context, count, sockets):
    """Leaves the connections open in `sockets`, an ExitStack, once each has had an answer."""
    def converse(sock):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                sock.do_handshake()
                break
            yield
        sock.send(b"version\r\n")
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                assert sock.recv(100).startswith(b"VERSION ")
                return
            yield

    with selectors.DefaultSelector() as selector:
        for _ in range(count):
            sock = sockets.enter_context(context.wrap_socket(
                socket.create_connection(address, PATIENCE_SECONDS), server_hostname=LOOPBACK,
                do_handshake_on_connect=False))
            sock.setblocking(False)
            steps = converse(sock)
            if next(steps, "done") != "done":
                selector.register(sock, selectors.EVENT_READ, steps)
        while selector.get_map():
            ready = selector.select(PATIENCE_SECONDS)
            assert ready, f"{len(selector.get_map())} handshakes are stuck"
            for (sock, _, _, steps), _ in ready:
                if next(steps, "done") == "done":
                    selector.unregister(sock)


@pytest.mark.parametrize("count, options", [(900, ()), (3000, ("-c", 4096))])
def test_many_tls_handshakes_at_once(start, authority, count, options):
    server = start(*authority.server.server_options(), *options)
    with contextlib.ExitStack() as sockets:
        shake_hands_at_once(server.address, authority.context(), count, sockets)


def test_slow_readers_of_large_values_beside_a_writer(start):
    server = start()
    values = {f"k{n}": MEGABYTE[:150_000 + 1500 * n] for n in range(100)}
    writer = server.text()
    writer.set_many(values.items())
    readers = [server.connect() for _ in range(50)]
    reply = b"".join(encode(f"VALUE {key} 0 {len(value)}", value) for key, value in values.items())

    def read(sock):
        with sock:
            sock.sendall(encode("get " + " ".join(values)))
            rest, hurry_at = memoryview(reply + b"END\r\n"), time.monotonic() + 4
            while rest:
                slow = time.monotonic() < hurry_at
                data = sock.recv(10 * KIB if slow else MIB)
                assert data and data == rest[:len(data)].tobytes()
                rest = rest[len(data):]
                time.sleep(0.1 * slow)

    def overwrite():
        for key, value in values.items():
            writer.set(key, value)
        time.sleep(0.2)

    with repeating(overwrite):
        in_parallel(read, readers)


def test_uploads_that_share_a_slow_link(start, launcher):
    near, far = veth_pair(launcher)
    far.run(f"tc qdisc add dev {far.interface} root tbf rate 100mbit burst 32k latency 50ms")
    with near:
        server = start("-l", near.ipv4, address=(near.ipv4, 11211))
    with far:
        clients = [server.text() for _ in range(50)]
    in_parallel(lambda n: clients[n].set(n, MEGABYTE[:500_000]), range(len(clients)))


@pytest.mark.parametrize("count, first_steps, secure", [
    (30, [15_000] * 20, False), (40, BURST_THEN_DRIP, False), (40, BURST_THEN_DRIP, True)])
def test_a_fast_writer_does_not_wait_for_slow_ones(start, launcher, authority, count, first_steps,
                                                   secure):
    """The slow ones finish only after it has."""
    plain, tls = ((LOOPBACK, launcher.free_port()) for _ in range(2))
    server = start(*authority.server.server_options(), "-l", "notls:%s:%d,%s:%d" % (*plain, *tls),
                   address=plain) if secure else start()
    slow = [server.connect() for _ in range(count)]
    sent = dict.fromkeys(slow, 0)
    for number, sock in enumerate(slow):
        sock.sendall(f"set slow{number} 0 0 {len(MEGABYTE)}\r\n".encode())
        sock.setblocking(False)

    def trickle(step):
        for sock in slow:
            with contextlib.suppress(BlockingIOError):
                sent[sock] += sock.send(MEGABYTE[sent[sock]:sent[sock] + step])
        time.sleep(0.05)

    for step in first_steps:
        trickle(step)
    with repeating(lambda: trickle(10)):
        fast = connect(tls, authority.context()) if secure else server.text()
        launcher.enter_context(fast)
        for _ in range(100):
            fast.set("fast", MEGABYTE)

    def finish(sock):
        sock.settimeout(PATIENCE_SECONDS)
        with TextClient(sock) as client:
            return client.command(MEGABYTE[sent[sock]:])

    assert set(in_parallel(finish, slow)) == {"STORED"}


def test_a_huge_value_gets_its_turn_among_busy_writers(start):
    server = start("-m", 128, "-I", "16m")
    client, huge = server.text(), (MEGABYTE * 17)[:16 * MIB - 100 * KIB]

    def keep_writing(number):
        writer = server.text()
        return repeating(lambda: writer.set(number, MEGABYTE[:200_000]))

    with contextlib.ExitStack() as writers:
        for number in range(24):
            writers.enter_context(keep_writing(number))
        wait_until(lambda: client.stats()["cmd_set"] > 200, "the writers are busy")
        client.set("huge", huge)
    assert bool(client.get("huge") == huge)


def test_idle_watchers_cost_others_nothing(start):
    server = start("-t", 2, "-o", "watcher_logbuf_size=4096")
    for _ in range(4):
        assert server.text().command("watch evictions") == "OK"
    client = server.text()
    client.send("set a 0 0 5\r\nab")
    time.sleep(0.3)  # so that the halves arrive apart
    assert client.command("cde") == "STORED"
