"""Builds for aarch64 against Debian's arm64 libraries, and runs the unit suites under QEMU."""

import os
import platform
import shutil
from pathlib import Path

from builds import BUILDS, CLANG, FOR_TESTS, HOOKS, Build
from report import ROOT, Command, Report, run
from static import SYSTEM_HEADERS
from suites import meson_tests

# Debian's cross GCC is too old for C23.
COMPILER = (CLANG, "--target=aarch64-linux-gnu")
QEMU = "/usr/bin/qemu-aarch64"
LIBRARIES = ("libaio-dev", "libcriterion-dev", "libjemalloc-dev", "liblzma-dev",
             "libmicrohttpd-dev", "libsasl2-dev", "libssl-dev", "liburing-dev", "libxxhash-dev",
             "libzstd-dev")
NATIVE_ONLY = ("-fcf-protection", "-mstringop-strategy=libcall", "-fzero-init-padding-bits=unions")

# QEMU 7 keeps an entry for each page that was ever reserved: 400 MB and a second for each cache.
# So the heaps are made smaller, and two tests are left out: one of a huge cache, one of hundreds.
SEGMENT_HEAP_MIB = 512
TEST_PATTERN = "!(memory/overwrites_do_not_grow_a_roomy_cache|snapshot/any_changed_or_missing*)"

TOOLS = BUILDS / "aarch64-tools"
SYSROOT = TOOLS / "sysroot"
CROSS_FILE = TOOLS / "cross.ini"
QEMU_EXEC = TOOLS / "qemu_exec.o"
LIBRARY_PATH = f"{SYSROOT}/usr/lib/aarch64-linux-gnu:{SYSROOT}/lib/aarch64-linux-gnu"

# With a state of its own, apt needs no root, and the machine gains no second architecture.
APT_CONFIG = f"""\
APT::Architecture "arm64";
#clear APT::Architectures;
#clear APT::Update;
Dir::Cache "{TOOLS}";
Dir::State::Lists "{TOOLS}/lists";
Dir::State::Status "/dev/null";
Debug::NoLocking "true";
"""
MESON_CONFIG = f"""\
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'

[binaries]
c = {[*COMPILER, f"--sysroot={SYSROOT}", "--gcc-toolchain=/usr"]}
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['env', 'QEMU_LD_PREFIX={SYSROOT}', 'CRITERION_TEST_PATTERN={TEST_PATTERN}',
               '{QEMU}']

[properties]
sys_root = '{SYSROOT}'
pkg_config_libdir = '{SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig'

[built-in options]
c_args = ['-DSEGMENT_HEAP_MIB={SEGMENT_HEAP_MIB}']
c_link_args = ['{QEMU_EXEC}', '-Wl,-rpath-link={LIBRARY_PATH}']
"""

AARCH64 = Build("aarch64", CLANG,
                (*FOR_TESTS, "-Doptimization=2", "-Dxdp=disabled", f"--cross-file={CROSS_FILE}"))


def must_run(command: Command) -> None:
    passed, output = run(command)
    if not passed:
        raise RuntimeError(output)


def download_libraries() -> list[Path]:
    for folder in ("lists", "archives"):
        (TOOLS / folder / "partial").mkdir(parents=True)
    (TOOLS / "apt.conf").write_text(APT_CONFIG)
    apt_get = ("apt-get", "-qq", f"--config-file={TOOLS}/apt.conf")
    # One broken source fails the update, though the others may have all that is needed.
    run([*apt_get, "update"])
    must_run([*apt_get, "install", "--download-only", "--no-install-recommends", *LIBRARIES])
    return sorted(TOOLS.glob("archives/*.deb"))


def make_sysroot() -> None:
    for package in download_libraries():
        must_run(["dpkg-deb", "--extract", package, SYSROOT])
    # An absolute link would lead out of the sysroot.
    for link in list(SYSROOT.rglob("*.so*")):
        if link.is_symlink() and (target := os.readlink(link)).startswith("/"):
            link.unlink()
            link.symlink_to(f"{SYSROOT}{target}")


def prepare_tools() -> None:
    """The cross file is written last, so it stands for all the rest."""
    source = ROOT / ".ci/qemu_exec.c"
    changed = max(source.stat().st_mtime, Path(__file__).stat().st_mtime)
    if CROSS_FILE.exists() and CROSS_FILE.stat().st_mtime > changed:
        return
    for stale in (TOOLS, AARCH64.directory):
        shutil.rmtree(stale, ignore_errors=True)
    make_sysroot()
    must_run([*COMPILER, "-std=gnu23", "-O2", "-fPIC", f'-DQEMU="{QEMU}"', "-c", source,
              "-o", QEMU_EXEC])
    CROSS_FILE.write_text(MESON_CONFIG)


def compile_the_rest(report: Report) -> None:
    """AF_XDP is left out of the build. To compile it, this machine's headers will do."""
    built, output = HOOKS.make()
    if not built:
        report.record("the build whose commands are reused", False, output)
        return
    done = AARCH64.compile_commands()
    report.check_all("compiling for aarch64", [
        [*COMPILER, *(word for word in arguments if word not in NATIVE_ONLY),
         *SYSTEM_HEADERS, "-c", source, "-o", "/dev/null"]
        for source, arguments in HOOKS.compile_commands().items() if source not in done
    ], HOOKS.directory)


def aarch64(report: Report) -> None:
    """a build for aarch64, and its Criterion suites under qemu-user"""
    if platform.machine() == "aarch64":
        report.skip("no emulation on aarch64, where every other stage is the check")
        return
    prepare_tools()
    if report.record("the aarch64 build", *AARCH64.make()):
        meson_tests(report, AARCH64)
        compile_the_rest(report)
