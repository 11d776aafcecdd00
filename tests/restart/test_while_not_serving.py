"""What clients, probes, signals and a second server meet while -e loads or saves."""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from datagram.udp_client import UdpClient
from datagram.veth import veth_pair
from harness.http import fetch
from harness.process import LOOPBACK
from harness.waiting import wait_until

pytestmark = pytest.mark.sanitize


class Gate:
    """A pipe for a server's log. While it is full, the server stops at its next line."""

    def __init__(self, stack):
        self._reader, self._writer = os.pipe()
        # Opened anew, so that the server's end still blocks.
        self._filler = os.open(f"/proc/self/fd/{self._writer}", os.O_WRONLY | os.O_NONBLOCK)
        os.set_blocking(self._reader, False)
        for descriptor in (self._reader, self._writer, self._filler):
            stack.callback(os.close, descriptor)

    def take_log(self):
        os.dup2(self._writer, 2)

    def shut(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self._filler, b"\n")

    def open(self):
        """Returns what was logged."""
        log = b""
        with contextlib.suppress(BlockingIOError):
            while True:
                log += os.read(self._reader, 1 << 16)
        return log.decode()


class Restart:
    """Runs a server that holds the item "kept", and pauses it in mid-load or in mid-save."""

    def __init__(self, launcher, start_warm):
        first = start_warm()
        first.text().set("kept", "x")
        assert first.stop() == 0
        self._launcher, self._start_warm = launcher, start_warm
        self.gate = Gate(launcher)

    def health(self):
        with contextlib.suppress(OSError):
            return fetch(self.metrics_port, "/healthz")[0]

    def pause_in_load(self, *arguments, **options):
        self.gate.shut()
        self.metrics_port = self._launcher.free_port()
        self.server = self._start_warm(f"--metrics={LOOPBACK}:{self.metrics_port}", *arguments,
                                       preexec=self.gate.take_log, wait=False, **options)
        self._launcher.callback(self.gate.open)
        assert wait_until(self.health, "/healthz answers") == 503
        return self.server

    def finish_load(self):
        wait_until(lambda: "listening on" in self.gate.open(), "the server is ready")
        assert self.health() == 200

    def pause_in_save(self):
        self.gate.shut()
        self.server.send_signal(signal.SIGTERM)
        wait_until(lambda: self.health() == 503, "/healthz answers 503")

    def finish(self):
        self.gate.open()
        assert self.server.wait() == 0


@pytest.fixture
def restart(launcher, start_warm):
    return Restart(launcher, start_warm)


@pytest.fixture
def own_network(launcher):
    """Here a port is free without the socket that Launcher.free_port() leaves on it."""
    near, far = veth_pair(launcher)
    launcher.enter_context(near)
    return near, far


def check_closed_but_reserved(restart, start_server, arguments, address):
    with pytest.raises(ConnectionRefusedError):
        restart.server.connect()
    assert fetch(restart.metrics_port, "/metrics")[0] == 503
    second = start_server(*arguments, address=address, wait=False)
    assert second.wait() > 0 and "Address already in use" in second.log


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_clients_are_refused_and_the_address_stays_taken(launcher, restart, start_server,
                                                         transport):
    if transport == "tcp":
        address = LOOPBACK, launcher.free_port()
        arguments = "-l", LOOPBACK, "-p", address[1]
    else:
        address = str(launcher.directory() / "socket")
        arguments = "-s", address
    server = restart.pause_in_load(*arguments, address=address)
    check_closed_but_reserved(restart, start_server, arguments, address)

    restart.finish_load()
    client = server.text()
    assert client.get("kept") == b"x"

    restart.pause_in_save()
    assert client.read_until_closed() == b""
    check_closed_but_reserved(restart, start_server, arguments, address)
    restart.finish()


def test_a_loading_server_s_port_cannot_even_be_bound(restart, own_network):
    """Or else a second server could get as far as loading the same file."""
    address = LOOPBACK, 11211
    restart.pause_in_load("-l", LOOPBACK, address=address)
    with socket.socket() as rival, pytest.raises(OSError, match="in use"):
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.bind(address)


def test_datagrams_sent_during_the_load_are_never_served(launcher, restart):
    port = launcher.free_port()
    server = restart.pause_in_load("-l", LOOPBACK, "-U", port, "-t", 3, port=port)
    clients = [launcher.enter_context(UdpClient(server.address)) for _ in range(12)]
    for client in clients:
        client.send("delete kept\r\n")
    restart.finish_load()
    assert {client.call("mg kept\r\n") for client in clients} == {b"HD\r\n"}


def test_frames_that_af_xdp_took_before_the_load_are_never_served(launcher, restart, start_warm,
                                                                  own_network):
    near, far = own_network
    address = near.ipv4, 11211
    restart.gate.shut()
    server = start_warm("-l", near.ipv4, "-U", address[1], f"--xdp={near.interface}",
                        address=address, preexec=restart.gate.take_log, wait=False)
    launcher.callback(restart.gate.open)
    wait_until(lambda: "poll" in Path(f"/proc/{server.pid}/wchan").read_text(),
               "the server has something to say of AF_XDP")
    with far:
        client = launcher.enter_context(UdpClient(address))
        client.send("delete kept\r\n")
        with pytest.raises(ConnectionRefusedError):  # by then the frame has arrived
            server.connect()
    outcome = wait_until(lambda: re.search("error: .*|listening on", restart.gate.open()),
                         "start-up ends")[0]
    if "--xdp" in outcome:
        server.wait()
        pytest.skip(outcome)
    assert client.call("mg kept\r\n") == b"HD\r\n"


def test_a_stop_during_the_load_serves_no_one_and_loses_nothing(restart, start_warm):
    restart.pause_in_load().send_signal(signal.SIGTERM)
    log = restart.gate.open()
    assert restart.server.wait() == 0
    log += restart.gate.open()
    assert "saved 1 items" in log and "listening on" not in log
    assert start_warm().text().get("kept") == b"x"
