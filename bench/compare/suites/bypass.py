"""The polling modes and the AF_XDP path, side by side."""

from dataclasses import replace

from bench.compare import veth
from bench.compare.machine import Placement
from bench.compare.model import EPOLL, STOCK, Contender, Row, Setup, Transport, ours_with
from bench.compare.results import SuiteResults
from bench.compare.suite import Suite
from bench.compare.suites.cost import COST, SMALL
from bench.compare.tables import ABSENT, at_least, at_most, divide, number, table, times

URING = ours_with("io_uring", "--backend=io_uring")
BUSY_POLL = ours_with("busy poll 50 us", "--busy-poll=50")
SQPOLL = ours_with("SQPOLL", "--sqpoll")
MIN_WAIT = ours_with("minimum wait 20 us", "--min-wait=20")
ZERO_COPY = ours_with("zero copy", "--zero-copy")
XDP = ours_with("AF_XDP", f"--xdp={veth.INTERFACE}")

# A mode that spins would take a shared core away from the client.
SLEEPING = (STOCK, EPOLL, URING, MIN_WAIT)
ALL_MODES = (*SLEEPING, BUSY_POLL, SQPOLL)
DATAGRAMS = (STOCK, EPOLL, URING, XDP)

APART = replace(SMALL, placement=Placement.SEPARATE)
ONE_CONNECTION = Row("tcp-one", "TCP on loopback, one connection, separate cores",
                     "--mix=get --connections=1", 0.75, APART, ALL_MODES)
VETH_SHARED = Row("veth-shared", "UDP on veth, 64 sockets, one shared core", "--mix=get", 3,
                  replace(SMALL, transport=Transport.VETH_UDP), DATAGRAMS)

FIGURES = {"requests_per_second": "Requests/s", COST: "Server ns",
           "machine_ns_per_key": "Machine ns"}
PERCENTILES = {"p50_us": "p50 us", "p99_us": "p99 us", "p999_us": "p99.9 us"}


class Bypass(Suite):
    name = "bypass"
    title = "Polling modes and AF_XDP"
    method = """Unpipelined gets in a closed loop. CPU time is per request, for the server's process
        and for the whole machine, client included. The UDP rows cross a veth pair, where a packet
        is received on its sender's CPU and nothing is zero-copy: they are not NIC figures."""
    fixed_rows = [
        Row("tcp-shared", "TCP on loopback, 64 connections, one shared core", "--mix=get",
            setup=SMALL, contenders=SLEEPING),
        Row("tcp-many", "TCP on loopback, 64 connections, separate cores", "--mix=get",
            setup=APART, contenders=ALL_MODES),
        ONE_CONNECTION,
        Row("tcp-large", "TCP on loopback, 100 KB values, one shared core", "--mix=get",
            setup=Setup(keys=2000, value_size=100_000), contenders=(STOCK, URING, ZERO_COPY)),
        VETH_SHARED,
        Row("veth-one", "UDP on veth, one socket, separate cores", "--mix=get --connections=1",
            setup=replace(APART, transport=Transport.VETH_UDP), contenders=DATAGRAMS),
    ]

    def tables(self, results: SuiteResults) -> list[str]:
        return [table([row.title, *FIGURES.values(), *PERCENTILES.values(),
                       "Server CPU: gain", "p50 over memcached's", "Target"],
                      (self._line(results, row, contender) for contender in row.contenders
                       if results.median(row.name, contender, COST)))
                for row in self.measured(results)]

    def _line(self, results: SuiteResults, row: Row, contender: Contender) -> list[str]:
        def median(figure: str, of: Contender = contender) -> float | None:
            return results.median(row.name, of, figure)

        gain = divide(median(COST, STOCK), median(COST))
        round_trip = divide(median("p50_us"), median("p50_us", STOCK))
        verdicts = {(VETH_SHARED, XDP): at_least(gain, row.target),
                    (ONE_CONNECTION, BUSY_POLL): at_most(round_trip, row.target)}
        return [contender.name, *(number(median(figure)) for figure in FIGURES),
                *(number(median(figure), 1) for figure in PERCENTILES), times(gain),
                times(round_trip), verdicts.get((row, contender), ABSENT)]
