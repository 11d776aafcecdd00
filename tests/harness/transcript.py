"""Replays transcripts against a server, with the requests cut into pieces in several ways.

    server = start_server("--sqpoll", *transcript.arguments)
    replay(transcript, server.connect, "pipelined")

`connect` returns a connected socket, so TLS and UNIX sockets need nothing else.
"""

import itertools
import random
from pathlib import Path
from typing import Callable, NamedTuple

from harness.binary import BinaryClient
from harness.clock import Clock
from harness.notation import (PLACEHOLDER, Line, Placeholders, Transcript, describe, wire_packet,
                              wire_text)
from harness.text import TextClient

DIRECTORY = Path(__file__).resolve().parents[1] / "protocol" / "transcripts"
TRANSCRIPTS = [Transcript(path) for path in sorted(DIRECTORY.glob("*.txt"))]

# What a section may need of a server; ringcached with test hooks has it all.
EVERYTHING = frozenset({"1.6.45", "clock", "ringcached"})

# A long request is cut finely only this close to its ends.
EDGE_BYTES = 300
MIDDLE_STRIDE = 9973


def no_cuts(size):
    return []


def every_byte(size):
    middle = range(EDGE_BYTES, size - EDGE_BYTES, MIDDLE_STRIDE)
    return sorted({*range(1, min(EDGE_BYTES, size)), *middle,
                   *range(max(size - EDGE_BYTES, 1), size)})


def some_bytes(size):
    generator = random.Random(size)
    return [cut for cut in every_byte(size) if generator.random() < 0.08]


class Delivery(NamedTuple):
    cuts: Callable
    pipelined: bool  # whether to send on without waiting for each reply


DELIVERIES = {
    "whole": Delivery(no_cuts, pipelined=False),
    "bytewise": Delivery(every_byte, pipelined=False),
    "pipelined": Delivery(no_cuts, pipelined=True),
    "fragmented": Delivery(some_bytes, pipelined=True),
}


def replay(transcript, connect, delivery="whole", abilities=EVERYTHING, clock=Clock):
    """Plays each section that the server is able to, on a new connection and an emptied cache."""
    with TextClient(connect()) as control:
        server_clock = clock(control)
        for section in transcript.sections:
            if section.needs <= abilities:
                control.command("flush_all")
                with BinaryClient(connect()) as connection:
                    Player(connection, control, server_clock, DELIVERIES[delivery]).play(section)


class Player:
    """Plays one section. Requests and expected replies queue up until `_settle`."""

    def __init__(self, connection, control, clock, delivery):
        self._connection = connection
        self._control = control
        self._clock = clock
        self._delivery = delivery
        self._placeholders = Placeholders(control.stats()["time"])
        self._unsent = b""
        self._expected = []

    def play(self, section):
        binary = section.lines[0].mark == ">>"
        # One more exchange shows that all before it is done, and that nothing stray was sent.
        self._barrier = [Line(f"after {section.title!r}", *line) for line in (
            [(">>", "NOOP opaque=99"), ("<<", "NOOP OK opaque=99")] if binary else
            [(">", "mn"), ("<", "MN")])]
        for line in section.lines:
            self._take(line)
        if section.lines[-1].text != "closed":
            self._drain()

    def _take(self, line):
        if line.mark == "!":
            self._direct(line)
        elif line.mark.startswith("<"):
            self._expected.append(line)
        else:
            if self._expected and (not self._delivery.pipelined or PLACEHOLDER.search(line.text)):
                self._settle()
            text = self._placeholders.fill(line.text)
            self._unsent += wire_packet(text) if line.mark == ">>" else wire_text(text)

    def _direct(self, line):
        if line.text == "closed":
            self._settle()
            assert self._connection.read_some() == b"", f"{line.place}: expected the end"
        else:
            self._drain()
            self._clock.advance(int(line.text.removeprefix("wait ")))

    def _drain(self):
        for line in self._barrier:
            self._take(line)
        self._settle()

    def _settle(self):
        self._send(self._unsent)
        for line in self._expected:
            try:
                self._check(line)
            except (EOFError, OSError) as error:
                raise AssertionError(f"{line.place}: no {line.text[:200]!r}: {error}") from None
        self._unsent, self._expected = b"", []

    def _send(self, data):
        for start, end in itertools.pairwise([0, *self._delivery.cuts(len(data)), len(data)]):
            if start > 0:
                # A worker that has answered this has also seen the piece sent before it, so
                # with -t 1 no two pieces are received as one.
                self._control.command("mn")
            try:
                self._connection.send(data[start:end])
            except ConnectionError:
                return  # Some requests are refused before their end; the replies decide.

    def _check(self, line):
        if line.mark == "<<":
            self._compare(line, line.text, describe(self._connection.read_packet()))
            return
        for expected in wire_text(line.text).decode("latin-1").split("\n")[:-1]:
            self._compare(line, expected, self._connection.read_raw_line()[:-1].decode("latin-1"))

    def _compare(self, line, expected, actual):
        if not self._placeholders.matches(expected, actual):
            raise AssertionError(f"{line.place}: expected {expected[:300]!r}, got {actual[:300]!r}")
