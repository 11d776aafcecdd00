import pytest


@pytest.fixture
def disk(launcher):
    """A path for ext_path, which outlasts the servers that use it."""
    return launcher.directory() / "disk"


@pytest.fixture
def start_tier(start_server, disk):
    def start(*arguments, size="64m", memory=16, **options):
        return start_server("-m", memory, "-t", 2, "-o", f"ext_path={disk}:{size}", *arguments,
                            **options)
    return start


@pytest.fixture
def server(start_tier):
    """What is on its disk stays there."""
    return start_tier("-o", "ext_recache_rate=0")
