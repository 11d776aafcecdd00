"""A file on tmpfs counts against a container, so it and RSS together must keep the bound."""

import contextlib
import os
import signal
import time

import pytest

from limits.crowd import MIB, fill, rss_bound


def highest(measure, until):
    samples = [0]
    while not until():
        with contextlib.suppress(FileNotFoundError, TypeError):  # the file or process has gone
            samples.append(measure())
        time.sleep(0.001)
    return max(samples)


@pytest.mark.parametrize("megabytes, value_size", [(64, 100), (320, 100_000)])
def test_memory_is_released_as_it_is_copied(start_warm, snapshot, record_property, megabytes,
                                            value_size):
    """Of the two amounts, the one that grows is read first, so a late reading is never too high."""
    saver = start_warm("-m", megabytes, "-t", 2)
    client = saver.text()
    fill(client, megabytes, value_size)
    items = client.stats()["curr_items"]
    saver.send_signal(signal.SIGTERM)
    partial = snapshot.with_suffix(".partial")
    saving = highest(lambda: partial.stat().st_blocks * 512 + saver.rss(),
                     until=lambda: not saver.running)

    with open(snapshot, "rb") as file:
        loader = start_warm("-m", megabytes, "-t", 2, wait=False)
        loading = highest(lambda: loader.rss() + os.fstat(file.fileno()).st_blocks * 512,
                          until=lambda: "loaded" in loader.log or not loader.running)
    loader.wait_until_ready()
    assert loader.text().stats()["curr_items"] > 0.95 * items

    record_property("peak_mib", (saving // MIB, loading // MIB))
    assert max(saving, loading) < rss_bound(megabytes)
    if megabytes > 256:
        assert ": 256 of " in saver.log and ": 256 of " in loader.log
