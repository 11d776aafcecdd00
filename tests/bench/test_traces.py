"""Trace replay: every format gives the same counts, and a bad file names its fault."""

import bz2
import gzip
import lzma
import random
import struct
import subprocess

import pytest

KEYS = random.Random(1).choices(range(300), k=2000)
LINES = "".join(f"key{key}\n" for key in KEYS)
TWITTER = "".join(f"0,a,{key},20,{key},1,get,0\n" for key in KEYS)
BE32 = struct.pack(f">{len(KEYS)}I", *KEYS)
LATIN_1 = LINES.replace("key", "clé").encode("latin-1")
ORACLE = b"".join(struct.pack("<IQIq", 0, key << 33, 100 + key, -1) for key in KEYS)


def zstd(content):
    return subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout


@pytest.fixture
def trace(tmp_path):
    def write(content):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "trace"
    return write


@pytest.mark.parametrize("content, format", [
    pytest.param(LINES, "auto", id="lines"),
    pytest.param("\ufeff" + LINES.replace("\n", " \r\n\r\n").rstrip(), "auto", id="untidy lines"),
    pytest.param(LINES.replace("key7\n", "\x1b[1mkey7\n"), "auto", id="stray control bytes"),
    pytest.param(LINES.replace("key", "ключ"), "auto", id="UTF-8 keys"),
    pytest.param(LATIN_1, "lines", id="Latin-1 keys"),
    pytest.param(TWITTER, "auto", id="twitter"),
    pytest.param("time,key,key size,value size,client,operation,TTL\r\n" + TWITTER.upper(), "auto",
                 id="twitter with a header"),
    pytest.param(BE32, "be32", id="be32"),
    pytest.param(lzma.compress(BE32[:999]) + lzma.compress(BE32[999:]), "be32", id="xz"),
    pytest.param(ORACLE, "oracleGeneral", id="oracleGeneral"),
    pytest.param(zstd(ORACLE[:999]) + zstd(ORACLE[999:]), "oracleGeneral", id="zstd"),
])
def test_in_a_large_cache_only_first_requests_miss(bench, server, trace, content, format):
    figures = bench.figures(server, "--trace", trace(content), "--trace-format", format,
                            "--value-size=lognormal:500:1")
    assert figures["misses"] == figures["first_time_misses"] == len(set(KEYS))
    assert figures["hits"] == len(KEYS) - len(set(KEYS))


def test_twitter_writes_and_deletes_are_replayed_from_standard_input(bench, server):
    operations = ["set", "get", "delete", "get", "get"]
    rows = "".join(f"0,a,12,34,1,{operation},600\n" for operation in operations)
    figures = bench.figures(server, "--trace=-", stdin=rows.encode())
    assert (figures["hits"], figures["misses"], figures["first_time_misses"]) == (2, 1, 0)
    assert len(server.text().get("k:0000000000")) == 34


@pytest.mark.parametrize("content, message", [
    ("\n\n", "holds no requests"),
    (lzma.compress(LINES.encode())[:-20], "damaged or cut short"),
    (zstd(LINES.encode())[:-20], "damaged or cut short"),
    (gzip.compress(BE32), "gzip"),
    (LINES.encode("utf-16"), "UTF-16"),
    (LINES.replace("\n", "\r"), "bare CR"),
    (TWITTER.replace(",", ";"), "line 1: has several columns"),
    (TWITTER + "0,a,20,5,1,fetch,0\n", "line 2001: unknown operation"),
    (TWITTER + "0,a,20,-5,1,get,0\n", "line 2001: a size or the TTL"),
    (TWITTER + "0,,20,5,1,get,0\n", "line 2001: the key is empty"),
    (LINES + "a\0\n", "line 2001: holds a zero byte"),
    (TWITTER + "0,a,20\n", "line 2001: expected the columns"),
], ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "")
def test_a_bad_trace_names_its_fault(bench, module_server, trace, content, message):
    assert message in bench.complaint(1, "-p", module_server.port, "--trace", trace(content))


@pytest.mark.parametrize("content", [
    pytest.param(BE32, id="be32"),
    pytest.param(lzma.compress(BE32), id="be32 in xz"),
    pytest.param(struct.pack(f"<{len(KEYS)}Q", *KEYS), id="64-bit keys"),
    pytest.param(random.Random(1).randbytes(8000), id="random bytes"),
    pytest.param(bz2.compress(LINES.encode()), id="bzip2"),
    pytest.param(b"\xde\xad\xbe\xef" * 100, id="no control bytes"),
    pytest.param(LINES.encode() + b"\xde\xad\xbe\xef", id="after a long text header"),
])
def test_a_binary_format_is_never_guessed(bench, module_server, trace, content):
    assert "--trace-format" in bench.complaint(1, "-p", module_server.port, "--trace",
                                               trace(content))


@pytest.mark.parametrize("content, message", [
    pytest.param(BE32[:-1], "ends in the middle of a 32-bit key", id="cut short"),
    pytest.param(LINES[:8000], "is text", id="text"),
])
def test_what_is_named_be32_must_be_so(bench, module_server, trace, content, message):
    assert message in bench.complaint(1, "-p", module_server.port, "--trace", trace(content),
                                      "--trace-format=be32")


def test_an_oracle_general_trace_gives_the_sizes(bench, server, trace):
    replay = ["--trace-format=oracleGeneral", "--trace"]
    bench.figures(server, *replay, trace(ORACLE[:24]))
    assert len(server.text().get("k:" + "0" * 18)) == 100 + KEYS[0]
    noise = trace(random.Random(1).randbytes(2400))
    assert "not an oracleGeneral" in bench.complaint(1, "-p", server.port, *replay, noise)


def test_a_pool_spreads_requests_and_keeps_their_order(bench, server, trace):
    client = server.text()
    before = client.stats()["total_connections"]
    figures = bench.figures(server, "--trace", trace(LINES), "--pool=5", "--pipeline=8")
    assert figures["misses"] == len(set(KEYS))
    assert client.stats()["total_connections"] == before + 5


@pytest.fixture(scope="module")
def module_server(module_launcher):
    return module_launcher.ringcached()
