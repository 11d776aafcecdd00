"""Random requests in the three dialects, for the differential test.

Two servers draw different CAS tokens, so a request is a function from one server's list of
the tokens that it has shown so far to the bytes to send it.

Requests avoid what would make two correct servers differ: every expiry is a multiple of
TTL_STEP, which no run lives to see, and the deliberate differences of docs/migrating.md
are left to the transcripts.
"""

import base64
import itertools
import random
import time

from harness.binary import Opcode, Packet, counter_extras, store_extras, ttl_extras

TTL_STEP = 1000
# Tokens from here up are the test's own, and so equal on both servers.
CHOSEN_TOKENS = 1 << 40
TOKEN = "<token>"
MAX_U32 = 2**32 - 1
MAX_U64 = 2**64 - 1

# Counters stay short: one in a long value keeps that length in stock, but not here.
COUNTER_KEYS = ["a", "b", "counter"]
KEYS = [*COUNTER_KEYS, "c", "user:1234", "k" * 180]
NUMBERS = [0, 1, 2, 9, 10, 99, 1000, MAX_U32, 2**63, MAX_U64]
ODD_VALUES = [b"", b" 12", b"12 ", b"+3", b"-1", b"007", b"1x", b"1 2", b"a\r\nb", b"\x00\xff",
              b"18446744073709551616"]
# Around the sizes at which a record's layout or a value's path through the server changes.
SIZES = [3, 30, 254, 255, 256, 2000, 16_300, 16_384, 17_000, 70_000]
JUNK = ["y", "-", "-1", "+1", "1x", "0", "00", "1.5", "noreply", "Z", "T", "Tx", "F-1", "Cx", "MX",
        "Dx", "Jx", "N-", "v", "q", "9" * 21, "j" * 251]


class Traffic:
    """The choices that all dialects share. `malformed` is the share of requests to damage."""

    def __init__(self, seed, malformed=0, largest_number=MAX_U64):
        self.random = random.Random(seed)
        self.malformed = malformed
        self._numbers = [number for number in NUMBERS if number <= largest_number]
        self._far_time = int(time.time()) + 5 * TTL_STEP
        self._chosen_tokens = itertools.count(CHOSEN_TOKENS)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def key(self, counter=False):
        return self.pick(*COUNTER_KEYS if counter else KEYS)

    def number(self):
        return self.pick(*self._numbers)

    def flags(self):
        return self.pick(0, 0, 1, 65536, MAX_U32)

    def ttl(self, signed=True):
        if self.chance(0.06):
            return self.pick(2678400, -1 if signed else 2592001)
        return self.pick(0, 0, TTL_STEP, 3 * TTL_STEP, self._far_time, 2592000)

    def value(self, key):
        kind = self.weighted({"number": 5, "odd": 2, "sized": 0 if key in COUNTER_KEYS else 8})
        if kind == "number":
            return b"%d" % self.number()
        if kind == "odd":
            return self.pick(*ODD_VALUES)
        return b"v" + self.random.randbytes(self.pick(*SIZES) - 1)

    def new_token(self):
        return next(self._chosen_tokens)

    def old_token(self):
        """A function that picks from a list of tokens, mostly a recent one."""
        age = int(self.random.expovariate(0.4)) + 1
        fixed = self.pick(0, MAX_U64, *[None] * 10)
        return lambda tokens: tokens[-age] if fixed is None and age <= len(tokens) else fixed or 0


def damage(traffic, words, first):
    """Replaces, adds or drops one word from index `first` on."""
    place = traffic.random.randint(first, len(words))
    words[place:place + traffic.pick(0, 1)] = traffic.pick([], [traffic.pick(*JUNK)])


def command_line(traffic, words, value=None):
    """Words that contain TOKEN get one of the server's tokens in its place."""
    line = traffic.pick(*[" "] * 20, "  ").join(map(str, words))
    line += traffic.pick(*["\r\n"] * 20, "\n", " \r\n")
    block = b"" if value is None else value + b"\r\n"
    token = traffic.old_token()
    return lambda tokens: line.replace(TOKEN, str(token(tokens))).encode() + block


def text_store(traffic, verb):
    key = traffic.key()
    value = traffic.value(key)
    words = [verb, key, traffic.flags(), traffic.ttl(), len(value)]
    words += [TOKEN] * (verb == "cas") + ["noreply"] * traffic.chance(0.2)
    if traffic.chance(traffic.malformed):
        # The length stays true, so that what follows is still read as commands.
        words[traffic.pick(1, 2, 3)] = traffic.pick("x", "-", "1x", "+1", "1.5", "j" * 251)
    return command_line(traffic, words, value)


