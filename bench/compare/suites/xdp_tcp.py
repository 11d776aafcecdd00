"""--xdp-tcp beside sockets, across a veth pair."""

from dataclasses import replace

from bench.compare import veth
from bench.compare.machine import Placement
from bench.compare.model import OURS, STOCK, Row, Setup, Transport, ours_with
from bench.compare.results import SuiteResults
from bench.compare.suite import Suite
from bench.compare.suites.cost import BATCHED, COST
from bench.compare.tables import at_least, at_most, divide, number, table, times

FLAGS = (f"--xdp={veth.INTERFACE}", "--xdp-tcp")
FAST = ours_with("--xdp-tcp", *FLAGS)
SPINNING = ours_with("busy poll", "--busy-poll=200")
FAST_SPINNING = ours_with("--xdp-tcp, busy poll", *FLAGS, "--busy-poll=200")
TRIO = (FAST, OURS, STOCK)
RATE = "requests_per_second"

SPLIT = Setup(transport=Transport.SPLIT_VETH_TCP)
SMALL = replace(SPLIT, keys=100_000)
# Our own sockets' cost may be exceeded by this much.
DEARER_MAX = 1.1
UNPIPELINED = Row("xdp-unpipelined", "No pipelining", "", 4, SPLIT, TRIO)
UNPIPELINED_RATE = 1.7
ROUND_TRIP = Row("xdp-one", "One connection, separate cores", "--mix=get --connections=1", 1 / 3,
                 Setup(keys=100_000, transport=Transport.VETH_TCP, placement=Placement.SEPARATE),
                 (STOCK, OURS, SPINNING, FAST, FAST_SPINNING))


class XdpTcp(Suite):
    name = "xdp-tcp"
    title = "TCP through AF_XDP"
    method = """Server CPU nanoseconds per key across veth, with the loads of the first suite.
        Each end receives on a kernel thread of its own, and the server is charged for its process
        and for its end's thread. All four share one core. These are not NIC figures."""
    fixed_rows = [
        UNPIPELINED,
        Row("xdp-pipeline16", "Pipeline 16", BATCHED, 5, SPLIT, TRIO),
        # The warm-up is long enough for every connection to show that it is calm.
        Row("xdp-connections", "10,000 connections", "--connections=10000 --warmup=2", 3,
            replace(SMALL, max_connections=12_000), TRIO),
        Row("xdp-100k", "100 KB values", "", None, replace(SPLIT, keys=2000, value_size=100_000),
            TRIO),
        Row("xdp-churn", "A new connection per request", "--reconnect=1", None, SMALL, TRIO),
        Row("xdp-short", "A new connection per 8 requests", "--reconnect=8", None, SMALL, TRIO),
        Row("xdp-loss", "1% of frames lost, 1,000 connections", "--connections=1000 --warmup=0.5",
            None, replace(SMALL, loss=0.01, max_connections=12_000), TRIO),
        ROUND_TRIP,
    ]

    def tables(self, results: SuiteResults) -> list[str]:
        costs = [self._cost_line(results, row) for row in self.measured(results)
                 if row is not ROUND_TRIP]
        return [table(["Load", "--xdp-tcp", "Our sockets", "memcached", "Over memcached", "Target",
                       "Share of our sockets' cost", "Its target", "Requests/s over memcached's",
                       "Their target"], costs),
                table([ROUND_TRIP.title, "p50 us", "p99 us", "Share of memcached's p50", "Target"],
                      self._round_trips(results) if ROUND_TRIP.name in results else [])]

    def _cost_line(self, results: SuiteResults, row: Row) -> list[str]:
        fast, sockets, stock = (results.median(row.name, each, COST) for each in TRIO)
        rate = divide(results.median(row.name, FAST, RATE), results.median(row.name, STOCK, RATE))
        return [row.title, number(fast), number(sockets), number(stock), times(divide(stock, fast)),
                at_least(divide(stock, fast), row.target), times(divide(fast, sockets)),
                at_most(divide(fast, sockets), DEARER_MAX), times(rate),
                at_least(rate, UNPIPELINED_RATE if row is UNPIPELINED else None)]

    def _round_trips(self, results: SuiteResults) -> list[list[str]]:
        lines = []
        for contender in ROUND_TRIP.contenders:
            p50, p99 = (results.median(ROUND_TRIP.name, contender, figure)
                        for figure in ("p50_us", "p99_us"))
            share = divide(p50, results.median(ROUND_TRIP.name, STOCK, "p50_us"))
            target = ROUND_TRIP.target if contender is FAST_SPINNING else None
            lines.append([contender.name, number(p50, 1), number(p99, 1), times(share),
                          at_most(share, target and round(target, 2))])
        return lines
