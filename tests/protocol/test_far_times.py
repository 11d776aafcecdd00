"""Unix times after January 2038, which do not fit a signed 32-bit number."""

import pytest

YEAR = 365 * 24 * 60 * 60
LATEST = 2**32 - 1 - YEAR


@pytest.mark.parametrize("line, data", [
    ("set old 0 {} 1", "2"), ("replace old 0 {} 1", "2"), ("cas old 0 {} 1 1", "2"),
    ("add new 0 {} 1", "2"), ("touch old {}", None), ("gat {} none old", None),
    ("gats {} old", None), ("ms old 1 T{}", "2"), ("ms new 1 MA N{}", "2"), ("mg old T{}", None),
    ("mg new N{}", None), ("ma old T{}", None), ("ma new N{}", None), ("md old I T{}", None)])
@pytest.mark.parametrize("expiry", [2**31, LATEST])
def test_every_command_keeps_a_far_expiry(server, client, line, data, expiry):
    client.set("old", "1")
    assert "ERROR" not in server.text().command(line.format(expiry), data)
    key = "new" if "new" in line else "old"
    assert f"key={key} exp={expiry} " in "".join(client.lines("scan 0 10"))


def test_a_far_flush_waits_for_its_time(client):
    client.set("a", "x")
    assert client.command(f"flush_all {client.stats()['time'] + 20 * YEAR}") == "OK"
    client.advance_clock(19 * YEAR)
    assert client.get("a") == b"x"
    client.advance_clock(YEAR)
    assert client.get("a") is None


def test_a_far_recache_time_wins(client):
    client.set("a", "x", ttl=2**31)
    assert client.meta(f"mg a R{2**31}").flags == {}
    assert client.meta(f"mg a R{2**31 + 1}").flags == {"W": ""}


@pytest.mark.parametrize("exptime", [LATEST + 1, 2**32 - 3600, 2**32 - 1])
def test_a_negative_time_printed_unsigned_has_passed(client, exptime):
    client.set("a", "x", ttl=exptime)
    assert client.get("a") is None
