"""Clients that send random pipelined commands and record what they see, and when."""

import itertools
import random
import time

from concurrency.linearizability import Operation, Reply
from harness.text import encode

COUNTER_VERBS = dict(get=8, set=1, add=2, cas=3, incr=8, touch=1, delete=1)
BLOB_VERBS = dict(get=8, set=3, add=2, cas=3, append=3, touch=2, delete=1, lease=4, invalidate=1)
SIZES = {20: 12, 300: 6, 4000: 2, 20_000: 1}

LINES = dict(
    get="gets {key}", set="set {key} 0 0 {size}", add="add {key} 0 0 {size}",
    cas="cas {key} 0 0 {size} {token}", append="append {key} 0 0 {size}", incr="incr {key} 1",
    touch="touch {key} 10000", delete="delete {key}", lease="mg {key} N10000 v c",
    invalidate="md {key} I")
STATUSES = dict(STORED="done", TOUCHED="done", DELETED="done", HD="done", EXISTS="refused",
                NOT_FOUND="missing", NF="missing", NOT_STORED="missing")


class Recorder:
    """No two of its values are equal, nor equal to another recorder's."""

    def __init__(self, number, client, seed):
        self.history = []
        self._number = number
        self._client = client
        self._random = random.Random(f"{seed}/{number}")
        self._serials = itertools.count(1)
        self._tokens = {}

    def play_batch(self, keys):
        """Keys whose names start with "counter" hold numbers."""
        plans = [self._plan(self._random.choice(keys))
                 for _ in range(self._random.choice([1, 2, 4, 16]))]
        data = b"".join(self.request(*plan) for plan in plans)
        sent = time.monotonic_ns()
        self._client.send(data)
        for key, verb, value, token in plans:
            reply = self.read_reply(key, verb)
            self.history.append(
                Operation(self._number, key, verb, value, token, sent, time.monotonic_ns(), reply))
            if reply.token:
                self._tokens[key] = reply.token

    def _weighted(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _plan(self, key):
        counter = key.startswith("counter")
        verb = self._weighted(COUNTER_VERBS if counter else BLOB_VERBS)
        if verb == "cas" and key not in self._tokens:
            verb = "get"
        value = None
        if verb in ("set", "add", "cas", "append"):
            value = b"%d%02d00000" % (next(self._serials), self._number)
            if not counter:
                value = b"<%s>" % value * (self._weighted(SIZES) // (len(value) + 2))
        return key, verb, value, self._tokens[key] if verb == "cas" else None

    def request(self, key, verb, value, token):
        return encode(LINES[verb].format(key=key, size=len(value or b""), token=token), value)

    def read_reply(self, key, verb):
        if verb == "get":
            items = self._client.read_items()
            assert items.keys() <= {key}, f"asked for {key} and got {list(items)}"
            return Reply("done", items[key].value, items[key].cas) if items else Reply("missing")
        if verb == "lease":
            status, flags, value = self._client.read_meta()
            assert status == "VA", status
            return Reply("done", value, int(flags.pop("c")), "".join(sorted(flags)))
        line = self._client.read_line()
        if line.isdigit():
            return Reply("done", line.encode())
        assert line in STATUSES, f"{verb} {key}: {line}"
        return Reply("refused" if (verb, line) == ("add", "NOT_STORED") else STATUSES[line])
