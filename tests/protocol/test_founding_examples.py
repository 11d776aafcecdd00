"""The README's two examples, on a fresh server with any number of threads."""

import re

import pytest

pytestmark = pytest.mark.parametrize("threads", [1, 2, 3, 8])


def test_optimistic_locking(start_server, threads):
    client = start_server("-t", threads).text()
    assert client.command("set a 0 0 1", "x") == "STORED"
    assert client.lines("gets a") == ["VALUE a 0 1 1", "x"]
    assert client.command("set a 0 0 1", "y") == "STORED"
    assert client.lines("gets a") == ["VALUE a 0 1 2", "y"]
    assert client.command("cas a 0 0 1 1", "z") == "EXISTS"
    assert client.command("cas a 0 0 1 2", "z") == "STORED"
    assert client.lines("gets a") == ["VALUE a 0 1 3", "z"]


def test_a_quiet_server_counts_tokens_across_keys_and_connections(start_server, threads):
    server = start_server("-t", threads)
    clients = [server.text() for _ in range(threads)]
    for token in range(1, 50):
        client, key = clients[token % threads], f"key{token}"
        client.set(key, "x")
        assert client.gets(key)[key].cas == token
        assert client.command(f"delete {key}") == "DELETED"


def test_seeing_what_is_cached(start_server, threads):
    client = start_server("-t", threads).text()
    expiry = client.stats()["time"] + 1000
    client.set("a", "hello")
    client.set("b", "world", ttl=expiry)
    client.set("c", "again")

    items = client.stats("items")
    assert items["items:1:number"] == 3
    assert 0 <= items["items:1:age"] <= client.stats()["uptime"]
    for name in ("evicted", "evicted_nonzero", "evicted_time", "outofmemory", "tailrepairs",
                 "reclaimed", "expired_unfetched", "evicted_unfetched"):
        assert items[f"items:1:{name}"] == 0

    listing = {"ITEM a [5 b; 0 s]", f"ITEM b [5 b; {expiry} s]", "ITEM c [5 b; 0 s]"}
    assert sorted(client.lines("stats cachedump 1 0")) == sorted(listing)
    for limit in (1, 2, 3):
        lines = client.lines(f"stats cachedump 1 {limit}")
        assert len(lines) == len(listing.intersection(lines)) == limit


def test_walking_every_class_lists_every_key_once(start_server, threads):
    client = start_server("-t", threads).text()
    sizes = {f"key{number}": 40_000 if number % 5000 == 0 else number % 300
             for number in range(20_000)}
    client.set_many((key, b"v" * size) for key, size in sizes.items())
    listed = [re.fullmatch(r"ITEM (\S+) \[(\d+) b; 0 s\]", line).groups()
              for size_class in range(64)
              for line in client.lines(f"stats cachedump {size_class} 0")]
    assert len(listed) == len(sizes)
    assert {key: int(size) for key, size in listed} == sizes
