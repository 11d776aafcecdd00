"""Requests on which any two UDP servers must agree. In order, they need only an empty cache."""

from datagram.udp_client import PAYLOAD_MAX
from harness.binary import Opcode, Packet, counter_extras, store_extras
from harness.text import encode


def pattern(size):
    """A value in which a misplaced piece shows."""
    return (b"%07d," * (size // 8 + 1) % tuple(range(size // 8 + 1)))[:size]


def set_request(key, size):
    return encode(f"set {key} 0 0 {size}", pattern(size))


# The size of value for which the reply to `get fit` fills one datagram exactly.
FIT = PAYLOAD_MAX - len(b"VALUE fit 0 1367\r\n\r\nEND\r\n")

REQUESTS = [
    b"get a\r\n",
    set_request("a", 1) + set_request("b", 2),
    *(request for size in (0, FIT - 1, FIT, FIT + 1, FIT + PAYLOAD_MAX, 20_000)
      for request in (set_request("fit", size), b"get fit\r\n")),
    b"get a fit b\r\n",
    b"get a missing\r\n",
    b"get missing a missing b\r\n",
    b"get a\r\nget b\r\ndelete b\r\ntouch a 100\r\nincr a 7\r\n",
    b"set quiet 0 0 1 noreply\r\nq\r\nget quiet\r\n",
    b"get" + b" a" * 150 + b"\r\n",
    b"bogus\r\nincr fit 1\r\nversion\r\n",
    b"ms m 2 T0 F5\r\nhi\r\nmg m v f k\r\nmg missing v q\r\nmg fit s v\r\nmd m q\r\nmg m v\r\n",
    Packet(Opcode.SETQ, "n", "41", store_extras(flags=3)).encode(),
    Packet(Opcode.INCREMENTQ, "n", extras=counter_extras()).encode(),
    b"".join(Packet(Opcode.GETKQ, key, opaque=9).encode() for key in ("n", "missing", "fit")),
    Packet(Opcode.GET, "missing").encode() + Packet(Opcode.VERSION).encode(),
]
