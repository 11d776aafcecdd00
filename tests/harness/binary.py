"""A raw client for the binary protocol."""

import struct
from enum import IntEnum
from typing import NamedTuple

from harness.connection import Connection, as_bytes
from harness.text import parse_stat

REQUEST_MAGIC = 0x80
RESPONSE_MAGIC = 0x81
HEADER = struct.Struct(">BBHBBHIIQ")

Opcode = IntEnum("Opcode", dict(
    GET=0x00, SET=0x01, ADD=0x02, REPLACE=0x03, DELETE=0x04, INCREMENT=0x05, DECREMENT=0x06,
    QUIT=0x07, FLUSH=0x08, GETQ=0x09, NOOP=0x0A, VERSION=0x0B, GETK=0x0C, GETKQ=0x0D,
    APPEND=0x0E, PREPEND=0x0F, STAT=0x10, SETQ=0x11, ADDQ=0x12, REPLACEQ=0x13, DELETEQ=0x14,
    INCREMENTQ=0x15, DECREMENTQ=0x16, QUITQ=0x17, FLUSHQ=0x18, APPENDQ=0x19, PREPENDQ=0x1A,
    TOUCH=0x1C, GAT=0x1D, GATQ=0x1E, SASL_LIST_MECHS=0x20, SASL_AUTH=0x21, SASL_STEP=0x22,
    GATK=0x23, GATKQ=0x24))

Status = IntEnum("Status", dict(
    OK=0x00, NOT_FOUND=0x01, EXISTS=0x02, TOO_LARGE=0x03, INVALID=0x04, NOT_STORED=0x05,
    NOT_NUMERIC=0x06, AUTH_ERROR=0x20, AUTH_CONTINUE=0x21, UNKNOWN_COMMAND=0x81,
    OUT_OF_MEMORY=0x82))


class Packet(NamedTuple):
    opcode: int
    key: bytes = b""
    value: bytes = b""
    extras: bytes = b""
    cas: int = 0
    opaque: int = 0
    status: int = 0

    def encode(self, magic=REQUEST_MAGIC):
        key = as_bytes(self.key)
        body = self.extras + key + as_bytes(self.value)
        return HEADER.pack(magic, self.opcode, len(key), len(self.extras), 0, self.status,
                           len(body), self.opaque, self.cas) + body


def store_extras(flags=0, ttl=0):
    return struct.pack(">II", flags, ttl)


def counter_extras(delta=1, initial=0, ttl=0):
    return struct.pack(">QQI", delta, initial, ttl)


def ttl_extras(ttl):
    return struct.pack(">I", ttl)


class BinaryClient(Connection):
    def read_packet(self):
        header = self.read(HEADER.size)
        magic, opcode, key_size, extras_size, data_type, status, body_size, opaque, cas = (
            HEADER.unpack(header))
        key_end = extras_size + key_size
        assert (magic, data_type) == (RESPONSE_MAGIC, 0) and key_end <= body_size, header
        body = self.read(body_size)
        return Packet(opcode, body[extras_size:key_end], body[key_end:], body[:extras_size], cas,
                      opaque, status)

    def call(self, *fields, **named_fields):
        """Sends the Packet with these fields and returns the next reply."""
        self.send(Packet(*fields, **named_fields).encode())
        return self.read_packet()

    def stats(self, group=""):
        stats = {}
        packet = self.call(Opcode.STAT, group)
        while packet.key:
            stats[packet.key.decode()] = parse_stat(packet.value.decode())
            packet = self.read_packet()
        assert packet.status == Status.OK, packet
        return stats
