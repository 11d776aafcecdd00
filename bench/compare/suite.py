"""What every suite provides."""

import abc
from collections.abc import Sequence

from bench.compare.charts import Charts
from bench.compare.model import Row
from bench.compare.results import SuiteResults
from bench.compare.runner import Runner, Settings


class Suite(abc.ABC):
    name: str
    title: str
    method: str  # a paragraph for the report
    fixed_rows: Sequence[Row] = ()
    needs = ""  # what the user must supply if `rows` is empty

    def rows(self, settings: Settings) -> Sequence[Row]:
        return self.fixed_rows

    def measure(self, runner: Runner, rows: Sequence[Row]) -> None:
        runner.interleave(rows)

    @abc.abstractmethod
    def tables(self, results: SuiteResults) -> list[str]:
        """Blocks of Markdown, from whichever rows have results."""

    def chart(self, results: SuiteResults, charts: Charts) -> str:
        return ""

    def measured(self, results: SuiteResults) -> list[Row]:
        return [row for row in self.fixed_rows if row.name in results]
