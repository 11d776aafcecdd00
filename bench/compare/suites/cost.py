"""The three suites that measure server CPU time per key with one worker."""

from dataclasses import replace

from bench.compare.charts import Charts
from bench.compare.model import (CACHES, EPOLL, FLOOR, OURS, PAIR, POGOCACHE, STOCK, Row, Setup,
                                 Transport)
from bench.compare.results import SuiteResults
from bench.compare.suite import Suite
from bench.compare.tables import (ABSENT, at_least, at_most, divide, number, percent, table,
                                  times)

COST = "server_ns_per_key"
BATCHED = "--pipeline=16"
UNIFORM = "--popularity=uniform"
SMALL = Setup(keys=100_000)
MIDDLING = Setup(keys=200_000, value_size=700)
# For batched loads of small values that have no target of their own.
BATCHED_TARGET = 1.6


class CostSuite(Suite):
    must_beat_pogocache = False

    def tables(self, results: SuiteResults) -> list[str]:
        header = ["Load", "ringcached", "memcached", "Pogocache", "Floor", "Over memcached",
                  "Target", "Over Pogocache", "Its target", "Hits: ours, memcached"]
        return [table(header, (self._line(results, row) for row in self.measured(results)))]

    def _line(self, results: SuiteResults, row: Row) -> list[str]:
        contenders = (row.contenders[0], STOCK, POGOCACHE, FLOOR)
        ours, stock, pogocache, floor = (results.median(row.name, c, COST) for c in contenders)
        over_stock, over_pogocache = divide(stock, ours), divide(pogocache, ours)
        # A miss is cheaper than a hit, so costs compare only beside their hit ratios.
        hits = [results.median(row.name, c, "hit_ratio") for c in contenders[:2]]
        some_miss = any(ratio is not None and ratio < 0.995 for ratio in hits)
        return [row.title, number(ours), number(stock), number(pogocache), number(floor),
                times(over_stock), at_least(over_stock, row.target), times(over_pogocache),
                at_least(over_pogocache, 1 if self.must_beat_pogocache else None),
                ", ".join(percent(ratio, 0) for ratio in hits) if some_miss else ABSENT]


class Cost(CostSuite):
    name = "cost"
    title = "Cost per key"
    method = """Server CPU nanoseconds per key; lower is better. One worker and the client share a
        core. Unless stated: 64 connections, a million keys of 20 bytes, values of 100 bytes, Zipf
        0.99 and 10% sets. The full caches have `-m 128`, pipeline 16 and uniform keys: half sets
        over 3 million keys when evicting, all sets over 700,000 when overwriting. The 700-byte rows
        have 200,000 keys, the 4 KiB row 50,000, and the 100 KB row 2,000 and no pipelining. The
        floor is an io_uring server that stores nothing."""
    must_beat_pogocache = True
    fixed_rows = [replace(row, contenders=(*CACHES, FLOOR)) for row in [
        Row("unpipelined", "No pipelining", "", 1.4),
        Row("pipeline16", "Pipeline 16", BATCHED, 3.1),
        Row("pipeline64", "Pipeline 64", "--pipeline=64", 8),
        Row("multiget", "32-key get", "--multiget=32", 4),
        Row("multiget-uniform", "32-key get, uniform", f"--multiget=32 {UNIFORM}", 5.5),
        Row("sets", "Pipeline 16, all sets", f"{BATCHED} --mix=set", 2.9),
        Row("evicting", "Full cache, evicting", f"{BATCHED} {UNIFORM} --mix=get,set", 3,
            Setup(keys=3_000_000, memory_mb=128)),
        # The long warm-up takes a log-structured store to where it must reclaim space.
        Row("overwriting", "Full cache, overwriting", f"{BATCHED} {UNIFORM} --mix=set --warmup=0.5",
            3.5, Setup(keys=700_000, memory_mb=128)),
        Row("4k", "4 KiB values, pipeline 16", BATCHED, 1.6, Setup(keys=50_000, value_size=4096)),
        Row("700b-sets", "700-byte values, pipeline 16, half sets", f"{BATCHED} --mix=get,set", 2.4,
            MIDDLING),
        Row("700b-multiget", "700-byte values, 100-key get", "--multiget=100", 3.7, MIDDLING),
        Row("100k", "100 KB values", "", 1, Setup(keys=2000, value_size=100_000)),
    ]]

    def chart(self, results: SuiteResults, charts: Charts) -> str:
        groups = {row.title: {contender.program: cost for contender in row.contenders
                              if (cost := results.median(row.name, contender, COST))}
                  for row in self.measured(results)}
        return charts.bars(self.name, "Server CPU nanoseconds per key, each load to its own scale",
                           groups)


