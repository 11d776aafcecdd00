"""Misses against memory, on traces that the user supplies."""

import statistics
from collections.abc import Sequence

from bench.compare.charts import Charts
from bench.compare.machine import Placement
from bench.compare.model import OURS, PAIR, STOCK, Failure, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.tables import ABSENT, at_most, divide, number, percent, table, times

MISSES = "repeat_miss_ratio"
RSS = "peak_rss_mb"


def _replayed(results: SuiteResults) -> list[tuple[str, int, str]]:
    """The trace, the memory limit and the name of each row with results."""
    return sorted((name.rpartition("@")[0], int(name.rpartition("@")[2]), name) for name in results)


class Misses(Suite):
    name = "misses"
    title = "Misses on traces"
    method = """The share of reads that miss when a trace is replayed look-aside, leaving out each
        key's first request; lower is better. Where a trace has no value sizes, each key gets one
        from a distribution."""
    needs = "--traces"

    def rows(self, settings: Settings) -> Sequence[Row]:
        names = [path.name.removesuffix(".xz").removesuffix(".trace") for path in settings.traces]
        if len(set(names)) < len(names):
            raise Failure("results are filed under a trace's file name, so the names must differ")
        remark = (f"Replayed with `--requests {settings.trace_requests} "
                  f"--value-size {settings.trace_values}`.")
        return [Row(f"{name}@{memory}", f"{name} at -m {memory}", f"--trace={path}",
                    setup=Setup(memory_mb=memory, placement=Placement.FREE), contenders=PAIR,
                    remark=remark)
                for name, path in zip(names, settings.traces) for memory in settings.trace_memory]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        def replay(server: Server, row: Row, round_number: int) -> Sample:
            sample = server.send(row.load, f"--trace-format={runner.settings.trace_format}",
                                 f"--value-size={runner.settings.trace_values}",
                                 f"--requests={runner.settings.trace_requests}")
            return {**sample, RSS: server.peak_rss_mb()}

        runner.once_each(rows, replay)

    def tables(self, results: SuiteResults) -> list[str]:
        lines, ratios = [], []
        for trace, memory, row in _replayed(results):
            ratio, rss_ratio = (divide(results.median(row, OURS, figure),
                                       results.median(row, STOCK, figure))
                                for figure in (MISSES, RSS))
            ratios += [] if ratio is None else [ratio]
            lines.append([trace, str(memory),
                          *(percent(results.median(row, c, MISSES), 2) for c in PAIR),
                          times(ratio), at_most(ratio, 0.9),
                          ", ".join(number(results.median(row, c, RSS), 1) for c in PAIR),
                          at_most(rss_ratio, 1)])
        if len(ratios) > 1:
            mean = statistics.mean(ratios)
            lines.append(["Mean", "", *[ABSENT] * len(PAIR), times(mean), at_most(mean, 0.8),
                          ABSENT, ABSENT])
        return [table(["Trace", "-m", *(c.name for c in PAIR), "Over memcached", "Target",
                       "Peak RSS of each (MiB)", "RSS over memcached's"], lines)]

    def chart(self, results: SuiteResults, charts: Charts) -> str:
        panels: dict[str, dict[str, list[tuple[float, float]]]] = {}
        for trace, _, row in _replayed(results):
            for contender in PAIR:
                rss, misses = (results.median(row, contender, figure) for figure in (RSS, MISSES))
                if rss is not None and misses is not None:
                    line = panels.setdefault(trace, {}).setdefault(contender.program, [])
                    line.append((rss, 100 * misses))
        return charts.lines(self.name, "Peak RSS in MiB", "Misses (%)", panels) if panels else ""
