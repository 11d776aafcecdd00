"""The builds that the checks share, each in its own directory under build-ci/."""

import json
import shlex
import threading
from dataclasses import dataclass, field
from pathlib import Path

from report import ROOT, Command, run

BUILDS = ROOT / "build-ci"
CLANG = "clang-22"

FOR_TESTS = ("-Dtest_hooks=true", "-Dtests=enabled", "-Db_lto=false")
# Line tables are all that a sanitizer's report needs, and cost less than full debug information.
_SANITIZED = (*FOR_TESTS, "-Doptimization=1", "-Db_lundef=false")


@dataclass(frozen=True)
class Build:
    name: str
    compiler: str
    options: tuple[str, ...]
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def directory(self) -> Path:
        return BUILDS / self.name

    def make(self) -> tuple[bool, str]:
        """Brings the build up to date. Stages that run side by side may both ask."""
        with self._lock:
            return self._make()

    def _make(self) -> tuple[bool, str]:
        if not (self.directory / "build.ninja").exists():
            setup: Command = ["meson", "setup", self.directory, "--werror", "-Db_colorout=never",
                              *self.options]
            passed, output = run(setup, env={"CC": self.compiler})
            if not passed:
                return False, output
        return run(["ninja", "-C", self.directory, "--quiet", "-k", "0"])

    def compile_commands(self) -> dict[Path, list[str]]:
        """The compiler's arguments for each source of the project, less those that name outputs."""
        commands = {}
        for entry in json.loads((self.directory / "compile_commands.json").read_text()):
            source = (self.directory / entry["file"]).resolve()
            words = shlex.split(entry["command"])
            if not source.is_relative_to(self.directory):
                first = next(i for i, word in enumerate(words) if word.startswith("-"))
                commands[source] = words[first:words.index("-MD")]
        return commands


RELEASE = Build("release", "gcc", ("--buildtype=release", "-Dtests=disabled"))
HOOKS = Build("hooks", "gcc", (*FOR_TESTS, "-Doptimization=2"))
ASAN = Build("asan", CLANG, (
    *_SANITIZED, "-Db_sanitize=address,undefined", "-Dfuzzers=true",
    "-Dc_args=-gline-tables-only -fno-sanitize-recover=all"))
TSAN = Build("tsan", CLANG, (*_SANITIZED, "-Db_sanitize=thread", "-Dc_args=-gline-tables-only"))
