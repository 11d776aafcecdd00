"""Misses against memory, on traces that the user supplies."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.compare.charts import Charts
from bench.compare.machine import Placement
from bench.compare.model import AS_DEPLOYED, OURS, PAIR, STOCK, Failure, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.tables import ABSENT, at_most, divide, number, percent, table, times

MISSES = "repeat_miss_ratio"
RSS = "peak_rss_mb"


def _replayed(results: SuiteResults) -> list[tuple[str, int, str]]:
    """The trace, what was varied, and the name of each row with results."""
    return sorted((name.rpartition("@")[0], int(name.rpartition("@")[2]), name) for name in results)


def traces_by_name(settings: Settings) -> dict[str, Path]:
    names = [path.name.removesuffix(".xz").removesuffix(".trace") for path in settings.traces]
    if len(set(names)) < len(names):
        raise Failure("results are filed under a trace's file name, so the names must differ")
    return dict(zip(names, settings.traces))


def replay_flags(settings: Settings) -> list[str]:
    return [f"--trace-format={settings.trace_format}", f"--requests={settings.trace_requests}",
            "--pool=5", "--pipeline=8"]


class Misses(Suite):
    name = "misses"
    title = "Misses on traces"
    method = """The share of reads that miss when a trace is replayed look-aside, leaving out each
        key's first request; lower is better. The servers have four workers, and the client a pool
        of five connections. Where a trace has no value sizes, each key gets one from a
        distribution."""
    needs = "--traces"
    varied = "-m"
    worst_target, mean_target = 0.9, 0.8

    def rows(self, settings: Settings) -> Sequence[Row]:
        remark = (f"Replayed with `--requests {settings.trace_requests} "
                  f"--value-size {settings.trace_values}`.")
        return [Row(f"{name}@{memory}", f"{name} at -m {memory}", f"--trace={path}",
                    setup=Setup(memory_mb=memory, placement=Placement.FREE),
                    contenders=AS_DEPLOYED, remark=remark)
                for name, path in traces_by_name(settings).items()
                for memory in settings.trace_memory]

    def value_sizes(self, settings: Settings, row: Row) -> str:
        return settings.trace_values

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        def replay(server: Server, row: Row, round_number: int) -> Sample:
            sample = server.send(row.load, *replay_flags(runner.settings),
                                 f"--value-size={self.value_sizes(runner.settings, row)}")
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
                          times(ratio), at_most(ratio, self.worst_target),
                          ", ".join(number(results.median(row, c, RSS), 1) for c in PAIR),
                          at_most(rss_ratio, 1)])
        if len(ratios) > 1:
            mean = statistics.mean(ratios)
            lines.append(["Mean", "", *[ABSENT] * len(PAIR), times(mean),
                          at_most(mean, self.mean_target), ABSENT, ABSENT])
        return [table(["Trace", self.varied, *(c.name for c in PAIR), "Over memcached", "Target",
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


class EvenMisses(Misses):
    name = "even-misses"
    title = "Misses on traces, with values of similar size"
    method = """As in the suite misses, at `-m 32`. Values are random, and from 0.25 to 1.75 times
        the mean at which a trace's keys come to so many caches. Neither compression nor preferring
        small items can do much here."""
    varied = "Caches"
    worst_target, mean_target = 0.8, 0.65
    SETUP = Setup(memory_mb=32, placement=Placement.FREE)

    def rows(self, settings: Settings) -> Sequence[Row]:
        return [Row(f"even-{name}@{caches}", f"{name} as {caches} caches", f"--trace={path}",
                    setup=self.SETUP, contenders=AS_DEPLOYED)
                for name, path in traces_by_name(settings).items() for caches in (2, 4)]

    def value_sizes(self, settings: Settings, row: Row) -> str:
        counter = next(contender for contender in PAIR if contender.program in settings.programs)
        with Server(counter, self.SETUP, settings.bench) as server:
            server.start(settings.programs[counter.program])
            keys = server.send(row.load, *replay_flags(settings), "--pipeline=256",
                               "--value-size=1")["first_time_misses"]
        mean = min(int(row.name.rpartition("@")[2]) * (self.SETUP.memory_mb << 20) / keys, 500_000)
        return f"{int(0.25 * mean)}-{int(1.75 * mean)}"

    def chart(self, results: SuiteResults, charts: Charts) -> str:
        return ""
