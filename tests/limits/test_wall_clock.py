"""Setting the wall clock changes no TTL, and every time that leaves the server follows it."""

import re
import time

import pytest

from harness.http import fetch
from harness.process import LOOPBACK
from harness.server import BUILD

HOUR = 60 * 60
YEAR = 365 * 24 * HOUR
SLACK = 100  # for the test's own duration


class WallClock:
    """wall_clock.c sets it for the servers that are given `env`, and for nothing else."""

    def __init__(self, directory):
        self._link = directory / "offset"
        self.env = {"LD_PRELOAD": str(BUILD / "tests/limits/wall_clock.so"),
                    "WALL_CLOCK_OFFSET": str(self._link)}

    def set_ahead(self, seconds):
        draft = self._link.with_name("draft")
        draft.symlink_to(str(seconds))
        draft.replace(self._link)


@pytest.fixture
def wall(launcher):
    return WallClock(launcher.directory())


def near(seconds):
    return pytest.approx(seconds, abs=SLACK)


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
def test_a_jump_expires_nothing(start_server, wall, jump):
    client = start_server(env=wall.env).text()
    client.set("relative", "x", ttl=1000)
    client.set("absolute", "x", ttl=int(time.time()) + 1000)

    wall.set_ahead(jump)
    client.set("by_the_new_clock", "x", ttl=int(time.time()) + jump + 1000)
    client.set("past_by_the_new_clock", "x", ttl=int(time.time()) + jump - 1000)
    keys = "relative", "absolute", "by_the_new_clock"
    assert client.get("past_by_the_new_clock") is None
    for key in keys:
        assert 900 < int(client.meta(f"mg {key} t").flags["t"]) <= 1001

    client.advance_clock(1002)
    assert client.gets(*keys) == {}


@pytest.mark.parametrize("skipped", [0, 5000])
@pytest.mark.parametrize("jump", [HOUR, -HOUR])
def test_statistics_and_dumps_show_wall_time(launcher, wall, jump, skipped):
    port = launcher.free_port()
    client = launcher.ringcached(f"--metrics={LOOPBACK}:{port}", env=wall.env).text()
    client.advance_clock(skipped)
    client.set("lasting", "x")
    wall.set_ahead(jump)
    now = int(time.time()) + jump + skipped
    client.set("brief", "x", ttl=now + 1000)

    stats = client.stats()
    assert (stats["time"], stats["uptime"]) == (near(now), near(skipped))
    metric = re.search(r"^memcached_time_seconds (\d+)", fetch(port, "/metrics")[1], re.M)
    assert int(metric[1]) == near(now)
    assert set(client.lines("stats cachedump 1 0")) == {
        "ITEM lasting [1 b; 0 s]", f"ITEM brief [1 b; {now + 1000} s]"}
    for command in ("lru_crawler metadump all", "scan 0 10"):
        rows = re.findall(r"key=(\w+) exp=(\S+) la=(\d+)", "\n".join(client.lines(command)))
        assert {key: (int(expiry), int(access)) for key, expiry, access in rows} == {
            "lasting": (-1, near(now)), "brief": (now + 1000, near(now))}


@pytest.mark.parametrize("error", [HOUR, -HOUR])
def test_times_survive_a_restart_after_the_clock_was_corrected(launcher, wall, error):
    arguments = "-e", launcher.directory() / "cache"
    wall.set_ahead(error)
    server = launcher.ringcached(*arguments, env=wall.env)
    client = server.text()
    client.set("before", "x", ttl=1100)
    client.set("lasting", "x")
    client.advance_clock(500)
    wall.set_ahead(0)
    client.set("after", "x", ttl=600)
    assert client.command("flush_all 2000") == "OK"
    assert server.stop() == 0

    client = launcher.ringcached(*arguments).text()
    for key, ttl, idle in (("before", near(600), 500), ("after", near(600), 0),
                           ("lasting", -1, 500)):
        flags = client.meta(f"mg {key} t l").flags
        assert (int(flags["t"]), int(flags["l"])) == (ttl, near(idle))
    client.advance_clock(2000 - SLACK)
    assert client.get("lasting") == b"x"
    client.advance_clock(SLACK)
    assert client.get("lasting") is None
