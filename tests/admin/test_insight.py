"""stats hotkeys and stats prefixes."""

import random

import pytest

pytestmark = pytest.mark.sanitize


def rows(client, group):
    """{name: {field: text}}, in the order of the reply."""
    return {name: dict(field.split("=", 1) for field in value.split())
            for name, value in client.stats(group).items()}


def request(client, keys):
    for start in range(0, len(keys), 1000):
        client.gets(*keys[start:start + 1000])


def test_hot_keys_stand_out_from_noise_on_all_workers(server, client):
    client.set("large", "x" * 10_000)
    client.set("first", "x")
    draw = random.Random(1)
    for other in [server.text() for _ in range(3)]:
        keys = ["first"] * 12_000 + ["second"] * 3000 + [f"noise{i}" for i in range(15_000)]
        draw.shuffle(keys)
        request(other, keys)
    listed = list(rows(client, "hotkeys").values())
    assert [row["key"] for row in listed[:2]] == ["first", "second"]
    assert 2 < float(listed[0]["requests_per_sec"]) / float(listed[1]["requests_per_sec"]) < 8
    assert len({row["key"] for row in listed}) == len(listed) <= 40
    assert "large" in {row["key"] for row in listed}


def test_a_key_with_many_bytes_follows_those_with_many_requests(client):
    assert client.command("debugtime p") == "OK"
    client.set("large", "x" * 100_000)
    request(client, [f"small{i}" for i in range(25)] * 4)
    listed = rows(client, "hotkeys")
    assert list(listed)[:21] == [f"most_requests_{i + 1}" for i in range(20)] + ["most_bytes_1"]
    large = listed["most_bytes_1"]
    assert large["key"] == "large"
    assert float(large["bytes_per_sec"]) / 100_005 == pytest.approx(
        float(large["requests_per_sec"]), abs=0.01)


def test_hot_keys_fade(client):
    request(client, ["past"] * 5000)
    assert rows(client, "hotkeys")["most_requests_1"]["key"] == "past"
    client.advance_clock(600)
    assert rows(client, "hotkeys") == {}


def test_prefixes_show_size_reads_and_lifetimes(server, client):
    for ttl in (0, 50, 3000, 80_000, 200_000):
        client.set(f"user:{ttl:06}", "x" * 30, ttl=ttl)
    client.get("user:000000")
    client.set("page:a:b", "x" * 1000)
    client.set("bare", "x")
    spread = "ttl_1m=0 ttl_1h=0 ttl_1d=0 ttl_longer=0 ttl_none=1"
    expected = {
        "prefix_1": f"prefix=page items=1 bytes=1067 never_read=1.000 {spread}",
        "prefix_2": "prefix=user items=5 bytes=500 never_read=0.800 " + spread.replace("0", "1"),
        "no_prefix": f"items=1 bytes=64 never_read=1.000 {spread}",
    }
    assert client.stats("prefixes") == expected
    assert server.binary().stats("prefixes") == expected


def test_large_prefixes_are_found_among_countless_small_ones(start_server):
    client = start_server("-D", "/").text()
    client.set_many((f"{i}/k", "x") for i in range(30_000))
    client.set_many((f"many/{i}", "x") for i in range(3000))
    client.set("one/k", "x" * 500_000)
    listed = rows(client, "prefixes")
    assert [listed[name]["prefix"] for name in ("prefix_1", "prefix_2")] == ["one", "many"]
    assert 2700 < int(listed["prefix_2"]["items"]) <= 3000
    assert len(listed) == 101
    assert sum(int(row["items"]) for row in listed.values()) == 33_001
    assert sum(int(row["bytes"]) for row in listed.values()) == client.stats()["nominal_bytes"]
