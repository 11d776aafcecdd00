"""Checks ringcache-bench against an independent load generator."""

import json
import tempfile
from collections.abc import Sequence

from bench.compare.model import OURS, PAIR, STOCK, Row, Sample
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import LOOPBACK, Server, run
from bench.compare.suite import Suite
from bench.compare.suites.cost import BATCHED, COST, SMALL
from bench.compare.tables import divide, number, table, times

THEIR_COST = "memtier_ns_per_key"
CONNECTIONS = 64
# Six digits after this prefix make keys of 20 bytes, like ours.
KEY_FLAGS = ["--key-prefix=memtier-bench-", "--key-minimum=100000",
             f"--key-maximum={100000 + SMALL.keys - 1}"]


def _memtier(settings: Settings, server: Server, *flags: str) -> float:
    """Returns the server's CPU time per request, read from /proc by this process."""
    with tempfile.NamedTemporaryFile() as output:
        before = server.cpu_nanoseconds()
        run([*server.client_prefix, str(settings.memtier), f"--server={LOOPBACK}",
             f"--port={server.port}", "--protocol=memcache_text", "--threads=1", *KEY_FLAGS,
             f"--data-size={SMALL.value_size}", f"--json-out-file={output.name}", *flags])
        spent = server.cpu_nanoseconds() - before
        return spent / int(json.load(output)["ALL STATS"]["Totals"]["Count"])


class Memtier(Suite):
    name = "memtier"
    title = "Cross-check with memtier_benchmark"
    method = """Server CPU nanoseconds per key over 100,000 keys, under ringcache-bench and under
        memtier_benchmark set to the same load."""
    needs = "--memtier"
    fixed_rows = [Row("memtier-unpipelined", "No pipelining", "--pipeline=1", None, SMALL, PAIR),
                  Row("memtier-pipeline16", "Pipeline 16", BATCHED, None, SMALL, PAIR)]

    def rows(self, settings: Settings) -> Sequence[Row]:
        return self.fixed_rows if settings.memtier else []

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        def both_tools(server: Server, row: Row, round_number: int) -> Sample:
            if round_number == 0:
                _memtier(runner.settings, server, "--ratio=1:0", "--key-pattern=P:P", "--clients=1",
                         "--pipeline=64", "--requests=allkeys")
            ours = runner.timed(server, row, round_number)
            theirs = _memtier(runner.settings, server, row.load, "--ratio=1:9", "--key-pattern=Z:Z",
                              "--key-zipf-exp=0.99", "--distinct-client-seed",
                              f"--clients={CONNECTIONS}",
                              f"--requests={max(1, int(ours['requests']) // CONNECTIONS)}")
            return {**ours, THEIR_COST: theirs}

        runner.interleave(rows, both_tools)

    def tables(self, results: SuiteResults) -> list[str]:
        lines = []
        for row in self.measured(results):
            for tool, figure in ("ringcache-bench", COST), ("memtier_benchmark", THEIR_COST):
                ours, stock = (results.median(row.name, c, figure) for c in (OURS, STOCK))
                lines.append([f"{row.title}, {tool}", number(ours), number(stock),
                              times(divide(stock, ours))])
        return [table(["Load and client", "ringcached", "memcached", "Over memcached"], lines)]
