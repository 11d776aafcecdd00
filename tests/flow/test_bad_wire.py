"""The byte stream is right whatever the network does, and a forged segment changes nothing."""

import random

import pymemcache
import pytest

from concurrency.linearizability import violations
from concurrency.recording import Recorder
from flow.wire import ACK, PSH, RST, SYN, Weather
from harness.parallel import in_parallel
from harness.seeds import seeds
from harness.text import encode
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import noise

pytestmark = pytest.mark.sanitize

BYTES = noise(200_000)
WEATHERS = {
    "drops": Weather(drop=0.03),
    "repeats": Weather(repeat=0.1, delay=0.05),
    "delays": Weather(delay=0.01, longest_delay=0.4),
    "reordering": Weather(delay=0.2),
    "everything": Weather(drop=0.01, repeat=0.02, delay=0.05, damage=0.01),
}


@pytest.mark.parametrize("weather", WEATHERS)
@pytest.mark.parametrize("seed", seeds(1))
def test_every_request_takes_effect_once_and_in_order(wired_lab, weather, seed):
    lab = wired_lab
    lab.start()
    clients = []
    for number in range(16):
        with lab.far:
            clients.append(pymemcache.Client(((lab.near.ipv4, lab.near.ipv6)[number % 2], lab.port),
                                             timeout=PATIENCE_SECONDS, no_delay=number < 12))
            clients[-1].set(f"log{number}", b"", noreply=False)
        lab.launcher.callback(clients[-1].close)

    def converse(number):
        client, chance, log = clients[number], random.Random(f"{seed}/{number}"), b""
        for step in range(60):
            if step % 20 == 19:
                value = BYTES[step:step + chance.choice([3000, 12_000, 60_000])]
                client.set(f"value{number}", value)
                assert bool(client.get(f"value{number}") == value)
            log += b"%d," % step
            client.append(f"log{number}", b"%d," % step, noreply=chance.random() < 0.3)
            assert client.get(f"log{number}") == log

    lab.wire.weather = WEATHERS[weather]
    in_parallel(converse, range(len(clients)))
    stats = lab.stats()
    assert stats["fast_requests"] > 200 and stats["closed_on_error"] == 0


def test_with_one_frame_in_a_hundred_lost_most_requests_take_the_fast_path(wired_lab):
    wired_lab.start()
    clients = [wired_lab.text() for _ in range(32)]
    wired_lab.wire.weather = Weather(drop=0.01)
    in_parallel(lambda client: [client.command("mn") for _ in range(300)], clients)
    stats = wired_lab.stats()
    assert stats["fast_percent"] > 60 and stats["returns_late_ack"] > 0


@pytest.mark.parametrize("ownership", ["lend", "strict"])
@pytest.mark.parametrize("seed", seeds(1))
def test_histories_with_hand_overs_at_random(lab, ownership, seed):
    lab.start(f"--ownership={ownership}", "-t", 3, faults="hand_back=15")
    keys = [f"{kind}{number}" for kind in ("counter", "blob") for number in range(3)]

    def play(recorder):
        for _ in range(600):
            recorder.play_batch(keys)
        return recorder.history

    recorders = [Recorder(number, lab.text(("ipv4", "ipv6")[number % 2]), seed)
                 for number in range(6)]
    assert not violations(sum(in_parallel(play, recorders), []), may_evict=False)
    stats = lab.stats()
    assert stats["takes"] > 30 and stats["returns_unusual"] > 10


def next_segment(lab, client, data):
    """What the client's kernel would send next, once it has acknowledged all that it has."""
    def mine():
        port = client.socket.getsockname()[1]
        return [each for each in lab.wire.from_client if each.source_port == port][-1]

    wait_until(lambda: not mine().data, "the last reply is acknowledged")
    return mine()._replace(flags=ACK | PSH, data=data)


def test_forged_segments_change_nothing(wired_lab):
    lab = wired_lab
    lab.start()
    client = lab.taken()
    right = next_segment(lab, client, encode("set forged 0 0 1 noreply", "x"))
    stale = (int.from_bytes(right.options[4:8], "big") - 1000) % 2**32
    strays = [
        right._replace(seq=right.seq + 2**30), right._replace(seq=right.seq - 2**30),
        right._replace(ack=right.ack + 1), right._replace(ack=right.ack - 2**30),
        right._replace(flags=PSH), right._replace(flags=RST, seq=right.seq + 2**30),
        right._replace(options=right.options[:4] + stale.to_bytes(4, "big") + right.options[8:]),
    ]
    for segment in strays:
        lab.wire.forge(segment.encode())
    lab.wire.forge(right.encode()[:-1] + b"?")
    lab.wire.forge(right._replace(seq=right.seq - len(right.data)).encode())
    lab.wait_for("dropped_stray", len(strays))
    lab.wait_for("xdp_dropped_checksum", 1)
    assert lab.stats()["connections"] == 1 and client.get("forged") is None

    # These might be real, so the kernel judges them.
    for change in dict(flags=RST, seq=1), dict(flags=SYN, seq=2**30), dict(flags=ACK, seq=500):
        segment = next_segment(lab, lab.calm(client), b"")
        lab.wire.forge(segment._replace(flags=change["flags"],
                                        seq=segment.seq + change["seq"]).encode())
        lab.wait_for("connections", 0)
        assert client.get("forged") is None

    # The forgeries above would have worked, but for what was wrong with them.
    lab.wire.forge(next_segment(lab, lab.calm(client), right.data).encode())
    lab.wait_for("curr_items", 1)


def test_only_connections_that_the_kernel_accepted_are_diverted(wired_lab):
    lab = wired_lab
    lab.start()
    segment = next_segment(lab, lab.taken(), encode("set forged 0 0 1", "x"))
    frame = bytearray(segment.frame)
    frame[34] ^= 0x40
    received = lab.stats()["xdp_frames_received"]
    lab.wire.forge(segment._replace(frame=bytes(frame)).encode())
    wait_until(lambda: lab.wire.from_server[-1].flags & RST, "the kernel has refused it")
    assert lab.stats()["xdp_frames_received"] == received and lab.stats()["curr_items"] == 0


def test_timestamps_and_the_window_never_step_back(wired_lab):
    lab = wired_lab
    lab.start(faults="hand_back=5")
    client, resets = lab.text(), lab.kernel_counter(lab.near, "OutRsts")
    for _ in range(600):
        assert client.command("mn") == "MN"
    assert lab.stats()["takes"] > 20
    greeting, *sent = [each for each in lab.wire.from_server
                       if each.frame[36:38] == client.socket.getsockname()[1].to_bytes(2, "big")]
    shift = greeting.options[-1]
    for earlier, later in zip(sent, sent[1:]):
        times = [int.from_bytes(each.options[4:8], "big") for each in (earlier, later)]
        edges = [each.ack + (each.window << shift) for each in (earlier, later)]
        assert (times[1] - times[0]) % 2**32 < 2**31 and (edges[1] - edges[0]) % 2**32 < 2**31
    assert lab.kernel_counter(lab.near, "OutRsts") == resets
