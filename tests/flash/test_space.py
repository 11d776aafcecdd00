"""What is kept, as memory and the disk fill."""

import random

import pytest

from flash.tier import numbered, read_all, store_on_disk, value_of
from harness.waiting import wait_until
from limits.crowd import MIB, Crowd, rss_bound, shed_count, wait_for_stat


@pytest.mark.parametrize("count, size", [(50_000, 1000), (70, 700_000)])
def test_nothing_is_evicted_while_there_is_room(start_tier, count, size):
    server = start_tier(size="128m")
    client = server.text()
    small, items = numbered(5000, 50, "small"), numbered(count, size)
    client.set_many(small.items())
    client.set_many(items.items())
    stats = client.stats()
    assert stats["evictions"] == 0
    assert stats["extstore_bytes_written"] < 1.2 * size * stats["extstore_objects_written"] + MIB
    assert read_all(client, small | items) == small | items
    assert server.peak_rss() < rss_bound(16)


@pytest.mark.sanitize
def test_dead_space_is_compacted_and_loses_nothing(start_tier):
    client = start_tier(size="20m", memory=8).text()
    draw, items = random.Random(1), {}
    sizes = draw.choices([800, 5000, 40_000, 150_000], [60, 30, 8, 2], k=1500)
    while client.stats()["extstore_compact_rescues"] < 200:
        written = {f"k{n}": value_of(draw.randrange(1 << 20), sizes[n])
                   for n in draw.sample(range(len(sizes)), 200)}
        client.set_many(written.items())
        items |= written
    assert read_all(client, items) == items
    assert client.stats()["extstore_page_evictions"] == client.stats()["evictions"] == 0


@pytest.mark.sanitize
def test_a_full_disk_evicts_the_oldest_but_what_was_read(start_tier):
    client = start_tier("-o", "ext_recache_rate=0", size="16m", memory=8).text()
    read = numbered(100, prefix="read") | numbered(1, 200_000, "read-large")
    store_on_disk(client, read | numbered(100, prefix="unread"))
    for batch in range(10):
        assert read_all(client, read) == read
        client.set_many(numbered(800, 4000, f"later{batch}-").items())
    assert read_all(client, numbered(100, prefix="unread")) == {}
    stats = client.stats()
    assert stats["extstore_page_evictions"] > 0 and stats["miss_from_extstore"] == 0
    assert stats["extstore_objects_evicted"] >= 100 and stats["extstore_compact_lost"] == 0
    assert stats["extstore_bytes_used"] > 0.6 * stats["extstore_limit_maxbytes"]


def test_a_full_index_evicts_the_oldest_keys_and_keeps_a_lock(start_tier):
    client = start_tier("-o", "ext_item_size=0", memory=8).text()
    prefix = "p" * 200
    client.set_many(numbered(40_000, 100, prefix).items())
    assert client.store("add", "lock", "mine") == "STORED"
    newest = numbered(5000, 100, "new" + prefix)
    client.set_many(newest.items())
    assert client.get("lock") == b"mine" and client.get(f"{prefix}0") is None
    assert read_all(client, newest) == newest
    assert client.stats()["extstore_objects_used"] > 15_000


def test_small_items_do_not_push_out_the_keys_of_disk_items(start_tier):
    client, items = start_tier(memory=8).text(), numbered(5000)
    store_on_disk(client, items)
    client.set_many(numbered(60_000, 200, "small").items())
    assert client.stats()["evictions"] > 20_000 and read_all(client, items) == items


def test_slow_readers_of_large_values_leave_memory_for_another(start_tier):
    server = start_tier("-o", "ext_recache_rate=0", memory=64)
    client, items = server.text(), numbered(30, 900_000)
    store_on_disk(client, items)
    with Crowd(server) as crowd:
        for _ in range(10):
            crowd.join([("get " + " ".join(items) + "\r\n").encode()])
        crowd.push()
        wait_until(lambda: client.stats()["memory_uploads"] > 10 * MIB, "they hold values")
        assert client.get("key0") == items["key0"] and shed_count(client) == 0


def test_without_eviction_the_disk_fills_and_then_writes_are_refused(start_tier):
    client = start_tier("-M", size="16m", memory=8).text()
    items = {}
    for key, value in numbered(3000, 10_000).items():
        if client.store("set", key, value) != "STORED":
            break
        items[key] = value
    assert 1500 < len(items) < 3000
    assert read_all(client, items) == items and client.stats()["evictions"] == 0


def test_the_daily_limit_holds_and_prefers_what_was_read(start_tier):
    client = start_tier("-o", "ext_daily_writes=64", memory=8).text()
    client.set_many(numbered(4000, 4000, "unread").items())
    assert 3 * MIB < client.stats()["extstore_bytes_written"] < 5 * MIB
    read = numbered(200, 4000, "read")
    client.set_many(read.items())
    read_all(client, read)
    written = client.stats()["extstore_objects_written"]
    client.set_many(numbered(8000, 4000, "more").items())
    assert client.command("extstore item_age 0") == "OK"
    client.advance_clock(1)
    wait_until(lambda: client.stats()["extstore_objects_written"] >= written + 200, "more has gone")
    assert read_all(client, read) == read
    assert client.stats()["extstore_objects_written"] < written + 500


def test_clients_that_do_not_read_their_disk_values_keep_the_bound(start_tier):
    server = start_tier("-o", "ext_recache_rate=0", memory=32)
    client = server.text()
    small, large = numbered(100, 15_000, "s"), numbered(30, 900_000, "l")
    store_on_disk(client, small | large)
    client.set_many(numbered(30_000, 900, "fill").items())
    with Crowd(server) as crowd:
        for n in range(400):
            crowd.join([("get " + " ".join(large if n % 2 else small) + "\r\n").encode() * 5])
        crowd.push_until_stuck()
        wait_until(lambda: client.stats()["memory_uploads"] > 3 * MIB, "they hold large values")
        assert client.get("s0") == small["s0"]
    wait_for_stat(client, "memory_uploads", 0)
    assert read_all(client, large) == large
    assert server.peak_rss() < rss_bound(32)
