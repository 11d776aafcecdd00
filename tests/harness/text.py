"""A raw client for the classic text protocol and the meta commands."""

import re
from typing import NamedTuple, Optional

from harness.connection import Connection, as_bytes


class Item(NamedTuple):
    value: bytes
    flags: int
    cas: Optional[int]


class MetaReply(NamedTuple):
    status: str  # "VA", "HD", "EN" and so on, or the whole line of an error
    flags: dict  # letter -> token, which is "" for a bare flag
    value: Optional[bytes]


def parse_stat(text):
    """A statistic as an int or a float where it is one, else unchanged."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"-?\d+\.\d+", text):
        return float(text)
    return text


def encode(line, data=None):
    """A command line and its data block, if any, as they go on the wire."""
    request = as_bytes(line) + b"\r\n"
    return request if data is None else request + as_bytes(data) + b"\r\n"


class TextClient(Connection):
    """Keys and values may be str or bytes. Reply lines are str, values are bytes."""

    def read_line(self):
        line = self.read_raw_line()
        assert line.endswith(b"\r\n"), f"no CR in {line!r}"
        return line[:-2].decode(errors="surrogateescape")

    def read_block(self, size):
        block = self.read(size + 2)
        assert block.endswith(b"\r\n"), f"a {size}-byte value ends in {block[-20:]!r}"
        return block[:-2]

    def read_items(self):
        """The reply to get, gets, gat or gats, as {key: Item}."""
        items = {}
        for line in iter(self.read_line, "END"):
            assert line.startswith("VALUE "), line
            _, key, flags, size, *cas = line.split(" ")
            items[key] = Item(self.read_block(int(size)), int(flags), int(cas[0]) if cas else None)
        return items

    def read_meta(self):
        line = self.read_line()
        status, *tokens = line.split(" ")
        if "ERROR" in status:
            return MetaReply(line, {}, None)
        value = self.read_block(int(tokens.pop(0))) if status == "VA" else None
        return MetaReply(status, {token[0]: token[1:] for token in tokens}, value)

    def command(self, line, data=None):
        """Sends a command and returns the first line of its reply."""
        self.send(encode(line, data))
        return self.read_line()

    def lines(self, line):
        """Sends a command and returns the lines before END. They may end in a bare LF."""
        self.send(encode(line))
        lines = []
        for raw in iter(self.read_raw_line, b"END\r\n"):
            assert not re.match(rb"(CLIENT_|SERVER_)?ERROR|BUSY", raw), raw
            lines.append(raw.rstrip(b"\r\n").decode(errors="surrogateescape"))
        return lines

    def meta(self, line, data=None):
        self.send(encode(line, data))
        return self.read_meta()

    def store(self, verb, key, value, flags=0, ttl=0, cas=None):
        value = as_bytes(value)
        line = b"%s %s %d %d %d" % (as_bytes(verb), as_bytes(key), flags, ttl, len(value))
        return self.command(line if cas is None else b"%s %d" % (line, cas), value)

    def set(self, key, value, flags=0, ttl=0):
        """Stores a value, and fails the test if the server does not."""
        reply = self.store("set", key, value, flags, ttl)
        assert reply == "STORED", reply

    def set_many(self, pairs, ttl=0):
        """Stores (key, value) pairs quickly, with noreply, and waits until all are done."""
        pending = bytearray()
        for key, value in pairs:
            value = as_bytes(value)
            pending += b"set %s 0 %d %d noreply\r\n%s\r\n" % (as_bytes(key), ttl, len(value), value)
            if len(pending) > 1 << 18:
                self.socket.sendall(pending)
                pending.clear()
        assert self.command(bytes(pending) + b"mn") == "MN"

    def gets(self, *keys):
        self.send(encode(b" ".join([b"gets", *map(as_bytes, keys)])))
        return self.read_items()

    def get(self, key):
        """The value of a key, or None."""
        self.send(encode(b"get " + as_bytes(key)))
        return next((item.value for item in self.read_items().values()), None)

    def stats(self, group=""):
        """`stats` or `stats GROUP` as a dict, with numbers converted."""
        stats = {}
        for line in self.lines(f"stats {group}".strip()):
            word, name, value = line.split(" ", 2)
            assert word == "STAT" and name not in stats, line
            stats[name] = parse_stat(value)
        return stats

    def advance_clock(self, seconds):
        reply = self.command(f"debugtime {seconds}")
        assert reply == "OK", f"debugtime needs a build with -Dtest_hooks=true: {reply}"
