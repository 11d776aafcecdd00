"""The cache's memory follows what is wanted now: across sizes, expiry, flushes and limits."""

import itertools
import os
import re

import pytest

from compression.records import fill_steadily
from harness.text import encode
from harness.waiting import wait_until
from limits.crowd import KIB, MIB, fill, noise, rss_bound, wait_for_stat

OUT_OF_MEMORY = "SERVER_ERROR out of memory storing object"


def look_aside(client, keys, value):
    """Reads each key and sets those that miss. Returns the share that hit."""
    hits = 0
    batch_size = max(1, 64_000 // len(value))
    for start in range(0, len(keys), batch_size):
        batch = keys[start:start + batch_size]
        found = client.gets(*batch)
        hits += len(found)
        if len(found) < len(batch):
            client.set_many((key, value) for key in batch if key not in found)
    return hits / len(keys)


def test_no_calcification(start_server, record_property):
    server = start_server("-m", 128, "-t", 2)
    client = server.text()
    fill(client, 128, value_size=60)
    assert client.stats()["evictions"] > 0
    for size in 5000, 200_000, 300:
        keys = [f"{size}:{n}" for n in range(50 * MIB // size)]
        ratios = []
        while len(ratios) < 4 and max(ratios, default=0) < 0.9:
            ratios.append(look_aside(client, keys, noise(size)))
        record_property(f"hits_{size}", ratios)
        assert ratios[-1] >= 0.9, f"values of {size} bytes hit {ratios}"
    assert server.peak_rss() < rss_bound(128)


@pytest.mark.parametrize("ending", ["debugtime 100", "flush_all", "flush_all 50\r\ndebugtime 50"])
def test_dead_items_leave_unread(client, ending):
    for size, count in (10, 50_000), (5000, 1000), (100_000, 100):
        client.set_many(((f"{size}:{n}", b"v" * size) for n in range(count)), ttl=100)
    assert client.stats()["curr_items"] == 51_100
    client.send(encode(ending))
    for _ in ending.splitlines():
        assert client.read_line() == "OK"
    for name in "curr_items", "bytes", "memory_blobs":
        wait_for_stat(client, name, 0)
    assert client.stats()["cmd_get"] == 0


def test_items_that_expire_among_lasting_ones_leave_unread(client):
    client.send(b"".join(encode(f"set k{n} 0 {n % 2 * 100} 1 noreply", "v") for n in range(50_000)))
    client.advance_clock(100)
    wait_for_stat(client, "curr_items", 25_000)


def test_lowering_the_limit_returns_memory_and_raising_it_makes_room(start_server):
    server = start_server("-m", 96, "-t", 2)
    client = server.text()
    fill(client, 48)
    fill(client, 48, value_size=100_000, prefix="large")
    assert client.command("cache_memlimit 16") == "OK"
    wait_until(lambda: server.rss() < rss_bound(16), "RSS is within the lower bound")
    wait_until(lambda: client.stats()["memory_used"] <= 16 * MIB, "the cache fits")
    assert client.stats()["bytes"] > 8 * MIB

    assert client.command("cache_memlimit 96") == "OK"
    evictions = client.stats()["evictions"]
    fill(client, 48, prefix="later")
    assert client.stats()["evictions"] - evictions < 1000
    assert server.peak_rss() < rss_bound(96)


def lowest_limit(client):
    refusal = client.command("cache_memlimit 8")
    if refusal == "OK":
        return 8
    return int(re.match(r"MEMLIMIT_TOO_SMALL .* from (\d+) to", refusal)[1])


@pytest.mark.parametrize("megabytes, threads", [(64, 2), (256, 4), (1024, 8)])
def test_at_its_lowest_limit_a_cache_holds_what_one_started_so_does(start_server, megabytes,
                                                                    threads):
    server = start_server("-m", megabytes, "-t", threads)
    lowered = server.text()
    lowest = lowest_limit(lowered)
    assert lowered.command(f"cache_memlimit {lowest - 1}").startswith("MEMLIMIT_TOO_SMALL")
    assert lowered.command(f"cache_memlimit {lowest}") == "OK"
    started_so = start_server("-m", lowest, "-t", threads).text()
    keys = [f"wanted{n}" for n in range(lowest * MIB * 6 // 10 // 5000)]
    for client in lowered, started_so:
        fill(client, lowest + 1, value_size=5000)
        assert [look_aside(client, keys, noise(5000)) for _ in range(4)][-1] > 0.95
    assert lowered.stats()["curr_items"] > 0.85 * started_so.stats()["curr_items"]
    assert server.peak_rss() < rss_bound(lowest)


@pytest.mark.parametrize("options, limit", [(("-m", 8192, "-t", 64), 128), (("-I", "16m"), 31),
                                            ((), "100g")])
def test_a_limit_that_would_not_work_is_refused_with_the_range(start_server, options, limit):
    client = start_server(*options).text()
    before = client.stats()["limit_maxbytes"]
    ends = re.match(r"MEMLIMIT_\w+ .* from (\d+) to (\d+) MiB",
                    client.command(f"cache_memlimit {limit}")).groups()
    assert client.stats()["limit_maxbytes"] == before
    for end in ends:
        assert client.command(f"cache_memlimit {end}") == "OK"


def test_without_eviction_the_limit_cannot_fall_below_the_items(start_server):
    client = start_server("-m", 64, "-M").text()
    fill(client, 30)
    lowest = lowest_limit(client)
    assert 30 < lowest < 45 and client.command(f"cache_memlimit {lowest}") == "OK"
    client.set("more", noise(100_000))


@pytest.mark.parametrize("megabytes, others, copies", [(16, 0, 4), (32, 20, 8)])
def test_an_append_does_not_evict_its_own_item(start_server, megabytes, others, copies):
    """In the smaller cache the old value, the upload and the new value cannot all fit."""
    client, part = start_server("-m", megabytes, "-I", "8m").text(), noise(1000 * 1000)
    client.set("a", part * 4)
    fill(client, others)
    assert (client.store("append", "a", part * 4) == "STORED") == (copies == 8)
    assert bool(client.get("a") == part * copies)


def test_bytes_is_what_items_really_take(start_server):
    client = start_server("-m", 16).text()
    fill(client, 10, value_size=20)
    stats = client.stats()
    assert 11 * MIB < stats["bytes"] < stats["limit_maxbytes"] < stats["nominal_bytes"]


@pytest.mark.parametrize("take", ["add lock{} 0 300 1\r\nx", "mg lock{} N300", "ma lock{} N300"])
def test_a_lock_outlives_half_a_cache_of_fills(start_server, take):
    client = start_server("-m", 32).text()
    value = noise(1000)
    locks = [f"lock{n}" for n in range(70)]
    look_aside(client, [f"old{n}" for n in range(40_000)], value)
    for number, lock in enumerate(locks):
        assert client.get(lock) is None
        assert client.command(take.format(number)) in ("STORED", "HD W", "HD")
        look_aside(client, [f"{number}:{n}" for n in range(16 * MIB // 1000 // 20)], value)
        if number >= 19:
            assert client.store("add", locks[number - 19], "y") == "NOT_STORED"


def test_the_largest_value(start_server):
    """RINGCACHE_ITEM_MIB=1024 tries the largest -I, which takes about 6 GiB."""
    item = int(os.environ.get("RINGCACHE_ITEM_MIB", 32))
    server = start_server("-m", 2 * item, "-I", f"{item}m", "-t", 2)
    client = server.text()
    fill(client, min(2 * item, 256))
    for seed in range(3):
        value = (noise(MIB + 1, seed) * item)[:item * MIB - 100]
        client.set("huge", value)
        assert bool(client.get("huge") == value), "the value came back wrong"
    assert client.store("set", "huge", value + b"v" * 100).startswith("SERVER_ERROR object too")
    assert server.peak_rss() < rss_bound(2 * item)


def fill_until_refused(client, size, prefix="fill"):
    """A little at a time: a long pipeline's buffers would borrow room, and repay it later."""
    value, batch = noise(size), 1 + 16 * KIB // (size + 30)
    for first in itertools.count(0, batch):
        stored = client.stats()["total_items"]
        client.set_many((f"{prefix}{n}", value) for n in range(first, first + batch))
        if client.stats()["total_items"] < stored + batch:
            return


@pytest.mark.parametrize("size", [1000, 100_000])
def test_without_eviction_a_full_cache_refuses(start_server, size):
    server = start_server("-m", 8, "-M", "-t", 2)
    client = server.text()
    value = noise(size)
    fill_until_refused(client, size)
    assert client.store("set", "one_more", value) == OUT_OF_MEMORY
    stats = client.stats()
    assert stats["evictions"] == 0 and stats["curr_items"] == stats["total_items"]
    assert stats["curr_items"] * size > 0.7 * 8 * MIB
    assert client.get("fill0") == value

    for n in range(stats["curr_items"] // 2):
        client.send(encode(f"delete fill{n} noreply"))
    client.set("one_more", value)
    assert server.peak_rss() < rss_bound(8)


@pytest.mark.parametrize("size", [100, 100_000])
def test_without_eviction_a_full_cache_counts_overwrites_and_invalidates(start_server, size):
    client = start_server("-m", 8, "-M", "-t", 2).text()
    client.set("counter", 0)
    fill_until_refused(client, size)
    fill_until_refused(client, 1, "crumb")
    assert client.store("set", "one_more", "x") == OUT_OF_MEMORY
    items = client.stats()["curr_items"]
    for count in range(1, 1200):
        key, value = f"fill{count * 7 % (5 * MIB // size)}", noise(size, count)
        assert client.command("incr counter 1") == str(count)
        client.set(key, value)
        assert client.meta(f"md {key} I").status == "HD"
        stale = client.meta(f"mg {key} v")
        assert "X" in stale.flags and stale.value == value
    assert client.stats()["curr_items"] == items


def test_compression_keeps_the_bound(start_server):
    server = start_server("-m", 16, "-t", 4)
    count = fill_steadily(server.text(), 48)
    assert server.text().stats()["curr_items"] > 0.9 * count
    assert server.peak_rss() < rss_bound(16)
