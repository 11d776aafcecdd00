"""The JSON file in which results accumulate, so that any row can be run again alone."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.compare.model import Contender, Failure, Sample


@dataclass
class Cell:
    """One contender's results in one row."""

    run: str  # when the run began; cells of the same run were interleaved
    machine: str
    version: str
    samples: list[Sample] = field(default_factory=list)
    remark: str = ""
    problem: str = ""  # why there are no samples

    def values(self, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples if figure in sample]

    def median(self, figure: str) -> float | None:
        values = self.values(figure)
        return statistics.median(values) if values else None


class SuiteResults(dict[str, dict[str, Cell]]):
    """Cells by row name, then by contender name."""

    def median(self, row: str, contender: Contender, figure: str) -> float | None:
        cell = self.get(row, {}).get(contender.name)
        return cell.median(figure) if cell else None


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.suites: dict[str, SuiteResults] = {}
        if not path.exists():
            return
        try:
            for suite, rows in json.loads(path.read_bytes()).items():
                for row, cells in rows.items():
                    self.of(suite)[row] = {name: Cell(**cell) for name, cell in cells.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise Failure(f"{path} is not a results file ({error}); choose another --out") from None

    def of(self, suite: str) -> SuiteResults:
        return self.suites.setdefault(suite, SuiteResults())

    def save(self) -> None:
        draft = self.path.with_suffix(".tmp")
        draft.write_text(json.dumps(self.suites, default=asdict, indent=1) + "\n")
        draft.replace(self.path)
