"""Histories recorded while the cache evicts, cleans and grows its index are linearizable.

Clients pipeline their commands at more workers than cores, and note when each was sent and
answered. Meanwhile another client writes over the cache several times. In a full cache an item
may vanish at any point, but never return; in a cache with room it may not vanish at all. A seed
fixes what is sent, but not how the threads interleave.
"""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from compression.records import fill_steadily
from concurrency.linearizability import violations
from concurrency.recording import Recorder
from harness.parallel import in_parallel, repeating
from harness.seeds import seeds
from harness.text import encode

pytestmark = [pytest.mark.sanitize, pytest.mark.parametrize("seed", seeds(1))]

MEGABYTES = 8
CLIENTS = 6
BATCHES = 300
# Clients race for the hot keys. The others lie still long enough to be moved or evicted.
HOT_KEYS = [f"{kind}{number}" for kind in ("counter", "blob") for number in range(3)]
COLD_KEYS = [f"{kind}{number}" for kind in ("counter", "blob") for number in range(3, 100)]


class Filler:
    """Overwrites its own keys at random. It keeps adding tiny ones, so that the index grows."""

    def __init__(self, client, seed, live_bytes, tiny_keys):
        self.bytes_written = 0
        self._client = client
        self._random = random.Random(seed)
        self._keys = [b"filler%d" % number for number in range(live_bytes // 1000)]
        self._tiny = [encode(f"set {number} 0 0 0 noreply", b"") for number in range(tiny_keys)]

    def step(self):
        """Sizes change with every step, or new records would just fill the holes of old ones."""
        writes = self._tiny[-1000:]
        del self._tiny[-1000:]
        for size, count in (self._random.randrange(50, 1750), 500), (30_000, 2):
            rest = encode(f" 0 0 {size} noreply", self._random.randbytes(size))
            writes += [b"set " + key + rest for key in self._random.choices(self._keys, k=count)]
        data = b"".join(writes)
        assert self._client.command(data + b"mn") == "MN"
        self.bytes_written += len(data)


def record_and_check(server, seed, filler, may_evict, turnovers=4):
    """Goes on until the filler has written over the whole cache several times."""
    def play(recorder):
        batches = 0
        while batches < BATCHES or filler.bytes_written < turnovers * MEGABYTES << 20:
            recorder.play_batch(HOT_KEYS if batches % 4 else COLD_KEYS)
            batches += 1
        return recorder.history

    recorders = [Recorder(number, server.text(), seed) for number in range(CLIENTS)]
    with repeating(filler.step):
        history = sum(in_parallel(play, recorders), [])
    for key, description in violations(history, may_evict).items():
        pytest.fail(f"{key}: {description}")

    stats = server.text().stats()
    assert stats["items_relocated"] > 0 and stats["index_rebuilds"] > 0
    assert (stats["evictions"] + stats.get("extstore_objects_evicted", 0) > 0) == may_evict


def test_a_cache_with_room_loses_nothing(start_crowded, seed):
    server = start_crowded("-m", MEGABYTES)
    filler = Filler(server.text(), seed, live_bytes=(MEGABYTES << 20) * 2 // 5, tiny_keys=25_000)
    record_and_check(server, seed, filler, may_evict=False)


def test_a_full_cache_only_forgets(start_crowded, seed):
    server = start_crowded("-m", MEGABYTES, env={"RINGCACHE_FAULTS": "late_reply=50"})
    filler = Filler(server.text(), seed, live_bytes=3 * MEGABYTES << 20, tiny_keys=50_000)
    record_and_check(server, seed, filler, may_evict=True)


def test_a_cache_that_compresses_loses_nothing(start_crowded, seed):
    """Cold keys lie still for long enough to be compressed, and commands race with that."""
    server = start_crowded("-m", 6 * MEGABYTES)
    recorders = [Recorder(number, server.text(), seed) for number in range(CLIENTS)]
    filler = server.text()
    keys = [f"blob{number}" for number in range(1000)]

    def play(recorder):
        for _ in range(BATCHES // 50):
            recorder.play_batch(keys)

    for step in range(9 * MEGABYTES):
        with ThreadPoolExecutor(1) as background:
            filled = background.submit(fill_steadily, filler, 1, f"fill{step}-")
            in_parallel(play, recorders)
            filled.result()
    history = [operation for recorder in recorders for operation in recorder.history]
    for key, description in violations(history, may_evict=False).items():
        pytest.fail(f"{key}: {description}")
    assert filler.stats()["compression_decodes"] > 20


@pytest.mark.parametrize("disk_megabytes, may_evict, ownership",
                         [(32, False, "lend"), (8, True, "strict")])
def test_a_cache_with_a_flash_tier(launcher, seed, disk_megabytes, may_evict, ownership):
    """Commands race with values that go to disk, are rescued and come back."""
    server = launcher.ringcached(
        "-m", MEGABYTES, "-t", 3, f"--ownership={ownership}", "-o", "ext_item_size=0",
        "-o", f"ext_recache_rate=2,ext_path={launcher.directory()}/disk:{disk_megabytes}m")
    filler = Filler(server.text(), seed, live_bytes=2 * MEGABYTES << 20, tiny_keys=5000)
    record_and_check(server, seed, filler, may_evict, turnovers=6 - 2 * may_evict)
    stats = server.text().stats()
    assert stats["get_extstore"] > 0 and stats["miss_from_extstore"] == 0
    assert stats["extstore_page_evictions" if may_evict else "extstore_compact_rescues"] > 0
