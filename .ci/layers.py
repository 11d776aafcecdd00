"""Checks that each folder includes only those above it in the table of docs/architecture.md."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLE = "docs/architecture.md"
LAYERED = ("core", "proto", "server")
ROW = re.compile(r"^\|\s*`([^`]+)/`\s*\|", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def listed_folders(root: Path) -> list[Path]:
    """In the table's order. Rows for other trees, such as bench/, say nothing of layers."""
    folders = map(Path, ROW.findall((root / TABLE).read_text()))
    return [folder for folder in folders if folder.parts[0] in LAYERED]


def includes(root: Path, source: Path) -> Iterator[tuple[int, Path]]:
    """The project's headers that a file includes, each with the number of its line."""
    for number, line in enumerate((root / source).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            for base in (source.parent, Path()):
                if (root / base / match[1]).is_file():
                    yield number, Path(os.path.normpath(base / match[1]))
                    break


def table_faults(listed: list[Path], found: set[Path]) -> Iterator[str]:
    for folder in sorted(found - set(listed)):
        yield f"{TABLE}: {folder}/ has no row"
    for position, folder in enumerate(listed):
        if folder not in found:
            yield f"{TABLE}: {folder}/ is not a folder with C files"
        elif folder in listed[:position]:
            yield f"{TABLE}: {folder}/ has a second row"


def objection(listed: list[Path], user: Path, used: Path) -> str | None:
    """Why a file in one folder may not include a header in another."""
    if used.parts[:1] not in [(tree,) for tree in LAYERED]:
        return "is outside the layers"
    if user.parts[0] != "core" and Path("core") in used.parents:
        return "is private to core/"
    if user in listed and used in listed and listed.index(used) > listed.index(user):
        return f"comes after {user}/ in {TABLE}"
    return None


def faults(root: Path) -> Iterator[str]:
    listed = listed_folders(root)
    sources = sorted(path.relative_to(root) for tree in LAYERED
                     for path in (root / tree).rglob("*.[ch]"))
    yield from table_faults(listed, {source.parent for source in sources})
    for source in sources:
        for number, header in includes(root, source):
            if reason := objection(listed, source.parent, header.parent):
                yield f"{source}:{number}: {header} {reason}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    found = list(faults(root))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
