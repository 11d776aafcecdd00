"""Bad files, bad paths, full disks, and a kill in mid-save or mid-load."""

import os
import resource
import signal

import pytest

from harness.programs import installed
from limits.crowd import MIB, fill

VERSION_OFFSET = 8


def save(start_warm, megabytes):
    """Leaves a snapshot, and returns the number of its items."""
    server = start_warm("-m", 2 * megabytes)
    client = server.text()
    fill(client, megabytes)
    items = client.stats()["curr_items"]
    assert server.stop() == 0
    return items


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1:]


DAMAGE = {
    "a flipped bit": lambda data: flip(data, len(data) // 2),
    "cut short": lambda data: data[:-1],
    "with more after it": lambda data: data + b"\n",
    "empty": lambda data: b"",
    "a newer version": lambda data: flip(data, VERSION_OFFSET),
}


def check_set_aside(start_warm, snapshot, number):
    contents = snapshot.read_bytes()
    server = start_warm()
    assert server.text().stats()["curr_items"] == 0
    assert server.stop() == 0
    aside = snapshot.with_name(f"{snapshot.name}.rejected.{number}")
    assert str(aside) in server.log
    assert bool(aside.read_bytes() == contents)


@pytest.mark.sanitize
def test_unusable_files_are_set_aside_and_never_overwritten(start_warm, snapshot):
    save(start_warm, 1)
    sound = snapshot.read_bytes()
    for number, damage in enumerate(DAMAGE.values(), 1):
        snapshot.write_bytes(damage(sound))
        check_set_aside(start_warm, snapshot, number)
    assert len(list(snapshot.parent.glob("*.rejected.*"))) == len(DAMAGE)


def test_memcacheds_own_file_is_set_aside(launcher, start_warm, snapshot):
    stock = launcher.memcached(installed("memcached"), "-e", snapshot)
    stock.text().set("a", "x")
    stock.stop(signal.SIGUSR1)
    check_set_aside(start_warm, snapshot, 1)


@pytest.mark.parametrize("name", ["missing/cache", ".", "locked/cache"])
def test_a_path_that_cannot_be_written_stops_start_up(start_server, snapshot, name):
    snapshot.parent.chmod(0o777)
    (snapshot.parent / "locked").mkdir(0o555)
    path = snapshot.parent / name
    server = start_server("-e", path, unprivileged=True, wait=False)
    assert server.wait() != 0
    assert f"cannot write the snapshot {path}" in server.log


def test_no_room_at_shutdown_is_an_error(start_warm, snapshot):
    """A limit on the size of files stands in for a full disk, which only root could make."""
    server = start_warm()
    fill(server.text(), 4)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    assert server.stop() > 0
    assert f"cannot save the cache to {snapshot}: File too large" in server.log
    assert list(snapshot.parent.iterdir()) == []


def kill_when(server, is_time):
    while not is_time():
        os.sched_yield()
    server.kill()


def attempts():
    """A kill may come too late, which must be harmless too; then the test tries again."""
    yield from range(10)
    pytest.fail("every kill came too late")


def test_a_kill_in_mid_save_leaves_no_snapshot(start_warm, snapshot):
    partial = snapshot.with_suffix(".partial")
    for _ in attempts():
        server = start_warm("-m", 128)
        client = server.text()
        fill(client, 64)
        items = client.stats()["curr_items"]
        server.send_signal(signal.SIGTERM)
        kill_when(server, lambda: partial.exists() or not server.running)
        interrupted = partial.exists()
        assert snapshot.exists() != interrupted

        server = start_warm("-m", 128)
        assert server.text().stats()["curr_items"] == (0 if interrupted else items)
        assert list(snapshot.parent.iterdir()) == []
        server.kill()
        if interrupted:
            break


def test_a_kill_while_the_file_is_checked_loses_nothing(start_warm, snapshot):
    for _ in attempts():
        items = save(start_warm, 64)
        server = start_warm("-m", 128, wait=False)
        kill_when(server, lambda: "checking" in server.log or not server.running)
        if snapshot.exists():
            break
    server = start_warm("-m", 128)
    assert server.text().stats()["curr_items"] == items


def test_a_kill_in_mid_load_leads_to_a_cold_start(start_warm, snapshot):
    for _ in attempts():
        save(start_warm, 64)
        server = start_warm("-m", 128, wait=False)
        kill_when(server, lambda: not snapshot.exists() or not server.running)
        if "loaded" not in server.log:
            break
    assert list(snapshot.parent.iterdir()) == []
    assert start_warm().text().stats()["curr_items"] == 0
