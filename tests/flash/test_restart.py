"""Disk items survive a restart in place, and only if the files are as they were left."""

import gzip
import shutil
from pathlib import Path

import pytest

from flash.tier import every_kind, numbered, read_all, store_on_disk

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def start_warm(start_tier, disk):
    return lambda *arguments, **options: start_tier("-e", f"{disk}.saved", *arguments, **options)


@pytest.mark.sanitize
def test_items_are_not_rewritten_and_their_pages_are_reclaimed_later(start_warm):
    server = start_warm(size="32m")
    items = every_kind() | numbered(1000)
    store_on_disk(server.text(), items)
    before = server.text().gets(*items)
    assert server.stop() == 0

    client = start_warm("-t", 1, size="32m", memory=8).text()
    assert client.gets(*items) == before
    stats = client.stats()
    assert stats["get_extstore"] == len(items) and stats["extstore_bytes_written"] == 0
    client.set_many(numbered(5000, 8000, "later").items())
    assert read_all(client, items).items() <= items.items()
    stats = client.stats()
    assert stats["extstore_compact_rescues"] > 0
    assert stats["extstore_compact_lost"] == stats["miss_from_extstore"] == 0


def test_files_may_be_reordered_and_one_may_be_lost(start_server, disk):
    def start(*names):
        paths = ",".join(f"ext_path={disk}{name}:16m" for name in names)
        return start_server("-e", f"{disk}.saved", "-o", paths)

    server, items = start("a", "b"), numbered(100, 50_000)
    store_on_disk(server.text(), items)
    assert server.stop() == 0
    server = start("c", "b", "d", "a")
    assert read_all(server.text(), items) == items and server.stop() == 0

    server = start("b")
    found = read_all(server.text(), items)
    assert 20 < len(found) < 80 and found.items() <= items.items()
    assert f"left out {100 - len(found)} items" in server.log


def test_a_smaller_cache_keeps_the_disk_items(start_warm):
    server, items = start_warm(memory=32), numbered(1000)
    store_on_disk(server.text(), items)
    server.text().set_many(numbered(2000, 10_000, "later").items())
    assert server.stop() == 0
    assert read_all(start_warm(memory=8).text(), items) == items


@pytest.mark.parametrize("meanwhile", ["another server", "a crash", "no tier"])
def test_nothing_stale_is_served(start_warm, start_tier, start_server, disk, meanwhile):
    server = start_warm()
    store_on_disk(server.text(), numbered(10))
    server.text().set("small", "kept")
    assert server.stop() == 0
    if meanwhile == "another server":
        assert start_tier().stop() == 0
    elif meanwhile == "a crash":
        start_warm().kill()
    server = start_server("-e", f"{disk}.saved") if meanwhile == "no tier" else start_warm()
    client = server.text()
    assert read_all(client, numbered(10)) == {}
    assert client.stats()["curr_items"] == (meanwhile != "a crash")


def test_snapshot_3_and_file_1_still_open(start_warm, disk):
    shutil.copy(SAMPLES / "snapshot_v3.bin", f"{disk}.saved")
    disk.write_bytes(gzip.decompress((SAMPLES / "file_v1.gz").read_bytes()))
    items = start_warm(size="8m").text().gets("plain", "compressed", "large", "small")
    assert items == {"plain": (bytes(range(256)) * 3, 1, 1),
                     "compressed": (b"again and " * 500, 2, 2),
                     "large": (b"0123456789" * 14_000, 3, 3),
                     "small": (b"in RAM", 4, 4)}
