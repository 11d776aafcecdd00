"""A raw client for memcached's UDP protocol."""

import socket
import struct
from typing import NamedTuple

from harness.connection import as_bytes
from harness.waiting import PATIENCE_SECONDS

HEADER = struct.Struct(">HHHH")
PAYLOAD_MAX = 1400 - HEADER.size


class Datagram(NamedTuple):
    request_id: int
    sequence: int
    total: int
    payload: bytes
    reserved: int = 0

    def encode(self):
        header = HEADER.pack(self.request_id, self.sequence, self.total, self.reserved)
        return header + as_bytes(self.payload)

    @classmethod
    def decode(cls, data):
        request_id, sequence, total, reserved = HEADER.unpack_from(data)
        return cls(request_id, sequence, total, data[HEADER.size:], reserved)


class UdpClient:
    """Connected to `address`, so it hears only what is sent from exactly there."""

    def __init__(self, address, source=None):
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.socket = socket.socket(family, socket.SOCK_DGRAM)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        if source:
            self.socket.bind((source, 0))
        self.socket.connect(address)
        self.request_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, payload):
        self.request_id = (self.request_id + 1) % (1 << 16)
        self.socket.send(Datagram(self.request_id, 0, 1, payload).encode())

    def receive(self):
        return Datagram.decode(self.socket.recv(1 << 16))

    def read_message(self):
        """The next message, whose datagrams must be numbered and filled as the protocol says."""
        parts = [self.receive()]
        parts += [self.receive() for _ in range(parts[0].total - 1)]
        assert [(*part[:3], part.reserved) for part in parts] == [
            (self.request_id, sequence, len(parts), 0) for sequence in range(len(parts))]
        assert all(len(part.payload) == PAYLOAD_MAX for part in parts[:-1])
        assert 0 < len(parts[-1].payload) <= PAYLOAD_MAX
        return b"".join(part.payload for part in parts)

    def call(self, payload):
        self.send(payload)
        return self.read_message()

    def datagrams_for(self, payload):
        """Sends a request and a no-op, and returns all that precedes the no-op's reply."""
        binary = payload.startswith(b"\x80")
        marker = struct.pack(">BB10x4s8x", 0x80, 0x0A, b"last") if binary else b"mn\r\n"
        echo = b"\x81" + marker[1:] if binary else b"MN\r\n"
        self.send(payload + marker)
        datagrams = []
        while (datagram := self.receive()).payload != echo:
            datagrams.append(datagram)
        return datagrams
