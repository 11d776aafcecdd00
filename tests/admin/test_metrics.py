"""--metrics, as Prometheus's own parser reads it."""

import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.http import fetch
from harness.process import LOOPBACK

pytestmark = pytest.mark.sanitize


@pytest.fixture
def port(launcher):
    return launcher.free_port()


@pytest.fixture
def server(start_server, port):
    return start_server("-t", 2, f"--metrics={LOOPBACK}:{port}")


def scrape(port):
    """{(name, label values...): value}. Prometheus rejects a family or a series that repeats."""
    status, text = fetch(port, "/metrics")
    assert status == 200 and "secret" not in text
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples)
    return values


def test_metrics_have_the_exporters_names_and_true_values(client, port):
    client.set("secret:1", "x")
    client.set("secret:2", "x" * 1000)
    assert client.store("cas", "secret:1", "y", cas=999) == "EXISTS"
    client.gets("secret:1", "secret:2", "secret:3")
    assert client.command("stats reset") == "RESET"
    metrics = scrape(port)
    expected = {
        ("memcached_up",): 1,
        ("memcached_version", "1.6.45"): 1,
        ("memcached_commands_total", "get", "hit"): 2,
        ("memcached_commands_total", "get", "miss"): 1,
        ("memcached_commands_total", "set", "hit"): 2,
        ("memcached_commands_total", "cas", "badval"): 1,
        ("memcached_current_items",): 2,
        ("memcached_current_bytes",): client.stats()["bytes"],
        ("memcached_limit_bytes",): 64 << 20,
        ("memcached_slab_current_items", "12"): 1,
        ("memcached_slab_commands_total", "1", "set", "hit"): 1,
    }
    assert {series: metrics.get(series) for series in expected} == expected
    uses = [value for series, value in metrics.items() if series[0] == "ringcache_memory_bytes"]
    assert sum(uses) == metrics["memcached_malloced_bytes",] > 0


def test_service_times_are_a_histogram(client, port):
    for _ in range(500):
        client.get("a")
    metrics = scrape(port)
    name = "ringcache_service_time_seconds"
    buckets = [value for series, value in metrics.items() if series[0] == f"{name}_bucket"]
    assert buckets == sorted(buckets)
    assert 0 < metrics[f"{name}_bucket", "+Inf"] == metrics[f"{name}_count",] <= 500
    assert metrics[f"{name}_sum",] > 0


def test_health_and_wrong_requests(client, port):
    with socket.create_connection((LOOPBACK, port)) as stalled:
        stalled.sendall(b"GET /met")
        assert fetch(port, "/healthz") == (200, "ok\n")
        assert fetch(port, "/")[0] == 404
        assert fetch(port, "/metrics", b"")[0] == 405
