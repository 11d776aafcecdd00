"""Three nodes behind twemproxy, configured by the example in docs/operating.md."""

import re
from collections import Counter

import pytest

from harness.parallel import repeating
from harness.process import LOOPBACK, Process
from harness.programs import installed
from harness.server import ROOT
from harness.text import encode
from harness.waiting import wait_until

KEYS = [f"key{number}" for number in range(300)]


@pytest.fixture
def nodes(start_server):
    return [start_server("-t", 2) for _ in range(3)]


@pytest.fixture
def proxy(launcher, nodes):
    address, directory = (LOOPBACK, launcher.free_port()), launcher.directory()
    page = (ROOT / "docs/operating.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    endpoints = iter(["%s:%d" % address, *(node.endpoint for node in nodes)])
    (directory / "pool.yml").write_text(re.sub(r"[\d.]+:11211", lambda _: next(endpoints), example))
    command = [installed("nutcracker"), "-c", "pool.yml", "-a", LOOPBACK,
               "-s", launcher.free_port()]
    return launcher.adopt(Process(command, directory, address))


def keys_on(node):
    return set(node.text().gets(*KEYS))


def test_keys_spread_over_the_nodes(nodes, proxy):
    client = proxy.text()
    for key in KEYS:
        client.set(key, key)
    shares = [keys_on(node) for node in nodes]
    assert sorted(key for share in shares for key in share) == sorted(KEYS)
    assert min(map(len, shares)) > len(KEYS) / 6
    assert {key: item.value.decode() for key, item in client.gets(*KEYS).items()} == dict(
        zip(KEYS, KEYS))


def test_a_value_that_is_too_large_leaves_the_shared_connection_in_step(proxy):
    client = proxy.text()
    client.send(encode(f"set a 0 0 {2 << 20}", b"x" * (2 << 20)) + encode("add a 0 0 1", "y"))
    assert client.read_line() == "SERVER_ERROR object too large for cache"
    assert client.read_line() == "STORED"


class Load:
    """Writes new values to its keys and reads them back. Errors and misses are allowed."""

    def __init__(self, client, keys):
        self.rounds = 0
        self.failures = Counter()
        self._client = client
        self._keys = keys

    def round(self):
        values = {key: f"{key}/{self.rounds}/".encode() * 20 for key in self._keys}
        self._client.send(b"".join(encode(f"set {key} 0 0 {len(value)}", value)
                                   for key, value in values.items()))
        stored = {key for key in values if self._client.read_line() == "STORED"}
        for key, value in values.items():
            line = self._client.command(f"get {key}")
            if line.startswith("VALUE"):
                found = self._client.read_block(int(line.split()[3]))
                assert self._client.read_line() == "END"
                assert found == value or (key not in stored and found.startswith(key.encode()))
            if key not in stored or not line.startswith("VALUE"):
                self.failures[key] += 1
        self.rounds += 1


def test_a_node_dies_and_returns_under_load(start_server, nodes, proxy):
    loads = [Load(proxy.text(), KEYS[half::2]) for half in range(2)]

    def await_rounds():
        target = max(load.rounds for load in loads) + 2
        wait_until(lambda: min(load.rounds for load in loads) >= target, "the load goes on")

    with repeating(loads[0].round), repeating(loads[1].round):
        await_rounds()
        lost = keys_on(nodes[0])
        nodes[0].kill()
        await_rounds()
        revived = start_server(port=nodes[0].port)
        wait_until(lambda: keys_on(revived) == lost, "the node has its keys again")
    assert {key for load in loads for key in load.failures} == lost
