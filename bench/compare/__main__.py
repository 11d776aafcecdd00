"""Measures ringcached beside its peers, and writes a report with charts."""

import argparse
import re
import resource
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.compare import report
from bench.compare.model import Failure, Row
from bench.compare.results import Results, SuiteResults
from bench.compare.runner import Runner, Settings
from bench.compare.server import run
from bench.compare.suite import Suite
from bench.compare.suites import SUITES, flash

PROGRAMS = ["ringcached", "memcached", "pogocache", "floor", "fio"]
# Older releases are several times slower on pipelined gets, so a ratio against them flatters.
FAIR_MEMCACHED = (1, 6, 45)


def executable(text: str) -> Path:
    found = shutil.which(text) or shutil.which(f"./{text}")
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(found).absolute()


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text)


def existing_directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return Path(text).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="a release build")
    add("--out", type=Path, metavar="DIR", help="where results accumulate (BUILD/bench-results)")
    add("--memcached", type=executable, metavar="PATH", help="by default the one on PATH, if any")
    add("--pogocache", type=executable, metavar="PATH", help="likewise")
    add("--memtier", type=executable, metavar="PATH", help="memtier_benchmark, likewise")
    add("--fio", type=executable, metavar="PATH", help="likewise")
    add("--suite", nargs="+", action="extend", choices=[suite.name for suite in SUITES],
        metavar="NAME", help="of: %(choices)s (all)")
    add("--only", nargs="+", action="extend", metavar="ROW", help="rows, as --list names them")
    add("--servers", nargs="+", action="extend", choices=PROGRAMS, metavar="NAME",
        help="of: %(choices)s (all that are found)")
    add("--rounds", type=int, default=3, metavar="N", help="of each timed row (%(default)s)")
    add("--seconds", type=float, default=0.6, metavar="S", help="of each round (%(default)s)")
    add("--profile", action="store_true",
        help="run one long round under perf record, print the profile, and save no results")
    add("--values", nargs="+", action="extend", type=existing_file, default=[], metavar="FILE",
        help="one JSON record a line, plain or in xz, for the suites on real records")
    add("--traces", nargs="+", action="extend", type=existing_file, default=[], metavar="FILE",
        help="for the suites on misses")
    add("--trace-format", default="auto", metavar="FORMAT",
        help="of all the traces, as for ringcache-bench; a binary one must be named (%(default)s)")
    add("--trace-memory", nargs="+", type=int, default=[32, 48, 64], metavar="MB",
        help="values of -m to replay them at (32 48 64)")
    add("--trace-values", default="lognormal:4k:1:256k", metavar="DISTRIBUTION",
        help="value sizes, where a trace has none (%(default)s)")
    add("--trace-requests", default="2m", metavar="N", help="most to replay (%(default)s)")
    add("--flash-dir", type=existing_directory, metavar="DIR",
        help="on the disk to measure, for the files of the suite flash")
    add("--flash-size", type=int, default=flash.FILE_MB, metavar="MB",
        help="of each file; the keys and -m follow it (%(default)s)")
    add("--list", action="store_true", help="list the suites and their rows")
    add("--report", action="store_true", help="only write the report, from the saved results")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.seconds, *arguments.trace_memory) <= 0:
        parser.error("--rounds, --seconds and --trace-memory must be above 0")
    if arguments.flash_size < flash.LEAST_FILE_MB:
        parser.error(f"--flash-size must be at least {flash.LEAST_FILE_MB}")
    return arguments


def on_path(name: str) -> Path | None:
    found = shutil.which(name)
    return Path(found) if found else None


def find_programs(arguments: argparse.Namespace) -> dict[str, Path]:
    candidates = {
        "ringcached": arguments.build.absolute() / "ringcached",
        "memcached": arguments.memcached or on_path("memcached"),
        "pogocache": arguments.pogocache or on_path("pogocache"),
        "floor": arguments.build.absolute() / "bench" / "ringcache-floor",
        "fio": arguments.fio or on_path("fio"),
    }
    programs = {}
    for name in arguments.servers or PROGRAMS:
        if candidates[name]:
            programs[name] = candidates[name]
        elif arguments.servers:
            raise Failure(f"{name} is not on PATH; give it with --{name}")
        else:
            print(f"{name} is left out: it is not on PATH, and --{name} is not given",
                  file=sys.stderr)
    return programs


