"""A link between two namespaces that drops, repeats, delays, reorders and damages frames."""

import contextlib
import heapq
import itertools
import random
import select
import socket
import struct
import time
from dataclasses import dataclass
from typing import NamedTuple

from datagram.veth import join, make_sides
from harness.parallel import repeating

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
TCP_AT = 34  # in a frame with plain IPv4


@dataclass
class Weather:
    """The share of frames that each mishap befalls. A frame that is delayed is overtaken."""

    drop: float = 0
    repeat: float = 0
    delay: float = 0
    damage: float = 0
    longest_delay: float = 0.005


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return 0xffff - (total % 0xffff or 0xffff)


class Segment(NamedTuple):
    """An IPv4 frame's TCP segment. `frame` lends its other fields to a forgery."""

    frame: bytes
    seq: int
    ack: int
    flags: int
    options: bytes
    data: bytes

    @classmethod
    def parse(cls, frame):
        if frame[12:14] != b"\x08\x00" or frame[23] != socket.IPPROTO_TCP:
            return None
        seq, ack, words, flags = struct.unpack_from("!IIBB", frame, TCP_AT + 4)
        data_at, end = TCP_AT + words // 16 * 4, 14 + int.from_bytes(frame[16:18], "big")
        return cls(frame, seq, ack, flags, frame[TCP_AT + 20:data_at], frame[data_at:end])

    @property
    def source_port(self):
        return int.from_bytes(self.frame[TCP_AT:TCP_AT + 2], "big")

    @property
    def window(self):
        return int.from_bytes(self.frame[TCP_AT + 14:TCP_AT + 16], "big")

    def encode(self):
        tcp = bytearray(self.frame[TCP_AT:TCP_AT + 20] + self.options + self.data)
        struct.pack_into("!IIBB", tcp, 4, self.seq % 2**32, self.ack % 2**32,
                         (20 + len(self.options)) * 4, self.flags)
        ip = bytearray(self.frame[14:TCP_AT])
        ip[2:4], ip[10:12], tcp[16:18] = (20 + len(tcp)).to_bytes(2, "big"), bytes(2), bytes(2)
        ip[10:12] = checksum(ip).to_bytes(2, "big")
        pseudo_header = ip[12:] + struct.pack("!HH", socket.IPPROTO_TCP, len(tcp))
        tcp[16:18] = checksum(pseudo_header + tcp).to_bytes(2, "big")
        return self.frame[:14] + ip + tcp


class Wire(contextlib.ExitStack):
    """`near` is the server's side. The newest segments in each direction are kept."""

    def __init__(self, stack, queues, seed=0):
        super().__init__()
        self.near, self.far, middle = make_sides(stack, 3)
        self.weather = Weather()
        self.from_server, self.from_client = [], []
        self._random = random.Random(seed)
        self._late = []
        self._serials = itertools.count()
        self._to_server, self._to_client = (
            self._tap(side, middle, queues) for side in (self.near, self.far))
        self.enter_context(repeating(self._relay))
        stack.enter_context(self)

    def _tap(self, side, middle, queues):
        join(side, middle, f"to_{side.interface}", queues)
        middle.run(f"ip link set to_{side.interface} up")
        with middle:
            tap = self.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            tap.bind((f"to_{side.interface}", ETH_P_ALL))
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
        return tap

    def forge(self, frame):
        self._to_server.send(frame)

    def _befalls(self, share):
        return self._random.random() < share

    def _carry(self, frame, tap):
        weather = self.weather
        if self._befalls(weather.damage):
            frame = bytearray(frame)
            frame[self._random.randrange(14, len(frame))] ^= 1 << self._random.randrange(8)
        for _ in range(1 - self._befalls(weather.drop) + self._befalls(weather.repeat)):
            delay = self._befalls(weather.delay) * self._random.uniform(0, weather.longest_delay)
            heapq.heappush(self._late, (time.monotonic() + delay, next(self._serials), frame, tap))

    def _relay(self):
        timeout = max(self._late[0][0] - time.monotonic(), 0) if self._late else 0.02
        for tap in select.select([self._to_server, self._to_client], [], [], timeout)[0]:
            frame, (_, _, kind, _, _) = tap.recvfrom(1 << 16)
            if kind != socket.PACKET_OUTGOING:
                log, onward = ((self.from_server, self._to_client) if tap is self._to_server
                               else (self.from_client, self._to_server))
                log += filter(None, [Segment.parse(frame)])
                del log[:-2000]
                self._carry(frame, onward)
        while self._late and self._late[0][0] <= time.monotonic():
            _, _, frame, tap = heapq.heappop(self._late)
            # A veth whose XDP program is coming or going refuses frames.
            with contextlib.suppress(OSError):
                tap.send(frame)
