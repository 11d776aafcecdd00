"""Items that are written now and first read much later, which look-aside traces hide."""

import statistics
from collections.abc import Sequence

from bench.compare.model import AS_DEPLOYED, PAIR, Row, Sample
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.suites.density import fill_and_count, overfull
from bench.compare.tables import at_least, divide, percent, table, times

SETUP = overfull(20, 273)
STEPS_PER_CACHE = 10
DELAY_STEPS = STEPS_PER_CACHE // 2
UNCOUNTED_STEPS = 2 * STEPS_PER_CACHE
COUNTED_STEPS = STEPS_PER_CACHE
FIRST_POPULAR_KEY = 1_000_000_000

ALONE = Row("sessions", "Sessions alone", target=0.9, setup=SETUP, contenders=PAIR)
MIXED = Row("sessions-mixed", "Beside look-aside reads of a quarter of a cache", target=0.9,
            setup=SETUP, contenders=PAIR)
FILLS = Row("late-fills", "Fills that are read once, 0.3 of a cache later", target=0.9,
            setup=SETUP, contenders=AS_DEPLOYED)
LARGE = Row("hot-large", "Hot 100 KB items, half the cache, among small cold ones", target=0.9,
            setup=SETUP, contenders=AS_DEPLOYED)


def _late_reads(server: Server, row: Row, round_number: int) -> Sample:
    """Each step writes a batch of new sessions, and reads that of some steps before."""
    if row is LARGE:
        return _hot_large_items(server)
    capacity = fill_and_count(server)
    batch = max(1, capacity // STEPS_PER_CACHE)

    def send(first_key: int, keys: int, *flags: str) -> Sample:
        return server.send(*SETUP.data_flags, f"--first-key={first_key}", f"--keys={keys}",
                           f"--requests={batch}", "--connections=2", "--pipeline=64", *flags)

    writing = ["--mix=get", "--look-aside"] if row is FILLS else ["--mix=set"]
    delay = 3 if row is FILLS else DELAY_STEPS
    hits = []
    for step in range(UNCOUNTED_STEPS + COUNTED_STEPS):
        first_key = SETUP.keys + step * batch
        send(first_key, batch, *writing, "--popularity=sequential")
        if row is MIXED:
            send(FIRST_POPULAR_KEY, max(1, capacity // 4), "--mix=get", "--look-aside",
                 f"--seed={step}")
        if step >= delay:
            hits.append(send(first_key - delay * batch, batch, "--mix=get",
                             "--popularity=sequential")["hit_ratio"])
    return {"hit_ratio": sum(hits[-COUNTED_STEPS:]) / COUNTED_STEPS, "capacity": capacity}


def _hot_large_items(server: Server) -> Sample:
    """Each step reads every large item about once, and a twentieth of a cache of new small ones."""
    large, small = (SETUP.memory_mb << 20) // 200_000, (SETUP.memory_mb << 20) // 20 // 400
    reading = ["--mix=get", "--look-aside", "--connections=2"]
    hits = []
    for step in range(60):
        hits.append(server.send(*reading, f"--first-key={FIRST_POPULAR_KEY}", f"--keys={large}",
                                f"--requests={large}", "--value-size=100000", f"--seed={step}",
                                "--popularity=uniform")["hit_ratio"])
        server.send(*reading, f"--first-key={step * small}", f"--keys={small}", "--pipeline=64",
                    f"--requests={small}", "--value-size=100-500", "--popularity=sequential")
    return {"hit_ratio": statistics.mean(hits[len(hits) // 2:])}


class Sessions(Suite):
    name = "sessions"
    title = "Sessions"
    method = """The hit ratio of items of 20 + 273 bytes that are first read after half a cache of
        later writes, in a full cache of `-m 64`. Half a cache is half of the items that the same
        server holds, so a denser server must keep them through more writes. The last two rows are
        other loads that favour plain LRU, with four workers."""
    fixed_rows = [ALONE, MIXED, FILLS, LARGE]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        runner.once_each(rows, _late_reads)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            hits = [results.median(row.name, contender, "hit_ratio") for contender in PAIR]
            ratio = divide(hits[0], hits[1])
            lines.append([row.title, *map(percent, hits), times(ratio),
                          at_least(ratio, row.target)])
        return [table(["Load", *(c.name for c in PAIR), "Over memcached", "Target"], lines)]
