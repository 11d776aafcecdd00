"""The flash tier beside memcached's extstore, with fio as the floor."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.compare import disk
from bench.compare.disk import DiskServer, Fio
from bench.compare.machine import Placement
from bench.compare.model import EPOLL, STOCK, Contender, Failure, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.suites.bypass import URING
from bench.compare.suites.cost import BATCHED, COST, UNIFORM
from bench.compare.tables import divide, number, percent, table, times

# Other sizes of file keep these proportions.
FILE_MB = 4096
MEMORY_MB = 128
KEYS = 2_200_000
LEAST_FILE_MB = 256
LEAST_MEMORY_MB = 64

SMALL_BYTES = 1000
LARGE_BYTES = 1_500_000
# O_DIRECT moves whole sectors: a small item lies across three of 512 bytes.
SMALL_BLOCK = 1536
LARGE_BLOCK = -(-LARGE_BYTES // 4096) * 4096
WRITERS = 4  # as in Server.prefill
READERS = 16
# memcached reads into its slabs, and fails the gets for which they have no room.
LARGE_READERS = 4
KEYS_PER_GET = 16
# Reading every key would take memcached over a minute.
SAMPLED_SHARE = 0.05
QUIET_SECONDS = 0.2
SETTLING_SECONDS = 10
TUNING = "ext_threads=16,ext_item_age=0,ext_max_sleep=10000,slab_automove_freeratio=0.10"

READING = f"--mix=get {UNIFORM}"
SMALL_ROW, LARGE_ROW, RAM_ROW = "flash-small", "flash-large", "flash-ram"


def _with_tier(contender: Contender) -> Contender:
    return replace(contender, flags=(*contender.flags, "-o", f"ext_path={disk.FILE}"))


def _tier_off(contender: Contender) -> Contender:
    return replace(contender, name=f"{contender.name}, tier off")


def _for_large_items(contender: Contender) -> Contender:
    # memcached refuses to start with a write buffer smaller than -I.
    buffer = ("-o", "ext_wbuf_size=8") if contender.program == "memcached" else ()
    return replace(contender, flags=(*contender.flags, "-I", "5m", *buffer))


FIO = Contender("fio", "fio")
TUNED = Contender("memcached, tuned", "memcached", ("-o", TUNING))
DEFAULTS = (URING, EPOLL, STOCK)
ON_DISK = (*map(_with_tier, (*DEFAULTS, TUNED)), FIO)
# The tuned memcached is left out, since it moves items to disk even when they fit in RAM.
IN_RAM = tuple(twin for each in DEFAULTS for twin in (_tier_off(each), _with_tier(each)))


def _settle(server: DiskServer) -> int:
    """Waits for items to stop moving to disk, and returns how many have."""
    deadline = time.monotonic() + SETTLING_SECONDS
    before = -1
    while True:
        [moved] = server.counters("extstore_objects_written")
        if moved == before or time.monotonic() > deadline:
            return moved
        before = moved
        time.sleep(QUIET_SECONDS)


def _fill(server: DiskServer, row: Row) -> Sample:
    setup = server.setup
    written, began = server.bytes_written(), time.monotonic()
    server.prefill()
    [moved_in_time] = server.counters("extstore_objects_written")
    server.drop_cache()
    seconds = time.monotonic() - began
    moved_bytes = _settle(server) * (setup.key_size + setup.value_size)
    if not moved_bytes:
        raise Failure("it moved no item to disk")
    written = server.bytes_written() - written
    if row.name == SMALL_ROW:
        asking = [f"--requests={round(setup.keys * SAMPLED_SHARE / KEYS_PER_GET)}", "--seed=0"]
    else:
        asking = [f"--requests={setup.keys}", "--popularity=sequential"]
    kept = server.measure(*row.load.split(), *asking)["hit_ratio"]
    return {"kept_share": kept, "items": kept * setup.keys, "peak_rss_mb": server.peak_rss_mb(),
            "written_per_moved": written / moved_bytes,
            "writes_per_second": moved_in_time / seconds}


def _read(runner: Runner, server: DiskServer, row: Row, round_number: int) -> Sample:
    """Adds the share of the keys asked for that the disk supplied."""
    names = "cmd_get", "get_extstore", "miss_from_extstore"
    before = server.counters(*names)
    sample = runner.timed(server, row, round_number)
    asked, read, missed = (new - old for new, old in zip(server.counters(*names), before))
    return {**sample, "disk_share": (read - missed) / asked}


def _server_round(runner: Runner, server: DiskServer, row: Row, round_number: int) -> Sample:
    with server.kept_cold():
        filled = _fill(server, row) if round_number == 0 else {}
        sample = _read(runner, server, row, round_number)
    if not (share := sample["disk_share"]):
        raise Failure("it served no hit from disk")
    del sample["other_cores"]  # here mostly the kernel's work for the disk
    return {**sample, **filled, "reads_per_second": sample["keys_per_second"] * share,
            "ns_per_read": sample[COST] / share}


def _fio_round(runner: Runner, fio: Fio, row: Row, round_number: int) -> Sample:
    sample = {}
    if round_number == 0:
        written = fio.write(LARGE_BLOCK, WRITERS)
        if row.name == LARGE_ROW:
            sample["writes_per_second"] = written["blocks_per_second"]
    block, depth = ((LARGE_BLOCK, LARGE_READERS) if row.name == LARGE_ROW
                    else (SMALL_BLOCK, READERS * KEYS_PER_GET))
    read = fio.read(block, depth, runner.settings.seconds, round_number + 1)
    return {**sample, "reads_per_second": read["blocks_per_second"],
            "ns_per_read": read["ns_per_block"]}


class Flash(Suite):
    name = "flash"
    title = "Flash tier"
    method = f"""One worker, and random values under keys of 20 bytes. Each server is filled once,
        flat out, and then serves uniform gets, on any core. Large values are read on
        {LARGE_READERS} connections, and small ones on {READERS} with {KEYS_PER_GET} keys to a get.
        The small items kept are estimated from a sample of {SAMPLED_SHARE:.0%}.
        All of a server's CPU time is charged to its disk hits. memcached's
        file is synced and dropped from the page cache every {disk.DROP_SECONDS * 1000:.0f} ms, and
        tuned means `-o {TUNING}`. fio uses `O_DIRECT` with as many blocks in flight as the servers
        have keys, and writes to a freshly allocated file. RAM hits are at pipeline 16 on a shared
        core, in a cache that is a quarter full."""
    needs = "--flash-dir"

    def rows(self, settings: Settings) -> Sequence[Row]:
        if not settings.flash_dir:
            return []
        scale = settings.flash_size / FILE_MB
        memory = max(LEAST_MEMORY_MB, round(MEMORY_MB * scale))
        small = Setup(keys=round(KEYS * scale), value_size=SMALL_BYTES, memory_mb=memory,
                      placement=Placement.FREE)
        large = replace(small, keys=small.keys * SMALL_BYTES // LARGE_BYTES, value_size=LARGE_BYTES)
        fitting = replace(small, keys=(memory << 20) // 4 // SMALL_BYTES,
                          placement=Placement.SHARED)
        sizes = f"`-m {memory}` and a file of {settings.flash_size:,} MiB"
        return [
            Row(SMALL_ROW, "1,000-byte values on disk",
                f"{READING} --connections={READERS} --multiget={KEYS_PER_GET}",
                setup=small, contenders=ON_DISK,
                remark=f"`{SMALL_ROW}`: {small.keys:,} keys, {sizes}."),
            Row(LARGE_ROW, "1.5 MB values on disk", f"{READING} --connections={LARGE_READERS}",
                setup=large, contenders=tuple(map(_for_large_items, ON_DISK)),
                remark=f"`{LARGE_ROW}`: {large.keys:,} keys, `-I 5m`, {sizes}."),
            Row(RAM_ROW, "RAM hits, with the tier on and off", f"{READING} {BATCHED}",
                setup=fitting, contenders=IN_RAM),
        ]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        directory, size = runner.settings.flash_dir, runner.settings.flash_size
        assert directory
        files = sum(contender.program in runner.settings.programs for contender in ON_DISK)
        disk.check_directory(directory, files * size)

        def make(contender: Contender, setup: Setup, bench: Path) -> Server:
            assert directory
            kind = Fio if contender.program == FIO.program else DiskServer
            return kind(contender, setup, bench, directory, size)

        def probe(server: Server, row: Row, round_number: int) -> Sample:
            assert isinstance(server, DiskServer)
            if isinstance(server, Fio):
                return _fio_round(runner, server, row, round_number)
            if row.name != RAM_ROW:
                return _server_round(runner, server, row, round_number)
            if server.file.exists():
                return _read(runner, server, row, round_number)
            return runner.timed(server, row, round_number)

        for row in rows:
            runner.interleave([row], probe, prefill=row.name == RAM_ROW, make=make)

    def tables(self, results: SuiteResults) -> list[str]:
        small, large = ([contender for contender in ON_DISK
                         if results.median(row, contender, "reads_per_second")]
                        for row in (SMALL_ROW, LARGE_ROW))
        return [
            table(["1,000-byte values", "Items kept", "Per MiB of RSS", "Peak RSS (MiB)",
                   "Bytes written per byte moved"],
                  (_capacity_line(results, each) for each in small if each != FIO)),
            table(["1,000-byte values", "CPU per disk hit (us)", "Over fio", "Disk hits/s",
                   "Share of fio's", "Keys from disk"],
                  (_hits_line(results, each) for each in small)),
            table(["1.5 MB values", "Writes (MB/s)", "Share of fio's", "Reads (MB/s)",
                   "Share of fio's", "Items kept"],
                  (_large_line(results, each) for each in large)),
            table(["RAM hits", "Tier off (ns)", "Tier on (ns)", "On over off", "Keys from disk"],
                  (_ram_line(results, each) for each in DEFAULTS
                   if results.median(RAM_ROW, each, COST))),
        ]


def _over_fio(results: SuiteResults, row: str, contender: Contender, figure: str) -> float | None:
    floor = None if contender == FIO else results.median(row, FIO, figure)
    return divide(results.median(row, contender, figure), floor)


def _capacity_line(results: SuiteResults, contender: Contender) -> list[str]:
    items, rss, written = (results.median(SMALL_ROW, contender, figure)
                           for figure in ("items", "peak_rss_mb", "written_per_moved"))
    return [contender.name, number(items and round(items, -3)), number(divide(items, rss)),
            number(rss, 1), number(written, 2)]


def _hits_line(results: SuiteResults, contender: Contender) -> list[str]:
    cost, rate, share = (results.median(SMALL_ROW, contender, figure)
                         for figure in ("ns_per_read", "reads_per_second", "disk_share"))
    return [contender.name, number(divide(cost, 1000), 1),
            times(_over_fio(results, SMALL_ROW, contender, "ns_per_read")), number(rate),
            percent(_over_fio(results, SMALL_ROW, contender, "reads_per_second"), 0),
            percent(share, 0)]


def _large_line(results: SuiteResults, contender: Contender) -> list[str]:
    line = [contender.name]
    for figure in "writes_per_second", "reads_per_second":
        rate = results.median(LARGE_ROW, contender, figure)
        line += [number(rate and rate * LARGE_BYTES / 1e6),
                 percent(_over_fio(results, LARGE_ROW, contender, figure), 0)]
    return [*line, percent(results.median(LARGE_ROW, contender, "kept_share"), 0)]


def _ram_line(results: SuiteResults, contender: Contender) -> list[str]:
    off, on = (results.median(RAM_ROW, twin, COST) for twin in (_tier_off(contender), contender))
    return [contender.name, number(off), number(on), times(divide(on, off)),
            percent(results.median(RAM_ROW, contender, "disk_share"))]
