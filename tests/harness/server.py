"""Starts ringcached, or a stock memcached beside it, and checks how it ended."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import socket
import tempfile
from pathlib import Path

from harness.process import LOOPBACK, Process

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("RINGCACHE_BUILD", "build")
RINGCACHED = BUILD / "ringcached"
SANITIZED = RINGCACHED.exists() and re.search(rb"__[at]san_init", RINGCACHED.read_bytes())
BACKEND = os.environ.get("RINGCACHE_BACKEND")

# Stock's LRU thread holds items at random moments, which changes what decr and flush_all do.
PREDICTABLE_STOCK = ("-t", 1, "-o", "no_lru_maintainer")

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")
STALLED_DISK = re.compile(r"ext_path has (taken nothing|not ended in time)")


class Server(Process):
    """A ringcached. Unless the test has collected its exit status, that must be 0."""

    _status_collected = False

    def wait(self):
        self._status_collected = True
        return super().wait()

    def close(self):
        try:
            if not self._status_collected:
                self.send_signal(signal.SIGCONT)
                status = self.stop()
                assert status == 0, f"the server exited with {status}:\n{self.log}"
            assert not SANITIZER_REPORT.search(self.log), f"a sanitizer reported:\n{self.log}"
        finally:
            super().close()


class Launcher(contextlib.ExitStack):
    """Starts processes, and on leaving its `with` block stops them and removes their files."""

    def __init__(self):
        super().__init__()
        self._processes = []

    def met_a_stalled_disk(self):
        return any(STALLED_DISK.search(process.log) for process in self._processes)

    def free_port(self):
        """A loopback port that no parallel test can be given while this launcher lives.

        It stays bound but never listens, so a server that sets SO_REUSEADDR can share it.
        """
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        return holder.getsockname()[1]

    def directory(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ringcache-")))

    def adopt(self, process, wait=True):
        self._processes.append(process)
        self.callback(process.close)
        if wait:
            process.wait_until_ready()
        return process

    def ringcached(self, *arguments, port=None, address=None, backend=BACKEND, unprivileged=False,
                   prefix=(), preexec=None, env=None, wait=True, stay_root=True):
        """Starts the server under test with these extra arguments.

        port          a port to use again; by default a free one
        address       where `arguments` make it listen, (host, port) or a path; no -p is added
        backend       the value of --backend; None lets the server choose
        unprivileged  run as an ordinary user even if the tests run as root
        prefix        a command to run it through, which must exec it
        preexec       a function to call in the child just before exec
        env           variables to add to the environment
        wait          False returns at once, for a start-up that should fail: see Process.wait
        stay_root     False adds no `-u root` when the tests run as root
        """
        assert RINGCACHED.exists(), f"no {RINGCACHED}: build it, or set RINGCACHE_BUILD"
        directory = self.directory()
        program, identity, options = RINGCACHED, {}, _stay_root() if stay_root else []
        if unprivileged and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(directory, nobody.pw_uid, nobody.pw_gid)
            # The checkout may lie in a directory that only root can enter.
            program, options = shutil.copy(RINGCACHED, directory), []
            identity = dict(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        if address is None:
            address = (LOOPBACK, port or self.free_port())
            options += ["-p", address[1]]
        if backend:
            options += [f"--backend={backend}"]
        server = Server([*prefix, program, *options, *arguments], directory, address,
                        preexec_fn=preexec, env={**os.environ, **(env or {})}, **identity)
        return self.adopt(server, wait)

    def memcached(self, program, *arguments, address=None):
        """Starts the stock memcached at `program`, to compare with."""
        options = [] if address else ["-l", LOOPBACK]
        address = address or (LOOPBACK, self.free_port())
        command = [program, *_stay_root(), *options, "-p", address[1], *arguments]
        return self.adopt(Process(command, self.directory(), address))


def _stay_root():
    return ["-u", "root"] if os.geteuid() == 0 else []
