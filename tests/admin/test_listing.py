"""cachedump, metadump, mgdump, scan and delete_prefix."""

import base64
import re
from collections import Counter
from urllib.parse import unquote_to_bytes

import pytest

from harness.waiting import wait_until

pytestmark = pytest.mark.sanitize


def key_of(metadump_line):
    return unquote_to_bytes(re.match(r"key=(\S+) ", metadump_line)[1])


def scan_once(client, cursor, count, prefix=""):
    *lines, last = client.lines(f"scan {cursor} {count} {prefix}")
    word, cursor = last.split()
    assert word == "CURSOR"
    return [key_of(line) for line in lines], int(cursor)


def scan_all(client, count, prefix="", between=lambda: None):
    keys, cursor = scan_once(client, 0, count, prefix)
    while cursor:
        between()
        more, cursor = scan_once(client, cursor, count, prefix)
        keys += more
    return keys


def test_walking_the_classes_lists_each_key_once(client):
    sizes = {f"key{i}": i % 7 * 40 for i in range(60_000)}
    client.set_many((key, "x" * size) for key, size in sizes.items())
    listed = [line for id in range(64) for line in client.lines(f"stats cachedump {id} 0")]
    assert sorted(listed) == sorted(f"ITEM {key} [{size} b; 0 s]" for key, size in sizes.items())
    assert len(client.lines("stats cachedump 1 7")) == 7


def test_metadump_describes_live_items(client):
    assert client.command("debugtime p") == "OK"
    client.set("gone", "x", ttl=5)
    client.advance_clock(10)
    now = client.stats()["time"]
    client.set("a:b", "hello", flags=3, ttl=100)
    cas = client.gets("a:b")["a:b"].cas
    line = f"key=a%3Ab exp={now + 100} la={now} cas={cas} fetch=yes cls=1 size=71 flags=3 "
    for classes in ("all", "hash", "1", "5,1"):
        assert client.lines(f"lru_crawler metadump {classes}") == ["OK", line]
    assert client.lines("lru_crawler metadump 2") == ["OK"]
    assert client.command("lru_crawler metadump 1,64") == "BADCLASS invalid class id"
    assert client.command("mg absent\r\nlru_crawler metadump all") == "EN"
    assert client.read_line() == "ERROR cannot pipeline other commands before metadump"


def test_no_key_forges_a_line(client, store_any_key, forging_key):
    assert client.command("stats detail on") == "OK"
    store_any_key(forging_key)
    for command, pattern, expected in [
        ("stats cachedump 1 0", r"ITEM (\S+) \[1 b; 0 s\]", forging_key),
        ("lru_crawler metadump all", r"OK\nkey=(\S+) .*", forging_key),
        ("scan 0 100", r"key=(\S+) .*\nCURSOR \d+", forging_key),
        ("stats hotkeys", r"STAT \w+ key=(\S+) .*", forging_key),
        ("stats prefixes", r"STAT \w+ prefix=(\S+) .*", forging_key.split(b":")[0]),
        ("stats detail dump", r"PREFIX (\S+) .*", forging_key.split(b":")[0]),
    ]:
        match = re.fullmatch(pattern, "\n".join(client.lines(command)))
        assert match and unquote_to_bytes(match[1]) == expected, command


def test_mgdump_lines_are_commands_that_hit(client, store_any_key, forging_key):
    store_any_key(forging_key)
    client.set("plain", "x")
    assert client.command("lru_crawler mgdump all") == "OK"
    lines = list(iter(client.read_line, "EN"))
    assert [client.command(line) for line in lines] == ["HD", "HD"]
    assert "mg plain" in lines


def test_a_dump_that_is_not_read_holds_little_and_blocks_nobody(server, client):
    client.set_many((f"{i:0200}", "x") for i in range(100_000))
    stalled = server.text()
    assert stalled.command("lru_crawler metadump all") == "OK"
    wait_until(lambda: client.stats()["buffer_bytes"] > 100_000, "the dump is held back")
    assert client.stats()["buffer_bytes"] < 1 << 20
    stalled.close()
    wait_until(lambda: client.stats()["curr_connections"] == 1, "the dump is dropped")


def test_scan_returns_every_lasting_key_while_the_cache_grows(client):
    lasting = [b"old%d" % i for i in range(3000)]
    client.set_many((key, "x") for key in lasting)
    rounds = iter(range(10_000))

    def churn():
        turn = next(rounds)
        if turn < 20:
            client.set_many((f"new{turn}-{i}", "x") for i in range(3000))
            client.set_many((key, "y" * turn) for key in lasting[turn::20])

    seen = Counter(scan_all(client, 200, between=churn))
    assert {seen[key] for key in lasting} == {1}


def test_scan_takes_a_count_and_a_prefix(client, store_any_key):
    client.set_many((f"{prefix}{i}", "x") for prefix in ("a%20", "a", "b") for i in range(1000))
    store_any_key(b"a \n1")
    assert 10 <= len(scan_once(client, 0, 10)[0]) < 100
    assert sorted(scan_all(client, 50, "a%20")) == sorted(b"a%%20%d" % i for i in range(1000))
    assert scan_all(client, 50, base64.b64encode(b"a \n").decode() + " b") == [b"a \n1"]
    assert scan_once(client, 0, 1, "absent") == ([], 0)
    scan_once(client, 2**64 - 1, 10)


@pytest.mark.parametrize("line", [
    "scan", "scan 0", "scan 0 0", "scan x 1", "scan -1 1", f"scan {2**64} 1", "scan 0 1 a c",
    "scan 0 1 " + "k" * 251, "delete_prefix", "delete_prefix ", "delete_prefix k c",
    "delete_prefix ==== b", "delete_prefix k b", "delete_prefix " + "a2tr" * 100 + " b",
], ids=lambda line: line[:24])
def test_bad_arguments_are_refused(client, line):
    client.set("k", "x")
    assert client.command(line).startswith("CLIENT_ERROR bad command line format. Usage: ")
    assert client.get("k") == b"x"


@pytest.mark.parametrize("ownership", ["lend", "strict"])
def test_delete_prefix_removes_what_matches(start_server, ownership):
    client = start_server("-t", 3, f"--ownership={ownership}").text()
    client.set_many((f"{prefix}:{i}", "x") for prefix in ("a", "ab", "c") for i in range(10_000))
    client.set("a:large", "x" * 100_000)
    assert client.command("delete_prefix a:") == "DELETED 10001"
    assert client.command("delete_prefix a:") == "DELETED 0"
    client.send("delete_prefix noreply\r\ndelete_prefix Yzo= b noreply\r\n")
    assert client.gets("a:1", "ab:1", "c:1").keys() == {"ab:1"}
    assert client.stats()["curr_items"] == 10_000


def test_delete_prefix_outlives_its_client(server, client):
    client.set_many((f"a:{i}", "x") for i in range(50_000))
    with server.text() as hasty:
        hasty.send("delete_prefix a: noreply\r\n")
    wait_until(lambda: client.stats()["curr_items"] == 0, "all are deleted")


def test_options_forbid_listing_and_bulk_deletion(start_server):
    client = start_server("-X", "-F").text()
    client.set("a:1", "x")
    for line in ("scan 0 10", "stats hotkeys", "stats prefixes", "delete_prefix a"):
        assert re.fullmatch("CLIENT_ERROR .* not allowed", client.command(line))
    assert client.get("a:1") == b"x"
