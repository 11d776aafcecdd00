"""Setting the wall clock expires nothing. wall_clock.c sets it for the server alone."""

import time

import pytest

from harness.server import BUILD

YEAR = 365 * 24 * 60 * 60


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
def test_a_jump_of_the_wall_clock(launcher, jump):
    offset = launcher.directory() / "offset"
    client = launcher.ringcached(env={"LD_PRELOAD": str(BUILD / "tests/limits/wall_clock.so"),
                                      "WALL_CLOCK_OFFSET": str(offset)}).text()
    client.set("relative", "x", ttl=1000)
    client.set("absolute", "x", ttl=int(time.time()) + 1000)

    offset.symlink_to(str(jump))
    client.set("by_the_new_clock", "x", ttl=int(time.time()) + jump + 1000)
    client.set("past_by_the_new_clock", "x", ttl=int(time.time()) + jump - 1000)
    keys = "relative", "absolute", "by_the_new_clock"
    assert client.get("past_by_the_new_clock") is None
    for key in keys:
        assert 900 < int(client.meta(f"mg {key} t").flags["t"]) <= 1001

    client.advance_clock(1002)
    assert client.gets(*keys) == {}
