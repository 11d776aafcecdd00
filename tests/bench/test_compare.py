"""The comparison driver, from starting servers to the report."""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.server import BUILD, ROOT


def compare(out, *arguments):
    return subprocess.run([sys.executable, "-m", "bench.compare", "--build", BUILD, "--out", out,
                           *arguments], cwd=ROOT, capture_output=True, text=True)


def report_line(out, start):
    [line] = [line for line in (out / "report.md").read_text().splitlines()
              if line.startswith(f"| {start}")]
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_results_accumulate_row_by_row(tmp_path):
    for row in "hot-key", "churn":
        done = compare(tmp_path, "--only", row, "--servers", "ringcached", "--rounds=2",
                       "--seconds=0.02")
        assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "results.json").read_text())["other"]
    assert {row: len(cells["ringcached"]["samples"]) for row, cells in rows.items()} == {
        "hot-key": 2, "churn": 2}
    assert int(report_line(tmp_path, "One hot key")[1].replace(",", "")) > 0


def test_the_report_judges_medians_and_owns_up_to_mixed_runs(tmp_path):
    def cell(version, run, *costs):
        samples = [{"server_ns_per_key": cost, "seconds": 1} for cost in costs]
        return {"run": run, "machine": "a test", "version": version, "samples": samples}

    (tmp_path / "results.json").write_text(json.dumps({"cost": {
        "pipeline16": {"ringcached": cell("ringcached 1", "a", 400, 9000, 390),
                       "memcached": cell("memcached 2", "a", 1600)},
        "pipeline64": {"ringcached": cell("ringcached 1", "a", 300),
                       "memcached": cell("memcached 2", "b", 1200)},
    }}))
    done = compare(tmp_path, "--report")
    assert done.returncode == 0, done.stderr
    assert report_line(tmp_path, "Pipeline 16")[1:] == ["400", "1,600", "4.00x", "≥ 3.1x: met"]
    assert report_line(tmp_path, "Pipeline 64")[-1] == "≥ 8x: **missed**"
    assert "`pipeline64`: the servers were measured in different runs" in (
        tmp_path / "report.md").read_text()
    assert "memcached 2" in (tmp_path / "cost.svg").read_text()


def test_a_binary_trace_is_replayed_only_once_its_format_is_named(tmp_path):
    trace = tmp_path / "keys.trace"
    trace.write_bytes(struct.pack(">5I", 1, 2, 1, 3, 1))
    replay = ["--suite=misses", "--servers=ringcached", "--trace-memory=32", "--traces", trace]
    done = compare(tmp_path, *replay)
    assert done.returncode == 1 and "--trace-format be32" in done.stderr
    done = compare(tmp_path, *replay, "--trace-format=be32")
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    [sample] = results["misses"]["keys@32"]["ringcached"]["samples"]
    assert (sample["hits"], sample["misses"]) == (2, 3)


def test_an_unknown_row_is_named(tmp_path):
    done = compare(tmp_path, "--only", "pipeline17", "--servers", "ringcached")
    assert done.returncode == 1 and "no row pipeline17" in done.stderr


def test_records_are_serialised_as_php_would(tmp_path):
    record = {"é": [1, 2.5, None, True], "n": {"deep": "x"}}
    (tmp_path / "one.jsonl").write_text(json.dumps(record) + "\r\n\r\n")
    program = ("import sys, pathlib; from bench.compare.records import values_of; "
               "sys.stdout.buffer.write(*values_of(pathlib.Path(sys.argv[1]), 'php'))")
    ours = subprocess.check_output([sys.executable, "-c", program, tmp_path / "one.jsonl"],
                                   cwd=ROOT)
    assert ours == subprocess.check_output(
        ["php", "-r", "echo serialize(json_decode($argv[1], true));", json.dumps(record)])


def test_real_records_reach_the_report(tmp_path):
    (tmp_path / "few.jsonl").write_text(json.dumps({"text": "a sentence " * 1000}))
    done = compare(tmp_path, "--servers=ringcached", "--values", tmp_path / "few.jsonl",
                   "--only=few-json")
    assert done.returncode == 0, done.stderr
    assert report_line(tmp_path, "few-json")[1] == "11,011"


def flash_samples(out, *arguments):
    """Runs the suite at its smallest, under the build since /tmp may be in memory."""
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        done = compare(out, "--suite=flash", "--flash-dir", directory, "--flash-size=256",
                       "--rounds=1", "--seconds=0.05", *arguments)
        assert done.returncode == 0, done.stderr
        assert not list(Path(directory).iterdir())
    rows = json.loads((out / "results.json").read_text())["flash"]
    return {row: {name: cell["samples"][0] for name, cell in cells.items()}
            for row, cells in rows.items()}


@pytest.mark.parametrize("program", ["ringcached", "memcached"])
def test_flash_rows_tell_disk_hits_from_ram_hits(tmp_path, request, program):
    stock = []
    if program == "memcached":
        stock = ["--memcached", request.getfixturevalue("stock_program")]
    rows = flash_samples(tmp_path, "--servers", program, *stock)
    for row in "flash-small", "flash-large":
        assert len(rows[row]) == 2
        for sample in rows[row].values():
            assert 0 < sample["disk_share"] <= 1 and 0 < sample["kept_share"] <= 1
    assert all(sample["written_per_moved"] > 0 for sample in rows["flash-small"].values())
    assert {sample.get("disk_share") for sample in rows["flash-ram"].values()} == {None, 0}


def test_fio_measures_the_disk_without_a_server(tmp_path):
    rows = flash_samples(tmp_path, "--servers=fio")
    assert rows["flash-small"]["fio"]["reads_per_second"] > 0
    assert rows["flash-large"]["fio"]["writes_per_second"] > 0


def test_the_flash_tables_compare_with_fio(tmp_path):
    def cell(**sample):
        return {"run": "a", "machine": "a test", "version": "1", "samples": [sample]}

    (tmp_path / "results.json").write_text(json.dumps({"flash": {"flash-large": {
        "ringcached, epoll": cell(writes_per_second=100, reads_per_second=600, kept_share=0.9),
        "fio": cell(writes_per_second=400, reads_per_second=800),
    }}}))
    done = compare(tmp_path, "--report")
    assert done.returncode == 0, done.stderr
    assert report_line(tmp_path, "ringcached, epoll")[1:] == ["150", "25%", "900", "75%", "90%"]


def test_a_flash_directory_in_memory_is_refused(tmp_path):
    done = compare(tmp_path, "--suite=flash", "--servers=ringcached", "--flash-dir=/dev/shm")
    assert done.returncode == 1 and "is in memory" in done.stderr
