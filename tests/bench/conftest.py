"""Runs ringcache-bench from the build under test."""

import json
import subprocess

import pytest

from harness.server import BUILD
from harness.waiting import PATIENCE_SECONDS


class Bench:
    def run(self, *arguments, stdin=b""):
        command = [BUILD / "bench" / "ringcache-bench", *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS)

    def figures(self, server, *arguments, stdin=b""):
        """The report of a run that must succeed."""
        where = ["-p", server.port] if isinstance(server.address, tuple) else ["-s", server.address]
        done = self.run("--json", *where, *arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def complaint(self, status, *arguments):
        done = self.run(*arguments)
        assert done.returncode == status, done.stderr
        return done.stderr.decode()


@pytest.fixture
def bench():
    return Bench()
