"""The statistics are those that monitoring tools read, and they count what happened."""

import re

import pytest

from harness.binary import Opcode, Status
from harness.waiting import wait_until

READ_BY_MONITORS = """
    version uptime time rusage_user rusage_system get_hits get_misses delete_hits delete_misses
    incr_hits incr_misses decr_hits decr_misses touch_hits touch_misses cas_hits cas_misses
    cas_badval cmd_get cmd_set cmd_flush bytes limit_maxbytes curr_items total_items bytes_read
    bytes_written curr_connections total_connections rejected_connections connection_structures
    conn_yields listen_disabled_num evictions reclaimed store_too_large store_no_memory threads
    pointer_size lru_crawler_starts direct_reclaims crawler_items_checked crawler_reclaimed
    moves_to_cold moves_to_warm moves_within_lru accepting_conns
""".split()


def subset(stats, expected):
    return {name: stats.get(name) for name in expected}


def test_monitors_find_their_stats_in_a_form_they_parse(client):
    lines = client.lines("stats")
    assert all(re.fullmatch(r"STAT \w+ \S+", line) for line in lines)
    assert set(READ_BY_MONITORS) <= {line.split()[1] for line in lines}
    assert sum(bool(re.fullmatch(r"STAT rusage_\w+ \d+\.\d{6}", line)) for line in lines) == 2


def test_counts_are_summed_over_workers(server):
    clients = [server.text() for _ in range(3)]
    for client in clients:
        client.set("n", "5")
        assert client.gets("n", "absent").keys() == {"n"}
        assert client.command("incr n 1") == "6"
        assert client.command("decr absent 1") == "NOT_FOUND"
        assert client.command("touch n 0") == "TOUCHED"
        assert client.store("cas", "n", "x", cas=999) == "EXISTS"
        assert client.command("delete n") == "DELETED"
    expected = dict(cmd_get=6, get_hits=3, get_misses=3, cmd_set=6, cas_badval=3, incr_hits=3,
                    decr_misses=3, cmd_touch=3, delete_hits=3, curr_items=0, threads=3,
                    version="1.6.45", server_name="ringcached", limit_maxbytes=128 << 20)
    assert subset(clients[0].stats(), expected) == expected
    assert subset(server.binary().stats(), expected) == expected


def test_classes_and_sizes_follow_memcached(client):
    client.set("a", "x")
    client.set("b", "x" * 1000)
    assert client.get("b")
    expected = {"items:1:number": 1, "items:1:mem_requested": 61, "items:12:number": 1}
    assert subset(client.stats("items"), expected) == expected
    expected = {"1:chunk_size": 96, "1:chunks_per_page": 10922, "1:total_pages": 1,
                "1:free_chunks": 10921, "1:get_hits": 0, "12:chunk_size": 1184, "12:get_hits": 1,
                "12:cmd_set": 1, "active_slabs": 2}
    assert subset(client.stats("slabs"), expected) == expected
    assert client.stats("sizes") == {"64": 1, "1088": 1}


def test_memory_breakdown_adds_up(client):
    client.set("small", "x")
    client.set("large", "x" * 100_000)
    stats = client.stats()
    parts = [value for name, value in stats.items() if name.startswith("memory_")]
    assert sum(parts) == 2 * stats["memory_used"]
    assert stats["memory_blobs"] >= 100_000


def test_reset_zeroes_counters_and_keeps_gauges(server, client):
    client.set("a", "x")
    assert client.get("a")
    assert server.text().command("stats reset") == "RESET"
    assert client.get("absent") is None
    expected = dict(cmd_set=0, get_hits=0, get_misses=1, total_items=0, curr_items=1, bytes=20)
    assert subset(client.stats(), expected) == expected
    assert client.stats("slabs")["1:get_hits"] == 0
    assert server.binary().stats("reset") == {}
    assert client.stats()["get_misses"] == 0


def test_settings_show_what_commands_changed(client):
    for line in ("cache_memlimit 96", "verbosity 1", "stats detail on"):
        assert client.command(line) == "OK"
    expected = dict(maxbytes=96 << 20, verbosity=1, detail_enabled="yes")
    assert subset(client.stats("settings"), expected) == expected


@pytest.mark.parametrize("group", ["bogus", "cachedump 1 0", "detail"])
def test_binary_refuses_with_a_status(server, group):
    assert server.binary().call(Opcode.STAT, group).status == Status.NOT_FOUND


@pytest.mark.sanitize
def test_conns_lists_every_workers_connections(server, client):
    others = [server.text() for _ in range(300)]
    for other in others:
        assert other.command("mn") == "MN"
    others[0].send("set a 0 0 100\r\nunfinished")

    def states():
        stats = client.stats("conns")
        return {value: stats[name.replace("addr", "state")]
                for name, value in stats.items() if name.endswith(":addr")}

    def address(connection):
        return "tcp:%s:%d" % connection.socket.getsockname()

    wait_until(lambda: states()[address(others[0])] == "conn_nread", "the upload shows")
    listed = states()
    assert {listed[address(other)] for other in others[1:]} == {"conn_waiting"}
    assert listed["tcp:%s:%d" % client.socket.getpeername()] == "conn_listening"

    # Reports that are under way must survive connections, their own too, that close.
    for other in others[1:]:
        other.send("stats conns\r\n")
        other.close()
    wait_until(lambda: client.stats()["curr_connections"] == 2, "all have closed")


@pytest.mark.sanitize
def test_detail_sums_prefixes_over_workers_until_a_reset(start_server):
    server = start_server("-t", 3, "-D", "/")
    clients = [server.text() for _ in range(3)]
    for client in clients:
        client.set("user/1", "x")
        client.gets("user/1", "user/2", "no:prefix")
    line = "PREFIX user get 6 hit 3 set 3 del 0"
    assert clients[0].lines("stats detail dump") == [line]
    assert server.binary().stats("detail dump") == {"detailed": f"{line}\r\nEND\r\n"}
    assert clients[1].command("stats reset") == "RESET"
    assert clients[0].lines("stats detail dump") == []


def test_detail_is_bounded(client):
    assert client.command("stats detail on") == "OK"
    client.set_many((f"p{i}:k", "x") for i in range(5000))
    assert 900 < len(client.lines("stats detail dump")) <= 1024
