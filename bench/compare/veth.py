"""Two new network namespaces, joined by a veth pair and to nothing else."""

import contextlib
import os
import secrets
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.compare.machine import Unavailable

SERVER_ADDRESS = "192.0.2.1"
CLIENT_ADDRESS = "192.0.2.2"
# In a contender's flags, for the name of the server's end.
INTERFACE = "{interface}"


def _run(*command: str) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise Unavailable("veth needs iproute2") from None
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"`{' '.join(command)}` failed: {error.stderr.strip()}") from None


@dataclass(frozen=True)
class End:
    """A namespace and its interface, which have one name."""

    name: str

    @property
    def enter(self) -> list[str]:
        return ["ip", "netns", "exec", self.name]

    def run(self, *command: str) -> None:
        _run(*self.enter, *command)

    def receive_on_own_thread(self, cores: list[int]) -> int:
        """Otherwise a packet is received on its sender's CPU. Returns the thread's id."""
        self.run("sh", "-c", f"echo 1 > /sys/class/net/{self.name}/threaded")
        for path in Path("/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                if path.read_text().startswith(f"napi/{self.name}-"):
                    thread = int(path.parent.name)
                    os.sched_setaffinity(thread, cores)
                    os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))
                    return thread
        raise Unavailable("veth's receive thread cannot be seen from here")

    def queue(self) -> None:
        """veth holds 256 frames. From Linux 6.16, a queue keeps the rest of a burst."""
        self.run("tc", "qdisc", "add", "dev", self.name, "root", "pfifo", "limit", "100000")

    def drop(self, share: float) -> None:
        """Loses that share of the frames in each direction, before XDP or TCP sees them."""
        rule = f"numgen random mod 10000 < {round(share * 10000)} drop"
        rest = f"device {self.name} priority 0; {rule};"
        chains = (f"chain {hook} {{ type filter hook {hook} {rest} }}"
                  for hook in ("ingress", "egress"))
        self.run("nft", f"table netdev loss {{ {'; '.join(chains)}; }}")


@contextlib.contextmanager
def pair(coalescing: bool) -> Iterator[tuple[End, End]]:
    """Yields the server's end and the client's. With `coalescing`, each has GRO, as a NIC does."""
    stem = f"rc{secrets.token_hex(2)}"
    server, client = End(f"{stem}s"), End(f"{stem}c")
    with contextlib.ExitStack() as cleanup:
        for end in server, client:
            _run("ip", "netns", "add", end.name)
            cleanup.callback(_run, "ip", "netns", "delete", end.name)
        server.run("ip", "link", "add", server.name, "numrxqueues", "1", "numtxqueues", "1",
                   "type", "veth", "peer", "name", client.name, "numrxqueues", "1",
                   "numtxqueues", "1", "netns", client.name)
        for end, address in (server, SERVER_ADDRESS), (client, CLIENT_ADDRESS):
            end.run("ip", "address", "add", f"{address}/24", "dev", end.name)
            # With offload veth leaves checksums unfinished, and the AF_XDP path verifies them.
            end.run("ethtool", "-K", end.name, "tx", "off", "gro", "on" if coalescing else "off")
            end.run("ip", "link", "set", end.name, "up")
            end.run("ip", "link", "set", "lo", "up")
        yield server, client
