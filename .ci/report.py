"""Runs the commands of one stage, and keeps its count of results and what its failures printed."""

import os
import signal
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
COMMAND_SECONDS_MAX = 600

Command = Sequence[str | Path]


def run(command: Command, env: Mapping[str, str] | None = None,
        directory: Path = ROOT) -> tuple[bool, str]:
    """Whether the command succeeded, and all that it printed."""
    with subprocess.Popen(command, cwd=directory, env={**os.environ, **(env or {})},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace") as child:
        try:
            output, _ = child.communicate(timeout=COMMAND_SECONDS_MAX)
        except subprocess.TimeoutExpired:
            # An interrupted pytest still stops its servers and says what had failed.
            child.send_signal(signal.SIGINT)
            try:
                output, _ = child.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                child.kill()
                output = ""
            return False, f"{output}\nstopped after {COMMAND_SECONDS_MAX} s"
    return child.returncode == 0, output


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    messages: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return ", ".join(f"{self.counts[word]} {word}" for word in ("passed", "failed", "skipped"))

    def record(self, name: str, passed: bool, output: str) -> bool:
        self.counts["passed" if passed else "failed"] += 1
        if not passed:
            self.messages.append(f"FAILED: {name}\n{output.rstrip()}")
        return passed

    def skip(self, reason: str) -> None:
        self.counts["skipped"] += 1
        self.messages.append(f"skipped: {reason}")

    def check(self, name: str, command: Command) -> bool:
        return self.record(name, *run(command))

    def check_all(self, name: str, commands: Sequence[Command], directory: Path = ROOT) -> bool:
        """Runs the commands side by side, as one check."""
        with ThreadPoolExecutor(CORES) as pool:
            results = pool.map(lambda command: run(command, directory=directory), commands)
            failures = [output for passed, output in results if not passed]
        if not commands:
            return self.record(name, False, "found nothing to check")
        return self.record(name, not failures, "".join(failures))

    def add_suite(self, name: str, outcomes: Sequence[str], passed: bool, output: str) -> None:
        """Counts a runner's tests. One that fails outside any test, or runs none, fails too."""
        self.counts.update(outcomes)
        if "failed" in outcomes:
            self.messages.append(f"FAILED: {name}\n{output.rstrip()}")
        elif not passed or not outcomes:
            self.record(name, False, output)
