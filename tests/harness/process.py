"""A child process that serves on a socket: its log, its memory and its end."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from harness.binary import BinaryClient
from harness.connection import open_socket
from harness.text import TextClient
from harness.waiting import PATIENCE_SECONDS, wait_until

LOOPBACK = "127.0.0.1"


class Process:
    """Starts `command` in `directory`, with both its outputs in a log file there.

    `address` is where it will listen: a (host, port) pair or the path of a UNIX socket.
    """

    def __init__(self, command, directory, address, **popen_options):
        self.command = [str(word) for word in command]
        self.directory = Path(directory)
        self.address = address
        self._clients = []
        with open(self.directory / "log", "wb") as log:
            self._child = subprocess.Popen(self.command, cwd=directory, stdin=subprocess.DEVNULL,
                                           stdout=log, stderr=log, **popen_options)
        self.pid = self._child.pid

    @property
    def port(self):
        return self.address[1]

    @property
    def endpoint(self):
        return "%s:%d" % self.address

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    @property
    def running(self):
        return self._child.poll() is None

    def rss(self):
        """Resident memory now, in bytes."""
        return self._memory("VmRSS")

    def peak_rss(self):
        return self._memory("VmHWM")

    def _memory(self, field):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)[1]) * 1024

    def open_descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def connect(self):
        """A new socket, which the caller closes."""
        return open_socket(self.address)

    def text(self):
        """A new text and meta client, closed with the process at the latest."""
        self._clients.append(TextClient(self.connect()))
        return self._clients[-1]

    def binary(self):
        self._clients.append(BinaryClient(self.connect()))
        return self._clients[-1]

    def wait_until_ready(self):
        """Returns once a connection has been served. It carries no bytes, so any dialect does."""
        def serves():
            assert self.running, f"exited with {self._child.returncode} at start-up:\n{self.log}"
            try:
                with open_socket(self.address) as probe:
                    probe.shutdown(socket.SHUT_WR)
                    probe.recv(1)
            except (ConnectionError, FileNotFoundError):
                return False
            return True

        wait_until(serves, f"{self.command[0]} listens on {self.address}")

    def wait_for_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), f"the log matches {pattern!r}")

    def send_signal(self, number):
        self._child.send_signal(number)

    def wait(self):
        """Waits for the exit and returns its status, which is then the caller's to judge."""
        try:
            return self._child.wait(PATIENCE_SECONDS)
        finally:
            self._child.kill()
            self._child.wait()

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def close(self):
        self.kill()
        for client in self._clients:
            client.close()
