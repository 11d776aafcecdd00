"""Values of every kind, and a server whose items can be sent to its disk."""

import random

from harness.waiting import wait_until

NOISE = random.Random(0).randbytes(2 << 20)
TEXT = b"".join(b'{"order": %d, "state": "shipped"}' % number for number in range(20_000))
# Around each length at which the way to disk changes.
SIZES = [600, 1023, 1024, 5000, 16_383, 16_384, 70_000, 131_072, 131_073, 400_000]


def value_of(number, size, source=NOISE):
    return source[number:number + size]


def every_kind():
    return {f"{name}:{size}": value_of(size % 1000, size, source)
            for size in SIZES for name, source in (("noise", NOISE), ("text", TEXT))}


def numbered(count, size=1000, prefix="key", version=0):
    return {f"{prefix}{n}": value_of(n + version, size) for n in range(count)}


def send_to_disk(client, count):
    """Returns when this many items are there."""
    assert client.command("extstore item_age 0") == "OK"
    client.advance_clock(1)
    wait_until(lambda: client.stats()["extstore_objects_used"] == count, "the items are on disk")
    assert client.command("extstore item_age 4294967295") == "OK"


def store_on_disk(client, items):
    before = client.stats()["extstore_objects_used"]
    client.set_many(items.items())
    send_to_disk(client, before + len(items))


def read_all(client, keys):
    keys, found = list(keys), {}
    for first in range(0, len(keys), 200):
        found.update(client.gets(*keys[first:first + 200]))
    return {key: item.value for key, item in found.items()}
