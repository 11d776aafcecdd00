import functools

import pytest

from harness.parallel import MANY_WORKERS


@pytest.fixture(params=["lend", "strict"])
def start_crowded(request, start_server):
    """Starts a server with more workers than cores, once in each ownership mode."""
    return functools.partial(start_server, "-t", MANY_WORKERS, f"--ownership={request.param}")
