"""Items that are written now and first read much later, which look-aside traces hide."""

from collections.abc import Sequence

from bench.compare.model import PAIR, Row, Sample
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


def _late_reads(server: Server, row: Row, round_number: int) -> Sample:
    """Each step writes a batch of new sessions, and reads the batch of DELAY_STEPS before."""
    capacity = fill_and_count(server)
    batch = max(1, capacity // STEPS_PER_CACHE)

    def send(first_key: int, keys: int, *flags: str) -> Sample:
        return server.send(*SETUP.data_flags, f"--first-key={first_key}", f"--keys={keys}",
                           f"--requests={batch}", "--connections=2", "--pipeline=64", *flags)

    hits = []
    for step in range(UNCOUNTED_STEPS + COUNTED_STEPS):
        first_key = SETUP.keys + step * batch
        send(first_key, batch, "--mix=set", "--popularity=sequential")
        if row is MIXED:
            send(FIRST_POPULAR_KEY, max(1, capacity // 4), "--mix=get", "--look-aside",
                 f"--seed={step}")
        if step >= DELAY_STEPS:
            hits.append(send(first_key - DELAY_STEPS * batch, batch, "--mix=get",
                             "--popularity=sequential")["hit_ratio"])
    return {"hit_ratio": sum(hits[-COUNTED_STEPS:]) / COUNTED_STEPS, "capacity": capacity}


class Sessions(Suite):
    name = "sessions"
    title = "Sessions"
    method = """The hit ratio of items of 20 + 273 bytes that are first read after half a cache of
        later writes, in a full cache of `-m 64`. Half a cache is half of the items that the same
        server holds, so a denser server must keep them through more writes."""
    fixed_rows = [ALONE, MIXED]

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
