import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def snapshot(launcher):
    """A path for -e, on tmpfs. It outlasts the servers that save there."""
    directory = tempfile.TemporaryDirectory(prefix="ringcache-", dir="/dev/shm")
    return Path(launcher.enter_context(directory)) / "cache"


@pytest.fixture
def start_warm(snapshot, start_server):
    return lambda *arguments, **options: start_server("-e", snapshot, *arguments, **options)
