"""Markdown tables, and the wording of their cells. None stands for what was not measured."""

from collections.abc import Iterable, Sequence

ABSENT = "–"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Aligns the first column left and the others right. Empty columns are left out."""
    body = [[text.replace("|", r"\|") for text in row] for row in rows]
    if not body:
        return ""
    columns = [column for column in zip(header, *body) if set(column[1:]) != {ABSENT}]
    padded = []
    for index, column in enumerate(columns):
        width = max(3, *map(len, column))
        texts = [text.rjust(width) if index else text.ljust(width) for text in column]
        padded.append([texts[0], "-" * (width - 1) + (":" if index else "-"), *texts[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded))


def divide(dividend: float | None, divisor: float | None) -> float | None:
    return dividend / divisor if dividend is not None and divisor else None


def number(value: float | None, decimals: int = 0) -> str:
    return ABSENT if value is None else f"{value:,.{decimals}f}"


def times(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}x"


def percent(value: float | None, decimals: int = 1) -> str:
    return ABSENT if value is None else f"{value:.{decimals}%}"


def _verdict(limit: str, met: bool) -> str:
    return f"{limit}: {'met' if met else '**missed**'}"


def at_least(value: float | None, target: float | None) -> str:
    if value is None or target is None:
        return ABSENT
    return _verdict(f"≥ {target:g}x", value >= target)


def at_most(value: float | None, target: float | None, unit: str = "x") -> str:
    if value is None or target is None:
        return ABSENT
    return _verdict(f"≤ {target:g}{unit}", value <= target)