class Interfaces(CostSuite):
    name = "interfaces"
    title = "Dialects, transports and backends"
    method = """Server CPU nanoseconds per key, measured as above, at pipeline 16 unless stated."""
    # Pogocache has no meta or binary dialect and no UDP, and is often built without TLS.
    plain = Row("get", "Text get", BATCHED, BATCHED_TARGET, contenders=PAIR)
    dialects = [
        Row("gets", "Text gets", f"{BATCHED} --mix=gets:9,set:1", BATCHED_TARGET),
        Row("meta", "Meta", f"{BATCHED} --protocol=meta", BATCHED_TARGET, contenders=PAIR),
        Row("binary", "Binary", f"{BATCHED} --protocol=binary", BATCHED_TARGET, contenders=PAIR),
    ]
    fixed_rows = [
        plain,
        *dialects,
        Row("epoll-unpipelined", "epoll backend, no pipelining", "", 1.2,
            contenders=(EPOLL, STOCK)),
        Row("epoll", "epoll backend", BATCHED, 2.2, contenders=(EPOLL, STOCK)),
        Row("unix", "UNIX socket", BATCHED, BATCHED_TARGET, Setup(transport=Transport.UNIX)),
        Row("udp", "UDP, no pipelining", "", 1, Setup(transport=Transport.UDP), PAIR),
        Row("tls", "TLS", BATCHED, 1.3, Setup(transport=Transport.TLS), PAIR),
        Row("8b", "8-byte values", BATCHED, BATCHED_TARGET, Setup(value_size=8)),
        Row("1000b", "1,000-byte values, 200k keys", BATCHED, BATCHED_TARGET,
            Setup(keys=200_000, value_size=1000)),
    ]

    def tables(self, results: SuiteResults) -> list[str]:
        plain = results.median(self.plain.name, OURS, COST)
        lines = [[row.title, times(ratio), at_most(ratio, 1.15)] for row in self.dialects
                 if (ratio := divide(results.median(row.name, OURS, COST), plain))]
        return [*super().tables(results),
                table(["Dialect", "ringcached's cost over text get", "Target"], lines)]


class OtherLoads(CostSuite):
    name = "other"
    title = "Other loads"
    method = """Server CPU nanoseconds per key, measured as above, over 100,000 keys and at
        pipeline 16 unless stated."""
    one_key = Setup(keys=1)
    fixed_rows = [
        Row("incr", "incr", f"{BATCHED} --mix=incr", BATCHED_TARGET, replace(SMALL, counters=True)),
        Row("touch", "touch", f"{BATCHED} --mix=touch --ttl=1h", BATCHED_TARGET,
            replace(SMALL, counters=True)),
        Row("append", "append, 10% sets", f"{BATCHED} --mix=append:9,set:1", BATCHED_TARGET, SMALL),
        Row("delete", "delete, 50% sets", f"{BATCHED} --mix=delete,set", BATCHED_TARGET,
            replace(SMALL, memory_mb=256)),
        Row("hot-key", "One hot key", BATCHED, BATCHED_TARGET, one_key),
        Row("churn", "One key, a new connection per request", "--reconnect=1", 1, one_key),
        Row("connections", "10,000 connections, no pipelining", "--connections=10000", 1,
            replace(SMALL, max_connections=12_000)),
        Row("30m", "30 million keys, uniform, 16-byte values", f"{BATCHED} {UNIFORM}",
            BATCHED_TARGET, Setup(keys=30_000_000, value_size=16, memory_mb=4096), PAIR),
        Row("1m", "1 MB values, 200 keys, no pipelining", "--connections=16", 1,
            Setup(keys=200, value_size=1_000_000)),
    ]
