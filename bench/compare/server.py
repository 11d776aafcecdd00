"""Starts one contender, loads it with ringcache-bench, and reads its CPU time and memory."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench.compare import machine, veth
from bench.compare.model import Contender, Failure, Sample, Setup, Transport

LOOPBACK = "127.0.0.1"
START_SECONDS = 20


def run(command: Sequence[str | Path]) -> str:
    """Returns what a command prints, or raises Failure with its complaint."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace",
                              stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise Failure(done.stderr.strip() or f"{command[0]} exited with {done.returncode}")
    return done.stdout


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


class Server(contextlib.ExitStack):
    """Running from `start` until the end of its `with` block."""

    def __init__(self, contender: Contender, setup: Setup, bench: Path) -> None:
        super().__init__()
        self.contender = contender
        self.setup = setup
        self.port = _free_port()
        self._bench = bench
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._socket = self._directory / "socket"
        self._certificate = self._directory / "certificate.pem"
        self._host = LOOPBACK
        self._far: veth.End | None = None
        self._receiver: list[str] = []

    def start(self, program: Path) -> None:
        prefix = self.setup.placement.server_prefix(self.contender.workers)
        flags = list(self.contender.flags)
        split = self.setup.transport is Transport.SPLIT_VETH_TCP
        if split or self.setup.transport in (Transport.VETH_UDP, Transport.VETH_TCP):
            near, self._far = self.enter_context(veth.pair(coalescing=split))
            prefix = [*prefix, *near.enter]
            flags = [flag.replace(veth.INTERFACE, near.name) for flag in flags]
            self._host = veth.SERVER_ADDRESS
            if self.setup.max_connections > Setup.max_connections:
                near.queue()
                self._far.queue()
        if self.setup.transport is Transport.TLS:
            run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                 "-nodes", "-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{LOOPBACK}",
                 "-keyout", self._certificate.with_suffix(".key"), "-out", self._certificate])
        command = [*prefix, program, *self._server_flags(), *flags]
        with open(self._directory / "log", "wb") as log:
            self._process = subprocess.Popen([str(word) for word in command], stdout=log,
                                             stderr=log, stdin=subprocess.DEVNULL)
        self.pid = self._process.pid
        self.callback(self._process.wait)
        self.callback(self._process.kill)
        self._wait_until_ready()
        if split and self._far:
            cores = machine.CORES[:self.contender.workers]
            self._far.receive_on_own_thread(cores)
            self._receiver = [f"--helper-pid={near.receive_on_own_thread(cores)}"]

    def _server_flags(self) -> list[object]:
        setup, workers = self.setup, self.contender.workers
        if self.contender.program == "floor":
            return [self.port, setup.value_size]
        where: list[object] = ["-p", self.port]
        if setup.transport is Transport.UNIX:
            where = ["-s", self._socket]
        if self.contender.program == "pogocache":
            return ["-h", self._host, "-p", 0, *where, "--threads", workers, "--cas", "yes",
                    "--maxmemory", f"{setup.memory_mb}mb", "--maxconns", setup.max_connections]
        if setup.transport is not Transport.UNIX:
            where += ["-l", self._host]
        if setup.transport in (Transport.UDP, Transport.VETH_UDP):
            where += ["-U", self.port]
        if setup.transport is Transport.TLS:
            key = self._certificate.with_suffix(".key")
            where += ["-Z", "-o", f"ssl_chain_cert={self._certificate},ssl_key={key}"]
        user = ["-u", "root"] if os.geteuid() == 0 else []
        return [*where, *user, "-t", workers, "-m", setup.memory_mb, "-c", setup.max_connections]

    def _client(self, prefix: Sequence[str], flags: Sequence[str]) -> Sample:
        where = [f"--host={self._host}", f"--port={self.port}"]
        if self.setup.transport is Transport.UNIX:
            where = [f"--socket={self._socket}"]
        if self.setup.transport is Transport.TLS:
            where += [f"--tls-ca={self._certificate}"]
        if self.contender.program == "floor":
            where += ["--no-verify"]
        try:
            output = run([*prefix, *(self._far.enter if self._far else []), self._bench, "--json",
                          f"--server-pid={self.pid}", *self._receiver, *where, *flags])
        except Failure:
            self._check_alive()
            raise
        return {name: value for name, value in json.loads(output).items() if value is not None}

    def _check_alive(self) -> None:
        if self._process.poll() is not None:
            log = (self._directory / "log").read_text(errors="replace").strip()
            raise Failure(f"the server exited with {self._process.returncode}: {log[-500:]}")

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self.send("--connections=1", "--requests=1", "--mix=get")
                return
            except Failure:
                if self._process.returncode is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def send(self, *flags: str) -> Sample:
        """Runs a load whose timing does not matter, on any core and never over UDP."""
        return self._client([], flags)

    def prefill(self) -> None:
        if self.contender.program != "floor":
            self.send("--prefill-only", "--connections=4", *self.setup.data_flags,
                      "--mix=incr" if self.setup.counters else "--mix=set")
        if self.setup.loss and self._far:
            self._far.drop(self.setup.loss)

    @property
    def client_prefix(self) -> list[str]:
        return self.setup.placement.client_prefix(self.contender.workers)

    def measure(self, *flags: str, wrapper: Sequence[str] = ()) -> Sample:
        """Runs a load on the setup's data, transport and cores."""
        return self.measure_with(*self.setup.data_flags, *flags, wrapper=wrapper)

    def measure_with(self, *flags: str, wrapper: Sequence[str] = ()) -> Sample:
        """The same, on the data that the flags describe."""
        udp = ["--udp"] if self.setup.transport in (Transport.UDP, Transport.VETH_UDP) else []
        return self._client([*wrapper, *self.client_prefix],
                            [f"--threads={self.contender.workers}", *udp, *flags])

    def cpu_nanoseconds(self) -> int:
        self._check_alive()
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{self.pid}/task").glob("*/schedstat"))

    def peak_rss_mb(self) -> float:
        self._check_alive()
        return machine.proc_mebibytes(f"/proc/{self.pid}/status", "VmHWM")
