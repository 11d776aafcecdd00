"""Commands that change the server itself."""

import pytest

from harness.waiting import wait_until


@pytest.mark.parametrize("line", ["shutdown", "shutdown graceful"])
def test_shutdown_stops_the_server_cleanly(start_server, line):
    server = start_server("-A")
    client = server.text()
    assert client.command("shutdown now") == "CLIENT_ERROR invalid shutdown mode"
    client.send(f"{line}\r\n")
    assert client.read_until_closed() == b""
    assert server.wait() == 0


def test_the_memory_limit_moves_both_ways(start_server):
    client = start_server("-m", 16).text()
    assert client.command("cache_memlimit 48") == "OK"
    client.set_many((f"k{i}", "x" * 1000) for i in range(30_000))
    assert client.stats()["curr_items"] == 30_000
    assert client.command("cache_memlimit 8") == "OK"
    wait_until(lambda: client.stats()["memory_used"] <= 8 << 20, "the cache has shrunk")
    assert 0 < client.stats()["curr_items"] < 8400


def test_tuning_commands_check_their_arguments(client):
    client.set("a", "x")
    for line, reply in {
        "slabs reassign 1 2": "OK",
        "slabs reassign 2 1": "NOSPARE source class has no spare pages",
        "slabs reassign 1 63": "BADCLASS invalid src or dst class id",
        "slabs reassign one 2": "CLIENT_ERROR bad command line format",
        "slabs automove 3": "ERROR",
        "slabs automove ratio 0.5": "OK",
        "slabs automove ratio half": "ERROR",
        "slabs automove window 2": "CLIENT_ERROR automove window too low or too high",
        "lru tune 10 25 0.1 2.0": "OK",
        "lru tune 50 50 0.1 2.0": "ERROR hot and warm pcts must not exceed 80",
        "lru tune 10 25 0 2.0": "ERROR hot/warm age factors must be greater than 0",
        "lru mode flat": "OK",
        "lru temp_ttl -1": "OK",
        "lru_crawler disable": "OK",
        "lru_crawler crawl 1,2": "OK",
        "refresh_certs": "Error TLS not enabled",
        "unknown": "ERROR",
    }.items():
        assert client.command(line) == reply, line
        assert client.command(f"{line} noreply\r\nmn") == "MN", line
