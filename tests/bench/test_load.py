"""ringcache-bench against the real server, whose own counters must agree with its report."""

import zlib

import pytest

from harness.programs import run

PROTOCOLS = ["text", "meta", "binary"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_hits_and_misses_are_those_that_the_server_counts(bench, server, protocol):
    bench.figures(server, "--prefill-only", "--keys=500")
    figures = bench.figures(server, "-P", protocol, "--keys=1000", "--popularity=sequential",
                            "--mix=get", "--multiget=5", "--pipeline=3", "-t2", "-c4", "-n400")
    assert (figures["requests"], figures["hits"], figures["misses"]) == (400, 1000, 1000)
    stats = server.text().stats()
    assert (stats["get_hits"], stats["get_misses"], stats["curr_items"]) == (1000, 1000, 500)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_operation_reaches_the_server_and_values_stay_right(bench, server, protocol):
    figures = bench.figures(server, "-P", protocol, "--prefill", "--keys=200", "--look-aside",
                            "--mix=get,gets,set,add,append,incr,delete,touch", "--ttl=1h-60d",
                            "--key-size=10-250", "--value-size=0-300:50,100k:1", "--pipeline=8",
                            "--multiget=2", "-t2", "-c6", "-n5000")
    assert figures["hits"] > 1000 and figures["not_applied"] > 0
    assert figures["wrong_values"] == figures["server_errors"] == 0
    stats = server.text().stats()
    assert min(stats[name] for name in ["incr_hits", "delete_hits", "cmd_touch", "cmd_set"]) > 0


def test_a_seed_repeats_its_requests(bench, server):
    def hits(seed):
        return bench.figures(server, "--mix=get", "--keys=1000", "-c1", "--pipeline=50", "-n5000",
                             f"--seed={seed}")["hits"]

    bench.figures(server, "--prefill-only", "--keys=500")
    assert hits(1) == hits(1) != hits(2)


def test_values_are_incompressible(bench, server):
    bench.figures(server, "--prefill-only", "--keys=1", "--key-size=10", "--value-size=64k")
    assert len(zlib.compress(server.text().get("k:00000000"))) >= 65536


def test_unix_socket(bench, start_server, tmp_path):
    path = str(tmp_path / "socket")
    server = start_server("-s", path, address=path)
    assert bench.figures(server, "--prefill", "-k100", "--mix=get", "-n500")["hits"] == 500


def test_udp_replies_of_several_datagrams(bench, launcher):
    port = launcher.free_port()
    server = launcher.ringcached("-U", port, port=port)
    bench.figures(server, "--prefill-only", "-k50", "--value-size=5000")
    figures = bench.figures(server, "--udp", "-k50", "--mix=get", "-c2", "-n200")
    assert figures["hits"] == 200 - figures["lost"] > 0


def test_tls_needs_a_certificate_that_it_can_trust(bench, start_server, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
        "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    server = start_server("-Z", "-o", f"ssl_chain_cert={certificate},ssl_key={key}")
    figures = bench.figures(server, "--tls-ca", certificate, "--prefill", "-k50", "--mix=get",
                            "--value-size=1-100k", "--pipeline=4", "-c2", "-n200")
    assert figures["hits"] == 200
    assert "cannot trust the certificate" in bench.complaint(1, "--tls", "-p", server.port)


def test_reconnecting(bench, server):
    client = server.text()
    before = client.stats()["total_connections"]
    assert bench.figures(server, "--reconnect=5", "--pipeline=2", "-c1", "-n100")["requests"] == 100
    assert client.stats()["total_connections"] - before == 20


def test_an_open_loop_offers_its_rate(bench, server):
    figures = bench.figures(server, "--rate=10k", "--duration=0.2", "-c4")
    assert figures["requests"] + figures["unsent"] == pytest.approx(2000, rel=0.1)


def test_a_refused_set_is_counted_and_named(bench, server):
    done = bench.run("-p", server.port, "--mix=set", "--value-size=2m", "-c1", "-n3")
    assert b"object too large" in done.stderr
    assert ["Server", "errors", "3"] in [line.split() for line in done.stdout.decode().splitlines()]


def test_every_preset_runs(bench, server):
    presets = [line.split()[0] for line in bench.run("--help").stdout.decode().splitlines()
               if line.startswith("  twitter")]
    assert len(presets) > 3
    for preset in presets:
        figures = bench.figures(server, "--preset", preset, "-k100", "-c2", "-n1000")
        assert figures["hits"] > 0 and figures["server_errors"] == 0
