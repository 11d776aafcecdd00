"""What compression gains and costs, with real records that the user supplies."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bench.compare import records
from bench.compare.machine import Placement
from bench.compare.model import AS_DEPLOYED, OURS, PAIR, STOCK, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.suites.cost import COST
from bench.compare.suites.density import KEYS_PER_GET, MEMORY_MB, count_readable
from bench.compare.suites.misses import MISSES, RSS, replay_flags, traces_by_name
from bench.compare.tables import divide, number, percent, table, times

MIXED = "mixed"
FLAT_OUT = "flat-out"
STEADY = "--connections=1 --pipeline=8"
CACHES_WRITTEN = 8  # of plain items; the best ratios then still overfill the cache
KINDS_READ = ("triples", MIXED)
TRACE_MEMORY_MB = 16
VALUE_BYTES = "mean_value_bytes"


@dataclass(frozen=True)
class Values:
    flags: list[str]
    mean_size: float

    def plain_capacity(self) -> int:
        """A whole number of multi-gets."""
        items = (MEMORY_MB << 20) / (self.mean_size + 44)
        return round(items / KEYS_PER_GET) * KEYS_PER_GET


def _sources(settings: Settings) -> list[str]:
    return [*(f"{path.name.partition('.')[0]}-{kind}" for path in settings.values
              for kind in records.KINDS), MIXED] if settings.values else []


def _values(settings: Settings, source: str) -> Values:
    name, _, kind = source.rpartition("-")
    paths = {path.name.partition(".")[0]: path for path in settings.values}
    values = records.values_of(paths[name], kind) if name else records.mixed_values(settings.values)
    return Values(records.write(values, settings.out / "values"), statistics.mean(map(len, values)))


def _fill(server: Server, values: Values, keys: int, pace: str) -> None:
    server.send(*values.flags, f"--keys={keys}", f"--requests={keys}", "--mix=set",
                "--popularity=sequential", *pace.split())


def _both(results: SuiteResults, row: str, figure: str) -> list[float | None]:
    return [results.median(row, contender, figure) for contender in (OURS, STOCK)]


class CompressedDensity(Suite):
    name = "records"
    title = "Real records per MiB"
    method = f"""Readable items per MiB of peak RSS, with four workers and `-m {MEMORY_MB}`. One
        client writes {CACHES_WRITTEN} times what would fit plain, with `{STEADY}`, or flat out with
        four connections at pipeline 64."""
    needs = "--values"

    def rows(self, settings: Settings) -> Sequence[Row]:
        paces = dict.fromkeys(_sources(settings), STEADY)
        paces |= {FLAT_OUT: "--connections=4 --pipeline=64"} if paces else {}
        setup = Setup(memory_mb=MEMORY_MB, placement=Placement.FREE)
        return [Row(name, name, pace, setup=setup, contenders=AS_DEPLOYED)
                for name, pace in paces.items()]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        def density(server: Server, row: Row, round_number: int) -> Sample:
            values = _values(runner.settings, MIXED if row.name == FLAT_OUT else row.name)
            keys = CACHES_WRITTEN * values.plain_capacity()
            _fill(server, values, keys, row.load)
            items = count_readable(server, keys, *values.flags)
            return {VALUE_BYTES: values.mean_size, "items_per_mb": items / server.peak_rss_mb()}

        runner.once_each(rows, density)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in results:
            ours, stock = _both(results, row, "items_per_mb")
            lines.append([row, number(results.median(row, OURS, VALUE_BYTES)), number(ours),
                          number(stock), times(divide(ours, stock))])
        return [table(["Records", "Mean bytes", "ringcached", "memcached", "Over memcached"],
                      lines)]


class CompressedReads(Suite):
    name = "record-reads"
    title = "Reads of compressed records"
    method = """Server CPU nanoseconds per key, at pipeline 16 with uniform keys. The keys read are
        the newest half a cache, nearly all of which ringcached has compressed."""
    needs = "--values"

    def rows(self, settings: Settings) -> Sequence[Row]:
        return [Row(f"read-{source}", source, setup=Setup(memory_mb=MEMORY_MB), contenders=PAIR)
                for source in _sources(settings) if source.endswith(KINDS_READ)]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        for row in rows:
            values = _values(runner.settings, row.title)
            written = CACHES_WRITTEN * values.plain_capacity()
            read = values.plain_capacity() // 2

            def timed(server: Server, row: Row, round_number: int) -> Sample:
                if round_number == 0:
                    _fill(server, values, written, STEADY)
                sample = server.measure_with(
                    *values.flags, f"--first-key={written - read}", f"--keys={read}", "--mix=get",
                    "--popularity=uniform", "--pipeline=16",
                    f"--duration={runner.settings.seconds}")
                return {**sample, VALUE_BYTES: values.mean_size}

            runner.interleave([row], timed, prefill=False)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in results:
            ours, stock = _both(results, row, COST)
            lines.append([row.removeprefix("read-"), number(results.median(row, OURS, VALUE_BYTES)),
                          number(ours), number(stock), times(divide(stock, ours)),
                          ", ".join(map(percent, _both(results, row, "hit_ratio")))])
        return [table(["Records", "Mean bytes", "ringcached", "memcached", "Over memcached",
                       "Hits of each"], lines)]


class CompressedMisses(Suite):
    name = "record-misses"
    title = "Misses on traces, with real records"
    method = f"""As in the suite misses, at `-m {TRACE_MEMORY_MB}`, with mixed records as values.
        CPU is the server's, for the whole trace."""
    needs = "--values and --traces"

    def rows(self, settings: Settings) -> Sequence[Row]:
        setup = Setup(memory_mb=TRACE_MEMORY_MB, placement=Placement.FREE)
        return [Row(f"{name}-{MIXED}", name, f"--trace={path}", setup=setup, contenders=AS_DEPLOYED)
                for name, path in traces_by_name(settings).items() if settings.values]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        values = _values(runner.settings, MIXED)

        def replay(server: Server, row: Row, round_number: int) -> Sample:
            sample = server.send(row.load, *replay_flags(runner.settings), *values.flags)
            return {**sample, RSS: server.peak_rss_mb(), "cpu_ns": server.cpu_nanoseconds(),
                    "working_set_mb": sample["first_time_misses"] * values.mean_size / (1 << 20)}

        runner.once_each(rows, replay)

    def tables(self, results: SuiteResults) -> list[str]:
        return [table(
            ["Trace", "Values (MiB)", "ringcached", "memcached", "Share of memcached's",
             "Share of its CPU", "Peak RSS of each (MiB)"],
            [[row.removesuffix(f"-{MIXED}"), number(results.median(row, OURS, "working_set_mb")),
              *(percent(misses, 2) for misses in _both(results, row, MISSES)),
              times(divide(*_both(results, row, MISSES))),
              times(divide(*_both(results, row, "cpu_ns"))),
              ", ".join(number(rss, 1) for rss in _both(results, row, RSS))] for row in results])]
