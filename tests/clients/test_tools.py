"""libmemcached's conformance test and memcached's own inspection script."""

import re

import pytest

from harness.programs import run


@pytest.mark.parametrize("protocol", ["-a", "-b"], ids=["text", "binary"])
def test_memccapable(server, protocol):
    output = run("memccapable", "-h", server.address[0], "-p", server.port, "-t", 30, protocol)
    assert "All tests passed" in output


@pytest.fixture
def tool(server):
    client = server.text()
    client.set("small", "hello", flags=7)
    client.set("café/50%", "expiring", ttl=1000)
    client.set("large", "v" * 50_000)
    return lambda mode: run("memcached-tool", server.endpoint, mode)


def test_display_has_a_row_for_each_class_in_use(tool):
    rows = [line.split() for line in tool("display").splitlines()[1:]]
    assert [(row[1], row[4]) for row in rows] == [("96B", "2"), ("51.7K", "1")]


@pytest.mark.parametrize("mode, row", [("stats", "curr_items +3"), ("settings", "maxconns +1024")])
def test_tables(tool, mode, row):
    assert re.search(rf"^ *{row}\r?$", tool(mode), re.MULTILINE)


def test_keys(tool):
    assert len(re.findall(r"^key=\S+ exp=", tool("keys"), re.MULTILINE)) == 3


def test_a_dump_warms_another_server(tool, server, start_server):
    target = start_server().text()
    target.send(tool("dump"))
    assert [target.read_line() for _ in range(3)] == ["STORED"] * 3
    source = server.text()
    for key in ("small", "café/50%", "large"):
        assert target.meta(f"mg {key} v f") == source.meta(f"mg {key} v f")
    assert 900 < int(target.meta("mg café/50% t").flags["t"]) < 1010
