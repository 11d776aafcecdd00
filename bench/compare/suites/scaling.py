"""What a second worker costs, under either kind of ownership."""

from bench.compare.model import OURS, STOCK, Contender, Row, ours_with
from bench.compare.results import SuiteResults
from bench.compare.suite import Suite
from bench.compare.suites.cost import BATCHED, COST
from bench.compare.tables import at_most, divide, number, table, times

LEND = ours_with("2 workers, lend", "--ownership=lend", workers=2)
STRICT = ours_with("2 workers, strict", "--ownership=strict", workers=2)
STOCK_TWO = Contender("memcached, 2 workers", "memcached", workers=2)
CONTENDERS = (OURS, LEND, STRICT, STOCK, STOCK_TWO)


class Scaling(Suite):
    name = "scaling"
    title = "One worker against two"
    method = """Server CPU nanoseconds per key. Two workers share two cores with two client
        threads, as one worker shares one core with one."""
    fixed_rows = [
        Row("two-unpipelined", "No pipelining", "", contenders=CONTENDERS),
        Row("two-pipeline16", "Pipeline 16", BATCHED, contenders=CONTENDERS),
        Row("two-multiget", "32-key get", "--multiget=32", contenders=CONTENDERS),
        Row("two-sets", "Pipeline 16, all sets", f"{BATCHED} --mix=set", contenders=CONTENDERS),
    ]

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            costs = [results.median(row.name, contender, COST) for contender in CONTENDERS]
            growth = divide(costs[1], costs[0])
            lines.append([row.title, *map(number, costs), times(growth), at_most(growth, 1.15)])
        return [table(["Load", "1 worker", "2, lend", "2, strict", "memcached, 1", "memcached, 2",
                       "2 (lend) over 1", "Target"], lines)]
