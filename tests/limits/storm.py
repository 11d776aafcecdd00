"""The clients of the storm: every command, size, pace and transport, chosen by a seed."""

import contextlib
import io
import math
import random
import socket
import struct
import time

from harness.binary import BinaryClient, Opcode, Status, counter_extras, store_extras, ttl_extras
from harness.connection import open_socket
from harness.process import LOOPBACK
from harness.text import TextClient, encode
from limits.crowd import KIB, MIB, narrow_socket, noise

BYTES = noise(9 * MIB)
OUT_OF_MEMORY = "SERVER_ERROR out of memory storing object"
TOO_LARGE = "SERVER_ERROR object too large for cache"
ITEM_OVERHEAD_MAX = 100


class PacedSocket(io.RawIOBase):
    """Moves bytes in pieces of any size. A dawdler pauses a few times in each large transfer."""

    def __init__(self, sock, dice, dawdles):
        self._socket, self._dice, self._dawdles = sock, dice, dawdles

    def _piece(self, most):
        if self._dawdles and self._dice.random() < 0.1:
            time.sleep(self._dice.uniform(0, 0.03))
        return self._dice.randint(1, max(most // 4, 8)) if self._dawdles else most

    def sendall(self, data):
        rest = memoryview(data)
        while rest:
            piece = self._piece(len(data))
            self._socket.sendall(rest[:piece])
            rest = rest[piece:]

    def readinto(self, buffer):
        return self._socket.recv_into(buffer, min(self._piece(len(buffer)), len(buffer)))

    def readable(self):
        return True

    def makefile(self, _, size):
        return io.BufferedReader(self, size)

    def close(self):
        self._socket.close()


class Client:
    """Works on keys of its own, so it knows each value. Any key may be evicted or flushed."""

    def __init__(self, weather, seed):
        self.weather = weather
        self.dice = random.Random(seed)
        self.prefix = f"c{seed}:"
        self.values = {f"{self.prefix}{n}": None for n in range(4)}

    def socket(self):
        secure = self.dice.random() < 0.4
        address = self.weather.tls_address if secure else self.weather.address
        sock = narrow_socket(address) if self.dice.random() < 0.3 else open_socket(address)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.weather.context.wrap_socket(sock, server_hostname=LOOPBACK) if secure else sock

    def key(self):
        return self.dice.choice(list(self.values))

    def value(self):
        largest = self.weather.item_max
        edge = self.dice.choice([0, 2 * KIB, 16 * KIB, largest - ITEM_OVERHEAD_MAX, largest])
        size = (max(edge - self.dice.randrange(3), 0) if self.dice.random() < 0.3
                else int(math.exp(self.dice.uniform(0, math.log(largest - ITEM_OVERHEAD_MAX)))))
        start = self.dice.randrange(MIB)
        return BYTES[start:start + size]

    def saw(self, key, value):
        assert value is None or bool(value == self.values[key]), f"{key} has a wrong value"
        self.values[key] = value

    def wrote(self, verb, key, value, outcome):
        """`outcome` is the text protocol's word for what came of a storage command."""
        old = self.values[key]
        if outcome == "STORED":
            assert old is not None or verb in ("set", "add"), f"{verb} found a key that was gone"
            self.values[key] = (old + value if verb == "append"
                                else value + old if verb == "prepend" else value)
        elif outcome in (TOO_LARGE, OUT_OF_MEMORY):
            assert (len(value) + ITEM_OVERHEAD_MAX > self.weather.item_max if outcome == TOO_LARGE
                    else self.weather.may_run_out), outcome
        else:
            assert verb != "set" and outcome in ("NOT_STORED", "NOT_FOUND", "EXISTS"), outcome

    def run(self, requests):
        while requests > 0:
            binary = self.dice.random() < 0.2
            paced = PacedSocket(self.socket(), self.dice, self.dice.random() < 0.4)
            with (BinaryClient if binary else TextClient)(paced) as client:
                for _ in range(self.dice.randint(1, 12)):
                    self.dice.choice(BINARY_STEPS if binary else TEXT_STEPS)(self, client)
                    requests -= 1

    def store(self, client):
        verb = self.dice.choice(["set", "set", "set", "add", "replace", "append", "prepend", "cas"])
        key, value = self.key(), self.value()
        item = client.gets(key).get(key) if verb == "cas" else None
        token = (item.cas if item else 1) if verb == "cas" else None
        self.wrote(verb, key, value, client.store(verb, key, value, cas=token))

    def meta_store(self, client):
        verb = self.dice.choice(["set", "append", "prepend", "replace"])
        key, value = self.key(), self.value()
        status = client.meta(f"ms {key} {len(value)} M{verb[0].upper()}", value).status
        self.wrote(verb, key, value, {"HD": "STORED", "NS": "NOT_STORED"}.get(status, status))

    def fetch(self, client):
        verb = self.dice.choice(["get", "gets", "gat 0", "gats 1000"])
        lines = [self.dice.sample(list(self.values), 3) for _ in range(self.dice.randint(1, 3))]
        client.send(b"".join(encode(" ".join([verb, *keys])) for keys in lines))
        for keys in lines:
            items = client.read_items()
            for key in keys:
                self.saw(key, items[key].value if key in items else None)

    def fetch_by_a_long_line(self, client):
        key, value = self.key(), BYTES[:self.dice.randrange(300)]
        self.wrote("set", key, value, client.store("set", key, value))
        client.send(encode("get" + f" {key} {'absent' * 30}" * self.dice.randrange(1, 4000)))
        self.saw(key, next((item.value for item in client.read_items().values()), None))

    def meta_fetch(self, client):
        key = self.key()
        reply = client.meta(f"mg {key} v {self.dice.choice(['t c', 'T0', 'R30', 'u'])}")
        assert reply.status in ("VA", "EN"), reply
        self.saw(key, reply.value)

    def forget(self, client):
        key = self.key()
        line = self.dice.choice([f"delete {key}", f"md {key}", f"delete_prefix {key}"])
        assert client.command(line).split()[0] in ("DELETED", "NOT_FOUND", "HD", "NF")
        self.values[key] = None

    def ask_briefly(self, client):
        counter, key = f"{self.prefix}count", self.key()
        line, replies = self.dice.choice([
            (f"ma {counter} N0", ("HD", "NS")), (f"incr {counter} 7", (*"0123456789", "NOT_FOUND")),
            (f"decr {counter} 1", (*"0123456789", "NOT_FOUND")), (f"md {key} I", ("HD", "NF")),
            (f"touch {key} 0", ("TOUCHED", "NOT_FOUND")), (f"me {key}", ("ME", "EN")),
            ("mn", "MN"), ("version", "VERSION"), ("verbosity 0", "OK"), ("nonsense", "ERROR")])
        reply = client.command(line)
        assert reply.startswith(replies) or (self.weather.may_run_out and "memory" in reply), reply

    def inspect(self, client):
        client.lines(self.dice.choice([
            "stats", "stats items", "stats slabs", "stats sizes", "stats settings", "stats conns",
            "stats hotkeys", "stats prefixes", "stats detail dump", "stats cachedump 1 0",
            "scan 0 100", "lru_crawler metadump all"]))

    def upset(self, client):
        limit = self.weather.megabytes - self.dice.randrange(2)
        line = "flush_all" if self.dice.random() < 0.2 else f"cache_memlimit {limit}"
        assert client.command(line).startswith(("OK", "MEMLIMIT_TOO_SMALL"))

    def binary_store(self, client):
        verb = self.dice.choice(["set", "set", "add", "replace", "append", "prepend"])
        key, value = self.key(), self.value()
        extras = b"" if verb.endswith("pend") else store_extras()
        status = client.call(Opcode[verb.upper()], key, value, extras).status
        outcomes = {Status.OK: "STORED", Status.TOO_LARGE: TOO_LARGE,
                    Status.OUT_OF_MEMORY: OUT_OF_MEMORY}
        self.wrote(verb, key, value, outcomes.get(status) or Status(status).name)

    def binary_fetch(self, client):
        key = self.key()
        opcode, extras = self.dice.choice([(Opcode.GETK, b""), (Opcode.GAT, ttl_extras(0))])
        reply = client.call(opcode, key, extras=extras)
        assert reply.status in (Status.OK, Status.NOT_FOUND)
        self.saw(key, reply.value if reply.status == Status.OK else None)

    def binary_ask_briefly(self, client):
        assert client.call(Opcode.NOOP).status == Status.OK
        client.call(Opcode.INCREMENT, f"{self.prefix}count", extras=counter_extras())
        assert client.stats()["pid"] > 0


TEXT_STEPS = [*[Client.store] * 5, *[Client.meta_store, Client.fetch, Client.meta_fetch] * 2,
              Client.fetch_by_a_long_line, Client.forget, Client.ask_briefly, Client.ask_briefly,
              Client.inspect, Client.upset]
BINARY_STEPS = [*[Client.binary_store, Client.binary_fetch] * 2, Client.binary_ask_briefly]


class Quitter(Client):
    """Begins something, stands still, and leaves by a close or by a reset."""

    def begin(self, sock):
        key, value = self.key(), self.value()
        write = encode(f"{self.dice.choice(['set', 'append'])} {key} 0 0 {len(value)}", value)
        request = self.dice.choice([
            write, write + encode(f"get {key}") * 50, write + b"get" + f" {key}".encode() * 50_000,
            b"watch fetchers mutations\r\n", b"stats conns\r\n" * 20])
        sock.settimeout(0.1)
        with contextlib.suppress(OSError):
            sock.sendall(request[:self.dice.choice([None, self.dice.randrange(len(request))])])

    def quit_once(self):
        with self.socket() as sock:
            self.begin(sock)
            time.sleep(self.dice.random() ** 4 * self.weather.longest_stall)
            if self.dice.random() < 0.5:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
