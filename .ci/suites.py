"""Runs Meson's tests and pytest's against a build, and counts their results."""

import json
import sys
from xml.etree import ElementTree

from builds import Build
from report import CORES, Report, run

MESON_OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def meson_tests(report: Report, build: Build, *selection: str) -> None:
    log = build.directory / "meson-logs" / "testlog.json"
    log.unlink(missing_ok=True)
    passed, output = run(["meson", "test", "-C", build.directory, "--no-rebuild",
                          "--print-errorlogs", "--timeout-multiplier=4", *selection])
    lines = log.read_text().splitlines() if log.exists() else []
    outcomes = [MESON_OUTCOMES.get(json.loads(line)["result"], "failed") for line in lines]
    report.add_suite(f"meson test, {build.name} build", outcomes, passed, output)


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def pytest(report: Report, build: Build, backend: str, *selection: str) -> None:
    log = build.directory / f"pytest-{backend}.xml"
    log.unlink(missing_ok=True)
    # One process more than cores, since tests spend part of their time waiting.
    passed, output = run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--numprocesses={min(CORES + 1, 8)}",
         "--dist=loadfile", "-p", "no:cacheprovider", f"--junitxml={log}", *selection],
        env={"RINGCACHE_BUILD": str(build.directory), "RINGCACHE_BACKEND": backend})
    cases = list(ElementTree.parse(log).iter("testcase")) if log.exists() else []
    report.add_suite(f"pytest, {build.name} build, {backend}", [_outcome(case) for case in cases],
                     passed, output)
    reasons = {skip.get("message") for case in cases for skip in case.iter("skipped")}
    report.messages += sorted(f"skipped: {reason}" for reason in reasons)
