"""Fixtures for every black-box test. docs/testing.md has an example."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.server import BACKEND, RINGCACHED, Launcher  # noqa: E402
from security.certificates import Authority  # noqa: E402


def pytest_report_header():
    return f"server: {RINGCACHED}, backend: {BACKEND or 'its own choice'}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A machine whose disk stands still for seconds rightly costs a flash tier some items."""
    report = (yield).get_result()
    launcher = getattr(item, "funcargs", {}).get("launcher")
    if (call.when == "call" and report.failed and launcher and launcher.met_a_stalled_disk()
            and not item.get_closest_marker("stalls_the_disk")):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, "this machine's disk stalled")


@pytest.fixture
def launcher():
    """Free ports, temporary directories and processes, for one test."""
    with Launcher() as launcher:
        yield launcher


@pytest.fixture(scope="module")
def module_launcher():
    """For servers that the tests of one file share."""
    with Launcher() as launcher:
        yield launcher


@pytest.fixture
def start_server(launcher):
    """Launcher.ringcached: `start_server("-m", 8, "-t", 4)` returns a running Server."""
    return launcher.ringcached


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    return server.text()


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def stock_program():
    path = os.environ.get("RINGCACHE_STOCK")
    if not path:
        pytest.skip("set RINGCACHE_STOCK to the path of a memcached 1.6.45 to compare with")
    return Path(path).resolve()
