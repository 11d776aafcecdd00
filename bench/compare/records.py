"""Turns files of JSON lines into the values that applications would store."""

import json
import lzma
import pickle
import random
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.compare.model import Failure

MIXED_COUNT = 100_000


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _php(value: Any) -> bytes:
    """As PHP's serialize() writes what json_decode() gives it."""
    if isinstance(value, str):
        return b's:%d:"%s";' % (len(value.encode()), value.encode())
    if isinstance(value, (dict, list)):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return b"a:%d:{%s}" % (len(value), b"".join(_php(k) + _php(v) for k, v in pairs))
    if isinstance(value, int):
        return b"%c:%d;" % (b"b" if isinstance(value, bool) else b"i", value)
    return b"N;" if value is None else b"d:%r;" % value


KINDS: dict[str, Callable[[list[Any]], list[bytes]]] = {
    "json": lambda records: list(map(_json, records)),
    "triples": lambda records: [_json(records[n:n + 3]) for n in range(0, len(records), 3)],
    "pickle": lambda records: list(map(pickle.dumps, records)),
    "php": lambda records: list(map(_php, records)),
    "zlib": lambda records: [zlib.compress(_json(record)) for record in records],
}
MIXED_KINDS = ("json", "pickle", "php")


def values_of(path: Path, kind: str) -> list[bytes]:
    try:
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        records = [json.loads(line) for line in content.splitlines() if line.strip()]
    except (lzma.LZMAError, ValueError) as error:
        raise Failure(f"{path} must hold one JSON record a line: {error}") from None
    if not records:
        raise Failure(f"{path} holds no records")
    return KINDS[kind](records)


def mixed_values(paths: Sequence[Path]) -> list[bytes]:
    sources = [values_of(path, kind) for path in paths for kind in MIXED_KINDS]
    draw = random.Random(1)
    return [draw.choice(draw.choice(sources)) for _ in range(MIXED_COUNT)]


def write(values: Sequence[bytes], path: Path) -> list[str]:
    """Returns the options with which ringcache-bench stores them."""
    path.write_bytes(b"".join(len(value).to_bytes(4, "big") + value for value in values))
    return [f"--values={path}", "--values-format=sized"]
