"""What -e carries from one run to the next."""

import signal
import time

import pytest

from harness.waiting import wait_until
from limits.crowd import MIB, Crowd, fill, noise, rss_bound, wait_for_stat

VALUES = {f"key{size}": noise(size) for size in (0, 1, 254, 255, 5000, 16_384, 1_000_000)}


def describe(client):
    """Each item's value, flags, token and absolute expiry."""
    _, *dump = client.lines("lru_crawler metadump all")
    expiries = dict(line.split()[:2] for line in dump)
    return client.gets(*VALUES), expiries


@pytest.mark.sanitize
@pytest.mark.parametrize("stop, arguments", [
    (signal.SIGTERM, ("-m", 64, "-t", 2)),
    (signal.SIGUSR1, ("-m", 8, "-t", 1)),
    (signal.SIGINT, ("-m", 1024, "-t", 5, "--ownership=strict")),
])
def test_items_come_back_intact(start_warm, snapshot, stop, arguments):
    server = start_warm("-m", 64, "-t", 2)
    client = server.text()
    for number, (key, value) in enumerate(VALUES.items()):
        client.set(key, value, flags=number * 700_000_000, ttl=number * 1000)
    before = describe(client)
    assert server.stop(stop) == 0
    assert "saved 7 items" in server.log
    assert snapshot.stat().st_mode & 0o777 == 0o600
    assert list(snapshot.parent.iterdir()) == [snapshot]

    server = start_warm(*arguments)
    client = server.text()
    assert describe(client) == before
    assert "loaded 7 items" in server.log
    assert client.store("cas", "key1", "new", cas=before[0]["key1"].cas) == "STORED"


def test_tokens_go_on_above_all_that_were_issued(start_warm):
    server = start_warm()
    client = server.text()
    client.set("kept", "x")
    client.set_many(("gone", n) for n in range(100))
    highest = client.gets("gone")["gone"].cas
    assert client.command("delete gone") == "DELETED"
    assert server.stop() == 0

    client = start_warm().text()
    assert client.get("gone") is None
    assert int(client.meta("ms new 1 c", "x").flags["c"]) > highest


def test_what_expired_meanwhile_is_dropped(start_warm):
    server = start_warm()
    client = server.text()
    assert client.command("debugtime p") == "OK"  # so that it is still alive when it is saved
    expiry = client.stats()["time"] + 1
    client.set("brief", "x", ttl=1)
    client.set("lasting", "x", ttl=1000)
    assert server.stop() == 0
    wait_until(lambda: time.time() > expiry, "the item's time is up")

    server = start_warm()
    assert server.text().stats()["curr_items"] == 1
    assert list(server.text().gets("brief", "lasting")) == ["lasting"]
    assert "1 had expired" in server.log


def test_flushes_hold_across_a_restart(start_warm):
    server = start_warm()
    client = server.text()
    client.set("flushed", "x")
    assert client.command("flush_all") == "OK"
    client.set("doomed", "x")
    assert client.command("flush_all 1000") == "OK"
    assert server.stop() == 0

    client = start_warm().text()
    assert list(client.gets("flushed", "doomed")) == ["doomed"]
    client.advance_clock(1000)
    assert client.get("doomed") is None


def test_a_smaller_cache_keeps_the_items_that_were_read(start_warm):
    server = start_warm("-m", 64)
    client = server.text()
    fill(client, 40)
    wanted = [f"fill{n}" for n in range(0, 40_000, 20)]
    for _ in range(2):
        assert len(client.gets(*wanted)) == len(wanted)
    assert server.stop() == 0

    server = start_warm("-m", 8)
    client = server.text()
    assert len(client.gets(*wanted)) == len(wanted)
    assert client.stats()["bytes"] > 6 * MIB
    assert server.peak_rss() < rss_bound(8)


def test_no_request_is_served_before_all_is_loaded(start_warm):
    server = start_warm("-m", 64)
    client = server.text()
    fill(client, 40, value_size=200)
    items = client.stats()["curr_items"]
    assert server.stop() == 0

    def connect():
        try:
            return server.text()
        except ConnectionRefusedError:
            return None

    server = start_warm("-m", 64, wait=False)
    assert wait_until(connect, "the port is open").stats()["curr_items"] == items


@pytest.mark.sanitize
def test_requests_under_way_neither_delay_nor_spoil_a_save(start_warm):
    server = start_warm()
    client = server.text()
    value = VALUES["key1000000"]
    client.set("large", value)
    with Crowd(server) as crowd:
        crowd.join([b"get large\r\n" * 50])
        crowd.join([b"set large 0 0 1000000\r\n" + bytes(50_000)])
        crowd.push_until_stuck()
        wait_until(lambda: client.stats()["memory_uploads"] > 0, "the upload has begun")
        wait_for_stat(client, "curr_connections", 3)
        assert server.stop() == 0
    assert start_warm().text().get("large") == value


def test_a_snapshot_is_used_once(start_warm, snapshot):
    server = start_warm()
    server.text().set("a", "old")
    assert server.stop() == 0

    server = start_warm()
    assert not snapshot.exists()
    server.text().set("a", "new")
    server.kill()
    assert start_warm().text().get("a") is None
