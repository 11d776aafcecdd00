"""--values and --check-stale, against a real server."""

import lzma
import struct

import pytest

RECORDS = [b'{"id": %d, "name": "%s"}' % (n, b"x" * n) for n in range(5)]
LINES = b"".join(record + b"\n" for record in RECORDS)
SIZED = b"".join(struct.pack(">I", len(record)) + record for record in RECORDS)


@pytest.mark.parametrize("content, format", [
    pytest.param(LINES, "lines", id="lines"),
    pytest.param(b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n").rstrip(), "lines",
                 id="untidy lines"),
    pytest.param(lzma.compress(LINES), "lines", id="xz"),
    pytest.param(SIZED, "sized", id="sized"),
])
def test_keys_get_the_records_in_turn(bench, server, tmp_path, content, format):
    (tmp_path / "values").write_bytes(content)
    figures = bench.figures(server, "--values", tmp_path / "values", "--values-format", format,
                            "--prefill", "--keys=10", "--key-size=10", "--mix=get", "-n100")
    assert figures["hits"] == 100
    assert [server.text().get(f"k:{n:08}") for n in range(10)] == 2 * RECORDS


@pytest.mark.parametrize("content, format, message", [
    (b"\n\n", "lines", "holds no records"),
    (SIZED, "lines", "--values-format sized"),
    (LINES, "sized", "--values-format lines"),
    (LINES.decode().encode("utf-16"), "lines", "UTF-16"),
])
def test_a_bad_file_names_its_fault(bench, tmp_path, content, format, message):
    (tmp_path / "values").write_bytes(content)
    assert message in bench.complaint(1, "--values", tmp_path / "values", "--values-format", format)


@pytest.mark.parametrize("protocol", ["text", "meta", "binary"])
def test_racing_writes_are_not_taken_for_stale_values(bench, start_server, protocol):
    figures = bench.figures(start_server("-t", 3), "--check-stale", "-P", protocol, "--keys=20",
                            "--mix=get:5,set:3,add:1,delete:1,append:1", "--threads=2", "-c8",
                            "--pipeline=4", "-n50k")
    assert figures["hits"] > 1000 and figures["stale_values"] == figures["wrong_values"] == 0
