"""The stages that read the code and run none of it."""

import platform
import sys
import sysconfig
from pathlib import Path

from builds import ASAN, BUILDS, HOOKS
from report import ROOT, Report, run

# These stages run beside the tests, on whatever CPU time those leave.
NICE = ("nice", "-n", "19")
SYSTEM_HEADERS = ("-idirafter", "/usr/include",
                  "-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}")
X86_ONLY = ("-fcf-protection", "-mstringop-strategy=libcall")
SHELL_SCRIPTS = ("dev", ".ci/run", "packaging/build-deb", "packaging/docker-entrypoint")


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
                 [*NICE, "clang-format", "--dry-run", "--Werror", *sources("*.c", "*.h")])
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
        flags[source] = ["-target", "bpf", "-O2", f"-I{ROOT}", *SYSTEM_HEADERS]
    flags[ROOT / "server/datagram/xdp/absent.c"] = flags[ROOT / "server/main.c"]
    flags[ROOT / "server/base/allocator.c"] += ["-URINGCACHE_JEMALLOC", "-DRINGCACHE_JEMALLOC"]
    unbuilt = [str(source) for source in sources("*.c") if source not in flags]
    report.record("every C file is built", not unbuilt, "\n".join(unbuilt))
    report.check_all("clang-tidy", [
        [*NICE, "clang-tidy", "--quiet", source, "--", *arguments]
        for source, arguments in flags.items()
    ], ASAN.directory)


def aarch64(report: Report) -> None:
    """every source but the tests compiles for aarch64"""
    if platform.machine() == "aarch64":
        report.skip("no cross-compiling on aarch64, where every other build is the check")
        return
    built, output = HOOKS.make()
    if not built:
        report.record("the build whose commands are reused", False, output)
        return
    # Nothing is linked, so the libraries' headers for this machine will do.
    report.check_all("aarch64", [
        [*NICE, "aarch64-linux-gnu-gcc", *(word for word in arguments if word not in X86_ONLY),
         *SYSTEM_HEADERS, "-O0", "-U_FORTIFY_SOURCE", "-c", source, "-o", "/dev/null"]
        for source, arguments in HOOKS.compile_commands().items()
        if not source.is_relative_to(ROOT / "tests")
    ], HOOKS.directory)
