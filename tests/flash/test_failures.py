"""Whatever the disk does, no value is wrong and the rest of the cache is served."""

import os
import random
import resource

import pytest

from flash.tier import every_kind, numbered, read_all, store_on_disk
from harness.text import encode
from harness.waiting import wait_until
from limits.crowd import MIB, wait_for_stat

pytestmark = pytest.mark.sanitize


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
        os.fsync(file.fileno())


def check_ram_cache(client):
    items = numbered(6000, 4000, "ram")
    client.set_many(items.items())
    newest = dict(list(items.items())[-1000:])
    assert read_all(client, newest) == newest and client.stats()["evictions"] > 0


def test_damage_is_a_counted_miss(server, client, disk):
    items = every_kind() | numbered(300)
    store_on_disk(client, items)
    draw = random.Random(1)
    for _ in range(40):
        overwrite(disk, draw.randrange(4096, 2 * MIB), draw.randbytes(2))
    found = read_all(client, items)
    assert found.items() < items.items()
    stats = client.stats()
    lost = len(items) - len(found)
    assert stats["badcrc_from_extstore"] == stats["miss_from_extstore"] == lost
    assert stats["get_misses"] == lost and "damaged" in server.log


def test_an_older_version_in_the_right_place_is_not_served(client, disk):
    store_on_disk(client, {"key": b"o" * 1000})
    with open(disk, "rb") as file:
        older = file.read(8192)[4096:]
    assert client.command("delete key") == "DELETED"
    store_on_disk(client, {"key": b"n" * 1000})
    overwrite(disk, 8192, older)
    assert client.get("key") is None and client.stats()["badcrc_from_extstore"] == 1


def test_a_write_that_loses_the_value_finds_no_item(client, disk):
    store_on_disk(client, numbered(3))
    os.truncate(disk, 4096)
    assert client.store("append", "key0", "x") == "NOT_STORED"
    assert client.command("incr key1 1") == "NOT_FOUND"
    assert client.get("key2") is None
    assert all(client.store("add", f"key{n}", "x") == "STORED" for n in range(2))


def test_a_damaged_page_is_still_reclaimed(start_tier, disk):
    client = start_tier(size="8m", memory=8).text()
    store_on_disk(client, numbered(100))
    overwrite(disk, 4096, bytes(20 * 1024))
    client.set_many(numbered(5000, 4000, "later").items())
    wait_until(lambda: client.stats()["extstore_compact_lost"] == 20, "their keys are gone")
    assert read_all(client, numbered(100)) == {} and client.stats()["get_extstore"] == 0


def test_a_failing_disk_leaves_a_ram_cache(server, client):
    items = numbered(10)
    store_on_disk(client, items)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
    check_ram_cache(client)
    assert "cannot write to" in server.log and client.stats()["extstore_write_errors"] > 0
    assert read_all(client, items) == items


@pytest.mark.stalls_the_disk
def test_a_stuck_disk_delays_only_what_needs_it(server, client):
    items = numbered(10)
    store_on_disk(client, items)
    assert client.command("debugfault stuck_disk 1") == "OK"
    waiting, leaving = server.text(), server.text()
    for reader in waiting, leaving:
        reader.send(encode("get key0 key1"))
    leaving.close()
    check_ram_cache(client)
    assert waiting.read_items() == {} and client.get("key2") is None
    stats = client.stats()
    assert stats["extstore_down"] == 1 and stats["timeout_from_extstore"] >= 3

    assert client.command("debugfault stuck_disk 0") == "OK"
    wait_for_stat(client, "extstore_down", 0)
    wait_until(lambda: read_all(client, items) == items, "the items are read again")


@pytest.mark.stalls_the_disk
def test_a_server_whose_disk_is_stuck_stops_and_saves(start_tier, disk):
    server = start_tier("-e", f"{disk}.saved", env={"RINGCACHE_FAULTS": "stuck_disk=1"})
    client = server.text()
    client.set_many(numbered(10).items())
    assert client.command("extstore item_age 0") == "OK"
    client.advance_clock(1)
    wait_until(lambda: client.stats()["extstore_io_queue"] > 0, "a write has begun")
    assert server.stop() == 0
    assert read_all(start_tier("-e", f"{disk}.saved").text(), numbered(10)) == numbered(10)
