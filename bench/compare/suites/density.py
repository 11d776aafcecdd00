"""How many items a full cache holds for the memory that it really takes."""

from collections.abc import Sequence

from bench.compare.machine import Placement
from bench.compare.model import CACHES, Row, Sample, Setup
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner
from bench.compare.server import Server
from bench.compare.suite import Suite
from bench.compare.tables import at_least, divide, number, table, times

MEMORY_MB = 64
KEYS_PER_GET = 100


def overfull(key_size: int, value_size: int) -> Setup:
    """Half as many keys again as would fit at only 16 bytes of overhead each."""
    keys = 1.5 * (MEMORY_MB << 20) / (key_size + value_size + 16)
    return Setup(keys=round(keys / KEYS_PER_GET) * KEYS_PER_GET, key_size=key_size,
                 value_size=value_size, memory_mb=MEMORY_MB, placement=Placement.FREE)


def count_readable(server: Server, keys: int, *data_flags: str) -> int:
    sample = server.send(*data_flags, f"--keys={keys}", "--mix=get", "--popularity=sequential",
                         "--connections=4", f"--multiget={KEYS_PER_GET}",
                         f"--requests={keys // KEYS_PER_GET}")
    return int(sample["hits"])


def fill_and_count(server: Server) -> int:
    """Writes every key of the setup, and returns how many can then be read."""
    server.prefill()
    return count_readable(server, server.setup.keys, *server.setup.data_flags)


def _density(server: Server, row: Row, round_number: int) -> Sample:
    items = fill_and_count(server)
    rss = server.peak_rss_mb()
    return {"items": items, "peak_rss_mb": rss, "items_per_mb": items / rss}


class Density(Suite):
    name = "density"
    title = "Items per MiB"
    method = f"""Readable items per MiB of peak RSS; higher is better. A cache of `-m {MEMORY_MB}`
        is overfilled with incompressible values, and then every key is read."""
    fixed_rows = [Row(f"{key}+{value}", f"{key} + {value}", target=target,
                      setup=overfull(key, value))
                  for key, value, target in [(16, 8, 2), (20, 37, 1.45), (20, 100, 1.3),
                                             (20, 273, 1.15), (36, 799, 1.05)]]

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        runner.once_each(rows, _density)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            densities = [results.median(row.name, c, "items_per_mb") for c in CACHES]
            ratio = divide(densities[0], densities[1])
            rss = (number(results.median(row.name, c, "peak_rss_mb"), 1) for c in CACHES)
            lines.append([row.title, *map(number, densities), times(ratio),
                          at_least(ratio, row.target), ", ".join(rss)])
        return [table(["Key + value bytes", *(c.name for c in CACHES), "Over memcached", "Target",
                       "Peak RSS of each (MiB)"], lines)]
