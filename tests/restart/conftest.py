import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def snapshot():
    """A path for -e, on tmpfs."""
    with tempfile.TemporaryDirectory(prefix="ringcache-", dir="/dev/shm") as directory:
        yield Path(directory) / "cache"


@pytest.fixture
def start_warm(snapshot, start_server):
    return lambda *arguments, **options: start_server("-e", snapshot, *arguments, **options)