def version_of(name: str, program: Path) -> str:
    if name == "floor":
        return "floor (stores nothing)"
    printed = run([program, "--version"])
    if name == "fio" and printed.startswith("fio-"):
        return printed.strip().replace("-", " ", 1)
    match = re.search(rf"{name} (\d+)\.(\d+)\.(\d+)[-\w.]*", printed)
    if not match:
        raise Failure(f"{program} is not {name}: its version is {printed.strip()!r}")
    if name == "memcached" and tuple(map(int, match.groups())) < FAIR_MEMCACHED:
        print(f"warning: {match[0]} is much slower than 1.6.45, for which the targets are set",
              file=sys.stderr)
        return f"{match[0]} (slower than 1.6.45)"
    return match[0].replace("pogocache", "Pogocache")


def make_settings(arguments: argparse.Namespace) -> Settings:
    programs = {} if arguments.list or arguments.report else find_programs(arguments)
    return Settings(
        bench=arguments.build.absolute() / "bench" / "ringcache-bench",
        programs=programs,
        versions={name: version_of(name, program) for name, program in programs.items()},
        out=arguments.out or arguments.build / "bench-results",
        rounds=1 if arguments.profile else arguments.rounds,
        seconds=arguments.seconds * (arguments.rounds if arguments.profile else 1),
        profile=arguments.profile,
        memtier=arguments.memtier or on_path("memtier_benchmark"),
        values=arguments.values,
        traces=arguments.traces,
        trace_format=arguments.trace_format,
        trace_memory=arguments.trace_memory,
        trace_values=arguments.trace_values,
        trace_requests=arguments.trace_requests,
        flash_dir=arguments.flash_dir,
        flash_size=arguments.flash_size,
    )


def choose_rows(arguments: argparse.Namespace, settings: Settings) -> dict[Suite, Sequence[Row]]:
    chosen = {suite: suite.rows(settings) for suite in SUITES
              if not arguments.suite or suite.name in arguments.suite}
    if not arguments.only:
        return chosen
    unknown = set(arguments.only) - {row.name for rows in chosen.values() for row in rows}
    if unknown:
        raise Failure(f"the chosen suites have no row {', '.join(sorted(unknown))}; see --list")
    return {suite: wanted for suite, rows in chosen.items()
            if (wanted := [row for row in rows if row.name in arguments.only])}


def measure(chosen: dict[Suite, Sequence[Row]], settings: Settings, results: Results) -> bool:
    """Returns whether every server did its job."""
    run([settings.bench, "--version"])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sound = True
    for suite, rows in chosen.items():
        print(suite.name if rows else f"{suite.name} is skipped: it needs {suite.needs}",
              file=sys.stderr)
        if not rows:
            continue
        runner = Runner(settings, results.of(suite.name))
        suite.measure(runner, rows)
        sound &= not runner.failed
        if not settings.profile:
            results.save()
        shown = SuiteResults((row.name, runner.results[row.name]) for row in rows
                             if row.name in runner.results)
        print("\n" + report.summary(suite, shown), flush=True)
    return sound


def main() -> int:
    arguments = parse_arguments()
    settings = make_settings(arguments)
    chosen = choose_rows(arguments, settings)
    if arguments.list:
        for suite, rows in chosen.items():
            print(f"{suite.name}: {suite.title}" + ("" if rows else f" (needs {suite.needs})"))
            for row in rows:
                print(f"  {row.name:<22}{row.title}")
        return 0
    results = Results(settings.out / "results.json")
    if arguments.report and not results.suites:
        raise Failure(f"there are no results in {settings.out}")
    settings.out.mkdir(parents=True, exist_ok=True)
    sound = arguments.report or measure(chosen, settings, results)
    if not settings.profile:
        print(f"Wrote {report.write(results, settings.out)}", file=sys.stderr)
    return 0 if sound else 1


if __name__ == "__main__":
    # Either signal unwinds the stack, which stops the servers and removes the namespaces.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; the finished suites are saved")
