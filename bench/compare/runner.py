"""Runs rows: starts their servers, interleaves their rounds, and files the samples."""

import contextlib
import datetime
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.compare import machine
from bench.compare.machine import Unavailable
from bench.compare.model import Contender, Failure, Row, Sample, Setup
from bench.compare.results import Cell, SuiteResults
from bench.compare.server import Server, run

WARMUP_SECONDS = 0.1
PROFILE_LINES = 30

# Takes one sample of a row from a server, in the given round.
Probe = Callable[[Server, Row, int], Sample]
# Makes a server that is not yet started, given the path of ringcache-bench.
Maker = Callable[[Contender, Setup, Path], Server]


@dataclass(frozen=True)
class Settings:
    bench: Path
    programs: dict[str, Path]
    versions: dict[str, str]
    out: Path
    rounds: int
    seconds: float
    profile: bool
    memtier: Path | None
    values: list[Path]
    traces: list[Path]
    trace_format: str
    trace_memory: list[int]
    trace_values: str
    trace_requests: str
    flash_dir: Path | None
    flash_size: int


class Runner:
    """Runs one suite's rows. A contender that fails is noted, and the others carry on."""

    def __init__(self, settings: Settings, results: SuiteResults) -> None:
        self.settings = settings
        self.results = results
        self.failed = False
        self._began = datetime.datetime.now().isoformat(timespec="seconds")

    def interleave(self, rows: Sequence[Row], probe: Probe | None = None,
                   rounds: int | None = None, prefill: bool = True, make: Maker = Server) -> None:
        """Samples every row and contender once per round, so that drift hits all alike."""
        for setup in dict.fromkeys(row.setup for row in rows):
            group = [row for row in rows if row.setup == setup]
            with contextlib.ExitStack() as stack:
                turns = self._start(stack, setup, group, prefill, make)
                for number in range(rounds or self.settings.rounds):
                    for row, server, cell in turns:
                        if not cell.problem:
                            with self._noting_problems([cell], row.name, server.contender):
                                cell.samples.append((probe or self.timed)(server, row, number))

    def once_each(self, rows: Sequence[Row], probe: Probe) -> None:
        """For counts, which need no rounds: every row gets new, empty servers."""
        for row in rows:
            self.interleave([row], probe, rounds=1, prefill=False)

    def timed(self, server: Server, row: Row, number: int) -> Sample:
        flags = [f"--warmup={WARMUP_SECONDS}", f"--duration={self.settings.seconds}",
                 f"--seed={number + 1}", *row.load.split()]
        if not self.settings.profile:
            return _with_other_work(server.measure(*flags))
        label = "-".join(server.contender.name.replace(",", "").split())
        data = self.settings.out / f"{row.name}.{label}.perf"
        # Given a pid and a command, perf samples the former for as long as the latter runs.
        sample = server.measure(*flags, wrapper=[
            "perf", "record", "--quiet", "--no-buildid", "--event=cpu-clock", "-g",
            f"--pid={server.pid}", f"--output={data}", "--"])
        profile = run(["perf", "report", "--quiet", "--stdio", "--no-children", "-g", "none",
                       "--sort=symbol", f"--input={data}"])
        lines = [line.rstrip(" -") for line in profile.splitlines() if line.strip()]
        print(f"\nperf report -i {data}", *lines[:PROFILE_LINES], sep="\n")
        return sample

    def _start(self, stack: contextlib.ExitStack, setup: Setup, rows: Sequence[Row],
               prefill: bool, make: Maker) -> list[tuple[Row, Server, Cell]]:
        programs = self.settings.programs
        cells = {(row, contender): self._new_cell(row, contender)
                 for row in rows for contender in row.contenders if contender.program in programs}
        names = ", ".join(row.name for row in rows)
        print(f"  {names}", file=sys.stderr)
        servers = {}
        for contender in dict.fromkeys(contender for _, contender in cells):
            own_cells = [cell for (_, owner), cell in cells.items() if owner == contender]
            server = servers[contender] = make(contender, setup, self.settings.bench)
            stack.push(server)
            with self._noting_problems(own_cells, names, contender):
                _require_memory(setup)
                server.start(programs[contender.program])
                if prefill:
                    server.prefill()
        return [(row, servers[contender], cell) for (row, contender), cell in cells.items()]

    def _new_cell(self, row: Row, contender: Contender) -> Cell:
        cell = Cell(self._began, machine.describe(), self.settings.versions[contender.program],
                    remark=row.remark)
        self.results.setdefault(row.name, {})[contender.name] = cell
        return cell

    @contextlib.contextmanager
    def _noting_problems(self, cells: list[Cell], rows: str,
                         contender: Contender) -> Iterator[None]:
        try:
            yield
        except (Failure, Unavailable) as error:
            self.failed |= isinstance(error, Failure)
            outcome = "failed" if isinstance(error, Failure) else "skipped"
            print(f"  {rows}: {contender.name} {outcome}: {error}", file=sys.stderr)
            for cell in cells:
                cell.samples, cell.problem = [], f"{outcome}: {error}"


def _with_other_work(sample: Sample) -> Sample:
    """Adds how many cores were busy with neither the server nor the client."""
    nanoseconds = (sample["machine_ns_per_key"] - sample["server_ns_per_key"]
                   - sample["client_ns_per_key"])
    return {**sample, "other_cores": round(nanoseconds * sample["keys_per_second"] / 1e9, 2)}


def _require_memory(setup: Setup) -> None:
    if machine.proc_mebibytes("/proc/meminfo", "MemAvailable") < 1.25 * setup.memory_mb:
        raise Unavailable(f"it needs over {setup.memory_mb} MiB of free memory")
