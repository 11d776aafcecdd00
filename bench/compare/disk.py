"""Contenders that own a file on disk: servers with a flash tier, and fio."""

import contextlib
import json
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from bench.compare import machine
from bench.compare.model import Contender, Failure, Sample, Setup
from bench.compare.server import LOOPBACK, Server, run

# In a contender's flags, this stands for its file and the size of it.
FILE = "{file}"
DROP_SECONDS = 0.05
STATS_SECONDS = 10


def check_directory(directory: Path, needed_mb: int) -> None:
    if set(str(directory)) & set(":,"):
        raise Failure(f"ext_path cannot name {directory}, which holds a colon or a comma")
    if run(["stat", "--file-system", "--format=%T", directory]).strip() in ("tmpfs", "ramfs"):
        raise Failure(f"{directory} is in memory; choose a --flash-dir on a disk")
    if shutil.disk_usage(directory).free < needed_mb << 20:
        raise Failure(f"{directory} needs {needed_mb:,} MiB of free space")


class DiskServer(Server):
    """Its file is deleted at the end of its `with` block."""

    def __init__(self, contender: Contender, setup: Setup, bench: Path, directory: Path,
                 size_mb: int) -> None:
        super().__init__(contender, setup, bench)
        own = self.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=directory))
        self.file = Path(own) / "flash"
        self.size_mb = size_mb
        self.contender = replace(contender, flags=tuple(
            flag.replace(FILE, f"{self.file}:{size_mb}m") for flag in contender.flags))

    def counters(self, *names: str) -> list[int]:
        """From one reply to `stats`."""
        stats = {}
        try:
            with socket.create_connection((LOOPBACK, self.port), STATS_SECONDS) as connection:
                connection.sendall(b"stats\r\n")
                with connection.makefile() as reply:
                    while (words := reply.readline().split())[:1] == ["STAT"]:
                        stats[words[1]] = words[-1]
            return [int(stats[name]) for name in names]
        except (OSError, KeyError) as error:
            self._check_alive()
            raise Failure(f"cannot read its stats: {error!r}") from None

    def bytes_written(self) -> int:
        self._check_alive()
        return int(machine.proc_field(f"/proc/{self.pid}/io", "write_bytes"))

    def drop_cache(self) -> None:
        with open(self.file, "rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @contextlib.contextmanager
    def kept_cold(self) -> Iterator[None]:
        """memcached goes through the page cache, where spare RAM would hide the disk."""
        if self.contender.program != "memcached":
            yield
            return
        done = threading.Event()

        def keep_dropping() -> None:
            while not done.wait(DROP_SECONDS):
                self.drop_cache()

        self.drop_cache()
        with ThreadPoolExecutor(1) as pool:
            dropping = pool.submit(keep_dropping)
            try:
                yield
            finally:
                done.set()
            dropping.result()


class Fio(DiskServer):
    """Stands in for a server, to show what the disk can do. It runs only during a job."""

    def start(self, program: Path) -> None:
        self._program = program
        with open(self.file, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, self.size_mb << 20)

    def write(self, block: int, depth: int) -> Sample:
        """Writes as many bytes as the setup's values have, which is all that `read` reads."""
        return self._job("write", block, depth, "--rw=write", "--end_fsync=1")

    def read(self, block: int, depth: int, seconds: float, seed: int) -> Sample:
        return self._job("read", block, depth, "--rw=randread", "--norandommap", "--time_based",
                         f"--runtime={max(1, round(seconds * 1000))}ms", f"--randseed={seed}")

    def _job(self, direction: str, block: int, depth: int, *flags: str) -> Sample:
        output = self.file.with_name("job.json")
        run([self._program, "--name=floor", f"--filename={self.file}", "--direct=1",
             f"--size={self.setup.keys * self.setup.value_size}", f"--bs={block}",
             "--ioengine=libaio", f"--iodepth={depth}", f"--iodepth_batch_submit={depth}",
             f"--iodepth_batch_complete_max={depth}", "--gtod_reduce=1", "--output-format=json",
             f"--output={output}", *flags])
        text = output.read_text()
        [job] = json.loads(text[text.index("{"):])["jobs"]  # warnings come first
        rate = job[direction]["iops"]
        if not rate:
            raise Failure(f"it finished no {direction}")
        return {"blocks_per_second": rate,
                "ns_per_block": (job["usr_cpu"] + job["sys_cpu"]) / 100 * 1e9 / rate}
