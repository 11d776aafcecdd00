"""Runs every check of the project, or the stages named, and ends with one line of totals."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cross
import static
from builds import ASAN, HOOKS, RELEASE, TSAN, Build
from report import Report
from suites import meson_tests, pytest

Stage = Callable[[Report], None]
# These run once, on the release build.
PACKAGING_TESTS = "tests/packaging"


def built(report: Report, build: Build) -> bool:
    passed, output = build.make()
    return passed or report.record(f"the {build.name} build", False, output)


def builds(report: Report) -> None:
    """the four builds, with warnings as errors"""
    for build in (RELEASE, HOOKS, ASAN, TSAN):
        report.record(f"the {build.name} build", *build.make())


def release(report: Report) -> None:
    """the release build installs, is packaged, and serves the README's examples"""
    if built(report, RELEASE):
        pytest(report, RELEASE, "io_uring", "tests/protocol/test_founding_examples.py",
               "tests/server/test_install.py", PACKAGING_TESTS)


def units(report: Report) -> None:
    """the Criterion suites"""
    if built(report, HOOKS):
        meson_tests(report, HOOKS)


def io_uring(report: Report) -> None:
    """the black-box tests, on io_uring"""
    if built(report, HOOKS):
        pytest(report, HOOKS, "io_uring", f"--ignore={PACKAGING_TESTS}")


def epoll(report: Report) -> None:
    """the black-box tests, on epoll"""
    if built(report, HOOKS):
        pytest(report, HOOKS, "epoll", f"--ignore={PACKAGING_TESTS}")


def sanitized(report: Report, build: Build, suites: str) -> None:
    if built(report, build):
        meson_tests(report, build, suites)
        pytest(report, build, "io_uring", "-m", "sanitize")


def asan(report: Report) -> None:
    """the Criterion suites and the tests marked `sanitize`, under ASan and UBSan"""
    sanitized(report, ASAN, "--no-suite=fuzz")


def tsan(report: Report) -> None:
    """the engine's races and the tests marked `sanitize`, under TSan"""
    sanitized(report, TSAN, "--suite=threads")


def fuzz(report: Report) -> None:
    """a short seeded run of every fuzz target"""
    if built(report, ASAN):
        meson_tests(report, ASAN, "--suite=fuzz")


# After the builds, the two lanes run side by side.
TEST_LANE: list[Stage] = [release, units, io_uring, epoll, asan, tsan, fuzz, cross.aarch64]
STATIC_LANE: list[Stage] = [static.style, static.tidy]
STAGES = {stage.__name__: stage for stage in [builds, *TEST_LANE, *STATIC_LANE]}


def run_lane(lane: list[Stage], wanted: list[str]) -> list[Report]:
    reports = []
    for stage in lane:
        if stage.__name__ in wanted:
            report, started = Report(), time.monotonic()
            try:
                stage(report)
            except Exception:
                report.record(stage.__name__, False, traceback.format_exc())
            summary = f"{stage.__name__:<9}{time.monotonic() - started:4.0f} s  {report}"
            print("\n".join([summary, *report.messages]), flush=True)
            reports.append(report)
    return reports


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev test", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="\n".join(
        f"{name:<9} {stage.__doc__}" for name, stage in STAGES.items()))
    wanted = parser.parse_args().stages or list(STAGES)
    if unknown := set(wanted) - set(STAGES):
        parser.error(f"no stage {', '.join(sorted(unknown))}; choose from {', '.join(STAGES)}")

    started = time.monotonic()
    print(f"stages: {' '.join(wanted)}", flush=True)
    reports = run_lane([builds], wanted)
    with ThreadPoolExecutor(1) as background:
        static_reports = background.submit(run_lane, STATIC_LANE, wanted)
        reports += run_lane(TEST_LANE, wanted) + static_reports.result()

    total = Report()
    for report in reports:
        total.counts += report.counts
    print(f"{'in all':<9}{time.monotonic() - started:4.0f} s\n{total}")
    return 1 if total.counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
