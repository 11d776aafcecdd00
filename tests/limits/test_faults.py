"""Under injected faults nothing crashes, hangs or leaks, and no reply is wrong."""

import random
import socket
import struct

import pytest

from harness.binary import Opcode, Packet, store_extras
from harness.parallel import in_parallel
from harness.text import TextClient, encode
from harness.waiting import wait_until
from limits.crowd import narrow_socket, noise, wait_for_stat

pytestmark = pytest.mark.sanitize

BYTES = noise(400_000)
SIZES = [0, 10, 10, 100, 100, 1000, 5000, 15_000, 20_000, 200_000]


@pytest.fixture(params=["lend", "strict"])
def start(request, start_server):
    """Starts a server with faults. When the test ends, its clients must have left nothing."""
    started = []

    def start(faults="", *options):
        server = start_server("-t", 2, f"--ownership={request.param}", *options,
                              env={"RINGCACHE_FAULTS": faults})
        client = server.text()
        wait_for_stat(client, "curr_connections", 1)
        started.append((server, client, server.open_descriptors()))
        return server, client

    yield start
    for server, client, descriptors in started:
        wait_for_stat(client, "curr_connections", 1)
        wait_for_stat(client, "memory_uploads", 0)
        wait_for_stat(client, "buffer_bytes", 0)
        wait_until(lambda: server.open_descriptors() <= descriptors, "every socket is closed")


class Writer:
    """Pipelines sets and gets of its own keys, and knows what each key may hold."""

    def __init__(self, server, seed):
        self.server = server
        self.random = random.Random(seed)
        self.possible = {f"{seed}:{n}": {None} for n in range(4)}
        self.failures = 0

    def run(self, rounds):
        while rounds > 0:
            with TextClient(self.server.connect()) as client:
                try:
                    while rounds > 0:
                        self.round(client)
                        rounds -= 1
                except (EOFError, ConnectionError):
                    self.failures += 1
        return self.failures

    def round(self, client):
        values = {}
        for key in self.random.sample(sorted(self.possible), 2):
            start = self.random.randrange(len(BYTES) // 2)
            values[key] = BYTES[start:start + self.random.choice(SIZES)]
            self.possible[key] |= {values[key], None}
        client.send(b"".join(encode(f"set {key} 0 0 {len(value)}", value)
                             for key, value in values.items())
                    + encode("get " + " ".join(self.possible)))
        for key, value in values.items():
            reply = client.read_line()
            assert reply in ("STORED", "SERVER_ERROR out of memory storing object")
            self.possible[key] = {value if reply == "STORED" else None}
            self.failures += reply != "STORED"
        items = client.read_items()
        for key, possible in self.possible.items():
            assert bool((items[key].value if key in items else None) in possible), key


def run_writers(server, rounds, count=6):
    """Returns how often a write was refused or a connection lost."""
    return sum(in_parallel(lambda seed: Writer(server, seed).run(rounds), range(count)))


def inject(client, fault, number):
    assert client.command(f"debugfault {fault} {number}") == "OK"


def test_failed_allocations_close_only_their_connection(start):
    server, client = start()
    client.send(b"debugfault allocation 25 noreply\r\n")  # a reply would need an allocation
    assert run_writers(server, 60) > 0
    client.send(b"debugfault allocation 0 noreply\r\n")
    assert client.stats()["closed_out_of_memory"] > 0


def test_failed_allocations_in_the_cache_refuse_the_write(start):
    server, client = start()
    inject(client, "cache", 30)
    assert run_writers(server, 30) == 30


@pytest.mark.parametrize("faults", ["short_send=2", "late_reply=2,short_send=3"])
def test_short_sends_and_late_replies(start, faults):
    server, _ = start(faults)
    assert run_writers(server, 50) == 0


@pytest.mark.parametrize("faults", ["tiny_ring", "tiny_ring,old_kernel,short_send=3"])
def test_no_receive_buffers_and_overflowing_queues(start, faults):
    server, client = start(faults)
    assert run_writers(server, 10, count=24) == 0
    if client.stats()["backend"] == "io_uring":
        assert client.stats()["ring_buffer_shortages"] > 0
        assert client.stats()["ring_overflows"] > 0


def test_a_worker_that_pauses_while_it_holds_a_partition(start):
    server, client = start("pause=12")
    assert run_writers(server, 30) == 0
    assert client.stats()["writes_forwarded"] > 0


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


@pytest.mark.parametrize("end", [reset, socket.socket.close])
@pytest.mark.parametrize("faults", ["", "late_reply=2"])
def test_clients_that_vanish_in_mid_value_and_mid_reply(start, end, faults):
    server, client = start(faults)
    for size in 5000, 400_000:
        value = BYTES[:size]
        client.set("kept", value)
        request = encode(f"set kept 0 0 {size}", bytes(size))
        for cut in 5, 30, size // 2, len(request) - 1:
            writer, reader = server.connect(), narrow_socket(server.address)
            writer.sendall(request[:cut])
            reader.sendall(b"get kept\r\n" * 200)
            assert reader.recv(min(cut, 1000))
            client.set("kept", value)  # so that the reply holds the last reference
            end(writer)
            end(reader)
        wait_for_stat(client, "curr_connections", 1)
        assert client.get("kept") == value


def quiet_text(key, value):
    return encode(f"set {key} 0 0 {len(value)} noreply", value)


def quiet_meta(key, value):
    return encode(f"ms {key} {len(value)} q", value)


def quiet_binary(key, value):
    return Packet(Opcode.SETQ, key, value, store_extras()).encode()


def test_quiet_writes_before_a_close_all_take_effect(start):
    server, client = start()
    values = {}
    for number, write in enumerate([quiet_text, quiet_meta, quiet_binary] * 4):
        batch = {f"{number}:{n}": BYTES[n:n + (SIZES[n % 10] if n > 180 else 10)]
                 for n in range(200)}
        with server.connect() as sock:
            sock.sendall(b"".join(write(key, value) for key, value in batch.items()))
        values.update(batch)
    wait_for_stat(client, "curr_items", len(values))
    assert all(client.get(key) == value for key, value in values.items())


def test_faults_with_a_flash_tier(start, launcher):
    faults = dict(allocation=60, read_error=5, short_send=3)
    server, client = start("", "-m", 16, "-o", f"ext_path={launcher.directory()}/disk:16m,"
                           "ext_item_age=0,ext_item_size=0,ext_recache_rate=0")
    writers = [Writer(server, seed) for seed in range(6)]
    while client.stats()["get_extstore"] < 12:
        client.advance_clock(1)
        wait_until(lambda: client.stats()["bytes"] < 5000, "the values are on disk")
        for writer in writers:
            for values in writer.possible.values():
                values.add(None)
        client.send("".join(f"debugfault {name} {n} noreply\r\n" for name, n in faults.items()))
        in_parallel(lambda writer: writer.run(2), writers)
        client.send("".join(f"debugfault {name} 0 noreply\r\n" for name in faults))
    wait_for_stat(client, "extstore_io_queue", 0)
