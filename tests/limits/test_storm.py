"""Everything at once on a small cache. RINGCACHE_STORM=N makes each storm N times as long.

Each request must get its reply, no client that moves may be closed, all memory and connections
must come back, and SIGTERM must stop the server.
"""

import contextlib
import os
import ssl
from typing import NamedTuple

import pytest

from harness.parallel import in_parallel, repeating
from harness.process import LOOPBACK
from harness.seeds import seeds
from harness.server import SANITIZED
from harness.waiting import wait_until
from limits.crowd import MIB, rss_bound, wait_for_stat
from limits.storm import Client, Quitter

pytestmark = pytest.mark.sanitize

LENGTH = int(os.environ.get("RINGCACHE_STORM", 1))
CLIENTS, QUITTERS, REQUESTS = 24, 8, 60 * LENGTH

# -m and -I in MiB, whether a write may find no memory, and other options.
CLIMATES = [
    (16, 1, False, ("-t", 2)),
    (24, 4, False, ("-t", 3, "--ownership=strict", "-R", 3)),
    (4, 2, True, ("-t", 2)),
    (9, 1, True, ("-t", 2, "-M")),
]


class Weather(NamedTuple):
    address: tuple
    tls_address: tuple
    context: ssl.SSLContext
    megabytes: int
    item_max: int
    may_run_out: bool
    longest_stall: float = min(0.3 * LENGTH, 15)


@pytest.mark.parametrize("seed", seeds(len(CLIMATES)))
def test_storm(launcher, authority, seed):
    megabytes, item_megabytes, may_run_out, options = CLIMATES[seed % len(CLIMATES)]
    plain, secure = ((LOOPBACK, launcher.free_port()) for _ in range(2))
    server = launcher.ringcached(
        "-m", megabytes, "-I", f"{item_megabytes}m", *options, *authority.server.server_options(),
        "-l", "notls:%s:%d,%s:%d" % (*plain, *secure), address=plain)
    weather = Weather(plain, secure, authority.context(), megabytes, item_megabytes * MIB,
                      may_run_out)
    observer = server.text()
    wait_for_stat(observer, "curr_connections", 1)
    descriptors, lent = server.open_descriptors(), observer.stats()["memory_lent"]
    numbers = iter(range(1000 * seed, 1000 * (seed + 1)))

    # A client fails on any wrong or missing reply, and if its connection is closed.
    with contextlib.ExitStack() as quitters:
        for _ in range(QUITTERS):
            quitters.enter_context(repeating(Quitter(weather, next(numbers)).quit_once))
        in_parallel(lambda client: client.run(REQUESTS),
                    [Client(weather, next(numbers)) for _ in range(CLIENTS)])

    assert observer.command(f"cache_memlimit {megabytes}") == "OK" or megabytes < 8
    for name, idle in ("curr_connections", 1), ("memory_uploads", 0), ("buffer_bytes", 0):
        wait_for_stat(observer, name, idle)
    # Receive buffers that were brought into use stay so.
    wait_until(lambda: observer.stats()["memory_lent"] <= lent + MIB, "the loans are repaid")
    wait_until(lambda: server.open_descriptors() <= descriptors, "every socket is closed")
    assert SANITIZED or server.peak_rss() < rss_bound(megabytes)
    assert observer.command("flush_all") == "OK"
    observer.set("after", bytes(MIB // 2))

    with contextlib.ExitStack() as unfinished:
        for _ in range(CLIENTS):
            quitter = Quitter(weather, next(numbers))
            quitter.begin(unfinished.enter_context(quitter.socket()))
        assert server.stop() == 0
