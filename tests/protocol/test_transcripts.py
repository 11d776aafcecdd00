"""Every transcript against ringcached, and against stock to show that the transcripts are right."""

import pytest

from harness.clock import StockClock
from harness.notation import Transcript
from harness.programs import installed
from harness.server import BACKEND, PREDICTABLE_STOCK
from harness.transcript import DELIVERIES, TRANSCRIPTS, replay

each_transcript = pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda each: each.name)


@each_transcript
@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.sanitize
def test_ringcached(start_server, transcript, delivery):
    replay(transcript, start_server("-t", 1, *transcript.arguments).connect, delivery)


@each_transcript
@pytest.mark.parametrize("ownership", ["lend", "strict"])
def test_ringcached_with_many_workers(start_server, transcript, ownership):
    server = start_server("-t", 4, f"--ownership={ownership}", *transcript.arguments)
    replay(transcript, server.connect, "pipelined")


@each_transcript
@pytest.mark.sanitize
def test_late_replies_keep_their_places(start_server, transcript):
    server = start_server("-t", 2, *transcript.arguments, env={"RINGCACHE_FAULTS": "late_reply=2"})
    replay(transcript, server.connect, "pipelined")


@each_transcript
@pytest.mark.parametrize("mode", ["--busy-poll=50", "--sqpoll", "--min-wait=50", "--zero-copy"])
@pytest.mark.skipif(BACKEND == "epoll", reason="ring modes need io_uring")
def test_ring_modes(start_server, transcript, mode):
    server = start_server("-t", 1, mode, *transcript.arguments)
    replay(transcript, server.connect, "fragmented")


def replay_on_stock(launcher, program, transcript):
    stock = launcher.memcached(program, *PREDICTABLE_STOCK, *transcript.arguments)
    probe = stock.text()
    abilities = {probe.command("version").split()[1]}
    if StockClock(probe).movable:
        abilities.add("clock")
    replay(transcript, stock.connect, "whole", abilities, StockClock)


@each_transcript
def test_installed_memcached(launcher, transcript):
    replay_on_stock(launcher, installed("memcached"), transcript)


@each_transcript
def test_reference_memcached(launcher, stock_program, transcript):
    replay_on_stock(launcher, stock_program, transcript)


@pytest.mark.parametrize("lines", [
    ["> get a", "< ERROR"],
    ["> get a"],
    ["> ms a 0 c", ">", "< HD c{one}", "> ms a 0 c", ">", "< HD c{one}"],
    ["> ms a 0 c", ">", "< HD c{one}", "> mg a c", "< HD c{two}"],
    ["> mg a N500 t", "< HD t{~100} W"],
    ["> version", "! closed"],
    [">> GET key=a", "<< GET NOT_FOUND"],
])
def test_a_wrong_transcript_fails(server, tmp_path, lines):
    path = tmp_path / "wrong.txt"
    path.write_text("\n".join(["== Wrong", *lines]))
    with pytest.raises(AssertionError, match="expected"):
        replay(Transcript(path), server.connect)
