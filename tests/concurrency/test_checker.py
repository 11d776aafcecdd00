"""The linearizability checker accepts what is legal, and catches planted bugs."""

import pytest

from concurrency.linearizability import Operation, Reply, find_violation, violations
from concurrency.recording import Recorder
from harness.text import encode

DONE, MISSING = Reply("done"), Reply("missing")


def write(client, sent, answered, value):
    return Operation(client, "key", "set", value, None, sent, answered, DONE)


def read(client, sent, answered, value):
    reply = Reply("done", value) if value else MISSING
    return Operation(client, "key", "get", None, None, sent, answered, reply)


@pytest.mark.parametrize("legal, rest", [
    pytest.param(True, [write(0, 2, 9, b"new"), read(1, 3, 4, b"old"), read(1, 5, 6, b"new")],
                 id="a write takes effect at some point while it is under way"),
    pytest.param(False, [write(0, 2, 9, b"new"), read(1, 3, 4, b"new"), read(2, 5, 6, b"old")],
                 id="but only once"),
    pytest.param(False, [write(0, 2, 3, b"new"), read(1, 4, 5, b"old")],
                 id="and before it is answered"),
    pytest.param(False, [read(1, 2, 3, b"new"), write(0, 4, 5, b"new")],
                 id="and after it is sent"),
    pytest.param(False, [write(0, 2, 3, b"new"), read(0, 2, 3, b"old")],
                 id="a pipeline keeps its order"),
    pytest.param(True, [read(1, 2, 3, None)], id="an item may be evicted"),
    pytest.param(False, [read(1, 2, 3, None), read(2, 4, 5, b"old")], id="but then stays away"),
])
def test_written_histories(legal, rest):
    assert (find_violation([write(0, 0, 1, b"old"), *rest], may_evict=True) is None) == legal


def test_a_miss_needs_an_eviction():
    assert find_violation([write(0, 0, 1, b"old"), read(1, 2, 3, None)], may_evict=False)


# Each of these bugs lies between a real server and the recorder.

def sending(verb, in_its_place):
    class Bug(Recorder):
        def request(self, key, planned, value, token):
            if planned != verb:
                return super().request(key, planned, value, token)
            return encode(in_its_place.format(key=key, size=len(value or b"")), value)
    return Bug


def seeing(change):
    class Bug(Recorder):
        def read_reply(self, key, verb):
            reply = super().read_reply(key, verb)
            earlier = [each for each in self.history[-50:] if each.verb == verb == "get"]
            return change(reply, key, earlier) if len(self.history) % 20 == 0 else reply
    return Bug


def torn(reply, key, earlier):
    return reply._replace(value=reply.value[:-1] + b"9") if reply.value else reply


def outdated(reply, key, earlier):
    return next((each.reply for each in earlier if each.key == key), reply)


def foreign(reply, key, earlier):
    return next((each.reply for each in earlier if each.key != key), reply)


def second_winner(reply, key, earlier):
    return reply._replace(marks="WX") if reply.marks == "XZ" else reply


def repeated_token(reply, key, earlier):
    return reply._replace(token=1) if reply.token else reply


BUGS = {
    "a deleted value returns": sending("delete", "touch {key} 0"),
    "cas ignores its token": sending("cas", "replace {key} 0 0 {size}"),
    "an increment is lost": sending("incr", "incr {key} 0"),
    "append loses the old value": sending("append", "replace {key} 0 0 {size}"),
    "a torn value": seeing(torn),
    "an overwritten value returns": seeing(outdated),
    "another key's value": seeing(foreign),
    "two winners": seeing(second_winner),
    "a token repeats": seeing(repeated_token),
}


def record_in_turns(server, kind):
    recorders = [kind(number, server.text(), seed=0) for number in range(3)]
    for recorder in recorders * 200:
        recorder.play_batch(["counter", "blob0", "blob1"])
    return [operation for recorder in recorders for operation in recorder.history]


def test_without_a_bug_nothing_is_found(server):
    assert violations(record_in_turns(server, Recorder), may_evict=False) == {}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found_although_evictions_are_allowed(server, bug):
    assert violations(record_in_turns(server, BUGS[bug]), may_evict=True)
