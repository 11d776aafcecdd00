"""Watchers see events from every worker, and cannot hold the server up."""

import re
from urllib.parse import unquote_to_bytes

import pytest

from harness.waiting import wait_until

pytestmark = pytest.mark.sanitize


def watch(server, streams=""):
    watcher = server.text()
    assert watcher.command(f"watch {streams}") == "OK"
    return watcher


def next_event(watcher):
    """The next line, without the parts that differ from run to run."""
    line = watcher.read_raw_line().decode()
    match = re.fullmatch(r"ts=\d+\.\d{6} gid=\d+ (.*)\n", line)
    assert match, line
    return re.sub(r" cfd=\d+", "", match[1])


def test_each_watcher_gets_its_own_streams(server, client):
    fetchers, writes = watch(server), watch(server, "mutations deletions")
    client.set("a", "hello", ttl=100)
    assert client.store("add", "a", "xy") == "NOT_STORED"
    client.gets("a", "b")
    assert client.command("delete b") == "NOT_FOUND"
    assert client.command("md a I") == "HD"
    assert client.command("md a") == "HD"
    assert [next_event(fetchers) for _ in range(4)] == [
        "type=item_get key=a status=not_found clsid=0 size=0",
        "type=item_get key=a status=found clsid=1 size=5",
        "type=item_get key=a status=found clsid=1 size=5",
        "type=item_get key=b status=not_found clsid=0 size=0",
    ]
    assert [next_event(writes) for _ in range(3)] == [
        "type=item_store key=a status=stored cmd=set ttl=100 clsid=1 size=5",
        "type=item_store key=a status=not_stored cmd=add ttl=0 clsid=1 size=2",
        "type=deleted key=a cmd=md clsid=1 size=5",
    ]


def test_no_key_forges_an_event(server, store_any_key, forging_key):
    watcher = watch(server, "mutations")
    store_any_key(forging_key)
    assert unquote_to_bytes(re.search(r" key=(\S+) status=", next_event(watcher))[1]) == forging_key


def test_evictions(start_server):
    server = start_server("-m", 4)
    watcher = watch(server, "evictions")
    server.text().set_many((f"k{i}", "x" * 1000) for i in range(6000))
    assert re.fullmatch(r"type=eviction key=k\d+ fetch=no ttl=-1 la=\d+ clsid=12 size=1000",
                        next_event(watcher))


def test_connections(server, client):
    wait_until(lambda: client.stats()["curr_connections"] == 1, "the readiness probe has gone")
    watcher = watch(server, "connevents")
    with server.text() as visitor:
        peer = "rip=%s rport=%d transport=tcp" % visitor.socket.getsockname()
        assert next_event(watcher) == f"type=conn_new {peer}"
    assert next_event(watcher) == f"type=conn_close {peer} reason=normal"


def test_a_watcher_that_falls_behind_is_told_what_it_lost(server, client):
    watcher = watch(server)
    keys = [f"{i:0240}" for i in range(200)]

    def flood():
        client.gets(*keys)
        return client.stats()["log_watcher_skipped"] > 0

    while not flood():
        assert client.stats()["buffer_bytes"] < 2 << 20
    events = client.stats()["cmd_get"]
    while events > 0:
        line = watcher.read_raw_line()
        events -= int(line[8:]) if line.startswith(b"skipped=") else 1
    assert events == 0 and line.startswith(b"skipped=")


def test_watchers_are_limited_and_give_their_place_back(server, client):
    watchers = [watch(server) for _ in range(20)]
    assert client.command("watch") == "WATCHER_TOO_MANY log watcher limit reached"
    assert client.command("watch everything") == "ERROR"
    for watcher in watchers:
        client.get("a")
        watcher.close()
    wait_until(lambda: client.stats()["log_watchers"] == 0, "the watchers have gone")


def test_a_watcher_that_sends_more_and_leaves_frees_its_place(server, client):
    with server.connect() as watcher:
        watcher.sendall(b"watch evictions\r\n")
        assert watcher.recv(4) == b"OK\r\n"
        watcher.sendall(b"x" * 50_000)
    wait_until(lambda: client.stats()["log_watchers"] == 0, "the watcher has gone")
