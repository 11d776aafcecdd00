"""Options, files and statistics, as extstore's users have them."""

import errno
import os
import stat

import pytest

from admin.test_metrics import scrape
from flash.tier import numbered, read_all, store_on_disk
from harness.process import LOOPBACK
from server.test_backends import refusing


def test_lokis_arguments_where_io_uring_is_refused(start_server, disk):
    server = start_server(
        "-m 8192", f"--extended=modern,track_sizes,ext_path={disk}:1G,ext_wbuf_size=16", "-I 5m",
        "-c 16384", "-v", backend=None, preexec=refusing(["io_uring_setup"], errno.EPERM))
    client, items = server.text(), numbered(3, 1_500_000)
    store_on_disk(client, items)
    assert read_all(client, items) == items
    stats = client.stats()
    assert (stats["backend"], stats["get_extstore"]) == ("epoll", 3)


def test_the_file_is_taken_over_kept_private_locked_and_not_cached(start_tier, disk):
    disk.write_bytes(b"left by extstore" * 1000)
    disk.chmod(0o644)
    server = start_tier()
    assert stat.S_IMODE(disk.stat().st_mode) == 0o600 and disk.stat().st_size == 64 << 20
    with open(disk, "rb") as file:
        assert b"extstore" not in file.read(20_000)
    descriptor, = (name for name in os.listdir(f"/proc/{server.pid}/fd")
                   if os.path.realpath(f"/proc/{server.pid}/fd/{name}") == str(disk))
    with open(f"/proc/{server.pid}/fdinfo/{descriptor}") as facts:
        assert int(facts.read().split()[3], 8) & os.O_DIRECT

    second = start_tier(wait=False)
    assert second.wait() != 0 and "another server has it" in second.log


@pytest.mark.parametrize("path, cause", [
    ("/absent/disk:64m", "No such file"), ("/dev/null:64m", "not a regular file"),
    ("disk", "FILE:SIZE"), ("disk:64", "at least 8m"), ("disk:64m:colour", "FILE:SIZE"),
    ("disk:1p", "64t"), ("disk:8m,ext_path=disk:8m", "named twice")])
def test_a_file_that_cannot_be_used_stops_start_up(start_server, path, cause):
    server = start_server("-o", f"ext_path={path}", wait=False)
    assert server.wait() != 0 and cause in server.log


def test_every_option_and_command_of_extstore_is_accepted(start_tier):
    client = start_tier("-o", "ext_page_size=8,ext_wbuf_size=2,ext_threads=16,ext_io_depth=2,"
                        "ext_item_size=100,ext_item_age=9,ext_low_ttl=60,ext_recache_rate=5,"
                        "ext_compact_under=1,ext_drop_under=1,ext_max_frag=0.9,ext_max_sleep=10,"
                        "ext_drop_unread", size=" 64 MB :default").text()
    for command in ("item_size 3000", "item_age 7", "low_ttl 1", "recache_rate 0", "max_frag 0.55",
                    "compact_under 3", "drop_under 1", "max_sleep 1", "drop_unread 0",
                    "free_memchunks 1 2"):
        assert client.command(f"extstore {command}") == "OK"
    for command in "item_size", "item_size many", "max_frag 2", "colour 1":
        assert client.command(f"extstore {command}") == "ERROR"
    assert client.stats("settings").items() >= dict(
        ext_item_size=3000, ext_item_age=7, ext_recache_rate=0, ext_max_frag=0.55,
        ext_compact_under=3, ext_drop_unread="no", ext_page_size=8 << 20).items()

    client.set("too-small", "x" * 2000)
    store_on_disk(client, {"large": b"x" * 3000})
    assert client.get("too-small") and client.stats()["get_extstore"] == 0


def test_statistics_are_true_and_are_metrics_too(start_tier, start_server, launcher):
    port = launcher.free_port()
    client = start_tier(f"--metrics={LOOPBACK}:{port}").text()
    store_on_disk(client, numbered(10))
    assert client.get("key0") and client.command("delete key1") == "DELETED"
    entry = 20 + len("key0") + 1000
    expected = dict(objects_used=9, bytes_used=9 * entry, pages_used=1, pages_free=15,
                    bytes_limit=64 << 20, objects_written_total=10, objects_read_total=1,
                    pages_allocated_total=1, objects_evicted_total=0)
    metrics = scrape(port)
    assert {name: metrics[f"memcached_extstore_{name}",] for name in expected} == expected
    assert sum(name.startswith("memcached_extstore_") for name, *_ in metrics) == 19
    pages = client.stats("extstore")
    assert (len(pages), pages["0:bytes"], pages["1:version"]) == (4 * 16, 9 * entry, 0)
    assert not any("extstore" in name for name in start_server().text().stats())
