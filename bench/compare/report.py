"""Turns the results into report.md and its charts."""

import statistics
import textwrap
from collections.abc import Iterable
from pathlib import Path

from bench.compare.charts import COLOURS, Charts
from bench.compare.results import Cell, Results, SuiteResults
from bench.compare.suite import Suite
from bench.compare.suites import SUITES

# More than this, beside the server and the client, disturbs a measurement.
BUSY_CORES = 0.3
# Counts that should be zero, and what to call them when they are not.
MISHAPS = {"server_errors": "server errors", "lost": "lost requests",
           "unsent": "requests that were due but never sent"}


def _paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def _cells(results: SuiteResults) -> list[Cell]:
    return [cell for cells in results.values() for cell in cells.values() if cell.samples]


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def _notes(results: SuiteResults) -> str:
    """Everything that a reader should know before trusting a row."""
    notes = list(dict.fromkeys(cell.remark for cell in _cells(results) if cell.remark))
    disturbed = [f"`{row}`" for row, cells in results.items()
                 if any((cell.median("other_cores") or 0) > BUSY_CORES for cell in cells.values())]
    if disturbed:
        notes.append(f"Other work kept the machine busy during {', '.join(disturbed)}.")
    for row, cells in results.items():
        if len({cell.run for cell in cells.values()}) > 1:
            notes.append(f"`{row}`: the servers were measured in different runs.")
        for name, cell in cells.items():
            if cell.problem:
                notes.append(f"`{row}`: {name} {cell.problem.split(':')[0]}.")
            for figure, words in MISHAPS.items():
                if count := sum(cell.values(figure)):
                    notes.append(f"`{row}`: {name} had {count:,.0f} {words}.")
    return "\n".join(textwrap.fill(f"- {note}", 100, subsequent_indent="  ", break_on_hyphens=False)
                     for note in notes)


def _rounds(results: SuiteResults) -> str:
    cells = [cell for cell in _cells(results) if len(cell.values("server_ns_per_key")) > 1]
    if not cells:
        return ""
    costs = [cell.values("server_ns_per_key") for cell in cells]
    spreads = [(max(values) - min(values)) / statistics.median(values) for values in costs]
    seconds = statistics.median(value for cell in cells for value in cell.values("seconds"))
    return _paragraph(
        f"""Medians of at least {min(map(len, costs))} interleaved rounds of about {seconds:.1f} s.
        From its cheapest round to its dearest, a server's CPU per key differs by
        {statistics.median(spreads):.0%} in the median case and by {max(spreads):.0%} at most.""")


def _join(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def summary(suite: Suite, results: SuiteResults) -> str:
    return _join([f"## {suite.title}", *suite.tables(results), _notes(results)])


def _section(suite: Suite, results: SuiteResults, directory: Path) -> list[str]:
    versions = [cell.version for cell in _cells(results)]
    labels = {program: _distinct(text for text in versions if program in text.lower())
              for program in COLOURS}
    return [f"## {suite.title}", _paragraph(suite.method), *suite.tables(results),
            _notes(results), _rounds(results), suite.chart(results, Charts(directory, labels))]


def write(results: Results, directory: Path) -> Path:
    suites = [suite for suite in SUITES if _cells(results.of(suite.name))]
    cells = [cell for suite in suites for cell in _cells(results.of(suite.name))]
    blocks = [
        "# Benchmark results",
        f"- Machine: {_distinct(cell.machine for cell in cells)}\n"
        f"- Servers: {_distinct(cell.version for cell in cells)}",
    ]
    for suite in suites:
        blocks += _section(suite, results.of(suite.name), directory)
    path = directory / "report.md"
    path.write_text(_join(blocks), encoding="utf-8")
    return path
