"""Random traffic goes to ringcached and to stock memcached, and the replies must be equal.

The requests are seeded, and some are malformed. They are pipelined to ringcached, and sent one at
a time to stock. Before replies are compared, CAS tokens become their order of first appearance,
times left are rounded, and idle times are dropped. Against the installed memcached, whose version
may be older, only well-formed text and binary requests are sent.
"""

import base64
import re

import pytest

from harness.binary import Opcode, Packet
from harness.programs import installed
from harness.seeds import seeds
from harness.server import PREDICTABLE_STOCK
from protocol.traffic import CHOSEN_TOKENS, DIALECTS, MAX_U32, TTL_STEP, Traffic

SEEDS = seeds(2)
BATCHES = 600
COUNTERS = (r"cmd_(get|set|touch|flush)|(get|delete|incr|decr|cas|touch)_(hits|misses)|cas_badval"
            r"|evictions|store_too_large")


class Side:
    """One server, whose replies are rewritten so that those of a correct one equal stock's."""

    def __init__(self, server):
        self._text = server.text()
        self._binary = server.binary()
        self.tokens = []  # in the order of their first appearance
        self._ordinals = {}

    def exchange(self, dialect, data):
        """Sends requests and a no-op, and returns all the replies before the no-op's."""
        if dialect == "binary":
            self._binary.send(data + Packet(Opcode.NOOP).encode())
            return [packet._replace(cas=self._name_token(packet.cas))
                    for packet in iter(self._binary.read_packet, Packet(Opcode.NOOP))]
        self._text.send(data + b"mn\r\n")
        return [self._text_reply(line) for line in iter(self._text.read_line, "MN")]

    def counters(self):
        return {name: value for name, value in self._text.stats().items()
                if re.fullmatch(COUNTERS, name)}

    def _name_token(self, token):
        token = int(token)
        if token and token not in self._ordinals:
            self._ordinals[token] = len(self.tokens)
            self.tokens.append(token)
        return f"#{self._ordinals[token]}" if 0 < token < CHOSEN_TOKENS else str(token)

    def _text_reply(self, line):
        status, *words = line.split(" ")
        if status == "VALUE":
            words[3:] = map(self._name_token, words[3:])
            return status, *words, self._text.read_block(int(words[2]))
        if status in ("VA", "HD", "EN", "NF", "NS", "EX"):
            value = [self._text.read_block(int(words[0]))] if status == "VA" else []
            flags = re.sub(r"\bk(\S+) b\b", decoded_key, " ".join(words)).split(" ")
            return status, *(self._field(flag[:1], flag[1:]) for flag in flags), *value
        if status == "ME":
            return status, *(self._field(*word.split("=")) for word in words[1:])
        return line

    def _field(self, name, text):
        if name in ("c", "cas"):
            return name + self._name_token(text)
        if name in ("t", "exp") and text != "-1":
            # Stock lets the time left wrap round when the same command expired the item.
            return f"{name}~{round(int(text) / TTL_STEP) if int(text) < 2**31 else 0}"
        return name if name in ("l", "la") else name + text


def decoded_key(match):
    """Stock echoes a key in the form in which it was stored, and ringcached as it was asked."""
    return "k" + base64.b64decode(match[1]).decode()


def abridged(thing):
    text = re.sub(r"(.)\1{20,}", lambda run: f"{{{run[1]}*{len(run[0])}}}", repr(thing))
    return text if len(text) < 400 else f"{text[:300]}...{text[-80:]}"


def compare(ours, stock, traffic, dialects):
    """Stock gets one request at a time, as what it stores depends on the replies in flight."""
    story = []
    for _ in range(BATCHES):
        dialect = traffic.pick(*dialects)
        batch = [DIALECTS[dialect](traffic) for _ in range(traffic.pick(1, 1, 3, 12))]
        requests = [request(stock.tokens) for request in batch]
        actual = ours.exchange(dialect, b"".join(request(ours.tokens) for request in batch))
        expected = []
        for request in requests:
            replies = stock.exchange(dialect, request)
            story.append((request, replies))
            expected += replies
            if actual[:len(expected)] != expected:
                fail(story, actual[len(expected) - len(replies):])
        if actual != expected:
            fail(story, actual[len(expected):])


def fail(story, actual):
    lines = [f"{abridged(request)}\n    {abridged(replies)}" for request, replies in story[-40:]]
    pytest.fail("\n".join(["Requests, and stock's replies:", *lines, "where ringcached went on:",
                           f"    {abridged(actual[:6])}"]), pytrace=False)


@pytest.fixture
def ours(start_server, seed):
    return Side(start_server("-t", 3, f"--ownership={'strict' if seed % 2 else 'lend'}"))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sanitize
def test_against_the_reference_memcached(launcher, stock_program, ours, seed):
    stock = Side(launcher.memcached(stock_program, *PREDICTABLE_STOCK))
    compare(ours, stock, Traffic(seed, malformed=0.08), ["text", "meta", "meta", "binary"])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sanitize
def test_against_the_installed_memcached(launcher, ours, seed):
    """Versions differ in meta flags, error messages and counters from 2^63, but not in the rest."""
    stock = Side(launcher.memcached(installed("memcached"), *PREDICTABLE_STOCK))
    compare(ours, stock, Traffic(seed, largest_number=MAX_U32), ["text", "binary"])


@pytest.mark.parametrize("seed", SEEDS[:1])
def test_counters_equal_the_reference_memcached_s(launcher, stock_program, ours, seed):
    stock = Side(launcher.memcached(stock_program, *PREDICTABLE_STOCK))
    compare(ours, stock, Traffic(seed), ["text"])
    assert ours.counters() == stock.counters()


def test_a_difference_is_found(launcher, start_server):
    stock = Side(launcher.memcached(installed("memcached"), *PREDICTABLE_STOCK))
    with pytest.raises(pytest.fail.Exception, match="where ringcached went on"):
        compare(Side(start_server("-C")), stock, Traffic(0), ["text"])
