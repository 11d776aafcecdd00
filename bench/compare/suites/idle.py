"""What a server costs when nobody asks it anything."""

import time
from collections.abc import Sequence

from bench.compare.machine import Placement
from bench.compare.model import CACHES, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.tables import at_most, percent, table

SETTLING_SECONDS = 1
WATCHED_SECONDS = 3


def _watch(server: Server, row: Row, round_number: int) -> Sample:
    time.sleep(SETTLING_SECONDS)
    cpu, wall = server.cpu_nanoseconds(), time.monotonic_ns()
    time.sleep(WATCHED_SECONDS)
    return {"core_share": (server.cpu_nanoseconds() - cpu) / (time.monotonic_ns() - wall)}


class Idle(Suite):
    name = "idle"
    title = "Idle cost"
    method = f"The share of one core that a server uses in {WATCHED_SECONDS} s without requests."
    fixed_rows = [Row("idle", "A million items", target=0.5, setup=Setup(placement=Placement.FREE))]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        runner.interleave(rows, _watch, rounds=1)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            shares = [results.median(row.name, contender, "core_share") for contender in CACHES]
            lines.append([row.title, *(percent(share, 3) for share in shares),
                          at_most(shares[0] and 100 * shares[0], row.target, "%")])
        return [table(["Holding", *(contender.name for contender in CACHES), "Target"], lines)]
