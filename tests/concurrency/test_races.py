"""Clients on different workers race for the same keys."""

import struct

import pytest

from harness.binary import Opcode, Packet, counter_extras
from harness.parallel import in_parallel
from harness.text import encode

pytestmark = pytest.mark.sanitize

CLIENTS = 8


@pytest.fixture
def server(start_crowded):
    return start_crowded()


@pytest.fixture
def clients(server):
    return [server.text() for _ in range(CLIENTS)]


def race(clients, requests, read):
    """Every client sends the same requests at once. Returns all the replies to each request."""
    data = b"".join(requests)

    def play(client):
        client.send(data)
        return [read(client) for _ in requests]

    return list(zip(*in_parallel(play, clients)))


def test_gets_and_cas_lose_no_update(clients):
    updates_each = 150

    def update(client):
        won_over = []
        while len(won_over) < updates_each:
            item = client.gets("total")["total"]
            reply = client.store("cas", "total", int(item.value) + 1, cas=item.cas)
            assert reply in ("STORED", "EXISTS")
            won_over += [item.cas] * (reply == "STORED")
        return won_over

    clients[0].set("total", 0)
    tokens = sum(in_parallel(update, clients), [])
    assert int(clients[0].get("total")) == len(set(tokens)) == CLIENTS * updates_each


def test_increments_in_all_dialects_lose_no_update(server):
    batches, batch_size = 40, 100
    dialects = [
        (server.text, encode("incr n 1"), lambda client: int(client.read_line())),
        (server.text, encode("ma n v"), lambda client: int(client.read_meta().value)),
        (server.binary, Packet(Opcode.INCREMENT, "n", extras=counter_extras()).encode(),
         lambda client: struct.unpack(">Q", client.read_packet().value)[0]),
    ]

    def count(dialect):
        connect, request, read = dialect
        client, seen = connect(), []
        for _ in range(batches):
            client.send(request * batch_size)
            seen += [read(client) for _ in range(batch_size)]
        assert seen == sorted(seen)
        return seen

    server.text().set("n", 0)
    seen = sorted(sum(in_parallel(count, dialects * 3), []))
    assert seen == list(range(1, 9 * batches * batch_size + 1))


def test_appends_all_land_in_each_client_s_order(clients):
    """The value grows from a small record to a large one on the way."""
    def append(number):
        pieces = [b"%d:%04d " % (number, serial) for serial in range(500)]
        clients[number].send(b"".join(encode("append log 0 0 7 noreply", each) for each in pieces))
        assert clients[number].command("mn") == "MN"
        return [piece.strip() for piece in pieces]

    clients[0].set("log", "")
    sent = in_parallel(append, range(CLIENTS))
    assert sorted(clients[0].get("log").split(), key=lambda piece: piece[0]) == sum(sent, [])


KEYS = [f"key{number}" for number in range(1000)]


def test_one_add_and_one_delete_succeed(clients):
    for request, data, success, failure in [("add {} 0 0 1", "x", "STORED", "NOT_STORED"),
                                            ("delete {}", None, "DELETED", "NOT_FOUND")]:
        requests = [encode(request.format(key), data) for key in KEYS]
        for replies in race(clients, requests, lambda client: client.read_line()):
            assert (replies.count(success), replies.count(failure)) == (1, CLIENTS - 1)


@pytest.mark.parametrize("preparation, flags", [
    pytest.param("", "N100", id="vivify"),
    pytest.param("ms {0} 1 T100 q\r\nx\r\n", "R1000", id="recache"),
    pytest.param("ms {0} 1 q\r\nx\r\nmd {0} I q\r\n", "", id="stale"),
])
def test_exactly_one_client_wins(clients, preparation, flags):
    assert clients[0].command("".join(map(preparation.format, KEYS)) + "mn") == "MN"
    requests = [encode(f"mg {key} {flags}") for key in KEYS]
    for replies in race(clients, requests, lambda client: client.read_meta()):
        marks = sorted("".join(reply.flags.keys() - {"X"}) for reply in replies)
        assert marks == ["W"] + ["Z"] * (CLIENTS - 1)


def test_no_token_is_drawn_twice(clients):
    requests = [encode(f"ms {key} 1 c", "x") for key in KEYS]
    replies = race(clients, requests, lambda client: client.read_meta().flags["c"])
    assert len(set(sum(replies, ()))) == CLIENTS * len(KEYS)


def test_a_flush_on_one_worker_is_seen_on_all(clients):
    for turn in range(100):
        writer, flusher, reader = (clients[(turn + offset) % CLIENTS] for offset in range(3))
        writer.set_many((key, turn) for key in KEYS[:20])
        assert len(reader.gets(*KEYS[:20])) == 20
        assert flusher.command("flush_all") == "OK"
        assert reader.gets(*KEYS[:20]) == {}
