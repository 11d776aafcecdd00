import pytest

from limits.crowd import MIB, allow_many_files, fill, rss_bound


@pytest.fixture
def full_server(start_server, record_property):
    """Starts two workers with a full cache, and checks the peak RSS when the test ends."""
    started = []

    def start(megabytes, faults=None):
        allow_many_files()
        server = start_server("-m", megabytes, "-t", 2,
                              env=faults and {"RINGCACHE_FAULTS": faults})
        started.append((server, megabytes))
        client = server.text()
        fill(client, megabytes + 1)
        return server, client

    yield start
    for server, megabytes in started:
        record_property("peak_rss_mib", round(server.peak_rss() / MIB, 1))
        assert server.peak_rss() < rss_bound(megabytes)
