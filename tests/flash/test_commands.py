"""A disk item answers every command as it would in RAM."""

import pytest

from datagram.udp_client import UdpClient
from flash.tier import every_kind, numbered, read_all, send_to_disk, store_on_disk, value_of
from harness.binary import Opcode, Packet, counter_extras, ttl_extras
from harness.process import LOOPBACK
from harness.text import encode
from harness.waiting import wait_until
from security.certificates import connect

pytestmark = pytest.mark.sanitize

VALUE = value_of(0, 2000)
COUNTER = b"41" + b" " * 600

# The line, its data, whether it needs the value, and what the key holds at first.
COMMANDS = [
    ("gets {}", None, True, VALUE),
    ("gats 0 {}", None, True, VALUE),
    ("mg {} v f s k h T0", None, True, VALUE),
    ("append {} 0 0 1", "x", True, VALUE),
    ("prepend {} 0 0 1", "x", True, value_of(0, 200_000)),
    ("ms {} 1 MA", "x", True, value_of(0, 16_383)),
    ("incr {} 1", None, True, COUNTER),
    ("ma {} MD v", None, True, COUNTER),
    ("incr {} 1", None, True, VALUE),
    ("mg {} s f c t", None, False, VALUE),
    ("ms {} 1 MA C999999", "x", False, VALUE),
    ("touch {} 0", None, False, VALUE),
    ("add {} 0 0 1", "x", False, VALUE),
    ("replace {} 0 0 1", "x", False, VALUE),
    ("cas {} 0 0 1 999999", "x", False, VALUE),
    ("md {} I", None, False, VALUE),
    ("md {} x", None, False, VALUE),
    ("delete {}", None, False, VALUE),
]


def converse(client, request):
    client.send(request + b"mn\r\n")
    reply = b""
    while not reply.endswith(b"MN\r\n"):
        reply += client.read_raw_line()
    return reply


@pytest.mark.parametrize("options", [(), ("-C", "--ownership=strict")])
def test_replies_equal_those_from_ram(start_tier, start_server, options):
    on_disk, in_ram = start_tier(*options).text(), start_server(*options).text()
    for number, (*_, value) in enumerate(COMMANDS):
        for client in on_disk, in_ram:
            client.set(f"k{number}", value, flags=number)
    send_to_disk(on_disk, len(COMMANDS))

    for number, (line, data, needs_value, _) in enumerate(COMMANDS):
        reads = on_disk.stats()["extstore_objects_read"]
        request = encode(line.format(f"k{number}"), data)
        assert converse(on_disk, request) == converse(in_ram, request), line
        assert on_disk.stats()["extstore_objects_read"] - reads == needs_value, line
        afterwards = encode(f"mg k{number} v f c")
        assert converse(on_disk, afterwards) == converse(in_ram, afterwards), line


def test_values_of_every_kind_come_back_and_text_is_compressed(client):
    items = every_kind()
    store_on_disk(client, items)
    assert read_all(client, items) == items
    stats = client.stats()
    assert stats["get_extstore"] == len(items) and stats["miss_from_extstore"] == 0
    compressible = sum(len(value) for key, value in items.items()
                       if key.startswith("text") and len(value) <= 128 << 10)
    assert stats["extstore_bytes_used"] < sum(map(len, items.values())) - 0.7 * compressible


def test_a_pipeline_keeps_its_order(client):
    store_on_disk(client, {"a": VALUE, "b": VALUE[1:], "n": COUNTER})
    reply = converse(client, b"get a\r\nset a 0 0 1\r\n1\r\nget b a\r\ndelete b\r\nget n\r\n"
                             b"incr n 1\r\nget b n\r\nflush_all\r\nget a\r\n")
    assert reply == (b"VALUE a 0 2000\r\n%s\r\nEND\r\nSTORED\r\n"
                     b"VALUE b 0 1999\r\n%s\r\nVALUE a 0 1\r\n1\r\nEND\r\nDELETED\r\n"
                     b"VALUE n 0 602\r\n%s\r\nEND\r\n42\r\nVALUE n 0 2\r\n42\r\nEND\r\n"
                     b"OK\r\nEND\r\nMN\r\n") % (VALUE, VALUE[1:], COUNTER)


def test_the_reads_of_a_multi_get_are_made_together(server, client):
    items = numbered(50)
    store_on_disk(client, items)
    assert client.command("debugfault stuck_disk 1") == "OK"
    reader = server.text()
    reader.send(encode("get " + " ".join(items)))
    wait_until(lambda: client.stats()["extstore_io_queue"] == len(items), "all are under way")
    assert client.command("debugfault stuck_disk 0") == "OK"
    assert list(reader.read_items()) == list(items)


def test_binary_udp_and_tls(start_tier, launcher, authority):
    plain, udp = launcher.free_port(), launcher.free_port()
    secure = (LOOPBACK, launcher.free_port())
    server = start_tier("-p", plain, "-U", udp, *authority.server.server_options(), "-l",
                        f"notls:{LOOPBACK},%s:%d" % secure, address=(LOOPBACK, plain))
    large = value_of(0, 300_000)
    store_on_disk(server.text(), {"a": VALUE, "b": VALUE, "large": large, "n": COUNTER})

    binary = server.binary()
    binary.send(b"".join(packet.encode() for packet in [
        Packet(Opcode.GETKQ, b"a"), Packet(Opcode.GETKQ, b"absent"),
        Packet(Opcode.GAT, b"large", extras=ttl_extras(0)),
        Packet(Opcode.INCREMENT, b"n", extras=counter_extras()),
        Packet(Opcode.APPENDQ, b"b", b"!"), Packet(Opcode.GET, b"b")]))
    assert [binary.read_packet().value for _ in range(4)] == [
        VALUE, large, (42).to_bytes(8, "big"), VALUE + b"!"]
    with UdpClient((LOOPBACK, udp)) as datagrams:
        assert datagrams.call(b"get a\r\n") == b"VALUE a 0 2000\r\n%s\r\nEND\r\n" % VALUE
    with connect(secure, authority.context()) as tls:
        assert tls.get("large") == large
    assert server.text().stats()["extstore_objects_read"] == 6


def test_expiry_flushes_and_dumps_need_no_read(client):
    client.set_many(numbered(10, prefix="brief").items(), ttl=100)
    client.set_many(numbered(10).items())
    send_to_disk(client, 20)
    assert sum("ITEM key" in line and "[1000 b" in line for class_id in range(1, 20)
               for line in client.lines(f"stats cachedump {class_id} 0")) == 10
    client.advance_clock(100)
    wait_until(lambda: client.stats()["extstore_objects_used"] == 10, "half have expired")
    assert client.command("flush_all") == "OK" and client.get("key0") is None
    wait_until(lambda: client.stats()["extstore_bytes_used"] == 0, "the rest are flushed")
    assert client.stats()["extstore_objects_read"] == 0


@pytest.mark.parametrize("size", [2000, 200_000])
def test_an_item_that_is_often_read_comes_back_unchanged(start_tier, size):
    client = start_tier().text()
    client.set("hot", value_of(0, size), flags=7)
    before = client.gets("hot")
    send_to_disk(client, 1)
    assert all(client.gets("hot") == before for _ in range(20))
    stats = client.stats()
    assert stats["recache_from_extstore"] == 1 and stats["extstore_objects_used"] == 0
    assert stats["get_extstore"] < 10 and stats["total_items"] == 1
