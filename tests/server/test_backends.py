"""The server runs where io_uring is forbidden or cramped, and says which backend it chose."""

import errno
import os
import re
import resource
from pathlib import Path

import pytest
import seccomp

from harness.server import BACKEND
from harness.transcript import TRANSCRIPTS, replay


def refusing(system_calls, error):
    """A preexec function that installs a filter like a container runtime's."""
    def install():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        for name in system_calls:
            rules.add_rule(seccomp.ERRNO(error), name)
        rules.load()
    return install


def limiting_locked_memory(size):
    return lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (size, size))


def backend_of(server):
    """The backend that `stats` names, after checking that against the process's descriptors."""
    backend = server.text().stats()["backend"]
    kinds = {os.path.basename(os.path.realpath(link))
             for link in Path(f"/proc/{server.pid}/fd").iterdir()}
    assert ("anon_inode:[io_uring]" in kinds) == (backend == "io_uring")
    return backend


def assert_serves(server):
    for transcript in TRANSCRIPTS:
        if transcript.name in ("text_storage", "text_large", "binary_storage"):
            replay(transcript, server.connect, "pipelined")


def lines_on_io_uring(server, reason):
    return [line for line in server.log.splitlines() if re.search(f"io_uring.*{reason}", line)]


ALL_CALLS = ["io_uring_setup", "io_uring_enter", "io_uring_register"]
each_refusal = pytest.mark.parametrize("system_calls, error", [
    pytest.param(ALL_CALLS, errno.EPERM, id="forbidden"),
    pytest.param(ALL_CALLS, errno.ENOSYS, id="unknown"),
    pytest.param(["io_uring_register"], errno.EPERM, id="registering-forbidden"),
])
needs_io_uring = pytest.mark.skipif(BACKEND == "epoll", reason="this run is for epoll")


def test_an_ordinary_user_gets_the_backend_asked_for(start_server):
    server = start_server("-t", 2, unprivileged=True)
    assert not re.search(r"^Uid:\s+0\s", Path(f"/proc/{server.pid}/status").read_text(), re.M)
    assert backend_of(server) in ([BACKEND] if BACKEND else ["io_uring", "epoll"])
    assert_serves(server)


@needs_io_uring
def test_io_uring_is_the_default(start_server):
    assert backend_of(start_server(backend=None)) == "io_uring"


@each_refusal
def test_a_refusal_leads_to_epoll_and_one_log_line(start_server, system_calls, error):
    server = start_server("-t", 4, backend=None, unprivileged=True,
                          preexec=refusing(system_calls, error))
    assert backend_of(server) == "epoll"
    assert_serves(server)
    assert len(lines_on_io_uring(server, "" if BACKEND == "epoll" else os.strerror(error))) == 1


@needs_io_uring
@each_refusal
@pytest.mark.parametrize("option", ["--backend=io_uring", "--sqpoll"])
def test_a_refusal_is_fatal_if_io_uring_was_asked_for(start_server, system_calls, error, option):
    server = start_server(option, backend=None, preexec=refusing(system_calls, error), wait=False)
    assert server.wait() > 0
    assert lines_on_io_uring(server, os.strerror(error)), server.log


def test_epoll_needs_nothing_of_io_uring(start_server):
    server = start_server(backend="epoll", preexec=refusing(ALL_CALLS, errno.EPERM))
    assert backend_of(server) == "epoll"
    assert_serves(server)
    assert not lines_on_io_uring(server, "")


@pytest.mark.parametrize("limit", [0, 64 << 10, 512 << 10])
def test_little_locked_memory(start_server, limit):
    """Whether rings count against this limit depends on the kernel, so either backend may run."""
    server = start_server("-t", 8, backend=None, unprivileged=True,
                          preexec=limiting_locked_memory(limit))
    assert_serves(server)
    if backend_of(server) == "epoll":
        assert len(lines_on_io_uring(server, "")) == 1
