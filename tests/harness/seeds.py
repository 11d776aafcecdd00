"""The seeds of the random tests."""

import os


def seeds(count):
    """The first `count`, unless RINGCACHE_SEEDS=FIRST:END names others."""
    return range(*map(int, os.environ.get("RINGCACHE_SEEDS", f"0:{count}").split(":")))
