"""Clients cannot tell a compressed item from a plain one, and operators can see what it saves."""

import re

import pytest

from compression.records import RECORDS, fill_steadily, record
from datagram.udp_client import UdpClient
from harness.binary import BinaryClient, Opcode, ttl_extras
from harness.http import fetch
from harness.process import LOOPBACK
from harness.text import encode
from harness.waiting import wait_until
from limits.crowd import MIB
from security.certificates import connect

pytestmark = pytest.mark.sanitize

MEGABYTES = 32
SUBJECTS = {f"s:{n}": record(n, orders=1 + n % 7 * n % 100) for n in range(140)}
NUMBER = b"41" + b" " * 200
# Each gets a subject of its own, which is read afterwards.
COMMANDS = [
    "gets {key}", "gats 0 {key}", "touch {key} 0", "append {key} 0 0 2\r\nyz", "delete {key}",
    "prepend {key} 0 0 2\r\nyz", "add {key} 0 0 1\r\nx", "replace {key} 0 0 1\r\nx", "incr {key} 1",
    "cas {key} 0 0 1 {token}\r\nx", "cas {key} 0 0 1 99999999\r\nx", "mg {key} s v f c h t k",
    "mg {key} s T0 v", "md {key} I", "md {key} x", "ms {key} 2 MA s\r\nyz", "ms {key} 2 MP s\r\nyz",
    "append {key} 0 0 20000\r\n" + "y" * 20000, "incr number 1", "mg {key} C{token} v c",
]


def store_subjects(client):
    for flags, (key, value) in enumerate([*SUBJECTS.items(), ("number", NUMBER)]):
        client.set(key, value, flags=flags % 3 * flags)


def exchange(client, request):
    client.send(encode(request) + b"mn\r\n")
    return b"".join(iter(client.read_raw_line, b"MN\r\n"))


@pytest.mark.parametrize("ownership", ["lend", "strict"])
def test_every_command_answers_as_it_does_for_plain_items(start_server, ownership):
    packed = start_server("-m", MEGABYTES, "-t", 2, f"--ownership={ownership}").text()
    plain = start_server("-m", 4 * MEGABYTES, "-t", 2, "--compress=off").text()
    for client in packed, plain:
        store_subjects(client)
        fill_steadily(client, 2 * MEGABYTES)
    assert packed.stats()["evictions"] == plain.stats()["compressed_items"] == 0

    def description(client):
        dump = sorted(line for line in client.lines("lru_crawler metadump all") if "=s%3A" in line)
        lines = [*dump, *(client.command(f"me {key}") for key in SUBJECTS)]
        return [re.sub(r" la=\d+", "", line) for line in lines], client.stats()["nominal_bytes"]

    assert description(packed) == description(plain)
    for number, key in enumerate(SUBJECTS):
        request = COMMANDS[number % len(COMMANDS)].format(key=key, token=number + 1)
        request += f"\r\ngets {key} number"
        assert exchange(packed, request) == exchange(plain, request), request[:40]
    assert packed.stats()["compression_decodes"] > len(SUBJECTS) / 2


def test_every_transport_carries_them(launcher, authority):
    port, tls_port = launcher.free_port(), launcher.free_port()
    server = launcher.ringcached(
        "-m", MEGABYTES, "-t", 2, "-U", port, "-l", f"notls:{LOOPBACK}:{port}",
        "-l", f"{LOOPBACK}:{tls_port}", *authority.server.server_options(), port=port)
    client = server.text()
    store_subjects(client)
    fill_steadily(client, 2 * MEGABYTES)

    # Together they are more than a worker keeps decoded, and some are long enough to be borrowed.
    with connect((LOOPBACK, tls_port), authority.context()) as secure:
        for stream in client, secure:
            assert {key: item.value for key, item in stream.gets(*SUBJECTS).items()} == SUBJECTS
    with BinaryClient(server.connect()) as binary, UdpClient(server.address) as udp:
        for key, value in SUBJECTS.items():
            assert binary.call(Opcode.GAT, key.encode(), extras=ttl_extras(0)).value == value
            assert udp.call(f"get {key}\r\n").split(b"\r\n")[1] == value
    assert client.stats()["compression_decodes"] > len(SUBJECTS) / 2


def test_the_gain_is_shown_and_a_flush_ends_it(launcher):
    port = launcher.free_port()
    server = launcher.ringcached("-m", MEGABYTES, "-t", 4, f"--metrics={LOOPBACK}:{port}")
    client = server.text()
    count = fill_steadily(client, 3 * MEGABYTES)
    stats = client.stats()
    assert stats["curr_items"] == count and stats["bytes"] < MEGABYTES * MIB
    assert stats["compression_saved_bytes"] > 2 * MEGABYTES * MIB
    assert stats["compression_ratio_percent"] == pytest.approx(
        100 * (1 + stats["compression_saved_bytes"] / stats["compressed_bytes"]), abs=1)
    assert stats["compression_encoding_us"] > 0 and stats["memory_compression"] > 0
    metrics = dict(line.rsplit(" ", 1) for line in fetch(port, "/metrics")[1].splitlines())
    assert int(metrics["ringcache_compression_saved_bytes"]) >= stats["compression_saved_bytes"]

    assert client.command("flush_all") == "OK"
    wait_until(lambda: client.stats()["memory_compression"] == 0, "the dictionaries are gone")
    assert client.stats()["compressed_items"] == 0


@pytest.mark.parametrize("arguments", [[], ["-t", 1], ["--compress=off", "-m", 4 * MEGABYTES]])
def test_a_restart_keeps_them_all(launcher, arguments):
    options = ["-m", MEGABYTES, "-t", 2, "-e", launcher.directory() / "cache"]
    server = launcher.ringcached(*options)
    store_subjects(server.text())
    count = fill_steadily(server.text(), 2 * MEGABYTES)
    before = server.text().gets(*SUBJECTS)
    assert server.stop() == 0
    client = launcher.ringcached(*options, *arguments).text()
    assert client.gets(*SUBJECTS) == before
    assert client.stats()["curr_items"] == count + len(SUBJECTS) + 1


def test_without_eviction_it_must_be_asked_for(start_server):
    client = start_server("-m", MEGABYTES, "-M").text()
    client.set_many((n, RECORDS[n % 1000]) for n in range(2 * MEGABYTES * MIB // len(RECORDS[0])))
    assert client.stats()["store_no_memory"] > 0 and client.stats()["compression_trainings"] == 0

    client = start_server("-m", MEGABYTES, "-M", "--compress=on").text()
    # It keeps room for a training, so it is full sooner.
    assert fill_steadily(client, 2 * MEGABYTES, fullness=0.78) == client.stats()["curr_items"]
