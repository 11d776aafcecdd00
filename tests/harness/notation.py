r"""Reads transcript files.

Each is replayed whole, split at every byte (the middle of a very long request more coarsely),
pipelined, and in random fragments.

    == cas stores only over the token that it names
    > ms a 1 c
    > x
    < HD c{token}
    > cas a 0 0 1 {token}
    > y
    < STORED

Lines:
    arguments ...     Server options for this file.
    == Title [need]   Starts a section, on a new connection and an empty cache. It runs only on a
                      server with each need: [1.6.45], [clock], or [ringcached] for a deliberate
                      difference.
    > text, < text    A line to send or to expect. Python's escapes work. CRLF is added, unless
                      the line ends in \.
    >> SET key=a value=x flags=0 ttl=0
                      A binary request. Further fields: delta, initial, cas, opaque, magic and
                      body_size.
    << SET OK cas={token}
                      A binary reply, with every field that is not zero or empty.
    ! wait SECONDS    Moves the server's clock.
    ! closed          The server must close the connection.

Placeholders:
    {text*N}          text, N times.
    {name}            A CAS token. Its first use binds it, and it must exceed those bound before.
    {now+N}           A Unix time, N seconds after the section's start.
    {~N}, {~now+N}    A number within 10 of that.
    {any}             Any number.
"""

import codecs
import re
import struct
from dataclasses import dataclass, field

from harness.binary import REQUEST_MAGIC, Opcode, Packet, Status

# How far a time in a reply may have moved while the test ran.
CLOCK_SLACK_SECONDS = 10

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
PACKET_FIELD = re.compile(r'(\w+)=("[^"]*"|\S*)')
EXTRAS_FORMATS = {"flags": ">I", "delta": ">Q", "initial": ">Q", "ttl": ">I"}
COUNTER_OPCODES = {Opcode.INCREMENT, Opcode.DECREMENT}


@dataclass
class Line:
    place: str  # file:line
    mark: str  # >, <, >>, << or !
    text: str


@dataclass
class Section:
    title: str
    needs: set
    lines: list = field(default_factory=list)


class Transcript:
    def __init__(self, path):
        self.name = path.stem
        self.arguments = []
        self.sections = []
        for number, source in enumerate(path.read_text().splitlines(), 1):
            mark, _, text = source.partition(" ")
            if mark == "arguments":
                self.arguments = text.split()
            elif mark == "==":
                self.sections.append(Section(text, set(re.findall(r"\[(\S+)\]", text))))
            elif mark in (">", "<", ">>", "<<", "!"):
                self.sections[-1].lines.append(Line(f"{path.name}:{number}", mark, repeat(text)))
            elif mark not in ("", "#"):
                raise ValueError(f"{path.name}:{number}: unknown mark {mark!r}")


def repeat(text):
    return re.sub(r"\{([^{}]+)\*(\d+)\}", lambda match: match[1] * int(match[2]), text)


def unescape(text):
    return codecs.decode(text, "unicode_escape").encode("latin-1")


def wire_text(text):
    return unescape(text[:-1]) if text.endswith("\\") else unescape(text) + b"\r\n"


def wire_packet(text):
    name, _, rest = text.partition(" ")
    fields = {field: value.strip('"') for field, value in PACKET_FIELD.findall(rest)}
    magic = int(fields.pop("magic", str(REQUEST_MAGIC)), 0)
    body_size = fields.pop("body_size", None)
    extras = b"".join(struct.pack(layout, int(fields.pop(name), 0))
                      for name, layout in EXTRAS_FORMATS.items() if name in fields)
    opcode = Opcode[name] if name in Opcode.__members__ else int(name, 0)
    data = Packet(opcode, extras=extras, **{
        name: unescape(value) if name in ("key", "value") else int(value, 0)
        for name, value in fields.items()}).encode(magic)
    return data if body_size is None else data[:8] + struct.pack(">I", int(body_size)) + data[12:]


def describe(packet):
    """A reply packet in the notation, without the fields that are empty or zero."""
    def name(enumeration, number):
        return next((member.name for member in enumeration if member == number), hex(number))

    def quote(data):
        text = data.decode("latin-1").encode("unicode_escape").decode()
        return f'"{text}"' if " " in text else text

    words = [name(Opcode, packet.opcode), name(Status, packet.status)]
    if packet.extras:
        assert len(packet.extras) == 4, packet
        words.append(f"flags={int.from_bytes(packet.extras, 'big')}")
    if packet.key:
        words.append(f"key={quote(packet.key)}")
    if packet.opcode in COUNTER_OPCODES and packet.status == Status.OK:
        words.append("counter=%d" % struct.unpack(">Q", packet.value))
    elif packet.value:
        words.append(f"value={quote(packet.value)}")
    if packet.cas:
        words.append(f"cas={packet.cas}")
    if packet.opaque:
        words.append(f"opaque={packet.opaque}")
    return " ".join(words)


class Placeholders:
    """The values of one section's {names}: CAS tokens seen so far, and the server's time."""

    def __init__(self, now):
        self._now = now
        self._tokens = {}

    def _value(self, name):
        return self._now + int(name[3:]) if name.startswith("now") else self._tokens[name]

    def fill(self, text):
        return PLACEHOLDER.sub(lambda match: str(self._value(match[1])), text)

    def matches(self, expected, actual):
        pieces = PLACEHOLDER.split(expected)
        if len(pieces) == 1:
            return expected == actual
        match = re.fullmatch(r"([\d.]+)".join(map(re.escape, pieces[::2])), actual)
        return match is not None and all(map(self._accepts, pieces[1::2], match.groups()))

    def _accepts(self, name, found):
        if name == "any":
            return True
        number = int(found)
        if name.startswith("~"):
            wanted = self._value(name[1:]) if name.startswith("~now") else int(name[1:])
            return abs(number - wanted) <= CLOCK_SLACK_SECONDS
        if name not in self._tokens and number > max(self._tokens.values(), default=0):
            self._tokens[name] = number
        return self._tokens.get(name) == number
