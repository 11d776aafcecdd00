"""Runs fuzz targets at length. What they learn stays in build-ci/corpus/ for the next run."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from builds import ASAN, BUILDS

# These make the registered run short and repeatable, which a long one should not be.
SHORT_RUN_FLAGS = ("-runs=", "-seed=", "-max_total_time=")


def registered_targets() -> dict[str, list[str]]:
    """The command of each test in Meson's `fuzz` suite, by the name of its program."""
    tests = json.loads((ASAN.directory / "meson-info" / "intro-tests.json").read_text())
    return {Path(test["cmd"][0]).name.removeprefix("fuzz_"): test["cmd"] for test in tests
            if any(suite.endswith(":fuzz") for suite in test["suite"])}


def fuzz(name: str, command: list[str], seconds: int) -> bool:
    corpus = BUILDS / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    # libFuzzer writes to the first directory that it is given, and only reads the others.
    kept = [word for word in command[1:] if not word.startswith(SHORT_RUN_FLAGS)]
    return subprocess.call([command[0], str(corpus), *kept, f"-max_total_time={seconds}",
                            f"-artifact_prefix={corpus}-"], cwd=ASAN.directory) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=60, help="for each target")
    parser.add_argument("names", nargs="*", metavar="name", help="by default, every target")
    arguments = parser.parse_args()

    built, output = ASAN.make()
    if not built:
        sys.exit(output)
    targets = registered_targets()
    names = [name.removeprefix("fuzz_") for name in arguments.names] or list(targets)
    if not names or set(names) - set(targets):
        parser.error(f"the targets are: {', '.join(targets) or 'none'}")
    failed = [name for name in names if not fuzz(name, targets[name], arguments.seconds)]
    print(f"failed: {', '.join(failed)}" if failed else f"no fault found in {', '.join(names)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
