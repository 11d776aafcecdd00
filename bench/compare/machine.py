"""The machine: what it is, and which of its cores the server and the client get."""

import enum
import os
import platform
import re
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))


class Unavailable(Exception):
    """This machine, or this user, cannot run a measurement."""


class Placement(enum.Enum):
    # Client and server take turns, so the server always finds a full batch of requests.
    SHARED = enum.auto()
    # The client has a core to itself, as latency needs.
    SEPARATE = enum.auto()
    # Wherever the scheduler likes, for measurements that count and do not time.
    FREE = enum.auto()

    def server_prefix(self, workers: int) -> list[str]:
        return self._prefix(workers, CORES[1:])

    def client_prefix(self, workers: int) -> list[str]:
        return self._prefix(workers, CORES[:1])

    def _prefix(self, workers: int, own_cores: list[int]) -> list[str]:
        if self is Placement.FREE:
            return []
        needed = workers + (self is Placement.SEPARATE)
        if len(CORES) < needed:
            raise Unavailable(f"it needs {needed} cores")
        if self is Placement.SEPARATE:
            return _taskset(own_cores)
        return ["chrt", "-b", "0", *_taskset(CORES[:workers])]


def _taskset(cores: list[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores))]


def proc_field(path: str, name: str) -> str:
    """The value on a `name: value` line of a file in /proc, or an empty string."""
    match = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return match[1] if match else ""


def proc_mebibytes(path: str, name: str) -> float:
    return int(proc_field(path, name).removesuffix(" kB")) / 1024


def describe() -> str:
    processor = proc_field("/proc/cpuinfo", "model name") or platform.machine()
    virtual = "virtual " if "hypervisor" in proc_field("/proc/cpuinfo", "flags") else ""
    memory = proc_mebibytes("/proc/meminfo", "MemTotal") / 1024
    kernel = platform.release().split("-")[0]
    return f"{processor}, {len(CORES)} {virtual}cores, {memory:.0f} GiB, Linux {kernel}"
