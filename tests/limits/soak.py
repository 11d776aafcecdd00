"""Runs a mixed load for a long time, and fails on a wrong value or if RSS does not stay flat.

CI does not run it. From the project's root: PYTHONPATH=tests python3 -m limits.soak [MINUTES]
"""

import argparse
import itertools
import json
import statistics
import subprocess
import time

from harness.server import BUILD, Launcher
from limits.crowd import MIB, Crowd, fill, rss_bound

MEGABYTES = 64
STEP_SECONDS = 10
GROWTH_MAX = 1 * MIB

EVERY_COMMAND = "get:30,gets:5,set:30,add:5,append:5,incr:5,delete:5,touch:5"
LOADS = [
    f"-P text -r 1500 -c 100 --pipeline 8 -k 400k --mix {EVERY_COMMAND} --value-size 10-2k "
    "--popularity zipf:0.7 --ttl 0:3,1-60:1",
    "-P meta -r 400 -c 50 --reconnect 10 -k 50k --first-key 1000000 --look-aside "
    "--value-size 100-30k --ttl 5-300",
    "-P binary -r 10 -c 8 -k 500 --first-key 2000000 --mix get:1,set:1 --popularity uniform "
    "--value-size 16k-1000000",
]


def dump(server, client):
    client.lines("lru_crawler metadump all")


def abandon_requests(server, client):
    client.set("abandoned", b"v" * 500_000)
    with Crowd(server) as crowd:
        for _ in range(10):
            crowd.join([b"get abandoned\r\n" * 100])
            crowd.join([b"set abandoned 0 0 500000\r\n" + b"v" * 100_000])
        crowd.push_until_stuck()


def flush_and_refill(server, client):
    assert client.command("flush_all") == "OK"
    fill(client, MEGABYTES)


def soak(launcher, seconds):
    server = launcher.ringcached("-m", MEGABYTES, "-t", 2)
    client = server.text()
    fill(client, MEGABYTES)
    bench = [BUILD / "bench/ringcache-bench", "-p", str(server.port), "-d", f"{seconds}s",
             "--timeout", "60s", "--json"]
    loads = [subprocess.Popen(bench + load.split(), stdout=subprocess.PIPE) for load in LOADS]
    for load in loads:
        launcher.callback(load.kill)

    chores = itertools.cycle([dump, abandon_requests] * 8 + [flush_and_refill])
    samples = []
    while all(load.poll() is None for load in loads):
        time.sleep(STEP_SECONDS)
        samples.append(server.rss())
        stats = client.stats()
        print(f"{stats['uptime']:5} s  RSS {samples[-1] / MIB:5.1f} MiB  "
              f"{stats['curr_items']:6} items  {stats['evictions']} evictions", flush=True)
        next(chores)(server, client)
    for load in loads:
        report = load.communicate()[0]
        assert load.returncode == 0, report
        print(json.dumps(json.loads(report)))
    return samples, server.peak_rss()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", nargs="?", type=int, default=30)
    with Launcher() as launcher:
        samples, peak = soak(launcher, parser.parse_args().minutes * 60)
    third = len(samples) // 3
    first, last = statistics.median(samples[:third]), statistics.median(samples[-third:])
    print(f"median RSS: first third {first / MIB:.1f} MiB, last third {last / MIB:.1f} MiB; "
          f"peak {peak / MIB:.1f} MiB")
    assert last - first < GROWTH_MAX, "RSS grew"
    assert peak < rss_bound(MEGABYTES), "RSS passed its bound"


if __name__ == "__main__":
    main()
