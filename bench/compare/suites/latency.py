"""Latency against offered rate, in an open loop."""

from collections.abc import Sequence
from dataclasses import replace

from bench.compare.charts import Charts
from bench.compare.machine import Placement, Unavailable
from bench.compare.model import CACHES, OURS, STOCK, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.tables import at_most, divide, number, table, times

SETUP = Setup(placement=Placement.SEPARATE)
PEAK = Row("peak", "Closed loop", setup=SETUP)
SHARES = {f"rate{share}": share for share in (10, 30, 50, 70, 90)}
PERCENTILES = {"p50_us": "Median", "p99_us": "99th percentile"}


class Latency(Suite):
    name = "latency"
    title = "Latency"
    method = """Microseconds per unpipelined request, with client and server on separate cores.
        Requests arrive at random at a share of memcached's peak rate, which is the rate that it
        serves in a closed loop, and each is timed from the moment it was due. That includes any
        wait in the client, for its core or for a free connection, which is also shown apart."""
    fixed_rows = [PEAK, *(Row(name, f"{share}% of peak", target=0.5 if share == 90 else None,
                              setup=SETUP) for name, share in SHARES.items())]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        def at_share_of_peak(server: Server, row: Row, round_number: int) -> Sample:
            peak = runner.results.median(PEAK.name, STOCK, "requests_per_second")
            if peak is None:
                raise Unavailable("it needs memcached's result in the row peak")
            rate = round(peak * SHARES[row.name] / 100)
            sample = runner.timed(server, replace(row, load=f"--rate={rate}"), round_number)
            return {**sample, "offered": rate}

        runner.interleave([row for row in rows if row is PEAK])
        runner.interleave([row for row in rows if row is not PEAK], at_share_of_peak)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            if row is PEAK:
                continue
            ratio = divide(*(results.median(row.name, c, "p99_us") for c in (OURS, STOCK)))
            offered = [results.median(row.name, c, "offered") for c in CACHES]
            lines.append([row.title, number(next(filter(None, offered), None)),
                          *(number(results.median(row.name, contender, figure))
                            for figure in PERCENTILES for contender in CACHES),
                          times(ratio), at_most(ratio, row.target)])
        header = ["Offered", "Requests/s",
                  *(f"{c.name} {figure[:3]}" for figure in PERCENTILES for c in CACHES),
                  "p99 over memcached's", "Target"]
        peaks = [[c.name, number(rate)] for c in CACHES
                 if (rate := results.median(PEAK.name, c, "requests_per_second"))]
        delays = [[row.title, *(number(results.median(row.name, c, "send_delay_p99_us"))
                                for c in CACHES)]
                  for row in self.measured(results) if row is not PEAK]
        return [table(header, lines),
                table(["Wait in the client, p99", *(c.name for c in CACHES)], delays),
                table(["Closed loop", "Requests/s"], peaks)]

    def chart(self, results: SuiteResults, charts: Charts) -> str:
        if not results.keys() & SHARES.keys():
            return ""
        panels = {title: {c.program: [(rate / 1000, latency) for row in SHARES
                                      if (rate := results.median(row, c, "offered"))
                                      and (latency := results.median(row, c, figure))]
                          for c in CACHES}
                  for figure, title in PERCENTILES.items()}
        return charts.lines(self.name, "Thousands of requests offered per second", "Microseconds",
                            panels, logarithmic=True)