def text_request(traffic):
    verb = traffic.weighted(dict(
        set=10, add=4, replace=3, append=3, prepend=3, cas=6, get=8, gets=10, gat=2, gats=2, incr=5,
        decr=5, delete=3, touch=3, flush_all=0.2))
    if verb in ("set", "add", "replace", "append", "prepend", "cas"):
        return text_store(traffic, verb)
    if verb.startswith("g"):
        words = [verb, *[traffic.ttl()] * verb.startswith("gat")]
        words += [traffic.key() for _ in range(traffic.pick(1, 1, 2, 5))]
    else:
        words = [verb, *{
            "incr": [traffic.key(counter=True), traffic.number()],
            "decr": [traffic.key(counter=True), traffic.number()],
            "delete": [traffic.key(), *[0] * traffic.chance(0.2)],
            "touch": [traffic.key(), traffic.ttl()],
            "flush_all": [0] * traffic.chance(0.5),
        }[verb], *["noreply"] * traffic.chance(0.2)]
    if traffic.chance(traffic.malformed) and verb != "flush_all":
        damaged = list(words)
        damage(traffic, damaged, 1)
        deliberately_different = (verb.startswith("g") and "j" * 251 in damaged or
                                  verb == "delete" and len(damaged) > 4)
        if not deliberately_different:
            words = damaged
    return command_line(traffic, words)


# The flags that each command documents. Any other turns up now and then too.
META_FLAGS = {"mg": "bcfhklOqstuvvvCENRT", "ms": "bcCEFIkOqsTMMN", "md": "bCEIIkOqTxF",
              "ma": "bCENNJDTMqOtcvvk"}
META_MODES = {"ms": "EAPRS", "ma": "I+D-"}
ANY_META_FLAG = "".join(META_FLAGS.values()) + "PL"


def meta_flag(traffic, verb, letter):
    arguments = {
        "C": lambda: TOKEN, "D": traffic.number, "E": traffic.new_token, "F": traffic.flags,
        "J": traffic.number, "M": lambda: traffic.pick(*META_MODES.get(verb, "S")),
        "N": traffic.ttl, "O": lambda: "o" * traffic.pick(0, 1, 31), "T": traffic.ttl,
        "R": lambda: traffic.pick(1, 3, 7) * TTL_STEP // 2}
    return f"{letter}{arguments.get(letter, str)()}"


def meta_request(traffic):
    verb = traffic.weighted(dict(mg=10, ms=8, md=3, ma=4, me=1))
    key = traffic.key(counter=verb == "ma")
    value = traffic.value(key)
    if verb == "me":
        return command_line(traffic, [verb, key])
    letters = traffic.random.sample(META_FLAGS[verb], traffic.random.randint(0, 7))
    letters += [traffic.pick(*ANY_META_FLAG)] * traffic.chance(0.1)
    # Without E, `md x` draws a new token where stock keeps the old one.
    letters += ["E"] * (verb == "md" and "x" in letters)
    letters = list(dict.fromkeys(letters))
    if {"N", "T", "t"} <= set(letters):
        # Between the other two, stock's `t` shows an expiry that the item does not keep.
        letters.sort(key=lambda letter: letter == "t")
    flags = [meta_flag(traffic, verb, letter) for letter in letters]
    if verb == "ma" and {"T", "E"} & set(letters):
        # Stock loses these two flags if the number gets longer.
        flags = [flag for flag in flags if flag[0] != "M"] + ["MD"]
    elif traffic.chance(traffic.malformed) and not {"x", "b"} & set(letters):
        damage(traffic, flags, 0)
    if "b" in letters:
        key = base64.b64encode(key.encode()).decode()
    if verb != "ms":
        return command_line(traffic, [verb, key, *flags])
    # Some bad flags make the server read the value as a command.
    if set(flags) & set(JUNK):
        value = b"value"
    return command_line(traffic, [verb, key, len(value), *flags], value)


def binary_request(traffic):
    family = traffic.weighted(dict(
        GET=8, GETK=4, GAT=2, GATK=1, TOUCH=2, SET=8, ADD=3, REPLACE=3, APPEND=3, PREPEND=3,
        DELETE=3, INCREMENT=4, DECREMENT=4, FLUSH=0.2))
    opcode = Opcode[family + "Q" * (family != "TOUCH" and traffic.chance(0.3))]
    key = traffic.key(counter=family.endswith("CREMENT"))
    value, extras, ttl = b"", b"", traffic.ttl(signed=False)
    if family in ("GAT", "GATK", "TOUCH"):
        extras = ttl_extras(ttl)
    elif family in ("SET", "ADD", "REPLACE"):
        value, extras = traffic.value(key), store_extras(traffic.flags(), ttl)
    elif family in ("APPEND", "PREPEND"):
        value = traffic.value(key)
    elif family.endswith("CREMENT"):
        extras = counter_extras(traffic.number(), traffic.number(), traffic.pick(ttl, MAX_U32))
    elif family == "FLUSH":
        key, extras = "", traffic.pick(b"", ttl_extras(0))
    token = traffic.old_token() if traffic.chance(0.3) else lambda tokens: 0
    opaque = traffic.random.getrandbits(32)
    return lambda tokens: Packet(opcode, key, value, extras, token(tokens), opaque).encode()


DIALECTS = {"text": text_request, "meta": meta_request, "binary": binary_request}
