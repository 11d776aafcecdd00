"""The stages that read the code and run none of it."""

import sys
import sysconfig
from pathlib import Path

from builds import ASAN, BUILDS
from report import ROOT, Report, run

# These stages run beside the tests, on whatever CPU time those leave.
NICE = ("nice", "-n", "19")
SYSTEM_HEADERS = ("-idirafter", "/usr/include",
                  "-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}")
SHELL_SCRIPTS = ("dev", ".ci/run", "packaging/build-deb", "packaging/docker-entrypoint")
# For each function. At the default of 225,000, the checks take over 20 minutes on two slow cores.
ANALYZER_BUDGET = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=75000")


def sources(*patterns: str) -> list[Path]:
    """The project's own files, committed or not, that match one of the patterns."""
    listed, output = run(["git", "-c", f"safe.directory={ROOT}", "ls-files", "--cached", "--others",
                          "--exclude-standard", "--", *patterns])
    if not listed:
        raise RuntimeError(output)
    return [ROOT / name for name in output.splitlines() if (ROOT / name).exists()]


def style(report: Report) -> None:
    """the layers, clang-format, flake8, mypy and shellcheck"""
    python = (*NICE, sys.executable, "-m")
    report.check("layers", [*NICE, sys.executable, ROOT / ".ci/layers.py"])
    report.check("clang-format",
                 [*NICE, "clang-format-22", "--dry-run", "--Werror", *sources("*.c", "*.h")])
    report.check("flake8", [*python, "flake8", *sources("*.py")])
    report.check("mypy", [*python, "mypy", "--cache-dir", BUILDS / "mypy",
                          *sources("*.py", ":!tests/")])
    report.check("shellcheck", [*NICE, "shellcheck", *sources(*SHELL_SCRIPTS)])


def tidy(report: Report) -> None:
    """clang-tidy over every C file"""
    # The clang build has the most sources, the fuzz targets among them, and the generated headers.
    built, output = ASAN.make()
    if not built:
        report.record("the build that clang-tidy reads", False, output)
        return
    flags = ASAN.compile_commands()
    for source in sources("*.bpf.c"):
        flags[source] = ["-target", "bpf", "-std=gnu23", "-O2", f"-I{ROOT}", *SYSTEM_HEADERS]
    flags[ROOT / "server/transport/bypass/absent.c"] = flags[ROOT / "server/app/main.c"]
    flags[ROOT / "server/base/allocator.c"] += ["-URINGCACHE_JEMALLOC", "-DRINGCACHE_JEMALLOC"]
    flags[ROOT / ".ci/qemu_exec.c"] = ["-std=gnu23", '-DQEMU="qemu"']
    unbuilt = [str(source) for source in sources("*.c") if source not in flags]
    report.record("every C file is built", not unbuilt, "\n".join(unbuilt))
    report.check_all("clang-tidy", [
        [*NICE, "clang-tidy-22", "--quiet", source, "--", *arguments, *ANALYZER_BUDGET]
        for source, arguments in flags.items()
    ], ASAN.directory)
